//! Requests and responses as filters see them.

mod arrival;
mod body;
mod failure;
mod fields;
pub(crate) mod path;
mod request;

pub(crate) use arrival::{Peer, Trust, X_FORWARDED_FOR, parse_address};
pub use body::Body;
pub(crate) use body::BoxError;
pub(crate) use failure::Failure;
pub use failure::Stop;
pub(crate) use fields::split_unquoted;
pub use request::Request;
pub(crate) use request::{Rehearsal, Variables};

/// A response on its way to the client.
pub type Response = http::Response<Body>;

/// A response with no body.
pub(crate) fn empty_response(status: http::StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

/// A header value of digits.
pub(crate) fn number_value(number: u64) -> http::HeaderValue {
    http::HeaderValue::from_str(itoa::Buffer::new().format(number)).unwrap_or_else(|_| number.into())
}
