//! The API's errors, whether they come as a response or inside a stream.

use std::time::Duration;

use jiff::{civil::DateTime, tz::TimeZone};
use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::Value;

use crate::{Fault, http::time_until};

/// The API sends these as plain invalid requests, with no code, so only their words tell them apart.
const QUOTA_WORDS: [&str; 2] = ["API usage limits", "credit balance is too low"];
const CONTEXT_WORDS: [&str; 2] = ["prompt is too long", "exceed context limit"];

#[derive(Deserialize)]
pub struct Body {
    pub error: ApiError,
}

#[derive(Deserialize)]
pub struct ApiError {
    #[serde(default, rename = "type")]
    kind: String,
    message: String,
    #[serde(default)]
    details: Value,
}

impl ApiError {
    /// An error inside a stream has no status.
    pub fn into_fault(self, status: Option<StatusCode>, retry_after: Option<Duration>) -> Fault {
        let status = status.filter(|status| !status.is_success()).map_or_else(|| self.usual_status(), u16::from);
        let code = self.details["error_code"].as_str().unwrap_or_default();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| self.message.contains(phrase));
        let message = format!("{status} {}: {}", self.kind, self.message);

        if status == 402 || code.ends_with("spend_limit_reached") || (status == 400 && says(&QUOTA_WORDS)) {
            return Fault::Quota { resets_in: retry_after.or_else(|| self.reset()), message };
        }
        match status {
            400 if says(&CONTEXT_WORDS) || self.kind == "exceed_context_size_error" => Fault::ContextFull(message),
            400 if code == "organization_on_hold" || code.starts_with("cmek_") => Fault::Unavailable(message),
            413 => Fault::ContextFull(message),
            404 if says(&["model"]) => Fault::NoSuchModel(format!("no such model for this key ({message})")),
            401 | 403 | 404 => Fault::Unavailable(message),
            429 | 503 | 529 => Fault::Throttled { message, retry_after },
            408 | 409 | 500.. => Fault::Broken { message, retry_after },
            _ => Fault::Rejected(message),
        }
    }

    fn usual_status(&self) -> u16 {
        match self.kind.as_str() {
            "invalid_request_error" => 400,
            "authentication_error" => 401,
            "billing_error" => 402,
            "permission_error" => 403,
            "not_found_error" => 404,
            "request_too_large" => 413,
            "rate_limit_error" => 429,
            "timeout_error" => 504,
            "overloaded_error" => 529,
            _ => 500,
        }
    }

    /// A spend limit gives its reset in no header, but as "You will regain access on 2027-01-01 at 00:00 UTC."
    fn reset(&self) -> Option<Duration> {
        let (_, rest) = self.message.split_once("regain access on ")?;
        let moment = DateTime::strptime("%Y-%m-%d at %H:%M", rest.split_once(" UTC")?.0).ok()?;
        time_until(TimeZone::UTC.to_timestamp(moment).ok()?)
    }
}
