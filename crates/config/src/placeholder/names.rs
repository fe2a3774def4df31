//! Which property a placeholder's name stands for.
//!
//! As in Spring, a name in lower case and dashes finds any spelling in a file, and any other name only its own.
//! So `${SERVER_PORT:80}` can be the value of `server.port` without referring to itself.

use std::collections::HashMap;

use crate::key::{self, Segment};
use crate::properties::Property;

/// The position of the strongest property for each name.
#[derive(Debug, Default)]
pub(crate) struct Names {
    written: HashMap<String, usize>,
    relaxed: HashMap<String, usize>,
    variables: HashMap<String, usize>,
}

fn dotted(key: &[Segment], is_relaxed: bool) -> String {
    let mut text = String::with_capacity(128);
    for segment in key {
        match segment {
            Segment::Name { canonical, .. } if is_relaxed => text += canonical,
            Segment::Name { written, .. } => text += written,
            Segment::Index(index) => text += &index.to_string(),
        }
        text.push('.');
    }
    text
}

fn written(key: &[Segment]) -> String {
    dotted(key, false)
}

fn relaxed(key: &[Segment]) -> String {
    dotted(key, true)
}

impl Names {
    pub(crate) fn of(properties: &[Property]) -> Self {
        let mut names = Self::default();
        for (position, Property { key, from_environment, .. }) in properties.iter().enumerate() {
            if *from_environment {
                names.variables.insert(relaxed(key), position);
            } else {
                names.written.insert(written(key), position);
                names.relaxed.insert(relaxed(key), position);
            }
        }
        names
    }

    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        let key = key::parse(name);
        let is_relaxed = !name.contains(|character: char| character.is_uppercase() || character == '_');
        let in_file =
            if is_relaxed { self.relaxed.get(&relaxed(&key)) } else { self.written.get(&written(&key)) };
        // A variable drops a dash or has an underscore for it.
        let variables = ["", "_"]
            .map(|dash| self.variables.get(&relaxed(&key::parse_variable(&name.replace('-', dash)))));
        variables.into_iter().chain([in_file]).flatten().max().copied()
    }
}
