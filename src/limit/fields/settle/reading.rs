//! Reads true costs from a response's body as it passes: JSON or server-sent events, compressed or not.

use std::io::{self, Write};

use flate2::write::{MultiGzDecoder, ZlibDecoder};
use http::HeaderMap;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE};

use super::json::Scanner;
use crate::limit::{Amount, Unit};

/// The rest of a longer body is not read, since a few compressed bytes can stand for any amount of work.
const MOST_BYTES: usize = 256 << 20;
/// Enough of a line to tell what it is.
const LINE_START: usize = 24;
const DATA: &[u8] = b"data:";
/// OpenAI's and Anthropic's last events. Their clients may hang up on seeing one.
const LAST_LINES: [&[u8]; 3] = [b"data: [DONE]", b"event: message_stop", b"event: response.complete"];

pub(crate) struct Reading(Decoder);

enum Decoder {
    Plain(Content),
    Gzip(Box<MultiGzDecoder<Content>>),
    Deflate(Box<ZlibDecoder<Content>>),
}

#[derive(Default)]
struct Content {
    /// The paths that are wanted, and the number that each had last, the latest at the end.
    numbers: Vec<(String, Option<Amount>)>,
    scanner: Scanner,
    /// `None` if it is no event stream.
    line: Option<Line>,
    length: usize,
    is_complete: bool,
}

#[derive(Default)]
struct Line {
    start: Vec<u8>,
    follows_return: bool,
}

impl Reading {
    pub(crate) fn new<'p>(paths: impl Iterator<Item = &'p String>, headers: &HeaderMap) -> Self {
        let header =
            |name| headers.get(name).map(|value| value.as_bytes().to_ascii_lowercase()).unwrap_or_default();
        let content = Content {
            numbers: paths.map(|path| (path.clone(), None)).collect(),
            line: header(CONTENT_TYPE).starts_with(b"text/event-stream").then(Line::default),
            ..Content::default()
        };
        Self(match header(CONTENT_ENCODING).as_slice() {
            b"gzip" | b"x-gzip" => Decoder::Gzip(Box::new(MultiGzDecoder::new(content))),
            b"deflate" => Decoder::Deflate(Box::new(ZlibDecoder::new(content))),
            _ => Decoder::Plain(content),
        })
    }

    /// `is_last` if the body ends with these bytes.
    pub(crate) fn read(&mut self, bytes: &[u8], is_last: bool) {
        let decoder: &mut dyn Write = match &mut self.0 {
            Decoder::Plain(content) => content,
            Decoder::Gzip(decoder) => decoder,
            Decoder::Deflate(decoder) => decoder,
        };
        if decoder.write_all(bytes).and_then(|()| decoder.flush()).is_err() {
            self.0 = Decoder::Plain(Content { length: MOST_BYTES, ..std::mem::take(self.content()) });
        }
        self.content().is_complete |= is_last;
    }

    fn content(&mut self) -> &mut Content {
        match &mut self.0 {
            Decoder::Plain(content) => content,
            Decoder::Gzip(decoder) => decoder.get_mut(),
            Decoder::Deflate(decoder) => decoder.get_mut(),
        }
    }

    pub(crate) fn is_complete(&mut self) -> bool {
        self.content().is_complete
    }

    /// `None` if the body had none of the terms.
    pub(crate) fn sum(&mut self, terms: &[Vec<String>], unit: &Unit) -> Option<u64> {
        let numbers = &self.content().numbers;
        let latest = |paths: &Vec<String>| {
            numbers.iter().rev().find_map(|(path, it)| it.filter(|_| paths.contains(path)))
        };
        terms.iter().filter_map(latest).map(|cost| unit.round_up(cost)).reduce(u64::saturating_add)
    }
}

impl Content {
    fn scan(&mut self, json: &[u8]) {
        self.scanner.scan(json, &mut |path, number| {
            if let Some(position) = self.numbers.iter().position(|(wanted, _)| wanted.as_bytes() == path)
                && let Some(number) = str::from_utf8(number).ok().and_then(Amount::parse_cost)
            {
                self.numbers[position].1 = Some(number);
                self.numbers[position..].rotate_left(1);
            }
        });
    }

