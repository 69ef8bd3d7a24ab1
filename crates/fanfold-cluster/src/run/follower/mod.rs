//! One posting, from its ticket to its end: copying its log into the journal exactly once, and steering its worker.

mod steering;

use std::time::Duration;

use async_nats::jetstream::Message;
use fanfold_core::{Activity, Call, Cost, Digest, Failure, Halt, Host, Job, Pause, Posting, TOOLS, Turn};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::{sync::mpsc, time::Instant};

use super::{link::Link, posting_name};
use crate::{
    DEFAULT_POOL,
    connection::Fault,
    wire::{Account, Entry, Level, Orders, Report, Rule, Ticket},
};

const RETRY_DELAY: Duration = Duration::from_millis(250);

/// Journals store these, so a field's name and meaning must never change.
#[derive(Default, Serialize, Deserialize)]
struct Bookmark {
    channel: String,
    posting: String,
    /// The sequence number of the latest entry that is in the journal.
    cursor: u64,
    /// That entry is the last.
    ended: bool,
    /// Stands for all that the ticket asked for, the note aside.
    terms: Digest,
    /// The ticket's note, until it is recorded.
    note: Option<Digest>,
    /// How long the conversation is. `None` once the worker's turns and changes are no longer wanted.
    turns: Option<usize>,
    account: Account,
    /// The least and the most that the worker has last asked for.
    wants: Option<(Cost, Cost)>,
    worker: Option<String>,
}

pub(super) struct Follower<'a> {
    link: &'a Link,
    job: &'a Job,
    host: &'a dyn Host,
    mark: Bookmark,
    deliveries: mpsc::UnboundedReceiver<Message>,
    orders: Orders,
    /// What the worker is known to have been told.
    given: Option<Orders>,
    /// The ticket is known to have been queued.
    posted: bool,
    /// The log may hold entries that will not be delivered soon.
    behind: bool,
    /// When the worker was told to cancel.
    cancelled_at: Option<Instant>,
    /// How many times in a row the worker has not answered.
    silences: u32,
    /// What the call is doing, and why that is held up.
    activity: Activity,
    hold_up: Option<String>,
    /// The turns that it records, if they are to be continued from.
    collected: Option<Vec<Turn>>,
    conflict: Option<Failure>,
    ending: Option<Result<Value, Halt>>,
}

impl<'a> Follower<'a> {
    fn new(link: &'a Link, job: &'a Job, host: &'a dyn Host, mark: Bookmark, allowance: Cost) -> Self {
        Self {
            deliveries: link.feed.follow(&mark.posting),
            orders: Orders { limit: mark.account.spent + allowance, asks: mark.account.asks, ..Orders::default() },
            given: None,
            posted: false,
            behind: true,
            cancelled_at: None,
            silences: 0,
            activity: if mark.worker.is_some() { Activity::Thinking } else { Activity::Queued },
            hold_up: None,
            collected: None,
            conflict: None,
            ending: None,
            link,
            job,
            host,
            mark,
        }
    }

    /// Posts the job, and sees it through.
    pub async fn post(link: &'a Link, job: &'a Job, host: &'a dyn Host) -> Result<Value, Halt> {
        let mark = Bookmark {
            channel: link.channel.name.clone(),
            posting: posting_name(job.id, job.attempt),
            terms: terms(link, job),
            note: job.note.as_ref().map(Digest::of),
            turns: Some(job.turns.len()),
            ..Bookmark::default()
        };
        let mut follower = Self::new(link, job, host, mark, Cost::ZERO);
        follower.bookmark(Cost::ZERO);
        // The ticket goes out only once the journal knows of it.
        let funded = if job.call.step.is_some() {
            host.durable().await.map(|()| Cost::ZERO)
        } else {
            host.allow(Cost::ZERO, Cost::ZERO).await
        };
        follower.orders.limit = funded.inspect_err(|_| host.post(None, Cost::ZERO))?;
        (follower.given, follower.behind) = (Some(follower.orders), false);
        follower.follow().await
    }

