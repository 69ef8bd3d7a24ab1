//! The Responses API, with nothing stored between requests.

mod read;
mod stream;

use hyper::http::request::Parts;
use serde_json::{Value, json};

use super::{MAX_BODY_BYTES, REQUEST_ID_HEADER, errors};
use crate::{
    ApiError, Request, Response,
    billing::{Charge, Prompt},
    wire::{Events, Wire, event, list, signature},
};

pub(crate) struct Responses;

impl Wire for Responses {
    fn route(&self) -> &'static str {
        "/v1/responses"
    }

    fn max_body_bytes(&self) -> usize {
        MAX_BODY_BYTES
    }

    fn read(&self, _: &Parts, body: Value) -> Result<(Request, Prompt), String> {
        read::read(&body)
    }

    fn error(&self, error: &ApiError, model: &str) -> hyper::Response<String> {
        match error {
            ApiError::PromptTooLong { .. } => stream::failed_at_once(error, model),
            _ => errors::error(error, model),
        }
    }

    fn request_id_header(&self) -> &'static str {
        REQUEST_ID_HEADER
    }

    fn events(&self, response: &Response, request: &Request, charge: &Charge) -> Events {
        stream::events(response, request, charge)
    }

    fn keep_alive(&self) -> String {
        event(&json!({ "type": "keepalive" }))
    }
}

/// Every tool that is offered, beside the conversation or within it, with the name of its namespace.
fn offered(body: &Value) -> Vec<(Option<&Value>, &Value)> {
    let added = list(&body["input"]).iter().filter(|item| item["type"] == "additional_tools");
    let mut offered = Vec::new();
    for tool in std::iter::once(body).chain(added).flat_map(|holder| list(&holder["tools"])) {
        match tool["type"] == "namespace" {
            true => offered.extend(list(&tool["tools"]).iter().map(|inner| (Some(&tool["name"]), inner))),
            false => offered.push((None, tool)),
        }
    }
    offered
}

/// Stands in for encryption: only this model can open it, and only unchanged.
fn seal(model: &str, thought: &str) -> String {
    format!("{}:{thought}", signature(model, thought))
}

fn unseal<'a>(model: &str, sealed: &'a str) -> Option<&'a str> {
    sealed.split_once(':').map(|(_, thought)| thought).filter(|thought| seal(model, thought) == sealed)
}
