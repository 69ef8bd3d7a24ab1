//! What takes minutes, on a paused clock. That cannot wait for a socket, so the provider here is a closure.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use async_trait::async_trait;
use fanfold_core::{Preamble, StopReason, Turn, Usage};
use fanfold_testkit::{Recording, RecordingHost};
use futures_util::future::join_all;
use tokio::time::sleep;

use super::*;
use crate::catalog::ANTHROPIC;

const ROUND_TRIP: Duration = Duration::from_millis(5);
const WORK: Duration = Duration::from_millis(300);

struct Seen<'a> {
    prompt: &'a str,
    at: Duration,
    busy: usize,
    stall: Duration,
}

/// Gives how long a request takes, or its fault.
struct Scripted<F> {
    script: F,
    start: Instant,
    busy: AtomicUsize,
}

#[async_trait]
impl<F: Fn(Seen<'_>) -> Result<Duration, Fault> + Send + Sync> Provider for Scripted<F> {
    async fn send(&self, sending: Sending<'_>, _: &mut Meter, _: &dyn Host) -> Result<Reply, Fault> {
        let [Turn::Task(prompt)] = sending.request.turns else { panic!("the conversation changed") };
        sleep(ROUND_TRIP).await;
        let seen = Seen { prompt, at: self.start.elapsed(), busy: self.busy.load(Relaxed), stall: sending.stall };
        let work = (self.script)(seen)?;
        self.busy.fetch_add(1, Relaxed);
        sleep(work).await;
        self.busy.fetch_sub(1, Relaxed);
        Ok(Reply { model: String::new(), blocks: Vec::new(), stop: StopReason::Done, usage: Usage::default() })
    }
}

