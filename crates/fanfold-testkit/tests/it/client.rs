//! A bare HTTP client, so that the tests see the bytes that the server sends.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use fanfold_testkit::Server;
use serde_json::{Value, json};

pub const MODEL: &str = "claude-sonnet-5-5";
pub const VERSION: &str = "anthropic-version: 2023-06-01\r\n";

pub struct Answer {
    pub status: u16,
    pub raw: String,
}

pub fn body(messages: Value) -> Value {
    json!({ "model": MODEL, "max_tokens": 1000, "stream": true, "messages": messages })
}

pub fn hello() -> Value {
    body(json!([user("hello")]))
}

pub fn user(content: impl Into<Value>) -> Value {
    json!({ "role": "user", "content": content.into() })
}

pub fn assistant(content: impl Into<Value>) -> Value {
    json!({ "role": "assistant", "content": content.into() })
}

pub fn send_with(server: &Server, headers: &str, body: &Value) -> TcpStream {
    send_to(server, "/v1/messages", &format!("x-api-key: {}\r\n{headers}", server.key()), body)
}

pub fn send_to(server: &Server, path: &str, headers: &str, body: &Value) -> TcpStream {
    let body = body.to_string();
    let head = format!("host: test\r\nconnection: close\r\ncontent-length: {}\r\n", body.len());
    let mut socket = TcpStream::connect(server.address()).unwrap();
    socket.write_all(format!("POST {path} HTTP/1.1\r\n{head}{headers}\r\n{body}").as_bytes()).unwrap();
    socket
}

pub fn send(server: &Server, body: &Value) -> TcpStream {
    send_with(server, VERSION, body)
}

pub fn receive(mut socket: TcpStream) -> Answer {
    let mut raw = String::new();
    socket.read_to_string(&mut raw).unwrap();
    Answer { status: raw.get(9..12).map_or(0, |status| status.parse().unwrap()), raw }
}

pub fn post(server: &Server, body: &Value) -> Answer {
    receive(send(server, body))
}

impl Answer {
    pub fn error(&self) -> Value {
        serde_json::from_str::<Value>(self.raw.split_once("\r\n\r\n").unwrap().1).unwrap()["error"].take()
    }

    pub fn events(&self) -> Vec<Value> {
        self.raw.lines().filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok()).collect()
    }

    pub fn last_event(&self) -> Value {
        self.events().pop().unwrap()
    }

    /// The `message_delta` event.
    pub fn outcome(&self) -> Value {
        self.events().into_iter().find(|event| event["type"] == "message_delta").unwrap()
    }

    /// The reply, ready to send back. Arguments that are not JSON stay a string.
    pub fn content(&self) -> Vec<Value> {
        let events = self.events();
        let finish = |start: &Value| {
            let deltas = events.iter().filter(|event| event["index"] == start["index"]);
            let joined = |field| deltas.clone().filter_map(|event| event["delta"][field].as_str()).collect::<String>();
            let mut block = start["content_block"].clone();
            for field in ["text", "thinking", "signature"] {
                block.get_mut(field).into_iter().for_each(|value| *value = joined(field).into());
            }
            let arguments = joined("partial_json");
            if !arguments.is_empty() {
                block["input"] = serde_json::from_str(&arguments).unwrap_or(arguments.into());
            }
            block
        };
        events.iter().filter(|event| event["type"] == "content_block_start").map(finish).collect()
    }
}
