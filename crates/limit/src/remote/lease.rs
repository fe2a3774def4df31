//! A hot key with plenty left pays Redis for tokens in advance, spends them here, and returns the rest.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Remote;
use super::lane::Lane;
use crate::claim::{Bucket, Operation};
use crate::clock::duration;
use crate::memory::Fingerprint;
use crate::rule::{Kind, Rule, Ruling, Verb};

/// How long leased tokens may be spent, and the most refill that a lease is worth, in microseconds.
pub(super) const LIFETIME: f64 = 50_000.0;
/// Claims within one lifetime that make a key hot.
const HOT: f64 = 4.0;
/// Keys share these by hash. A key that finds its cell busy just goes without a lease.
const CELLS: usize = 1024;

pub(super) struct Leases(Box<[Mutex<Cell>]>);

#[derive(Default)]
struct Cell {
    owner: Option<Fingerprint>,
    /// Claims since `counting_since`, and in the lifetime before.
    claims: f64,
    earlier_claims: f64,
    counting_since: f64,
    /// While a request for a lease may be on its way.
    asking_until: f64,
    lease: Option<Lease>,
}

pub(super) struct Lease {
    bucket: Bucket,
    tokens: f64,
    granted: f64,
    expires: f64,
    /// Redis's answer, for the figures that clients see.
    ruling: Ruling,
}

impl Default for Leases {
    fn default() -> Self {
        Self((0..CELLS).map(|_| Mutex::default()).collect())
    }
}

/// The most that one lease may hold.
fn largest(rule: &Rule) -> f64 {
    let continuous = matches!(rule.kind, Kind::TokenBucket | Kind::LeakyBucket) && rule.refills_smoothly();
    if continuous && !rule.adapts() { (LIFETIME * rule.tokens / rule.period).floor() } else { 0.0 }
}

impl Leases {
    fn cell(&self, fingerprint: Fingerprint) -> &Mutex<Cell> {
        &self.0[fingerprint.index(CELLS)]
    }

    /// Pays from a lease if one covers the cost. If not, and the key is hot, makes the operation ask for one.
    pub(super) fn spend(&self, operation: &mut Operation, now: f64) -> Option<Ruling> {
        let Verb::Take { cost, lease: wanted, .. } = &mut operation.verb else { return None };
        let (cost, bucket) = (*cost, &operation.bucket);
        let rule = bucket.limit.rule();
        let largest = largest(rule);
        if cost == 0.0 || largest < 2.0 * cost || cost > rule.burst {
            return None;
        }
        let mut cell = self.cell(bucket.fingerprint).lock();
        let demand = cell.count(bucket.fingerprint, now)?;
        if let Some(ruling) = cell.pay(bucket, cost, now) {
            return Some(ruling);
        }
        if demand >= HOT && now >= cell.asking_until {
            cell.asking_until = now + LIFETIME;
            // Twice the demand, so that a key that is warming up needs few calls to get there.
            *wanted = largest.min(2.0 * demand * cost);
        }
        None
    }

    /// Pays for a claim that the bucket refused, if the tokens that it lacked are on lease here.
    pub(super) fn rescue(&self, operation: &Operation, now: f64) -> Option<Ruling> {
        let Verb::Take { cost, .. } = operation.verb else { return None };
        self.cell(operation.bucket.fingerprint).lock().pay(&operation.bucket, cost, now)
    }

    /// True if a lease took the tokens back, which spares a call.
    pub(super) fn put_back(&self, fingerprint: Fingerprint, tokens: f64) -> bool {
        match &mut self.cell(fingerprint).lock().lease {
            Some(lease)
                if lease.bucket.fingerprint == fingerprint && lease.tokens + tokens <= lease.granted =>
            {
                lease.tokens += tokens;
                true
            }
            _ => false,
        }
    }

    pub(super) fn end_all(&self) -> Vec<Lease> {
        self.0.iter().filter_map(|cell| cell.lock().lease.take()).collect()
    }
}

impl Cell {
    fn pay(&mut self, bucket: &Bucket, cost: f64, now: f64) -> Option<Ruling> {
        let lease = self.lease.as_mut().filter(|lease| {
            lease.bucket.fingerprint == bucket.fingerprint
                && now < lease.expires
                && lease.tokens >= cost
                // A lease taken under a larger plan, or before a reload, must not outdo a smaller burst.
                && lease.bucket.limit.rule().has_numbers_of(bucket.limit.rule())
        })?;
        lease.tokens -= cost;
        Some(Ruling { leased: lease.tokens, ..lease.ruling })
    }

    /// Counts a claim and returns the claims in about one lifetime, unless a busier key has the cell.
    fn count(&mut self, fingerprint: Fingerprint, now: f64) -> Option<f64> {
        let age = now - self.counting_since;
        if age >= LIFETIME {
            self.earlier_claims = if age < 2.0 * LIFETIME { self.claims } else { 0.0 };
            (self.claims, self.counting_since) = (0.0, now);
        }
        if self.owner != Some(fingerprint) {
            if self.lease.is_some() || self.claims.max(self.earlier_claims) >= HOT {
                return None;
            }
            *self = Self { owner: Some(fingerprint), counting_since: now, ..Self::default() };
        }
        self.claims += 1.0;
        Some(self.claims.max(self.earlier_claims))
    }
}

impl Remote {
    /// Its lifetime counts from when it was asked for, so a slow answer cannot stretch it.
    pub(super) fn accept_lease(
        self: &Arc<Self>,
        lane: &Arc<Lane>,
        bucket: &Bucket,
        &ruling: &Ruling,
        sent: f64,
    ) {
        if ruling.leased <= 0.0 {
            return;
        }
        let (fingerprint, expires) = (bucket.fingerprint, sent + LIFETIME);
        let bucket = bucket.clone();
        let lease = Lease { bucket, tokens: ruling.leased, granted: ruling.leased, expires, ruling };
        let mut cell = self.leases.cell(fingerprint).lock();
        let unwanted = if cell.owner == Some(fingerprint) {
            cell.asking_until = 0.0;
            cell.lease.replace(lease)
        } else {
            Some(lease)
        };
        drop(cell);
        unwanted.into_iter().for_each(|lease| self.give_back(lane, lease));

        let (remote, own_lane) = (self.clone(), lane.clone());
        lane.transport.spawn(Box::pin(async move {
            tokio::time::sleep(duration(expires - remote.now())).await;
            let expired =
                remote.leases.cell(fingerprint).lock().lease.take_if(|lease| lease.expires <= expires);
            expired.into_iter().for_each(|lease| remote.give_back(&own_lane, lease));
        }));
    }

    pub(super) fn give_back(&self, lane: &Lane, Lease { bucket, tokens, .. }: Lease) {
        if tokens > 0.0 {
            self.write(lane, &bucket, |entry| {
                entry.refund(&bucket.limit, Verb::Adjust { tokens, mark: 0.0 })
            });
        }
    }
}
