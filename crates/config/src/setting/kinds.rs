//! The kinds of value that a setting takes.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use super::Declarations;
use crate::Value;

/// How a value is written. As a setting's kind, it leaves the conversion to the setting's reader.
#[derive(Clone, Copy)]
pub enum Form {
    /// `true` or `false`.
    Flag,
    /// A whole number from the first to the second.
    Number(i128, i128),
    /// A number from 0, which may have decimals where it is money.
    Amount,
    /// From 1 to 100.
    Percentage,
    /// A duration, and the longest that it may be.
    Duration(Option<Duration>),
    /// A size, and the least and the most that it may be.
    Size(Option<(u64, u64)>),
    /// An HTTP status, by number or by name.
    Status,
    /// This word.
    Word(&'static str),
    /// Any text.
    Text,
    /// Text, which may look like a number or a flag.
    Scalar,
    /// A template.
    Template,
    /// A template, or a list of them.
    Templates,
    /// Filters or predicates, which may have these settings beside their name and arguments.
    Calls(Declarations),
    /// A map that is described elsewhere.
    Object,
    /// A list, or its one item.
    List(&'static Form),
    /// Entries under names that the user chooses.
    Map(&'static Form),
    /// Further settings.
    Group(Declarations),
    /// Any of these.
    OneOf(&'static [Form]),
}

/// What a setting takes.
pub trait Kind {
    /// What it means.
    type Value;

    /// The ways in which it may be written.
    fn forms(&self) -> Vec<Form>;

    /// A value as a user would write it.
    fn show(&self, value: &Self::Value) -> String;
}

/// A kind that can convert its values.
pub trait Convert: Kind {
    /// `None` if it is wrong, which has been reported.
    fn convert(&self, value: &Value<'_>) -> Option<Self::Value>;
}

impl Kind for Form {
    type Value = &'static str;

    fn forms(&self) -> Vec<Form> {
        vec![*self]
    }

    fn show(&self, value: &&'static str) -> String {
        (*value).into()
    }
}

/// On or off.
pub struct Flag;

impl Kind for Flag {
    type Value = bool;

    fn forms(&self) -> Vec<Form> {
        vec![Form::Flag]
    }

    fn show(&self, value: &bool) -> String {
        value.to_string()
    }
}

impl Convert for Flag {
    fn convert(&self, value: &Value<'_>) -> Option<bool> {
        value.boolean()
    }
}

/// A whole number from the first to the second.
pub struct Number<T>(pub T, pub T);

impl<T: Copy + Display + TryInto<i128>> Kind for Number<T> {
    type Value = T;

    fn forms(&self) -> Vec<Form> {
        let [least, most] = [self.0, self.1].map(|bound| bound.try_into().unwrap_or(i128::MAX));
        vec![Form::Number(least, most)]
    }

    fn show(&self, value: &T) -> String {
        value.to_string()
    }
}

impl<T: Copy + Display + TryInto<i128> + FromStr + PartialOrd> Convert for Number<T> {
    fn convert(&self, value: &Value<'_>) -> Option<T> {
        value.number(self.0..=self.1)
    }
}

/// A duration.
pub enum Time {
    /// Above zero.
    Positive,
    /// Zero or more.
    OrZero,
    /// Above zero and at most this, with the help for one that is longer.
    UpTo(Duration, &'static str),
}

/// In the largest unit that divides it. The units go from the smallest.
fn in_units(amount: u128, units: &[(u128, &str)]) -> String {
    let unit = units.iter().rfind(|(each, _)| amount >= *each && amount.is_multiple_of(*each));
    unit.map_or("0".into(), |(each, name)| format!("{}{name}", amount / each))
}

impl Kind for Time {
    type Value = Duration;

    fn forms(&self) -> Vec<Form> {
        vec![Form::Duration(if let Self::UpTo(most, _) = self { Some(*most) } else { None })]
    }

    fn show(&self, value: &Duration) -> String {
        match value.as_millis() {
            0 => "0s".into(),
            millis => in_units(millis, &[(1, "ms"), (1000, "s"), (3_600_000, "h")]),
        }
    }
}

impl Convert for Time {
    fn convert(&self, value: &Value<'_>) -> Option<Duration> {
        match self {
            Self::Positive => value.positive_duration(),
            Self::OrZero => value.duration(),
            Self::UpTo(most, help) => {
                let given = value.positive_duration()?;
                value.convert(|_| if given <= *most { Ok(given) } else { Err(help) })
            }
        }
    }
}

/// A number of bytes from the first to the second.
pub struct Size(pub u64, pub u64);

impl Kind for Size {
    type Value = u64;

    fn forms(&self) -> Vec<Form> {
        vec![Form::Size(Some((self.0, self.1)))]
    }

    fn show(&self, value: &u64) -> String {
        let units = [(1, "B"), (1 << 10, "KB"), (1 << 20, "MB"), (1 << 30, "GB"), (1 << 40, "TB")];
        in_units((*value).into(), &units)
    }
}

impl Convert for Size {
    fn convert(&self, value: &Value<'_>) -> Option<u64> {
        let (size, Self(least, most)) = (value.size()?, self);
        let fits = (*least..=*most).contains(&size);
        value.convert(|_| if fits { Ok(size) } else { Err(format!("it is from {least} to {most} bytes")) })
    }
}

/// One of these words, each with its meaning.
pub struct Choice<T: 'static>(pub &'static [(&'static str, T)]);

impl<T: PartialEq> Kind for Choice<T> {
    type Value = T;

    fn forms(&self) -> Vec<Form> {
        self.0.iter().map(|(word, _)| Form::Word(word)).collect()
    }

    fn show(&self, value: &T) -> String {
        self.0.iter().find(|(_, meaning)| meaning == value).map(|(word, _)| *word).unwrap_or_default().into()
    }
}

impl<T: PartialEq + Clone> Convert for Choice<T> {
    fn convert(&self, value: &Value<'_>) -> Option<T> {
        value.choice(self.0)
    }
}
