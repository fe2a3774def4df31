//! Finding out how instances are without risking a request: active checks, and dials to the unreachable.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{HeaderMap, StatusCode};
use tokio::sync::Semaphore;
use tokio::task::{AbortHandle, spawn_local};
use tokio::time::{sleep, timeout};

use super::check::Check;
use super::dial::Dial;
use super::endpoint::Endpoint;
use super::{Client, Destination, fetch, sweep};

const SCAN_EVERY: Duration = Duration::from_millis(250);
const REDIAL_TIMEOUT: Duration = Duration::from_secs(3);
/// Checks and dials that are under way at once.
const MAX_PROBES: usize = 512;

struct Monitor {
    /// Gives the client of the table in force.
    client: Box<dyn Fn() -> Arc<Client>>,
    started: Instant,
    probes: Semaphore,
}

/// Running tasks, by their endpoint's address in memory and their check. A task with no check only dials.
type Tasks = HashMap<(usize, Option<Check>), AbortHandle>;

/// Never returns.
pub(crate) async fn monitor_instances(client: impl Fn() -> Arc<Client> + 'static) {
    let monitor = Rc::new(Monitor {
        client: Box::new(client),
        started: Instant::now(),
        probes: Semaphore::new(MAX_PROBES),
    });
    let mut tasks = Tasks::new();
    loop {
        tasks = monitor.scan(tasks);
        sleep(SCAN_EVERY).await;
    }
}

impl Monitor {
    fn scan(self: &Rc<Self>, mut earlier: Tasks) -> Tasks {
        let (client, now, mut tasks) = ((self.client)(), Instant::now(), Tasks::new());
        sweep(&client);
        earlier.retain(|_, task| !task.is_finished());
        for service in &client.services {
            for endpoint in service.endpoints() {
                let redial = endpoint.health.needs_redial(now).then_some(None);
                for check in service.check.clone().map(Some).into_iter().chain(redial) {
                    tasks.entry((Arc::as_ptr(&endpoint).addr(), check)).or_insert_with_key(|key| {
                        earlier.remove(key).unwrap_or_else(|| match key.1.clone() {
                            Some(check) => spawn_local(self.clone().keep_checking(endpoint.clone(), check))
                                .abort_handle(),
                            None => spawn_local(self.clone().redial(endpoint.clone())).abort_handle(),
                        })
                    });
                }
            }
        }
        earlier.values().for_each(AbortHandle::abort);
        tasks
    }

    async fn redial(self: Rc<Self>, endpoint: Arc<Endpoint>) {
        let _turn = self.probes.acquire().await;
        Dial::new(&endpoint, &(self.client)(), REDIAL_TIMEOUT).run(false).await;
    }

    async fn keep_checking(self: Rc<Self>, endpoint: Arc<Endpoint>, check: Check) {
        sleep(check.initial_delay.saturating_sub(self.started.elapsed())).await;
        loop {
            let outcome = self.ask(&endpoint, &check).await;
            match (endpoint.health.note_check(outcome.is_err()), outcome) {
                (true, Err(why)) => {
                    tracing::warn!("{endpoint} fails its health check at {}: {why}", check.path)
                }
                (true, Ok(())) => tracing::info!("{endpoint} passes its health check again"),
                (false, _) => {}
            }
            sleep(check.interval.unwrap_or(Duration::MAX)).await;
        }
    }

    async fn ask(&self, endpoint: &Arc<Endpoint>, check: &Check) -> Result<(), String> {
        let _turn = self.probes.acquire().await;
        let asked = check.port.and_then(|port| endpoint.with_port(port)).unwrap_or_else(|| endpoint.clone());
        let (asked, url, client) = (Destination::Fixed(asked), check.path.clone().into(), (self.client)());
        match timeout(check.timeout, fetch(&asked, &url, HeaderMap::new(), &client)).await {
            Ok(Ok(response)) if response.status() == StatusCode::OK => Ok(()),
            Ok(Ok(response)) => Err(format!("it answered {}", response.status())),
            Ok(Err(failure)) => Err(failure.to_string()),
            Err(_) => Err("it did not answer in time".into()),
        }
    }
}
