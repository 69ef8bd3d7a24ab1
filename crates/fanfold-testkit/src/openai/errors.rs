//! Errors, as the vendor sends them.

use serde_json::{Value, json};

use super::REQUEST_ID_HEADER;
use crate::{ApiError, wire::fresh_id};

const INVALID: &str = "invalid_request_error";

pub(super) fn error(error: &ApiError, model: &str) -> hyper::Response<String> {
    let (status, object) = describe(error, model);
    let mut head = hyper::Response::builder()
        .status(status)
        .header("content-type", "application/json")
        .header(REQUEST_ID_HEADER, fresh_id("req"));
    if let ApiError::RateLimited { retry_after: Some(seconds) } = error {
        head = head
            .header("retry-after", *seconds)
            .header("retry-after-ms", seconds * 1000)
            .header("x-ratelimit-limit-requests", 500)
            .header("x-ratelimit-remaining-requests", 0)
            .header("x-ratelimit-reset-requests", format!("{seconds}s"));
    }
    head.body(json!({ "error": object }).to_string()).expect("valid headers")
}

pub(super) fn describe(error: &ApiError, model: &str) -> (u16, Value) {
    let (status, kind, code, message) = match error {
        ApiError::BadRequest(message) => (400, INVALID, None, message.clone()),
        ApiError::PromptTooLong { tokens, maximum } => {
            let message = format!(
                "This model's maximum context length is {maximum} tokens. However, your messages resulted in {tokens} \
                 tokens. Please reduce the length of the messages."
            );
            (400, INVALID, Some("context_length_exceeded"), message)
        }
        // The vendor gives no time at which any of these ends.
        ApiError::OutOfCredit
        | ApiError::UsageLimit { .. }
        | ApiError::PaymentRequired
        | ApiError::QuotaSpent { .. } => {
            let message = "You exceeded your current quota, please check your plan and billing details.";
            (429, "insufficient_quota", Some("insufficient_quota"), message.into())
        }
        ApiError::Unauthorized => (401, INVALID, Some("invalid_api_key"), "Incorrect API key provided.".into()),
        ApiError::Forbidden => {
            (403, INVALID, Some("model_not_found"), format!("This project does not have access to model `{model}`"))
        }
        ApiError::UnknownModel => {
            let message = format!("The model `{model}` does not exist or you do not have access to it.");
            (404, INVALID, Some("model_not_found"), message)
        }
        ApiError::TooLarge => (413, INVALID, None, "Request too large".into()),
        ApiError::RateLimited { retry_after } => {
            let advice = retry_after.map(|seconds| format!(" Please try again in {seconds}s.")).unwrap_or_default();
            let message = format!("Rate limit reached on requests per min (RPM): Limit 500, Used 500.{advice}");
            (429, "requests", Some("rate_limit_exceeded"), message)
        }
        ApiError::Internal => {
            let message = "The server had an error while processing your request. Sorry about that!";
            (500, "server_error", Some("server_error"), message.into())
        }
        ApiError::Overloaded => {
            let message = "Our servers are currently overloaded. Please try again later.";
            (503, "service_unavailable_error", Some("server_is_overloaded"), message.into())
        }
    };
    (status, json!({ "message": message, "type": kind, "param": null, "code": code }))
}
