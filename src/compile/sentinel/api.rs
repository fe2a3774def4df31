//! Sentinel's `gw-api-group`: a name for a set of paths.

use std::collections::HashMap;
use std::sync::Arc;

use tollgate_config::Node;

use super::fields;
use crate::java_regex::{JavaRegex, surely};
use crate::message::{Request, path};
use crate::predicate::{Conditions, Input, PathPattern};

pub(super) struct Apis(HashMap<String, Arc<[Matcher]>>);

enum Matcher {
    Exact(String),
    Ant(PathPattern),
    Regex(JavaRegex),
}

impl Apis {
    pub(super) fn read<'n>(definitions: impl Iterator<Item = Node<'n>>) -> Self {
        let read = |node: Node<'_>| {
            let Some(name) = node.get("apiName").value() else {
                node.error("this API group has no apiName", "");
                return None;
            };
            let matchers = node.get("predicateItems").list().iter().filter_map(Matcher::read).collect();
            fields::report_unread(&node);
            Some((name.text().to_owned(), matchers))
        };
        Self(definitions.filter_map(read).collect())
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// If there is a group of this name, narrows the conditions to its paths in any spelling.
    pub(super) fn narrow(&self, name: &str, conditions: &mut Conditions) {
        let Some(matchers) = self.0.get(name).cloned() else { return };
        conditions.add(format!("API group {name}"), Input::Basics, move |request: &Request| {
            let spellings = [request.path(), &path::as_key(request.path())];
            surely(|| spellings.iter().any(|path| matchers.iter().any(|matcher| matcher.matches(path))))
                .unwrap_or(true)
        });
    }
}

impl Matcher {
    fn read(node: &Node<'_>) -> Option<Self> {
        let strategy = fields::whole(node, "matchStrategy", 0, 0..=2);
        let Some(pattern) = node.get("pattern").value() else {
            node.warn("this item has no pattern, so it matches no path", "");
            return None;
        };
        match strategy? {
            0 => Some(Self::Exact(pattern.text().into())),
            1 => pattern.convert(|text| PathPattern::parse_loosely(text, true)).map(Self::Ant),
            _ => pattern.convert(JavaRegex::whole).map(Self::Regex),
        }
    }

    fn matches(&self, path: &str) -> bool {
        match self {
            Self::Exact(exact) => exact == path,
            Self::Ant(pattern) => pattern.matches(path),
            Self::Regex(regex) => regex.is_match(path),
        }
    }
}
