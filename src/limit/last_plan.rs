//! Noticing which plan each key has, until the fleet collects it. A worker tells of a key only when its plan is news.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use compact_str::CompactString;
use foldhash::fast::RandomState;

use super::{Ask, RequestLimit, TierChoice, short_key};
use crate::telemetry::stats::PerThread;

/// For each worker.
const MAX_TOLD: usize = 200_000;
const MAX_UNTOLD: usize = 4096;
/// In microseconds. Then a worker tells of each key again, since another may have seen it with another plan.
const TOLD_FOR: u64 = 60_000_000;

#[derive(Default)]
pub(super) struct SeenPlans {
    shares: PerThread<Share>,
    /// Puts the news of different workers in order.
    sequence: AtomicU64,
}

/// A plan is its position, and `None` is the limit's own numbers.
#[derive(Default)]
struct Share {
    /// By the key's hash.
    told: HashMap<u64, Option<u32>, RandomState>,
    told_since: u64,
    untold: Vec<(u64, CompactString, Option<u32>)>,
}

impl RequestLimit {
    pub(super) fn note_plan(&self, ask: &Ask) {
        let plan = match ask.choice {
            _ if self.policy.plans.is_empty() => return,
            TierChoice::Plan(position) => Some(position as u32),
            TierChoice::Ordinary => None,
            _ => return,
        };
        self.overrides.seen_plans.shares.update(|share| {
            let hash = share.told.hasher().hash_one(&*short_key(&ask.key));
            if share.told.get(&hash) != Some(&plan) && share.untold.len() < MAX_UNTOLD {
                if share.told.len() >= MAX_TOLD {
                    share.told.clear();
                }
                share.told.insert(hash, plan);
                let sequence = self.overrides.seen_plans.sequence.fetch_add(1, Relaxed);
                share.untold.push((sequence, short_key(&ask.key).into(), plan));
            }
        });
    }

    /// Keys as [`short_key`] gives them, with their plans.
    pub(crate) fn take_last_plans(&self, now: u64) -> impl Iterator<Item = (CompactString, Option<&str>)> {
        let mut untold = Vec::new();
        self.overrides.seen_plans.shares.visit(|share| {
            untold.append(&mut share.untold);
            if now.abs_diff(share.told_since) > TOLD_FOR {
                (share.told, share.told_since) = (HashMap::default(), now);
            }
        });
        untold.sort_unstable_by_key(|(sequence, ..)| *sequence);
        // A worker that told of another plan must tell again when it next sees that one.
        self.overrides.seen_plans.shares.visit(|share| {
            for (_, key, plan) in &untold {
                let hash = share.told.hasher().hash_one(key.as_str());
                if share.told.get(&hash).is_some_and(|told| told != plan) {
                    share.told.remove(&hash);
                }
            }
        });
        untold
            .into_iter()
            .map(|(_, key, plan)| (key, plan.and_then(|at| self.policy.plan_names().nth(at as usize))))
    }
}
