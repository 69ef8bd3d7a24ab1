//! OpenAI's two wire formats, which many other servers speak too, and what they share.

pub mod chat;
mod error;
pub mod responses;
mod usage;

use std::{borrow::Cow, fmt};

use fanfold_core::{Content, ToolResult};
use reqwest::Url;
use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::http::{Address, Endpoint, not_blank};

/// A base URL holds the API's version, which is not `/v1` everywhere. One with no path at all has left it out.
fn endpoint(mut address: Address, path: &'static str) -> Endpoint {
    if address.url.path() == "/" {
        address.url.set_path("/v1");
    }
    Endpoint::new(address, path, &[])
}

fn has_host(url: &Url, host: &str) -> bool {
    url.host_str() == Some(host)
}

/// Neither format can mark a result as an error, except in its words.
fn result_text(result: &ToolResult) -> Cow<'_, str> {
    match &result.content {
        Content::Text(text) if result.is_error => format!("Error: {text}").into(),
        Content::Text(text) => not_blank(text).into(),
        Content::Image { .. } => "The image is in the next message.".into(),
    }
}

/// A call's input, which goes as JSON inside a string.
struct Arguments<'a>(&'a Value);

impl Serialize for Arguments<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self.0)
    }
}

/// An image, written without first copying it.
struct DataUrl<'a> {
    media_type: &'a str,
    base64: &'a str,
}

impl fmt::Display for DataUrl<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "data:{};base64,{}", self.media_type, self.base64)
    }
}

impl Serialize for DataUrl<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
