//! A small map that forgets the entry unused for longest.

use std::collections::VecDeque;

use parking_lot::Mutex;

pub(super) struct Recent<K, V> {
    capacity: usize,
    /// Most recently used first.
    entries: Mutex<VecDeque<(K, V)>>,
}

impl<K: PartialEq, V: Clone> Recent<K, V> {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            entries: Mutex::default(),
        }
    }

    pub fn get(&self, key: &K) -> Option<V> {
        let mut entries = self.entries.lock();
        let index = entries.iter().position(|(k, _)| k == key)?;
        entries.make_contiguous()[..=index].rotate_right(1);
        Some(entries[0].1.clone())
    }

    pub fn insert(&self, key: K, value: V) {
        let mut entries = self.entries.lock();
        entries.retain(|(k, _)| *k != key);
        entries.push_front((key, value));
        entries.truncate(self.capacity);
    }

    pub fn remove(&self, key: &K) -> Option<V> {
        let mut entries = self.entries.lock();
        let index = entries.iter().position(|(k, _)| k == key)?;
        entries.remove(index).map(|(_, value)| value)
    }
}
