//! Chat completions: as OpenAI serves them for a `gpt-` model, and as compatible servers do for any other.

mod read;
mod stream;

use hyper::http::request::Parts;
use serde_json::Value;

use super::{MAX_BODY_BYTES, REQUEST_ID_HEADER, errors};
use crate::{
    ApiError, Request, Response,
    billing::{Charge, Prompt},
    wire::{Events, Wire},
};

pub(crate) struct Chat;

impl Wire for Chat {
    fn route(&self) -> &'static str {
        "/v1/chat/completions"
    }

    fn max_body_bytes(&self) -> usize {
        MAX_BODY_BYTES
    }

    fn read(&self, _: &Parts, body: Value) -> Result<(Request, Prompt), String> {
        read::read(&body)
    }

    fn error(&self, error: &ApiError, model: &str) -> hyper::Response<String> {
        errors::error(error, model)
    }

    fn request_id_header(&self) -> &'static str {
        REQUEST_ID_HEADER
    }

    fn events(&self, response: &Response, request: &Request, charge: &Charge) -> Events {
        stream::events(response, request, charge)
    }

    fn keep_alive(&self) -> String {
        ": keep-alive\n\n".into()
    }
}

fn is_openai(model: &str) -> bool {
    model.starts_with("gpt-")
}