    /// Sees through what an earlier attempt posted. Gives `None` if the job must then be posted afresh, with its turns
    /// brought up to date.
    pub async fn collect(link: &'a Link, job: &mut Job, host: &'a dyn Host) -> Option<Result<Value, Halt>> {
        let Posting { allowance, bookmark } = job.posting.take()?;
        let mark = serde_json::from_value(bookmark).ok().filter(|mark: &Bookmark| mark.channel == link.channel.name);
        let Some(mut mark) = mark else {
            host.post(None, allowance);
            return None;
        };
        mark.turns = mark.turns.filter(|turns| *turns == job.turns.len());
        let answers_job = mark.turns.is_some() && mark.note == job.note.as_ref().map(Digest::of);
        let level = match mark.turns {
            Some(_) if answers_job && mark.terms == terms(link, job) => Level::Go,
            Some(_) => Level::Pause,
            None => Level::Cancel,
        };
        let mut follower = Follower::new(link, job, host, mark, allowance);
        (follower.orders.level, follower.collected) = (level, (level == Level::Pause).then(Vec::new));
        let result = follower.follow().await;
        let Follower { mark, collected, conflict, .. } = follower;
        // What stopped a worker while the run was away may be over.
        let is_final = answers_job && matches!(result, Ok(_) | Err(Halt::Failed(_)));
        if is_final || conflict.is_some() || !mark.ended || level == Level::Go && result == Err(Halt::Stopped) {
            return Some(result);
        }
        host.post(None, Cost::ZERO);
        if let Some(turns) = collected.filter(|turns| !turns.is_empty()) {
            job.note.take_if(|_| answers_job);
            job.turns.extend(turns);
        }
        (level == Level::Go).then_some(Err(Halt::Stopped))
    }

    async fn follow(&mut self) -> Result<Value, Halt> {
        self.host.progress(self.activity.clone());
        loop {
            if let Some(ending) = self.ending.take() {
                self.link.feed.finish(&self.mark.posting);
                // An outcome ends the posting by itself, and until then a resume can read it from the log again.
                if matches!(ending, Err(Halt::Stopped | Halt::Blocked(_))) {
                    self.host.post(None, Cost::ZERO);
                }
                return self.conflict.clone().map_or(ending, |conflict| Err(conflict.into()));
            }
            match self.advance().await {
                Ok(()) => {}
                // The posting stays on record, for a later leg to collect.
                Err(Fault::Passing(_)) if self.host.paused().now_or_never().is_some() => return Err(Halt::Stopped),
                Err(fault @ Fault::Passing(_)) => {
                    self.hold_up(Some(fault.to_string()));
                    self.behind = true;
                    tokio::time::sleep(RETRY_DELAY).await;
                }
                Err(fault) => {
                    // A ticket that never went out has spent nothing.
                    if !self.posted && self.mark.posting == posting_name(self.job.id, self.job.attempt) {
                        self.host.post(None, Cost::ZERO);
                    }
                    return Err(Halt::Blocked(Pause::Provider { message: fault.to_string() }));
                }
            }
        }
    }

    /// Does the next thing that there is to do, or waits for one. After a fault it can be called again.
    async fn advance(&mut self) -> Result<(), Fault> {
        let Self { link, mark, .. } = &*self;
        if mark.ended {
            let (_, last) = link.channel.next(&mark.posting, mark.cursor - 1).await?.ok_or(Fault::Gone)?;
            let ending =
                last.reports.into_iter().find_map(|it| if let Report::Ended(it) = it { Some(it) } else { None });
            self.ending = Some(ending.ok_or(Fault::Gone)?);
        } else if self.behind {
            match link.channel.next(&mark.posting, mark.cursor).await? {
                // Its turns may repeat those that are in the journal, so the call is posted afresh by a resume.
                Some((_, entry)) if entry.after != mark.cursor => {
                    self.host.post(None, self.orders.allowance(&mark.account));
                    return Err(Fault::lasting("the NATS server has lost part of this run's stream; resume the run"));
                }
                Some((sequence, entry)) => self.apply(sequence, entry).await?,
                None => self.behind = false,
            }
        } else if !self.posted && mark.worker.is_none() && self.orders.level == Level::Go {
            self.queue_ticket().await?;
        } else {
            self.steer().await?;
        }
        Ok(())
    }

    async fn queue_ticket(&mut self) -> Result<(), Fault> {
        let Link { channel, queue, shipping, custodian, brief, leg, .. } = self.link;
        let mut files = None;
        if uses_files(&self.job.call) {
            let (sent, lack) = shipping.send(&self.job.workspace, channel).await?;
            lack.into_iter().for_each(|text| self.host.notice(text));
            files = Some(sent);
        }
        let bans = custodian.bans(self.job).iter().map(Rule::from).collect();
        let ticket = Ticket { job: self.job.clone(), brief: *brief, leg: *leg, bans, files, orders: self.orders };
        queue.post(self.pool(), &channel.name, &self.mark.posting, channel.pack(&ticket).await?).await?;
        self.posted = true;
        Ok(())
    }

