//! How one script shares a worker with other work, and its callers share the script.
//!
//! A running hook cannot be put aside, so the sharing is done between hooks. A script runs freely until it has used
//! a slice of time. Further requests then wait until the worker has attended to its sockets and timers, and those
//! whose clients have used least go first.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::task::{spawn_local, yield_now};
use tokio::time::{Instant, sleep_until};

const SLICE: Duration = Duration::from_millis(10);
/// The same for all of a worker's scripts together.
const SLICE_OF_ALL: Duration = Duration::from_millis(200);
const MAX_WAITING: usize = 10_000;
const MAX_WAIT: Duration = Duration::from_secs(5);
/// A request that has begun may have had effects, so it is given up later.
const MAX_WAIT_ONCE_BEGUN: Duration = Duration::from_secs(30);
/// While slices run out, waking more requests than this would only send them back to the queue.
const WOKEN_AT_ONCE: usize = 16;
/// Shorter runs are not held against a client, which bounds the number of clients that are remembered.
const LEAST_REMEMBERED: Duration = Duration::from_micros(100);
const HALF_LIFE: Duration = Duration::from_secs(10);

thread_local! {
    static SPENT_BY_ALL: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// One script's queue on one worker.
pub struct Turns {
    /// Since the worker last attended to other work.
    spent: Cell<Duration>,
    rests_until: Cell<Instant>,
    /// Whether a task is handing out turns. Newcomers then join the queue.
    is_queueing: Cell<bool>,
    waiting: RefCell<Vec<(Ticket, oneshot::Sender<()>)>>,
    used_by_client: RefCell<HashMap<IpAddr, Duration>>,
    halved_at: Cell<Instant>,
}

/// How far a request has come in its script. Those that have begun go first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    /// Part of the script has run.
    Begun,
    /// None of it has run.
    New,
}

/// The queue was full, or the wait too long.
#[derive(Debug)]
pub struct NoTurn;

/// What decides a request's place in the queue.
#[derive(Clone, Copy)]
struct Ticket {
    client: IpAddr,
    size: usize,
    progress: Progress,
    deadline: Instant,
}

impl Ticket {
    fn new(client: IpAddr, size: usize, progress: Progress) -> Self {
        let wait = if progress == Progress::New { MAX_WAIT } else { MAX_WAIT_ONCE_BEGUN };
        Self { client, size, progress, deadline: Instant::now() + wait }
    }
}

impl Default for Turns {
    fn default() -> Self {
        Self {
            spent: Cell::default(),
            rests_until: Instant::now().into(),
            is_queueing: Cell::default(),
            waiting: RefCell::default(),
            used_by_client: RefCell::default(),
            halved_at: Instant::now().into(),
        }
    }
}

impl Turns {
    /// Once this returns, the caller runs the script without awaiting anything, and then charges the time.
    /// `caller` gives the client's address and the size of its input, and is asked only if there is a queue.
    pub async fn wait(
        self: &Rc<Self>,
        progress: Progress,
        caller: impl FnOnce() -> (IpAddr, usize),
    ) -> Result<(), NoTurn> {
        if self.is_free() {
            return Ok(());
        }
        let (client, size) = caller();
        Box::pin(self.queue(Ticket::new(client, size, progress))).await
    }

    /// Counts time that the script has run for a client.
    pub fn charge(&self, client: impl FnOnce() -> IpAddr, time: Duration) {
        self.spent.update(|spent| spent + time);
        SPENT_BY_ALL.set(SPENT_BY_ALL.get() + time);
        if time >= LEAST_REMEMBERED {
            *self.used_by_client.borrow_mut().entry(client()).or_default() += time;
        }
        // A request crosses its worker several times, and should not meet a long hook each time.
        if time > SLICE {
            self.rests_until.set(Instant::now() + (time - SLICE));
        }
    }

    fn is_free(&self) -> bool {
        !self.is_queueing.get() && self.has_time()
    }

    fn has_time(&self) -> bool {
        self.spent.get() < SLICE && SPENT_BY_ALL.get() < SLICE_OF_ALL
    }

    async fn queue(self: &Rc<Self>, ticket: Ticket) -> Result<(), NoTurn> {
        loop {
            if self.waiting.borrow().len() >= MAX_WAITING {
                self.put_in_order();
                self.waiting.borrow_mut().truncate(MAX_WAITING / 10 * 9);
            }
            let (wake, woken) = oneshot::channel();
            self.waiting.borrow_mut().push((ticket, wake));
            if !self.is_queueing.replace(true) {
                spawn_local(self.clone().hand_out());
            }
            woken.await.map_err(|_| NoTurn)?;
            // Those that were woken ahead of this one may have used the slice up.
            if self.has_time() {
                return Ok(());
            }
        }
    }

