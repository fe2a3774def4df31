//! Built-in filters and CORS. What can be compared with Spring is in `conformance/` instead.

mod bounds;
mod bytes;
mod cache;
mod cors;
mod errors;
mod redis_lookup;
mod resilience;
mod sources;
mod stand_ins;

use crate::support::*;
