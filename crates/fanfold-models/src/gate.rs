//! Rate control that every request to one model shares.
//!
//! Nothing is held back until a request is turned away. The limit then drops to what was still being served, and rises
//! again while all is quiet. If nothing was being served, everyone waits, and one request at a time tries the door.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};

/// How long nothing must be turned away before the limit rises. It doubles each time that a rise proves too much.
const QUIET: Duration = Duration::from_millis(500);
const LONGEST_QUIET: Duration = Duration::from_secs(16);
/// The wait between tries in an outage is an eighth of its length so far, so that recovery is noticed promptly.
const HOLDS_AN_OUTAGE: u32 = 8;
const SHORTEST_HOLD: Duration = Duration::from_millis(250);
const LONGEST_HOLD: Duration = Duration::from_secs(15);
/// An outage that nobody has tested for this long is not known to have lasted.
const OUTAGE_FORGOTTEN: Duration = Duration::from_secs(120);
/// An address that has never worked gets only this long, since it is likelier wrong than down.
const UNREACHABLE_PATIENCE: Duration = Duration::from_secs(2);

/// A quota that is still spent after this many of its resets is not going to come back by itself.
const BROKEN_PROMISES: u32 = 2;

pub struct Gate {
    state: Mutex<State>,
    /// Only the request at the head of the queue watches the state, so a change wakes one task and order is kept.
    queue: tokio::sync::Mutex<()>,
    changed: Notify,
}

struct State {
    in_flight: usize,
    limit: usize,
    /// How many were being served when one was last turned away.
    accepted: usize,
    /// How much the limit rises by, and when.
    step: usize,
    rise_at: Instant,
    quiet: Duration,
    hold_until: Instant,
    outage: Option<Outage>,
    closure: Option<Closure>,
    /// When a quota was first found spent with no answer since, and how many of its resets have come to nothing.
    drought: Option<(Instant, u32)>,
    score: Score,
}

struct Outage {
    since: Instant,
    latest: Instant,
    message: String,
    never_answered: bool,
}

/// How all requests to the model have fared.
#[derive(Clone, Copy, Default)]
pub struct Score {
    pub answered: u64,
    pub failed: u64,
}

/// Why nothing may be sent.
#[derive(Clone)]
pub enum Closure {
    Until {
        reset: Instant,
        message: String,
    },
    /// Only the operator can mend it.
    Blocked(String),
    NoSuchModel(String),
}

/// Leave to have one request in flight.
pub struct Permit<'a> {
    gate: &'a Gate,
    issued: Instant,
    /// It tests whether the provider takes more than before, so being turned away says nothing of the request.
    pub probe: bool,
}

impl Gate {
    pub fn new() -> Self {
        let now = Instant::now();
        let state = State {
            in_flight: 0,
            limit: usize::MAX,
            accepted: usize::MAX,
            step: 1,
            rise_at: now,
            quiet: QUIET,
            hold_until: now,
            outage: None,
            closure: None,
            drought: None,
            score: Score::default(),
        };
        Self { state: Mutex::new(state), queue: tokio::sync::Mutex::new(()), changed: Notify::new() }
    }

