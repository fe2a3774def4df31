//! Kinds of value that several settings take.

use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use http::StatusCode;
use ipnet::IpNet;
use jiff::tz::TimeZone;
use tollgate_config::setting::{Convert, Form, Kind};
use tollgate_config::{Node, Value};

/// Spring's names that are not the status's reason phrase.
const OTHER_NAMES: [(&str, u16); 12] = [
    ("movedtemporarily", 302),
    ("payloadtoolarge", 413),
    ("contenttoolarge", 413),
    ("requestentitytoolarge", 413),
    ("requesturitoolong", 414),
    ("requestedrangenotsatisfiable", 416),
    ("iamateapot", 418),
    ("unprocessableentity", 422),
    ("unprocessablecontent", 422),
    ("tooearly", 425),
    ("variantalsonegotiates", 506),
    ("bandwidthlimitexceeded", 509),
];

/// A number, or a name such as `TOO_MANY_REQUESTS`.
pub(crate) fn parse_status(text: &str) -> Result<StatusCode, &'static str> {
    let letters = |text: &str| {
        text.replace(|character: char| !character.is_ascii_alphabetic(), "").to_ascii_lowercase()
    };
    let name = letters(text);
    let is_meant = |status: &StatusCode| {
        text == status.as_str()
            || status.canonical_reason().is_some_and(|reason| letters(reason) == name)
            || OTHER_NAMES.contains(&(&name, status.as_u16()))
    };
    let mut statuses = (200..600).filter_map(|code| StatusCode::from_u16(code).ok());
    statuses.find(is_meant).ok_or("write a status from 200 to 599, or its name, such as TOO_MANY_REQUESTS")
}

pub(crate) fn flag(node: &Node<'_>) -> Option<bool> {
    node.value()?.boolean()
}

pub(crate) fn duration(node: &Node<'_>) -> Option<Duration> {
    node.value()?.positive_duration()
}

/// A list of routes or filters. A later file's replaces an earlier one's, which is easy to miss.
pub(crate) fn list_with_warning<'a>(node: &Node<'a>) -> Vec<Node<'a>> {
    if let Some(earlier) = node.replaced_list() {
        let help = "put all the items in one list; tollgate.routes and tollgate.default-filters add to Spring's lists";
        node.warn(format!("{} replaces the whole list at {earlier}", node.name()), help);
    }
    node.list()
}

pub(crate) fn parse_listen_address(text: &str) -> Result<IpAddr, &'static str> {
    if text.eq_ignore_ascii_case("localhost") {
        return Ok(Ipv4Addr::LOCALHOST.into());
    }
    text.trim_matches(['[', ']']).parse().map_err(|_| "write an IP address, such as 127.0.0.1 or 0.0.0.0")
}

pub(crate) fn parse_network(text: &str) -> Result<IpNet, String> {
    let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
    network.map_err(|_| "write an address or a range, such as 10.0.0.0/8".into())
}

pub(crate) fn parse_zone(text: &str) -> Result<TimeZone, &'static str> {
    let parsed = jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(text);
    parsed.map_err(|_| "write a zone such as Asia/Shanghai or UTC, or an offset such as +08:00")
}

/// An HTTP status.
pub(crate) struct Status;

impl Kind for Status {
    type Value = StatusCode;

    fn forms(&self) -> Vec<Form> {
        vec![Form::Status]
    }

    fn show(&self, value: &StatusCode) -> String {
        value.as_str().into()
    }
}

impl Convert for Status {
    fn convert(&self, value: &Value<'_>) -> Option<StatusCode> {
        value.convert(parse_status)
    }
}

/// An address to listen on.
pub(crate) struct ListenAddress;

impl Kind for ListenAddress {
    type Value = IpAddr;

    fn forms(&self) -> Vec<Form> {
        vec![Form::Text]
    }

    fn show(&self, value: &IpAddr) -> String {
        value.to_string()
    }
}

impl Convert for ListenAddress {
    fn convert(&self, value: &Value<'_>) -> Option<IpAddr> {
        value.convert(parse_listen_address)
    }
}

/// A time zone or an offset.
pub(crate) struct Zone;

impl Kind for Zone {
    type Value = TimeZone;

    fn forms(&self) -> Vec<Form> {
        vec![Form::Text]
    }

    fn show(&self, value: &TimeZone) -> String {
        value.iana_name().unwrap_or_default().into()
    }
}

impl Convert for Zone {
    fn convert(&self, value: &Value<'_>) -> Option<TimeZone> {
        value.convert(parse_zone)
    }
}
