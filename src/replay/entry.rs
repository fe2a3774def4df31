//! One line of a log, in the combined or common format of nginx, Apache and Reactor Netty, or in ours.

use std::net::IpAddr;
use std::ops::Range;

use bytes::BytesMut;
use http::header::{HOST, REFERER, USER_AGENT};
use http::{HeaderName, HeaderValue, Method, StatusCode, Uri, Version};
use jiff::Timestamp;

use super::log_time;
use crate::message::{Body, Trust, X_FORWARDED_FOR, parse_address};
use crate::routing::access_log::Record;
use crate::routing::dry_run::{reads_logged_headers, tests_headers};
use crate::routing::table::Table;

/// Microseconds from 1970 to 2100.
const PLAUSIBLE: Range<u64> = 0..4_102_444_800_000_000;
const TARGETS_BLOCK: usize = 32 << 10;

pub(crate) struct LogLine {
    pub(super) number: u64,
    /// When its first limit decided, in microseconds since the Unix epoch.
    pub(super) time: u64,
    pub(super) arrived: u64,
    pub(super) ip: IpAddr,
    pub(super) status: StatusCode,
    /// `None` if the gateway answered it before looking for a route.
    pub(super) head: Option<Head>,
    /// `None` unless the log is ours.
    pub(super) record: Option<Box<Record>>,
}

pub(super) struct Head {
    method: Method,
    target: Uri,
    headers: Vec<(HeaderName, HeaderValue)>,
}

impl Head {
    pub(super) fn into_request(self) -> http::Request<Body> {
        let mut request = http::Request::default();
        (*request.method_mut(), *request.uri_mut()) = (self.method, self.target);
        // The version that needs no Host.
        *request.version_mut() = Version::HTTP_10;
        self.headers.into_iter().for_each(|(name, value)| _ = request.headers_mut().insert(name, value));
        request
    }
}

#[derive(Default)]
pub(crate) struct Parser {
    /// Headers cost more than all the rest of a line, so they are kept only if something may read them.
    keeps_headers: bool,
    keeps_forwarded_for: bool,
    /// Neighbouring lines mostly have the same time.
    last_time: Option<(Vec<u8>, u64)>,
    /// Targets lie side by side here, in the order in which they will be read.
    targets: BytesMut,
}

impl Parser {
    pub(super) fn new(table: &Table) -> Self {
        let keeps_headers = table.routes.all.iter().any(|route| tests_headers(&route.conditions))
            || table.limits.iter().any(|limit| reads_logged_headers(limit));
        let keeps_forwarded_for = keeps_headers || !matches!(table.trust, Trust::Nobody);
        Self { keeps_headers, keeps_forwarded_for, ..Self::default() }
    }

    pub(crate) fn parse(&mut self, line: &[u8], number: u64) -> Option<LogLine> {
        if line.starts_with(b"{") { self.parse_own(line, number) } else { self.parse_combined(line, number) }
    }

    /// `ip - user [time] "request" status bytes "referer" "agent" "forwarded for"`; the last three are optional.
    /// Apache may put the virtual host first, and Spring Boot puts its logger's prefix there.
    fn parse_combined(&mut self, line: &[u8], number: u64) -> Option<LogLine> {
        let end = memchr::memchr_iter(b']', line).find(|&at| line[at + 1..].starts_with(b" \""))?;
        let start = memchr::memrchr(b'[', &line[..end])?;
        let (time, (host, ip)) = (&line[start + 1..end], host_and_client(&line[..start])?);
        let (request, rest) = quoted(&line[end + 1..])?;
        let (status, rest) = split(rest.trim_ascii_start(), b' ')?;
        let (method, target) = split(request, b' ')?;
        let target = target.iter().rposition(|byte| *byte == b' ').map_or(target, |end| &target[..end]);
        let mut head = self.head(method, target)?;
        let mut rest = split(rest, b' ').map_or(&[][..], |(_bytes, rest)| rest);
        let kept = [self.keeps_headers, self.keeps_headers, self.keeps_forwarded_for];
        for (name, is_kept) in [REFERER, USER_AGENT, X_FORWARDED_FOR.clone()].into_iter().zip(kept) {
            let Some((value, after)) = quoted(rest) else { break };
            if let Some(value) =
                (is_kept && value != b"-").then(|| HeaderValue::from_bytes(value).ok()).flatten()
            {
                head.headers.push((name, value));
            }
            rest = after;
        }
        let host = host.filter(|_| self.keeps_headers).and_then(|host| HeaderValue::from_bytes(host).ok());
        head.headers.extend(host.map(|host| (HOST, host)));
        let time = self.time(time)?;
        let status = StatusCode::from_bytes(status).ok()?;
        Some(LogLine { number, time, arrived: time, ip, status, head: Some(head), record: None })
    }

