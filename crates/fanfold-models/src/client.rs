//! Gets a request answered: rate control, money, retries and substitutes, the same for every provider.

mod probe;
mod search;

use std::{future::pending, sync::Arc, time::Duration};

use fanfold_core::{Activity, Bill, Cause, Cost, Effort, Failure, Halt, Host, Pause, Reply, Usage};
use tokio::time::{Instant, sleep, sleep_until};

pub use self::search::Findings;
use crate::{
    Fault, Manner, Meter, Provider, Request, Sending,
    catalog::Model,
    gate::{Closure, Gate, Permit},
    retry::{Setback, Tries},
    size::Size,
};

const DEFAULT_MAX_TOKENS: u32 = 32_000;
/// For a model whose limit is not known. Nearly every model allows this many.
const CAUTIOUS_MAX_TOKENS: u32 = 16_384;
/// No model takes a longer prompt, and one that is rejected is free.
const LARGEST_PROMPT_TOKENS: u64 = 1 << 20;
/// Below this a reply is too likely to be cut off to be worth buying.
const LEAST_MAX_TOKENS: u32 = 4_096;
/// How long a provider may answer nobody before the run pauses.
const OUTAGE_PATIENCE: Duration = Duration::from_mins(10);
/// The same, before a call that has a substitute turns to it.
const OUTAGE_PATIENCE_WITH_SUBSTITUTE: Duration = Duration::from_mins(1);
/// Being told to wait longer than this is a spent quota, whatever the provider calls it.
const LONGEST_THROTTLE: Duration = Duration::from_mins(1);
/// A shorter wait at the gate is not worth a write to the journal.
const NOTABLE_WAIT: Duration = Duration::from_secs(1);
/// A monthly limit has a reset time too, and a run that waited for it would seem to hang.
const LONGEST_QUOTA_WAIT: Duration = Duration::from_hours(24);

/// One model of one provider, as every agent of a run shares it.
pub(crate) struct Line {
    /// `provider/model`.
    pub name: String,
    pub id: String,
    pub model: Model,
    pub provider: Arc<dyn Provider>,
    pub gate: Gate,
}

/// A line, as one agent is to use it.
pub(crate) struct Candidate {
    pub line: Arc<Line>,
    pub effort: Option<Effort>,
}

/// One agent's way to its model. Once it has turned to a substitute it stays there, which keeps the cache warm.
pub struct Client {
    /// The chosen model, then its substitutes.
    candidates: Vec<Candidate>,
    current: usize,
    /// A program stands in when none of them can answer.
    hands_over: bool,
    purpose: Purpose,
    stall: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Unanswered {
    /// A shorter conversation may yet be answered.
    ContextFull(String),
    Halt(Halt),
}

impl From<Halt> for Unanswered {
    fn from(halt: Halt) -> Self {
        Self::Halt(halt)
    }
}

/// Why one model gave no reply.
enum Miss {
    /// Another model may do better. Without one, the call ends in `halt`.
    Model {
        reason: String,
        halt: Halt,
    },
    Request(Unanswered),
}

impl From<Halt> for Miss {
    fn from(halt: Halt) -> Self {
        Self::Request(halt.into())
    }
}

impl Client {
    pub(crate) fn new(candidates: Vec<Candidate>, stall: Option<Duration>, hands_over: bool) -> Self {
        Self { candidates, current: 0, hands_over, purpose: Purpose::Answer, stall }
    }

    /// The most tokens that the model's context holds.
    pub fn context_tokens(&self) -> u64 {
        self.candidates[self.current].line.model.context_tokens
    }

    /// About how many of them `request` takes.
    pub fn likely_tokens(&self, request: Request<'_>) -> u64 {
        Size::of(request, &self.candidates[self.current].line.name).likely()
    }

