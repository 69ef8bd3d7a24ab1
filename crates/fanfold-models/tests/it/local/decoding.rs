use fanfold_core::{Schema, StopReason};
use fanfold_models::{Fault, STRUCTURED_OUTPUT};
use serde_json::json;

use super::{Bench, Question, tiny};

#[tokio::test]
async fn random_weights_still_fit_the_loose_schemas_that_scripts_write() {
    let short = json!({ "type": "string", "maxLength": 4 });
    let schemas = [
        json!({ "type": "object", "properties": { "a": { "enum": ["x", 2, null] }, "b": short }, "required": ["a"] }),
        json!({ "properties": { "a": { "type": ["boolean", "null"] } }, "required": ["a"], "additionalProperties": true }),
        json!({ "properties": { "a": { "items": { "properties": { "b": short } }, "maxItems": 2 } }, "required": ["a"] }),
        json!({ "properties": { "a": { "type": "string", "maxLength": 3, "format": "odd", "not": { "const": "" } } } }),
        json!({ "properties": { "a": { "oneOf": [short, { "const": "x" }, false] } }, "propertyNames": short }),
        json!({ "properties": { "a": { "$ref": "#/$defs/a" } }, "required": ["a"], "$defs": { "a": { "const": "é🙂" } } }),
        json!({ "properties": { "a": { "type": "integer", "minimum": 1, "maximum": 5 } }, "required": ["a"] }),
    ];
    let bench = Bench::new();
    let local = bench.local();
    for schema in &schemas {
        let reply = Question::fitting(schema.clone()).ask(&local).await.unwrap();
        let call = reply.tool_calls().next().unwrap();
        assert_eq!((&*call.name, call.garbled, reply.stop), (STRUCTURED_OUTPUT, false, StopReason::ToolUse));
        assert_eq!(Schema::new(schema).unwrap().conform(call.input.clone()).as_ref(), Ok(&call.input), "{schema}");
        assert!(call.input.as_object().unwrap().keys().all(|key| schema["properties"].get(key).is_some()));
    }
}

#[tokio::test]
async fn a_schema_that_has_no_grammar_is_still_attempted() {
    let looks_ahead = json!({ "properties": { "a": { "type": "string", "pattern": "^(?=x)" } }, "required": ["a"] });
    let reply = Question { max_tokens: 4, ..Question::fitting(looks_ahead) }.ask(&Bench::new().local()).await.unwrap();
    assert_eq!(reply.tool_calls().count(), 1);
}

#[tokio::test]
async fn an_answer_that_is_cut_off_is_not_passed_off_as_whole() {
    let (bench, schema) =
        (Bench::new(), json!({ "properties": { "a": { "minLength": 99, "type": "string" } }, "required": ["a"] }));
    let local = bench.local();
    let reply = Question { max_tokens: 20, ..Question::fitting(schema) }.ask(&local).await.unwrap();
    assert_eq!((reply.stop, reply.tool_calls().next().unwrap().garbled), (StopReason::OutputLimit, true));

    let reply = Question::text("Hello").ask(&local).await.unwrap();
    assert_eq!((reply.stop, reply.usage.output_tokens), (StopReason::OutputLimit, 6));
}

#[tokio::test]
async fn a_string_that_goes_in_circles_is_stopped() {
    let endless = json!({ "properties": { "a": { "type": "string", "pattern": "^(ab){999,}$" } }, "required": ["a"] });
    let fault = Question::fitting(endless).ask(&Bench::new().local()).await.unwrap_err();
    assert!(matches!(&fault, Fault::Rejected(message) if message.contains("repeating")), "{fault:?}");
}

#[tokio::test]
async fn a_shared_opening_is_evaluated_once_and_changes_no_answer() {
    let (bench, mut rng) = (Bench::new(), fastrand::Rng::with_seed(7));
    let (local, mut answers) = (bench.local(), std::collections::HashSet::new());
    let mut prompt = String::new();
    for round in 0..6 {
        prompt.truncate(rng.usize(..=prompt.len()));
        let shared = prompt.len();
        prompt.push_str(&round.to_string());
        prompt.extend((0..rng.usize(..100)).map(|_| rng.lowercase()));

        let question = Question::text(&prompt);
        let (warm, cold) = (question.ask(&local).await.unwrap(), question.ask(&bench.local()).await.unwrap());
        assert_eq!(warm.blocks, cold.blocks);
        assert_eq!(warm.usage.prompt_tokens(), cold.usage.input_tokens);
        let framing = "_user\n".len();
        assert_eq!(warm.usage.cache_read_tokens as usize, if round == 0 { 0 } else { framing + shared });
        answers.insert(warm.text());
    }
    assert!(answers.len() > 3, "the answers hardly depend on the prompts");
}

#[tokio::test]
async fn a_marker_in_a_prompt_stays_text() {
    let bench = Bench::new();
    let tokens = async |prompt| Question::text(prompt).ask(&bench.local()).await.unwrap().usage.input_tokens;
    assert!(tokens("<|end|>").await >= tokens("1234567").await);
}

#[tokio::test]
async fn what_does_not_fit_the_context_says_so() {
    let bench = Bench::new();
    let (local, mut config) = (bench.local(), tiny::config());
    config["max_position_embeddings"] = 40.into();
    bench.hub.state().files.insert("config.json".into(), config.to_string().into());
    for length in [40, 5 << 20] {
        let fault = Question::text(&"x".repeat(length)).ask(&local).await.unwrap_err();
        assert!(matches!(&fault, Fault::ContextFull(message) if message.contains("40 tokens")), "{fault:?}");
    }
    let reply = Question::text(&"x".repeat(28)).ask(&local).await.unwrap();
    assert_eq!(reply.stop, StopReason::ContextFull);
    assert_eq!(reply.usage.prompt_tokens() + reply.usage.output_tokens, 40);
}

#[tokio::test]
async fn dropping_a_call_stops_its_work() {
    let bench = Bench::new();
    let local = bench.local();
    Question::text("Hello").ask(&local).await.unwrap();
    let long = Question::text(&"x".repeat(200));
    tokio::select! {
        biased;
        _ = long.ask(&local) => panic!("it cannot have finished already"),
        () = async {} => {}
    }
    assert!(long.ask(&local).await.unwrap().usage.cache_read_tokens < 200);
}

#[tokio::test]
async fn a_call_with_tools_is_refused_before_any_download() {
    let (bench, mut question) = (Bench::new(), Question::fitting(json!({})));
    question.preamble.tools[0].name = "Bash".into();
    let fault = question.ask(&bench.local()).await.unwrap_err();
    assert!(matches!(&fault, Fault::Rejected(message) if message.contains("tools: []")), "{fault:?}");
    assert!(bench.hub.state().hub_credentials.is_empty());
}
