//! What Tollgate's calls to other servers share: TLS, the pause before a retry, and a throttle for the log.

mod backoff;
mod throttle;
mod tls;

pub use backoff::Backoff;
pub use throttle::Throttle;
pub use tls::{Identity, TlsClient, Trust, crypto_provider};
