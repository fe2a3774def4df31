//! Declaring a setting once: its key, its kind of value, its default and a line of help.
//!
//! ```
//! use tollgate_config::setting::{Defaulted, Number, Setting};
//!
//! const WORKERS: Defaulted<Number<u32>> = Setting::new("workers", Number(1, 64), "Threads that serve").or(4);
//!
//! let properties = tollgate_config::Sources::new().text("app.yml", "pool.workers: 8").load();
//! assert_eq!(WORKERS.read(&properties.root().get("pool")), 8);
//! assert_eq!(WORKERS.read(&properties.root().get("other")), 4);
//! ```

mod kinds;

use std::ops::Deref;

pub use self::kinds::{Choice, Convert, Flag, Form, Kind, Number, Size, Time};
pub use crate::sources::PROJECT;
use crate::{Node, Value};

/// A setting that may be absent.
pub struct Setting<K> {
    /// Its dotted name, below the node that it is read from.
    pub key: &'static str,
    /// What it takes.
    pub kind: K,
    help: &'static str,
    also: Option<Form>,
    unless_set: Option<&'static str>,
    examples: &'static [&'static str],
}

/// A setting with a default.
pub struct Defaulted<K: Kind> {
    setting: Setting<K>,
    /// Its value where nothing sets it.
    pub default: K::Value,
}

impl<K: Kind> Setting<K> {
    /// `help` is one line of Markdown, with no full stop at its end.
    pub const fn new(key: &'static str, kind: K, help: &'static str) -> Self {
        Self { key, kind, help, also: None, unless_set: None, examples: &[] }
    }

    /// Gives it a default.
    pub const fn or(self, default: K::Value) -> Defaulted<K> {
        Defaulted { setting: self, default }
    }

    /// Says in words what holds without it, where that is no fixed value.
    pub const fn unless_set(mut self, words: &'static str) -> Self {
        self.unless_set = Some(words);
        self
    }

    /// Another way to write it, which its reader tells apart.
    pub const fn also(mut self, form: Form) -> Self {
        self.also = Some(form);
        self
    }

    /// Values for an editor to offer.
    pub const fn examples(mut self, examples: &'static [&'static str]) -> Self {
        self.examples = examples;
        self
    }

    /// What is written for it below `parent`.
    pub fn node<'a>(&self, parent: &Node<'a>) -> Node<'a> {
        parent.get(self.key)
    }

    /// Its value as it is written.
    pub fn value<'a>(&self, parent: &Node<'a>) -> Option<Value<'a>> {
        self.node(parent).value()
    }
}

impl<K: Convert> Setting<K> {
    /// `None` if it is not set, or is wrong, which has been reported.
    pub fn read(&self, parent: &Node<'_>) -> Option<K::Value> {
        self.kind.convert(&self.value(parent)?)
    }
}

impl<K: Convert<Value: Clone>> Defaulted<K> {
    /// The default if it is not set, or is wrong, which has been reported.
    pub fn read(&self, parent: &Node<'_>) -> K::Value {
        self.given(parent).unwrap_or_else(|| self.default.clone())
    }

    /// Its value without the default.
    pub fn given(&self, parent: &Node<'_>) -> Option<K::Value> {
        self.setting.read(parent)
    }
}

impl<K: Kind> Deref for Defaulted<K> {
    type Target = Setting<K>;

    fn deref(&self) -> &Setting<K> {
        &self.setting
    }
}

/// What a schema or a manual can say of a setting.
pub struct Declaration {
    /// Its dotted name within its group.
    pub key: &'static str,
    /// The ways in which it may be written.
    pub forms: Vec<Form>,
    /// As a user would write it.
    pub default: Option<String>,
    /// What holds without it, in words.
    pub unless_set: Option<&'static str>,
    /// One line.
    pub help: &'static str,
    /// Values for an editor to offer.
    pub examples: &'static [&'static str],
}

/// A setting of any kind, or a list of them.
pub trait Declared {
    /// One for each setting.
    fn declarations(&self) -> Vec<Declaration>;
}

/// Settings, and other such lists.
pub type Declarations = &'static [&'static dyn Declared];

impl<K: Kind> Declared for Setting<K> {
    fn declarations(&self) -> Vec<Declaration> {
        let Self { key, help, unless_set, examples, .. } = *self;
        let forms = self.kind.forms().into_iter().chain(self.also).collect();
        vec![Declaration { key, forms, default: None, unless_set, help, examples }]
    }
}

impl<K: Kind> Declared for Defaulted<K> {
    fn declarations(&self) -> Vec<Declaration> {
        let with_default = |plain| Declaration { default: Some(self.kind.show(&self.default)), ..plain };
        self.setting.declarations().into_iter().map(with_default).collect()
    }
}

impl Declared for Declarations {
    fn declarations(&self) -> Vec<Declaration> {
        self.iter().flat_map(|declared| declared.declarations()).collect()
    }
}
