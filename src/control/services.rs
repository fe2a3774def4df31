//! The instances that the registries know of.

use std::time::Duration;

use tokio::time::timeout;
use tollgate_discovery::{Catalog, Registry, RegistrySettings, Wanted};

/// How long a table waits for a registry's first word on its services.
const FIRST_ANSWER: Duration = Duration::from_secs(3);

pub(super) struct ServiceWatch {
    settings: RegistrySettings,
    registry: Registry,
    wanted: Wanted,
    /// This follower has said nothing yet, so it cannot tell a restarted, empty server from a true answer.
    is_unproven: bool,
}

impl ServiceWatch {
    pub(super) fn new() -> Self {
        let settings = RegistrySettings::default();
        Self {
            registry: Registry::follow(&settings),
            settings,
            wanted: Wanted::default(),
            is_unproven: false,
        }
    }

    /// What is known of the wanted services, unless no registry has said anything yet.
    pub(super) async fn follow(&mut self, settings: &RegistrySettings, wanted: &Wanted) -> Option<Catalog> {
        if *settings != self.settings {
            (self.registry, self.settings) = (Registry::follow(settings), settings.clone());
            self.is_unproven = true;
        }
        self.wanted = wanted.clone();
        let _ = timeout(FIRST_ANSWER, self.registry.want(wanted.clone())).await;
        let catalog = self.registry.catalog();
        self.is_unproven &= !settings.is_empty() && catalog == Catalog::default();
        (!self.is_unproven).then_some(catalog)
    }

    pub(super) fn followed(&self) -> (RegistrySettings, Wanted) {
        (self.settings.clone(), self.wanted.clone())
    }

    pub(super) async fn changed(&mut self) -> Catalog {
        loop {
            self.registry.changed().await;
            let catalog = self.registry.catalog();
            self.is_unproven &= catalog.services().next().is_none();
            if !self.is_unproven {
                return catalog;
            }
        }
    }

    /// A located route comes from a service's name and its first instance's metadata.
    pub(super) fn outdates_routes(&self, before: &Catalog, after: &Catalog) -> bool {
        let metadata =
            |catalog: &Catalog, name| catalog.instances(name).first().map(|one| one.metadata.clone());
        self.wanted.all
            && (before.services().ne(after.services())
                || after.services().any(|name| metadata(before, name) != metadata(after, name)))
    }
}
