//! What the journal knows about each call, folded from its events.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use fanfold_core::{
    Asked, CallId, Change, Digest, Ending, Event, Failure, Footprint, Launch, Outcome, Permission, Policy, Reason, Seq,
    Stamped, TimerKey,
};

/// Stands for the outcome that has yet to announce a write.
const UNANNOUNCED: Seq = Seq(u64::MAX);

#[derive(Clone, Debug, Default)]
pub struct History {
    pub(crate) records: BTreeMap<CallId, Record>,
    pub(crate) fired: HashMap<TimerKey, Seq>,
    /// The child workflows that the script has used: where each was, and its text.
    pub(crate) children: HashMap<String, (PathBuf, Digest)>,
    /// The latest launch that found the user to have changed the workspace.
    pub(crate) workspace_changed: Seq,
    pub(crate) policy: Policy,
    pub(crate) keep_stale: bool,
    pub(crate) launched: Seq,
}

/// The turns of one call that lie between two points of the journal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub call: CallId,
    pub after: Seq,
    pub before: Seq,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Record {
    pub key: Digest,
    pub label: Option<String>,
    pub step: bool,
    pub question: bool,
    /// The send whose conversation it continues, and the turns that it took over from there.
    pub follows: Option<CallId>,
    pub earlier: Vec<Span>,
    /// It knows of nothing that was recorded after this point.
    pub informed: Seq,
    pub first_asked: Seq,
    /// The launch of the latest leg that asked for it, and the asking itself.
    pub leg: Seq,
    pub asked: Seq,
    pub attempts: u32,
    /// The transcript's turns after this point are the conversation. `None` until it has one.
    pub conversation: Option<Seq>,
    began: Seq,
    /// The start of its latest attempt.
    started: Seq,
    pub outcome: Option<(Seq, Outcome)>,
    pub output_tokens: u64,
    /// Each path that it read or wrote, with the point up to which it has seen what happened there.
    pub touched: BTreeMap<String, Seq>,
    /// Each path, with the first outcome after it was last written. A continued writer that finds nothing to change
    /// therefore makes nothing stale.
    pub wrote: BTreeMap<String, Seq>,
    /// As `touched`, for the first command that it saw fail.
    pub command_failed: Option<Seq>,
    pub denied: Vec<Permission>,
    /// A note that an attempt was given and did not live to record.
    pub unsent_note: Option<String>,
    pub failures: u32,
    /// The first of its failures since it last succeeded.
    pub failing_since: Option<Seq>,
    /// How many times in a row this conversation was turned down.
    pub dead_ends: u32,
    pub retried_by: Option<CallId>,
    recovered: bool,
    pub replaces: Option<CallId>,
    pub superseded: bool,
    pub redo: bool,
    /// The leg in which its failure replays as it was.
    pub kept_in: Option<Seq>,
}

impl Record {
    pub fn failure(&self) -> Option<&Failure> {
        match &self.outcome {
            Some((_, Outcome::Failure(failure))) => Some(failure),
            _ => None,
        }
    }

    pub fn succeeded(&self) -> bool {
        matches!(self.outcome, Some((_, Outcome::Value(_))))
    }

    fn bring_up_to_date(&mut self, seq: Seq, policy: &Policy) {
        self.touched.values_mut().chain(&mut self.command_failed).for_each(|seen| *seen = seq);
        self.informed = seq;
        self.superseded = false;
        self.denied.retain(|permission| !policy.allows(permission));
    }

    fn start(&mut self, seq: Seq, continues: bool) {
        self.started = seq;
        self.outcome = None;
        self.retried_by = None;
        self.redo = false;
        if !continues {
            // What it wrote stays on record, because it stays in the workspace.
            self.began = seq;
            self.conversation = None;
            self.output_tokens = 0;
            self.touched.retain(|path, _| self.wrote.contains_key(path));
            self.command_failed = None;
            self.denied.clear();
            self.dead_ends = 0;
        }
    }

    fn record(&mut self, footprint: &Footprint, policy: &Policy) {
        self.conversation = Some(self.began);
        self.unsent_note = None;
        for path in footprint.read.iter().chain(&footprint.wrote) {
            self.touched.entry(path.clone()).or_insert(self.started);
        }
        self.wrote.extend(footprint.wrote.iter().map(|path| (path.clone(), UNANNOUNCED)));
        self.command_failed = self.command_failed.or(footprint.command_failed.then_some(self.started));
        // A denial of something that the policy already allows would make the call stale on every resume.
        let needs = footprint.denials.iter().filter_map(|denial| denial.needs.clone()).chain(footprint.wanted.clone());
        self.denied.extend(needs.filter(|permission| !policy.allows(permission)));
    }

    fn end(&mut self, seq: Seq, outcome: &Outcome) {
        self.outcome = Some((seq, outcome.clone()));
        // A question has no attempts, so its answer is the first sign that it was done again.
        self.redo &= !self.step;
        self.wrote.values_mut().for_each(|announced| *announced = seq.min(*announced));
        self.dead_ends = if self.failure().is_some_and(|failure| failure.dead_end) { self.dead_ends + 1 } else { 0 };
        self.failing_since = self.failure().map(|_| self.failing_since.unwrap_or(seq));
        self.failures += u32::from(self.failure().is_some());
    }
}

