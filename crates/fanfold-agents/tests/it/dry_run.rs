use fanfold_agents::DryRun;
use fanfold_core::{Backend, Refusal, Turn};
use fanfold_testkit::RecordingHost;
use serde_json::json;

use crate::rig::{attempt, call, job};

#[tokio::test]
async fn every_option_is_accepted_and_answered_for_nothing() {
    let backend = DryRun::new(Some("haiku".into()));
    let schema = json!({ "type": "object", "properties": { "n": { "type": "integer" } } });
    for (options, model, answer) in [
        (json!({ "isolation": "worktree", "limits": { "tools": ["WebSearch"] } }), "haiku", json!("ok")),
        (json!({ "model": "gpt-any", "schema": schema }), "gpt-any", json!({ "n": 1 })),
        (json!({ "definition": { "model": "opus" } }), "opus", json!("ok")),
    ] {
        let done = attempt(&backend, job(&backend, options), &RecordingHost::new()).await;
        assert_eq!((done.result, done.recording.bills), (Ok(answer), vec![]));
        assert!(matches!(&done.recording.turns[..], [Turn::Task(_), Turn::Reply(reply)] if reply.model == model));
    }
}

#[test]
fn a_schema_that_a_real_run_would_refuse_is_refused() {
    let plan = DryRun::new(None).plan(&call(json!({ "schema": { "type": "nonsense" } })));
    assert!(matches!(plan, Err(Refusal::Unsupported(_))));
}
