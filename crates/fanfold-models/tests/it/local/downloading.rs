use std::{fs, net::TcpListener, pin::pin, sync::mpsc};

use fanfold_core::{Activity, Halt, Reply};
use fanfold_models::{Fault, Request, Router, RouterSetup, Unanswered, Wanted};
use fanfold_testkit::{Recording, RecordingHost};
use serde_json::json;

use super::{
    Bench, MODEL, Question, TOKEN,
    hub::Mishap::{Corrupt, CutAfter, Hold, IgnoreRange, Status},
    tiny::{self, WEIGHTS},
};

const CONVERTED: &str = "model-1.gguf";

async fn greet(bench: &Bench) -> Result<Reply, Fault> {
    Question::text("Hello").ask(&bench.local()).await
}

async fn unavailable(bench: &Bench) -> String {
    match greet(bench).await {
        Err(Fault::Unavailable(message)) => message,
        other => panic!("{other:?}"),
    }
}

/// Checks that the cache ends up with the very model that an untroubled download gives.
async fn assert_obtains(bench: &Bench, seed: u64) {
    let untroubled = Bench::new();
    untroubled.hub.state().files = tiny::files(seed);
    assert_eq!(greet(bench).await.unwrap(), greet(&untroubled).await.unwrap());
    assert!(fs::read(bench.path(CONVERTED)).unwrap() == fs::read(untroubled.path(CONVERTED)).unwrap());
}

async fn interrupt(bench: &Bench) {
    bench.hub.state().mishaps = [CutAfter(1000), Status(503), Status(503), Status(503)].into();
    let message = unavailable(bench).await;
    assert!(message.contains("503") && message.contains("resume"), "{message}");
    assert!(!bench.path(CONVERTED).exists());
    bench.hub.state().starts.clear();
}

fn hold(bench: &Bench) -> mpsc::Sender<()> {
    let (release, held) = mpsc::channel();
    bench.hub.state().mishaps.push_back(Hold(held));
    release
}

fn is_part_way(recording: &Recording) -> bool {
    let weights = tiny::files(1)[WEIGHTS].len() as u64;
    recording.activities.iter().any(|activity| {
        matches!(activity, Activity::Preparing { done, total, bytes: true, .. } if *total == weights && *done == total / 2)
    })
}

/// Drives `work` until `condition` holds for its host.
async fn drive(work: impl Future, host: &RecordingHost, condition: impl FnMut(&Recording) -> bool) {
    tokio::select! {
        _ = work => panic!("it ended early"),
        () = host.until(condition) => {}
    }
}

