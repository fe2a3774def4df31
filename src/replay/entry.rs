//! One line of a log, in the combined or common format of nginx and Apache, or in ours.

use std::net::IpAddr;
use std::ops::Range;

use http::header::{HOST, REFERER, USER_AGENT};
use http::{HeaderValue, Method, StatusCode, Uri, Version};
use jiff::Timestamp;
use jiff::fmt::strtime;

use crate::message::{X_FORWARDED_FOR, parse_address};
use crate::observe::Record;

/// Microseconds from 1970 to 2100.
const PLAUSIBLE: Range<u64> = 0..4_102_444_800_000_000;

pub(crate) struct Entry {
    pub(super) number: u64,
    /// When its first limit decided, in microseconds since the Unix epoch.
    pub(super) time: u64,
    pub(super) arrived: u64,
    pub(super) ip: IpAddr,
    pub(super) status: StatusCode,
    /// `None` if the gateway answered it before looking for a route.
    pub(super) head: Option<http::Request<()>>,
    /// `None` unless the log is ours.
    pub(super) record: Option<Box<Record<'static>>>,
}

#[derive(Default)]
pub(crate) struct Parser {
    /// Neighbouring lines mostly have the same time.
    last_time: Option<(Vec<u8>, u64)>,
}

impl Parser {
    pub(crate) fn parse(&mut self, line: &[u8], number: u64) -> Option<Entry> {
        if line.starts_with(b"{") { parse_own(line, number) } else { self.parse_combined(line, number) }
    }

    /// `ip - user [time] "request" status bytes "referer" "agent" "forwarded for"`; the last three are optional.
    fn parse_combined(&mut self, line: &[u8], number: u64) -> Option<Entry> {
        let (ip, rest) = split(line, b' ')?;
        let (time, rest) = split(split(rest, b'[')?.1, b']')?;
        let (request, rest) = quoted(rest)?;
        let (status, rest) = split(rest.trim_ascii_start(), b' ')?;
        let (method, target) = split(request, b' ')?;
        let target = target.iter().rposition(|byte| *byte == b' ').map_or(target, |end| &target[..end]);
        let mut head = head(method, target)?;
        let mut rest = split(rest, b' ').map_or(&[][..], |(_bytes, rest)| rest);
        for name in [REFERER, USER_AGENT, X_FORWARDED_FOR.clone()] {
            let Some((value, after)) = quoted(rest) else { break };
            if let Some(value) = (value != b"-").then(|| HeaderValue::from_bytes(value).ok()).flatten() {
                head.headers_mut().insert(name, value);
            }
            rest = after;
        }
        let (time, ip) = (self.time(time)?, parse_address(str::from_utf8(ip).ok()?)?);
        let status = StatusCode::from_bytes(status).ok()?;
        Some(Entry { number, time, arrived: time, ip, status, head: Some(head), record: None })
    }

    fn time(&mut self, text: &[u8]) -> Option<u64> {
        if self.last_time.as_ref().is_none_or(|(known, _)| known != text) {
            let time = strtime::parse("%d/%b/%Y:%H:%M:%S %z", text).ok()?.to_timestamp().ok()?;
            self.last_time = Some((text.into(), micros(time)?));
        }
        self.last_time.as_ref().map(|known| known.1)
    }
}

fn parse_own(line: &[u8], number: u64) -> Option<Entry> {
    let record: Box<Record<'static>> = serde_json::from_str(str::from_utf8(line).ok()?).ok()?;
    let (arrived, status) = (micros(record.time.parse().ok()?)?, StatusCode::from_u16(record.status).ok()?);
    let mut decided = record.limits.iter().filter_map(|logged| logged.time_us);
    decided.clone().all(|time| PLAUSIBLE.contains(&time)).then_some(())?;
    let head = match (&record.method, &record.path) {
        (Some(method), Some(path)) if record.route.is_some() || status == StatusCode::NOT_FOUND => {
            let mut head = head(method.as_bytes(), path.as_bytes())?;
            if let Some(host) = &record.host {
                head.headers_mut().insert(HOST, host.parse().ok()?);
            }
            Some(head)
        }
        _ => None,
    };
    let time = decided.next().unwrap_or(arrived);
    Some(Entry { number, time, arrived, ip: record.ip?, status, head, record: Some(record) })
}

fn micros(time: Timestamp) -> Option<u64> {
    time.as_microsecond().try_into().ok().filter(|time| PLAUSIBLE.contains(time))
}

fn head(method: &[u8], target: &[u8]) -> Option<http::Request<()>> {
    let mut head = http::Request::new(());
    (*head.method_mut(), *head.uri_mut()) = (Method::from_bytes(method).ok()?, Uri::try_from(target).ok()?);
    // The version that needs no Host.
    *head.version_mut() = Version::HTTP_10;
    Some(head)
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
        let entry = Parser::default().parse(LINE.as_bytes(), 1).unwrap();
        let head = entry.head.unwrap();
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
