//! One script's Lua machine on one worker, and a request's way through it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use mlua::chunk::ChunkMode;
use mlua::{
    Error, Function, IntoLuaMulti, Lua, LuaOptions, MultiValue, Nil, StdLib, Table, Thread, Value, VmState,
};
use tokio::time::{Instant, timeout_at};

use super::globals::{Globals, inheriting};
use super::lint::{HOOKS, Provided};
use super::message::{self, Current};
use super::meter::{MAX_MEMORY, Meter, OUT_OF_MEMORY, Use, cpu_time};
use super::outside::Outside;
use super::turns::{Progress, Turns};
use super::{Script, library};
use crate::filter::Arguments;
use crate::message::{Request, Response, Stop};

const MAX_WAITS: usize = 100;
const MAX_WAIT: Duration = Duration::from_secs(30);
const MAX_MESSAGE: usize = 500;
/// They reach files, other functions' variables, or round the bounds.
const REMOVED: [&str; 7] =
    ["require", "loadstring", "getfenv", "setfenv", "newproxy", "collectgarbage", "coroutine"];

#[derive(Clone, Copy)]
pub(super) enum Hook {
    Request,
    Response,
}

/// Why a call did not simply return.
pub(super) enum Interruption {
    Error(Error),
    Stop(Stop),
    /// It waited too long for its turn on the worker.
    NoTurn,
    /// A dry run has come to an outside call.
    WouldCall(String),
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

pub(super) struct Vm {
    hooks: [Option<Function>; 2],
    request: Table,
    response: Table,
    library: Table,
    globals: Globals,
    current: Rc<RefCell<Current>>,
    meter: Rc<Meter>,
    spare_thread: Cell<Option<Thread>>,
    is_exhausted: Cell<bool>,
    lua: Lua,
}

impl Vm {
    pub(super) fn new(script: &Script) -> mlua::Result<Self> {
        let libraries =
            StdLib::STRING | StdLib::TABLE | StdLib::MATH | StdLib::UTF8 | StdLib::BIT | StdLib::OS;
        let lua = Lua::new_with(libraries | StdLib::COROUTINE, LuaOptions::new())?;
        let (meter, current, library) =
            (Rc::new(Meter::new()), Rc::new(RefCell::new(Current::new()?)), lua.globals());
        let (request, response) = message::objects(&lua, &current, &meter)?;
        lua.set_app_data(meter.clone());
        library::install(&lua, script)?;
        let shared = meter.clone();
        let rethrow_if_fatal = lua.create_function(move |lua, error: Value| {
            match &error {
                Value::String(text) if *text == "not enough memory" => shared.pass(OUT_OF_MEMORY),
                Value::Error(error) if is_out_of_memory(error) => shared.pass(OUT_OF_MEMORY),
                _ => {}
            }
            shared.check()?;
            if let Value::Error(error) = error { lua.pack(describe(&error)) } else { Ok(error) }
        })?;
        lua.load(include_str!("prelude.lua"))
            .set_name("=prelude")
            .call::<()>((&request, rethrow_if_fatal))?;
        REMOVED.iter().try_for_each(|&name| library.raw_set(name, Nil))?;
        [&request, &response].iter().for_each(|object| object.set_readonly(true));
        lua.sandbox(true)?;
        lua.set_memory_limit(MAX_MEMORY)?;
        let shared = meter.clone();
        lua.set_interrupt(move |lua| {
            shared.step().map(|()| VmState::Continue).map_err(|error| placed(lua, error))
        });

        let environment = inheriting(&lua, library.clone())?;
        environment.raw_set("_G", &environment)?;
        let chunk = lua.load(&script.source).set_name(format!("={}", script.place)).set_mode(ChunkMode::Text);
        let top_level = chunk.set_environment(environment.clone()).into_function()?;
        meter.start(Use::default());
        top_level.call::<()>(())?;
        let hooks: [Option<Function>; 2] = [environment.raw_get(HOOKS[0])?, environment.raw_get(HOOKS[1])?];
        if hooks.iter().all(Option::is_none) {
            return Err(Error::runtime("it defines neither on_request nor on_response as a global function"));
        }
        let (globals, (spare_thread, is_exhausted)) =
            (Globals::take_over(&lua, &environment, library.clone())?, Default::default());
        Ok(Self {
            hooks,
            request,
            response,
            library,
            globals,
            current,
            meter,
            spare_thread,
            is_exhausted,
            lua,
        })
    }

    pub(super) fn provided(&self) -> Provided<'_> {
        let Self { library, request, response, globals, .. } = self;
        Provided { library, request, response, defined: globals.shared() }
    }

    pub(super) fn has(&self, hook: Hook) -> bool {
        self.hooks[hook as usize].is_some()
    }

    /// Whether its memory has run out and stayed full. The script may have kept it, so a new one must take over.
    pub(super) fn is_exhausted(&self) -> bool {
        self.is_exhausted.get()
    }
}

/// One request's calls of a script.
pub(super) struct Run<'a> {
    vm: &'a Vm,
    turns: &'a Rc<Turns>,
    arguments: &'a Arguments,
    outside: Outside<'a>,
    globals: Option<Table>,
    used: Use,
}

