//! A journal of every format that was ever released opens whole, and resumes. Never change or regenerate one.

use std::{
    fs,
    path::{Path, PathBuf},
};

use fanfold_engine::FORMAT_VERSION;
use fanfold_testkit::{Request, Response};
use serde_json::json;

use crate::rig::{Expect, Rig, column, obey, rejection, title};

/// Leaves a call in each state: finished, recovered, failed, and cut off in mid-conversation.
const SCRIPT: &str = r"phase('First')
const rated = await agent('rate', { label: 'rated', schema: { type: 'array' }, model: 'haiku', effort: 'low', readOnly: true })
const child = await workflow({ scriptPath: 'child.js' }, args.topic)
await agent('writer\nWrite made.txt made', { agentType: 'general-purpose' })
await new Promise(done => setTimeout(done, 1))
const retried = await agent('flaky') ?? await agent('flaky\nAgain.')
const made = await fanfold.read('made.txt')
log('halfway')
phase('Second')
return [rated, child, retried, made, await agent('failing'), await agent('long\nRead made.txt\nReport')]";

fn fixture(format: u32) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("tests/journals/format-{format}.db"))
}

fn record(path: &Path) {
    let rig = Rig::new(SCRIPT);
    rig.script("child.js", "return agent(`child ${args}`)");
    rig.model(|request| match (request.prompt(), request.turn()) {
        ("rate", _) => Response::dry(request),
        ("flaky" | "failing", _) => rejection(),
        (_, 1) if title(request) == "long" => {
            Response::thinking("Look.").and_tool("Read", json!({ "file_path": "made.txt" }))
        }
        (_, 2) if title(request) == "long" => Response::silence(),
        _ => obey(request),
    });
    let run = rig.begin(&["--arg", "topic=news"]);
    rig.server.wait_for_request(9);
    rig.run(&["stop"]).expect_code(0);
    run.wait().expect_code(130);
    fs::copy(rig.fanfold_home().join("runs").join(rig.id()).join("journal.db"), path).unwrap();
}

#[test]
fn the_current_format_has_a_fixture() {
    let path = fixture(FORMAT_VERSION);
    if !path.exists() {
        record(&path);
        panic!("recorded {}; commit it", path.display());
    }
}

#[test]
fn every_released_format_opens_whole_and_resumes() {
    for format in 1..=FORMAT_VERSION {
        let rig = Rig::new("");
        fs::remove_file(rig.workspace().join("flow.js")).unwrap();
        rig.write("made.txt", "made");
        rig.write(rig.fanfold_home().join("runs/kept/journal.db"), fs::read(fixture(format)).unwrap());

        let before = rig.run(&["show", "kept", "--json"]).report(0);
        assert_eq!((&before["status"], &before["logs"]), (&json!("interrupted"), &json!(["halfway"])));
        assert_eq!(
            before["agents"],
            json!({ "total": 7, "succeeded": 4, "failed": 2, "unfinished": 1, "replayed": 0 })
        );
        assert_eq!(column(&before["byPhase"], "name"), ["First", "Second"]);
        assert!(rig.run(&["show", "kept", "c8"]).expect_code(0).stdout.contains("Look."));

        let after = rig.resume(&["kept"]).report(0);
        assert_eq!(after["result"], json!([["x", "x"], "child news", "flaky", "made", "failing", "1\tmade"]));
        let bought: Vec<_> =
            rig.sent().iter().map(|request| (title(request).to_owned(), Request::turn(request))).collect();
        assert_eq!(bought, [("failing".to_owned(), 1), ("long".to_owned(), 2)]);
    }
}
