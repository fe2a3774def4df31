//! Named limits, on both stores.