impl<'a> Run<'a> {
    pub(super) fn new(
        vm: &'a Vm,
        turns: &'a Rc<Turns>,
        arguments: &'a Arguments,
        outside: Outside<'a>,
    ) -> Self {
        Self { vm, turns, arguments, outside, globals: None, used: Use::default() }
    }

    /// The hook for requests runs in a turn that the caller has waited for.
    pub(super) async fn call(
        &mut self,
        hook: Hook,
        request: &mut Request,
        response: &mut Option<Response>,
    ) -> Result<(), Interruption> {
        let vm = self.vm;
        let outcome = self.run_to_end(hook, request, response).await;
        if matches!(&outcome, Err(Interruption::Error(error)) if is_out_of_memory(error)) {
            let began = cpu_time();
            vm.is_exhausted.set(vm.lua.gc_collect().is_err() || vm.lua.used_memory() > MAX_MEMORY / 2);
            self.turns.charge(request.client_ip(), cpu_time().saturating_sub(began));
        }
        outcome
    }

    async fn run_to_end(
        &mut self,
        hook: Hook,
        request: &mut Request,
        response: &mut Option<Response>,
    ) -> Result<(), Interruption> {
        let (vm, lua) = (self.vm, &self.vm.lua);
        let Some(function) = vm.hooks[hook as usize].clone() else { return Ok(()) };
        if matches!(hook, Hook::Response) {
            self.wait_for_turn(request).await?;
        }
        let thread = match vm.spare_thread.take() {
            Some(thread) => thread.reset(function).map(|()| thread)?,
            None => lua.create_thread(function)?,
        };
        let arguments = message::arguments(lua, self.arguments)?;
        let mut input = match hook {
            Hook::Request => (&vm.request, arguments).into_lua_multi(lua)?,
            Hook::Response => (&vm.request, &vm.response, arguments).into_lua_multi(lua)?,
        };
        let mut deadline = None;
        self.used = Use::default();
        for _ in 0..=MAX_WAITS {
            let mut output = self.resume(&thread, input, request, response)?;
            if !thread.is_resumable() {
                vm.spare_thread.set(Some(thread));
                let answer = message::answer(output.pop_front().unwrap_or_default(), request)?;
                return answer.map_or(Ok(()), |stop| Err(Interruption::Stop(stop)));
            }
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + MAX_WAIT);
            let waited = Box::pin(timeout_at(deadline, self.outside.call(lua, output, request))).await;
            input = match waited.map_err(|_| Error::runtime("it waited for more than 30 s"))? {
                Ok(value) => (true, value).into_lua_multi(lua)?,
                Err(Interruption::Error(error)) if !is_out_of_memory(&error) => {
                    (false, describe(&error)).into_lua_multi(lua)?
                }
                Err(other) => return Err(other),
            };
            self.wait_for_turn(request).await?;
        }
        Err(Error::runtime("it made more than 100 outside calls").into())
    }

    async fn wait_for_turn(&self, request: &Request) -> Result<(), Interruption> {
        if self.outside.next.is_live() {
            self.turns.wait(request, Progress::Begun).await.map_err(|_| Interruption::NoTurn)?;
        }
        Ok(())
    }

    /// The messages are lent to the machine only while the script runs, so one set of objects serves all requests.
    fn resume(
        &mut self,
        thread: &Thread,
        input: MultiValue,
        request: &mut Request,
        response: &mut Option<Response>,
    ) -> mlua::Result<MultiValue> {
        let Vm { globals, current, meter, .. } = self.vm;
        globals.enter(self.globals.take())?;
        current.borrow_mut().swap(request, response, self.outside.next.route_id());
        meter.start(self.used);
        let output = thread.resume(input);
        let before = std::mem::replace(&mut self.used, meter.stop());
        current.borrow_mut().swap(request, response, "");
        self.turns.charge(request.client_ip(), self.used.cpu.saturating_sub(before.cpu));
        self.globals = globals.leave()?;
        match (meter.passed(), output) {
            (Some(OUT_OF_MEMORY), _) => Err(Error::MemoryError(String::new())),
            (Some(bound), Ok(_)) => Err(Error::runtime(bound)),
            (_, output) => output,
        }
    }
}

/// An interrupt's trace leaves out the line that was running.
fn placed(lua: &Lua, error: Error) -> Error {
    let place = |frame: &mlua::debug::Debug<'_>| {
        Some(format!("{}:{}", frame.source().short_src?, frame.current_line()?))
    };
    let places = (0..).map_while(|level| lua.inspect_stack(level, place));
    let place = places.flatten().find(|place| !place.starts_with("prelude:"));
    place.map_or(error.clone(), |place| Error::runtime(format!("{place}: {}", describe(&error))))
}

fn is_out_of_memory(error: &Error) -> bool {
    match error {
        Error::CallbackError { cause, .. } => is_out_of_memory(cause),
        other => matches!(other, Error::MemoryError(_)),
    }
}

/// One line that begins with the script's own.
pub(super) fn describe(error: &Error) -> String {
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
    library::printable(&line.chars().take(MAX_MESSAGE).collect::<String>())
}
