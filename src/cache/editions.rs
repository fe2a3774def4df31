//! Making every cached copy of a URL stale at once, whichever route and caller it is for.

use scopeguard::ScopeGuard;
use sha2::{Digest, Sha256};

use crate::message::{Request, Response, Stop};

/// A URL that is forgotten gets a new edition, which costs only a miss.
const MAX_URLS: u64 = 200_000;

/// A random number for each URL, which is part of the keys of its copies.
pub(crate) struct Editions(moka::sync::Cache<[u8; 32], u64>);

fn url_of(request: &Request) -> [u8; 32] {
    let host =
        request.site().host.as_ref().map(|host| host.as_bytes().to_ascii_lowercase()).unwrap_or_default();
    Sha256::new_with_prefix(host).chain_update(request.arrived().as_str()).finalize().into()
}

impl Editions {
    pub(crate) fn new() -> Self {
        let policy = moka::policy::EvictionPolicy::lru();
        Self(moka::sync::Cache::builder().max_capacity(MAX_URLS).eviction_policy(policy).build())
    }

    pub(super) fn current(&self, request: &Request) -> u64 {
        self.0.get_with(url_of(request), || fastrand::u64(..))
    }

    /// Sends a request that may change what its URL names. Unless the upstream refuses, it may have done so.
    pub(crate) async fn change(
        &self,
        request: &mut Request,
        send: impl AsyncFnOnce(&mut Request) -> Result<Response, Stop>,
    ) -> Result<Response, Stop> {
        let outdate = scopeguard::guard(url_of(request), |url| self.0.invalidate(&url));
        let response = send(request).await?;
        if response.status().is_client_error() {
            ScopeGuard::into_inner(outdate);
        }
        Ok(response)
    }
}
