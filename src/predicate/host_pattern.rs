//! Ant patterns over a host name's labels: `{tenant}.**.example.org`.

use compact_str::CompactString;

use super::index::Shape;
use super::segment::{Case, Segment, split_outside_braces};
use crate::message::Variables;

const MAX_LABELS: usize = 64;

/// `None` stands for `**`.
pub(super) struct HostPattern(Vec<Option<Segment>>);

impl HostPattern {
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let (mut labels, mut rest) = (Vec::new(), text);
        while !rest.is_empty() {
            let label;
            (label, rest) = split_outside_braces(rest, '.').unwrap_or((rest, ""));
            match label {
                "" => {}
                "**" => labels.push(None),
                _ => labels.push(Some(Segment::parse(label, Case::Exact)?)),
            }
        }
        if labels.len() > MAX_LABELS {
            return Err(format!("a pattern has at most {MAX_LABELS} labels"));
        }
        Ok(Self(labels))
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &CompactString> {
        self.0.iter().flatten().flat_map(Segment::names)
    }

    /// From the right, and without the last label's port.
    pub(super) fn shape(&self) -> Shape<'_> {
        let fixed = self.0.iter().rev().map_while(Option::as_ref);
        let steps: Vec<_> = fixed.map(|label| label.literal().map(without_port)).collect();
        Shape { is_open: steps.len() < self.0.len(), steps }
    }

    /// The variables, if it matches.
    pub(super) fn capture(&self, host: &str) -> Option<Variables> {
        let labels: Vec<&str> = labels(host).collect();
        let mut matched = vec![""; self.0.len()];
        // On a mismatch, the latest `**` takes one more label.
        let (mut at, mut label, mut latest_run) = (0, 0, None);
        while label < labels.len() {
            match self.0.get(at) {
                Some(None) => (at, latest_run) = (at + 1, Some((at + 1, label))),
                Some(Some(segment)) if segment.matches(labels[label]) => {
                    matched[at] = labels[label];
                    (at, label) = (at + 1, label + 1);
                }
                _ => {
                    (at, label) = latest_run.map(|(after, start)| (after, start + 1))?;
                    latest_run = Some((at, label));
                }
            }
        }
        let mut variables = Variables::new();
        for (segment, text) in self.0.iter().zip(matched) {
            segment.iter().for_each(|segment| segment.capture(text, &mut variables));
        }
        self.0[at..].iter().all(Option::is_none).then_some(variables)
    }
}

pub(super) fn labels(host: &str) -> impl DoubleEndedIterator<Item = &str> {
    host.split('.').filter(|label| !label.is_empty())
}

pub(crate) fn without_port(host: &str) -> &str {
    host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).map_or(host, |(name, _)| name)
}
