//! Use that passed while the limiter could not reach Redis. The limiter charges quotas for it once it can, so until
//! then it is written as use that no quota counts. Otherwise a quota would be raised to it, and then charged again.

use std::collections::HashMap;
use std::sync::Arc;

use compact_str::CompactString;
use tollgate_limit::Status;

use crate::limit::{Metering, Row, Sheet, Span, Use};

/// How long the limiter must have been well.
const TIME_TO_CHARGE: u64 = 3_000_000;
/// Use by further keys stays uncounted, which only means that their quotas are not raised to it.
const MAX_KEYS: usize = 1_000_000;

/// One sheet's tokens by key.
type Held = (Arc<Metering>, HashMap<CompactString, i64>);

#[derive(Default)]
pub(super) struct Outage {
    degraded_claims: u64,
    /// When the limiter was last seen to be unwell.
    seen_at: Option<u64>,
    held: HashMap<(CompactString, Span), Held>,
    keys: usize,
}

impl Outage {
    /// Changes sheets that were just collected, and adds those that release what was held.
    pub(super) fn adjust(&mut self, sheets: &mut Vec<Sheet>, status: &Status, now: u64) {
        let has_degraded =
            std::mem::replace(&mut self.degraded_claims, status.degraded_claims) != status.degraded_claims;
        if has_degraded || status.fault.is_some() {
            self.seen_at = Some(now);
        }
        match self.seen_at {
            // A request is billed a moment after it is decided.
            Some(time) if now < time + TIME_TO_CHARGE / 6 => {
                sheets.iter_mut().for_each(|sheet| self.hold(sheet))
            }
            Some(time) if now >= time + TIME_TO_CHARGE && status.unwritten_buckets == 0 => {
                for ((_, span), (metering, keys)) in std::mem::take(&mut self.held) {
                    let keys = keys.into_iter().map(|(key, tokens)| (key, Use::of(Row::uncounted(-tokens))));
                    sheets.push(Sheet { metering, span, keys: keys.collect(), dropped: 0 });
                }
                (self.seen_at, self.keys) = (None, 0);
            }
            _ => {}
        }
    }

    fn hold(&mut self, sheet: &mut Sheet) {
        let id = (sheet.metering.name.clone(), sheet.span);
        let (_, held) = self.held.entry(id).or_insert_with(|| (sheet.metering.clone(), HashMap::new()));
        for (key, Use { row, .. }) in sheet.keys.iter_mut().filter(|(_, used)| used.row.counted() > 0) {
            let tokens = row.counted() as i64;
            row.rest_mut().uncounted += tokens;
            if let Some(known) = held.get_mut(key) {
                *known = known.saturating_add(tokens);
            } else if self.keys < MAX_KEYS {
                held.insert(key.clone(), tokens);
                self.keys += 1;
            }
        }
    }
}
