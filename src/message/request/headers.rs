//! Writing a request's headers so that a client cannot write them too.
//!
//! When the gateway sets, removes or vouches for a header, the client's lines of it go, and so do its look-alikes.

use http::header::MaxSizeReached;
use http::{HeaderName, HeaderValue};
use smallvec::SmallVec;

use super::Request;
use crate::message::{Failure, looks_alike};

/// A header that a filter has written.
#[derive(Clone)]
pub(super) struct Written {
    name: HeaderName,
    /// How many of its first lines are the client's. `None` once the gateway vouches for it.
    client_lines: Option<usize>,
}

impl From<MaxSizeReached> for Failure {
    fn from(_: MaxSizeReached) -> Self {
        Self::BadRequest("the request has too many headers")
    }
}

impl Request {
    /// Drops what the client wrote under this name, or under one that an upstream may take for it.
    pub(crate) fn vouch_for(&mut self, name: &HeaderName) {
        let written = &mut self.outbound.written;
        let client_lines = match written.iter_mut().find(|known| known.name == name) {
            Some(Written { client_lines: None, .. }) => return,
            Some(known) => known.client_lines.take(),
            None => {
                written.push(Written { name: name.clone(), client_lines: None });
                None
            }
        };
        let lines = |count| self.headers.get_all(name).iter().skip(count).cloned().collect();
        let own: SmallVec<[HeaderValue; 1]> = client_lines.map(lines).unwrap_or_default();
        let is_clients =
            |other: &HeaderName| other == name || written.iter().all(|known| known.name != other);
        let forged = self
            .headers
            .keys()
            .filter(|other| looks_alike(other.as_str(), name.as_str()) && is_clients(other));
        for forged in forged.cloned().collect::<SmallVec<[_; 1]>>() {
            self.headers.remove(forged);
        }
        self.headers.extend(own.into_iter().map(|value| (name.clone(), value)));
    }

    pub(crate) fn is_vouched(&self, name: &HeaderName) -> bool {
        self.outbound.written.iter().any(|known| known.name == name && known.client_lines.is_none())
    }

    /// Whether an upstream could take this name for one that the gateway vouches for.
    pub(crate) fn resembles_vouched(&self, name: &HeaderName) -> bool {
        let mut vouched = self.outbound.written.iter().filter(|known| known.client_lines.is_none());
        vouched.any(|known| looks_alike(known.name.as_str(), name.as_str()))
    }

    /// Makes this the header's only value. `None` leaves it with none.
    pub(crate) fn set_header(
        &mut self,
        name: &HeaderName,
        value: Option<HeaderValue>,
    ) -> Result<(), Failure> {
        self.vouch_for(name);
        match value {
            Some(value) => self.headers.try_insert(name, value)?,
            None => self.headers.remove(name),
        };
        Ok(())
    }

    /// Adds a line after those that the header has.
    pub(crate) fn add_header(&mut self, name: &HeaderName, value: HeaderValue) -> Result<(), Failure> {
        if self.outbound.written.iter().all(|known| known.name != name) {
            let client_lines = Some(self.headers.get_all(name).iter().count());
            self.outbound.written.push(Written { name: name.clone(), client_lines });
        }
        self.headers.try_append(name, value)?;
        Ok(())
    }
}