    /// Waits for room, but not through an outage that has lasted longer than `patience`.
    pub async fn enter(&self, patience: Duration) -> Result<Permit<'_>, Closure> {
        let _head = self.queue.lock().await;
        loop {
            let now = Instant::now();
            let look_again = {
                let mut state = self.state();
                state.check_open(now, patience)?;
                match state.admit(now) {
                    Ok(probe) => return Ok(Permit { gate: self, issued: now, probe }),
                    Err(look_again) => look_again,
                }
            };
            tokio::select! {
                () = self.changed.notified() => {}
                () = sleep_until(look_again) => {}
            }
        }
    }

    /// Fails if there is no point in waiting to try again.
    pub fn check_open(&self, patience: Duration) -> Result<(), Closure> {
        self.state().check_open(Instant::now(), patience)
    }

    pub fn score(&self) -> Score {
        self.state().score
    }

    /// Ends every timed wait.
    pub fn hurry(&self) {
        let mut state = self.state();
        state.hold_until = Instant::now();
        state.closure.take_if(|closure| matches!(closure, Closure::Until { .. }));
        self.changed.notify_one();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn check_open(&mut self, now: Instant, patience: Duration) -> Result<(), Closure> {
        self.closure.take_if(|closure| matches!(closure, Closure::Until { reset, .. } if *reset <= now));
        if let Some(closure) = &self.closure {
            return Err(closure.clone());
        }
        // Between holds one request may always try, or the end of an outage would never be seen.
        let Some(outage) = self.outage.as_ref().filter(|_| now < self.hold_until) else { return Ok(()) };
        let length = outage.latest - outage.since;
        if outage.never_answered && length >= UNREACHABLE_PATIENCE {
            Err(Closure::Blocked(outage.message.clone()))
        } else if length >= patience {
            Err(Closure::Blocked(unanswered_for(length, &outage.message)))
        } else {
            Ok(())
        }
    }

    /// Takes a place and tells whether it is a probe, or says when time alone will make one.
    fn admit(&mut self, now: Instant) -> Result<bool, Instant> {
        if now < self.hold_until {
            return Err(self.hold_until);
        }
        if self.in_flight >= self.limit {
            if now < self.rise_at {
                return Err(self.rise_at);
            }
            self.limit = self.in_flight.saturating_add(self.step);
            self.step = self.step.saturating_mul(2);
            self.rise_at = now + QUIET;
        }
        self.in_flight += 1;
        Ok(self.in_flight > self.accepted.max(1))
    }

    fn narrow(&mut self, accepted: usize, from: Instant) {
        self.accepted = accepted;
        self.limit = accepted.max(1);
        self.step = 1;
        self.rise_at = from + self.quiet;
    }
}

fn unanswered_for(length: Duration, message: &str) -> String {
    format!("no request has been answered for {} min: {message}", length.as_secs() / 60)
}

impl Permit<'_> {
    /// The provider dealt with the request, even if only to reject it.
    pub fn answered(self) {
        let mut state = self.gate.state();
        state.score.answered += 1;
        state.drought = None;
        state.outage = None;
        // An outage taught nothing about capacity, so each answer makes room for two.
        if state.accepted == 0 {
            state.limit = state.limit.saturating_add(1);
        }
    }

    /// The request failed for a reason that may pass.
    pub fn failed(self, message: &str, retry_after: Option<Duration>, never_answered: bool) {
        let now = Instant::now();
        let mut state = self.gate.state();
        state.score.failed += 1;
        let ongoing = state.outage.take().filter(|outage| self.issued < outage.latest + OUTAGE_FORGOTTEN);
        let since = ongoing.map_or(now, |outage| outage.since);
        state.outage = Some(Outage { since, latest: now, message: message.to_owned(), never_answered });

        let others = state.in_flight - 1;
        if others == 0 {
            let hold = ((now - since) / HOLDS_AN_OUTAGE).clamp(SHORTEST_HOLD, LONGEST_HOLD);
            state.hold_until = now + hold.max(retry_after.unwrap_or_default());
        }
        let too_much = self.probe && others > 0;
        state.quiet = if too_much { (state.quiet * 2).min(LONGEST_QUIET) } else { QUIET };
        let (accepted, from) = (if too_much { others.max(state.accepted) } else { others }, state.hold_until.max(now));
        state.narrow(accepted, from);
    }

    /// Nothing more is to be sent. If that has an end, one request goes first then.
    pub fn close(self, mut closure: Closure, patience: Duration) {
        let mut state = self.gate.state();
        if let Closure::Until { reset, message } = &closure {
            state.outage = None;
            state.narrow(0, *reset);
            // Requests that were in flight together all report the same closure.
            let is_news = u32::from(state.closure.is_none());
            let (since, broken) =
                state.drought.map_or((Instant::now(), 0), |(since, broken)| (since, broken + is_news));
            state.drought = Some((since, broken));
            if broken >= BROKEN_PROMISES && since.elapsed() >= patience {
                closure = Closure::Blocked(unanswered_for(since.elapsed(), message));
            }
        }
        state.closure = Some(closure);
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        self.gate.state().in_flight -= 1;
        self.gate.changed.notify_one();
    }
}
