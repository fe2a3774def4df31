//! Keeping the route table in step with files, Nacos and Eureka.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use tollgate_config::{Problem, Severity};
use tollgate_discovery::{DocumentSettings, Documents, Registry, RegistrySettings};

use super::files::Files;
use super::{Awaited, Error};
use crate::compile::{Blueprint, Compiled, Fleet, Purpose, Report, Settings};
use crate::process::Process;
use crate::route::Table;

/// How long a table waits for a registry's first word on its services.
const FIRST_ANSWER: Duration = Duration::from_secs(3);

pub(super) struct Reloader {
    /// Those that the process started with.
    pub(super) settings: Settings,
    sources: Followed,
    /// Already logged, and so not repeated at each reload.
    warnings: Vec<Problem>,
}

struct Followed {
    blueprint: Arc<Blueprint>,
    fleet: Fleet,
    files: Files,
    documents: (DocumentSettings, Documents),
    registry: (RegistrySettings, Registry),
    /// Whether the routes depend on which services exist.
    locates: bool,
}

impl Followed {
    async fn compile(&self) -> Result<Compiled, Error> {
        let (blueprint, fleet) = (self.blueprint.clone(), self.fleet.clone());
        let compiling = tokio::task::spawn_blocking(move || blueprint.compile(&fleet, Purpose::Serve));
        compiling.await.map_err(Error::while_doing("read the configuration"))
    }

    /// Compiles, and starts to follow whatever the result names.
    async fn refresh(&mut self) -> Result<Compiled, Error> {
        let mut compiled = self.compile().await?;
        if compiled.inputs.documents != self.documents.0 {
            let settings = compiled.inputs.documents.clone();
            let mut documents = Documents::follow(&settings);
            let current = documents.current().await;
            if current.is_none() && settings.is_required() {
                let what = format!("read {} from Nacos", settings.names().join(", "));
                return Err(Error::while_doing(what)(
                    "it does not answer; write optional:nacos: to start without it",
                ));
            }
            self.fleet.documents = current.unwrap_or_default();
            compiled = self.compile().await?;
            // Documents may have changed the keys that name them, which must not start this over.
            self.documents = (compiled.inputs.documents.clone(), documents);
        }
        self.files.follow(&compiled.inputs.files, !compiled.report.has_errors());
        if compiled.report.has_errors() {
            return Err(Error::of_report(&compiled.report));
        }
        if compiled.inputs.registry != self.registry.0 {
            self.registry = (compiled.inputs.registry.clone(), Registry::follow(&compiled.inputs.registry));
        }
        self.locates = compiled.inputs.wanted.all;
        let _ = timeout(FIRST_ANSWER, self.registry.1.want(compiled.inputs.wanted.clone())).await;
        if self.update_services(&compiled.table) {
            compiled = self.compile().await?;
        }
        if compiled.report.has_errors() { Err(Error::of_report(&compiled.report)) } else { Ok(compiled) }
    }

    /// Whether the routes are outdated by it.
    fn update_services(&mut self, table: &Table) -> bool {
        let before = std::mem::replace(&mut self.fleet.services, self.registry.1.catalog());
        table.services.iter().for_each(|service| service.follow(&self.fleet.services));
        self.locates && before.services().ne(self.fleet.services.services())
    }
}

impl Reloader {
    pub(super) async fn load(blueprint: Blueprint) -> Result<(Self, Table), Error> {
        let (documents, registry) = (DocumentSettings::default(), RegistrySettings::default());
        let mut sources = Followed {
            blueprint: Arc::new(blueprint),
            fleet: Fleet::default(),
            files: Files::default(),
            documents: (documents.clone(), Documents::follow(&documents)),
            registry: (registry.clone(), Registry::follow(&registry)),
            locates: false,
        };
        let Compiled { table, settings, report, .. } = sources.refresh().await?;
        let mut reloader = Self { settings, sources, warnings: Vec::new() };
        reloader.log_warnings(report);
        Ok((reloader, table))
    }

    /// Never returns.
    pub(super) async fn follow(&mut self, process: &Process, hang_up: &mut Awaited) {
        loop {
            let sources = &mut self.sources;
            let cause = tokio::select! {
                () = sources.files.changed() => Cause::File,
                () = hang_up.comes() => Cause::Signal,
                () = sources.documents.1.changed() => Cause::Nacos,
                () = sources.registry.1.changed() => Cause::Services,
            };
            let is_outdated = match cause {
                Cause::Services => sources.update_services(&process.table.load_full()),
                Cause::Nacos => {
                    let documents =
                        sources.documents.1.current().await.filter(|now| *now != sources.fleet.documents);
                    documents.map(|documents| sources.fleet.documents = documents).is_some()
                }
                Cause::File | Cause::Signal => true,
            };
            if is_outdated && let Err(error) = self.reload(process, cause).await {
                process.reloads.record(false);
                tracing::error!("the running configuration stays, since the new one has problems:\n{error}");
            }
        }
    }

    async fn reload(&mut self, process: &Process, cause: Cause) -> Result<(), Error> {
        let Compiled { table, settings, report, .. } = self.sources.refresh().await?;
        let routes = table.routes.all.len();
        // A file that is being written, or a deleted document, is valid and has no routes.
        if routes == 0
            && matches!(cause, Cause::File | Cause::Nacos)
            && !process.table.load().routes.all.is_empty()
        {
            return Err(Error::while_doing("drop every route")("send SIGHUP if that is meant"));
        }
        process.table.store(Arc::new(table));
        process.store.forget_refusals();
        process.reloads.record(true);
        self.log_warnings(report);
        for name in self.settings.differences(&settings) {
            tracing::warn!("{name} has changed, which takes effect only at a restart");
        }
        tracing::info!("reloaded after {}; routes: {routes}", cause.describe());
        Ok(())
    }

    fn log_warnings(&mut self, report: Report) {
        let is_new =
            |problem: &&Problem| problem.severity == Severity::Warning && !self.warnings.contains(problem);
        for warning in report.problems.iter().filter(is_new) {
            tracing::warn!("{}", warning.to_string().trim_start_matches("warning: "));
        }
        self.warnings = report.problems;
    }
}

#[derive(Clone, Copy)]
enum Cause {
    File,
    Signal,
    Nacos,
    Services,
}

impl Cause {
    fn describe(self) -> &'static str {
        match self {
            Self::File => "a file changed",
            Self::Signal => "SIGHUP",
            Self::Nacos => "a change in Nacos",
            Self::Services => "a service came or went",
        }
    }
}
