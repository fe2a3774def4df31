//! A script's errors, as its author should read them.

use mlua::{Error, Lua};

use crate::meter::OUT_OF_MEMORY;
use crate::text::printable;

const MAX_MESSAGE: usize = 500;

/// Adds the line that was running, which an interrupt's trace leaves out.
pub(crate) fn placed(lua: &Lua, error: Error) -> Error {
    let place = |frame: &mlua::debug::Debug<'_>| {
        Some(format!("{}:{}", frame.source().short_src?, frame.current_line()?))
    };
    let places = (0..).map_while(|level| lua.inspect_stack(level, place));
    let place = places.flatten().find(|place| !place.starts_with("prelude:"));
    place.map_or(error.clone(), |place| Error::runtime(format!("{place}: {}", describe(&error))))
}

/// Whether the error, or its cause, is that the machine is full.
pub fn is_out_of_memory(error: &Error) -> bool {
    match error {
        Error::CallbackError { cause, .. } => is_out_of_memory(cause),
        other => matches!(other, Error::MemoryError(_)),
    }
}

/// The error on one line, which begins with its place in the script.
pub fn describe(error: &Error) -> String {
    let (message, trace) = match error {
        _ if is_out_of_memory(error) => (OUT_OF_MEMORY.into(), String::new()),
        Error::CallbackError { cause, traceback } => (describe(cause), traceback.clone()),
        Error::RuntimeError(text) | Error::SyntaxError { message: text, .. } => {
            let (message, trace) = text.split_once("\nstack traceback:").unwrap_or((text, ""));
            (message.into(), trace.into())
        }
        other => (other.to_string(), String::new()),
    };
    let places = trace.lines().filter_map(|frame| frame.trim().split(": ").next());
    let is_the_scripts =
        |place: &&str| !place.starts_with("prelude:") && place.ends_with(|last: char| last.is_ascii_digit());
    let place = places.into_iter().find(is_the_scripts).filter(|place| !message.starts_with(place));
    let line = place.map_or(message.clone(), |place| format!("{place}: {message}"));
    printable(&line.chars().take(MAX_MESSAGE).collect::<String>())
}