    /// Takes part of one line, with its ending if that has come.
    fn scan_line(&mut self, line: &mut Line, part: &[u8]) {
        if std::mem::replace(&mut line.follows_return, part.ends_with(b"\r")) && part == b"\n" {
            return;
        }
        let known = line.start.len();
        line.start.extend(part.iter().take(LINE_START - known));
        let start = line.start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line.start);
        if start.starts_with(DATA) {
            self.scan(&part[(line.start.len() - start.len() + DATA.len()).saturating_sub(known)..]);
        }
        if part.ends_with(b"\r") || part.ends_with(b"\n") {
            if start.len() == 1 {
                self.scanner = Scanner::default();
            }
            self.is_complete |= LAST_LINES.iter().any(|last| start.starts_with(last));
            line.start.clear();
        }
    }
}

impl Write for Content {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.length += bytes.len();
        if self.length > MOST_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        match self.line.take() {
            Some(mut line) => {
                let parts = bytes.split_inclusive(|byte| matches!(byte, b'\r' | b'\n'));
                parts.for_each(|part| self.scan_line(&mut line, part));
                self.line = Some(line);
            }
            None => self.scan(bytes),
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::write::{GzEncoder, ZlibEncoder};

    use super::*;

    /// The same whatever the coding, and wherever the body is split.
    fn sum(terms: &[&str], content_type: &str, body: &str) -> Option<u64> {
        let terms: Vec<Vec<_>> =
            terms.iter().map(|term| term.split('|').map(String::from).collect()).collect();
        let (mut gzip, mut deflate) =
            (GzEncoder::new(vec![], Compression::fast()), ZlibEncoder::new(vec![], Compression::fast()));
        gzip.write_all(body.as_bytes()).and(deflate.write_all(body.as_bytes())).unwrap();
        let mut sums = Vec::new();
        for (coding, bytes) in
            [("", body.into()), ("GZIP", gzip.finish().unwrap()), ("deflate", deflate.finish().unwrap())]
        {
            let headers = [(CONTENT_TYPE, content_type), (CONTENT_ENCODING, coding)];
            let headers = headers.into_iter().map(|(name, value)| (name, value.parse().unwrap())).collect();
            for size in (1..=40).chain([usize::MAX]) {
                let mut reading = Reading::new(terms.iter().flatten(), &headers);
                bytes.chunks(size).for_each(|piece| reading.read(piece, false));
                sums.push(reading.sum(&terms, &Unit::default()));
            }
        }
        assert!(sums.iter().all(|sum| *sum == sums[0]), "{sums:?}");
        sums[0]
    }

    #[test]
    fn only_the_number_at_the_path_counts() {
        let deep = format!("{}1{}", "[{\"a\":".repeat(30), "}]".repeat(30));
        let body = format!(
            r#"{{"text": "你好 \\\" \"usage\": {{\"n\": 1}} \\", "usage": {{"deep": {deep}, "ok": true, "e": {{}}, "n" : 42 }},
            "inner": {{"usage": {{"n": 2}}}}, "list": [[], {{"n": 1e3}}, 7.2, -5], "usage\u0032": {{"n": 3}}}}"#
        );
        let at = |path| sum(&[path], "application/json", &body);
        assert_eq!(
            ["usage.n", "list.1.n", "list.2", "list.3", "n"].map(at),
            [Some(42), Some(1000), Some(8), None, None]
        );
        assert_eq!(sum(&["n"], "application/x-ndjson", "{\"n\":1}\n{\"n\":2}\n"), Some(2));
        assert_eq!(sum(&["n"], "application/json", "[{\"n\":1},\r\n{\"n\":2}]"), Some(2));
        assert_eq!(sum(&["n"], "text/html", "<p>}]\"n\": 1, {"), None);
    }

    #[test]
    fn the_last_event_with_a_field_counts() {
        let events = "\u{feff}data: {\"message\":{\"usage\":{\"in\":25,\"out\":1}}}\n\n\
                      : {\"usage\":{\"in\":7}}\ndata: \"broken {\n\n\
                      event: delta\ndata:{\"usage\":\ndata: {\"out\":900}}\n\ndata: {\"usage\":null}\n\ndata: [DONE]\n\n";
        let terms = ["usage.in|message.usage.in", "usage.out|message.usage.out", "usage.cached"];
        for ending in ["\n", "\r\n", "\r"] {
            assert_eq!(
                sum(&terms, "text/event-stream; charset=utf-8", &events.replace('\n', ending)),
                Some(925)
            );
        }
    }
}
