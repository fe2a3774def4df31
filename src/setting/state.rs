//! State that outlives a reload.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

type Entries = HashMap<(TypeId, String), Weak<dyn Any + Send + Sync>>;

/// State by name, such as a breaker's, that lives for as long as some route table uses it.
#[derive(Default)]
pub(crate) struct NamedState(Mutex<Entries>);

impl NamedState {
    pub(crate) fn get<T: Any + Send + Sync>(&self, name: &str, new: impl FnOnce() -> T) -> Arc<T> {
        let (mut entries, key) = (self.0.lock(), (TypeId::of::<T>(), name.to_owned()));
        if let Some(known) = entries.get(&key).and_then(|entry| entry.upgrade()?.downcast().ok()) {
            return known;
        }
        if entries.len() == entries.capacity() {
            entries.retain(|_, entry| entry.strong_count() > 0);
        }
        let value = Arc::new(new());
        entries.insert(key, Arc::downgrade(&value) as _);
        value
    }
}
