//! Finding the header that makes nearly every request miss, so that the log can name it.

use std::collections::HashMap;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use http::HeaderName;
use http::header::{AUTHORIZATION, COOKIE};

use super::caller::Lines;

/// Requests are judged this many at a time.
const ROUND: usize = 100;
const REMEMBERED_URLS: usize = 64;
/// Bounds the names in a request that are compared, in a round that are counted, and that are ever logged.
const MAX_NAMES: usize = 32;

#[derive(Default)]
pub(super) struct Misses {
    /// The last request that was stored for some URLs, as a hash of each header.
    last: HashMap<usize, (u64, Vec<(HeaderName, u64)>)>,
    requests: usize,
    /// Misses of a URL that was stored for another request, and how often each header differed then.
    misses: usize,
    differing: HashMap<HeaderName, usize>,
    named: Vec<HeaderName>,
}

impl Misses {
    pub(super) fn note_hit(&mut self) {
        self.requests += 1;
    }

    /// Notes a response that had to be fetched and was stored. Gives the headers that are newly to blame.
    pub(super) fn note_miss(&mut self, url: &str, lines: &Lines) -> Vec<HeaderName> {
        let hasher = FixedState::default();
        let url = hasher.hash_one(url);
        let hashed = lines.iter().take(MAX_NAMES).map(|(name, value)| (name.clone(), hasher.hash_one(value)));
        let hashed: Vec<_> = hashed.collect();
        let earlier = self.last.insert(url as usize % REMEMBERED_URLS, (url, hashed.clone()));
        if let Some((_, earlier)) = earlier.filter(|earlier| earlier.0 == url) {
            self.misses += 1;
            let mut names: Vec<_> =
                hashed.into_iter().filter(|line| !earlier.contains(line)).map(|line| line.0).collect();
            names.dedup();
            for name in names {
                if self.differing.len() < MAX_NAMES || self.differing.contains_key(&name) {
                    *self.differing.entry(name).or_default() += 1;
                }
            }
        }
        self.requests += 1;
        if self.requests < ROUND { Vec::new() } else { self.end_round() }
    }

    fn end_round(&mut self) -> Vec<HeaderName> {
        let (requests, misses) = (std::mem::take(&mut self.requests), std::mem::take(&mut self.misses));
        let is_to_blame = |(name, count): &(HeaderName, usize)| {
            // A URL that has been forgotten cannot be compared, so half of the requests are enough.
            misses * 2 >= requests && count * 10 >= misses * 9 && name != AUTHORIZATION && name != COOKIE
        };
        let blamed = self.differing.drain().filter(is_to_blame).map(|(name, _)| name);
        let new: Vec<_> =
            blamed.filter(|name| !self.named.contains(name)).take(MAX_NAMES - self.named.len()).collect();
        self.named.extend_from_slice(&new);
        new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn blamed(hits_per_miss: usize, name: &'static str) -> Vec<HeaderName> {
        let mut misses = Misses::default();
        let request = |number: usize| {
            (0..hits_per_miss).for_each(|_| misses.note_hit());
            let lines = [("x-steady", 1), ("x-user", number / 7 % 2), (name, number)];
            let lines = lines.map(|(name, value)| (HeaderName::from_static(name), value.into()));
            misses.note_miss(&format!("/{}", number % 3), &lines.into())
        };
        (0..1000).flat_map(request).collect()
    }

    #[test]
    fn a_header_is_named_once_and_only_if_nearly_every_request_misses_by_it() {
        assert_eq!(blamed(0, "x-nonce"), ["x-nonce"]);
        assert!(blamed(3, "x-nonce").is_empty() && blamed(0, "authorization").is_empty());
    }
}
