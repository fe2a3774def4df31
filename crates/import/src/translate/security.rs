//! Spring Security's filter chain: its list of rules is one component, and each other call is another.

mod authorities;
mod keys;
mod rules;

use authorities::Authorities;

use super::cors;
use super::part::{Context, Part, Setting};
use crate::component::Kind;
use crate::eval::{Eval, Machine, Step, Value, unknown};
use crate::find::Candidate;
use crate::yaml::Yaml;

const RULES: [&str; 2] = ["authorizeExchange", "authorizeHttpRequests"];
/// What a chain does by default, or once it is asked to. Turning one off leaves nothing to translate.
const FEATURES: [&str; 16] = [
    "csrf",
    "cors",
    "headers",
    "httpBasic",
    "formLogin",
    "logout",
    "requestCache",
    "oauth2Login",
    "oauth2Client",
    "oauth2ResourceServer",
    "exceptionHandling",
    "sessionManagement",
    "anonymous",
    "x509",
    "redirectToHttps",
    "authorizeRequests",
];

/// A call on the chain, with the calls made on what it configures.
struct Section {
    call: Step,
    steps: Eval<Vec<Step>>,
}

impl Section {
    fn is_disabled(&self) -> bool {
        matches!(self.steps.as_deref(), Ok([only]) if only.name == "disable")
    }
}

/// The same for `csrf(spec -> spec.disable())` and the older `csrf().disable()`.
fn sections(machine: &mut Machine<'_>, candidate: &Candidate) -> Eval<Vec<Section>> {
    let (mut sections, mut is_open): (Vec<Section>, bool) = (Vec::new(), false);
    for step in candidate.value(machine)?.steps()? {
        let is_feature = FEATURES.contains(&&*step.name) || RULES.contains(&&*step.name);
        match (step.parts(), sections.last_mut()) {
            (("and" | "build", []), _) => is_open = false,
            (_, Some(Section { steps: Ok(steps), .. })) if is_open && !is_feature => {
                is_open = step.name != "disable";
                steps.push(step);
            }
            ((_, arguments), _) => {
                is_open = arguments.is_empty();
                let steps = match arguments {
                    [function] if is_feature => machine.configure(function),
                    _ => Ok(Vec::new()),
                };
                sections.push(Section { call: step, steps });
            }
        }
    }
    Ok(sections)
}

/// Whether it leaves CORS to a bean, or names this one.
pub(super) fn uses_cors_bean(context: &Context<'_>, chain: &Candidate, bean: &Candidate) -> bool {
    let is_named = bean.bean_name(context.project).is_ok_and(|name| chain.words().contains(&name));
    let allows = |one: &Section| {
        one.call.name != "cors" || matches!(one.steps.as_deref(), Ok([])) || is_named && !one.is_disabled()
    };
    sections(&mut context.machine(), chain).is_ok_and(|all| all.iter().all(allows))
}

pub(super) fn chain(context: &Context<'_>, candidate: &Candidate) -> Eval<Vec<Part>> {
    let sections = sections(&mut context.machine(), candidate)?;
    let named =
        |names: &'static [&str]| sections.iter().filter(move |section| names.contains(&&*section.call.name));
    let is_one_of_several = context.beans(Kind::Security).filter(|one| one.is_security_chain()).count() > 1;
    let authorities = match named(&["oauth2ResourceServer"]).next() {
        Some(server) => server.steps.clone().and_then(|steps| Authorities::of_server(context, &steps)),
        None => unknown("how callers log in"),
    };
    let has_list = named(&RULES).next().is_some();
    let rules =
        named(&RULES).map(|section| section.steps.clone()).collect::<Eval<Vec<_>>>().and_then(|steps| {
            if is_one_of_several
                || named(&["securityMatcher", "antMatcher", "authorizeRequests"]).next().is_some()
            {
                return unknown("a chain that covers only some requests");
            }
            let has_tokens = named(&["oauth2ResourceServer"]).next().is_some()
                || context.project.settings.get(keys::JWT).exists();
            rules::translate(&steps.concat(), has_list, has_tokens, &authorities)
        });
    let line = named(&RULES).next().map_or(0, |section| section.call.line);
    let mut parts =
        vec![Part::at("rules", line, rules).advising("Spring Security's rules of access", "tollgate.access")];
    for section in sections.iter().filter(|section| !RULES.contains(&&*section.call.name)) {
        parts.push(other(context, section, &authorities));
    }
    if named(&["csrf"]).next().is_none() {
        parts.push(csrf(0));
    }
    if named(&["headers"]).next().is_none() && !is_one_of_several {
        parts.push(Part::at("headers", 0, Ok(default_headers())));
    }
    Ok(parts)
}