    /// Returns without yielding once the reply is paid for, so that the caller can record it along with its bill.
    pub async fn ask(&mut self, request: Request<'_>, host: &dyn Host) -> Result<Reply, Unanswered> {
        let mut passed_over = None;
        loop {
            let Candidate { line, effort } = &self.candidates[self.current];
            let is_last = self.current + 1 == self.candidates.len();
            let last_resort = is_last && !self.hands_over;
            let errand = Errand { line, effort: *effort, request, host, last_resort, purpose: self.purpose };
            match errand.run(self.stall).await {
                Ok(reply) => {
                    if let Some((name, reason)) = passed_over {
                        host.notice(format!("ran on {} because {name} could not answer: {reason}", line.name));
                    }
                    return Ok(reply);
                }
                Err(Miss::Request(unanswered)) => return Err(unanswered),
                Err(Miss::Model { halt, .. }) if is_last => return Err(halt.into()),
                Err(Miss::Model { reason, .. }) => {
                    passed_over.get_or_insert((&line.name, reason));
                    self.current += 1;
                }
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Answer,
    Search,
    Probe,
}

/// One request to one model, however many sendings it takes.
struct Errand<'a> {
    line: &'a Line,
    effort: Option<Effort>,
    request: Request<'a>,
    host: &'a dyn Host,
    last_resort: bool,
    purpose: Purpose,
}

impl<'a> Errand<'a> {
    async fn run(&self, stall: Option<Duration>) -> Result<Reply, Miss> {
        let gate = &self.line.gate;
        let mut tries = Tries::new(stall, gate.score());
        loop {
            let permit = self.admission(&tries).await?;
            let fault = match self.send(tries.stall_window()).await? {
                Some(Ok(reply)) => {
                    permit.answered();
                    return Ok(reply);
                }
                Some(Err(fault)) => fault,
                None => continue,
            };
            let Some((reason, wait)) = self.weigh(fault, permit, &mut tries)? else { continue };
            if gate.check_open(self.patience()).is_ok() {
                self.wait(Activity::Retrying { reason, wait_ms: wait.as_millis() as u64 }, Instant::now() + wait)
                    .await?;
            }
            if tries.take_doubt() && self.purpose != Purpose::Probe {
                self.probe().await?;
                tries.vouched(gate.score());
            }
        }
    }

    async fn admission(&self, tries: &Tries) -> Result<Permit<'a>, Miss> {
        loop {
            let closure = tokio::select! {
                biased;
                entry = self.line.gate.enter(self.patience()) => match entry {
                    Ok(permit) => return Ok(permit),
                    Err(closure) => closure,
                },
                () = async { self.host.paused().await } => return Err(Halt::Stopped.into()),
                () = async { self.host.hurried().await } => {
                    self.line.gate.hurry();
                    continue;
                }
                // A request that has failed has said why it waits already.
                closure = self.announce_wait(), if tries.count() == 0 => closure,
            };
            match closure {
                Closure::Until { reset, message } if self.last_resort => {
                    let wait_ms = (reset - Instant::now()).as_millis() as u64;
                    let waited = self.wait(Activity::AwaitingQuota { reason: message, wait_ms }, reset).await;
                    self.host.progress(Activity::Thinking);
                    waited?;
                }
                Closure::Until { message: reason, .. } | Closure::Blocked(reason) => {
                    let halt = Halt::Blocked(Pause::Provider { message: format!("{}: {reason}", self.line.name) });
                    return Err(Miss::Model { reason, halt });
                }
                Closure::NoSuchModel(reason) => return Err(self.give_up(Cause::Unsupported, reason)),
            }
        }
    }

    /// Never returns, so that the request keeps its place at the gate.
    async fn announce_wait<T>(&self) -> T {
        sleep(NOTABLE_WAIT).await;
        self.host.progress(Activity::Throttled { reason: format!("{} is turning requests away", self.line.name) });
        pending().await
    }

    /// Reserves the worst case, sends the request once, and settles. `None` if the gate closed in the meantime.
    async fn send(&self, stall: Duration) -> Result<Option<Result<Reply, Fault>>, Halt> {
        let Line { name, id, model, provider, gate } = self.line;
        let Model { price, thinks, cache_marks, .. } = *model;
        let size = Size::of(self.request, name);
        let prompt = size.at_most().min(LARGEST_PROMPT_TOKENS.max(model.context_tokens));
        let most = DEFAULT_MAX_TOKENS.min(model.output_tokens.unwrap_or(CAUTIOUS_MAX_TOKENS));
        let least = LEAST_MAX_TOKENS.min(most);
        let (prompt, least, most, fee) = match self.purpose {
            Purpose::Answer => (prompt, least, most, Cost::ZERO),
            Purpose::Search => (prompt + search::MOST_FOUND_TOKENS, least, least, search::FEE),
            Purpose::Probe => (prompt, probe::MAX_TOKENS, probe::MAX_TOKENS, Cost::ZERO),
        };
        let grant =
            self.host.reserve(price.worst_case(prompt, least) + fee, price.worst_case(prompt, most) + fee).await? - fee;
        if gate.check_open(self.patience()).is_err() {
            self.host.settle(Bill { model: name.clone(), ..Bill::default() });
            return Ok(None);
        }

        let open_ended = model.output_tokens.is_none() && !price.is_metered() && self.purpose != Purpose::Probe;
        let searches = self.purpose == Purpose::Search;
        let manner = Manner { effort: self.effort, thinks, cache_marks, open_ended, searches, brief_bytes: None };
        let max_tokens = price.output_within(grant, prompt, most);
        let sending = Sending { request: self.request, name, model: id, max_tokens, manner, stall };
        let mut meter = Meter::default();
        let sent = tokio::select! {
            biased;
            () = self.host.cancelled() => Err(Halt::Stopped),
            // A free request wastes nothing by ending now, and may be waiting minutes for a model's download.
            () = self.host.paused(), if !price.is_metered() => Err(Halt::Stopped),
            sent = provider.send(sending, &mut meter, self.host) => Ok(sent),
        };
        let mut is_guess = model.estimated;
        // A reply that counted as free would let a run pass its ceiling and its budget.
        if let (Ok(Ok(reply)), 0) = (&sent, meter.usage.prompt_tokens() + meter.usage.output_tokens) {
            meter.usage = size.guess_usage(reply);
            is_guess = price.is_metered();
        }
        let was_used = meter.in_flight || meter.usage != Usage::default();
        let fees = Cost::from_nanos(search::FEE.nanos() * u64::from(meter.searches));
        self.host.settle(Bill {
            model: name.clone(),
            usage: meter.usage,
            cost: meter.charged.unwrap_or_else(|| price.of(meter.usage) + fees),
            cache_saving: model.cache_saving(meter.usage),
            estimated: is_guess && was_used && meter.charged.is_none(),
            notional: false,
            lost: meter.in_flight,
        });
        Ok(Some(sent?.map(|reply| Reply { model: name.clone(), ..reply })))
    }

    /// Tells the gate of a fault. Gives the reason and the wait for another try, or `None` if the gate now decides.
    fn weigh(&self, fault: Fault, permit: Permit<'_>, tries: &mut Tries) -> Result<Option<(String, Duration)>, Miss> {
        let close = |permit: Permit<'_>, closure| {
            permit.close(closure, self.patience());
            Ok(None)
        };
        let (message, retry_after, setback) = match fault {
            Fault::Rejected(message) => {
                permit.answered();
                return Err(Halt::from(Failure::dead_end(Cause::ApiError, message)).into());
            }
            Fault::ContextFull(message) => {
                permit.answered();
                return Err(Miss::Request(Unanswered::ContextFull(message)));
            }
            Fault::Stalled(message) if self.purpose == Purpose::Probe => (message, None, Some(Setback::Blameless)),
            Fault::Stalled(message) if tries.stalled(self.line.gate.score()) => {
                return Ok(Some((message, Duration::ZERO)));
            }
            Fault::Stalled(message) => {
                return Err(self.give_up(Cause::Stalled, format!("{message}, after {} tries", tries.count())));
            }
            Fault::Unavailable(message) => return close(permit, Closure::Blocked(message)),
            Fault::NoSuchModel(message) => return close(permit, Closure::NoSuchModel(message)),
            Fault::Quota { message, resets_in } => return close(permit, spent_quota(message, resets_in)),
            Fault::Throttled { message, retry_after } | Fault::Broken { message, retry_after }
                if retry_after > Some(LONGEST_THROTTLE) =>
            {
                return close(permit, spent_quota(message, retry_after));
            }
            Fault::Unreachable(message) => (message, None, None),
            Fault::Throttled { message, retry_after } => {
                (message, retry_after, Some(if permit.probe { Setback::Blameless } else { Setback::Throttled }))
            }
            Fault::Broken { message, retry_after } => (message, retry_after, Some(Setback::Broken)),
        };
        permit.failed(&message, retry_after, setback.is_none());
        match tries.failed(setback.unwrap_or(Setback::Blameless), retry_after, self.line.gate.score()) {
            Some(wait) => Ok(Some((message, wait))),
            None => {
                let reason = format!("{message}, after {} tries while other requests succeeded", tries.count());
                Err(self.give_up(Cause::ApiError, reason))
            }
        }
    }

    async fn wait(&self, activity: Activity, until: Instant) -> Result<(), Halt> {
        self.host.progress(activity);
        tokio::select! {
            biased;
            () = self.host.paused() => return Err(Halt::Stopped),
            () = self.host.hurried() => self.line.gate.hurry(),
            () = sleep_until(until) => {}
        }
        Ok(())
    }

    fn patience(&self) -> Duration {
        if self.last_resort { OUTAGE_PATIENCE } else { OUTAGE_PATIENCE_WITH_SUBSTITUTE }
    }

    fn give_up(&self, cause: Cause, reason: String) -> Miss {
        Miss::Model { halt: Failure::new(cause, format!("{}: {reason}", self.line.name)).into(), reason }
    }
}

fn spent_quota(message: String, resets_in: Option<Duration>) -> Closure {
    match resets_in.filter(|wait| !wait.is_zero() && *wait <= LONGEST_QUOTA_WAIT) {
        Some(wait) => Closure::Until { reset: Instant::now() + wait, message },
        None => Closure::Blocked(format!("the quota is used up; raise it, or wait until it resets ({message})")),
    }
}

#[cfg(test)]
mod tests;
