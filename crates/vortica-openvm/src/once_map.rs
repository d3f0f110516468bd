//! Values that are made once for each key, by whichever thread asks first.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

/// Values of different keys are made side by side, and making one may ask for another.
pub struct OnceMap<K, V>(Mutex<HashMap<K, Arc<OnceCell<V>>>>);

impl<K, V> Default for OnceMap<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> OnceMap<K, V> {
    /// The value of `key`, from `make` unless that has succeeded before.
    pub fn get_or_make<E>(&self, key: K, make: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        let cell = self.0.lock().entry(key).or_default().clone();
        cell.get_or_try_init(make).cloned()
    }
}