fn csrf(line: usize) -> Part {
    let what = "Spring Security's CSRF protection is on, and refuses a change that has no CSRF token";
    Part::at("csrf", line, unknown(""))
        .advising(what, "nothing, if callers send bearer tokens and no cookies; else a script")
}

fn default_headers() -> Vec<Setting> {
    vec![Setting::own(&["security-headers"], Yaml::plain(true))]
}

fn other(context: &Context<'_>, section: &Section, authorities: &Eval<Authorities>) -> Part {
    let Section { call, steps } = section;
    let only =
        steps.as_deref().ok().and_then(|steps| if let [only] = steps { Some(only.parts()) } else { None });
    let is_default = matches!(steps.as_deref(), Ok([]));
    let result = match (call.parts(), only) {
        _ if section.is_disabled() => {
            return Part::at(&call.name, call.line, Ok(Vec::new()))
                .ignored_since(format!("{} is disabled", call.name));
        }
        (("csrf", _), _) => return csrf(call.line),
        (("cors", _), _) if is_default => Ok(Vec::new()),
        (("cors", _), Some(("configurationSource", [source]))) => cors::of_source(context, source),
        (("headers", _), _) if is_default => Ok(default_headers()),
        (("oauth2ResourceServer", _), _) => authorities
            .clone()
            .and_then(|_| keys::of_server(context, &authorities::jwt_calls(context, &steps.clone()?)?)),
        (("sessionManagement", _), Some(("sessionCreationPolicy", [Value::Constant(_, policy)])))
            if policy == "STATELESS" =>
        {
            Ok(Vec::new())
        }
        (("securityContextRepository", [Value::Builder(_)]), _) => Ok(Vec::new()),
        _ => unknown(""),
    };
    let (what, instead) = match call.name.as_str() {
        "oauth2ResourceServer" => {
            ("how Spring Security verifies tokens", "tollgate.jwt, or ForwardAuth for opaque tokens")
        }
        "oauth2Login" | "oauth2Client" | "formLogin" | "httpBasic" | "logout" | "x509" => {
            ("a way to log in or out", "ForwardAuth, to a service that offers it")
        }
        "exceptionHandling" => {
            ("the answers to callers who are refused", "the entries 401 and 403 of tollgate.errors")
        }
        "headers" => (
            "Spring Security's response headers",
            "tollgate.security-headers, or SecureHeaders in tollgate.default-filters",
        ),
        "cors" => ("CORS rules", "spring.cloud.gateway.globalcors"),
        _ => ("a part of the security chain", "tollgate.access, ForwardAuth or a script"),
    };
    let why = format!("{}() asks for nothing beyond what the gateway does", call.name);
    Part::at(&call.name, call.line, result).advising(what, instead).ignored_since(why)
}

/// A converter that is a bean. The rules hold what it does.
pub(super) fn converter(context: &Context<'_>, candidate: &Candidate) -> Eval<Vec<Setting>> {
    Authorities::of_converter(context, &candidate.value(&mut context.machine())?)?;
    match context.beans(Kind::Security).any(|one| one.is_security_chain()) {
        true => Ok(vec![Setting::none_needed()]),
        false => unknown("the chain that uses it"),
    }
}

/// A `JwtDecoder`, which a chain with `oauth2ResourceServer` uses.
pub(super) fn decoder(context: &Context<'_>, candidate: &Candidate) -> Eval<Vec<Setting>> {
    let is_used = context.beans(Kind::Security).any(|one| one.words().contains("oauth2ResourceServer"));
    if !is_used || context.beans(Kind::Security).filter(|one| one.sign.ends_with("JwtDecoder")).count() > 1 {
        return unknown("what uses this decoder");
    }
    keys::of_decoder(context, &candidate.value(&mut context.machine())?)
}
