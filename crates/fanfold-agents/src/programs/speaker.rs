//! Gets a request answered by a program: its slot, money, retries and quota, the same for every program.

use std::{
    fmt::Display,
    mem::take,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use fanfold_core::{Activity, Bill, Cause, Cost, Failure, Halt, Host, Pause, Reply, ToolCall, Usage, excerpt};
use fanfold_models::{Findings, Program, ProgramKind, Request, Route};
use fanfold_tools::{Access, Output};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep, timeout},
};

use super::{
    Closure, Programs, acp, claude, codex,
    exchange::{Exchange, Heard, Patience},
    search,
    session::{Brief, Meter, Trouble},
};

/// What is set aside for a turn, whose real size only the program knows.
const TOKEN_TURN: Usage =
    Usage { input_tokens: 10_000, cache_read_tokens: 0, cache_write_tokens: 0, output_tokens: 1_000 };
/// Starting is not silence, but it must end too.
const LONGEST_START: Duration = Duration::from_mins(2);
const DEFAULT_STALL: Duration = Duration::from_mins(3);
/// For a program that shows nothing while its model thinks or writes a long tool call.
const DEFAULT_STALL_UNSTREAMED: Duration = Duration::from_mins(10);
/// Keeps a script's `stallMs` from overflowing the clock.
const LONGEST_STALL: Duration = Duration::from_hours(24);
const STALLS: u32 = 6;
const CRASHES: u32 = 4;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const OUTAGE_PATIENCE: Duration = Duration::from_mins(10);
const OUTAGE_PATIENCE_WITH_SUBSTITUTE: Duration = Duration::from_mins(1);
/// A weekly limit has a reset time too, and a run that waited for it would seem to hang.
const LONGEST_QUOTA_WAIT: Duration = Duration::from_hours(24);
/// A reset time that has passed, as a clock that is ahead makes it, must not start processes without pause.
const SHORTEST_QUOTA_WAIT: Duration = Duration::from_secs(5);
const QUOTED_CHARACTERS: usize = 600;

/// An agent keeps its slot while it searches, so a search that waited for one might wait for ever.
static SEARCHERS: Semaphore = Semaphore::const_new(Semaphore::MAX_PERMITS);

/// One agent's way to a program.
pub struct Speaker<'a> {
    programs: &'a Programs,
    route: Route,
    program: Program,
    access: Access,
    stall: Duration,
    last_resort: bool,
    running: Option<(Exchange, SemaphorePermit<'a>)>,
    /// The last model to answer that the user has been told of.
    announced: String,
    /// It makes one web search for an agent, in that agent's slot.
    searches: bool,
}

/// One request's setbacks so far.
#[derive(Default)]
struct Tries {
    stalls: u32,
    crashes: u32,
    outages: u32,
    /// Spent on tries that met an outage, and on waiting after them.
    out_for: Duration,
}

impl<'a> Speaker<'a> {
    pub fn new(
        programs: &'a Programs,
        route: Route,
        program: Program,
        access: Access,
        stall: Option<Duration>,
        last_resort: bool,
    ) -> Self {
        let usual = if program.kind == ProgramKind::Claude { DEFAULT_STALL } else { DEFAULT_STALL_UNSTREAMED };
        let stall = stall.filter(|stall| !stall.is_zero()).unwrap_or(usual).min(LONGEST_STALL);
        Self {
            programs,
            announced: route.id.clone(),
            route,
            program,
            access,
            stall,
            last_resort,
            running: None,
            searches: false,
        }
    }

    /// Leaves no process behind when it fails.
    pub async fn ask(&mut self, request: Request<'_>, host: &dyn Host) -> Result<Reply, Halt> {
        let mut tries = Tries::default();
        if let Some((exchange, _)) = &mut self.running {
            exchange.catch_up(request.turns);
        }
        loop {
            let slot = self.admission(host).await?;
            let began = Instant::now();
            let outcome = self.attempt(slot, request, &tries, host).await;
            let complaints = if matches!(outcome, Ok(Ok(_))) { String::new() } else { self.close().await };
            match outcome? {
                Ok(reply) => return Ok(reply),
                Err(trouble) => self.weigh(trouble, &complaints, began, &mut tries, host).await?,
            }
        }
    }

    pub async fn search(&self, query: &str, host: &dyn Host) -> Result<Findings, Halt> {
        if self.program.kind == ProgramKind::Acp {
            return Ok(Findings::Failed(format!("{} has no search that fanfold can use", self.route.name)));
        }
        let Self { programs, route, program, access, stall, last_resort, .. } = self;
        let searcher = Self::new(programs, route.clone(), program.clone(), *access, Some(*stall), *last_resort);
        let mut searcher = Self { searches: true, ..searcher };
        let (preamble, turns) = search::errand(query);
        let reply = searcher.ask(Request { preamble: &preamble, turns: &turns }, host).await;
        searcher.close().await;
        reply.map(|reply| search::findings(&reply, programs))
    }

