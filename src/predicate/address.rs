//! `RemoteAddr` and `XForwardedRemoteAddr`.

use std::net::IpAddr;
use std::sync::Arc;

use tollgate_config::Call;

use super::PredicateReader;
use super::{Predicate, gather};
use crate::message::{Request, X_FORWARDED_FOR, parse_address, text_of};
use crate::setting::parse_network;

fn within(call: &Call<'_>, address: fn(&Request) -> Option<IpAddr>) -> Option<Arc<dyn Predicate>> {
    let networks = gather(call, "10.0.0.0/8", parse_network)?;
    Some(Arc::new(move |request: &Request| {
        address(request).is_some_and(|address| networks.iter().any(|network| network.contains(&address)))
    }))
}

pub(super) fn peer(call: &Call<'_>, _: &PredicateReader<'_>) -> Option<Arc<dyn Predicate>> {
    within(call, |request| Some(request.peer_address().ip()))
}

pub(super) fn client(call: &Call<'_>) -> Option<Arc<dyn Predicate>> {
    within(call, |request| Some(request.client_ip()))
}

/// The address that a trusted proxy wrote last. From anyone else, the connection's own.
pub(super) fn last_forwarded(call: &Call<'_>, _: &PredicateReader<'_>) -> Option<Arc<dyn Predicate>> {
    within(call, |request| {
        let (peer, last) =
            (request.peer_address().ip(), request.headers().get_all(&X_FORWARDED_FOR).iter().next_back());
        match last.filter(|_| request.client_ip() != peer) {
            Some(line) => parse_address(text_of(line.as_bytes()).rsplit(',').next()?),
            None => Some(peer),
        }
    })
}
