//! One ticket on one worker: reading what others did of it, claiming it, and doing the rest.

use std::{
    convert::Infallible,
    panic::AssertUnwindSafe,
    path::{Component, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_nats::{
    Subscriber,
    jetstream::{AckKind, Message},
};
use fanfold_core::{Activity, Ban, Cause, Failure, Halt, Host, Pause, Refusal, Turn};
use fanfold_workspace::Bundle;
use futures_util::{FutureExt, StreamExt};
use serde_json::Value;
use tokio::time::{interval, sleep};

use super::{
    Outfit, Worker,
    scribe::{Bench, Scribe},
    yard::Yard,
};
use crate::{
    channel::{Channel, parse},
    connection::{Fault, persist},
    paths::rehome,
    queue::addressee,
    wire::{Account, Entry, Level, Report, Ticket},
};

/// The same whatever the lease, since the worker that started last sets that for its whole pool.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// How often a call looks for orders that it has missed, and for a worker that has taken its place.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// A call that has lost this many workers with nothing to show in between is what is killing them.
const MOST_FRUITLESS_CLAIMS: u32 = 8;
/// A server that is starting may not know of a stream yet, so a ticket is dropped only after this many deliveries.
const DELIVERIES_WITHOUT_A_RUN: i64 = 3;

/// What becomes of the ticket.
enum Verdict {
    Done,
    HandedBack,
    SomebodyElses,
}

/// What the log holds so far.
#[derive(Default)]
struct Past {
    cursor: u64,
    account: Account,
    turns: Vec<Turn>,
    changes: Vec<Bundle>,
    is_claimed: bool,
    fruitless_claims: u32,
}

struct Shift<'a> {
    worker: &'a Worker,
    yard: &'a Yard,
    channel: &'a Channel,
    posting: &'a str,
}

pub(super) async fn work(worker: &Worker, ticket: Message) {
    let Some((run, posting)) = addressee(&ticket.subject) else { return };
    let Ok(yard) = worker.yard(run).await else { return drop(ticket.ack_with(AckKind::Term).await) };
    let shift = Shift { worker, yard: &yard, channel: &yard.channel, posting };
    let keep_lease = async {
        loop {
            sleep(HEARTBEAT).await;
            drop(ticket.ack_with(AckKind::Progress).await);
        }
    };
    let verdict = tokio::select! {
        verdict = shift.take_up(&ticket.payload) => verdict,
        () = keep_lease => return,
    };
    let is_orphan = ticket.info().is_ok_and(|info| info.delivered >= DELIVERIES_WITHOUT_A_RUN);
    match verdict {
        Ok(Verdict::Done) => drop(ticket.ack().await),
        Ok(Verdict::HandedBack) => drop(ticket.ack_with(AckKind::Nak(None)).await),
        Ok(Verdict::SomebodyElses) => {}
        Err(Fault::Gone) if is_orphan => drop(ticket.ack().await),
        Err(fault) => shift.log(&format!("dropped, since {fault}")),
    }
}

impl Shift<'_> {
    fn log(&self, text: &str) {
        self.worker.setup.workshop.log(&format!("{} {}: {text}", self.channel.name, self.posting));
    }

    async fn take_up(&self, payload: &[u8]) -> Result<Verdict, Fault> {
        let Self { channel, posting, .. } = *self;
        let Some(mut past) = self.read_log().await? else { return Ok(Verdict::Done) };
        // After the server has been away, a lease may have run out on a worker that is well.
        if past.is_claimed && channel.is_held(posting).await {
            return Ok(Verdict::SomebodyElses);
        }
        let (mut pings, overheard) = (channel.hold(posting).await?, channel.overhear_orders(posting).await?);
        let answer_pings = async {
            while let Some(reply) = pings.next().await.and_then(|ping| ping.reply) {
                drop(channel.context.client().publish(reply, "".into()).await);
            }
            std::future::pending().await
        };
        let work = async {
            let claim = Report::Claimed { worker: self.worker.setup.name.clone(), pen: fastrand::u64(..) };
            // The run may have just written, and otherwise another worker has.
            while !self.append(&mut past, &claim).await? {
                match self.read_log().await? {
                    Some(now) if !now.is_claimed => past = now,
                    Some(_) => return Ok(Verdict::SomebodyElses),
                    None => return Ok(Verdict::Done),
                }
            }
            self.log(if past.is_claimed { "taken over" } else { "begun" });
            self.carry_out(payload, past, overheard).await
        };
        tokio::select! {
            verdict = work => verdict,
            verdict = answer_pings => verdict,
        }
    }

    /// `None` if it has ended.
    async fn read_log(&self) -> Result<Option<Past>, Fault> {
        let mut past = Past::default();
        while let Some((sequence, entry)) = persist(|| self.channel.next(self.posting, past.cursor)).await? {
            past.cursor = sequence;
            past.changes.extend(entry.change.map(Bundle::from));
            for report in entry.reports {
                past.account.enter(&report);
                match report {
                    Report::Claimed { .. } => {
                        (past.is_claimed, past.fruitless_claims) = (true, past.fruitless_claims + 1)
                    }
                    Report::Billed(_) => past.fruitless_claims = 0,
                    Report::Recorded(turn, _) => past.turns.push(turn),
                    Report::Ended(_) => return Ok(None),
                    _ => {}
                }
            }
        }
        Ok(Some(past))
    }

    /// Returns whether nobody else had written.
    async fn append(&self, past: &mut Past, report: &Report) -> Result<bool, Fault> {
        let entry = Entry { after: past.cursor, reports: vec![report.clone()], change: None };
        let payload = persist(|| self.channel.pack(&entry)).await?;
        let stored = persist(|| self.channel.append(self.posting, entry.after, &payload)).await?;
        if let Some(sequence) = stored {
            past.cursor = sequence;
            past.account.enter(report);
        }
        Ok(stored.is_some())
    }

    async fn carry_out(&self, payload: &[u8], mut past: Past, overheard: Subscriber) -> Result<Verdict, Fault> {
        let prepared = match self.prepare(payload, &mut past).await {
            _ if past.fruitless_claims >= MOST_FRUITLESS_CLAIMS => {
                let message = format!("{MOST_FRUITLESS_CLAIMS} workers in a row were lost while they did this call");
                Err(Failure::new(Cause::Stalled, message).into())
            }
            Err(Fault::Lasting(cause)) => Err(self.signed(Halt::Blocked(Pause::Provider { message: cause }))),
            prepared => Ok(prepared?),
        };
        let (ticket, outfit, bench) = match prepared {
            Ok(prepared) => prepared,
            Err(halt) => {
                let ended = self.append(&mut past, &Report::Ended(Err(halt))).await?;
                return Ok(if ended { Verdict::Done } else { Verdict::SomebodyElses });
            }
        };
        let scribe = Scribe::new(self.channel, self.posting, ticket.orders, past.account);
        let call = async {
            let crashed =
                |_| Err(Failure::new(Cause::Internal, "a worker panicked in this call; please report it").into());
            let result = AssertUnwindSafe(run(ticket, &*outfit, &scribe)).catch_unwind().await.unwrap_or_else(crashed);
            let hands_back = result == Err(Halt::Stopped) && *self.worker.level.borrow() != Level::Go;
            if !hands_back {
                scribe.report(Report::Ended(result.map_err(|halt| self.signed(halt))));
            }
            scribe.close();
            hands_back
        };
        let (hands_back, written) = tokio::select! {
            ended = async { tokio::join!(biased; call, scribe.write(past.cursor, bench)) } => ended,
            never = self.listen(&scribe, overheard) => match never {},
        };
        if let Some(bench) = written? {
            self.yard.give_back(bench.replica).await;
        }
        self.log(if hands_back { "handed back" } else { "ended" });
        Ok(if hands_back { Verdict::HandedBack } else { Verdict::Done })
    }

    /// Gives the ticket as it reads here, with the turns so far.
    async fn prepare(
        &self,
        payload: &[u8],
        past: &mut Past,
    ) -> Result<(Ticket, Arc<dyn Outfit>, Option<Bench>), Fault> {
        let mut ticket: Ticket = persist(|| self.channel.unpack(payload)).await?;
        ticket.orders.absorb(persist(|| self.channel.latest_orders(self.posting)).await?.unwrap_or_default());
        ticket.job.note.take_if(|_| !past.turns.is_empty());
        ticket.job.turns.append(&mut past.turns);
        let outfit = self.yard.outfit(&ticket, &self.worker.setup.workshop).await?;
        let Some(files) = ticket.files.take() else {
            ticket.job.workspace = PathBuf::new();
            return Ok((ticket, outfit, None));
        };
        let replica = self.yard.replica(&files, std::mem::take(&mut past.changes)).await?;
        let inside = ticket.job.workspace.strip_prefix(&files.top).map_err(Fault::lasting)?;
        let is_plain = |part: &Component| matches!(part, Component::Normal(_));
        let workspace: PathBuf = replica.top().components().chain(inside.components().filter(is_plain)).collect();
        std::fs::create_dir_all(&workspace).map_err(Fault::lasting)?;
        if workspace.canonicalize().ok().as_ref() != Some(&workspace) {
            return Err(Fault::lasting("the workspace is a link"));
        }
        ticket.bans.iter_mut().for_each(|ban| ban.rebase(&files.top, replica.top()));
        ticket = rehome(ticket, &files.top, replica.top())?;
        ticket.job.workspace.clone_from(&workspace);
        Ok((ticket, outfit, Some(Bench { replica, workspace, home: files.top })))
    }

    /// Passes on the run's orders, and this worker's own.
    async fn listen(&self, scribe: &Scribe<'_>, mut overheard: Subscriber) -> Infallible {
        let absorb = |orders| scribe.orders.send_modify(|known| known.absorb(orders));
        let overhear = async {
            while let Some(message) = overheard.next().await {
                parse(&message.payload).into_iter().for_each(absorb);
            }
        };
        let drain = async {
            drop(self.worker.level.clone().wait_for(|level| *level != Level::Go).await);
            scribe.raise(Level::Pause);
        };
        let check = async {
            let mut checks = interval(CHECK_INTERVAL);
            checks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
            checks.tick().await;
            loop {
                checks.tick().await;
                self.channel.latest_orders(self.posting).await.into_iter().flatten().for_each(absorb);
                let Some(cursor) = *scribe.resting_at.borrow() else { continue };
                let is_lost = matches!(self.channel.next(self.posting, cursor).await, Ok(Some(_)) | Err(Fault::Gone));
                // The next entry then finds out for sure, and cancels the call.
                if is_lost && *scribe.resting_at.borrow() == Some(cursor) {
                    scribe.report(Report::Progress(Activity::Thinking));
                }
            }
        };
        tokio::join!(overhear, drain, check).2
    }

    /// The user must know which machine to mend.
    fn signed(&self, halt: Halt) -> Halt {
        let Halt::Blocked(Pause::Provider { message }) = halt else { return halt };
        Halt::Blocked(Pause::Provider { message: format!("on the worker {}: {message}", self.worker.setup.name) })
    }
}

async fn run(Ticket { mut job, bans, .. }: Ticket, outfit: &dyn Outfit, host: &dyn Host) -> Result<Value, Halt> {
    let bans: Result<_, String> = bans.into_iter().map(Ban::try_from).collect();
    let backend = outfit.equip(&mut job, bans.map_err(Refusal::Unsupported)?, host)?;
    job.plan = backend.plan(&job.call)?;
    backend.run(job, host).await
}
