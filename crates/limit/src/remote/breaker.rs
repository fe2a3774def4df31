//! After one failed call, nothing more is sent to that server until a probe in the background succeeds.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::{Call, CallStep, Fault, Remote};
use crate::claim::Bucket;
use crate::rule::Verb;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The same fault is logged at most this often.
const LOG_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(super) struct Breaker {
    any_open: AtomicBool,
    /// At most one for each shard.
    outages: Mutex<Vec<Outage>>,
    /// The last fault, until a real call succeeds: a probe can pass where claims do not.
    doubt: Mutex<Option<Fault>>,
    /// Whether a real call has succeeded since the last outage. If not, the pauses keep growing.
    confirmed: AtomicBool,
    tripped: Notify,
    log: Mutex<Log>,
}

#[derive(Clone)]
struct Outage {
    /// The slot stands for whichever server has it, so the outage follows a failover.
    slot: u16,
    probe_key: String,
    fault: Fault,
}

#[derive(Default)]
struct Log {
    last: Vec<(std::mem::Discriminant<Fault>, Instant)>,
    recovery_owed: bool,
}

impl Breaker {
    pub(super) fn fault(&self) -> Option<String> {
        let open = self.outages.lock().first().map(|outage| outage.fault.to_string());
        open.or_else(|| self.doubt.lock().as_ref().map(Fault::to_string))
    }
}

async fn back_off(pause: &mut Duration) {
    sleep(*pause).await;
    *pause = (*pause * 2).min(LONGEST_PAUSE);
}

impl Remote {
    pub(super) fn is_broken(&self, slot: u16) -> bool {
        self.breaker.any_open.load(Ordering::Relaxed) && self.covers(&self.breaker.outages.lock(), slot)
    }

    fn covers(&self, outages: &[Outage], slot: u16) -> bool {
        let shard = self.transport.shard(slot);
        outages.iter().any(|outage| self.transport.shard(outage.slot) == shard)
    }

    pub(super) fn trip(&self, call: &Call, fault: Fault) {
        let Some(bucket) = call.buckets.first() else { return };
        let mut outages = self.breaker.outages.lock();
        if self.covers(&outages, call.slot) {
            return;
        }
        outages.push(Outage {
            slot: call.slot,
            probe_key: self.transport.probe_key(bucket),
            fault: fault.clone(),
        });
        self.breaker.any_open.store(true, Ordering::Relaxed);
        *self.breaker.doubt.lock() = Some(fault.clone());
        drop(outages);
        self.report(&fault);
        self.breaker.tripped.notify_one();
    }

    /// A call other than a probe has succeeded.
    pub(super) fn confirm(&self) {
        // Under the lock, or this could clear the doubt of a fault that has only just come.
        let outages = self.breaker.outages.lock();
        if !outages.is_empty() {
            return;
        }
        self.breaker.confirmed.store(true, Ordering::Relaxed);
        let was_in_doubt = self.breaker.doubt.lock().take().is_some();
        drop(outages);
        if was_in_doubt && std::mem::take(&mut self.breaker.log.lock().recovery_owed) {
            tracing::info!("Redis at {} answers again: limits are shared", self.transport.describe());
        }
    }

    pub(super) async fn keep_connected(self: Arc<Self>) {
        // A failure here surfaces in the first heartbeat, which trips the breaker.
        let _ = self.transport.connect().await;
        let _ = self.dialled.set(());
        let mut pause = FIRST_PAUSE;
        loop {
            self.breaker.tripped.notified().await;
            if self.breaker.confirmed.swap(false, Ordering::Relaxed) {
                pause = FIRST_PAUSE;
            } else {
                back_off(&mut pause).await;
            }
            while !self.probe_all().await {
                let needed =
                    self.breaker.outages.lock().iter().any(|outage| outage.fault.needs_new_connection());
                if needed && self.transport.connect().await.is_ok() && self.probe_all().await {
                    break;
                }
                back_off(&mut pause).await;
            }
        }
    }

    /// True if no outage is left.
    async fn probe_all(&self) -> bool {
        let outages = self.breaker.outages.lock().clone();
        let results = futures_util::future::join_all(outages.iter().map(|outage| self.probe(outage))).await;
        results.iter().filter_map(|result| result.as_ref().err()).for_each(|fault| self.report(fault));
        let mut open = self.breaker.outages.lock();
        for (probed, result) in outages.iter().zip(results) {
            match result {
                Ok(()) => open.retain(|outage| outage.slot != probed.slot),
                Err(fault) => {
                    open.iter_mut().filter(|o| o.slot == probed.slot).for_each(|o| o.fault = fault.clone())
                }
            }
        }
        self.breaker.any_open.store(!open.is_empty(), Ordering::Relaxed);
        open.is_empty()
    }

    /// The probe writes, because a replica and a full Redis still answer reads.
    async fn probe(&self, outage: &Outage) -> Result<(), Fault> {
        let Some(limit) = self.fleet.probe_limit() else { return Ok(()) };
        let fingerprint = self.memory.fingerprint(limit, &outage.probe_key);
        let verb = Verb::Take { cost: 1.0, max_wait: 0.0, lease: 0.0 };
        let mut call = self.new_call(outage.slot);
        call.buckets.push(Bucket {
            limit: limit.clone(),
            key: outage.probe_key.as_str().into(),
            fingerprint,
        });
        call.steps.push(CallStep { bucket: 0, limit: limit.clone(), verb, advisory: false, last: true });
        self.run(&call, Instant::now() + self.tuning.timeout).await.map(drop)
    }

    fn report(&self, fault: &Fault) {
        let mut log = self.breaker.log.lock();
        let kind = std::mem::discriminant(fault);
        log.last.retain(|(_, logged)| logged.elapsed() < LOG_INTERVAL);
        if log.last.iter().all(|(logged, _)| *logged != kind) {
            log.last.push((kind, Instant::now()));
            log.recovery_owed = true;
            let redis = self.transport.describe();
            tracing::warn!("Redis at {redis} is not in use, so the store failure policy applies: {fault}");
        }
    }
}
