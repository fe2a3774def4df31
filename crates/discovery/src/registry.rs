//! Following the instances of services, in whichever registries are configured.

use std::collections::BTreeSet;
use std::fmt;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tollgate_config::Node;

use crate::catalog::Catalog;
use crate::consul::Consul;
use crate::eureka::Eureka;
use crate::keys::flag;
use crate::nacos::Naming;
use crate::{followers, foreign};

/// Which registries a configuration names.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct RegistrySettings {
    nacos: Option<Naming>,
    eureka: Option<Eureka>,
    consul: Option<Consul>,
}

impl RegistrySettings {
    /// Reads `spring.cloud.nacos`, `eureka.client` and `spring.cloud.consul`, and reports their problems.
    ///
    /// `needed` says that some service is listed nowhere else, which makes a registry that cannot be followed
    /// an error in place of a warning.
    pub fn read(root: &Node<'_>, needed: bool) -> Self {
        if flag(root, "spring.cloud.discovery.enabled") == Some(false) {
            return Self::default();
        }
        let settings =
            Self { nacos: Naming::read(root), eureka: Eureka::read(root), consul: Consul::read(root) };
        foreign::report_registries(root, needed && settings.is_empty());
        settings
    }

    /// Whether there is no registry to follow.
    pub fn is_empty(&self) -> bool {
        self.nacos.is_none() && self.eureka.is_none() && self.consul.is_none()
    }
}

/// Names the registries, without their credentials.
impl fmt::Display for RegistrySettings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = [
            self.nacos.as_ref().map(ToString::to_string),
            self.eureka.as_ref().map(ToString::to_string),
            self.consul.as_ref().map(ToString::to_string),
        ];
        let all = names.into_iter().flatten().reduce(|all, one| format!("{all} and {one}"));
        f.write_str(all.as_deref().unwrap_or("no registry"))
    }
}

/// The services to follow.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Wanted {
    /// Those known by name, whether or not they are registered yet.
    pub names: BTreeSet<String>,
    /// Also every other that the registry lists.
    pub all: bool,
}

/// One registry's side of a [`Registry`].
pub(crate) struct Feed {
    pub(crate) catalog: watch::Sender<Catalog>,
    pub(crate) wanted: watch::Receiver<Wanted>,
    pub(crate) progress: watch::Sender<Progress>,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Progress {
    Starting,
    Answered(Wanted),
    /// Waiting would bring nothing more: the registry is down, or it sends every service anyway.
    Idle,
}

/// Follows services until it is dropped.
#[derive(Debug)]
pub struct Registry {
    catalog: watch::Receiver<Catalog>,
    wanted: watch::Sender<Wanted>,
    progress: Vec<watch::Receiver<Progress>>,
    tasks: JoinSet<()>,
}

impl Registry {
    /// Starts on the current Tokio runtime. With no registry in `settings`, it starts nothing.
    pub fn follow(settings: &RegistrySettings) -> Self {
        let (catalog, wanted) = (watch::Sender::default(), watch::Sender::default());
        let (mut progress, mut tasks) = (Vec::new(), JoinSet::new());
        let mut feed = || {
            let (sender, receiver) = watch::channel(Progress::Starting);
            progress.push(receiver);
            Feed { catalog: catalog.clone(), wanted: wanted.subscribe(), progress: sender }
        };
        if let Some(nacos) = &settings.nacos {
            tasks.spawn(nacos.clone().follow(feed()));
        }
        if let Some(eureka) = &settings.eureka {
            tasks.spawn(eureka.clone().follow(feed()));
        }
        if let Some(consul) = &settings.consul {
            tasks.spawn(consul.clone().follow(feed()));
        }
        Self { catalog: catalog.subscribe(), wanted, progress, tasks }
    }

    /// Follows these services from now on. It returns once each registry has answered for them or failed;
    /// a caller that stops waiting sooner loses nothing.
    pub async fn want(&mut self, wanted: Wanted) {
        self.wanted.send_if_modified(|current| std::mem::replace(current, wanted.clone()) != wanted);
        let done = [Progress::Idle, Progress::Answered(wanted)];
        for progress in &mut self.progress {
            let _ = progress.wait_for(|progress| done.contains(progress)).await;
        }
    }

    /// What is known now.
    pub fn catalog(&mut self) -> Catalog {
        self.catalog.borrow_and_update().clone()
    }

    /// Waits until the catalog differs from the one last taken.
    pub async fn changed(&mut self) {
        followers::changed(&mut self.catalog, &mut self.tasks).await;
    }
}
