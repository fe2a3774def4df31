//! `Weight`: each request draws one route from each group.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tollgate_config::Call;

use super::Predicate;
use super::PredicateReader;
use crate::message::Request;

#[derive(Default)]
pub(super) struct Groups(RefCell<HashMap<String, Arc<Group>>>);

struct Group {
    /// Grows until the whole table is read.
    total: AtomicU64,
    /// Keeps its draws apart from other groups'.
    salt: u64,
}

pub(super) fn weight(call: &Call<'_>, reader: &PredicateReader<'_>) -> Option<Arc<dyn Predicate>> {
    call.shortcut(&["weight.group", "weight.weight"]);
    let name = call.get("group").or_else(|| call.require("weight.group"))?;
    let weight =
        call.get("weight").or_else(|| call.require("weight.weight"))?.number(0..=u64::from(u32::MAX))?;
    let new_group = || Arc::new(Group { total: AtomicU64::new(0), salt: fastrand::u64(..) });
    let group = reader.weights.0.borrow_mut().entry(name.text().into()).or_insert_with(new_group).clone();
    let start = group.total.fetch_add(weight, Relaxed);
    Some(Arc::new(move |request: &Request| {
        let draw =
            fastrand::Rng::with_seed(request.draw() ^ group.salt).u64(..group.total.load(Relaxed).max(1));
        (start..start + weight).contains(&draw)
    }))
}
