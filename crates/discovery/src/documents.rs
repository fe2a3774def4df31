//! Following configuration that is held in Nacos or a Config Server.

mod settings;

use std::sync::Arc;

use futures_util::future::select_all;
pub use settings::DocumentSettings;
pub(crate) use settings::Location;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;

use crate::config_server::ConfigServer;
use crate::nacos::Cluster;
use crate::{followers, nacos};

/// How a document is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Settings in YAML, or in JSON.
    Yaml,
    /// Settings in a Java properties file.
    Properties,
    /// A JSON array of route definitions, or of rules if the document has a [`Document::sentinel_source`].
    Routes,
}

/// One document as it was last published.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Document {
    /// `nacos:GROUP/DATA-ID`, or `configserver:APPLICATION/PROFILES`.
    pub name: String,
    /// How it is written.
    pub format: Format,
    /// Empty if it does not exist.
    pub text: String,
    /// The name of the data source under `spring.cloud.sentinel.datasource` whose rules it holds.
    pub sentinel_source: Option<String>,
}

/// Leaves out the text, which may hold secrets.
impl std::fmt::Debug for Document {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Document").field("name", &self.name).finish_non_exhaustive()
    }
}

#[derive(Debug, PartialEq)]
pub(crate) enum State {
    Starting,
    Unreachable,
    Read(Vec<Document>),
}

/// Follows documents until it is dropped.
#[derive(Debug)]
pub struct Documents {
    settings: DocumentSettings,
    config_server: Follower,
    asked: Arc<Notify>,
    configuration: Follower,
    sentinel: Vec<Follower>,
}

#[derive(Debug)]
struct Follower {
    state: watch::Receiver<State>,
    task: JoinSet<()>,
}

impl Documents {
    /// Starts on the current Tokio runtime. With no document in `settings`, it starts nothing.
    pub fn follow(settings: &DocumentSettings) -> Self {
        let of_rules = |(cluster, location): &(Cluster, Location)| {
            Follower::start(Some(cluster.clone()), vec![location.clone()])
        };
        let asked = Arc::<Notify>::default();
        let of_server =
            |server: &ConfigServer| Follower::spawn(|state| server.clone().follow(state, asked.clone()));
        Self {
            settings: settings.clone(),
            config_server: settings.config_server.as_ref().map_or_else(Follower::idle, of_server),
            asked,
            configuration: Follower::start(settings.cluster.clone(), settings.locations.clone()),
            sentinel: settings.sentinel.iter().map(of_rules).collect(),
        }
    }

    /// The documents, weakest first, or `None` if a server that is needed, or the only one, has never been reached. One that it has refused from
    /// the start is left out; if that is an import without `optional:`, there are none. The first call waits
    /// until a server has answered or each has failed.
    pub async fn current(&mut self) -> Option<Vec<Document>> {
        let mut documents = self.configuration.current().await;
        for follower in &mut self.sentinel {
            let rules = follower.current().await;
            documents.iter_mut().zip(rules).for_each(|(documents, rules)| documents.extend(rules));
        }
        match (self.config_server.current().await, documents) {
            (Some(first), Some(rest)) => Some([first, rest].concat()),
            (Some(only), None) if !self.settings.needs_nacos() && !only.is_empty() => Some(only),
            (None, Some(only)) if !self.settings.needs_config_server() => Some(only),
            _ => None,
        }
    }

    /// Asks a Config Server again now. Nacos needs no asking.
    pub fn refresh(&self) {
        self.asked.notify_one();
    }

    /// Waits until the documents differ from those last taken.
    pub async fn changed(&mut self) {
        let all = self.sentinel.iter_mut().chain([&mut self.configuration, &mut self.config_server]);
        select_all(all.map(|Follower { state, task }| Box::pin(followers::changed(state, task)))).await;
    }
}

impl Follower {
    fn start(cluster: Option<Cluster>, locations: Vec<Location>) -> Self {
        cluster.map_or_else(Self::idle, |cluster| {
            Self::spawn(|state| nacos::follow_documents(cluster, locations, state))
        })
    }

    fn spawn<F: Future<Output = ()> + Send + 'static>(
        follow: impl FnOnce(watch::Sender<State>) -> F,
    ) -> Self {
        let ((sender, state), mut task) = (watch::channel(State::Starting), JoinSet::new());
        task.spawn(follow(sender));
        Self { state, task }
    }

    fn idle() -> Self {
        Self { state: watch::channel(State::Read(Vec::new())).1, task: JoinSet::new() }
    }

    async fn current(&mut self) -> Option<Vec<Document>> {
        let _ = self.state.wait_for(|state| *state != State::Starting).await;
        match &*self.state.borrow_and_update() {
            State::Read(documents) => Some(documents.clone()),
            State::Starting | State::Unreachable => None,
        }
    }
}
