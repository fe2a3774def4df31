//! Follows which server the Sentinels name as the master.
//!
//! After `SENTINEL FAILOVER` the old master goes on taking writes for some seconds, and then throws them away. No
//! error shows that, so each Sentinel is asked all the time.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};
use tollgate_outbound::Backoff;

use super::dial::Dialler;
use super::options::{Address, Topology};

const ASK_EVERY: Duration = Duration::from_millis(250);
const BACKOFF: Backoff = Backoff::steady(Duration::from_millis(500));
/// A Sentinel that has been silent for this long has no say.
const VOTE_LIFE: Duration = Duration::from_millis(750);

/// The master that one Sentinel named, and when.
type Vote = Option<(Address, Instant)>;

/// Asks until it is dropped. Without Sentinels it does nothing.
#[derive(Default)]
pub(super) struct SentinelWatch {
    votes: Arc<Mutex<Vec<Vote>>>,
    tasks: Mutex<JoinSet<()>>,
}

impl SentinelWatch {
    /// The master that most Sentinels name, if there is one. The first call starts the asking.
    pub(super) fn master(&self, dialler: &Arc<Dialler>) -> Option<Address> {
        let Topology::Sentinel { master, sentinels } = dialler.topology() else { return None };
        let mut tasks = self.tasks.lock();
        // A task ends only with its runtime, and then this caller's runtime takes over.
        if tasks.is_empty() || tasks.try_join_next().is_some() {
            *tasks = JoinSet::new();
            for (position, sentinel) in sentinels.iter().cloned().enumerate() {
                tasks.spawn(keep_asking(
                    dialler.clone(),
                    master.clone(),
                    sentinel,
                    self.votes.clone(),
                    position,
                ));
            }
        }
        majority(&self.votes.lock(), Instant::now()).cloned()
    }
}

async fn keep_asking(
    dialler: Arc<Dialler>,
    master: String,
    sentinel: Address,
    votes: Arc<Mutex<Vec<Vote>>>,
    position: usize,
) {
    loop {
        if let Ok(mut connection) = dialler.sentinel(&sentinel).await {
            while let Ok(Ok(named)) =
                timeout(dialler.connect_timeout(), Dialler::ask_for_master(&mut connection, &master)).await
            {
                record(&mut votes.lock(), position, named);
                sleep(ASK_EVERY).await;
            }
        }
        sleep(BACKOFF.pause(0)).await;
    }
}

fn record(votes: &mut Vec<Vote>, position: usize, named: Address) {
    votes.resize(votes.len().max(position + 1), None);
    votes[position] = Some((named, Instant::now()));
}

/// Counting keeps one Sentinel that is out of date from sending clients back to the old master.
fn majority(votes: &[Vote], now: Instant) -> Option<&Address> {
    let fresh = || votes.iter().flatten().filter(|(_, at)| now < *at + VOTE_LIFE).map(|(master, _)| master);
    fresh().find(|master| 2 * fresh().filter(|other| other == master).count() > fresh().count())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_master_is_the_one_that_most_fresh_votes_name() {
        let start = Instant::now();
        let now = start + VOTE_LIFE;
        let vote = |port, at| Some((("redis".to_owned(), port), at));
        let chosen = |votes: &[Vote]| majority(votes, now).map(|master| master.1);
        assert_eq!(chosen(&[vote(1, now), vote(2, now), vote(2, now)]), Some(2));
        assert_eq!(chosen(&[vote(1, start), vote(1, start), vote(2, now)]), Some(2));
        assert_eq!(chosen(&[vote(1, now), vote(2, now), None]), None);
        assert_eq!(chosen(&[vote(1, start)]), None);
    }
}
