//! Every property from every source, and the problems found so far.

use std::borrow::Cow;
use std::cell::{Cell, OnceCell, RefCell};
use std::path::PathBuf;
use std::rc::Rc;

use indexmap::IndexSet;

use crate::key::{self, Segment};
use crate::placeholder::{self, Names, Resolved};
use crate::sources::json;
use crate::{Node, Origin, Problem, Severity};

/// Problems past this many are dropped; the first error is always kept.
const MAX_PROBLEMS: usize = 500;

/// The names that were asked for below one node, to suggest in place of a misspelt one.
pub(crate) type Asked = Rc<RefCell<IndexSet<String>>>;

#[derive(Debug, Clone)]
pub(crate) struct Property {
    /// Shared, because each pass over the documents copies their properties.
    pub(crate) key: Rc<[Segment]>,
    pub(crate) text: String,
    pub(crate) origin: Origin,
    /// The position of its document among the sources. The highest wins.
    pub(crate) rank: usize,
    pub(crate) from_environment: bool,
    /// Whether it is a YAML scalar with no quotes, to which Spring gives a type.
    pub(crate) is_plain: bool,
    pub(crate) used: Cell<bool>,
    /// How many of its segments were understood, and what was looked for there.
    pub(crate) reached: RefCell<(usize, Option<Asked>)>,
}

impl Property {
    pub(crate) fn new(key: impl Into<Rc<[Segment]>>, text: String, origin: Origin) -> Self {
        Self {
            key: key.into(),
            text,
            origin,
            rank: 0,
            from_environment: false,
            is_plain: false,
            used: Cell::new(false),
            reached: RefCell::default(),
        }
    }

    /// What YAML 1.1 makes of a flag or a number, as Java prints it: `on` is `true`, and `010` is `8`.
    pub(crate) fn typed_text(&self) -> Option<String> {
        let text = self.is_plain.then_some(self.text.as_str())?;
        let digits = text.trim_start_matches('+').replace('_', "");
        let whole = |digits: &str, radix| i128::from_str_radix(digits, radix).ok().map(|it| it.to_string());
        match text {
            "true" | "True" | "TRUE" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" => Some("true".into()),
            "false" | "False" | "FALSE" | "no" | "No" | "NO" | "off" | "Off" | "OFF" => Some("false".into()),
            _ if !digits.starts_with(|first: char| first.is_ascii_digit()) => None,
            _ if digits.contains('.') => digits.parse::<f64>().ok().map(|number| format!("{number:?}")),
            _ if let Some(digits) = digits.strip_prefix("0x") => whole(digits, 16),
            _ => whole(&digits, if digits.starts_with('0') { 8 } else { 10 }),
        }
    }

    /// The key with its first unknown part replaced by the nearest known one.
    pub(crate) fn respelt(&self) -> Option<String> {
        let (depth, asked) = &*self.reached.borrow();
        let asked = asked.as_ref()?.borrow();
        let unknown = self.key.get(*depth)?.written();
        let known = crate::nearest(&unknown, asked.iter().map(String::as_str))?;
        let mut key = self.key[..*depth].to_vec();
        key.push(Segment::name(known));
        Some(key::display(&key))
    }
}

/// A loaded configuration. Reading it through [`root`](Self::root) collects the problems.
#[derive(Debug, Default)]
pub struct Properties {
    pub(crate) all: Vec<Property>,
    pub(crate) profiles: Vec<String>,
    pub(crate) files: Vec<PathBuf>,
    /// Values are taken as they stand.
    pub(crate) literal: bool,
    names: OnceCell<Names>,
    expanded: Cell<usize>,
    problems: RefCell<IndexSet<Problem>>,
    lenient: Cell<bool>,
}

impl Properties {
    /// Properties made in code, whose values hold no placeholders. `source` names them in problems.
    pub fn literal(source: &str, properties: impl IntoIterator<Item = (String, String)>) -> Self {
        let origin = Origin::new(source, None);
        let all =
            properties.into_iter().map(|(name, text)| Property::new(key::parse(&name), text, origin.clone()));
        Self { all: all.collect(), literal: true, ..Self::default() }
    }

    /// A JSON text's value, as the properties below `name`. It may have comments. `source` names it in problems.
    pub fn json(source: &str, name: &str, text: &str) -> Self {
        match json::parse(source, name, text) {
            Ok(all) => Self { all, ..Self::default() },
            Err(problem) => Self { problems: RefCell::new([problem].into()), ..Self::default() },
        }
    }

