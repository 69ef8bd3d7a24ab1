//! The errors of OpenAI and of the servers that imitate it, whether they come as a response or inside a stream.

use std::time::Duration;

use reqwest::StatusCode;
use serde_json::Value;

use super::{list, text};
use crate::{Fault, http::parse_span};

/// Codes, which servers put in any of several fields, and the statuses that they stand for.
#[rustfmt::skip]
const CODES: &[(u16, &[&str])] = &[
    (402, &[
        "insufficient_quota", "credit_balance_exhausted", "billing_hard_limit_reached", "billing_not_active",
        "usage_limit_reached", "organization_usage_limit_exceeded", "organization_spend_limit_exceeded",
        "project_spend_limit_exceeded", "api_key_spend_limit_exceeded", "payment_required",
    ]),
    (413, &["context_length_exceeded", "exceed_context_size_error", "string_above_max_length", "payload_too_large"]),
    (401, &["invalid_api_key", "API_KEY_INVALID", "FAILED_PRECONDITION"]),
    (429, &["rate_limit_exceeded", "slow_down", "server_is_overloaded", "provider_overloaded"]),
    (400, &[
        "invalid_prompt", "bio_policy", "cyber_policy", "misalignment_policy_violation", "content_policy_violation",
        "refusal", "data_residency_mismatch", "not_supported_error",
    ]),
];

/// For errors that have no code of their own: the status that they come with, their words, and the status that they mean.
#[rustfmt::skip]
const WORDS: &[(u16, &[&str], u16)] = &[
    (400, &[
        "maximum context length", "exceeds the context", "exceeds the available context", "prompt is too long",
        "than the context length", "maximum prompt length", "maximum model length", "input token count",
    ], 413),
    (400, &["API key not valid", "pass a valid API key", "API key expired"], 401),
    (400, &["not a valid model"], 404),
    (403, &["limit exceeded"], 402),
    (403, &["was flagged"], 400),
    // One request is more than a minute's allowance of tokens, so no wait would help.
    (429, &["Request too large"], 413),
    // llama.cpp, when it was started without what a request needs.
    (500, &["--jinja", "input is not supported"], 400),
];

/// Reads the body of a response. `None` if it is not an API's error.
pub fn read(status: StatusCode, retry_after: Option<Duration>, body: &[u8]) -> Option<Fault> {
    let body: Value = serde_json::from_slice(body).ok()?;
    // Gemini wraps it in a list, and older versions of vLLM do not wrap it at all.
    let body = body.get(0).unwrap_or(&body);
    let error = body.get("error").filter(|error| !error.is_null()).or((body["object"] == "error").then_some(body))?;
    Some(fault(error, Some(status), retry_after))
}

/// An error inside a stream has no status.
pub fn fault(error: &Value, status: Option<StatusCode>, retry_after: Option<Duration>) -> Fault {
    let (metadata, details) = (&error["metadata"], list(&error["details"]));
    let fields = [&error["code"], &metadata["error_type"], &error["status"], &error["type"]];
    let fields = fields.into_iter().chain(details.iter().map(|detail| &detail["reason"]));
    let codes: Vec<_> = fields.filter_map(Value::as_str).filter(|code| !code.is_empty()).collect();
    // OpenRouter's own message says only that the provider behind it failed.
    let words = format!("{} {}", error.as_str().unwrap_or(text(&error["message"])), text(&metadata["raw"]));

    let in_body = error["code"].as_u64().and_then(|code| u16::try_from(code).ok()).filter(|code| *code >= 400);
    let is_invalid = codes.iter().any(|code| code.contains("invalid") || code.contains("image"));
    let given = status.filter(|status| !status.is_success()).map(u16::from).or(in_body);
    let by_code =
        CODES.iter().find(|(_, known)| codes.iter().any(|code| known.contains(code))).map(|(meant, _)| *meant);
    let status = by_code.or(given).unwrap_or(if is_invalid { 400 } else { 500 });
    let by_words = WORDS.iter().find(|(with, phrases, _)| *with == status && phrases.iter().any(|p| words.contains(p)));

    let message = format!("{} {}: {}", given.unwrap_or(status), codes.first().unwrap_or(&"error"), words.trim_end());
    let retry_after = retry_after.or_else(|| advised_wait(&words, details));
    let no_such_model = |message| Fault::NoSuchModel(format!("no such model for this key ({message})"));
    match by_words.map_or(status, |(.., meant)| *meant) {
        _ if codes.contains(&"model_not_found") => no_such_model(message),
        404 if words.contains("model") || words.contains("No endpoints") => no_such_model(message),
        402 => Fault::Quota { message, resets_in: retry_after },
        // Gemini advises a wait of seconds even then.
        429 if is_daily_quota(details) => Fault::Quota { message, resets_in: None },
        413 => Fault::ContextFull(message),
        401 | 403 | 404 => Fault::Unavailable(message),
        429 | 503 | 529 => Fault::Throttled { message, retry_after },
        408 | 409 | 500 | 502.. => Fault::Broken { message, retry_after },
        _ => Fault::Rejected(message),
    }
}

