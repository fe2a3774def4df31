//! `After`, `Before` and `Between`.

use std::sync::Arc;

use jiff::Timestamp;
use tollgate_config::Call;

use super::Predicate;
use super::PredicateReader;
use crate::message::Request;

fn moment(call: &Call<'_>, field: &str) -> Option<Timestamp> {
    call.require(field)?.convert(|text| {
        let moment = text.parse().map_or_else(|_| text.parse(), Timestamp::from_millisecond);
        moment.map_err(
            |_| "write a time with its offset, such as 2030-01-20T17:42:47+08:00, or epoch milliseconds",
        )
    })
}

fn during(start: Timestamp, end: Timestamp) -> Option<Arc<dyn Predicate>> {
    Some(Arc::new(move |request: &Request| start < request.time() && request.time() < end))
}

pub(super) fn after(call: &Call<'_>, _: &PredicateReader<'_>) -> Option<Arc<dyn Predicate>> {
    during(moment(call.shortcut(&["datetime"]), "datetime")?, Timestamp::MAX)
}

pub(super) fn before(call: &Call<'_>, _: &PredicateReader<'_>) -> Option<Arc<dyn Predicate>> {
    during(Timestamp::MIN, moment(call.shortcut(&["datetime"]), "datetime")?)
}

pub(super) fn between(call: &Call<'_>, _: &PredicateReader<'_>) -> Option<Arc<dyn Predicate>> {
    call.shortcut(&["datetime1", "datetime2"]);
    let (start, end) = moment(call, "datetime1").zip(moment(call, "datetime2"))?;
    if start >= end {
        call.name().error("Between's first time is not before its second", "swap them");
    }
    during(start, end)
}
