//! Narrows a table down to the few routes that could match a request, by its host and its path.

use compact_str::CompactString;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::Conditions;
use super::host_pattern::{labels, without_port};
use crate::message::{Request, path};

/// What a pattern requires of each segment: some text, or `None` for any.
pub(super) struct Shape<'a> {
    pub(super) steps: Vec<Option<&'a str>>,
    /// Whether more segments may follow.
    pub(super) is_open: bool,
}

impl Shape<'_> {
    pub(super) fn anything() -> Self {
        Self { steps: Vec::new(), is_open: true }
    }
}

#[derive(Default)]
struct Trie<T> {
    literal: HashMap<CompactString, Trie<T>>,
    any: Option<Box<Trie<T>>>,
    exact: Option<Box<T>>,
    open: Option<Box<T>>,
}

impl<T: Default> Trie<T> {
    fn entry(&mut self, shape: &Shape<'_>) -> &mut T {
        let node = shape.steps.iter().fold(self, |node, step| match step {
            Some(text) => node.literal.entry((*text).into()).or_default(),
            None => node.any.get_or_insert_default(),
        });
        if shape.is_open { node.open.get_or_insert_default() } else { node.exact.get_or_insert_default() }
    }

    fn is_flat(&self) -> bool {
        self.literal.is_empty() && self.any.is_none()
    }

    fn visit(&self, segments: &[impl AsRef<str>], found: &mut impl FnMut(&T)) {
        self.open.iter().for_each(|value| found(value));
        let Some((first, rest)) = segments.split_first() else {
            return self.exact.iter().for_each(|value| found(value));
        };
        if rest.is_empty() && first.as_ref().is_empty() {
            self.exact.iter().for_each(|value| found(value));
        }
        for next in self.literal.get(first.as_ref()).into_iter().chain(self.any.as_deref()) {
            next.visit(rest, found);
        }
    }
}

/// Positions of routes, ascending, by host and then by path.
pub(crate) struct Index(Trie<Trie<Vec<usize>>>);

impl Index {
    pub(crate) fn new<'a>(routes: impl Iterator<Item = &'a Conditions>) -> Self {
        let mut hosts: Trie<Trie<Vec<usize>>> = Trie::default();
        for (position, conditions) in routes.enumerate() {
            let (host_shapes, path_shapes) = conditions.shapes();
            for host in &host_shapes {
                path_shapes.iter().for_each(|path| hosts.entry(host).entry(path).push(position));
            }
        }
        Self(hosts)
    }

    /// The lowest position among the candidates for which `matches` holds.
    pub(crate) fn first(
        &self,
        request: &Request,
        matches: impl Fn(usize, &path::Segments<'_>) -> bool,
    ) -> Option<usize> {
        let mut host_labels: SmallVec<[&str; 8]> = SmallVec::new();
        if !self.0.is_flat() {
            let host = request.header("host").unwrap_or_default();
            host_labels.extend(labels(without_port(host)).rev().map(without_port));
        }
        let segments = path::segments(request.path());
        let mut best = None;
        self.0.visit(&host_labels, &mut |paths| {
            paths.visit(&segments, &mut |positions| {
                let mut earlier =
                    positions.iter().copied().take_while(|&position| best.is_none_or(|best| position < best));
                best = earlier.find(|&position| matches(position, &segments)).or(best);
            });
        });
        best
    }
}
