//! Between JSON and Lua's values.

use std::cell::Cell;
use std::fmt;
use std::rc::Rc;

use mlua::{
    Error, Lua, LuaSerdeExt, MetaMethod, Result, Table, UserData, UserDataMethods, UserDataRef, Value,
};
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Number, Value as Json};

use crate::meter::{Meter, meter_of};
use crate::text::{LongNumber, Text};

/// Lua's numbers are exact up to here.
const MAX_EXACT: u64 = 1 << 53;
const MAX_DEPTH: usize = 128;
/// A table may hold another many times over, so a small one can be huge as JSON.
const MAX_SIZE: usize = 16 << 20;
const VALUE_SIZE: usize = 64;

impl UserData for LongNumber {
    fn add_methods<M: UserDataMethods<Self>>(methods: &mut M) {
        methods.add_meta_method(MetaMethod::ToString, |_, own, ()| Ok(own.0.to_string()));
        methods.add_meta_method(MetaMethod::Eq, |_, own, other: UserDataRef<Self>| Ok(own.0 == other.0));
        methods.add_meta_function(MetaMethod::Concat, |lua, (left, right): (Text, Text)| {
            lua.create_string([left.0, right.0].concat())
        });
    }
}

/// Reads JSON text as a Lua value.
pub fn decode(lua: &Lua, text: &[u8]) -> Result<Value> {
    let mut reader = serde_json::Deserializer::from_slice(text);
    let value = to_lua(lua, &mut reader)?;
    reader.end().map(|()| value).map_err(not_json)
}

/// Builds Lua's values as it reads, so that the script's bounds on time and memory hold throughout.
pub fn to_lua<'d>(lua: &Lua, json: impl Deserializer<'d>) -> Result<Value> {
    let decoder = Decoder { lua, meter: meter_of(lua)?, failure: Cell::new(None) };
    (&decoder).deserialize(json).map_err(|why| decoder.failure.take().unwrap_or_else(|| not_json(why)))
}

fn not_json(why: impl fmt::Display) -> Error {
    Error::runtime(format!("this is not JSON: {why}"))
}

struct Decoder<'l> {
    lua: &'l Lua,
    meter: Rc<Meter>,
    /// Lua's own error, which serde cannot carry.
    failure: Cell<Option<Error>>,
}

type Decoded<E> = std::result::Result<Value, E>;

impl Decoder<'_> {
    fn check<T, E: de::Error>(&self, outcome: Result<T>) -> std::result::Result<T, E> {
        self.meter.step().and(outcome).map_err(|error| {
            self.failure.set(Some(error));
            E::custom("")
        })
    }

    fn whole<E: de::Error>(&self, number: Number, size: u64) -> Decoded<E> {
        match number.as_f64().filter(|_| size <= MAX_EXACT) {
            Some(exact) => Ok(Value::Number(exact)),
            None => self.check(self.lua.create_userdata(LongNumber(number))).map(Value::UserData),
        }
    }
}

impl<'d> DeserializeSeed<'d> for &Decoder<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'d>>(self, json: D) -> Decoded<D::Error> {
        json.deserialize_any(self)
    }
}

impl<'d> Visitor<'d> for &Decoder<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Decoded<E> {
        Ok(Value::NULL)
    }

    fn visit_bool<E>(self, flag: bool) -> Decoded<E> {
        Ok(Value::Boolean(flag))
    }

    fn visit_f64<E>(self, number: f64) -> Decoded<E> {
        Ok(Value::Number(number))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Decoded<E> {
        self.whole(number.into(), number.unsigned_abs())
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Decoded<E> {
        self.whole(number.into(), number)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Decoded<E> {
        self.check(self.lua.create_string(text)).map(Value::String)
    }

    fn visit_seq<A: SeqAccess<'d>>(self, mut items: A) -> Decoded<A::Error> {
        let list = self.check(self.lua.create_table().and_then(|list| as_array(self.lua, list)))?;
        while let Some(item) = items.next_element_seed(self)? {
            self.check(list.raw_push(item))?;
        }
        Ok(Value::Table(list))
    }

    fn visit_map<A: MapAccess<'d>>(self, mut members: A) -> Decoded<A::Error> {
        let table = self.check(self.lua.create_table())?;
        while let Some((name, member)) = members.next_entry_seed(self, self)? {
            self.check(table.raw_set(name, member))?;
        }
        Ok(Value::Table(table))
    }
}

/// Marks a table, so that it is a list even when it is empty.
pub(crate) fn as_array(lua: &Lua, table: Table) -> Result<Table> {
    table.set_metatable(Some(lua.array_metatable()))?;
    Ok(table)
}

/// Writes a Lua value as JSON text, with each object's members in order of name.
pub fn encode(lua: &Lua, value: Value) -> Result<String> {
    Ok(Encoder { array: lua.array_metatable(), room: MAX_SIZE, meter: meter_of(lua)? }
        .convert(value, 0)?
        .to_string())
}

struct Encoder {
    array: Table,
    room: usize,
    meter: Rc<Meter>,
}

impl Encoder {
    fn convert(&mut self, value: Value, depth: usize) -> Result<Json> {
        self.meter.step()?;
        let size = VALUE_SIZE + if let Value::String(text) = &value { text.as_bytes().len() } else { 0 };
        let room = self.room.checked_sub(size).filter(|_| depth <= MAX_DEPTH);
        self.room = room.ok_or_else(|| Error::runtime("the value is too large or too deep for JSON"))?;
        Ok(match value {
            Value::Boolean(flag) => flag.into(),
            Value::Integer(number) => number.into(),
            Value::Number(number) => Number::from_f64(number)
                .ok_or_else(|| Error::runtime("JSON has no infinity and no NaN"))?
                .into(),
            Value::String(text) => text.to_string_lossy().into(),
            Value::UserData(number) => number.borrow::<LongNumber>()?.0.clone().into(),
            Value::Table(list) if list.raw_len() > 0 || list.metatable().as_ref() == Some(&self.array) => (1
                ..=list.raw_len())
                .map(|position| self.convert(list.raw_get(position)?, depth + 1))
                .collect::<Result<_>>()?,
            Value::Table(table) => {
                let mut members = Map::new();
                table.for_each(|Text(name), member: Value| {
                    self.room = self.room.saturating_sub(name.len());
                    members.insert(String::from_utf8_lossy(&name).into(), self.convert(member, depth + 1)?);
                    Ok(())
                })?;
                members.sort_keys();
                members.into()
            }
            nothing if nothing.is_nil() || nothing.is_null() => Json::Null,
            other => return Err(Error::runtime(format!("JSON has no {}", other.type_name()))),
        })
    }
}