    async fn receive(&mut self, message: Message) -> Result<(), Fault> {
        let sequence = message.info().map_err(Fault::passing)?.stream_sequence;
        if sequence > self.mark.cursor {
            let entry: Entry = self.link.channel.unpack(&message.payload).await?;
            if entry.after != self.mark.cursor {
                self.behind = true;
                return Ok(());
            }
            self.apply(sequence, entry).await?;
        }
        drop(message.ack().await);
        Ok(())
    }

    /// Files first, since changing them again does no harm. Then the rest with its bookmark, all stored together.
    async fn apply(&mut self, sequence: u64, Entry { reports, change, .. }: Entry) -> Result<(), Fault> {
        let mut denials = Vec::new();
        if let (Some(change), Some(_)) = (change, self.mark.turns) {
            match self.link.shipping.land(self.job, change.into(), &self.link.conflicts).await {
                Ok(denied) => denials = denied,
                Err(conflict) => {
                    (self.conflict, self.mark.turns, self.orders.level) = (Some(conflict), None, Level::Cancel)
                }
            }
        }
        self.hold_up(None);
        let (mut lost, mut ending) = (Cost::ZERO, None);
        for report in reports {
            lost += self.mark.account.enter(&report);
            match report {
                Report::Claimed { worker, .. } => {
                    let news = |earlier| format!("the worker {worker} took it over from {earlier}");
                    self.mark.worker.iter().map(news).for_each(|text| self.host.notice(text));
                    self.mark.worker = Some(worker);
                    self.progress(Activity::Thinking);
                }
                Report::Reserved(_) => {
                    self.mark.wants = None;
                    if !matches!(self.activity, Activity::Thinking | Activity::Compacting) {
                        self.progress(Activity::Thinking);
                    }
                }
                // Its reservation is in the account, and not in the run's ledger.
                Report::Billed(bill) => self.host.settle(fanfold_core::Bill { lost: false, ..bill }),
                Report::Wants { least, most } => self.mark.wants = (most > Cost::ZERO).then_some((least, most)),
                Report::Recorded(turn, mut footprint) => {
                    let Some(turns) = &mut self.mark.turns else { continue };
                    (*turns, self.mark.note) = (*turns + 1, None);
                    footprint.denials.append(&mut denials);
                    self.collected.iter_mut().for_each(|collected| collected.push(turn.clone()));
                    self.host.record(turn, footprint);
                }
                Report::Progress(activity) => self.progress(activity),
                Report::Notice(text) => self.host.notice(text),
                Report::Ended(result) => ending = Some(result),
            }
        }
        (self.mark.cursor, self.mark.ended) = (sequence, ending.is_some());
        self.bookmark(lost);
        self.host.durable().await.map_err(|_| Fault::lasting("the journal cannot be written"))?;
        self.ending = ending;
        Ok(())
    }

    fn bookmark(&self, lost: Cost) {
        let allowance = if self.mark.ended { Cost::ZERO } else { self.orders.allowance(&self.mark.account) };
        self.host.post(Some(Posting { allowance, bookmark: json!(self.mark) }), lost);
    }

    fn progress(&mut self, activity: Activity) {
        self.activity.clone_from(&activity);
        self.host.progress(activity);
    }

    fn hold_up(&mut self, reason: Option<String>) {
        if reason != self.hold_up {
            self.hold_up.clone_from(&reason);
            self.host.progress(reason.map_or_else(|| self.activity.clone(), |reason| Activity::Unserved { reason }));
        }
    }

    fn pool(&self) -> &'a str {
        self.job.call.pool.as_deref().unwrap_or(DEFAULT_POOL)
    }
}

fn terms(link: &Link, job: &Job) -> Digest {
    let bans: Vec<_> = link.custodian.bans(job).iter().map(|ban| (ban.rule.to_string(), ban.asks)).collect();
    let call = Call { session: None, ..Call::clone(&job.call) };
    Digest::of(json!([link.brief, link.max_cost, bans, job.policy, call, job.earlier]).to_string())
}

fn uses_files(call: &Call) -> bool {
    call.step.is_some() || TOOLS.iter().any(|tool| call.admits(tool))
}
