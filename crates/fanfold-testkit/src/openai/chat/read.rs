//! From a request's body to what a script and the cache see of it, refusing what the real API refuses.

use serde_json::Value;

use super::is_openai;
use crate::{
    Request,
    billing::Prompt,
    openai::{effort, max_tokens, schemas, transcript::Transcript, unless_null},
    rules::{Checked, ensure, fields, one_of, optional_list, string},
    wire::text,
};

const OPTIONAL_FIELDS: &str = "audio frequency_penalty logit_bias logprobs max_completion_tokens max_tokens metadata \
                               modalities moderation n parallel_tool_calls prediction presence_penalty \
                               prompt_cache_key prompt_cache_options prompt_cache_retention reasoning_effort \
                               response_format safety_identifier seed service_tier stop store stream stream_options \
                               temperature tool_choice tools top_logprobs top_p user verbosity web_search_options";

pub(super) fn read(body: &Value) -> Result<(Request, Prompt), String> {
    let model = string("model", &body["model"])?;
    // Compatible servers ignore the fields that they do not know.
    if is_openai(model) {
        fields("", body, "model messages", OPTIONAL_FIELDS)?;
        let rule = "not supported with this model. Use 'max_completion_tokens' instead.";
        ensure(body["max_tokens"].is_null(), "max_tokens", rule)?;
    }
    unless_null(&body["stream_options"], |it| fields("stream_options", it, "", "include_obfuscation include_usage"))?;
    let tools = optional_list("tools", &body["tools"])?;
    ensure(body["tools"].is_null() || !tools.is_empty(), "tools", "Expected an array with minimum length 1.")?;
    for field in ["tool_choice", "parallel_tool_calls"] {
        ensure(body[field].is_null() || !tools.is_empty(), field, "only allowed when 'tools' are specified.")?;
    }
    let tools = tools.iter().enumerate().map(|(index, tool)| {
        fields(&format!("tools[{index}]"), tool, "type function", "")?;
        let path = format!("tools[{index}].function");
        fields(&path, &tool["function"], "name", "description parameters strict")?;
        schemas::function(&path, &tool["function"])
    });
    let request = Request {
        model: model.into(),
        tools: tools.collect::<Result<_, _>>()?,
        answer_schema: schemas::answer_format("response_format.json_schema", &body["response_format"]["json_schema"])?,
        max_tokens: max_tokens(body, "max_completion_tokens", 1)?.min(max_tokens(body, "max_tokens", 1)?),
        effort: effort("reasoning_effort", &body["reasoning_effort"])?,
        ..Request::default()
    };

    let messages = optional_list("messages", &body["messages"])?;
    ensure(!messages.is_empty(), "messages", "Expected an array with minimum length 1.")?;
    let mut transcript = Transcript::new(request, body);
    for (index, content) in messages.iter().enumerate() {
        message(&mut transcript, &format!("messages[{index}]"), content)?;
    }
    transcript.finish()
}

fn message<'a>(transcript: &mut Transcript<'a>, path: &str, message: &'a Value) -> Checked {
    one_of(&format!("{path}.role"), &message["role"], &["system", "developer", "user", "assistant", "tool"])?;
    let (role, content) = (text(&message["role"]), &message["content"]);
    let calls = optional_list(&format!("{path}.tool_calls"), &message["tool_calls"])?;
    let rule = "Expected an array with minimum length 1.";
    ensure(message["tool_calls"].is_null() || !calls.is_empty(), &format!("{path}.tool_calls"), rule)?;
    let says_something = !content.is_null() || !calls.is_empty() || message["refusal"].is_string();
    ensure(says_something, &format!("{path}.content"), "expected a string, got null.")?;

    let kinds: &[&str] = match role {
        "tool" => return transcript.result(path, &message["tool_call_id"], content, &["text"]),
        "user" => &["text", "image_url"],
        "assistant" => &["text", "refusal"],
        _ => &["text"],
    };
    // Here, unlike in the Responses API, nothing may come between a call and its result.
    transcript.expect_all_answered()?;
    if let Some(thought) = message["reasoning_content"].as_str() {
        transcript.thought(thought.into());
    }
    transcript.message(path, role, content, kinds)?;
    calls.iter().enumerate().try_for_each(|(index, call)| {
        let path = format!("{path}.tool_calls[{index}]");
        one_of(&format!("{path}.type"), &call["type"], &["function"])?;
        transcript.call(&path, &call["id"], &call["function"]["name"], &call["function"]["arguments"])
    })
}
