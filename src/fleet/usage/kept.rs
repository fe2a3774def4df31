//! Use as the memory store keeps it.

use std::collections::HashMap;

use compact_str::CompactString;
use indexmap::IndexMap;
use tollgate_limit::MAX_TOKENS;

use super::{Cursor, Page, SheetId};
use crate::fleet::notices::Standing;
use crate::limit::Sheet;

/// In all windows of all limits.
const MAX_KEYS: usize = 2_000_000;

#[derive(Default)]
pub(super) struct Kept {
    sheets: HashMap<SheetId, KeptSheet>,
    keys: usize,
}

#[derive(Default)]
struct KeptSheet {
    until: u64,
    /// Below zero for a moment if one worker's correction is collected before another's charge.
    used: IndexMap<CompactString, i64>,
}

impl Kept {
    /// Returns how many keys found no room.
    pub(super) fn add(&mut self, id: SheetId, sheet: Sheet, mut observe: impl FnMut(Standing)) -> u64 {
        let (kept, mut dropped) = (self.sheets.entry(id).or_default(), 0);
        kept.until = sheet.metering.kept_until(&sheet.window);
        for (key, used) in sheet.keys {
            let known = kept.used.get(&key).copied();
            if known.is_none() && self.keys >= MAX_KEYS {
                dropped += 1;
                continue;
            }
            self.keys += usize::from(known.is_none());
            let before = known.unwrap_or(0);
            let total = (before + used.tokens).clamp(-(MAX_TOKENS as i64), MAX_TOKENS as i64);
            kept.used.insert(key.clone(), total);
            observe(Standing {
                metering: sheet.metering.clone(),
                key,
                window: sheet.window.clone(),
                settled: total.max(0) as u64,
                allowance: used.allowance,
                refused_cost: None,
            });
        }
        dropped
    }

    pub(super) fn forget(&mut self, now: u64) {
        let ended = self.sheets.extract_if(|_, sheet| sheet.until <= now);
        self.keys -= ended.map(|(_, sheet)| sheet.used.len()).sum::<usize>();
    }

    pub(super) fn page(&self, id: &SheetId, Cursor(_, from): Cursor, size: usize) -> Page {
        let rest =
            self.sheets.get(id).and_then(|sheet| sheet.used.get_range(from as usize..)).unwrap_or_default();
        Page {
            keys: rest.iter().take(size).map(|(key, used)| (key.clone(), (*used).max(0) as u64)).collect(),
            next: (rest.len() > size).then(|| Cursor(0, from + size as u64)),
        }
    }
}
