//! A brief that many prompts open with is paid for once.

use fanfold_core::Api;
use fanfold_testkit::{ApiError, Request, Response};
use serde_json::json;

use crate::rig::{Expect, Rig, obey};

/// About 8,000 tokens, as the scripted server counts them.
const BRIEF: &str = r"const brief = 'Regel für alle: be exact.\n'.repeat(1200);";

fn blocks(request: &Request) -> Vec<String> {
    let content = request.json()["messages"][0]["content"].take();
    content.as_array().unwrap().iter().map(|block| block["text"].as_str().unwrap().to_owned()).collect()
}

fn fan_out(model: &str, options: &str) -> String {
    let call = format!("agent(`${{brief}}Item ${{n}}`, {{ model: '{model}', ...{options} }})");
    format!("parallel(Array.from({{ length: 50 }}, (_, n) => () => {call}))")
}

fn on_other_formats(body: &str) -> Rig {
    let rig = Rig::new(body);
    let (url, key) = (rig.server.base_url(Api::Chat), rig.server.key());
    rig.adjusted(|sealed| {
        let config = format!("[providers.openrouter]\nbase_url = {url:?}");
        let sealed = sealed.with_config(&config).with_env("OPENROUTER_API_KEY", key);
        sealed.with_env("OPENAI_BASE_URL", &url).with_env("OPENAI_API_KEY", key)
    })
}

#[test]
fn fifty_agents_write_their_brief_to_the_cache_once_and_their_text_is_unchanged() {
    for options in ["{}", "{ tools: [] }"] {
        let rig = Rig::new(&format!("{BRIEF} return {}", fan_out("sonnet", options)));
        rig.launch(&[]).expect_code(0);
        let usage = rig.server.tally().usage;
        assert!(usage.input_tokens + usage.cache_write_tokens < 12_000, "{usage:?}");
        let mut rests: Vec<_> =
            rig.sent().iter().map(|sent| blocks(sent).concat().replace("Regel für alle: be exact.\n", "")).collect();
        rests.sort_by_key(|rest| rest[5..].parse::<u32>().unwrap());
        assert_eq!(rests, (0..50).map(|n| format!("Item {n}")).collect::<Vec<_>>());
    }
}

#[test]
fn the_brief_is_paid_for_once_on_openai_and_on_openrouter_too() {
    for model in ["openai/gpt-5.6-terra", "openrouter/anthropic/claude-sonnet-5.5"] {
        let rig = on_other_formats(&format!("{BRIEF} return {}", fan_out(model, "{}")));
        rig.launch(&[]).expect_code(0);
        let usage = rig.server.tally().usage;
        assert!(usage.input_tokens + usage.cache_write_tokens < 12_000, "{model}: {usage:?}");
        assert!(rig.sent().iter().all(|sent| sent.prompt().matches("be exact.").count() == 1200));
    }
}

#[test]
fn openai_is_not_paid_to_cache_what_no_later_turn_reads() {
    let rig = on_other_formats(&format!("{BRIEF} return agent(brief, {{ model: 'openai/gpt-5.6-terra', tools: [] }})"));
    rig.launch(&[]).expect_code(0);
    assert_eq!(rig.server.tally().usage.cache_write_tokens, 0);
}

#[test]
fn a_model_that_takes_no_marks_gets_one_cache_key_for_each_brief() {
    let fan = fan_out("openai/gpt-5.4", "{}");
    let rig = on_other_formats(&format!("for (const word of 'ab') {{ const brief = word.repeat(9000); await {fan} }}"));
    rig.launch(&[]).expect_code(0);
    let mut keys: Vec<_> = rig.sent().iter().map(|sent| sent.json()["prompt_cache_key"].take()).collect();
    keys.dedup();
    assert_eq!(keys.len(), 2);
}

#[test]
fn a_long_task_that_shares_nothing_is_sent_whole() {
    let rig = Rig::new(&format!("{BRIEF} return parallel(['a', 'b'].map(name => () => agent(name + brief)))"));
    rig.launch(&[]).expect_code(0);
    assert!(rig.sent().iter().all(|request| blocks(request).len() == 1));
}

#[test]
fn equal_tasks_and_a_first_request_that_fails_hold_nobody_up() {
    let rig = Rig::new(&format!(r"{BRIEF} return parallel([1, 2, 3].map(() => () => agent(brief + '語\n\n')))"));
    rig.when(|request| request.number() == 1, ApiError::Overloaded.into());
    assert_eq!(rig.launch(&[]).report(0)["agents"]["succeeded"], 3);
}

#[test]
fn a_resumed_agent_splits_its_task_where_it_did_before() {
    let rig = Rig::new(&format!("{BRIEF} return parallel(['a', 'b'].map(name => () => agent(brief + name)))"));
    rig.model(|request| match request.turn() {
        1 => Response::thinking("Look.").and_tool("Read", json!({ "file_path": "flow.js" })),
        _ => Response::silence(),
    });
    let run = rig.begin(&[]);
    rig.server.wait_for_request(4);
    run.kill();
    rig.model(obey);
    rig.resume(&[]).expect_code(0);
    let resumed = rig.sent();
    assert_eq!(resumed.iter().map(|sent| (blocks(sent).len(), sent.thoughts().len())).collect::<Vec<_>>(), [(2, 1); 2]);
}
