//! The functions that a script can call without waiting.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use mlua::{BString, Error, FromLua, FromLuaMulti, IntoLuaMulti, Lua, Result, Table, Value, Variadic};
use percent_encoding::percent_encode;

use super::fields::Text;
use super::meter::meter_of;
use super::{Script, crypto, json};
use crate::java_regex::{JavaRegex, surely};
use crate::memo::MemoKey;
use crate::message::path::{RESERVED, as_decoded};
use crate::message::{bytes_of, form_decoded, text_of};
use crate::predicate::PathPattern;

/// Nothing interrupts these functions, so their input is bounded.
const MAX_INPUT: usize = 4 << 20;
const MAX_CACHED: usize = 256 << 10;
const MAX_LIFE: Duration = Duration::from_secs(30 * 86_400);
const MAX_COMPILED: usize = 64;
const MAX_PATTERN: usize = 4 << 10;
const MAX_SEARCHED: usize = 64 << 10;
const MAX_LOGGED: usize = 2000;

pub(super) struct Input(pub(super) Vec<u8>);

impl FromLua for Input {
    fn from_lua(value: Value, lua: &Lua) -> Result<Self> {
        let Text(bytes) = Text::from_lua(value, lua)?;
        if bytes.len() > MAX_INPUT {
            Err(Error::runtime("a function takes at most 4 MB"))
        } else {
            Ok(Self(bytes))
        }
    }
}

/// A global table of functions.
pub(super) struct Module<'l>(&'l Lua, Table);

impl<'l> Module<'l> {
    pub(super) fn new(lua: &'l Lua, name: &str) -> Result<Self> {
        let table = lua.create_table()?;
        lua.globals().raw_set(name, &table)?;
        Ok(Self(lua, table))
    }

    pub(super) fn add<A: FromLuaMulti, R: IntoLuaMulti>(
        &self,
        name: &str,
        work: impl Fn(&Lua, A) -> Result<R> + 'static,
    ) -> Result<&Self> {
        let meter = meter_of(self.0)?;
        let metered = move |lua: &Lua, arguments| meter.check().and_then(|()| work(lua, arguments));
        self.1.raw_set(name, self.0.create_function(metered)?).map(|()| self)
    }
}

pub(super) fn install(lua: &Lua, script: &Script) -> Result<()> {
    let name = script.name.clone();
    Module(lua, lua.globals()).add("now", |_, ()| Ok(jiff::Timestamp::now().as_millisecond()))?.add(
        "print",
        move |_, parts: Variadic<Value>| {
            let parts =
                parts.iter().take(16).map(|part| Ok(part.to_string()?.chars().take(MAX_LOGGED).collect()));
            tracing::info!(
                "the script {name} says: {}",
                printable(&parts.collect::<Result<Vec<String>>>()?.join(" "))
            );
            Ok(())
        },
    )?;
    let module = Module::new(lua, "json")?;
    module.1.raw_set("null", Value::NULL)?;
    module
        .add("decode", |lua, Input(text)| json::decode(lua, &text))?
        .add("encode", json::encode)?
        .add("array", json::as_array)?;
    add_encodings(lua)?;
    add_patterns(lua)?;
    add_cache(lua, script)?;
    crypto::install(lua)
}

fn add_encodings(lua: &Lua) -> Result<()> {
    Module::new(lua, "base64")?
        .add("encode", |_, Input(bytes)| Ok(BASE64_STANDARD.encode(bytes)))?
        .add("encode_url", |_, Input(bytes)| Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes)))?
        .add("decode", |_, Input(text)| {
            let standard = text_of(&text).replace('-', "+").replace('_', "/").replace(['=', '\r', '\n'], "");
            BASE64_STANDARD_NO_PAD
                .decode(standard)
                .map(BString::from)
                .map_err(|_| Error::runtime("this is not Base64"))
        })?;
    Module::new(lua, "hex")?
        .add("encode", |_, Input(bytes)| Ok(hex::encode(bytes)))?
        .add("decode", |_, Input(text)| {
            hex::decode(text).map(BString::from).map_err(|_| Error::runtime("this is not hex"))
        })?;
    Module::new(lua, "url")?
        .add("encode", |_, Input(bytes)| Ok(percent_encode(&bytes, RESERVED).to_string()))?
        .add("decode", |lua, Input(text)| lua.create_string(bytes_of(&form_decoded(&text))))?;
    Ok(())
}

