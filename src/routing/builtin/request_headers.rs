//! Filters that change a request's headers.

use http::header::HOST;
use http::{HeaderMap, HeaderName};
use tollgate_config::Call;

use super::expansion::HeaderExpansion;
use super::header_name;
use super::{Built, Scope, on_request};

pub(super) fn name_and_value(
    call: &Call<'_>,
    scope: &Scope<'_, '_>,
) -> Option<(HeaderName, HeaderExpansion)> {
    let (name, value) =
        (header_name(call, "name"), call.get_or_blank("value").or_else(|| call.require("value")));
    name.zip(HeaderExpansion::read(&value?, scope))
}

pub(super) fn has_text(headers: &HeaderMap, name: &HeaderName) -> bool {
    headers.get_all(name).iter().any(|value| !value.as_bytes().trim_ascii().is_empty())
}

pub(super) fn add(call: &Call<'_>, scope: &Scope<'_, '_>) -> Built {
    let (name, value) = name_and_value(call.shortcut(&["name", "value"]), scope)?;
    on_request(move |request| {
        // Filled first, since it may read the client's own copy.
        let filled = value.fill(request)?;
        if value.names_caller(request) {
            request.vouch_for(&name);
        }
        Ok(filled.map_or(Ok(()), |value| request.add_header(&name, value))?)
    })
}

pub(super) fn set(call: &Call<'_>, scope: &Scope<'_, '_>) -> Built {
    let (name, value) = name_and_value(call.shortcut(&["name", "value"]), scope)?;
    on_request(move |request| {
        // With no value the client's own copy must go too, or it could name any user.
        let value = value.fill(request)?;
        Ok(request.set_header(&name, value)?)
    })
}

pub(super) fn add_if_absent(call: &Call<'_>, scope: &Scope<'_, '_>) -> Built {
    let mut headers: Vec<(HeaderName, HeaderExpansion)> = Vec::new();
    for item in call.gather().iter().flat_map(|item| item.split(',')) {
        let (name, value) = item.convert(|text| {
            let (name, value) = text.split_once(':').ok_or("write Name:value")?;
            name.trim().parse().map(|name| (name, value.trim().to_owned())).map_err(|_| "write Name:value")
        })?;
        headers.push((name, HeaderExpansion::read(&item.with_text(&value), scope)?));
    }
    on_request(move |request| {
        for (name, value) in &headers {
            if value.names_caller(request) {
                request.vouch_for(name);
            }
        }
        let absent: Vec<_> = headers.iter().filter(|(name, _)| !has_text(request.headers(), name)).collect();
        for (name, value) in absent {
            if let Some(value) = value.fill(request)? {
                request.add_header(name, value)?;
            }
        }
        Ok(())
    })
}

pub(super) fn remove(call: &Call<'_>, _: &Scope<'_, '_>) -> Built {
    let name = header_name(call.shortcut(&["name"]), "name")?;
    on_request(move |request| Ok(request.set_header(&name, None)?))
}

pub(super) fn map(call: &Call<'_>, _: &Scope<'_, '_>) -> Built {
    call.shortcut(&["fromHeader", "toHeader"]);
    let (from, to) = header_name(call, "fromHeader").zip(header_name(call, "toHeader"))?;
    on_request(move |request| {
        let copies: Vec<_> = request.headers().get_all(&from).iter().cloned().collect();
        if request.is_vouched(&from) {
            request.vouch_for(&to);
        }
        Ok(copies.into_iter().try_for_each(|value| request.add_header(&to, value))?)
    })
}

pub(super) fn preserve_host(_: &Call<'_>, _: &Scope<'_, '_>) -> Built {
    on_request(|request| {
        request.preserve_host();
        Ok(())
    })
}

pub(super) fn set_host(call: &Call<'_>, scope: &Scope<'_, '_>) -> Built {
    let host = HeaderExpansion::read(&call.shortcut(&["host"]).require("host")?, scope)?;
    on_request(move |request| {
        if let Some(host) = host.fill(request)? {
            request.headers_mut().insert(HOST, host);
            request.preserve_host();
        }
        Ok(())
    })
}