    fn time(&mut self, text: &[u8]) -> Option<u64> {
        if self.last_time.as_ref().is_none_or(|(known, _)| known != text) {
            self.last_time = Some((text.into(), micros(log_time::parse(text)?)?));
        }
        self.last_time.as_ref().map(|known| known.1)
    }

    fn parse_own(&mut self, line: &[u8], number: u64) -> Option<LogLine> {
        let mut record: Box<Record> = serde_json::from_str(str::from_utf8(line).ok()?).ok()?;
        let arrived = micros(std::mem::take(&mut record.time).parse().ok()?)?;
        let status = StatusCode::from_u16(record.status).ok()?;
        let head = match (record.method.take(), record.path.take(), record.host.take()) {
            (Some(method), Some(path), host) if record.route.is_some() || status == StatusCode::NOT_FOUND => {
                let mut head = self.head(method.as_bytes(), path.as_bytes())?;
                if let Some(host) = host.filter(|_| self.keeps_headers) {
                    head.headers.push((HOST, host.parse().ok()?));
                }
                Some(head)
            }
            _ => None,
        };
        let mut decided = record.limits.iter().filter_map(|logged| logged.time_us);
        decided.clone().all(|time| PLAUSIBLE.contains(&time)).then_some(())?;
        let time = decided.next().unwrap_or(arrived);
        Some(LogLine { number, time, arrived, ip: record.ip?, status, head, record: Some(record) })
    }

    fn head(&mut self, method: &[u8], target: &[u8]) -> Option<Head> {
        if self.targets.capacity() < target.len() {
            self.targets = BytesMut::with_capacity(TARGETS_BLOCK);
        }
        self.targets.extend_from_slice(target);
        let target = Uri::from_maybe_shared(self.targets.split().freeze()).ok()?;
        Some(Head { method: Method::from_bytes(method).ok()?, target, headers: Vec::new() })
    }
}

/// The client is the address before the unused identity, `-`. A lone word before that is the virtual host.
fn host_and_client(text: &[u8]) -> Option<(Option<&[u8]>, IpAddr)> {
    let words = || text.split(|&byte| byte == b' ');
    let before_dash = words().zip(words().skip(1)).enumerate().filter(|(_, (_, next))| *next == b"-");
    let mut candidates =
        before_dash.map(|(position, (word, _))| (position, word)).chain(words().enumerate().take(2));
    let (position, ip) = candidates.find_map(|(position, word)| Some((position, client(word)?)))?;
    let host = words().next().filter(|_| position == 1);
    Some((host.map(|host| host.strip_suffix(b":80").or(host.strip_suffix(b":443")).unwrap_or(host)), ip))
}

/// Java may write `/10.0.0.1:5000`, and IPv6 with a zone and a port but no brackets.
fn client(word: &[u8]) -> Option<IpAddr> {
    let text = str::from_utf8(word).ok()?.trim_start_matches('/');
    parse_address(text).or_else(|| parse_address(text.split_once('%').or(text.rsplit_once(':'))?.0))
}

fn micros(time: Timestamp) -> Option<u64> {
    time.as_microsecond().try_into().ok().filter(|time| PLAUSIBLE.contains(time))
}

fn split(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    memchr::memchr(separator, text).map(|at| (&text[..at], &text[at + 1..]))
}

/// The quoted field that comes next, with its escapes as they are, and what follows it.
fn quoted(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (text, mut end) = (text.trim_ascii_start().strip_prefix(b"\"")?, 0);
    loop {
        end += memchr::memchr2(b'"', b'\\', text.get(end..)?)?;
        if text[end] == b'"' {
            return Some((&text[..end], &text[end + 1..]));
        }
        end += 2;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LINE: &str = r#"::1 - a b [01/Feb/2024:01:00:00 +0100] "PUT /a?b=1 HTTP/1.1" 201 - "-" "say \"hi\" \\" "10.0.0.1" 0.003"#;

    #[test]
    fn a_combined_line_gives_its_fields() {
        let entry = Parser { keeps_headers: true, keeps_forwarded_for: true, ..Parser::default() }
            .parse(LINE.as_bytes(), 1)
            .unwrap();
        let head = entry.head.unwrap().into_request();
        assert_eq!(
            (entry.time, entry.status.as_u16(), entry.ip.is_loopback()),
            (1_706_745_600_000_000, 201, true)
        );
        assert_eq!(format!("{} {}", head.method(), head.uri()), "PUT /a?b=1");
        assert_eq!(head.headers().values().collect::<Vec<_>>(), [r#"say \"hi\" \\"#, "10.0.0.1"]);
    }

    proptest! {
        #[test]
        fn a_damaged_line_is_skipped_or_has_a_plausible_time(at in 0..LINE.len(), end in 0..=LINE.len(), byte: u8) {
            let mut line = LINE.as_bytes().to_vec();
            line[at] = byte;
            let entry = Parser::default().parse(&line[..end], 1);
            prop_assert!(entry.is_none_or(|entry| PLAUSIBLE.contains(&entry.time)));
        }
    }
}
