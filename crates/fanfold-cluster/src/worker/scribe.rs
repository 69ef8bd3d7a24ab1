//! The [`Host`] that a call has on a worker. What it is told goes to the posting's log.

use std::{
    path::PathBuf,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use fanfold_core::{Activity, Bill, Cause, Cost, Failure, Footprint, Halt, Host, Posting, Turn};
use fanfold_workspace::{Bundle, GitError, Replica};
use tokio::sync::{Notify, watch};

use crate::{
    blocking,
    channel::Channel,
    connection::{Fault, persist},
    paths::rehome,
    wire::{Account, Change, Entry, Level, Orders, Report},
};

/// How long a call keeps its slot while it waits for money, which does not come while the run is away.
const MONEY_PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Scribe<'a> {
    channel: &'a Channel,
    posting: &'a str,
    pub orders: watch::Sender<Orders>,
    draft: Mutex<Draft>,
    news: Notify,
    /// How many reports are in the log. `None` once nothing more can be written.
    stored: watch::Sender<Option<u64>>,
    /// The sequence number of the latest entry, unless one is being written.
    pub resting_at: watch::Sender<Option<u64>>,
}

#[derive(Default)]
struct Draft {
    reports: Vec<Report>,
    /// Of all reports so far.
    count: u64,
    account: Account,
    /// The paths that tools have written, if any file may have changed.
    written: Option<Vec<String>>,
    closed: bool,
}

/// The folder in which a call works.
pub(super) struct Bench {
    pub replica: Replica,
    pub workspace: PathBuf,
    /// What the run calls the replica's folder.
    pub home: PathBuf,
}

impl<'a> Scribe<'a> {
    pub fn new(channel: &'a Channel, posting: &'a str, orders: Orders, account: Account) -> Self {
        Self {
            channel,
            posting,
            orders: watch::Sender::new(orders),
            draft: Mutex::new(Draft { account, ..Draft::default() }),
            news: Notify::new(),
            stored: watch::Sender::new(Some(0)),
            resting_at: watch::Sender::new(None),
        }
    }

    fn draft(&self) -> MutexGuard<'_, Draft> {
        self.draft.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn report(&self, report: Report) {
        let mut draft = self.draft();
        draft.account.enter(&report);
        draft.reports.push(report);
        draft.count += 1;
        self.news.notify_one();
    }

    /// Nothing more will be reported.
    pub fn close(&self) {
        self.draft().closed = true;
        self.news.notify_one();
    }

    pub fn raise(&self, level: Level) {
        self.orders.send_modify(|orders| orders.level = orders.level.max(level));
    }

    /// Writes entries after the one numbered `after` until it is closed. Gives the bench back, unless somebody else has
    /// written to the log or it has gone, in which case the call is cancelled.
    pub async fn write(&self, after: u64, bench: Option<Bench>) -> Result<Option<Bench>, Fault> {
        let written = self.write_entries(after, bench).await;
        self.stored.send_replace(None);
        self.raise(Level::Cancel);
        written
    }

    async fn write_entries(&self, mut after: u64, mut bench: Option<Bench>) -> Result<Option<Bench>, Fault> {
        loop {
            self.resting_at.send_replace(Some(after));
            self.news.notified().await;
            self.resting_at.send_replace(None);
            let (mut reports, written, count, mut closed) = {
                let draft = &mut *self.draft();
                (std::mem::take(&mut draft.reports), draft.written.take(), draft.count, draft.closed)
            };
            // No tool that changes files starts until this entry is stored, so the snapshot matches the turns.
            let mut change = None;
            if let Some((mut taken, written)) = written.and_then(|written| Some((bench.take()?, written))) {
                match blocking(move || taken.changes(&written).map(|bundle| (taken, bundle))).await {
                    Ok((taken, bundle)) => (bench, change) = (Some(taken), bundle),
                    Err(error) => {
                        reports.retain(|report| !matches!(report, Report::Recorded(..) | Report::Ended(_)));
                        let message = format!("its changes cannot be sent back: {error}");
                        reports.push(Report::Ended(Err(Failure::new(Cause::Conflict, message).into())));
                        closed = true;
                    }
                }
            }
            if let Some(Bench { replica, home, .. }) = &bench {
                reports = rehome(reports, replica.top(), home)?;
            }
            if !reports.is_empty() {
                let change = change.map(|Bundle { commit, bytes }| Change { commit, base64: bytes });
                let entry = Entry { after, reports, change };
                let payload = persist(|| self.channel.pack(&entry)).await?;
                let stored = persist(|| self.channel.append(self.posting, after, &payload)).await?;
                after = stored.ok_or_else(|| Fault::lasting("it is no longer this worker's"))?;
            }
            self.stored.send_replace(Some(count));
            if closed {
                return Ok(bench);
            }
        }
    }

    async fn until(&self, condition: impl FnMut(&Orders) -> bool) {
        drop(self.orders.subscribe().wait_for(condition).await);
    }

    fn allowance(&self) -> Result<Cost, Halt> {
        let orders = *self.orders.borrow();
        if orders.level == Level::Go { Ok(orders.allowance(&self.draft().account)) } else { Err(Halt::Stopped) }
    }
}

impl Bench {
    fn changes(&mut self, written: &[String]) -> Result<Option<Bundle>, GitError> {
        self.replica.take_changes(written.iter().map(|path| self.workspace.join(path)))
    }
}

#[async_trait]
impl Host for Scribe<'_> {
    async fn reserve(&self, least: Cost, most: Cost) -> Result<Cost, Halt> {
        if self.allowance()? < most {
            self.report(Report::Wants { least, most });
            let asks = self.draft().account.asks;
            let answered = self.until(|orders| orders.asks == asks || orders.level != Level::Go);
            tokio::time::timeout(MONEY_PATIENCE, answered).await.map_err(|_| Halt::Stopped)?;
        }
        let cost = self.allowance()?.min(most);
        self.report(Report::Reserved(cost));
        self.durable().await.map(|()| cost)
    }

    fn settle(&self, bill: Bill) {
        self.report(Report::Billed(bill));
    }

    fn record(&self, turn: Turn, footprint: Footprint) {
        // A command reads anywhere, and what it is seen to write leaves out the tracked files that are ignored.
        if !footprint.wrote.is_empty() || footprint.read.contains(Footprint::ANYWHERE) {
            self.draft().written.get_or_insert_default().extend(footprint.wrote.iter().cloned());
        }
        self.report(Report::Recorded(turn, footprint));
    }

    async fn durable(&self) -> Result<(), Halt> {
        let (count, mut stored) = (self.draft().count, self.stored.subscribe());
        let stored = stored.wait_for(|stored| stored.is_none_or(|stored| stored >= count)).await;
        stored.ok().and_then(|stored| *stored).map(drop).ok_or(Halt::Stopped)
    }

    fn progress(&self, activity: Activity) {
        self.report(Report::Progress(activity));
    }

    fn notice(&self, text: String) {
        self.report(Report::Notice(text));
    }

    async fn paused(&self) {
        self.until(|orders| orders.level >= Level::Pause).await;
    }

    async fn cancelled(&self) {
        self.until(|orders| orders.level == Level::Cancel).await;
    }

    async fn hurried(&self) {
        let seen = self.orders.borrow().hurries;
        self.until(|orders| orders.hurries > seen).await;
    }

    fn post(&self, _: Option<Posting>, _: Cost) {
        unreachable!("a worker does its calls itself");
    }

    async fn allow(&self, _: Cost, _: Cost) -> Result<Cost, Halt> {
        unreachable!("a worker does its calls itself");
    }
}
