//! A script's global variables.

use std::cell::RefCell;
use std::rc::Rc;

use mlua::{Function, Lua, Table, Value};

/// A global that a request sets is that request's alone, so that a forgotten `local` shows nobody another's token.
pub(crate) struct Globals {
    /// What the script's top level has defined.
    shared: Table,
    /// The metatable of the script's environment, which itself stays empty.
    redirection: Table,
    /// What the running request has set. For `nil` it holds itself, or the top level's value would show through.
    own: Rc<RefCell<Option<Table>>>,
    read_own: Function,
}

impl Globals {
    /// Moves what is in `environment` behind it.
    pub(crate) fn take_over(lua: &Lua, environment: &Table, library: Table) -> mlua::Result<Self> {
        let (shared, redirection, own) =
            (inheriting(lua, library)?, lua.create_table()?, Rc::<RefCell<Option<Table>>>::default());
        environment.for_each(|name: Value, value: Value| shared.raw_set(name, value))?;
        environment.clear()?;
        let (current, behind) = (own.clone(), shared.clone());
        let read_own = lua.create_function(move |_, (_, name): (Value, Value)| {
            let own = current.borrow().clone();
            match own.as_ref().map(|own| own.raw_get(&name)).transpose()? {
                None | Some(Value::Nil) => behind.get(name),
                Some(Value::Table(table)) if Some(&table) == own.as_ref() => Ok(Value::Nil),
                Some(value) => Ok(value),
            }
        })?;
        let (current, reading, redirecting) = (own.clone(), read_own.clone(), redirection.clone());
        let write_own = lua.create_function(move |lua, (_, name, value): (Value, Value, Value)| {
            let own = current.take().map_or_else(|| lua.create_table(), Ok)?;
            current.replace(Some(own.clone()));
            redirecting.raw_set("__index", &reading)?;
            own.raw_set(name, if value.is_nil() { Value::Table(own.clone()) } else { value })
        })?;
        redirection.raw_set("__newindex", write_own)?;
        redirection.raw_set("__index", &shared)?;
        redirection.raw_set("__metatable", false)?;
        environment.set_metatable(Some(redirection.clone()))?;
        environment.set_readonly(true);
        Ok(Self { shared, redirection, own, read_own })
    }

    pub(crate) fn shared(&self) -> &Table {
        &self.shared
    }

    pub(crate) fn enter(&self, own: Option<Table>) -> mlua::Result<()> {
        own.as_ref().map(|_| self.redirection.raw_set("__index", &self.read_own)).transpose()?;
        self.own.replace(own);
        Ok(())
    }

    pub(crate) fn leave(&self) -> mlua::Result<Option<Table>> {
        self.own.take().map(|own| self.redirection.raw_set("__index", &self.shared).map(|()| own)).transpose()
    }
}

pub(crate) fn inheriting(lua: &Lua, parent: Table) -> mlua::Result<Table> {
    let table = lua.create_table()?;
    table.set_metatable(Some(lua.create_table_from([("__index", parent)])?))?;
    Ok(table)
}
