//! Headers and statuses, between HTTP and Lua.

use http::header::{CONTENT_LENGTH, COOKIE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use mlua::{Error, Lua, LuaString, Result, Table};
use tollgate_luau::Text;

const MAX_LISTED_HEADERS: usize = 100;
const MAX_LISTED_VALUE: usize = 32 << 10;

/// A table of names, each with a value or a list of them.
pub(super) fn listed_headers(table: Option<Table>) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let mut add = |name: &HeaderName, value: Text| {
        if headers.len() >= MAX_LISTED_HEADERS || value.0.len() > MAX_LISTED_VALUE {
            return Err(Error::runtime("the headers are too large or too many"));
        }
        headers.append(name, header_value(value)?);
        Ok(())
    };
    for pair in table.iter().flat_map(Table::pairs::<LuaString, mlua::Either<Table, Text>>) {
        let (name, values) = pair?;
        match (header_name(&name.as_bytes())?, values) {
            (name, _) if is_framing(&name) => {}
            (name, mlua::Either::Left(list)) => {
                list.sequence_values().try_for_each(|value| add(&name, value?))?
            }
            (name, mlua::Either::Right(value)) => add(&name, value)?,
        }
    }
    Ok(headers)
}

pub(super) fn header_table(lua: &Lua, headers: &HeaderMap) -> Result<Table> {
    let table = lua.create_table()?;
    headers.keys().try_for_each(|name| table.raw_set(name.as_str(), joined(lua, headers, name.as_str())?))?;
    Ok(table)
}

/// All its lines, so that a script cannot check one while the upstream acts on another.
pub(super) fn joined(lua: &Lua, headers: &HeaderMap, name: &str) -> Result<Option<LuaString>> {
    let lines: smallvec::SmallVec<[&[u8]; 2]> =
        headers.get_all(name).iter().map(HeaderValue::as_bytes).collect();
    match lines.as_slice() {
        [] => Ok(None),
        [only] => lua.create_string(only).map(Some),
        all => lua.create_string(all.join(if COOKIE == name { &b"; "[..] } else { b", " })).map(Some),
    }
}

pub(super) fn is_framing(name: &HeaderName) -> bool {
    name == CONTENT_LENGTH || name == TRANSFER_ENCODING
}

pub(super) fn header_name(name: &[u8]) -> Result<HeaderName> {
    name.try_into().map_err(|_| Error::runtime("a header's name is ASCII letters, digits and dashes"))
}

pub(super) fn header_value(Text(value): Text) -> Result<HeaderValue> {
    value
        .trim_ascii()
        .try_into()
        .map_err(|_| Error::runtime("a header's value cannot hold a control character"))
}

pub(super) fn status(code: u16) -> Result<StatusCode> {
    let status = StatusCode::from_u16(code).ok().filter(|_| (200..600).contains(&code));
    status.ok_or_else(|| Error::runtime("a status is from 200 to 599"))
}
