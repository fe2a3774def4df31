//! Whether Spring makes a bean of a class or a method.

use std::collections::HashMap;
use std::rc::Rc;

use tollgate_config::{Condition, Test};

use super::libraries::{self, class_names};
use crate::eval::{Eval, Machine, Value, is_stereotype, unknown};
use crate::java::{Annotation, Annotations, Class, simple};
use crate::project::Project;

/// A project patches a library by having a class of the same name.
const LIBRARIES: [&str; 3] = ["org.springframework.cloud.", "org.springframework.web.", "com.alibaba.csp."];

#[derive(Clone, PartialEq)]
pub(crate) enum Presence {
    On,
    /// Says what rules it out.
    Off(String),
    /// Only other code can put it to use.
    NoBean,
    /// Says why.
    Unsure(String),
}

impl Presence {
    pub(super) fn and(self, other: Self) -> Self {
        if self == Self::On || other.is_off() { other } else { self }
    }

    pub(crate) fn is_off(&self) -> bool {
        matches!(self, Self::Off(_))
    }
}

pub(crate) struct Loader<'p> {
    project: &'p Project,
    /// The packages that are searched for beans. `None` if that is not known.
    scanned: Option<Vec<String>>,
    /// Named by `@Import`.
    imported: Vec<&'p str>,
    /// The top-level or nested classes in which each word occurs.
    users: HashMap<&'p str, Vec<&'p Rc<Class>>>,
    has_exclusions: bool,
}

/// `None` if there is no application class, or its scan is not plain text.
fn scanned_packages(project: &Project) -> Option<Vec<String>> {
    let mut packages = Vec::new();
    for (class, scan) in
        project.own.iter().flat_map(|class| class.annotations.0.iter().map(move |found| (class, found)))
    {
        if !["SpringBootApplication", "SpringCloudApplication", "ComponentScan", "ComponentScans"]
            .contains(&&*scan.name)
        {
            continue;
        }
        let Some(named) = scan.argument(&[
            "value",
            "basePackages",
            "scanBasePackages",
            "basePackageClasses",
            "scanBasePackageClasses",
        ]) else {
            packages.push(class.file.package.clone());
            continue;
        };
        for package in Machine::new(project).constant(named, class).ok()?.items() {
            packages.push(package.literal().ok().filter(|name| !name.contains(['*', '$', ',', ';']))?);
        }
    }
    Some(packages).filter(|packages| !packages.is_empty())
}

