//! Reloading and stopping.

mod reload;
mod shutdown;

use crate::support::*;
