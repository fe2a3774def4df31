//! HTTP/1.1 by hand. A library would tidy up the odd spellings that the cases are about.

use std::io::{self, BufRead, Read};

const MAX_MESSAGE: u64 = 1 << 20;

/// A request or a response.
#[derive(Debug, Clone, Default)]
pub(crate) struct Message {
    /// The request line or the status line.
    pub(crate) start: String,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) body: String,
    pub(crate) trailers: Vec<(String, String)>,
}

impl Message {
    pub(crate) fn new(start: String) -> Self {
        Self { start, ..Self::default() }
    }

    pub(crate) fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|header| header.0.eq_ignore_ascii_case(name)).map(|header| header.1.as_str())
    }

    /// A word of the first line.
    pub(crate) fn word(&self, index: usize) -> &str {
        self.start.split(' ').nth(index).unwrap_or_default()
    }

    fn is_response(&self) -> bool {
        self.start.starts_with("HTTP/")
    }

    /// Whether it is a response of a kind that never has a body.
    fn is_bodiless(&self) -> bool {
        self.is_response() && matches!(self.word(1), "100" | "204" | "304")
    }

    /// The text on the wire. An answer to HEAD is written without its body.
    pub(crate) fn write(&self, answers_head: bool) -> String {
        let lines = |fields: &[(String, String)]| -> String {
            fields.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect()
        };
        let (size, mut head) = (self.body.len(), format!("{}\r\n{}", self.start, lines(&self.headers)));
        if self.is_bodiless() {
            return head + "\r\n";
        }
        if self.header("transfer-encoding").is_some() {
            return format!("{head}\r\n{size:x}\r\n{}\r\n0\r\n{}\r\n", self.body, lines(&self.trailers));
        }
        if size > 0 || self.is_response() {
            head += &format!("Content-Length: {size}\r\n");
        }
        head + "\r\n" + if answers_head { "" } else { &self.body }
    }

    pub(crate) fn read(stream: &mut impl BufRead, answers_head: bool) -> io::Result<Self> {
        let stream = &mut stream.take(MAX_MESSAGE);
        let mut message = Self::new(line(stream)?);
        message.headers = fields(stream)?;
        if answers_head || message.is_bodiless() {
            return Ok(message);
        }
        let mut body = Vec::new();
        if message.header("transfer-encoding").is_some() {
            while let size @ 1.. = u64::from_str_radix(&line(stream)?, 16).map_err(io::Error::other)? {
                stream.take(size).read_to_end(&mut body)?;
                line(stream)?;
            }
            message.trailers = fields(stream)?;
        } else if let Some(size) = message.header("content-length") {
            stream.take(size.parse().map_err(io::Error::other)?).read_to_end(&mut body)?;
        } else if message.is_response() {
            stream.read_to_end(&mut body)?;
        }
        message.body = String::from_utf8_lossy(&body).into_owned();
        Ok(message)
    }
}

pub(crate) fn field(line: &str) -> (String, String) {
    let (name, value) = line.split_once(':').unwrap_or((line, ""));
    (name.to_owned(), value.trim().to_owned())
}

fn line(stream: &mut impl BufRead) -> io::Result<String> {
    let mut line = Vec::new();
    if stream.read_until(b'\n', &mut line)? == 0 {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(String::from_utf8_lossy(&line).trim_end().to_owned())
}

fn fields(stream: &mut impl BufRead) -> io::Result<Vec<(String, String)>> {
    let mut fields = Vec::new();
    loop {
        match line(stream)? {
            line if line.is_empty() => return Ok(fields),
            line => fields.push(field(&line)),
        }
    }
}
