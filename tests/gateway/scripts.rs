//! Filters in Luau.

mod abilities;
mod bounds;
mod lint;

use crate::support::*;
