//! The two ends of a running job: the [`Host`] that its back end sees, and the handle that the driver keeps.

use std::{collections::VecDeque, panic::AssertUnwindSafe, sync::Arc};

use async_trait::async_trait;
use fanfold_core::{
    Activity, Backend, Bill, Branch, CallId, Cause, Cost, Failure, Footprint, Halt, Host, Job, Posting, Turn,
};
use futures_util::FutureExt;
use tokio::sync::{mpsc, oneshot, watch};

use super::Message;
use crate::{Report, Signal};

#[derive(Default)]
struct Signals {
    paused: bool,
    cancelled: bool,
    hurries: u64,
}

pub(super) struct JobHandle {
    signals: watch::Sender<Signals>,
    /// Dropping one tells the job to stop.
    pub waiting: VecDeque<oneshot::Sender<Cost>>,
}

impl JobHandle {
    pub fn spawn(backend: Arc<dyn Backend>, job: Job, outbox: mpsc::UnboundedSender<Message>) -> Self {
        let (signals, watched) = watch::channel(Signals::default());
        let host = JobHost { call: job.id, outbox, signals: watched };
        tokio::spawn(async move {
            // A bug in one agent must not leave the run waiting for it for ever.
            let crashed =
                |_| Err(Failure::new(Cause::Internal, "fanfold panicked in this call; please report it").into());
            let result = AssertUnwindSafe(backend.run(job, &host)).catch_unwind().await.unwrap_or_else(crashed);
            host.tell(Report::Ended(result));
        });
        Self { signals, waiting: VecDeque::new() }
    }

    pub fn proceed(&mut self, grant: Option<Cost>) {
        if let (Some(waiter), Some(cost)) = (self.waiting.pop_front(), grant) {
            let _ = waiter.send(cost);
        }
    }

    pub fn signal(&self, signal: Signal) {
        self.signals.send_modify(|signals| match signal {
            Signal::Pause => signals.paused = true,
            Signal::Cancel => (signals.paused, signals.cancelled) = (true, true),
            Signal::Hurry => signals.hurries += 1,
        });
    }
}

struct JobHost {
    call: CallId,
    outbox: mpsc::UnboundedSender<Message>,
    signals: watch::Receiver<Signals>,
}

impl JobHost {
    fn tell(&self, report: Report) {
        drop(self.outbox.send(Message::Job(self.call, report, None)));
    }

    async fn ask(&self, report: Report) -> Result<Cost, Halt> {
        let (answer, answered) = oneshot::channel();
        drop(self.outbox.send(Message::Job(self.call, report, Some(answer))));
        answered.await.map_err(|_| Halt::Stopped)
    }

    async fn until(&self, condition: impl FnMut(&Signals) -> bool) {
        drop(self.signals.clone().wait_for(condition).await);
    }
}

#[async_trait]
impl Host for JobHost {
    async fn reserve(&self, least: Cost, most: Cost) -> Result<Cost, Halt> {
        self.ask(Report::Reserve { least, most }).await
    }

    fn settle(&self, bill: Bill) {
        self.tell(Report::Bill(bill));
    }

    fn record(&self, turn: Turn, footprint: Footprint) {
        self.tell(Report::Turn(turn, footprint));
    }

    async fn durable(&self) -> Result<(), Halt> {
        self.ask(Report::AwaitDurable).await.map(drop)
    }

    fn progress(&self, activity: Activity) {
        self.tell(Report::Progress(activity));
    }

    fn notice(&self, text: String) {
        self.tell(Report::Notice(text));
    }

    fn saved(&self, branch: Branch) {
        self.tell(Report::Saved(branch));
    }

    async fn paused(&self) {
        self.until(|signals| signals.paused).await;
    }

    async fn cancelled(&self) {
        self.until(|signals| signals.cancelled).await;
    }

    async fn hurried(&self) {
        let seen = self.signals.borrow().hurries;
        self.until(|signals| signals.hurries > seen).await;
    }

    fn post(&self, posting: Option<Posting>, lost: Cost) {
        self.tell(Report::Post(posting, lost));
    }

    async fn allow(&self, least: Cost, most: Cost) -> Result<Cost, Halt> {
        self.ask(Report::Allow { least, most }).await
    }
}
