//! A host name's addresses, looked up again as they age.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::net::lookup_host;
use tokio::time::timeout;

const LIFE: Duration = Duration::from_secs(5);
/// How long one request waits for newer addresses than the known ones.
const RENEWAL_WAIT: Duration = Duration::from_millis(250);

type Lookup = Shared<BoxFuture<'static, Result<(), String>>>;

pub(super) struct Name {
    host: String,
    port: u16,
    /// When the name was last looked up, and its addresses.
    known: Mutex<Option<(Instant, Vec<SocketAddr>)>>,
    /// While it is under way. It runs in a task, since many may wait for it.
    first_lookup: Mutex<Option<Lookup>>,
}

impl Name {
    pub(super) fn new(host: &str, port: u16) -> Arc<Self> {
        Arc::new(Self { host: host.into(), port, known: Mutex::default(), first_lookup: Default::default() })
    }

    /// While DNS fails or is slow, the last known addresses serve.
    pub(super) async fn addresses(self: &Arc<Self>) -> io::Result<Vec<SocketAddr>> {
        if self.claim_renewal() {
            let _ = timeout(RENEWAL_WAIT, tokio::spawn(self.clone().look_up())).await;
        } else if self.known.lock().is_none() {
            let lookup = self.first_lookup.lock().get_or_insert_with(|| self.start_first_lookup()).clone();
            lookup.await.map_err(io::Error::other)?;
        }
        let mut addresses = self.known.lock().clone().map(|(_, addresses)| addresses).unwrap_or_default();
        // Connections spread over a name's addresses, within the family that the resolver prefers.
        let preferred =
            addresses.iter().take_while(|address| address.is_ipv4() == addresses[0].is_ipv4()).count();
        fastrand::shuffle(&mut addresses[..preferred]);
        Ok(addresses)
    }

    fn start_first_lookup(self: &Arc<Self>) -> Lookup {
        let name = self.clone();
        let task = tokio::spawn(async move {
            let outcome = name.clone().look_up().await;
            *name.first_lookup.lock() = None;
            outcome
        });
        task.map(|outcome| outcome.unwrap_or_else(|why| Err(why.into())).map_err(|why| why.to_string()))
            .boxed()
            .shared()
    }

    fn claim_renewal(&self) -> bool {
        let mut known = self.known.lock();
        let aged = known.as_mut().filter(|(asked, _)| asked.elapsed() >= LIFE);
        aged.map(|(asked, _)| *asked = Instant::now()).is_some()
    }

    async fn look_up(self: Arc<Self>) -> io::Result<()> {
        let addresses = lookup_host((self.host.as_str(), self.port)).await?.collect();
        *self.known.lock() = Some((Instant::now(), addresses));
        Ok(())
    }
}
