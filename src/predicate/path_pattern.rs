//! Spring's path patterns: `/a/*/{name}/{id:\d+}/**`.

use std::borrow::Cow;
use std::collections::HashSet;

use compact_str::CompactString;

use super::index::Shape;
use super::segment::{Case, Segment, variable_name};
use crate::message::{Variables, path};

const MAX_SEGMENTS: usize = 64;

pub(crate) struct PathPattern {
    text: String,
    segments: Vec<Segment>,
    /// `**` or `{*name}`: zero or more segments.
    run: Option<Run>,
    /// In place of `run`, where `**` may stand anywhere: the segments that one comes before.
    gaps: Vec<usize>,
    accepts_final_slash: bool,
}

struct Run {
    leads: bool,
    name: Option<CompactString>,
}

type Texts<'s, 'p> = &'s [Cow<'p, str>];

impl PathPattern {
    pub(crate) fn parse(text: &str, accepts_final_slash: bool) -> Result<Self, String> {
        Self::parse_spring(text, accepts_final_slash, Case::Exact)
    }

    fn parse_spring(text: &str, accepts_final_slash: bool, case: Case) -> Result<Self, String> {
        let pieces: Vec<&str> =
            text.strip_prefix('/').ok_or("start the pattern with /")?.split('/').collect();
        if pieces.len() > MAX_SEGMENTS {
            return Err(format!("a pattern has at most {MAX_SEGMENTS} segments"));
        }
        let (mut segments, mut run) = (Vec::new(), None);
        for (position, &piece) in pieces.iter().enumerate() {
            let name = piece.strip_prefix("{*").and_then(|piece| piece.strip_suffix('}'));
            if piece != "**" && name.is_none() {
                segments.push(Segment::parse(piece, case)?);
                continue;
            }
            let is_last = position + 1 == pieces.len();
            if run.is_some() || position > 0 && !is_last {
                return Err("a pattern takes one ** or {*name}, at its start or its end".into());
            }
            run = Some(Run { leads: !is_last, name: name.map(variable_name).transpose()? });
        }
        let pattern = Self { text: text.into(), segments, run, gaps: Vec::new(), accepts_final_slash };
        let mut seen = HashSet::new();
        if let Some(name) = pattern.names().find(|&name| !seen.insert(name)) {
            return Err(format!("it has {{{name}}} twice"));
        }
        Ok(pattern)
    }

    /// Also takes `**` anywhere and any number of times, as Ant's patterns do.
    pub(crate) fn parse_loosely(text: &str, accepts_final_slash: bool) -> Result<Self, String> {
        Self::parse_ant(text, accepts_final_slash, Case::Exact)
    }

    pub(super) fn parse_ant(text: &str, accepts_final_slash: bool, case: Case) -> Result<Self, String> {
        Self::parse_spring(text, accepts_final_slash, case).or_else(|why| {
            let pieces = || text.split('/').skip(1);
            let fixed: String =
                pieces().filter(|&piece| piece != "**").flat_map(|piece| ["/", piece]).collect();
            let runs = pieces().enumerate().filter(|(_, piece)| *piece == "**");
            let gaps = runs.enumerate().map(|(earlier, (position, _))| position - earlier).collect();
            let pattern =
                Self::parse_spring(if fixed.is_empty() { "/**" } else { &fixed }, accepts_final_slash, case)?;
            let is_usable = text.starts_with('/') && (pattern.run.is_none() || fixed.is_empty());
            is_usable.then(|| Self { text: text.into(), gaps, run: None, ..pattern }).ok_or(why)
        })
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &CompactString> {
        self.segments
            .iter()
            .flat_map(Segment::names)
            .chain(self.run.iter().filter_map(|run| run.name.as_ref()))
    }

    pub(super) fn shape(&self) -> Shape<'_> {
        match self.run {
            Some(Run { leads: true, .. }) => Shape::anything(),
            _ if !self.gaps.is_empty() => Shape::anything(),
            _ => Shape {
                steps: self.segments.iter().map(Segment::literal).collect(),
                is_open: self.run.is_some(),
            },
        }
    }

    /// Whether their literal parts show that no path matches both.
    pub(super) fn excludes(&self, other: &Self) -> bool {
        let (own, other) = (self.shape(), other.shape());
        let is_too_short = |short: &Shape<'_>, long: &Shape<'_>| {
            !short.is_open && long.steps.iter().skip(short.steps.len()).flatten().any(|step| !step.is_empty())
        };
        own.steps
            .iter()
            .zip(&other.steps)
            .any(|pair| matches!(pair, (Some(own), Some(other)) if own != other))
            || is_too_short(&own, &other)
            || is_too_short(&other, &own)
    }

    pub(crate) fn matches(&self, path: &str) -> bool {
        self.matches_segments(&path::segments(path))
    }

    pub(super) fn matches_segments(&self, texts: Texts<'_, '_>) -> bool {
        if self.gaps.is_empty() { self.align(texts).is_some() } else { self.align_gaps(texts).is_some() }
    }

