//! The functions that a script can call without waiting.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};
use mlua::{BString, Error, FromLuaMulti, IntoLuaMulti, Lua, Result, Table, Value, Variadic};

use crate::meter::meter_of;
use crate::text::{Input, printable};
use crate::{crypto, json};

const MAX_COMPILED: usize = 64;
const MAX_PATTERN: usize = 4 << 10;
const MAX_LOGGED: usize = 2000;

/// A global table of functions.
pub struct Module<'l>(&'l Lua, Table);

impl<'l> Module<'l> {
    /// Creates the table, as a global with this name.
    pub fn new(lua: &'l Lua, name: &str) -> Result<Self> {
        let table = lua.create_table()?;
        lua.globals().raw_set(name, &table)?;
        Ok(Self(lua, table))
    }

    /// Adds a function, which fails once the script has passed one of its bounds.
    pub fn add<A: FromLuaMulti, R: IntoLuaMulti>(
        &self,
        name: &str,
        work: impl Fn(&Lua, A) -> Result<R> + 'static,
    ) -> Result<&Self> {
        let meter = meter_of(self.0)?;
        let metered = move |lua: &Lua, arguments| meter.check().and_then(|()| work(lua, arguments));
        self.1.raw_set(name, self.0.create_function(metered)?).map(|()| self)
    }
}

pub(crate) fn install(lua: &Lua, name: &str) -> Result<()> {
    let name = name.to_owned();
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
    crypto::install(lua)
}

fn add_encodings(lua: &Lua) -> Result<()> {
    Module::new(lua, "base64")?
        .add("encode", |_, Input(bytes)| Ok(BASE64_STANDARD.encode(bytes)))?
        .add("encode_url", |_, Input(bytes)| Ok(BASE64_URL_SAFE_NO_PAD.encode(bytes)))?
        .add("decode", |_, Input(text)| {
            let standard = String::from_utf8_lossy(&text)
                .replace('-', "+")
                .replace('_', "/")
                .replace(['=', '\r', '\n'], "");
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
    Ok(())
}

/// Keeps the last few patterns compiled.
pub fn compiler<T: 'static>(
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
