//! Errors, as the vendor sends them.

use serde_json::{Value, json};

use crate::{
    ApiError,
    wire::{event, fresh_id},
};

pub(super) fn error(error: &ApiError, model: &str) -> hyper::Response<String> {
    let (status, object) = describe(error, model);
    let id = fresh_id("req");
    let mut head =
        hyper::Response::builder().status(status).header("content-type", "application/json").header("request-id", &id);
    head = match error {
        // No hint either way, so that the client must tell this from a rate limit by its code.
        ApiError::QuotaSpent { .. } => head,
        _ => head.header("x-should-retry", (status == 429 || status >= 500).to_string()),
    };
    if let ApiError::RateLimited { retry_after: Some(seconds) } = error {
        head = head.header("retry-after", *seconds);
    }
    head.body(json!({ "type": "error", "error": object, "request_id": id }).to_string()).expect("valid headers")
}

pub(super) fn error_event(error: &ApiError, model: &str) -> String {
    event(&json!({ "type": "error", "error": describe(error, model).1 }))
}

fn describe(error: &ApiError, model: &str) -> (u16, Value) {
    const INVALID: &str = "invalid_request_error";
    let (status, kind, message) = match error {
        ApiError::BadRequest(message) => (400, INVALID, message.clone()),
        ApiError::PromptTooLong { tokens, maximum } => {
            (400, INVALID, format!("prompt is too long: {tokens} tokens > {maximum} maximum"))
        }
        ApiError::OutOfCredit => {
            let message = "Your credit balance is too low to access the Anthropic API. \
                           Please go to Plans & Billing to upgrade or purchase credits.";
            (400, INVALID, message.into())
        }
        ApiError::UsageLimit { until } => {
            let message = "You have reached your specified API usage limits.";
            (400, INVALID, format!("{message} You will regain access on {until}."))
        }
        ApiError::Unauthorized => (401, "authentication_error", "invalid x-api-key".into()),
        ApiError::PaymentRequired => (402, "billing_error", "There is an issue with your billing information.".into()),
        ApiError::Forbidden => {
            (403, "permission_error", "Your API key does not have permission to use the specified resource.".into())
        }
        ApiError::UnknownModel => (404, "not_found_error", format!("model: {model}")),
        ApiError::TooLarge => (413, "request_too_large", "Request exceeds the maximum size".into()),
        ApiError::RateLimited { .. } => {
            (429, "rate_limit_error", "This request would exceed your organization's rate limit.".into())
        }
        ApiError::QuotaSpent { until } => {
            let message = "You have reached your API usage limits: your organization has crossed its monthly API \
                           usage threshold, set based on your organization's API tier.";
            (429, "rate_limit_error", format!("{message} You will regain access on {until}."))
        }
        ApiError::Internal => (500, "api_error", "Internal server error".into()),
        ApiError::Overloaded => (529, "overloaded_error", "Overloaded".into()),
    };
    let mut object = json!({ "type": kind, "message": message });
    if matches!(error, ApiError::QuotaSpent { .. }) {
        object["details"] = json!({ "error_code": "enforced_spend_limit_reached" });
    }
    (status, object)
}
