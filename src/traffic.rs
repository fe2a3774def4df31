//! A request, and what can be done with one. None of it knows of routes.

// Each imports only those above it.
pub(crate) mod message;

pub(crate) mod predicate;

pub(crate) mod key;

pub(crate) mod page;

pub(crate) mod cors;

pub(crate) mod security_headers;
pub(crate) mod upstream;

pub(crate) mod auth;

pub(crate) mod access;

pub(crate) mod cache;

pub(crate) mod limiting;

pub(crate) mod errors;
pub(crate) mod filter;

pub(crate) mod script;

pub(crate) mod compression;
