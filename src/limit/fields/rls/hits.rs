//! A limit's `rls.hits`: whether the hits that Envoy states are a cost, or use that has happened.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use tollgate_config::Node;
use tollgate_limit::{Algorithm, Claim, Limit, MAX_TOKENS, Rate, Store};

use crate::setting::{Choice, Context, Defaulted, Setting};

pub(super) const HITS: Defaulted<Choice<Meaning>> = Setting::new(
    "hits",
    Choice(&[("asked", Meaning::Asked), ("counted", Meaning::Counted), ("auto", Meaning::Auto)]),
    "Whether stated hits are a cost, or use that has happened",
)
.or(Meaning::Auto);

/// How long the store remembers a question, for nodes that have not had one.
const REMEMBERED: Duration = Duration::from_secs(3600);
/// A node tells the store of questions this often, in microseconds.
const TELL_EVERY: u64 = 60_000_000;
/// It asks the store about them at most this often.
const ASK_EVERY: u64 = 100_000;

#[derive(Clone, PartialEq)]
pub(super) enum Meaning {
    Asked,
    Counted,
    Auto,
}

#[derive(Clone)]
pub(crate) enum Hits {
    Asked,
    Counted,
    /// `Asked` until a call asks whether anything is left, which only those who report afterwards do.
    Auto(Arc<Questions>),
}

/// When this node last told the store of a question, and when it last asked. Each is 0 until then.
#[derive(Default)]
pub(crate) struct Questions {
    told_at: AtomicU64,
    asked_at: AtomicU64,
}

/// The bucket in which the fleet notes the questions that a limit gets.
fn marker(name: &str) -> Option<Limit> {
    let rate = Rate { tokens: MAX_TOKENS, period: REMEMBERED };
    Limit::new(format!("{name}:questions"), Algorithm::SlidingWindow { rate }).ok()
}

impl Hits {
    pub(super) fn read(node: &Node<'_>, context: &Context<'_>) -> Self {
        match HITS.read(node) {
            Meaning::Asked => Self::Asked,
            Meaning::Counted => Self::Counted,
            Meaning::Auto => Self::Auto(context.state.get(&node.name(), Questions::default)),
        }
    }

    pub(super) fn describe(&self) -> &'static str {
        match self {
            Self::Asked => ", whose hits are a cost",
            Self::Counted => ", whose hits are use that has happened",
            Self::Auto(_) => "",
        }
    }

    pub(crate) fn note_question(&self, name: &str, store: &Store) {
        let (Self::Auto(questions), now) = (self, store.now_micros()) else { return };
        if now.abs_diff(questions.told_at.load(Relaxed)) >= TELL_EVERY {
            questions.begin_counting(name, now);
            marker(name).into_iter().for_each(|marker| store.charge(&Claim::new(&marker, "all")));
        }
    }

    /// As far as this node knows.
    pub(crate) fn are_counted(&self) -> bool {
        match self {
            Self::Asked => false,
            Self::Counted => true,
            Self::Auto(questions) => questions.told_at.load(Relaxed) > 0,
        }
    }

    /// Also asks the fleet, since a report may reach a node before any question does.
    pub(crate) async fn are_counted_anywhere(&self, name: &str, store: &Store) -> bool {
        let now = store.now_micros();
        if let Self::Auto(questions) = self
            && !self.are_counted()
            && now.abs_diff(questions.asked_at.load(Relaxed)) >= ASK_EVERY
            && let Some(marker) = marker(name)
        {
            match store.peek(&marker, "all").await {
                Ok(level) if level.remaining < marker.capacity() => questions.begin_counting(name, 1),
                _ => questions.asked_at.store(now, Relaxed),
            }
        }
        self.are_counted()
    }
}

impl Questions {
    fn begin_counting(&self, name: &str, told_at: u64) {
        if self.told_at.swap(told_at, Relaxed) == 0 {
            tracing::info!(
                "Envoy asks the limit {name} with 0 hits, so the hits that it states are counted as use that has \
                 happened; set rls.hits to choose"
            );
        }
    }
}