impl History {
    pub(crate) fn record(&self, call: CallId) -> &Record {
        &self.records[&call]
    }

    pub(crate) fn next_id(&self) -> CallId {
        CallId(self.records.last_key_value().map_or(1, |(id, _)| id.0 + 1))
    }

    /// Whether any result depends on the workspace's files.
    pub fn touches_files(&self) -> bool {
        self.records.values().any(|record| !record.touched.is_empty())
    }

    pub(crate) fn apply(&mut self, Stamped { seq, event, .. }: &Stamped) {
        let seq = *seq;
        match event {
            Event::Launched(launch) => self.begin_leg(seq, launch),
            Event::Loaded { reference, path, source } => {
                self.children.insert(reference.clone(), (path.clone(), *source));
            }
            Event::Asked(asked) => self.ask(seq, asked),
            Event::Started { call, attempt, continues, note, .. } => {
                // An agent that merely goes on still believes what it read before.
                let looks_again = !continues || note.is_some() || self.keep_stale;
                let earlier = (!continues).then(|| self.turns_before(*call));
                self.update(*call, |record, policy| {
                    if let Some(earlier) = earlier {
                        record.earlier = earlier;
                    }
                    record.attempts = *attempt;
                    record.unsent_note.clone_from(note);
                    record.start(seq, *continues);
                    if looks_again || record.step {
                        record.bring_up_to_date(seq, policy);
                    }
                });
            }
            Event::Denied { call, denial } => {
                self.update(*call, |record, _| record.denied.extend(denial.needs.clone()))
            }
            Event::Billed { call, bill } => {
                self.update(*call, |record, _| record.output_tokens += bill.usage.output_tokens);
            }
            Event::Recorded { call, footprint } => {
                self.update(*call, |record, policy| record.record(footprint, policy))
            }
            Event::Ended { call, outcome } => self.update(*call, |record, _| record.end(seq, outcome)),
            Event::TimerFired { timer } => drop(self.fired.insert(*timer, seq)),
            Event::Retried { call, by } if self.knows(*by) => {
                self.update(*call, |record, _| record.retried_by = Some(*by))
            }
            Event::Recovered { call, .. } => self.update(*call, |record, _| record.recovered = true),
            Event::Finished { ending: Ending::Returned(_), .. } => self.close_returned_leg(),
            _ => {}
        }
    }

    /// The conversation of a session, as the send before `call` left it.
    fn turns_before(&self, call: CallId) -> Vec<Span> {
        let Some(call) = self.records.get(&call).and_then(|record| record.follows) else { return Vec::new() };
        let send = self.record(call);
        let own =
            send.conversation.zip(send.outcome.as_ref()).map(|(after, &(before, _))| Span { call, after, before });
        send.earlier.iter().copied().chain(own).collect()
    }

    /// Records refer only to calls that are on record, whatever a damaged journal says.
    fn knows(&self, call: CallId) -> bool {
        self.records.contains_key(&call)
    }

    fn update(&mut self, call: CallId, change: impl FnOnce(&mut Record, &Policy)) {
        if let Some(record) = self.records.get_mut(&call) {
            change(record, &self.policy);
        }
    }

    fn begin_leg(&mut self, seq: Seq, launch: &Launch) {
        self.supersede_overwritten();
        self.launched = seq;
        self.keep_stale = launch.keep_stale;
        self.policy.clone_from(&launch.settings.policy);
        if launch.changes.contains(&Change::Files) {
            self.workspace_changed = seq;
        }
        launch.keep_failed.iter().for_each(|call| self.update(*call, |record, _| record.kept_in = Some(seq)));
        launch.redo.iter().for_each(|call| self.update(*call, |record, _| record.redo = true));
    }

    fn ask(&mut self, seq: Seq, asked: &Asked) {
        let follows = asked.follows.filter(|send| self.knows(*send));
        let replaces = if let Reason::Changed { was } = asked.reason { self.knows(was).then_some(was) } else { None };
        let new = || Record { key: asked.key, step: asked.step, follows, first_asked: seq, ..Record::default() };
        let record = self.records.entry(asked.call).or_insert_with(new);
        record.label.clone_from(&asked.label);
        (record.leg, record.asked) = (self.launched, seq);
        record.recovered = false;
        record.question = asked.question.is_some();
        record.replaces = replaces.or(record.replaces);
        if let Reason::Kept { .. } = asked.reason {
            record.bring_up_to_date(seq, &self.policy);
        }
    }

    /// Only a script that has returned shows which calls it no longer wants, and which failures it really retried.
    fn close_returned_leg(&mut self) {
        for record in self.records.values_mut() {
            if record.leg != self.launched {
                record.superseded |= !record.wrote.is_empty();
            } else if !record.recovered {
                record.retried_by = None;
            }
        }
    }

    /// An edited call can undo the work of the one it replaced, even in a leg that never finishes.
    fn supersede_overwritten(&mut self) {
        let overwritten = |record: &Record| {
            let was = record.replaces?;
            let old = self.records.get(&was)?;
            let undone = old.leg != self.launched && old.wrote.keys().any(|path| record.wrote.contains_key(path));
            (record.leg == self.launched && old.started < record.started && undone).then_some(was)
        };
        for call in self.records.values().filter_map(overwritten).collect::<Vec<_>>() {
            self.update(call, |record, _| record.superseded = true);
        }
    }
}
