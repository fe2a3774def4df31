//! The Java beans that a configuration names and nothing stands in for.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::Write;

use indexmap::IndexMap;
use tollgate_config::{Problem, Properties, Value};

#[derive(Default)]
pub(crate) struct Missing {
    /// Held back, so that no leniency toward a route turns them into warnings.
    problems: RefCell<Vec<Problem>>,
    /// Examples by name, by section below `tollgate`.
    sections: RefCell<BTreeMap<&'static str, IndexMap<String, &'static str>>>,
}

impl Missing {
    /// An empty `section` puts `name` directly below `tollgate`.
    pub(crate) fn declare(
        &self,
        at: &Value<'_>,
        message: String,
        section: &'static str,
        name: &str,
        example: &'static str,
    ) {
        let key = if section.is_empty() { name.into() } else { format!("{section}.{name}") };
        let help = format!("add tollgate.{key}: {example}");
        self.problems.borrow_mut().push(Problem::error(Some(at.origin()), message, help));
        self.sections.borrow_mut().entry(section).or_default().insert(name.into(), example);
    }

    /// Reports them, and returns one YAML block that declares them all.
    pub(crate) fn report(&self, properties: &Properties) -> String {
        self.problems.take().into_iter().for_each(|problem| properties.report(problem));
        let mut block = String::new();
        for (section, names) in self.sections.take() {
            let indent = if section.is_empty() { "  " } else { "    " };
            if !section.is_empty() {
                let _ = writeln!(block, "  {section}:");
            }
            for (name, example) in names {
                let is_plain =
                    name.chars().all(|character| character.is_alphanumeric() || "-_".contains(character));
                let name =
                    if is_plain { name } else { serde_json::Value::from(format!("[{name}]")).to_string() };
                let _ = writeln!(block, "{indent}{name}: {example}");
            }
        }
        if block.is_empty() { block } else { format!("tollgate:\n{block}") }
    }
}
