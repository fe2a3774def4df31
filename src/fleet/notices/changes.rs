//! Notices that a change of allowance makes due, for keys that may send no further request.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use compact_str::CompactString;
use tokio::time::sleep;

use super::Standing;
use super::notice::is_due;
use crate::fleet::{Cursor, Fleet, Line, Selection, Unavailable};
use crate::limit::{Affected, Allowances, Metering, RequestLimit};

const COMPARE_EVERY: Duration = Duration::from_secs(1);
/// Long enough for every node to have written the use that passed under the old numbers.
const TIME_TO_WRITE_USE: Duration = Duration::from_millis(750);
/// For more keys than this, it is cheaper to read them all.
const MAX_SINGLE_KEYS: usize = 100;

impl Fleet {
    /// Every node does this, and the outbox lets one of them send.
    pub(super) async fn follow_allowances(&self) {
        let mut reviewed: HashMap<CompactString, Allowances> = HashMap::new();
        loop {
            let table = self.table.load_full();
            reviewed.retain(|name, _| table.limits.iter().any(|limit| limit.policy.name == *name));
            // Envoy may state a key's rate with each request, so only a request tells its allowance.
            let limits = table
                .limits
                .iter()
                .filter(|it| it.definition.usage.notify.is_some() && !it.definition.rls.is_set());
            for (limit, metering) in limits.filter_map(|limit| Some((limit, limit.policy.metering.as_ref()?)))
            {
                let present = limit.allowances();
                let before = reviewed.get(&metering.name).filter(|before| **before != present);
                if let Some(affected) = before.map(|before| present.changed_since(before)) {
                    sleep(TIME_TO_WRITE_USE).await;
                    if self.review_keys(limit, metering, affected).await.is_err() {
                        continue;
                    }
                }
                reviewed.insert(metering.name.clone(), present);
            }
            drop(table);
            sleep(COMPARE_EVERY).await;
        }
    }

    async fn review_keys(
        &self,
        limit: &RequestLimit,
        metering: &Arc<Metering>,
        affected: Affected,
    ) -> Result<(), Unavailable> {
        let keys = match &affected {
            Affected::Keys(keys) if keys.len() <= MAX_SINGLE_KEYS => {
                keys.iter().map(|key| Some(key.as_str())).collect()
            }
            _ => vec![None],
        };
        for key in keys {
            let (time, mut next) = (self.now(), Some(Cursor::default()));
            while let Some(from) = next {
                let selection = Selection { time, key, with_details: false, from };
                let page = self.read_use(metering, &selection).await?.unwrap_or_default();
                for line in page.lines {
                    self.review_line(limit, metering, line).await?;
                    tokio::task::coop::consume_budget().await;
                }
                next = page.next;
            }
        }
        Ok(())
    }

    async fn review_line(
        &self,
        limit: &RequestLimit,
        metering: &Arc<Metering>,
        Line { key, window, row }: Line,
    ) -> Result<(), Unavailable> {
        let settled = row.settled(self.now());
        let mut allowance = limit.allowance_of(&key, row.plan.as_deref(), &self.store);
        let lowest = metering.usage.notify.as_ref().and_then(|notify| notify.at.first());
        if !lowest.is_some_and(|lowest| is_due(*lowest, settled, allowance, None)) {
            return Ok(());
        }
        // The row's plan may be that of an override which has ended.
        if !limit.policy.plans.is_empty() {
            let plan = self.last_plan(&metering.name, &key).await?.or(row.plan);
            allowance = limit.allowance_of(&key, plan.as_deref(), &self.store);
        }
        let (metering, window) = (metering.clone(), window.range());
        self.observe(Standing { metering, key, window, settled, allowance, refused_cost: None });
        Ok(())
    }
}
