//! How busy the node is.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::routing::table::Overload;

#[derive(Default)]
pub(crate) struct Load {
    pub(crate) connections: AtomicUsize,
    pub(crate) rls_connections: AtomicUsize,
    pub(crate) turned_away: AtomicUsize,
    /// Kept only while there is a limit for each address.
    pub(crate) by_address: Mutex<HashMap<IpAddr, usize>>,
    /// Counted only while there is a limit, since every worker would contend for it.
    pub(crate) in_flight: AtomicUsize,
    /// Rises while CPU or memory is over its limit.
    pub(crate) level: AtomicU8,
}

impl Load {
    /// The last fifth of the room is kept for requests within their limits.
    pub(crate) fn sheds_marked(&self, overload: &Overload) -> bool {
        self.level.load(Relaxed) > 0
            || overload.max_in_flight.is_some_and(|most| self.in_flight.load(Relaxed) > most - most / 5)
    }
}
