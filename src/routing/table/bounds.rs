//! `tollgate.server`: how large and how slow a client's request may be.

use std::time::Duration;

use http::header::COOKIE;
use http::{Method, Version};
use tollgate_config::Node;

use crate::message::{Budget, Failure, Survey};
use crate::setting::{duration, flag};

const LEAST_ROOM: usize = 64 << 10;
/// HTTP/2 counts 32 bytes for each header beside its text.
const ROOM_PER_HEADER: usize = 64;

pub(crate) struct Bounds {
    pub(crate) speaks_http2: bool,
    pub(crate) header_timeout: Duration,
    pub(crate) idle_timeout: Duration,
    pub(crate) body_timeout: Duration,
    pub(crate) write_timeout: Duration,
    pub(crate) silence_timeout: Duration,
    pub(crate) shutdown_delay: Duration,
    pub(crate) shutdown_timeout: Duration,
    pub(crate) max_header_size: usize,
    pub(crate) max_headers: usize,
    max_url_length: usize,
    pub(crate) budget: Budget,
    pub(crate) max_streams: u32,
    pub(crate) max_resets: usize,
}

impl Bounds {
    pub(crate) fn read(root: &Node<'_>, own: &Node<'_>) -> Self {
        let own = own.get("server");
        // Where Spring has a key for the same thing, that one serves too.
        let either = |name: &str, springs: &[&str]| {
            springs
                .iter()
                .map(|name| root.get(name))
                .find(|spring| spring.exists() && !own.get(name).exists())
                .unwrap_or(own.get(name))
        };
        let seconds = |name: &str, springs: &[&str], default| {
            duration(&either(name, springs)).unwrap_or(Duration::from_secs(default))
        };
        let size = |name: &str, springs: &[&str], most: u64, default: usize| {
            let value = either(name, springs).value();
            let size = value.and_then(|value| {
                let size = value.size()?;
                value.convert(|_| {
                    if (256..=most).contains(&size) {
                        Ok(size)
                    } else {
                        Err(format!("it is from 256 to {most} bytes"))
                    }
                })
            });
            size.map_or(default, |size| size as usize)
        };
        let count = |name: &str, most: u32, default| {
            own.get(name).value().and_then(|value| value.number(1..=most)).unwrap_or(default)
        };
        let each = size("max-buffered-body", &[], 1 << 30, 1 << 20);
        Self {
            speaks_http2: flag(&root.get("server.http2.enabled")).unwrap_or(true),
            header_timeout: seconds("header-timeout", &[], 10),
            idle_timeout: seconds("idle-timeout", &["server.netty.idle-timeout"], 120),
            body_timeout: seconds("body-timeout", &[], 30),
            write_timeout: seconds("write-timeout", &[], 60),
            silence_timeout: seconds("silence-timeout", &[], 3600),
            shutdown_delay: own
                .get("shutdown-delay")
                .value()
                .and_then(|delay| delay.duration())
                .unwrap_or_default(),
            shutdown_timeout: seconds(
                "shutdown-timeout",
                &["spring.lifecycle.timeout-per-shutdown-phase"],
                25,
            ),
            max_header_size: size(
                "max-header-size",
                &["server.max-http-request-header-size", "server.max-http-header-size"],
                1 << 30,
                32 << 10,
            ),
            max_headers: count("max-headers", 1000, 100) as usize,
            max_url_length: size(
                "max-url-length",
                &["server.netty.max-initial-line-length"],
                1 << 30,
                8 << 10,
            ),
            budget: Budget { each, total: size("max-buffered-total", &[], 1 << 40, each.max(256 << 20)) },
            max_streams: count("max-streams", 100_000, 200),
            max_resets: count("max-resets", 100_000, 50) as usize,
        }
    }

    /// The most of a request's head that is read, and of a body that is buffered. It is wider than the
    /// limits, so that a head a little past them gets an answer that says which.
    pub(crate) fn head_room(&self) -> usize {
        (self.max_header_size + self.max_url_length + self.max_headers * ROOM_PER_HEADER).max(LEAST_ROOM)
    }

    /// Over HTTP/2 a browser sends each cookie in a field of its own.
    fn has_too_many_headers<B>(&self, request: &http::Request<B>) -> bool {
        let (headers, is_http2) = (request.headers(), request.version() == Version::HTTP_2);
        let further_cookies = || if is_http2 { headers.get_all(COOKIE).iter().skip(1).count() } else { 0 };
        headers.len() > self.max_headers && headers.len() - further_cookies() > self.max_headers
    }

    pub(crate) fn check<B>(&self, request: &http::Request<B>, survey: Survey) -> Result<(), Failure> {
        if request.uri().path_and_query().is_some_and(|target| target.as_str().len() > self.max_url_length) {
            return Err(Failure::UrlTooLong);
        }
        if survey.size > self.max_header_size || self.has_too_many_headers(request) {
            Err(Failure::HeadersTooLarge)
        } else if survey.has_odd_coding {
            Err(Failure::BadRequest("the only transfer coding accepted is chunked"))
        } else if request.method() == Method::CONNECT {
            Err(Failure::MethodNotAllowed)
        } else {
            Ok(())
        }
    }
}