impl<'p> Loader<'p> {
    pub(super) fn new(project: &'p Project) -> Self {
        let annotated = |name: &'static str| {
            project.own.iter().filter_map(move |class| Some((class, class.annotations.get(name)?)))
        };
        let mut users: HashMap<&str, Vec<_>> = HashMap::new();
        for class in &project.own {
            class.words.iter().for_each(|word| users.entry(word).or_default().push(class));
        }
        let imports = annotated("Import").filter_map(|(_, found)| found.argument(&["value"]));
        Self {
            project,
            scanned: scanned_packages(project),
            imported: imports.flat_map(class_names).map(simple).collect(),
            has_exclusions: users.contains_key("excludeFilters"),
            users,
        }
    }

    /// Whether another class names it. The classes around it hold its own declaration, so there it takes a member.
    fn is_used(&self, class: &Rc<Class>) -> bool {
        let uses = |user: &&Rc<Class>| {
            let is_around = Rc::ptr_eq(&user.file, &class.file) && class.outer.contains(&user.name);
            let in_members = || {
                user.methods.iter().any(|method| method.words.contains(&class.name))
                    || user.fields.iter().any(|field| field.value.is_some())
                    || user.annotations.0.iter().any(|found| !found.arguments.is_empty())
            };
            !Rc::ptr_eq(user, class) && !user.outer.contains(&class.name) && (!is_around || in_members())
        };
        let is_named_in_own_factory =
            class.methods.iter().any(|method| method.is_static && method.words.contains(&class.name));
        self.users.get(class.name.as_str()).is_some_and(|users| users.iter().any(uses))
            || is_named_in_own_factory
            || !self.project.unread.is_empty()
    }

    pub(super) fn class(&self, class: &Rc<Class>) -> Presence {
        let is_listed = self.imported.contains(&class.name.as_str())
            || self.project.registrations.contains(&class.qualified_name());
        let package = format!("{}.", class.file.package);
        let is_scanned = |roots: &Vec<String>| {
            roots.iter().any(|root| root.is_empty() || package.starts_with(&format!("{root}.")))
        };
        let mut presence = match () {
            _ if is_listed => Presence::On,
            _ if LIBRARIES.iter().any(|library| package.starts_with(library))
                && !self.scanned.as_ref().is_some_and(is_scanned) =>
            {
                Presence::Unsure("it may replace a library's class of the same name".into())
            }
            _ if class.is_abstract || !is_stereotype(class, self.project) => {
                return match libraries::annotation(self.project, &class.annotations, class) {
                    Some(name) => Presence::Unsure(format!("{name}, from a jar, may make it a bean")),
                    None if self.is_used(class) => Presence::NoBean,
                    None => Presence::Off("it is no bean, and no code uses it".into()),
                };
            }
            _ if self.scanned.as_ref().is_some_and(|roots| !is_scanned(roots)) => {
                Presence::Unsure("it is outside the packages that the application scans".into())
            }
            _ if self.has_exclusions => Presence::Unsure("the application's scan has excludeFilters".into()),
            _ => Presence::On,
        };
        let around = self
            .project
            .own
            .iter()
            .filter(|other| Rc::ptr_eq(&other.file, &class.file) && class.outer.contains(&other.name));
        for outer in around.filter(|outer| self.conditions(&outer.annotations, outer) != Presence::On) {
            presence = presence.and(Presence::Unsure(format!("{} around it has a condition", outer.name)));
        }
        presence.and(self.conditions(&class.annotations, class))
    }

    pub(super) fn conditions(&self, annotations: &Annotations, class: &Rc<Class>) -> Presence {
        let judge = |annotation: &Annotation| {
            let own = self.project.classes.resolve(&annotation.name, class);
            let is_condition =
                |found: &Annotation| found.name.starts_with("Conditional") || found.name == "Profile";
            let verdict = match annotation.name.as_str() {
                "Profile" => self.profile(annotation, class),
                "ConditionalOnProperty" | "ConditionalOnBooleanProperty" => self.property(annotation, class),
                "ConditionalOnWebApplication" if !class.words.contains("SERVLET") => Ok(Presence::On),
                _ if is_condition(annotation)
                    || own.is_some_and(|own| own.annotations.0.iter().any(is_condition)) =>
                {
                    unknown(format!("@{}", annotation.name))
                }
                _ => Ok(Presence::On),
            };
            verdict.unwrap_or_else(|halt| Presence::Unsure(format!("whether it is on depends on {halt}")))
        };
        annotations.0.iter().map(judge).fold(Presence::On, Presence::and)
    }

    fn texts(&self, annotation: &Annotation, names: &[&str], class: &Rc<Class>) -> Eval<Vec<String>> {
        let Some(argument) = annotation.argument(names) else { return Ok(Vec::new()) };
        Machine::new(self.project).constant(argument, class)?.items().iter().map(Value::literal).collect()
    }

    fn profile(&self, annotation: &Annotation, class: &Rc<Class>) -> Eval<Presence> {
        let settings = &self.project.settings;
        if settings.is_open("spring.profiles.active") {
            return unknown("the profile, which the code or the environment sets (name it with --profile)");
        }
        // One of its expressions is enough.
        let expressions = self.texts(annotation, &["value"], class)?;
        let grouped = expressions
            .iter()
            .map(|one| if expressions.len() > 1 { format!("({one})") } else { one.clone() });
        let expression = grouped.collect::<Vec<_>>().join(" | ");
        let condition = Condition::Profile(expression.clone());
        match settings.assume(&condition) {
            Some(true) => Ok(Presence::On),
            Some(false) => Ok(Presence::Off(condition.with_outcome(false).to_string())),
            None => unknown(expression),
        }
    }

    fn property(&self, annotation: &Annotation, class: &Rc<Class>) -> Eval<Presence> {
        let one = |name| self.texts(annotation, &[name], class).map(|texts| texts.concat());
        let (prefix, settings) = (one("prefix")?, &self.project.settings);
        let test = match one("havingValue")? {
            wanted if !wanted.is_empty() => Test::Equals(wanted),
            _ if annotation.name == "ConditionalOnBooleanProperty" => Test::Equals("true".into()),
            _ => Test::NotFalse,
        };
        let if_missing = one("matchIfMissing")? == "true";
        for name in self.texts(annotation, &["name", "value"], class)? {
            let name =
                format!("{}.{name}", prefix.trim().trim_end_matches('.')).trim_start_matches('.').to_owned();
            if settings.is_open(&name) && (settings.get(&name).exists() || !settings.overrides.is_empty()) {
                return unknown(format!("{name}, which the code or the environment sets"));
            }
            let condition = Condition::Setting { name: name.clone(), test: test.clone(), if_missing };
            // What is unported in any case rests on no assumption.
            if settings.is_partial && !settings.holds(&condition) {
                return unknown(format!("{name}, which a configuration server may set"));
            }
            if settings.assume(&condition) == Some(false) {
                return Ok(Presence::Off(condition.with_outcome(false).to_string()));
            }
        }
        Ok(Presence::On)
    }
}
