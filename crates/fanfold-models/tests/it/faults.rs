//! What goes wrong over HTTP.

use std::time::Duration;

use fanfold_core::{Activity, Cause, Cost, Failure, Halt};
use fanfold_models::Unanswered;
use fanfold_testkit::{ApiError, Gate, RecordingHost, Response, Server};
use futures_util::future::join_all;
use serde_json::json;

use crate::rig::Rig;

async fn failure(rig: &Rig) -> Failure {
    match rig.ask().await {
        Err(Unanswered::Halt(Halt::Failed(failure))) => failure,
        other => panic!("no failure: {other:?}"),
    }
}

#[tokio::test]
async fn a_passing_fault_repeats_the_request_and_is_lost_only_if_it_may_have_been_billed() {
    let faults = [
        (Response::error(ApiError::Overloaded), false),
        (Response::error(ApiError::Internal), false),
        (Response::error(ApiError::RateLimited { retry_after: None }), false),
        (Response::raw(502, "<html>Bad gateway</html>"), false),
        (Response::empty().then_error(ApiError::Overloaded), false),
        (Response::text("par").then_error(ApiError::Overloaded), true),
        (Response::text("par").then_cut(), true),
        (Response::text("par").then_disconnect(), true),
        (Response::disconnect(), true),
    ];
    join_all(faults.map(|(fault, lost)| async move {
        let server = Server::sequence([fault.clone(), Response::text("whole")]);
        let rig = Rig::new(&server);
        assert_eq!(rig.ask().await.unwrap().text(), "whole");
        assert_eq!(rig.lost(), [lost, false], "{fault:?}");
        assert_eq!(server.requests()[0].body(), server.requests()[1].body());
    }))
    .await;
}

#[tokio::test]
async fn a_wait_is_announced_with_the_length_that_the_server_asked_for() {
    let soon = jiff::Timestamp::now() + Duration::from_mins(62);
    let limited = || Response::error(ApiError::RateLimited { retry_after: None });
    for (response, seconds, is_quota) in [
        (limited().header("retry-after", "30"), 30..31, false),
        (limited().header("retry-after-ms", "20000"), 20..21, false),
        (limited().header("retry-after", &soon.strftime("%a, %d %b %Y %T GMT").to_string()), 3_600..3_721, true),
        (ApiError::QuotaSpent { until: soon.strftime("%F at %R UTC").to_string() }.into(), 3_600..3_721, true),
    ] {
        let server = Server::sequence([response, Response::text("ok")]);
        let rig = Rig::new(&server);
        let user = async {
            rig.host.until(|recording| !recording.activities.is_empty()).await;
            rig.host.hurry();
        };
        tokio::join!(rig.ask(), user).0.unwrap();
        match (&rig.recording().activities[0], is_quota) {
            (Activity::Retrying { wait_ms, .. }, false) | (Activity::AwaitingQuota { wait_ms, .. }, true) => {
                assert!(seconds.contains(&(wait_ms / 1_000)), "{wait_ms}");
            }
            other => panic!("{other:?}"),
        }
    }
}

#[tokio::test]
async fn a_refused_key_or_a_spent_quota_blocks_and_starts_nothing_more() {
    let until = "2099-01-01 at 00:00 UTC".to_owned();
    for (error, remedy) in [
        (ApiError::Unauthorized, "check ANTHROPIC_API_KEY"),
        (ApiError::Forbidden, "check ANTHROPIC_API_KEY"),
        (ApiError::OutOfCredit, "credit balance"),
        (ApiError::PaymentRequired, "quota is used up"),
        (ApiError::UsageLimit { until: until.clone() }, "2099-01-01"),
        (ApiError::QuotaSpent { until }, "2099-01-01"),
    ] {
        let server = Server::sequence([error.into()]);
        let rig = Rig::new(&server);
        for message in [rig.blocked().await, rig.blocked().await] {
            assert!(message.contains(remedy), "{message}");
        }
        assert_eq!((rig.lost(), rig.recording().spent()), (vec![false], Cost::ZERO));
    }
}

#[tokio::test]
async fn a_request_that_is_refused_for_itself_is_not_repeated() {
    let too_long = ApiError::PromptTooLong { tokens: 2, maximum: 1 };
    let errors = [ApiError::BadRequest("bad".into()), too_long, ApiError::TooLarge, ApiError::UnknownModel];
    let server = Server::sequence(errors.map(Response::error));
    let rig = Rig::new(&server);
    assert_eq!(failure(&rig).await, Failure::dead_end(Cause::ApiError, "400 invalid_request_error: bad"));
    assert!(matches!(rig.ask().await, Err(Unanswered::ContextFull(_))));
    assert!(matches!(rig.ask().await, Err(Unanswered::ContextFull(_))));
    assert_eq!(failure(&rig).await.cause, Cause::Unsupported);
}

#[tokio::test]
async fn an_unavailable_fable_runs_on_opus() {
    let server = Server::start(|request| match request.model() {
        "claude-fable-5-2" => ApiError::UnknownModel.into(),
        _ => Response::text("ok"),
    });
    let mut rig = Rig::new(&server);
    rig.model = "fable";
    for _ in 0..2 {
        assert_eq!(rig.ask().await.unwrap().model, "anthropic/claude-opus-5-5");
    }
    assert_eq!((server.tally().requests, rig.recording().notices.len()), (3, 2));
}

