//! What one CORS entry allows.

use http::header::{
    ACCESS_CONTROL_ALLOW_CREDENTIALS, ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS,
    ACCESS_CONTROL_ALLOW_ORIGIN, ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_MAX_AGE,
    ACCESS_CONTROL_REQUEST_HEADERS,
};
use http::{HeaderName, HeaderValue, StatusCode};
use regex::Regex;
use tollgate_config::Node;

use crate::message::{Failure, Request, Stop, header_value, split_unquoted};
use crate::setting::flag;

pub(super) struct CorsPolicy {
    origins: Vec<String>,
    patterns: Vec<Regex>,
    methods: Vec<String>,
    headers: Vec<String>,
    exposed: Vec<String>,
    allows_credentials: bool,
    allows_private_network: bool,
    max_age: Option<i64>,
}

fn allows_any(list: &[String]) -> bool {
    list.iter().any(|item| item == "*")
}

impl CorsPolicy {
    pub(super) fn read(node: &Node<'_>) -> Self {
        let list = |name: &str| -> Vec<String> {
            node.get(name)
                .values()
                .iter()
                .flat_map(|item| item.split(','))
                .map(|item| item.text().to_owned())
                .collect()
        };
        let written_patterns = node.get("allowed-origin-patterns").list();
        let patterns = written_patterns.iter().filter_map(|item| item.value()?.convert(origin_patterns));
        let methods: Vec<_> = list("allowed-methods").iter().map(|method| method.to_uppercase()).collect();
        let policy = Self {
            origins: list("allowed-origins")
                .iter()
                .map(|origin| origin.trim_end_matches('/').to_owned())
                .collect(),
            patterns: patterns.flatten().collect(),
            methods: if methods.is_empty() { vec!["GET".into(), "HEAD".into()] } else { methods },
            headers: list("allowed-headers"),
            exposed: list("exposed-headers"),
            allows_credentials: flag(&node.get("allow-credentials")) == Some(true),
            allows_private_network: flag(&node.get("allow-private-network")) == Some(true),
            max_age: node.get("max-age").value().and_then(|age| age.number(-1..=i64::MAX)),
        };
        if policy.allows_credentials && allows_any(&policy.origins) {
            let message =
                "the origin * cannot go with allowCredentials: as in Spring, cross-origin requests get 500";
            node.get("allowed-origins").warn(message, "list the origins, or use allowedOriginPatterns");
        }
        policy
    }

    pub(super) fn grant(
        &self,
        request: &Request,
        is_preflight: bool,
    ) -> Result<Vec<(HeaderName, HeaderValue)>, Stop> {
        let origin = request.header("origin").unwrap_or_default();
        let bare = origin.trim_end_matches('/');
        let is_listed = self.origins.iter().any(|known| known.eq_ignore_ascii_case(bare))
            || self.patterns.iter().any(|pattern| pattern.is_match(bare));
        let origin = match allows_any(&self.origins) {
            true if self.allows_credentials => {
                return Err(Failure::Internal("the origin * cannot go with credentials").into());
            }
            true => "*",
            false if is_listed => origin,
            false => return Err(Stop::status(StatusCode::FORBIDDEN)),
        };
        let asked_method = request.header("access-control-request-method").filter(|_| is_preflight);
        let method = asked_method.unwrap_or(request.method().as_str());
        if !allows_any(&self.methods) && !self.methods.iter().any(|known| known == method) {
            return Err(Stop::status(StatusCode::FORBIDDEN));
        }
        let mut granted = vec![
            (ACCESS_CONTROL_ALLOW_ORIGIN, origin.to_owned()),
            (ACCESS_CONTROL_EXPOSE_HEADERS, self.exposed.join(", ")),
        ];
        granted.extend(self.allows_credentials.then(|| (ACCESS_CONTROL_ALLOW_CREDENTIALS, "true".into())));
        if self.allows_private_network
            && request.header("access-control-request-private-network") == Some("true")
        {
            granted.push((HeaderName::from_static("access-control-allow-private-network"), "true".into()));
        }
        if is_preflight {
            let methods = if allows_any(&self.methods) { method.to_owned() } else { self.methods.join(",") };
            granted.extend([
                (ACCESS_CONTROL_ALLOW_METHODS, methods),
                (ACCESS_CONTROL_ALLOW_HEADERS, self.allowed_headers(request)?),
            ]);
            granted.extend(self.max_age.map(|age| (ACCESS_CONTROL_MAX_AGE, age.to_string())));
        }
        let present = granted.into_iter().filter(|(_, text)| !text.is_empty());
        Ok(present.filter_map(|(name, text)| Some((name, header_value(&text).ok()?))).collect())
    }

    fn allowed_headers(&self, request: &Request) -> Result<String, Stop> {
        let mut asked = split_unquoted(request.headers(), &ACCESS_CONTROL_REQUEST_HEADERS).peekable();
        let has_asked = asked.peek().is_some();
        let is_allowed = |name: &str| {
            allows_any(&self.headers) || self.headers.iter().any(|known| known.eq_ignore_ascii_case(name))
        };
        let allowed: Vec<_> = asked.filter(|name| is_allowed(name)).collect();
        if has_asked && allowed.is_empty() {
            Err(Stop::status(StatusCode::FORBIDDEN))
        } else {
            Ok(allowed.join(", "))
        }
    }
}

/// Patterns such as `https://*.shop.test:[80,81]`, with commas between them.
fn origin_patterns(text: &str) -> Result<Vec<Regex>, regex::Error> {
    let mut in_ports = false;
    let patterns = text.split(|character| {
        in_ports = character == '[' || in_ports && character != ']';
        character == ',' && !in_ports
    });
    let compile = |pattern: &str| {
        let pattern = pattern.trim().trim_end_matches('/');
        let (name, ports) = match pattern.strip_suffix(']').and_then(|rest| rest.rsplit_once(":[")) {
            Some((name, "*")) => (name, r"(:\d+)?".into()),
            Some((name, ports)) => (name, format!(":({})", regex::escape(ports).replace(',', "|"))),
            None => (pattern, String::new()),
        };
        Regex::new(&format!("^{}{ports}$", regex::escape(name).replace(r"\*", ".*")))
    };
    patterns.map(compile).collect()
}
