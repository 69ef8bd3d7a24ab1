//! Matches the calls that a script asks for to the records of earlier legs. Identity is content, never position.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, VecDeque},
    hash::Hash,
};

use fanfold_core::{CallId, Digest, Seq};

use super::History;

/// The records that this leg has not yet asked for.
#[derive(Default)]
pub(crate) struct Claims {
    /// In the order that the script is expected to ask. A claimed seat is empty.
    seats: Vec<Option<CallId>>,
    by_key: Index<Digest>,
    by_key_and_label: Index<(Digest, Option<String>)>,
    by_label: Index<String>,
    /// The seats of the records that have not failed, by key and by when they were first asked for.
    sound: BTreeMap<(Digest, Seq), usize>,
}

impl Claims {
    pub fn new(history: &History) -> Self {
        // The latest leg's order comes first, so that equal calls get the same records on every resume.
        let mut records: Vec<_> = history.records.iter().collect();
        records.sort_unstable_by_key(|(_, record)| (Reverse(record.leg), record.asked));
        let mut claims = Self::default();
        for (seat, (id, record)) in records.into_iter().enumerate() {
            claims.seats.push(Some(*id));
            claims.by_key.push(record.key, seat);
            claims.by_key_and_label.push((record.key, record.label.clone()), seat);
            if record.failure().is_none() {
                claims.sound.insert((record.key, record.first_asked), seat);
            }
            if let (Some(label), 1..) = (&record.label, record.attempts) {
                claims.by_label.push(label.clone(), seat);
            }
        }
        claims
    }

    /// Finds records for the calls of one step. Equal keys are told apart by label, then by order.
    pub fn claim(&mut self, calls: &[(Digest, Option<&str>)], history: &History) -> Vec<Option<CallId>> {
        let mut found = vec![None; calls.len()];
        if self.seats.is_empty() {
            return found;
        }
        for (&(key, label), found) in calls.iter().zip(&mut found) {
            let seat = self.by_key_and_label.pop(&(key, label.map(str::to_owned)), &self.seats);
            *found = seat.and_then(|seat| self.take(seat, history));
        }
        for (&(key, _), found) in calls.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
            *found = self.by_key.pop(&key, &self.seats).and_then(|seat| self.take(seat, history));
        }
        found
    }

    /// The record that a new call with this label probably replaces. It stays unclaimed, in case it is asked for.
    pub fn namesake(&mut self, label: &str) -> Option<CallId> {
        self.by_label.pop(label, &self.seats).and_then(|seat| self.seats[seat])
    }

    fn take(&mut self, seat: usize, history: &History) -> Option<CallId> {
        if let Some(retry) = self.seat_of_retry(seat, history) {
            self.seats.swap(seat, retry);
        }
        let id = self.seats[seat].take()?;
        let record = history.record(id);
        self.sound.remove(&(record.key, record.first_asked));
        Some(id)
    }

    /// A call that failed swaps with an equal one that was asked for afterwards and did better. If that was a retry,
    /// the script will not ask again. If it was wanted for itself, the script will, and the failed one runs then.
    fn seat_of_retry(&self, seat: usize, history: &History) -> Option<usize> {
        let failed = history.record(self.seats[seat]?);
        let (failed_at, _) = failed.outcome.as_ref().filter(|_| failed.failure().is_some() && !failed.redo)?;
        self.sound.range((failed.key, *failed_at)..(failed.key, Seq(u64::MAX))).next().map(|(_, seat)| *seat)
    }
}

/// Seats in order, by some property of their records. Seats that were claimed through another index are skipped.
struct Index<K>(HashMap<K, VecDeque<usize>>);

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Hash + Eq> Index<K> {
    fn push(&mut self, key: K, seat: usize) {
        self.0.entry(key).or_default().push_back(seat);
    }

    fn pop<Q: Hash + Eq + ?Sized>(&mut self, key: &Q, seats: &[Option<CallId>]) -> Option<usize>
    where
        K: std::borrow::Borrow<Q>,
    {
        let queue = self.0.get_mut(key)?;
        std::iter::from_fn(|| queue.pop_front()).find(|&seat| seats[seat].is_some())
    }
}
