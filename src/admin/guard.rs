//! Who may use the admin port.

use axum::extract::{Request, State};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_SECURITY_POLICY, HOST, ORIGIN, REFERRER_POLICY, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sha2::{Digest, Sha256};

use super::Problem;
use crate::setting::parse_listen_address;

const DASHBOARD_CSP: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                           connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
pub(super) const DECIDING_PATHS: [&str; 2] = ["/api/decide", "/api/settle"];
const PROXY_HEADERS: [&str; 5] = ["forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip"];

/// A token is kept as its digest, so that the time that a comparison takes says nothing about it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Token([u8; 32]);

impl Token {
    pub(super) fn of(text: &str) -> Self {
        Self(Sha256::digest(text).into())
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Tokens {
    pub(super) admin: Option<Token>,
    pub(super) read: Option<Token>,
    pub(super) decide: Option<Token>,
}

/// What a request's token allows.
#[derive(Clone, Copy, PartialEq, serde::Serialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Access {
    Admin,
    Read,
    Decide,
}

impl Tokens {
    pub(crate) fn guards_decisions(self) -> bool {
        self.decide.is_some()
    }

    /// Whether a caller may use the rate limit service, which is open to all unless a decide token is set.
    pub(crate) fn let_decide(&self, headers: &HeaderMap) -> bool {
        self.decide.is_none()
            || bearer(headers).is_some_and(|given| [self.decide, self.admin].contains(&Some(given)))
    }

    fn access(self, headers: &HeaderMap) -> Option<Access> {
        match bearer(headers) {
            given if self.admin.is_none() || given == self.admin => Some(Access::Admin),
            None => None,
            given if given == self.read => Some(Access::Read),
            given => (given == self.decide).then_some(Access::Decide),
        }
    }
}

pub(super) async fn require_token(
    State(tokens): State<Tokens>,
    mut request: Request,
    next: Next,
) -> Response {
    let Some(access) = tokens.access(request.headers()) else {
        let problem =
            Problem::new(StatusCode::UNAUTHORIZED, "send tollgate.admin.token as Authorization: Bearer");
        return ([(WWW_AUTHENTICATE, "Bearer")], problem).into_response();
    };
    let refusal = match access {
        Access::Read if !request.method().is_safe() => "this token may only look",
        Access::Decide if !DECIDING_PATHS.contains(&request.uri().path()) => "this token may only decide",
        _ => {
            request.extensions_mut().insert(access);
            return next.run(request).await;
        }
    };
    Problem::new(StatusCode::FORBIDDEN, refusal).into_response()
}

/// Keeps out other sites' pages and, where loopback is the only protection, whatever comes from beyond it.
pub(super) async fn require_trusted_origin(
    State(token): State<Option<Token>>,
    request: Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let refusal = if is_from_another_site(&request) {
        Some("a page on another origin may not use the admin port")
    } else if token.is_none() && PROXY_HEADERS.iter().any(|name| headers.contains_key(*name)) {
        Some("the admin port answers through a proxy only if tollgate.admin.token is set")
    } else if token.is_none() && !names_loopback(headers) {
        Some("without tollgate.admin.token, the admin port answers only as localhost or a loopback address")
    } else {
        None
    };
    let response = match refusal {
        Some(refusal) => Problem::new(StatusCode::FORBIDDEN, refusal).into_response(),
        None => next.run(request).await,
    };
    let protections = [
        (CONTENT_SECURITY_POLICY, DASHBOARD_CSP),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "same-origin"),
        (CACHE_CONTROL, "no-store"),
    ];
    (protections, response).into_response()
}

fn bearer(headers: &HeaderMap) -> Option<Token> {
    let (scheme, token) = text(headers, AUTHORIZATION.as_str())?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| Token::of(token.trim()))
}

fn text<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_from_another_site(request: &Request) -> bool {
    let headers = request.headers();
    let is_link_to_the_page = request.method() == Method::GET && request.uri().path() == "/";
    // A browser's own word comes first, since a proxy in between may have changed `Host`.
    match (text(headers, "sec-fetch-site"), text(headers, ORIGIN.as_str())) {
        (Some(site), _) => !["same-origin", "none"].contains(&site) && !is_link_to_the_page,
        (None, Some(origin)) => {
            origin.split_once("://").is_none_or(|(_, host)| Some(host) != text(headers, HOST.as_str()))
        }
        (None, None) => false,
    }
}

/// Whether `Host` is a loopback name. Any other name could be pointed at 127.0.0.1 by its owner (DNS rebinding).
fn names_loopback(headers: &HeaderMap) -> bool {
    text(headers, HOST.as_str()).is_none_or(|host| {
        let address = host.parse::<Authority>().ok().and_then(|host| parse_listen_address(host.host()).ok());
        address.is_some_and(|address| address.to_canonical().is_loopback())
    })
}
