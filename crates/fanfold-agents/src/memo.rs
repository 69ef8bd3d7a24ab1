//! Work that many calls share, done once.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Mutex, PoisonError},
};

/// Keeps a script that makes a new schema for every call from holding them all.
const CAPACITY: usize = 256;

pub struct Memo<K, V>(Mutex<HashMap<K, V>>);

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn get(&self, key: K, make: impl FnOnce(&K) -> V) -> V {
        let mut made = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if made.len() > CAPACITY {
            made.clear();
        }
        made.entry(key).or_insert_with_key(make).clone()
    }
}
