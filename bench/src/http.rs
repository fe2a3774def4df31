//! Single requests on loopback, for readiness and for checks.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, TcpStream},
    time::Duration,
};

use crate::Result;

/// The path that all load goes to.
pub(crate) const PATH: &str = "/user/42";

const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) head: String,
    pub(crate) body: String,
}

pub(crate) fn url(port: u16) -> String {
    format!("http://127.0.0.1:{port}{PATH}")
}

pub(crate) fn get(port: u16, path: &str, token: &str) -> Result<Reply> {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    let request = format!(
        "GET {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\ntoken: {token}\r\nConnection: close\r\n\r\n"
    );
    stream.write_all(request.as_bytes())?;
    let mut text = String::new();
    stream.read_to_string(&mut text)?;

    let (head, body) = text.split_once("\r\n\r\n").ok_or("the reply is incomplete")?;
    let status = head.split(' ').nth(1).ok_or("the reply has no status")?.parse()?;
    Ok(Reply { status, head: head.to_owned(), body: body.to_owned() })
}

/// The value in the first `name: value` line of `text`.
pub(crate) fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(found, _)| found.trim().eq_ignore_ascii_case(name))
        .map(|(_, value)| value.trim())
}
