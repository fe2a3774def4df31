//! `SetStatus` and `RedirectTo`.

use http::header::LOCATION;
use tollgate_config::Call;

use super::rewrite::escape_non_ascii;
use super::{Built, Scope, on_request, on_response};
use crate::message::{Failure, Stop, empty_response, header_value};
use crate::setting::parse_status;

pub(super) fn set(call: &Call<'_>, scope: &Scope<'_, '_>) -> Built {
    let status = call.shortcut(&["status"]).require("status")?.convert(parse_status)?;
    let header = scope.filters.original_status_header.clone();
    on_response(move |_, response| {
        let original = std::mem::replace(response.status_mut(), status);
        response.extensions_mut().remove::<hyper::ext::ReasonPhrase>();
        if let Some(name) = &header {
            format!("[{}]", original.as_u16())
                .try_into()
                .map(|value| response.headers_mut().insert(name, value))
                .ok();
        }
        Ok(())
    })
}

pub(super) fn redirect(call: &Call<'_>, _: &Scope<'_, '_>) -> Built {
    call.shortcut(&["status", "url", "includeRequestParams"]);
    let redirection = |text: &str| {
        parse_status(text).ok().filter(|status| status.is_redirection()).ok_or("write a 3xx status")
    };
    let status = call.require("status")?.convert(redirection)?;
    let url = call.require("url")?.convert(|text| header_value(text).map(|_| text.to_owned()))?;
    let includes_query = call.get("includeRequestParams").map_or(Some(false), |flag| flag.boolean())?;
    on_request(move |request| {
        let query = request.query().filter(|_| includes_query).unwrap_or_default();
        let (base, fragment) = url.split_at(url.find('#').unwrap_or(url.len()));
        let separator = if query.is_empty() {
            ""
        } else if base.contains('?') {
            "&"
        } else {
            "?"
        };
        let location = header_value(&escape_non_ascii(&[base, separator, query, fragment].concat()));
        let mut response = empty_response(status);
        response
            .headers_mut()
            .insert(LOCATION, location.map_err(|_| Failure::Internal("the redirect's URL is not valid"))?);
        Err(Stop::answer(response))
    })
}