/// Gemini's `retryDelay`, or OpenAI's "Please try again in 1.2s.", which is all that an error in a stream has.
fn advised_wait(words: &str, details: &[Value]) -> Option<Duration> {
    let in_words = || Some(words.split_once("try again in ")?.1.split_whitespace().next()?.trim_end_matches('.'));
    parse_span(details.iter().find_map(|detail| detail["retryDelay"].as_str()).or_else(in_words)?)
}

fn is_daily_quota(details: &[Value]) -> bool {
    let mut violations = details.iter().flat_map(|detail| list(&detail["violations"]));
    violations.any(|violation| text(&violation["quotaId"]).contains("PerDay"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read_as(status: u16, body: &Value) -> Option<Fault> {
        read(StatusCode::from_u16(status).unwrap(), None, body.to_string().as_bytes())
    }

    #[test]
    fn each_servers_errors_are_told_apart() {
        let error = |code: Value, message: &str| json!({ "error": { "code": code, "message": message } });
        let daily = json!([{ "violations": [{ "quotaId": "GenerateRequestsPerDayPerProjectPerModel" }] }]);
        let upstream = json!({ "code": 400, "message": "Provider error", "metadata": { "raw": "prompt is too long" } });
        for (status, body, kind) in [
            (429, error("insufficient_quota".into(), "You exceeded your current quota"), "Quota"),
            (429, error("project_spend_limit_exceeded".into(), ""), "Quota"),
            (429, error("rate_limit_exceeded".into(), "Rate limit reached"), "Throttled"),
            (429, error("rate_limit_exceeded".into(), "Request too large for gpt-5.5 on tokens"), "ContextFull"),
            (403, error("model_not_found".into(), "no access"), "NoSuchModel"),
            (404, error(Value::Null, "model \"qwen\" not found, try pulling it first"), "NoSuchModel"),
            (404, error(404.into(), "File Not Found"), "Unavailable"),
            (400, json!([error(400.into(), "API key not valid. Please pass a valid API key.")]), "Unavailable"),
            (429, json!([{ "error": { "code": 429, "message": "", "details": daily } }]), "Quota"),
            (400, json!({ "object": "error", "message": "This model's maximum context length is 8" }), "ContextFull"),
            (400, json!({ "error": upstream }), "ContextFull"),
            (403, error(403.into(), "This model requires moderation. Your input was flagged"), "Rejected"),
            (403, error(403.into(), "Key limit exceeded"), "Quota"),
            (500, error(500.into(), "tools param requires --jinja flag"), "Rejected"),
            (200, error(502.into(), "Provider disconnected"), "Broken"),
            (200, error("image_too_large".into(), ""), "Rejected"),
            (503, json!({ "error": "Loading model" }), "Throttled"),
        ] {
            let fault = format!("{:?}", read_as(status, &body).unwrap());
            assert!(fault.starts_with(kind), "{body}: {fault}");
        }
        assert_eq!(read_as(404, &json!({ "detail": "Not Found" })), None);
    }

    #[test]
    fn advice_on_how_long_to_wait_is_taken() {
        let openai = json!({ "message": "Please try again in 1.25s. Visit…", "code": "rate_limit_exceeded" });
        let gemini = json!({ "code": 429, "details": [{ "retryDelay": "1.250s" }] });
        for error in [openai, gemini] {
            let Fault::Throttled { retry_after, .. } = fault(&error, None, None) else { panic!("{error}") };
            assert_eq!(retry_after, Some(Duration::from_millis(1250)));
        }
    }
}
