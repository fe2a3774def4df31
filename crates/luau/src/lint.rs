//! Mistakes that can be seen before a hook runs. Lua reads a misspelt name as `nil`, so a refusal that rests on one
//! would silently never happen.

use mlua::{Table, Value};

use crate::names::{Member, Names, Variable, VariableId};

pub(crate) const HOOKS: [&str; 2] = ["on_request", "on_response"];
/// How many assignments and calls a value is followed through.
const MAX_STEPS: usize = 8;

/// Picks the known name that a misspelt one was meant to be.
pub type Nearest = for<'a> fn(&str, &[&'a str]) -> Option<&'a str>;

/// What the gateway gives a script.
pub(crate) struct Provided<'a> {
    pub(crate) library: &'a Table,
    pub(crate) request: &'a Table,
    pub(crate) response: &'a Table,
    /// The globals, as the script's top level left them.
    pub(crate) defined: &'a Table,
}

/// One of the gateway's tables, and its name.
type Known<'a> = (&'a str, Table);

/// Each with its line, in order.
pub(crate) fn mistakes(source: &[u8], provided: &Provided<'_>, nearest: Nearest) -> Vec<(usize, String)> {
    let Some(names) = Names::read(source) else { return Vec::new() };
    let mut found: Vec<_> =
        names.variables.iter().filter_map(|variable| idle_hook(variable, nearest)).collect();
    if names.is_complete {
        let tables = tables_held(&names, provided);
        found.extend(
            names.variables.iter().filter_map(|variable| unknown_global(variable, &names, provided, nearest)),
        );
        found.extend(
            names.members.iter().filter_map(|each| wrong_member(each, tables[each.owner].as_ref()?, nearest)),
        );
    }
    found.sort();
    found.dedup();
    found
}

fn has(table: &Table, name: &str) -> bool {
    table.contains_key(name).unwrap_or(true)
}

fn keys(table: &Table) -> Vec<String> {
    table.pairs::<String, Value>().flatten().map(|(key, _)| key).collect()
}

fn guess<'a>(name: &str, known: impl IntoIterator<Item = &'a str>, nearest: Nearest) -> String {
    nearest(name, &Vec::from_iter(known)).map(|near| format!("; did you mean {near}?")).unwrap_or_default()
}

/// A function that is named like a hook, and that neither the gateway nor the script calls.
fn idle_hook(variable: &Variable<'_>, nearest: Nearest) -> Option<(usize, String)> {
    let Variable { name, is_global, functions, reads, .. } = variable;
    let line = functions.first().filter(|_| reads.is_empty())?.line;
    if HOOKS.contains(name) && *is_global {
        let again = functions.iter().filter(|function| function.is_unconditional).nth(1)?;
        return Some((again.line, format!("{name} is defined again, so the one on line {line} never runs")));
    } else if HOOKS.contains(name) {
        return Some((line, format!("{name} is local, so it never runs")));
    }
    let names_an_event = name
        .strip_prefix("on")
        .is_some_and(|rest| rest.starts_with(|next: char| next == '_' || next.is_uppercase()));
    (names_an_event || nearest(name, &HOOKS).is_some() || HOOKS.iter().any(|hook| name.ends_with(hook)))
        .then(|| (line, format!("{name} never runs, since the hooks are on_request and on_response")))
}

fn unknown_global(
    variable: &Variable<'_>,
    names: &Names<'_>,
    provided: &Provided<'_>,
    nearest: Nearest,
) -> Option<(usize, String)> {
    let Variable { name, is_global, values, reads, .. } = variable;
    let line = *reads.first().filter(|_| *is_global && values.is_empty() && !has(provided.defined, name))?;
    let library = keys(provided.library);
    let own = names.variables.iter().map(|other| other.name).filter(|other| other != name);
    let guess = guess(name, own.chain(library.iter().map(String::as_str)), nearest);
    Some((line, format!("{name} is not defined here{guess}")))
}

fn wrong_member(
    member: &Member<'_>,
    (owner, table): &Known<'_>,
    nearest: Nearest,
) -> Option<(usize, String)> {
    let Member { name, line, is_used_as_field, .. } = *member;
    if !has(table, name) {
        return Some((
            line,
            format!("{owner} has no {name}{}", guess(name, keys(table).iter().map(String::as_str), nearest)),
        ));
    }
    (is_used_as_field && ["request", "response"].contains(owner))
        .then(|| (line, format!("{name} is a method; write {owner}:{name}(…)")))
}

/// For each variable, the gateway's table that it always holds, if there is one.
fn tables_held<'s>(names: &Names<'s>, provided: &Provided<'_>) -> Vec<Option<Known<'s>>> {
    let mut held: Vec<Option<Known<'s>>> = vec![None; names.variables.len()];
    let is_never_set = |id: VariableId| names.variables[id].values.is_empty();
    for (id, variable) in names.variables.iter().enumerate().filter(|(_, variable)| variable.is_global) {
        if is_never_set(id) && variable.name != "_G" {
            held[id] = provided.library.get(variable.name).ok().map(|table| (variable.name, table));
        }
        let given = [("request", provided.request), ("response", provided.response)];
        let count = HOOKS.iter().position(|hook| *hook == variable.name).map_or(0, |hook| hook + 1);
        for function in &variable.functions {
            for (&parameter, &(name, table)) in function.parameters.iter().zip(&given[..count]) {
                held[parameter] = is_never_set(parameter).then(|| (name, table.clone()));
            }
        }
    }
    for _ in 0..MAX_STEPS {
        for (id, variable) in names.variables.iter().enumerate() {
            let mut values = variable.values.iter().map(|value| held[(*value)?].as_ref());
            let Some(first) = values.next().flatten() else { continue };
            if values.all(|other| other == Some(first)) {
                held[id] = Some(first.clone());
            }
        }
    }
    held
}
