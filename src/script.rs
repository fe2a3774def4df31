//! Filters written in Lua.

mod crypto;
mod fields;
mod globals;
mod json;
mod library;
mod lint;
mod message;
mod meter;
mod names;
mod outside;
mod turns;
mod vm;

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use async_trait::async_trait;

use self::outside::Outside;
use self::turns::{Progress, Turns};
use self::vm::{Hook, Interruption, Run, Vm};
use crate::filter::{Arguments, Filter, Next};
use crate::memo::Memo;
use crate::message::{Failure, Request, Response, Stop};
use crate::redis::Redis;
use crate::telemetry::log::Occasional;

pub(crate) struct Script {
    name: String,
    /// What its errors are said to be in.
    place: String,
    source: Vec<u8>,
    memo: Arc<Memo>,
    complaints: Occasional,
    overloads: Occasional,
}

/// A script as one route lists it.
pub(crate) struct ScriptFilter {
    pub(crate) script: Arc<Script>,
    pub(crate) arguments: Arguments,
    pub(crate) redis: Option<Arc<Redis>>,
}

/// What one worker keeps for a script.
struct Machine {
    script: Weak<Script>,
    turns: Rc<Turns>,
    current: RefCell<Option<Rc<Vm>>>,
    /// The one that `current` replaced, while requests still wait in it.
    retired: RefCell<std::rc::Weak<Vm>>,
}

thread_local! {
    /// A machine cannot leave its thread, so each worker makes its own when it first needs one.
    static MACHINES: RefCell<Vec<Rc<Machine>>> = RefCell::default();
}

/// Drops this worker's machines for scripts that a reload has replaced.
pub(crate) fn sweep() {
    MACHINES.with_borrow_mut(|machines| machines.retain(|machine| machine.script.strong_count() > 0));
}

impl Machine {
    /// Loads the script if need be, which counts as the request's use of its turn.
    fn vm(&self, script: &Script, request: &Request) -> mlua::Result<Rc<Vm>> {
        let is_usable = |vm: &Rc<Vm>| !vm.is_exhausted() || self.retired.borrow().strong_count() > 0;
        if let Some(vm) = self.current.borrow().clone().filter(is_usable) {
            return Ok(vm);
        }
        let began = meter::cpu_time();
        let loaded = Vm::new(script).map(Rc::new);
        self.turns.charge(request.client_ip(), meter::cpu_time().saturating_sub(began));
        let vm = loaded?;
        self.retired
            .replace(self.current.replace(Some(vm.clone())).as_ref().map(Rc::downgrade).unwrap_or_default());
        Ok(vm)
    }
}

impl Script {
    /// Runs its top level once, on trial, and looks for mistakes in the rest. Each error names its line.
    pub(crate) fn new(
        name: &str,
        place: String,
        source: Vec<u8>,
        memo: Arc<Memo>,
    ) -> Result<Self, Vec<String>> {
        let (complaints, overloads) = (Occasional::new(), Occasional::new());
        let script = Self { name: name.into(), place, source, memo, complaints, overloads };
        let vm = Vm::new(&script).map_err(|error| vec![vm::describe(&error)])?;
        let mistakes = lint::mistakes(&script.source, &vm.provided());
        if mistakes.is_empty() {
            return Ok(script);
        }
        Err(mistakes.iter().map(|(line, what)| format!("{}:{line}: {what}", script.place)).collect())
    }

    pub(crate) fn source(&self) -> &[u8] {
        &self.source
    }

    fn machine(self: &Arc<Self>) -> Rc<Machine> {
        MACHINES.with_borrow_mut(|machines| {
            let known = machines.iter().find(|machine| machine.script.as_ptr() == Arc::as_ptr(self)).cloned();
            known.unwrap_or_else(|| {
                let (turns, (current, retired)) = (Rc::new(Turns::new()), Default::default());
                let machine = Rc::new(Machine { script: Arc::downgrade(self), turns, current, retired });
                machines.push(machine.clone());
                machine
            })
        })
    }

    fn refuse_for_lack_of_time(&self) -> Stop {
        if self.overloads.is_due() {
            tracing::warn!(
                "the script {} needs more time than its worker has, so requests get 503",
                self.name
            );
        }
        Failure::Overloaded.into()
    }

    /// A failed script lets nobody in.
    fn fail(&self, error: &mlua::Error, next: Next<'_>) -> Stop {
        let complaint = || {
            format!(
                "the script {} failed on the route {}: {}",
                self.name,
                next.route_id(),
                vm::describe(error)
            )
        };
        if !next.is_live() {
            next.note(complaint());
        } else if self.complaints.is_due() {
            tracing::error!("{}", complaint());
        }
        Failure::Script.into()
    }
}

impl ScriptFilter {
    fn conclude(&self, outcome: Result<(), Interruption>, next: Next<'_>) -> Result<(), Stop> {
        let name = &self.script.name;
        match outcome {
            Ok(()) => Ok(()),
            Err(Interruption::Error(error)) => Err(self.script.fail(&error, next)),
            Err(Interruption::Stop(stop)) => Err(stop),
            Err(Interruption::NoTurn) => Err(self.script.refuse_for_lack_of_time()),
            Err(Interruption::WouldCall(what)) => {
                next.note(format!(
                    "the script {name} would now call {what}; the rest of it is left out here"
                ));
                Ok(())
            }
        }
    }
}

#[async_trait(?Send)]
impl Filter for ScriptFilter {
    async fn filter(&self, request: &mut Request, next: Next<'_>) -> Result<Response, Stop> {
        let machine = self.script.machine();
        if next.is_live() && machine.turns.wait(request, Progress::New).await.is_err() {
            return Err(self.script.refuse_for_lack_of_time());
        }
        let vm = machine.vm(&self.script, request).map_err(|error| self.script.fail(&error, next))?;
        let outside = Outside { next, redis: self.redis.as_deref() };
        let mut run = Run::new(&vm, &machine.turns, &self.arguments, outside);
        self.conclude(run.call(Hook::Request, request, &mut None).await, next)?;
        if !vm.has(Hook::Response) {
            drop(run);
            drop((vm, machine));
            return next.run(request).await;
        }
        let mut response = Some(next.run(request).await?);
        self.conclude(run.call(Hook::Response, request, &mut response).await, next)?;
        Ok(response.unwrap_or_default())
    }
}