fn line(name: &str, script: impl Fn(Seen<'_>) -> Result<Duration, Fault> + Send + Sync + 'static) -> Arc<Line> {
    let provider = Arc::new(Scripted { script, start: Instant::now(), busy: AtomicUsize::new(0) });
    Arc::new(Line { name: name.into(), id: name.into(), model: ANTHROPIC.unlisted(name), provider, gate: Gate::new() })
}

fn throttled(seconds: Option<u64>) -> Result<Duration, Fault> {
    Err(Fault::Throttled { message: "busy".into(), retry_after: seconds.map(Duration::from_secs) })
}

async fn ask(lines: &[&Arc<Line>], prompt: &str, host: &RecordingHost) -> Result<Reply, Unanswered> {
    let request = Request { preamble: &Preamble::default(), turns: &[Turn::Task(prompt.into())] };
    let candidates = lines.iter().map(|line| Candidate { line: Arc::clone(line), effort: None });
    Client::new(candidates.collect(), None, false).ask(request, host).await
}

struct Crowd {
    answers: Vec<Result<Reply, Unanswered>>,
    recordings: Vec<Recording>,
    took: Duration,
}

impl Crowd {
    async fn ask(lines: &[&Arc<Line>], size: usize) -> Self {
        let (start, hosts) = (Instant::now(), (0..size).map(|_| RecordingHost::new()).collect::<Vec<_>>());
        let agents = hosts.iter().enumerate().map(|(n, host)| async move { ask(lines, &n.to_string(), host).await });
        let answers = join_all(agents).await;
        Self { answers, recordings: hosts.iter().map(RecordingHost::recording).collect(), took: start.elapsed() }
    }

    fn lost(&self) -> usize {
        self.answers.iter().filter(|answer| answer.is_err()).count()
    }

    fn requests(&self) -> usize {
        self.recordings.iter().map(|recording| recording.bills.len()).sum()
    }
}

fn cause(answer: &Result<Reply, Unanswered>) -> Option<Cause> {
    if let Err(Unanswered::Halt(Halt::Failed(failure))) = answer { Some(failure.cause) } else { None }
}

fn is_blocked(answer: &Result<Reply, Unanswered>) -> bool {
    matches!(answer, Err(Unanswered::Halt(Halt::Blocked(_))))
}

#[tokio::test(start_paused = true)]
async fn concurrency_settles_at_what_the_provider_takes() {
    for retry_after in [None, Some(1)] {
        let line = line("m", move |seen| if seen.busy < 3 { Ok(WORK) } else { throttled(retry_after) });
        let crowd = Crowd::ask(&[&line], 60).await;
        assert_eq!(crowd.lost(), 0);
        assert!(crowd.took < Duration::from_secs(8), "{:?}", crowd.took);
        assert!(crowd.requests() < 130, "{}", crowd.requests());
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_is_held_at_the_gate_says_so_once_and_one_that_is_not_says_nothing() {
    let line = line("m", |seen| if seen.at < Duration::from_secs(10) { throttled(Some(20)) } else { Ok(WORK) });
    let after = async |seconds| {
        sleep(Duration::from_secs(seconds)).await;
        Crowd::ask(&[&line], 1).await.recordings.remove(0).activities
    };
    let (refused, held, free) = tokio::join!(after(0), after(1), after(60));
    assert!(matches!(refused[..], [Activity::Retrying { .. }]), "{refused:?}");
    assert_eq!(held, [Activity::Throttled { reason: "m is turning requests away".into() }]);
    assert_eq!(free, []);
}

#[tokio::test(start_paused = true)]
async fn no_capacity_or_passing_outage_loses_an_item() {
    let mut rng = fastrand::Rng::with_seed(7);
    for round in 0..100 {
        fastrand::seed(round);
        let (capacity, work) = (rng.usize(1..10), Duration::from_millis(rng.u64(10..90_000)));
        let from = Duration::from_millis(rng.u64(..20_000));
        let outage = from..from + Duration::from_secs(rng.u64(..300));
        let retry_after = rng.bool().then(|| rng.u64(..20));
        let line = line("m", move |seen| {
            let refused = seen.busy >= capacity || outage.contains(&seen.at);
            if refused { throttled(retry_after) } else { Ok(work.mul_f64(0.5 + fastrand::f64())) }
        });
        assert_eq!(Crowd::ask(&[&line], rng.usize(1..40)).await.lost(), 0, "round {round}");
    }
}

#[tokio::test(start_paused = true)]
async fn ten_seconds_of_overload_are_waited_out_together() {
    let line = line("m", |seen| if seen.at < Duration::from_secs(10) { throttled(None) } else { Ok(WORK) });
    let crowd = Crowd::ask(&[&line], 32).await;
    assert_eq!(crowd.lost(), 0);
    assert!(crowd.took < Duration::from_secs(14), "{:?}", crowd.took);
    assert!(crowd.requests() < 100, "{}", crowd.requests());
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_answers_nobody_blocks_after_ten_minutes() {
    for size in [1, 20] {
        let crowd = Crowd::ask(&[&line("m", |_| Err(Fault::broken("500")))], size).await;
        assert!(crowd.answers.iter().all(is_blocked));
        assert_eq!(crowd.took.as_secs() / 60, 10);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_that_fails_while_others_succeed_is_given_up() {
    let line = line("m", |seen| if seen.prompt == "4" { Err(Fault::broken("500")) } else { Ok(WORK) });
    let crowd = Crowd::ask(&[&line], 5).await;
    assert_eq!((crowd.lost(), cause(&crowd.answers[4])), (1, Some(Cause::ApiError)));
}

#[tokio::test(start_paused = true)]
async fn the_last_successes_before_an_outage_blame_nobody() {
    let line = line("m", |seen| match (seen.prompt, seen.at.as_secs()) {
        ("0" | "1", _) | (_, 300..) => Ok(WORK),
        _ => Err(Fault::broken("500")),
    });
    assert_eq!(Crowd::ask(&[&line], 6).await.lost(), 0);
}

#[tokio::test(start_paused = true)]
async fn the_stall_window_doubles_for_six_tries() {
    let silent = |stall| Err(Fault::Stalled(format!("silent for {stall:?}")));
    let line = line("m", move |seen| if seen.prompt == "0" { silent(seen.stall) } else { Ok(WORK) });
    let crowd = Crowd::ask(&[&line], 1).await;
    let failure = Failure::new(Cause::Stalled, "m: silent for 5760s, after 6 tries");
    assert_eq!(crowd.answers, [Err(Halt::from(failure).into())]);
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_goes_silent_blocks_with_one_request_lost_for_each_agent() {
    let crowd = Crowd::ask(&[&line("m", |_| Err(Fault::Stalled("silent".into())))], 8).await;
    assert!(crowd.answers.iter().all(is_blocked));
    assert_eq!(crowd.took.as_secs() / 60, 10);
    let dear = |recording: &Recording| recording.reservations.iter().filter(|it| it.most.dollars() > 0.1).count();
    assert_eq!(crowd.recordings.iter().map(dear).collect::<Vec<_>>(), [1; 8]);
}

#[tokio::test(start_paused = true)]
async fn a_request_that_always_breaks_is_given_up_even_when_it_is_alone() {
    let line = line("m", |seen| if seen.prompt == "0" { Err(Fault::broken("cut")) } else { Ok(WORK) });
    let crowd = Crowd::ask(&[&line], 1).await;
    assert_eq!((cause(&crowd.answers[0]), crowd.requests()), (Some(Cause::ApiError), 12));
}

#[tokio::test(start_paused = true)]
async fn a_reset_that_never_comes_is_not_waited_for_for_ever() {
    for (retry_after, minutes) in [(90, 10), (3_600, 120)] {
        let crowd = Crowd::ask(&[&line("m", move |_| throttled(Some(retry_after)))], 4).await;
        assert!(crowd.answers.iter().all(is_blocked));
        assert_eq!(crowd.took.as_secs() / 60, minutes);
    }
}

fn spent_for_an_hour(seen: Seen<'_>) -> Result<Duration, Fault> {
    let resets_in = Duration::from_hours(1).checked_sub(seen.at);
    resets_in.map_or(Ok(WORK), |_| Err(Fault::Quota { message: "spent".into(), resets_in }))
}

#[tokio::test(start_paused = true)]
async fn a_spent_quota_starts_nothing_more_until_it_resets() {
    let line = line("m", spent_for_an_hour);
    let late = async {
        sleep(Duration::from_secs(1)).await;
        Crowd::ask(&[&line], 10).await
    };
    let (first, late) = tokio::join!(async { Crowd::ask(&[&line], 1).await }, late);
    assert_eq!((first.lost(), late.lost(), first.requests(), late.requests()), (0, 0, 2, 10));
    for recording in late.recordings {
        assert!(matches!(recording.activities[..], [Activity::AwaitingQuota { .. }, Activity::Thinking, ..]));
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_ends_when_hurried_or_paused() {
    let (line, host, start) = (line("m", spent_for_an_hour), RecordingHost::new(), Instant::now());
    let user = async {
        host.until(|recording| recording.activities.len() == 1).await;
        host.hurry();
        host.until(|recording| recording.activities.len() == 3).await;
        host.pause();
    };
    let lines = [&line];
    let (answer, ()) = tokio::join!(ask(&lines, "p", &host), user);
    assert_eq!((answer, host.recording().bills.len()), (Err(Halt::Stopped.into()), 2));
    assert!(start.elapsed() < Duration::from_secs(1));
}

#[tokio::test(start_paused = true)]
async fn a_substitute_spares_the_wait_for_a_quota_or_an_outage() {
    for first in [line("first", spent_for_an_hour), line("first", |_| throttled(None))] {
        let crowd = Crowd::ask(&[&first, &line("second", |_| Ok(WORK))], 4).await;
        assert!(crowd.took < Duration::from_secs(90));
        for (answer, recording) in crowd.answers.iter().zip(&crowd.recordings) {
            assert_eq!(answer.as_ref().unwrap().model, "second");
            assert!(recording.notices[0].starts_with("ran on second because first could not answer"));
        }
    }
}
