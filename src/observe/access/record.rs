//! One line of the access log, as it is written and as `replay` reads it.

use std::borrow::Cow;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record<'a> {
    pub(crate) time: Cow<'a, str>,
    pub(crate) ip: Option<IpAddr>,
    pub(crate) method: Option<Cow<'a, str>>,
    pub(crate) host: Option<Cow<'a, str>>,
    pub(crate) path: Option<Cow<'a, str>>,
    pub(crate) route: Option<Cow<'a, str>>,
    pub(crate) status: u16,
    pub(crate) proxied: bool,
    pub(crate) refused_by: Option<Cow<'a, str>>,
    pub(crate) limits: Vec<LoggedCharge<'a>>,
    /// The limits whose `when` or `unless` spared the request.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) spared_by: Vec<Cow<'a, str>>,
    pub(crate) headers_us: u64,
    /// Appended once the body has ended.
    #[serde(skip_serializing)]
    pub(crate) duration_us: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct LoggedCharge<'a> {
    pub(crate) name: Cow<'a, str>,
    pub(crate) outcome: Cow<'a, str>,
    /// A keyed digest.
    pub(crate) key: Option<String>,
    pub(crate) cost: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) true_cost: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) plan: Option<Cow<'a, str>>,
    /// A position among the limit's overrides, since their names are keys.
    #[serde(rename = "override", skip_serializing_if = "Option::is_none")]
    pub(crate) overridden: Option<usize>,
    /// When the store was asked, since the Unix epoch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) time_us: Option<u64>,
}
