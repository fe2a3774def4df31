//! Path patterns that guard something: access rules, `public-paths`, limits' conditions and scripts.
//!
//! The gateway cannot know how an upstream reads a path. So a guard restricts a request if any reading may fit its
//! pattern, and exempts one only if every reading fits exactly.

use super::PathPattern;
use super::segment::Case;
use crate::message::Variables;
use crate::message::path::{Segments, readings};

/// How well one reading of a path fits a pattern, from the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    No,
    /// Only for an upstream that ignores letter case or a final slash.
    Loose,
    Exact,
}

pub(crate) struct PathGuard {
    exact: PathPattern,
    loose: PathPattern,
}

impl PathGuard {
    /// `**` may stand anywhere in it.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        Self::with_final_slash(text, None)
    }

    /// `ignores_final_slash` is what the file says of the upstream, if it says.
    pub(super) fn with_final_slash(text: &str, ignores_final_slash: Option<bool>) -> Result<Self, String> {
        let may_ignore = ignores_final_slash.unwrap_or(true);
        let bare = text.strip_suffix('/').filter(|bare| may_ignore && !bare.is_empty()).unwrap_or(text);
        Ok(Self {
            exact: PathPattern::parse_ant(text, ignores_final_slash.unwrap_or(false), Case::Exact)?,
            loose: PathPattern::parse_ant(bare, may_ignore, Case::Folded)?,
        })
    }

    pub(super) fn pattern(&self) -> &PathPattern {
        &self.exact
    }

    pub(super) fn fit(&self, reading: &Segments<'_>) -> Fit {
        if self.exact.matches_segments(reading) {
            Fit::Exact
        } else if self.loose.matches_segments(reading) {
            Fit::Loose
        } else {
            Fit::No
        }
    }

    /// Whether it matched. What it captures keeps its letter case.
    pub(super) fn capture(&self, reading: &Segments<'_>, variables: &mut Variables) -> bool {
        self.exact.capture(reading, variables) || self.loose.capture(reading, variables)
    }

    /// Whether some upstream would take the path for one of this pattern's.
    pub(crate) fn may_match(&self, path: &str) -> bool {
        readings(path).iter().any(|reading| self.fit(reading) > Fit::No)
    }

    pub(crate) fn matches_exactly(&self, reading: &Segments<'_>) -> bool {
        self.exact.matches_segments(reading)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::path::{normalise, segments};

    #[test]
    fn letter_case_and_a_final_slash_fit_loosely() {
        for (pattern, path, expected) in [
            ("/login", "/login", Fit::Exact),
            ("/login", "/LogIn", Fit::Loose),
            ("/login", "/login/", Fit::Loose),
            ("/login/", "/login", Fit::Loose),
            ("/users/*", "/users/7/", Fit::Loose),
            ("/users/*", "/users", Fit::No),
            ("/sms/**", "/%C5%BFms/x", Fit::Loose),
            ("/**/*.json", "/a/b.JSON", Fit::Loose),
            ("/{id:[a-z]+}", "/ABC", Fit::No),
            ("/", "/", Fit::Exact),
        ] {
            assert_eq!(PathGuard::parse(pattern).unwrap().fit(&segments(path)), expected, "{pattern} {path}");
        }
    }

    /// The path that a server with these habits serves, written apart from `readings`.
    fn served(path: &str, [takes_backslash, drops_parameters, resolves]: [bool; 3]) -> Vec<String> {
        let text = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
        let mut steps: Vec<String> = Vec::new();
        for step in text[1..].split(|it| it == '/' || takes_backslash && it == '\\') {
            match if drops_parameters { step.split(';').next().unwrap() } else { step } {
                "" | "." if resolves => {}
                ".." if resolves => _ = steps.pop(),
                step => steps.push(step.into()),
            }
        }
        steps
    }

    #[test]
    fn no_server_is_reached_past_a_restriction_or_outside_an_exemption() {
        let pieces = [
            "/", "/", "a", "a", "A", "b", "..", "%2F", "%5C", "%3B", "%252F", "%252e", "/a/", "b;%2F",
            "%2F..%2F",
        ];
        let (guard, mut rng) = (PathGuard::parse("/a/**").unwrap(), fastrand::Rng::with_seed(22));
        let (mut restricted, mut exempt) = (0, 0);
        for _ in 0..20_000 {
            let sent: String = ["/"]
                .into_iter()
                .chain((0..rng.usize(1..7)).map(|_| pieces[rng.usize(..pieces.len())]))
                .collect();
            let Ok(path) = normalise(&sent) else { continue };
            let steps = served(&path, [(); 3].map(|()| rng.bool()));
            let first = steps.first().map_or("", String::as_str);
            if first.eq_ignore_ascii_case("a") {
                assert!(guard.may_match(&path), "{path}");
                restricted += 1;
            }
            if readings(&path).iter().all(|reading| guard.matches_exactly(reading)) {
                assert_eq!(first, "a", "{path}");
                exempt += 1;
            }
        }
        assert!(restricted > 1000 && exempt > 1000);
    }
}
