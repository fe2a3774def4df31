//! The room of a finished request's headers, kept for the next response's. hyper does the reverse.

use std::cell::Cell;

use http::HeaderMap;

/// A larger map would cost more to clear than to make.
const MAX_KEPT: usize = 64;
/// Enough for a typical response with a limit's headers.
const USUAL: usize = 12;

thread_local! {
    static SPARE: Cell<Option<HeaderMap>> = const { Cell::new(None) };
}

pub(crate) fn recycle(mut headers: HeaderMap) {
    if headers.capacity() <= MAX_KEPT {
        headers.clear();
        SPARE.set(Some(headers));
    }
}

pub(crate) fn spare_headers() -> HeaderMap {
    SPARE.take().unwrap_or_else(|| HeaderMap::with_capacity(USUAL))
}