#[tokio::test]
async fn an_address_that_never_answered_blocks_and_is_named() {
    let elsewhere = Server::dry();
    let page = Server::start(|_| Response::raw(200, "<html></html>").header("content-type", "text/html"));
    let target = format!("{}/v1/messages", elsewhere.url());
    let redirect = Server::start(move |_| Response::raw(307, "").header("location", &target));
    let unheard = tokio::net::TcpSocket::new_v4().unwrap();
    unheard.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let cases = [
        (page.url(), "an HTML page"),
        (redirect.url(), "a redirect"),
        (format!("http://user:hunter2@{}/", unheard.local_addr().unwrap()), "cannot connect"),
        (page.url().replace("http:", "https:"), "ANTHROPIC_BASE_URL"),
        ("localhost:1".to_owned(), "must be a URL"),
    ];
    let key = page.key();
    join_all(cases.map(|(url, words)| async move {
        let rig = Rig::with(&[("ANTHROPIC_BASE_URL", &url), ("ANTHROPIC_API_KEY", key)]);
        let message = rig.blocked().await;
        assert!(message.contains(words) && !message.contains("hunter2"), "{message}");
        assert!(!rig.lost().contains(&true), "{url}");
    }))
    .await;
    assert_eq!(elsewhere.tally().connections, 0);
}

#[tokio::test]
async fn a_key_goes_only_in_its_header() {
    let server = Server::start(|request| {
        assert_eq!(request.header("x-api-key"), None);
        let message = format!("bad header: {}", request.header("authorization").unwrap());
        Response::raw(400, json!({ "error": { "message": message } }).to_string())
    });
    let (url, token) = (format!("{}/v1/", server.url()), format!("{}\r\n", server.key()));
    let rig =
        Rig::with(&[("ANTHROPIC_BASE_URL", &url), ("ANTHROPIC_AUTH_TOKEN", &token), ("ANTHROPIC_API_KEY", "other")]);
    assert!(failure(&rig).await.message.ends_with("bad header: Bearer [key]"));

    let message = Rig::with(&[("ANTHROPIC_BASE_URL", &url), ("ANTHROPIC_API_KEY", "made\nup")]).blocked().await;
    assert!(message.contains("line break") && !message.contains("made"), "{message}");
}

#[tokio::test]
async fn silence_before_or_within_a_stream_is_a_stall() {
    let server = Server::start(|request| match request.number() {
        1 => Response::silence(),
        _ => Response::text("par").then_silence(),
    });
    let mut rig = Rig::new(&server);
    rig.stall = Some(Duration::from_millis(10));
    assert_eq!((failure(&rig).await.cause, rig.lost().len()), (Cause::Stalled, 6));
    assert_eq!(rig.lost().last(), Some(&true));
}

#[tokio::test]
async fn keep_alives_are_not_silence_but_ten_minutes_of_them_are_a_stall() {
    let server = Server::sequence([
        Response::keep_alives(Duration::from_millis(1)),
        Response::text("probed"),
        Response::text("ok"),
    ]);
    let mut rig = Rig::new(&server);
    rig.stall = Some(Duration::from_mins(5));
    let clock = async {
        server.until(|tally| tally.usage.input_tokens > 0).await;
        let mut half_minutes = 0;
        while rig.recording().bills.is_empty() {
            // Real time, in which some keep-alives arrive.
            tokio::time::sleep(Duration::from_millis(100)).await;
            tokio::time::pause();
            tokio::time::advance(Duration::from_secs(30)).await;
            tokio::time::resume();
            half_minutes += 1;
        }
        half_minutes / 2
    };
    let (reply, minutes) = tokio::join!(rig.ask(), clock);
    assert_eq!((reply.unwrap().text(), rig.lost()), ("ok".to_owned(), vec![true, false, false]));
    assert!(minutes >= 10, "{minutes}");
}

#[tokio::test]
async fn a_stream_past_the_size_limit_is_dropped() {
    let server =
        Server::sequence([Response::raw(200, ":".repeat(65 << 20)).header("content-type", "text/event-stream")]);
    assert!(failure(&Rig::new(&server)).await.message.contains("limit of 64 MiB"));
}

#[tokio::test]
async fn a_request_in_flight_outlives_a_pause_but_not_a_cancellation() {
    let gate = Gate::new();
    let server = Server::sequence([Response::text("ok").held_midway(&gate), Response::text("par").then_silence()]);
    let rig = Rig::new(&server);
    let pause = async {
        server.until(|tally| tally.requests == 1).await;
        rig.host.pause();
        gate.open();
    };
    assert_eq!(tokio::join!(rig.ask(), pause).0.unwrap().text(), "ok");

    let host = RecordingHost::new();
    let cancel = async {
        server.until(|tally| tally.requests == 2).await;
        host.cancel();
    };
    assert_eq!(tokio::join!(rig.ask_as(&host), cancel).0, Err(Halt::Stopped.into()));
    assert!(host.recording().bills[0].lost);
    server.until(|tally| tally.hang_ups == 1).await;
}

#[tokio::test]
async fn a_provider_that_takes_three_at_once_answers_everyone() {
    let server = Server::start(|_| Response::text("ok").after(Duration::from_millis(50)));
    server.accept_at_once(3);
    let rig = Rig::new(&server);
    let hosts: Vec<_> = (0..12).map(|_| RecordingHost::new()).collect();
    assert!(join_all(hosts.iter().map(|host| rig.ask_as(host))).await.iter().all(Result::is_ok));
    assert_eq!(server.tally().requests, 12);
}
