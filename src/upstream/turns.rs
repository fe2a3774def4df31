//! Whose turn it is among a service's instances.

use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use thread_local::ThreadLocal;

/// How many turns a worker takes from the shared count between two sweeps.
const SHARED_TURNS: u32 = 256;

thread_local! {
    static SHARED_TURNS_LEFT: Cell<u32> = const { Cell::new(SHARED_TURNS) };
}

/// Light traffic takes strict turns, whichever workers it comes to. A busy worker counts by itself, which spreads
/// requests as evenly and spares the workers a count to contend for.
pub(super) struct Turns {
    shared: AtomicU64,
    own: OnceLock<Box<ThreadLocal<OwnTurn>>>,
}

#[repr(align(128))]
struct OwnTurn(Cell<u64>);

pub(super) fn renew_shared_turns() {
    SHARED_TURNS_LEFT.set(SHARED_TURNS);
}

impl Turns {
    pub(super) fn new() -> Self {
        Self { shared: AtomicU64::new(fastrand::u32(..).into()), own: OnceLock::new() }
    }

    pub(super) fn next(&self) -> u64 {
        if let Some(left) = SHARED_TURNS_LEFT.get().checked_sub(1) {
            SHARED_TURNS_LEFT.set(left);
            return self.shared.fetch_add(1, Relaxed);
        }
        let OwnTurn(turn) =
            self.own.get_or_init(Box::default).get_or(|| OwnTurn(self.shared.load(Relaxed).into()));
        turn.replace(turn.get() + 1)
    }
}