    /// Whether it matched.
    pub(super) fn capture(&self, texts: Texts<'_, '_>, variables: &mut Variables) -> bool {
        if !self.gaps.is_empty() {
            let Some(fixed) = self.align_gaps(texts) else { return false };
            self.segments.iter().zip(fixed).for_each(|(segment, text)| segment.capture(text, variables));
            return true;
        }
        let Some((fixed, run)) = self.align(texts) else { return false };
        self.segments.iter().zip(fixed).for_each(|(segment, text)| segment.capture(text, variables));
        if let Some(name) = self.run.as_ref().and_then(|run| run.name.clone()) {
            variables.push((name, run.iter().flat_map(|text| ["/", text]).collect()));
        }
        true
    }

    /// The text of each segment. Only the latest gap ever needs to take more, so the time is never exponential.
    fn align_gaps<'s>(&self, mut texts: Texts<'s, '_>) -> Option<Vec<&'s str>> {
        let wants_slash = self.text.ends_with('/');
        if let Some((_, before)) =
            texts.split_last().filter(|(last, _)| last.is_empty() && self.accepts_final_slash && !wants_slash)
        {
            texts = before;
        }
        let (mut fixed, mut next, mut latest_gap) = (Vec::new(), 0, None);
        loop {
            if self.gaps.contains(&fixed.len()) {
                latest_gap = Some((fixed.len(), next));
            }
            match (self.segments.get(fixed.len()), texts.get(next)) {
                (None, None) => return Some(fixed),
                (_, None) => return None,
                (Some(segment), Some(text)) if segment.matches(text) => {
                    fixed.push(&**text);
                    next += 1;
                }
                _ => {
                    let (matched, from) = latest_gap?;
                    fixed.truncate(matched);
                    next = from + 1;
                }
            }
        }
    }

    /// The texts that the segments match, and those left to the run.
    fn align<'s, 'p>(&self, texts: Texts<'s, 'p>) -> Option<(Texts<'s, 'p>, Texts<'s, 'p>)> {
        self.align_exactly(texts).or_else(|| {
            let (last, before) = texts.split_last()?;
            self.align_exactly(before).filter(|_| last.is_empty() && self.accepts_final_slash)
        })
    }

    fn align_exactly<'s, 'p>(&self, texts: Texts<'s, 'p>) -> Option<(Texts<'s, 'p>, Texts<'s, 'p>)> {
        let count = self.segments.len();
        let (fixed, run) = match self.run {
            Some(Run { leads: true, .. }) => {
                let (run, fixed) = texts.split_at(texts.len().checked_sub(count)?);
                (fixed, run)
            }
            Some(_) => texts.split_at_checked(count)?,
            None => texts.split_at_checked(count).filter(|(_, run)| run.is_empty())?,
        };
        let ends_pattern =
            |position: usize| position + 1 == count && self.run.as_ref().is_none_or(|run| run.leads);
        let fits = self.segments.iter().zip(fixed).enumerate().all(|(position, (segment, text))| {
            segment.matches(text) || matches!(segment, Segment::Any) && ends_pattern(position)
        });
        fits.then_some((fixed, run))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn captured(pattern: &str, path: &str) -> Option<String> {
        let mut variables = Variables::new();
        let matched =
            PathPattern::parse(pattern, true).unwrap().capture(&path::segments(path), &mut variables);
        matched.then(|| variables.iter().map(|(name, value)| format!("{name}={value};")).collect())
    }

    #[test]
    fn matches_as_spring_does() {
        for (pattern, path, expected) in [
            ("/a/**", "/a", Some("")),
            ("/a/**", "/ab", None),
            ("/a/*", "/a/", Some("")),
            ("/a/*", "/a", None),
            ("/a", "/a/", Some("")),
            ("/a/", "/a", None),
            ("/", "/", Some("")),
            ("/a?c/x*", "/abc;m=1/x", Some("")),
            ("/a/{x}", "/a/b%2Fc/", Some("x=b/c;")),
            ("/a/{x}", "/a/", None),
            (r"/{x:\d{2}}", "/123", None),
            (r"/v{a}-{b:\d+}.*", "/v1-2-3.txt", Some("a=1-2;b=3;")),
            ("/a/{*r}", "/a/b/c", Some("r=/b/c;")),
            ("/a/{*r}", "/a/", Some("r=/;")),
            ("/a/{*r}", "/a", Some("r=;")),
            ("/**/{file}", "/a/b/c", Some("file=c;")),
        ] {
            assert_eq!(captured(pattern, path).as_deref(), expected, "{pattern} on {path}");
        }
    }

    #[test]
    fn a_loose_pattern_takes_runs_anywhere() {
        let matches = |pattern, path: &str| PathPattern::parse_loosely(pattern, true).unwrap().matches(path);
        assert!(["/a/b", "/a/x/b/y/b/", "/a/b/b"].iter().all(|path| matches("/a/**/b", path)));
        assert!(!["/a", "/a/b/c", "/x/a/b"].iter().any(|path| matches("/a/**/b", path)));
        assert!(
            matches("/**/a/b/**/*.js", "/a/a/b/c/d.js")
                && matches("/**/a/**", "/a")
                && matches("/**/**", "/a/b")
        );
        assert!(!matches("/**/a/**/a/**/a/**/b", &"/a".repeat(4000)));
    }

    #[test]
    fn bad_patterns_are_refused() {
        for pattern in
            ["/a/**/b", "/**/**", "/{a}/{a}", "/{a", "/a}", "/{1}", "/{a:(x)}", "/{a:b/c}", "/x{*a}"]
        {
            assert!(PathPattern::parse(pattern, true).is_err(), "{pattern}");
        }
    }
}
