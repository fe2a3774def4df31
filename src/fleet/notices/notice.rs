//! What a notice says, and when one is due.

use std::ops::Range;

use compact_str::CompactString;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::limit::{Amount, Unit};

pub(super) const SECOND: u64 = 1_000_000;
pub(super) const DAY: u64 = 86_400 * SECOND;

/// The same on every node and for every attempt.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(super) struct NoticeId(pub(super) u128);

/// A notice as nodes keep and store it. Its times are in microseconds since the Unix epoch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Notice {
    pub(super) id: NoticeId,
    /// Its id in the first format, which has no allowance. `None` if no claim in that format can stand for it.
    pub(super) first_format_id: Option<NoticeId>,
    pub(super) limit: CompactString,
    /// As the receiver may see it.
    pub(super) key: CompactString,
    pub(super) window: Range<u64>,
    pub(super) threshold: u64,
    pub(super) used: u64,
    pub(super) allowance: u64,
    pub(super) currency: Option<CompactString>,
    pub(super) due_since: u64,
}

/// Whether a key has reached a percentage of its allowance. An allowance of 0 is unlimited.
pub(super) fn is_due(threshold: u64, settled: u64, allowance: u64, refused_cost: Option<u64>) -> bool {
    let is_reached = u128::from(settled) * 100 >= u128::from(allowance) * u128::from(threshold);
    // With costs above one, a key can be out of service although its use never reaches the allowance.
    let is_spent =
        refused_cost.is_some_and(|cost| cost <= allowance && cost > allowance.saturating_sub(settled));
    allowance > 0 && (is_reached || threshold == 100 && is_spent)
}

impl NoticeId {
    /// A window is known by its start, since its end moves when the limit's zone changes.
    pub(super) fn new(limit: &str, key: &str, window: &Range<u64>, threshold: u64, allowance: u64) -> Self {
        Self::digest(&(2, limit, key, window.start, threshold, allowance))
    }

    pub(super) fn in_first_format(limit: &str, key: &str, window: &Range<u64>, threshold: u64) -> Self {
        Self::digest(&(limit, key, window.start, window.end, threshold))
    }

    fn digest(identity: &impl Serialize) -> Self {
        let digest = Sha256::digest(serde_json::to_vec(identity).unwrap_or_default());
        Self(digest.iter().take(16).fold(0, |id, byte| id << 8 | u128::from(*byte)))
    }
}

impl From<NoticeId> for String {
    fn from(NoticeId(id): NoticeId) -> Self {
        format!("{id:032x}")
    }
}

impl TryFrom<String> for NoticeId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u128::from_str_radix(&text, 16).map(Self)
    }
}

#[derive(Serialize)]
pub(super) struct Body<'n> {
    id: NoticeId,
    limit: &'n str,
    key: &'n str,
    threshold: u64,
    used: Amount,
    allowance: Amount,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<&'n str>,
    window: Range<Option<Timestamp>>,
}

impl Notice {
    /// Until when it is remembered as sent. Use that comes late may still make it due after its window.
    pub(super) fn remembered_until(&self) -> u64 {
        self.window.end.max(self.due_since).saturating_add(DAY)
    }

    pub(super) fn body(&self) -> Body<'_> {
        let time = |micros: u64| Timestamp::from_microsecond(micros as i64).ok();
        let unit = Unit::from(self.currency.clone());
        Body {
            id: self.id,
            limit: &self.limit,
            key: &self.key,
            threshold: self.threshold,
            used: unit.show(self.used),
            allowance: unit.show(self.allowance),
            unit: self.currency.as_deref(),
            window: time(self.window.start)..time(self.window.end),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_notice_is_due_at_its_threshold_and_at_a_refusal_that_only_use_explains() {
        assert_eq!([799, 800, 5000].map(|used| is_due(80, used, 1000, None)), [false, true, true]);
        assert_eq!([2, 3].map(|used| is_due(80, used, 3, None)), [false, true]);
        let refused = |cost| is_due(100, 990, 1000, Some(cost));
        assert_eq!([10, 11, 1000, 1001].map(refused), [false, true, true, false]);
        assert!(!is_due(80, 100, 1000, Some(950)) && !is_due(120, 1000, 1000, Some(1)));
        assert!(!is_due(100, 5, 0, Some(0)) && !is_due(1000, u64::MAX, u64::MAX, None));
    }

    #[test]
    fn the_first_formats_id_is_the_digest_of_a_json_list() {
        let id = NoticeId::in_first_format("api", "用", &(1..2), 80);
        assert_eq!(String::from(id), hex::encode(&Sha256::digest(r#"["api","用",1,2,80]"#)[..16]));
    }
}
