//! What each key has used and how often it was refused, until the fleet collects it. A worker adds to a share of its
//! own, so no request waits for another or for Redis.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use compact_str::CompactString;
use sha2::{Digest, Sha256};
use tollgate_limit::{Limit, MAX_TOKENS};

use super::fields::ban::BanRule;
use super::fields::unit::Unit;
use super::fields::usage::Usage;
use crate::key::Secrecy;
use crate::telemetry::stats::PerThread;

/// For each worker, from one collection to the next.
const MAX_USED_KEYS: usize = 250_000;
const MAX_REFUSED_KEYS: usize = 2048;
const LONGEST_KEY: usize = 256;
/// How much of a longer key stays readable.
pub(super) const KEPT_OF_KEY: usize = 32;

/// What one limit has the meter note.
pub(crate) struct Metering {
    pub(crate) name: CompactString,
    /// Has the limit's windows.
    pub(crate) limit: Limit,
    pub(crate) usage: Usage,
    pub(crate) ban: Option<BanRule>,
    pub(crate) unit: Unit,
    pub(crate) secrecy: Secrecy,
    pub(crate) meter: Arc<Meter>,
}

/// One limit's use in one window.
pub(crate) struct Sheet {
    pub(crate) metering: Arc<Metering>,
    /// In microseconds since the Unix epoch.
    pub(crate) window: Range<u64>,
    pub(crate) keys: HashMap<CompactString, Use>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Use {
    /// Below zero where charges were settled for less.
    pub(crate) tokens: i64,
    /// The key's quota with its grants, at its last request. 0 is unlimited.
    pub(crate) allowance: u64,
}

type Refusals = (Arc<Metering>, HashMap<CompactString, u64>);

/// One for the process.
#[derive(Default)]
pub(crate) struct Meter(PerThread<Share>);

#[derive(Default)]
struct Share {
    sheets: Vec<Sheet>,
    used_keys: usize,
    dropped: u64,
    refusals: Vec<Refusals>,
    refused_keys: usize,
}

/// A key as overrides and reports name it. A long one ends in its digest, so that a client cannot fill memory.
pub(crate) fn short_key(key: &str) -> Cow<'_, str> {
    match key.len() {
        0..=LONGEST_KEY => key.into(),
        _ => format!("{}#{}", &key[..key.floor_char_boundary(KEPT_OF_KEY)], hex::encode(Sha256::digest(key)))
            .into(),
    }
}

impl Use {
    /// What changes when `counted` tokens turn out to be `tokens`.
    pub(crate) fn between(counted: u64, tokens: u64, allowance: u64) -> Self {
        Self { tokens: tokens.min(MAX_TOKENS) as i64 - counted.min(MAX_TOKENS) as i64, allowance }
    }

    pub(crate) fn add(&mut self, later: Self) {
        let most = MAX_TOKENS as i64;
        *self = Self { tokens: (self.tokens + later.tokens).clamp(-most, most), ..later };
    }
}

impl Metering {
    pub(crate) fn add_use(self: &Arc<Self>, key: &str, time: u64, used: Use) {
        if !self.usage.is_kept() {
            return;
        }
        let key = short_key(key);
        self.meter.0.update(|share| {
            let is_it = |sheet: &Sheet| Arc::ptr_eq(&sheet.metering, self) && sheet.window.contains(&time);
            let position = share.sheets.iter().position(is_it).unwrap_or_else(|| {
                let window = self.limit.window_at(time).unwrap_or_default();
                share.sheets.push(Sheet { metering: self.clone(), window, keys: HashMap::new() });
                share.sheets.len() - 1
            });
            let keys = &mut share.sheets[position].keys;
            match keys.get_mut(&*key) {
                Some(known) => known.add(used),
                None if share.used_keys >= MAX_USED_KEYS => share.dropped += 1,
                None => {
                    keys.entry(key.into()).or_default().add(used);
                    share.used_keys += 1;
                }
            }
        });
    }

    /// Under a flood of refused keys only the first are counted, and those that keep trying are among them.
    pub(super) fn add_refusal(self: &Arc<Self>, key: &str) {
        let key = &*short_key(key);
        self.meter.0.update(|share| {
            let position = share.refusals.iter().position(|(metering, _)| Arc::ptr_eq(metering, self));
            let position = position.unwrap_or_else(|| {
                share.refusals.push((self.clone(), HashMap::new()));
                share.refusals.len() - 1
            });
            let keys = &mut share.refusals[position].1;
            if let Some(count) = keys.get_mut(key) {
                *count += 1;
            } else if share.refused_keys < MAX_REFUSED_KEYS {
                keys.insert(key.into(), 1);
                share.refused_keys += 1;
            }
        });
    }

    /// When a window's use is forgotten. A month counts as 31 days.
    pub(crate) fn kept_until(&self, window: &Range<u64>) -> u64 {
        const DAY: u64 = 86_400_000_000;
        let length = window.end - window.start;
        let longest = if (27 * DAY..31 * DAY).contains(&length) { 31 * DAY } else { length };
        window.end.saturating_add(longest.saturating_mul(self.usage.keep.unwrap_or(0)))
    }
}

impl Meter {
    /// Also gives how many requests found no room.
    pub(crate) fn take_use(&self) -> (Vec<Sheet>, u64) {
        let (mut sheets, mut dropped) = (Vec::new(), 0);
        self.0.visit(|share| {
            sheets.append(&mut share.sheets);
            dropped += std::mem::take(&mut share.dropped);
            share.used_keys = 0;
        });
        (sheets, dropped)
    }

    pub(crate) fn take_refusals(&self) -> Vec<Refusals> {
        let mut refusals = Vec::new();
        self.0.visit(|share| {
            refusals.append(&mut share.refusals);
            share.refused_keys = 0;
        });
        refusals
    }
}