#[tokio::test]
async fn a_model_is_downloaded_once_and_only_its_conversion_is_kept() {
    let bench = Bench::new();
    let first = greet(&bench).await.unwrap();
    let mut kept: Vec<_> = fs::read_dir(bench.path("")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    kept.sort();
    assert_eq!(kept, ["lock", CONVERTED]);

    bench.hub.state().refusal = Some(500);
    assert_eq!(greet(&bench).await.unwrap(), first);
}

#[tokio::test]
async fn the_token_goes_only_to_the_hub() {
    let bench = Bench::new();
    greet(&bench).await.unwrap();
    let state = bench.hub.state();
    assert_eq!(state.hub_credentials, vec![Some(format!("Bearer {TOKEN}")); 8]);
    assert_eq!(state.storage_credentials, [None]);
}

#[tokio::test]
async fn a_download_that_keeps_being_cut_goes_on_from_where_it_stopped() {
    let bench = Bench::new();
    bench.hub.state().mishaps = [1000; 5].map(CutAfter).into();
    assert_obtains(&bench, 1).await;
    assert_eq!(bench.hub.state().starts, [0, 1000, 2000, 3000, 4000, 5000]);
}

#[tokio::test]
async fn a_later_process_resumes_even_if_the_server_ignores_the_range() {
    for mishap in [None, Some(IgnoreRange)] {
        let bench = Bench::new();
        interrupt(&bench).await;
        bench.hub.state().mishaps.extend(mishap);
        assert_obtains(&bench, 1).await;
        assert_eq!(bench.hub.state().starts, [1000]);
    }
}

#[tokio::test]
async fn a_file_that_changed_is_downloaded_from_its_start() {
    let bench = Bench::new();
    interrupt(&bench).await;
    bench.hub.state().files = tiny::files(2);
    assert_obtains(&bench, 2).await;
    assert_eq!(bench.hub.state().starts, [0]);
}

#[tokio::test]
async fn a_file_with_the_wrong_hash_is_never_used() {
    let bench = Bench::new();
    bench.hub.state().mishaps = [(); 4].map(|()| Corrupt).into();
    assert!(unavailable(&bench).await.contains("hash"));
    assert_obtains(&bench, 1).await;
}

#[tokio::test]
async fn sharded_weights_give_the_same_model() {
    let bench = Bench::new();
    let mut first = tiny::tensors(1);
    let second = first.split_off(5);
    let index = json!({ "weight_map": { "a": "1.safetensors", "b": "2.safetensors", "c": "1.safetensors" } });
    bench.hub.state().files.remove(WEIGHTS);
    bench.hub.state().files.extend([
        ("1.safetensors".into(), tiny::safetensors(first)),
        ("2.safetensors".into(), tiny::safetensors(second)),
        ("model.safetensors.index.json".into(), index.to_string().into()),
    ]);
    assert_obtains(&bench, 1).await;
}

#[tokio::test]
async fn a_second_process_waits_for_the_first() {
    let (bench, question) = (Bench::new(), Question::text("Hello"));
    let release = hold(&bench);
    let (locals, hosts) = ([bench.local(), bench.local()], [RecordingHost::new(), RecordingHost::new()]);
    let mut first = pin!(question.ask_as(&locals[0], &hosts[0]));
    let mut second = pin!(question.ask_as(&locals[1], &hosts[1]));
    drive(&mut first, &hosts[0], is_part_way).await;
    drive(&mut second, &hosts[1], |recording| format!("{:?}", recording.activities).contains("Waiting")).await;

    drop(release);
    assert_eq!(first.await.unwrap(), second.await.unwrap());
    assert_eq!(bench.hub.state().starts, [0]);
}

#[tokio::test]
async fn one_caller_hears_of_progress_and_another_takes_over_when_it_is_cancelled() {
    let (bench, question) = (Bench::new(), Question::text("Hello"));
    let release = hold(&bench);
    let (local, hosts) = (bench.local(), [RecordingHost::new(), RecordingHost::new()]);
    let mut first = Box::pin(question.ask_as(&local, &hosts[0]));
    let mut second = pin!(question.ask_as(&local, &hosts[1]));
    drive(async { tokio::join!(biased; &mut first, &mut second) }, &hosts[0], is_part_way).await;
    assert_eq!(hosts[1].recording().activities, []);

    drop(first);
    drive(&mut second, &hosts[1], is_part_way).await;
    drop(release);
    second.await.unwrap();
    let latest = hosts[1].recording().activities.into_iter().rfind(|doing| *doing != Activity::Streaming);
    assert_eq!(latest, Some(Activity::Thinking));
    assert_eq!(bench.hub.state().starts, [0]);
}

#[tokio::test]
async fn a_pause_does_not_wait_for_a_download_and_lets_go_of_it() {
    let (bench, question, host) = (Bench::new(), Question::text("Hello"), RecordingHost::new());
    let _never_released = hold(&bench);
    let router = Router::new(RouterSetup {
        env: &|name| bench.variable(name),
        config: &Default::default(),
        force_model: None,
        effort: None,
        default_model: Some(format!("local/{MODEL}")),
        provider: None,
        cache_dir: bench.cache.path().to_owned(),
        writable: Vec::new(),
    });
    let mut client = router.client(Wanted::default()).unwrap();
    let request = Request { preamble: &question.preamble, turns: &question.turns };
    let mut asking = pin!(client.ask(request, &host));
    drive(&mut asking, &host, is_part_way).await;
    host.pause();
    assert_eq!(asking.await, Err(Unanswered::Halt(Halt::Stopped)));

    assert_obtains(&bench, 1).await;
    assert_eq!(bench.hub.state().starts, [0, tiny::files(1)[WEIGHTS].len() / 2]);
}

#[tokio::test]
async fn an_unknown_or_gated_model_and_a_missing_network_are_explained() {
    let mut bench = Bench::new();
    for (status, remedy) in [(404, "Check the name"), (401, "HF_TOKEN")] {
        bench.hub.state().refusal = Some(status);
        let message = unavailable(&bench).await;
        assert!(message.contains(MODEL) && message.contains(remedy) && !message.contains(TOKEN), "{message}");
    }
    let hangs_up = TcpListener::bind("127.0.0.1:0").unwrap();
    bench.hub.url = format!("http://{}", hangs_up.local_addr().unwrap());
    std::thread::spawn(move || hangs_up.incoming().for_each(drop));
    assert!(unavailable(&bench).await.contains("Check the network"));
    bench.hub.url = "not a URL".into();
    assert!(unavailable(&bench).await.contains("HF_ENDPOINT is not"));
}

#[tokio::test]
async fn another_kind_of_model_is_refused_before_its_weights_are_downloaded() {
    let variants = [
        ("model_type", json!("bert"), "bert"),
        ("rope_scaling", json!({}), "rope"),
        ("num_key_value_heads", json!(0), "heads"),
    ];
    for (field, value, cause) in variants {
        let (bench, mut config) = (Bench::new(), tiny::config());
        config[field] = value;
        bench.hub.state().files.insert("config.json".into(), config.to_string().into());
        let message = unavailable(&bench).await;
        assert!(message.contains(cause) && message.contains("Choose a Llama"), "{message}");
        assert!(bench.hub.state().starts.is_empty());
    }
}

#[tokio::test]
async fn a_name_cannot_leave_the_cache_or_the_hubs_path() {
    let bench = Bench::new();
    for model in ["tiny", "../tiny", "test/..", "test/tiny/more", "/tiny", "test/", "test/a?b", "test/%2e", "a b/c"] {
        let fault = Question { model, ..Question::text("Hello") }.ask(&bench.local()).await.unwrap_err();
        assert!(matches!(&fault, Fault::Rejected(message) if message.contains("local/OWNER/NAME")), "{fault:?}");
    }
    assert_eq!(fs::read_dir(bench.cache.path()).unwrap().count(), 0);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_is_explained_and_costs_no_second_download() {
    let bench = Bench::new();
    fs::create_dir_all(bench.path("downloads")).unwrap();
    std::os::unix::fs::symlink("/dev/full", bench.path("downloads/converting")).unwrap();
    assert!(unavailable(&bench).await.contains("is full. Free some space"));
    assert_obtains(&bench, 1).await;
    assert_eq!(bench.hub.state().starts, [0]);
}

#[tokio::test]
async fn a_damaged_model_is_named() {
    let bench = Bench::new();
    greet(&bench).await.unwrap();
    let whole = fs::read(bench.path(CONVERTED)).unwrap();
    fs::write(bench.path(CONVERTED), &whole[..whole.len() / 2]).unwrap();
    let message = unavailable(&bench).await;
    assert!(message.contains(CONVERTED) && message.contains("Delete it"), "{message}");
}
