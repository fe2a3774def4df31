//! Filters, CORS and authentication.
