//! Header values that every response repeats.

use std::collections::BTreeSet;

use http::HeaderValue;
use parking_lot::Mutex;

/// Past this many distinct values, new ones are reference-counted like any other.
const MAX_CONSTANTS: usize = 4096;

/// A value that is never freed, so that copying it touches no counter that the workers would contend for.
pub(crate) fn constant_value(text: &str) -> Option<HeaderValue> {
    static KNOWN: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let (counted, mut known) = (HeaderValue::from_str(text).ok()?, KNOWN.lock());
    if known.len() < MAX_CONSTANTS && counted.to_str().is_ok() && !known.contains(text) {
        known.insert(text.to_owned().leak());
    }
    Some(known.get(text).copied().map_or(counted, HeaderValue::from_static))
}
