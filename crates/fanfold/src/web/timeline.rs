//! When each call did what. Time is on the run's own [`Clock`].

use std::collections::HashMap;

use fanfold_core::{Activity, CallId, Event, Outcome, Seq, Stamped};
use serde::Serialize;
use serde_json::Value;

use crate::runs::{Clock, Stance};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Doing {
    Queued,
    Model,
    Tool,
    Throttled,
    Asking,
    Nothing,
}

#[derive(Default)]
pub struct Track {
    /// Each lasts until the next.
    pub marks: Vec<(u64, Doing)>,
    /// What led to it when it last ran. A replay may follow a result that came long after that.
    pub after: Option<CallId>,
    /// The event that ended it, and when. Failing again on a resume does not move this.
    pub ended: Option<(Seq, u64)>,
    pub value: Option<Value>,
    failing_since: Option<(Seq, u64)>,
    is_step: bool,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Resume {
    at: u64,
    idle_ms: u64,
}

#[derive(Default)]
pub struct Timeline {
    tracks: HashMap<CallId, Track>,
    pub resumes: Vec<Resume>,
    pub clock: Clock,
    /// A leg counts as a resume once it asks for something, since a detached launch records one that runs nothing.
    pending: Option<Resume>,
}

impl Timeline {
    pub fn track(&self, call: CallId) -> &Track {
        &self.tracks[&call]
    }

    pub fn apply(&mut self, stamped @ Stamped { seq, at, event }: &Stamped) {
        let silence = self.clock.silence(*at);
        self.clock.apply(stamped);
        let now = self.clock.read(None);
        match event {
            Event::Launched(_) => {
                self.end_leg();
                let idle_ms = silence + self.pending.map_or(0, |resume| resume.idle_ms);
                self.pending = (!self.tracks.is_empty()).then_some(Resume { at: now, idle_ms });
            }
            Event::Asked(asked) => {
                self.resumes.extend(self.pending.take());
                let track = self.tracks.entry(asked.call).or_default();
                if !asked.reason.replays() {
                    (track.ended, track.value, track.is_step) = (None, None, asked.step);
                    track.after = asked.after;
                    track.mark(now, if asked.question.is_some() { Doing::Asking } else { Doing::Queued });
                }
            }
            Event::Started { call, .. } | Event::Reserved { call, .. } => self.mark(*call, Doing::Model),
            Event::Progress { call, activity } => self.mark(*call, doing(activity)),
            Event::Suspended { call } => self.mark(*call, Doing::Queued),
            Event::Ended { call, outcome } => {
                let track = self.tracks.entry(*call).or_default();
                track.mark(now, Doing::Nothing);
                track.value = if let Outcome::Value(value) = outcome { Some(value.clone()) } else { None };
                track.ended = track.failing_since.filter(|_| track.value.is_none()).or(Some((*seq, now)));
                track.failing_since = track.ended.filter(|_| track.value.is_none());
            }
            Event::Finished { .. } => self.end_leg(),
            _ => {}
        }
    }

    fn mark(&mut self, call: CallId, doing: Doing) {
        let track = self.tracks.entry(call).or_default();
        track.mark(self.clock.read(None), if track.is_step && doing == Doing::Model { Doing::Tool } else { doing });
    }

    fn end_leg(&mut self) {
        self.tracks.values_mut().for_each(|track| track.mark(self.clock.read(None), Doing::Nothing));
    }
}

impl Track {
    fn mark(&mut self, at: u64, doing: Doing) {
        if self.marks.last().is_none_or(|(_, last)| *last != doing) {
            self.marks.push((at, doing));
        }
    }
}

fn doing(activity: &Activity) -> Doing {
    match Stance::during(activity) {
        Stance::Thinking => Doing::Model,
        Stance::Tool => Doing::Tool,
        Stance::Throttled => Doing::Throttled,
        _ => Doing::Queued,
    }
}
