//! Tokens, access rules, and what a client cannot forge.

mod access;
mod forward_auth;
mod jwt;
mod key_set;
mod paths;
mod vouched;

use crate::support::*;
