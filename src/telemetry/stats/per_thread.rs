//! Counts that every worker adds to without waiting for another.

use std::sync::OnceLock;

use parking_lot::Mutex;
use thread_local::ThreadLocal;

/// One `T` for each thread that has used it. A thread's lock is contended only while someone reads.
#[derive(Default)]
pub(crate) struct PerThread<T: Send>(OnceLock<Box<ThreadLocal<Share<T>>>>);

/// Aligned so that two threads never write to one cache line.
#[derive(Default)]
#[repr(align(128))]
struct Share<T>(Mutex<T>);

impl<T: Send + Default> PerThread<T> {
    pub(crate) fn update(&self, change: impl FnOnce(&mut T)) {
        change(&mut self.0.get_or_init(Box::default).get_or_default().0.lock());
    }

    pub(crate) fn visit(&self, mut visit: impl FnMut(&mut T)) {
        self.0.get().into_iter().flat_map(|all| all.iter()).for_each(|share| visit(&mut share.0.lock()));
    }
}
