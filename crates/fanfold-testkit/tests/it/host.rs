use fanfold_core::{Bill, Cost, Footprint, Halt, Host, Turn};
use fanfold_testkit::RecordingHost;
use futures_util::FutureExt;

const fn nanos(count: u64) -> Cost {
    Cost::from_nanos(count)
}

#[tokio::test]
async fn it_records_and_limits_grants() {
    let host = RecordingHost::new();
    host.limit_grants(nanos(5));
    host.record(Turn::Task("Go".into()), Footprint::default());
    assert_eq!(host.reserve(nanos(6), nanos(9)).await, Err(Halt::Stopped));
    assert_eq!(host.reserve(nanos(1), nanos(9)).await, Ok(nanos(5)));
    host.settle(Bill { cost: nanos(3), ..Bill::default() });
    host.record(Turn::Note("Late".into()), Footprint { command_failed: true, ..Footprint::default() });
    host.until(|recording| recording.turns.len() == 2).await;

    let recording = host.recording();
    assert_eq!((recording.durable_turns, recording.reservations.len(), recording.spent()), (1, 1, nanos(3)));
    assert!(recording.footprint().command_failed);
}

#[tokio::test]
async fn it_signals() {
    let host = RecordingHost::new();
    let heard = || [host.hurried(), host.paused(), host.cancelled()].map(|signal| signal.now_or_never().is_some());
    assert_eq!(heard(), [false, false, false]);
    host.hurry();
    assert_eq!(heard(), [true, false, false]);
    host.pause();
    assert_eq!(heard(), [false, true, false]);
    assert_eq!(host.reserve(nanos(1), nanos(1)).await, Err(Halt::Stopped));
    host.cancel();
    assert_eq!(heard(), [false, true, true]);
}

#[tokio::test]
#[should_panic(expected = "never settled")]
async fn an_open_reservation_fails_the_test() {
    RecordingHost::new().reserve(nanos(1), nanos(1)).await.unwrap();
}
