//! Protecting the node itself: marked requests go first, then others.

mod pressure;

use std::collections::hash_map::Entry;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub(crate) use self::pressure::watch_pressure;
use crate::node::process::Process;
use crate::routing::table::Overload;
use crate::traffic::message::{Failure, customer_address};

/// Connections past the limit that are kept just long enough to be told so.
const MAX_TURNED_AWAY: usize = 256;

/// A request's place among those in flight.
pub(crate) struct InFlight(Option<Arc<Process>>);

impl InFlight {
    pub(crate) fn begin(process: &Arc<Process>, overload: &Overload) -> Result<Self, Failure> {
        if pressure::sheds_any(process.load.level.load(Relaxed)) {
            return Err(Failure::Overloaded);
        }
        let Some(most) = overload.max_in_flight else { return Ok(Self(None)) };
        let (before, flight) = (process.load.in_flight.fetch_add(1, Relaxed), Self(Some(process.clone())));
        if before < most { Ok(flight) } else { Err(Failure::Overloaded) }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.iter().for_each(|process| _ = process.load.in_flight.fetch_sub(1, Relaxed));
    }
}

/// A connection's place among those that are open.
pub(crate) struct ConnectionPermit {
    process: Arc<Process>,
    /// Whether it counts among the open ones, and not among those that came too late.
    has_place: bool,
    address: OnceLock<IpAddr>,
    is_crowded: AtomicBool,
}

impl ConnectionPermit {
    /// `None` if there is no room even to say no. Only the first worker calls it, so counts cannot overshoot.
    pub(crate) fn take(process: &Arc<Process>, peer: IpAddr) -> Option<Self> {
        let (most, load) = (process.table.load().overload.max_connections, &process.load);
        let mut permit = Self {
            process: process.clone(),
            has_place: false,
            address: OnceLock::new(),
            is_crowded: false.into(),
        };
        if load.connections.load(Relaxed) < most {
            permit.count_for(peer);
            permit.has_place = !permit.is_crowded.load(Relaxed);
        }
        let before = permit.count().fetch_add(1, Relaxed);
        (permit.has_place || before < MAX_TURNED_AWAY).then_some(permit)
    }

    /// Counts it among a client's connections, unless that is a trusted proxy.
    pub(crate) fn count_for(&self, client: IpAddr) {
        let table = self.process.table.load();
        let most = table.overload.max_connections_per_ip.filter(|_| !table.trust.covers(client, 0));
        let Some(most) = most else { return };
        let (address, mut all) = (customer_address(client), self.process.load.by_address.lock());
        if all.get(&address).is_some_and(|open| *open >= most) {
            self.is_crowded.store(true, Relaxed);
        } else if self.address.set(address).is_ok() {
            *all.entry(address).or_default() += 1;
        }
    }

    pub(crate) fn is_turned_away(&self) -> bool {
        !self.has_place || self.is_crowded.load(Relaxed)
    }

    fn count(&self) -> &AtomicUsize {
        if self.has_place { &self.process.load.connections } else { &self.process.load.turned_away }
    }
}

impl Drop for ConnectionPermit {
    fn drop(&mut self) {
        self.count().fetch_sub(1, Relaxed);
        let Some(&address) = self.address.get() else { return };
        if let Entry::Occupied(mut open) = self.process.load.by_address.lock().entry(address) {
            *open.get_mut() -= 1;
            if *open.get() == 0 {
                open.remove();
            }
        }
    }
}
