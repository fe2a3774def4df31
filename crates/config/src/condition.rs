//! Questions about a configuration. An import records their answers, and the gateway asks them again.

use std::fmt;

use sha2::{Digest, Sha256};

use crate::setting::{Choice, Convert, Defaulted, Flag, Form, Setting};
use crate::{Node, Properties, Value, profiles_match};

const PROFILE: Setting<Form> = Setting::new("profile", Form::Text, "An expression of profiles");
const SETTING: Setting<Form> = Setting::new("setting", Form::Text, "The name of a setting");
const IS: Setting<Choice<Test>> =
    Setting::new("is", Choice(TESTS), "What is asked of the setting").also(Form::Text);
const TESTS: &[(&str, Test)] = &NAMED_TESTS;
const EQUALS: Setting<Form> =
    Setting::new("equals", Form::Text, "The text that the code compares the setting with");
const DIGEST: Setting<Form> = Setting::new("digest", Form::Text, "A digest of the setting's value");
const IF_MISSING: Defaulted<Flag> =
    Setting::new("if-missing", Flag, "The outcome where nothing sets it").or(false);

/// Something that is true or false of a configuration. It holds no value of any setting.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Condition {
    /// An expression such as `prod & !eu` matches the active profiles.
    Profile(String),
    /// A setting passes a test.
    Setting {
        /// Its dotted name.
        name: String,
        /// What is asked of it.
        test: Test,
        /// The outcome where nothing sets it.
        if_missing: bool,
    },
}

/// What is asked of a setting.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Test {
    /// Anything is set at its name or below.
    Set,
    /// It converts to the boolean `true`.
    True,
    /// It is anything but `false`, which is what `@ConditionalOnProperty` asks by default.
    NotFalse,
    /// It is this text, in any letter case.
    Equals(String),
    /// Its value, or its list of values, has this digest.
    Digest(String),
}

const NAMED_TESTS: [(&str, Test); 3] =
    [("set", Test::Set), ("true", Test::True), ("not-false", Test::NotFalse)];

impl Test {
    /// Passes for this text, and for the list of the items between its commas.
    pub fn same_as(text: &str) -> Self {
        let items: Vec<_> = text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
        Self::Digest(Sha256::digest(items.join(","))[..8].iter().map(|byte| format!("{byte:02x}")).collect())
    }

    /// `None` if the setting is missing.
    fn passes(&self, node: &Node<'_>) -> Option<bool> {
        let text = || node.value_or_blank().map(|value| value.text_in_spring());
        Some(match self {
            Self::Set => node.exists().then_some(true)?,
            Self::True => ["true", "yes", "on", "1"].contains(&&*text()?.trim().to_lowercase()),
            Self::NotFalse => !text()?.eq_ignore_ascii_case("false"),
            Self::Equals(wanted) => text()?.eq_ignore_ascii_case(wanted),
            Self::Digest(_) => {
                let items: Vec<_> = node.values().iter().map(Value::text_in_spring).collect();
                node.exists().then(|| Self::same_as(&items.join(",")) == *self)?
            }
        })
    }
}

impl Condition {
    /// The list in `tollgate.project`.
    pub const ASSUMED: Setting<Form> = Setting::new(
        "assumed",
        Form::List(&Form::Group(&[&PROFILE, &SETTING, &IS, &EQUALS, &DIGEST, &IF_MISSING, &Self::HOLDS])),
        "The conditions on which the import's verdicts rested. Each must come out the same here",
    );
    /// What an item of that list has beside its condition.
    pub const HOLDS: Setting<Flag> =
        Setting::new("holds", Flag, "The outcome at the import. Every item needs it");

    /// `None` for a malformed expression of profiles. Asking does not count as reading a setting.
    pub fn holds(&self, properties: &Properties) -> Option<bool> {
        match self {
            Self::Profile(expression) => profiles_match(expression, properties.profiles()),
            Self::Setting { name, test, if_missing } => {
                Some(properties.root().get(name).peek(|node| test.passes(node)).unwrap_or(*if_missing))
            }
        }
    }

    /// The names and texts from which [`read`](Self::read) makes it again.
    pub fn fields(&self) -> Vec<(&'static str, &str)> {
        let (name, test, if_missing) = match self {
            Self::Profile(expression) => return vec![("profile", expression)],
            Self::Setting { name, test, if_missing } => (name, test, if_missing),
        };
        let test = match test {
            Test::Equals(text) => ("equals", text.as_str()),
            Test::Digest(digest) => ("digest", digest.as_str()),
            named => ("is", NAMED_TESTS.iter().find(|known| known.1 == *named).map_or("", |known| known.0)),
        };
        [("setting", name.as_str()), test]
            .into_iter()
            .chain(if_missing.then_some(("if-missing", "true")))
            .collect()
    }

    /// Reads a map of its [`fields`](Self::fields). `None` if they make no condition.
    pub fn read(node: &Node<'_>) -> Option<Self> {
        let text = |setting: Setting<Form>| setting.value(node).map(|value| value.text().to_owned());
        if let Some(expression) = text(PROFILE) {
            return Some(Self::Profile(expression));
        }
        let named = || IS.read(node);
        Some(Self::Setting {
            name: text(SETTING)?,
            test: text(EQUALS).map(Test::Equals).or(text(DIGEST).map(Test::Digest)).or_else(named)?,
            if_missing: IF_MISSING
                .value(node)
                .map_or(Some(IF_MISSING.default), |flag| IF_MISSING.kind.convert(&flag))?,
        })
    }

    /// Says in words that it has this outcome.
    pub fn with_outcome(&self, holds: bool) -> impl fmt::Display {
        let not = if holds { "" } else { "not " };
        match self {
            Self::Profile(expression) => format!("the profile expression \"{expression}\" is {not}met"),
            Self::Setting { name, test, .. } => match test {
                Test::Set => format!("{name} is {not}set"),
                Test::True | Test::NotFalse => format!("{name} is {}", if holds { "on" } else { "off" }),
                Test::Equals(text) => format!("{name} is {not}\"{text}\""),
                Test::Digest(_) => format!("{name} is {not}as it was at the import"),
            },
        }
    }
}
