//! What slow, oversized, numerous or departing clients can make the gateway hold.

mod buffered_bodies;
mod departing_clients;
mod footprint;
mod slow_clients;

use crate::support::*;
