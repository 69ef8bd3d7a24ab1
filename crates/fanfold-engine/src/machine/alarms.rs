//! The run's own clock, and what is set to happen on it.

use std::collections::{BTreeMap, HashSet};

use fanfold_core::{CallId, TimerKey};
use fanfold_script::Handle;

use super::Origin;

pub(super) enum Alarm {
    Timer { handle: Handle, key: TimerKey, origin: Origin },
    Timeout { call: CallId },
}

/// Orders alarms by when they are due, then by when they were set.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct AlarmId {
    due: u64,
    serial: u64,
}

#[derive(Default)]
pub(super) struct Alarms {
    clock: u64,
    serial: u64,
    set: BTreeMap<AlarmId, Alarm>,
    /// The calls that are waiting for a quota to reset.
    frozen_by: HashSet<CallId>,
}

impl Alarms {
    pub fn set(&mut self, ms: u64, alarm: Alarm) -> AlarmId {
        self.serial += 1;
        let id = AlarmId { due: self.clock.saturating_add(ms), serial: self.serial };
        self.set.insert(id, alarm);
        id
    }

    /// Clears an alarm, and gives the time that it had left.
    pub fn take(&mut self, id: AlarmId) -> Option<u64> {
        self.set.remove(&id).map(|_| id.due.saturating_sub(self.clock))
    }

    pub fn pass(&mut self, ms: u64) {
        self.clock = self.clock.saturating_add(ms);
    }

    pub fn until_next(&self) -> Option<u64> {
        self.set.first_key_value().map(|(id, _)| id.due.saturating_sub(self.clock))
    }

    pub fn pop_due(&mut self) -> Option<Alarm> {
        self.set.first_entry().filter(|first| first.key().due <= self.clock).map(|first| first.remove())
    }

    pub fn freeze(&mut self, call: CallId) {
        self.frozen_by.insert(call);
    }

    pub fn thaw(&mut self, call: CallId) {
        self.frozen_by.remove(&call);
    }

    pub fn is_frozen(&self) -> bool {
        !self.frozen_by.is_empty()
    }
}
