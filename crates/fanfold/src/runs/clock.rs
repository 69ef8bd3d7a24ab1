//! A run's own time, in milliseconds, which stands still between legs.

use fanfold_core::{Event, Stamped};

#[derive(Default)]
pub struct Clock {
    /// The latest event of a leg: its time on this clock, and on the wall's.
    ran: u64,
    wall: u64,
    in_leg: bool,
}

impl Clock {
    /// How long the run has run. `now` is the wall's time, if the run is live.
    pub fn read(&self, now: Option<u64>) -> u64 {
        self.ran + now.filter(|_| self.in_leg).map_or(0, |now| self.silence(now))
    }

    /// How long before `now` a leg last recorded anything.
    pub fn silence(&self, now: u64) -> u64 {
        now.saturating_sub(self.wall)
    }

    pub fn apply(&mut self, Stamped { at, event, .. }: &Stamped) {
        if let Event::Launched(_) = event {
            (self.wall, self.in_leg) = (*at, true);
        } else if self.in_leg {
            (self.ran, self.wall) = (self.ran + self.silence(*at), *at);
            self.in_leg = !matches!(event, Event::Finished { .. });
        }
    }
}