    /// Begins slice after slice, until one is not used up.
    async fn hand_out(self: Rc<Self>) {
        while self.is_queueing.get() {
            // Tokio polls its sockets and timers before it comes back to a task that yields.
            yield_now().await;
            if self.rests_until.get() > Instant::now() {
                sleep_until(self.rests_until.get()).await;
            }
            let was_used_up = self.spent.take() >= SLICE;
            SPENT_BY_ALL.take();
            self.forget_old_use();
            self.put_in_order();
            let mut waiting = self.waiting.borrow_mut();
            let count = if was_used_up { waiting.len().min(WOKEN_AT_ONCE) } else { waiting.len() };
            waiting.drain(..count).for_each(|(_, wake)| _ = wake.send(()));
            self.is_queueing.set(was_used_up);
        }
    }

    /// Also drops those that have left or have waited too long.
    fn put_in_order(&self) {
        let (mut waiting, used, now) =
            (self.waiting.borrow_mut(), self.used_by_client.borrow(), Instant::now());
        waiting.retain(|(ticket, wake)| ticket.deadline > now && !wake.is_closed());
        // Use and size count coarsely, so that requests that are much alike keep their order.
        waiting.sort_by_cached_key(|(ticket, _)| {
            let slices = used.get(&ticket.client).map_or(0, |used| used.as_micros() / SLICE.as_micros());
            (slices, (ticket.size >> 10).checked_ilog2(), ticket.progress, ticket.deadline)
        });
    }

    fn forget_old_use(&self) {
        let halvings = self.halved_at.get().elapsed().as_secs() / HALF_LIFE.as_secs();
        if halvings > 0 {
            self.halved_at.set(Instant::now());
            self.used_by_client.borrow_mut().retain(|_, used| {
                *used /= 1 << halvings.min(31);
                *used >= SLICE
            });
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::task::{JoinHandle, LocalSet};
    use tokio::time::sleep;

    use super::*;

    const LONG: Duration = Duration::from_millis(100);
    const SHORT: Duration = Duration::from_micros(20);

    /// Gives how long the request waited, if it was served. On the paused clock only rests take time.
    fn call(turns: &Rc<Turns>, client: u32, size: usize, cost: Duration) -> JoinHandle<Option<Duration>> {
        let (turns, client, began) = (turns.clone(), IpAddr::from(client.to_be_bytes()), Instant::now());
        spawn_local(async move {
            if !turns.is_free() {
                turns.queue(Ticket::new(client, size, Progress::New)).await.ok()?;
            }
            turns.charge(|| client, cost);
            Some(began.elapsed())
        })
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_of_any_size_holds_others_up_for_one_hook_and_is_refused_in_time() {
        for (flood, addresses) in [(200, 1), (2000, 1), (2000, 2000), (MAX_WAITING as u32 + 500, 3)] {
            let case = async {
                let (turns, other_script, began) =
                    (Rc::new(Turns::default()), Rc::new(Turns::default()), Instant::now());
                let flood: Vec<_> =
                    (0..flood).map(|each| call(&turns, each % addresses, 7000, LONG)).collect();
                sleep(10 * LONG).await;
                assert!(turns.waiting.borrow().len() <= MAX_WAITING);
                assert_eq!(call(&other_script, 0, 7000, SHORT).await.unwrap(), Some(Duration::ZERO));
                let size = if addresses > 10 { 300 } else { 20_000 };
                assert!(call(&turns, u32::MAX, size, SHORT).await.unwrap().unwrap() <= LONG);
                if addresses == 1 {
                    assert!(call(&turns, 0, 300, SHORT).await.unwrap().unwrap() <= LONG);
                }
                let mut served = 0;
                for request in flood {
                    served += request.await.unwrap().iter().count();
                }
                assert!((50..60).contains(&served) && began.elapsed() <= MAX_WAIT + LONG, "{served}");
            };
            LocalSet::new().run_until(case).await;
        }
    }

    #[tokio::test(start_paused = true)]
    async fn short_hooks_are_all_served_with_no_rest() {
        let case = async {
            let turns = Rc::new(Turns::default());
            for cost in [SHORT, SLICE / 3] {
                for request in (0..600).map(|each| call(&turns, each % 7, 300, cost)).collect::<Vec<_>>() {
                    assert_eq!(request.await.unwrap(), Some(Duration::ZERO));
                }
            }
            sleep(SLICE).await;
            assert!(turns.is_free());
        };
        LocalSet::new().run_until(case).await;
    }

    #[tokio::test(start_paused = true)]
    async fn many_scripts_together_also_give_way() {
        let case = async {
            let calls: Vec<_> = (0..50).map(|_| call(&Rc::new(Turns::default()), 0, 0, LONG)).collect();
            spawn_local(async {}).await.unwrap();
            assert!(calls.iter().filter(|call| call.is_finished()).count() < 10);
            for call in calls {
                assert!(call.await.unwrap().is_some());
            }
        };
        LocalSet::new().run_until(case).await;
    }
}
