//! Deciding limits for a request whose time is accounted for.

use std::time::{Duration, Instant};

use tollgate_limit::Store;

use super::fields::excess::OverLimit;
use super::{Charge, Queueing, decide};
use crate::telemetry::trace::Timeline;

pub(super) async fn decide_timed(
    timeline: &Timeline,
    store: &Store,
    charges: &mut [Charge],
    queueing: Queueing,
) -> bool {
    let began = Instant::now();
    // A client that leaves drops this future, and that wait is of most interest.
    let mut timed = scopeguard::guard((charges, None), |(charges, has_passed)| {
        timeline.record_limits(began, time_queued(charges, has_passed, began.elapsed()), || {
            let describe = |charge: &Charge| format!("{}={}", charge.policy.name, charge.outcome.name());
            vec![("tollgate.limits", Vec::from_iter(charges.iter().map(describe)).join(",").as_str().into())]
        });
    });
    let has_passed = decide(store, timed.0, queueing).await;
    *timed.1.insert(has_passed)
}

/// `has_passed` is `None` if the client has left.
fn time_queued(charges: &[Charge], has_passed: Option<bool>, elapsed: Duration) -> Duration {
    let queued = |charge: &Charge| match (has_passed, charge.policy.over_limit()) {
        (None, OverLimit::Queue(_)) => elapsed,
        (Some(false), OverLimit::Queue(longest)) if elapsed >= *longest / 2 => elapsed,
        _ => charge.outcome.wait(),
    };
    charges.iter().map(queued).max().unwrap_or_default()
}
