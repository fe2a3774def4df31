//! A contender, running.

use std::rc::Rc;

use crate::{
    Result,
    contender::{Contender, Limit, Variant},
    http,
    launch::{self, Wiring},
    process::{Process, free_ports},
    redis::Redis,
    rig::Rig,
};

pub(crate) struct Gateway {
    pub(crate) contender: Contender,
    pub(crate) port: u16,
    pub(crate) admin_port: u16,
    pub(crate) process: Process,
    pub(crate) redis: Option<Rc<Redis>>,
}

impl Gateway {
    /// Starts a contender, with a Redis to itself if it needs one: no other's work is then charged to it.
    pub(crate) fn start(rig: &Rig, contender: Contender, limit: Limit) -> Result<Self> {
        let mut gateway = Self::hold(rig, contender, limit, Self::redis_for(rig, contender)?)?;
        gateway.release()?;
        Ok(gateway)
    }

    pub(crate) fn redis_for(rig: &Rig, contender: Contender) -> Result<Option<Rc<Redis>>> {
        let is_cluster = matches!(contender, Contender::Tollgate(_, Variant::Cluster));
        let start = if is_cluster { Redis::start_cluster } else { Redis::start };
        contender.uses_redis().then(|| start(rig).map(Rc::new)).transpose()
    }

    /// Prepares a contender, which does not run until [`Self::release`].
    pub(crate) fn hold(
        rig: &Rig,
        contender: Contender,
        limit: Limit,
        redis: Option<Rc<Redis>>,
    ) -> Result<Self> {
        let [port, admin_port] = free_ports()?;
        let redis_port = redis.as_ref().map(|redis| redis.port);
        let wiring = Wiring { port, admin_port, upstream_port: rig.upstream_port, redis_port, limit };
        let core = contender.is_pinned().then_some(rig.cores.gateway);
        let process = Process::hold(launch::gateway(contender, &wiring, &rig.options)?, core)?;
        Ok(Self { contender, port, admin_port, process, redis })
    }

    /// Lets the contender run, and returns at its first 200.
    pub(crate) fn release(&mut self) -> Result<()> {
        let (port, contender) = (self.port, self.contender);
        self.process.release();
        self.process
            .wait_until(|| http::get(port, http::PATH, "ready").is_ok_and(|reply| reply.status == 200))
            .map_err(|error| format!("{contender}: {error}").into())
    }

    /// Adds the contender's name and its last output to a failure.
    pub(crate) fn blame<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| format!("{}: {error}{}", self.contender, self.process.log_tail()).into())
    }
}