    /// The same properties, with `${` as plain text.
    pub fn without_placeholders(self) -> Self {
        Self { literal: true, ..self }
    }

    pub(crate) fn of_documents<'a>(documents: impl IntoIterator<Item = &'a Vec<Property>>) -> Self {
        let ranked = documents.into_iter().enumerate().flat_map(|(rank, document)| {
            document.iter().map(move |property| Property { rank, ..property.clone() })
        });
        Self { all: ranked.collect(), ..Self::default() }
    }

    /// The top of the tree.
    pub fn root(&self) -> Node<'_> {
        Node::root(self)
    }

    /// The active profiles, weakest first.
    pub fn profiles(&self) -> &[String] {
        &self.profiles
    }

    /// The files that were read, weakest first.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Records a problem, once.
    pub fn report(&self, mut problem: Problem) {
        if self.lenient.get() {
            problem.severity = Severity::Warning;
        }
        let is_first_error = || problem.severity == Severity::Error && !self.has_errors();
        if self.problems.borrow().len() < MAX_PROBLEMS || is_first_error() {
            self.problems.borrow_mut().insert(problem);
        }
    }

    /// Runs `read` with its errors recorded as warnings, if `lenient`.
    pub fn leniently<T>(&self, lenient: bool, read: impl FnOnce() -> T) -> T {
        let before = self.lenient.replace(lenient);
        let result = read();
        self.lenient.set(before);
        result
    }

    /// Whether any problem so far is an error.
    pub fn has_errors(&self) -> bool {
        self.problems.borrow().iter().any(|problem| problem.severity == Severity::Error)
    }

    /// The problems so far, in the order of their files and lines.
    pub fn problems(&self) -> Vec<Problem> {
        let mut problems: Vec<_> = self.problems.borrow().iter().cloned().collect();
        let place = |origin: &Origin| (origin.source().to_owned(), origin.line());
        problems.sort_by_cached_key(|problem| problem.origin.as_ref().map(place));
        problems
    }

    fn find(&self, name: &str) -> Option<&Property> {
        self.all.get(self.names.get_or_init(|| Names::of(&self.all)).find(name)?)
    }

    /// The first item of the list that a placeholder's name stands for, unless a stronger source has one value.
    fn first_item(&self, name: &str) -> Option<&Property> {
        let first = self.find(&format!("{name}[0]"))?;
        self.find(name).is_none_or(|value| value.rank < first.rank).then_some(first)
    }

    /// The strongest source's text for a placeholder's name. A list of values is joined by commas.
    pub(crate) fn lookup(&self, name: &str) -> Option<Cow<'_, str>> {
        let Some(first) = self.first_item(name) else { return Some(self.find(name)?.text.as_str().into()) };
        let items = (0..)
            .map_while(|index| self.find(&format!("{name}[{index}]")).filter(|item| item.rank == first.rank));
        Some(items.map(|item| item.text.as_str()).collect::<Vec<_>>().join(",").into())
    }

    /// The name of the list that this text is a placeholder for.
    pub(crate) fn list_named_by<'t>(&self, text: &'t str) -> Option<&'t str> {
        let name = placeholder::sole_name(text).filter(|_| !self.literal)?;
        // A list of maps has no value of its own to find.
        let may_be_list = self.first_item(name).is_some() || self.find(name).is_none();
        // Each search goes through every property, so it counts against the limit on expansion.
        self.expanded.set(self.expanded.get().saturating_add(usize::from(may_be_list) * 16 * self.all.len()));
        (may_be_list && self.expanded.get() <= placeholder::MAX_TOTAL_LENGTH).then_some(name)
    }

    /// Like [`resolve`](Self::resolve), with YAML's flags and numbers as Java prints them.
    pub(crate) fn resolve_typed(&self, text: &str) -> Option<Resolved> {
        let typed = |name: &str| self.find(name)?.typed_text().map(Cow::Owned);
        placeholder::resolve(text, &|name| typed(name).or_else(|| self.lookup(name)), &self.expanded)
    }

    pub(crate) fn resolve(&self, text: &str) -> Option<Resolved> {
        placeholder::resolve(text, &|name| self.lookup(name), &self.expanded)
    }
}