    pub fn own_result(&self, call: &ToolCall) -> Option<Output> {
        self.running.as_ref()?.0.own_result(call)
    }

    /// Gives the program's last complaints.
    pub async fn close(&mut self) -> String {
        match self.running.take() {
            Some((exchange, _slot)) => exchange.end().await,
            None => String::new(),
        }
    }

    /// Waits until the route is open and, if no process is running, for a slot for one.
    async fn admission(&mut self, host: &dyn Host) -> Result<Option<SemaphorePermit<'a>>, Halt> {
        loop {
            let slot = match self.running {
                Some(_) => None,
                None if self.searches => SEARCHERS.try_acquire().ok(),
                None => {
                    if self.programs.slots().available_permits() == 0 {
                        host.progress(Activity::Queued);
                    }
                    tokio::select! {
                        biased;
                        () = host.paused(), if self.closure().is_none() => return Err(Halt::Stopped),
                        slot = self.programs.slots().acquire() => slot.ok(),
                    }
                }
            };
            let Some(Closure { reason, until }) = self.closure() else { return Ok(slot) };
            drop(slot);
            self.close().await;
            let Some(until) = until.filter(|_| self.last_resort) else {
                return Err(Halt::Blocked(Pause::Provider { message: format!("{}: {reason}", self.route.name) }));
            };
            let wait = until - Instant::now();
            let waited =
                self.wait(Activity::AwaitingQuota { reason, wait_ms: wait.as_millis() as u64 }, wait, host).await;
            host.progress(Activity::Thinking);
            waited?;
        }
    }

    fn closure(&self) -> Option<Closure> {
        let closure = self.programs.closures().get(&self.route.name).cloned();
        closure.filter(|closure| closure.until.is_none_or(|until| until > Instant::now()))
    }

    async fn attempt(
        &mut self,
        slot: Option<SemaphorePermit<'a>>,
        request: Request<'_>,
        tries: &Tries,
        host: &dyn Host,
    ) -> Result<Result<Reply, Trouble>, Halt> {
        if let Some(slot) = slot {
            let started = tokio::select! {
                biased;
                () = host.paused() => return Err(Halt::Stopped),
                started = timeout(LONGEST_START, self.start(request)) => started,
            };
            let unfinished = || Trouble::Unavailable(format!("{} did not finish starting", self.path()));
            match started.unwrap_or_else(|_| Err(unfinished())) {
                Ok(exchange) => self.running = Some((exchange, slot)),
                Err(trouble) => return Ok(Err(trouble)),
            }
        }
        let patience = Patience {
            silence: self.stall * (1 << tries.stalls),
            outage: self.patience().saturating_sub(tries.out_for),
        };
        let most = self.programs.router.bill(&self.route.name, "", TOKEN_TURN).cost;
        let mut usage = Usage::default();
        while let Some((exchange, _)) = &mut self.running {
            host.reserve(most.min(Cost::from_nanos(1)), most).await?;
            let mut meter = Meter::default();
            let heard = exchange.listen(&mut meter, patience, self.programs, host).await;
            // A reply that counted as free would let a run pass its ceiling. An ACP session makes its own estimates.
            let is_counted = usage != Usage::default() || meter.usage != Usage::default();
            if let Heard::Reply(blocks, stop) = &heard
                && !(is_counted || exchange.is_ahead() || self.program.kind == ProgramKind::Acp)
            {
                let reply = Reply { model: self.route.name.clone(), blocks: blocks.clone(), stop: *stop, usage };
                (meter.usage, meter.estimated) = (request.guess_usage(&reply), true);
            }
            usage += meter.usage;
            let lost = matches!(heard, Heard::Halt(_) | Heard::Trouble(Trouble::Stalled | Trouble::Crashed(_)));
            self.settle(meter, lost, host);
            match heard {
                Heard::Again => {}
                Heard::Reply(blocks, stop) => {
                    return Ok(Ok(Reply { model: self.route.name.clone(), blocks, stop, usage }));
                }
                Heard::Trouble(trouble) => return Ok(Err(trouble)),
                Heard::Halt(halt) => return Err(halt),
            }
        }
        Ok(Err(Trouble::exited()))
    }

    async fn start(&self, Request { preamble, turns }: Request<'_>) -> Result<Exchange, Trouble> {
        let Self { programs, route, program, access, .. } = self;
        let brief = Brief { programs, route, program, preamble, turns, access: *access, searches: self.searches };
        let opened = match program.kind {
            ProgramKind::Claude => claude::open(brief).await,
            ProgramKind::Codex => codex::open(brief).await,
            ProgramKind::Acp => acp::open(brief).await,
        };
        opened.map(Exchange::new)
    }

    fn settle(&mut self, mut meter: Meter, lost: bool, host: &dyn Host) {
        let bill = self.programs.router.bill(&self.route.name, &meter.served, meter.usage);
        host.settle(Bill { notional: meter.notional, estimated: bill.estimated || meter.estimated, lost, ..bill });
        // Two names for one model differ by what is around them: an alias, a date, a cloud's prefix.
        if !meter.served.contains(&self.announced) && !self.announced.contains(&meter.served) {
            host.notice(format!("{} answered with {}, unasked", self.route.name, meter.served));
            self.announced = take(&mut meter.served);
        }
    }

    /// Returns if it is worth another try.
    async fn weigh(
        &self,
        mut trouble: Trouble,
        complaints: &str,
        began: Instant,
        tries: &mut Tries,
        host: &dyn Host,
    ) -> Result<(), Halt> {
        if let Some(words) = trouble.words_mut() {
            *words = self.programs.scrub(words);
        }
        let quote = |words: &str| format!("{}: {}", self.route.name, excerpt(words, QUOTED_CHARACTERS));
        let close = |reason: String, until| {
            self.programs.closures().insert(self.route.name.clone(), Closure { reason, until });
            Ok(())
        };
        let (reason, wait) = match trouble {
            Trouble::Rejected(words) => return Err(Failure::dead_end(Cause::ApiError, quote(&words)).into()),
            Trouble::ContextFull(words) => return Err(Failure::dead_end(Cause::Context, quote(&words)).into()),
            Trouble::NoSuchModel(words) => return Err(Failure::new(Cause::Unsupported, quote(&words)).into()),
            Trouble::Unavailable(words) => return close(words + &self.way_around(), None),
            Trouble::Quota(words, reset) => {
                return match reset.and_then(time_until) {
                    Some(wait) => close(words, Some(Instant::now() + wait)),
                    None => {
                        let reason = format!("the quota is used up; raise it, or wait until it resets ({words})");
                        close(reason + &self.way_around(), None)
                    }
                };
            }
            Trouble::Stalled => {
                let words = format!("silent for {} ms", (self.stall * (1 << tries.stalls)).as_millis());
                tries.stalls += 1;
                if tries.stalls == STALLS {
                    return Err(Failure::new(Cause::Stalled, quote(&format!("{words}, after {STALLS} tries"))).into());
                }
                (words, Duration::ZERO)
            }
            Trouble::Crashed(words) => {
                let complaints = self.programs.scrub(complaints);
                let words =
                    if complaints.is_empty() { words } else { format!("{words} ({}): {complaints}", self.path()) };
                tries.crashes += 1;
                if tries.crashes == CRASHES {
                    return Err(Failure::new(Cause::ApiError, quote(&format!("{CRASHES} times, {words}"))).into());
                }
                (words, back_off(tries.crashes))
            }
            Trouble::Outage(words) => {
                tries.outages += 1;
                let wait = back_off(tries.outages);
                tries.out_for += began.elapsed() + wait;
                if tries.out_for >= self.patience() {
                    let message = quote(&format!("it keeps failing; try again later ({words})"));
                    return Err(Halt::Blocked(Pause::Provider { message }));
                }
                (words, wait)
            }
        };
        let reason = excerpt(&reason, QUOTED_CHARACTERS);
        self.wait(Activity::Retrying { reason, wait_ms: wait.as_millis() as u64 }, wait, host).await
    }

    async fn wait(&self, activity: Activity, wait: Duration, host: &dyn Host) -> Result<(), Halt> {
        host.progress(activity);
        tokio::select! {
            biased;
            () = host.paused() => return Err(Halt::Stopped),
            () = host.hurried() => self.programs.closures().retain(|_, closure| closure.until.is_none()),
            () = sleep(wait) => {}
        }
        Ok(())
    }

    fn path(&self) -> impl Display {
        self.program.command[0].display()
    }

    /// To follow a remedy, if the run could go on elsewhere.
    fn way_around(&self) -> String {
        let other = self.programs.router.provider_besides(self.route.name.split('/').next().unwrap_or_default());
        other.map(|name| format!("; or go on with `fanfold resume --provider {name}`")).unwrap_or_default()
    }

    fn patience(&self) -> Duration {
        if self.last_resort { OUTAGE_PATIENCE } else { OUTAGE_PATIENCE_WITH_SUBSTITUTE }
    }
}

fn back_off(failures: u32) -> Duration {
    let longest = FIRST_WAIT.saturating_mul(2_u32.saturating_pow(failures - 1)).min(LONGEST_WAIT);
    longest.mul_f64(0.5 + fastrand::f64() / 2.0)
}

/// `None` if it is too far off to wait for.
fn time_until(reset: u64) -> Option<Duration> {
    let wait = Duration::from_secs(reset).saturating_sub(SystemTime::now().duration_since(UNIX_EPOCH).ok()?);
    (wait <= LONGEST_QUOTA_WAIT).then(|| wait.max(SHORTEST_QUOTA_WAIT))
}
