//! Noticing which plan each key has, until the fleet collects it. A worker tells of a key only when its plan is news.

use std::collections::HashMap;
use std::hash::BuildHasher;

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
pub(super) struct SeenPlans(PerThread<Share>);

/// A plan is its position, and `None` is the limit's own numbers.
#[derive(Default)]
struct Share {
    /// By the key's hash.
    told: HashMap<u64, Option<u32>, RandomState>,
    told_since: u64,
    untold: Vec<(CompactString, Option<u32>)>,
}

impl RequestLimit {
    pub(super) fn note_plan(&self, ask: &Ask) {
        let plan = match ask.choice {
            _ if self.policy.plans.is_empty() => return,
            TierChoice::Plan(position) => Some(position as u32),
            TierChoice::Ordinary => None,
            _ => return,
        };
        self.overrides.seen_plans.0.update(|share| {
            let hash = share.told.hasher().hash_one(&ask.key);
            if share.told.get(&hash) != Some(&plan) && share.untold.len() < MAX_UNTOLD {
                if share.told.len() >= MAX_TOLD {
                    share.told.clear();
                }
                share.told.insert(hash, plan);
                share.untold.push((short_key(&ask.key).into(), plan));
            }
        });
    }

    /// Keys as [`short_key`] gives them, with their plans.
    pub(crate) fn take_last_plans(&self, now: u64) -> impl Iterator<Item = (CompactString, Option<&str>)> {
        let mut untold = Vec::new();
        self.overrides.seen_plans.0.visit(|share| {
            untold.append(&mut share.untold);
            if now.abs_diff(share.told_since) > TOLD_FOR {
                (share.told, share.told_since) = (HashMap::default(), now);
            }
        });
        untold
            .into_iter()
            .map(|(key, plan)| (key, plan.and_then(|at| self.policy.plan_names().nth(at as usize))))
    }
}