/// Keeps the last few patterns compiled.
pub(super) fn compiler<T: 'static>(
    compile: fn(&str) -> std::result::Result<T, String>,
) -> impl Fn(&str) -> Result<Rc<T>> + Clone {
    let known: Rc<RefCell<HashMap<String, Rc<T>>>> = Rc::default();
    move |text| {
        let mut known = known.borrow_mut();
        if let Some(compiled) = known.get(text) {
            return Ok(compiled.clone());
        } else if text.len() > MAX_PATTERN {
            return Err(Error::runtime("a pattern has at most 4 KB"));
        } else if known.len() >= MAX_COMPILED {
            known.clear();
        }
        let compiled = Rc::new(compile(text).map_err(Error::runtime)?);
        Ok(known.entry(text.into()).or_insert(compiled).clone())
    }
}

fn searchable(text: &[u8]) -> Result<&[u8]> {
    if text.len() > MAX_SEARCHED {
        Err(Error::runtime("a regular expression searches at most 64 KB"))
    } else {
        Ok(text)
    }
}

fn add_patterns(lua: &Lua) -> Result<()> {
    let too_hard = |_| Error::runtime("a regular expression ran past its limits");
    let (path, regex) = (compiler(|text| PathPattern::parse_loosely(text, true)), compiler(JavaRegex::new));
    let same_regex = regex.clone();
    Module::new(lua, "paths")?
        .add("match", move |_, (pattern, Input(text)): (String, _)| {
            let pattern = path(&pattern)?;
            surely(|| pattern.matches(&text_of(&text))).map_err(too_hard)
        })?
        .add("decoded", |lua, Input(text)| lua.create_string(bytes_of(&as_decoded(&text_of(&text)))))?;
    Module::new(lua, "regex")?
        .add("match", move |_, (pattern, Input(text)): (String, _)| {
            let (regex, text) = (regex(&pattern)?, text_of(searchable(&text)?));
            let groups = surely(|| regex.groups(&text)).map_err(too_hard)?;
            Ok(groups.map(|groups| {
                groups.iter().map(|group| BString::from(&*bytes_of(group))).collect::<Vec<_>>()
            }))
        })?
        .add("replace", move |lua, (pattern, Input(text), replacement): (String, _, String)| {
            let (regex, text) = (same_regex(&pattern)?, text_of(searchable(&text)?));
            let replacement = regex.replacement(&replacement).map_err(Error::runtime)?;
            lua.create_string(bytes_of(&regex.replace_all(&text, &replacement).map_err(too_hard)?))
        })?;
    Ok(())
}

/// All workers share it. A value is kept as JSON, or as a string behind a byte that JSON never begins with.
fn add_cache(lua: &Lua, script: &Script) -> Result<()> {
    let (name, reading, writing) = (script.name.clone(), script.memo.clone(), script.memo.clone());
    let key = move |Input(key)| MemoKey::of([name.as_bytes(), &key]);
    let same_key = key.clone();
    Module::new(lua, "cache")?
        .add("get", move |lua, name| match reading.get(key(name)).as_deref() {
            None => Ok(Value::Nil),
            Some([0, text @ ..]) => lua.create_string(text).map(Value::String),
            Some(other) => json::decode(lua, other),
        })?
        .add("set", move |lua, (name, value, seconds): (_, Value, Option<f64>)| {
            let bytes = match value {
                Value::Nil => {
                    writing.forget(same_key(name));
                    return Ok(());
                }
                Value::String(text) => [&[0], &*text.as_bytes()].concat(),
                other => json::encode(lua, other)?.into(),
            };
            let life = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
            let life = life.ok_or_else(|| Error::runtime("cache.set needs a lifetime in seconds"))?;
            if bytes.len() > MAX_CACHED {
                return Err(Error::runtime("a cached value has at most 256 KB"));
            }
            writing.keep(same_key(name), &bytes, life.min(MAX_LIFE));
            Ok(())
        })?;
    Ok(())
}

/// A client's text must not begin a line of the log.
pub(super) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}
