//! Code that chooses profiles or settings as the application starts, so that the files do not tell the whole.

use std::rc::Rc;

use crate::java::{Call, Class};

const SETTERS: [&str; 8] = [
    "setAdditionalProfiles",
    "setActiveProfiles",
    "addActiveProfile",
    "setDefaultProfiles",
    "setDefaultProperties",
    "setEnvironment",
    "setEnvironmentPrefix",
    "getPropertySources",
];
const BUILDER_SETTERS: [&str; 4] = ["profiles", "properties", "environment", "initializers"];
const HOOKS: [&str; 4] = [
    "EnvironmentPostProcessor",
    "ApplicationContextInitializer",
    "PropertySourceLocator",
    "ConfigDataLoader",
];
/// How the system properties begin that only tune the JVM, a log or a client's own files.
const TUNING: [&str; 14] = [
    "java.",
    "sun.",
    "file.encoding",
    "user.timezone",
    "log4j",
    "logging.",
    "io.netty.",
    "reactor.netty.",
    "csp.sentinel.",
    "project.name",
    "nacos.logging.",
    "rocketmq.client.",
    "spring.devtools.",
    "spring.output.",
];

/// A place in the code, and the call or type that shows it.
pub(crate) struct Override {
    pub(crate) class: Rc<Class>,
    pub(crate) line: usize,
    pub(crate) sign: String,
}

pub(super) fn overrides(own: &[Rc<Class>]) -> Vec<Override> {
    let of = |class: &Rc<Class>| {
        let hook = class.supertypes.iter().find(|parent| HOOKS.contains(&parent.simple()));
        let call = class.calls.iter().filter(|call| sets(class, call));
        let call = call.min_by_key(|call| call.line).map(|call| (call.line, format!("{}()", call.name)));
        let (line, sign) = hook.map(|hook| (class.line, hook.simple().into())).or(call)?;
        Some(Override { class: class.clone(), line, sign })
    };
    own.iter().filter_map(of).collect()
}

fn sets(class: &Class, call: &Call) -> bool {
    let has_builder = class.words.contains("SpringApplicationBuilder");
    match (call.name.as_str(), call.arguments.first()) {
        ("setProperty" | "setProperties", name) if call.receiver == "System" => {
            !name.is_some_and(|name| TUNING.iter().any(|start| name.starts_with(&format!("\"{start}"))))
        }
        ("getProperties", None) if call.receiver == "System" => {
            ["put", "putAll", "putIfAbsent", "setProperty", "load"]
                .iter()
                .any(|word| class.words.contains(*word))
        }
        ("run", _) if has_builder || class.words.contains("SpringApplication") => !call
            .arguments
            .iter()
            .all(|argument| argument.ends_with(".class") || is_command_line(class, argument)),
        (name, _) => SETTERS.contains(&name) || has_builder && BUILDER_SETTERS.contains(&name),
    }
}

/// Whether it is the parameter of `main`, as that came.
fn is_command_line(class: &Class, argument: &str) -> bool {
    let mains = class.methods.iter().filter(|method| method.name == "main");
    !class.assigned.contains(argument)
        && mains.flat_map(|main| &main.parameters).any(|parameter| parameter.name == argument)
}
