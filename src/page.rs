//! Bodies that the configuration writes: a limit's `response`, `tollgate.errors`, and the `Respond` filter.

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};
use tollgate_config::Value;

use crate::key::{Part, Template};
use crate::message::{Request, Response, bytes_of, empty_response, header_value};

/// A content type and a template, whose holes are escaped for that type.
pub(crate) struct Page {
    content_type: HeaderValue,
    body: Template,
    escape: fn(&str) -> String,
}

fn escape_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}

impl Page {
    pub(crate) fn read(
        content_type: Option<Value<'_>>,
        body: &Value<'_>,
        default_type: &'static str,
    ) -> Option<Self> {
        let default = Some(HeaderValue::from_static(default_type));
        let content_type: HeaderValue = content_type.map_or(default, |value| value.convert(header_value))?;
        let kind = String::from_utf8_lossy(content_type.as_bytes()).to_lowercase();
        let escape = match kind.split(';').next().unwrap_or_default() {
            kind if kind.contains("json") || kind.contains("javascript") => escape_json,
            kind if kind.contains("html") || kind.contains("xml") => {
                |text: &str| html_escape::encode_safe(text).into_owned()
            }
            kind if kind.contains("urlencoded") => {
                |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect()
            }
            _ => |text: &str| text.to_owned(),
        };
        Some(Self { content_type, body: Template::parse_leniently(body.text()), escape })
    }

    pub(crate) fn template(&self) -> &Template {
        &self.body
    }

    /// `wait` is the seconds until a retry would pass, if it ever would.
    pub(crate) async fn render(
        &self,
        status: StatusCode,
        request: &mut Request,
        route: &str,
        (wait, message): (Option<u64>, &str),
    ) -> Response {
        if self.body.reads_body() {
            self.body.prepare(request).await.ok();
        }
        let mut response = empty_response(status);
        let wait = wait.map_or("null".into(), |wait| wait.to_string());
        self.fill(&mut response, Some(request), route, &[("{retry-after}", &wait), ("{message}", message)]);
        response
    }

    /// Makes it the response's body. `more` are holes that are no sources. A hole with no value stays empty.
    pub(crate) fn fill(
        &self,
        response: &mut Response,
        request: Option<&Request>,
        route: &str,
        more: &[(&str, &str)],
    ) {
        let mut text = String::new();
        // The page must stay UTF-8.
        let escape = |value: &str| (self.escape)(&String::from_utf8_lossy(&bytes_of(value)));
        for part in self.body.parts() {
            match part {
                Part::Text(literal) => match more.iter().find(|(hole, _)| literal.starts_with(hole)) {
                    Some((hole, value)) => text.extend([&escape(value), &literal[hole.len()..]]),
                    None => text += literal,
                },
                Part::Hole(hole) => {
                    text += &escape(
                        &request.and_then(|request| hole.fill(request, route).ok()?).unwrap_or_default(),
                    );
                    response
                        .headers_mut()
                        .insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
                }
            }
        }
        response.headers_mut().insert(CONTENT_TYPE, self.content_type.clone());
        response.headers_mut().remove(CONTENT_LENGTH);
        *response.body_mut() = text.into();
    }
}
