//! Finding services, and choosing among their instances.

mod instances;
mod locator;

use crate::support::*;
