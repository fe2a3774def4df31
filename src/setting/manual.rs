//! What is generated from the settings' declarations: the JSON schema and the manual's reference.

mod reference;
mod schema;

use tollgate_config::setting::{Declaration, Declared};

pub(crate) use self::reference::reference;
pub(crate) use self::schema::schema;
use super::{Declarations, Form, Size, Time};

/// One key, with all that is declared of it and below it.
#[derive(Default)]
struct Entry {
    name: &'static str,
    forms: Vec<Form>,
    default: Option<String>,
    unless_set: Option<&'static str>,
    help: Vec<&'static str>,
    examples: Vec<&'static str>,
    below: Vec<Entry>,
}

/// Several modules may declare parts of one section, by dotted keys.
fn entries(declared: Declarations) -> Vec<Entry> {
    let mut root = Entry::default();
    root.add_all(declared);
    root.below
}

impl Entry {
    fn add_all(&mut self, declared: Declarations) {
        for declaration in declared.declarations() {
            declaration.key.split('.').fold(&mut *self, Self::child).add(declaration);
        }
    }

    fn child(&mut self, name: &'static str) -> &mut Self {
        let position = self.below.iter().position(|entry| entry.name == name).unwrap_or_else(|| {
            self.below.push(Self { name, ..Self::default() });
            self.below.len() - 1
        });
        &mut self.below[position]
    }

    fn add(&mut self, Declaration { forms, default, unless_set, help, examples, .. }: Declaration) {
        for form in forms {
            match form {
                Form::Group(declared) => self.add_all(declared),
                other => self.forms.push(other),
            }
        }
        self.default = self.default.take().or(default);
        self.unless_set = self.unless_set.or(unless_set);
        self.help.push(help);
        self.examples.extend(examples);
    }
}

/// The bounds of a number, a duration or a size.
fn range(form: &Form) -> Option<String> {
    use tollgate_config::setting::Kind;
    match *form {
        // No user meets a bound that comes only from the size of a machine's number.
        Form::Number(least, _) if least <= i32::MIN.into() => None,
        Form::Number(least, most) if most >= u32::MAX.into() => Some(format!("from {least}")),
        Form::Number(least, most) => Some(format!("from {least} to {most}")),
        Form::Percentage => Some("from 1 to 100".into()),
        Form::Duration(Some(most)) => Some(format!("up to {}", Time::Positive.show(&most))),
        Form::Size(Some((least, most))) => {
            let kind = Size(least, most);
            Some(format!("from {} to {}", kind.show(&least), kind.show(&most)))
        }
        _ => None,
    }
}
