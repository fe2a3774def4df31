//! Strings, of which parts may come from the request or the configuration.

use std::rc::Rc;

use super::{Eval, unknown};
use crate::project::Known;

#[derive(Clone, PartialEq, Default)]
pub(crate) struct Text(pub(crate) Vec<Piece>);

#[derive(Clone, PartialEq)]
pub(crate) enum Piece {
    Char(char),
    /// The choices of a template's hole: `header.x-user`, `'guest'`.
    Hole(Vec<String>),
    /// A `@Value`, as it was written and as the files have it.
    Setting(String, Option<Rc<Known>>),
    /// The request's path, changed.
    Path(PathEdit),
    /// Of the URL that the client asked for.
    Host,
    Port,
    /// Each item of a claim's list in turn.
    Item,
}

#[derive(Clone, PartialEq)]
pub(crate) enum PathEdit {
    /// The segments after this many, with no slash at either end.
    Skip(i64),
    /// A regular expression and its replacement.
    Replace(String, String),
}

impl Piece {
    pub(crate) fn hole(source: &str) -> Self {
        Self::Hole(vec![source.into()])
    }

    pub(super) fn size(&self) -> usize {
        1 + match self {
            Self::Hole(choices) => choices.iter().map(String::len).sum(),
            Self::Setting(written, value) => written.len() + value.as_ref().map_or(0, |value| value.size()),
            Self::Path(PathEdit::Replace(regex, replacement)) => regex.len() + replacement.len(),
            _ => 0,
        }
    }

    /// The first source of a hole, without its modifiers.
    pub(crate) fn source(&self) -> Option<&str> {
        if let Self::Hole(choices) = self { choices.first()?.split(':').next() } else { None }
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        Self(text.chars().map(Piece::Char).collect())
    }
}

impl Text {
    pub(crate) fn hole(source: &str) -> Self {
        Self(vec![Piece::hole(source)])
    }

    /// The text, if it is the same for every request.
    pub(crate) fn literal(&self) -> Eval<String> {
        let piece = |piece: &Piece| match piece {
            Piece::Char(character) => Ok(character.to_string()),
            Piece::Setting(_, Some(value)) => Ok(value.rely().to_owned()),
            Piece::Setting(written, None) => unknown(format!("{written}, which no file fixes")),
            _ => unknown("a value that comes from the request"),
        };
        self.0.iter().map(piece).collect()
    }

    /// Whether it has no value without this source.
    pub(crate) fn needs(&self, source: &str) -> bool {
        self.0.iter().any(|piece| {
            matches!(piece, Piece::Hole(choices) if choices.len() == 1) && piece.source() == Some(source)
        })
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &str> {
        let choices =
            self.0.iter().flat_map(|piece| if let Piece::Hole(choices) = piece { &choices[..] } else { &[] });
        choices.filter(|choice| !choice.starts_with('\'')).filter_map(|choice| choice.split(':').next())
    }

    /// One text that is `self` where the source has a value, and `other` where it has none.
    pub(crate) fn or(&self, source: &str, other: &Self) -> Option<Self> {
        let at = self.0.iter().position(|piece| piece.source() == Some(source))?;
        let (before, [Piece::Hole(choices), after @ ..]) = self.0.split_at(at) else { return None };
        let fallback = match other.0.strip_prefix(before)?.strip_suffix(after)? {
            [Piece::Hole(others)] => others.clone(),
            pieces if pieces.iter().all(|piece| matches!(piece, Piece::Char(_))) => {
                let text = Self(pieces.into()).literal().ok()?;
                (!text.is_empty() && !text.contains(['\'', '{', '}', '$']))
                    .then(|| vec![format!("'{text}'")])?
            }
            _ => return None,
        };
        // A modifier at the end of a hole would apply to the other choices too.
        let spreads = fallback.last().is_some_and(|last| !last.starts_with('\'') && last.contains(':'));
        let hole = Piece::Hole([choices.as_slice(), &fallback].concat());
        (choices.len() == 1 && !spreads && !Self(after.into()).needs(source))
            .then(|| Self([before, &[hole], after].concat()))
    }

    /// With the URL's host, and its port if the client gave one, as the `Host` header that they came from.
    pub(crate) fn with_authority(&self, has_port: bool) -> Self {
        let whole = [Piece::Host, Piece::Char(':'), Piece::Port];
        let (mut pieces, mut rest) = (Vec::new(), self.0.as_slice());
        while let [first, others @ ..] = rest {
            let after = rest.strip_prefix(&whole[..if has_port { 3 } else { 1 }]);
            pieces.push(if after.is_some() { Piece::hole("header.host") } else { first.clone() });
            rest = after.unwrap_or(others);
        }
        Self(pieces)
    }
}
