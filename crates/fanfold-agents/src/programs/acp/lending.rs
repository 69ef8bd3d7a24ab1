//! The lent tools as an MCP server on loopback, since an ACP agent takes tools from nowhere else.

use std::{convert::Infallible, io, sync::Arc};

use fanfold_core::{ToolCall, ToolSpec};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{
    Method, Request, Response, StatusCode,
    body::{Bytes, Incoming},
    header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue},
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{
    io::AsyncReadExt,
    net::TcpListener,
    sync::{mpsc::UnboundedSender, oneshot},
    task::JoinSet,
};

use super::{call_id, link::Message};
use crate::programs::mcp;

const LARGEST_BODY: usize = 64 << 20;

pub struct Lending {
    pub url: String,
    /// Any process on the machine can reach the port, and only the agent is told this.
    pub authorization: String,
    _server: JoinSet<()>,
}

/// A call that waits for its JSON-RPC response.
pub struct Loan {
    pub call: ToolCall,
    pub id: Value,
    pub respond: oneshot::Sender<Value>,
}

struct Counter {
    authorization: String,
    tools: Vec<ToolSpec>,
    inbox: UnboundedSender<Message>,
}

impl Lending {
    pub async fn start(tools: Vec<ToolSpec>, inbox: UnboundedSender<Message>) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}/mcp", listener.local_addr()?);
        let authorization = format!("Bearer {:032x}", tokio::fs::File::open("/dev/urandom").await?.read_u128().await?);
        let counter = Arc::new(Counter { authorization: authorization.clone(), tools, inbox });
        let mut server = JoinSet::new();
        server.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let counter = counter.clone();
                let service = service_fn(move |request| counter.clone().serve(request));
                connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { url, authorization, _server: server })
    }
}

impl Counter {
    async fn serve(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
        let mut response = Response::default();
        match self.answer(request).await {
            Ok(message) => {
                response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
                *response.body_mut() = message.to_string().into();
            }
            Err(status) => *response.status_mut() = status,
        }
        Ok(response)
    }

    /// A message, or a status that has none.
    async fn answer(&self, request: Request<Incoming>) -> Result<Value, StatusCode> {
        if request.headers().get(AUTHORIZATION).is_none_or(|given| *given != *self.authorization) {
            return Err(StatusCode::FORBIDDEN);
        } else if request.method() != Method::POST {
            return Err(StatusCode::METHOD_NOT_ALLOWED);
        }
        let body = Limited::new(request.into_body(), LARGEST_BODY).collect().await.or(Err(StatusCode::BAD_REQUEST))?;
        let message: Value = serde_json::from_slice(&body.to_bytes()).or(Err(StatusCode::BAD_REQUEST))?;
        let id = message.get("id").cloned().ok_or(StatusCode::ACCEPTED)?;
        let Some(call) = mcp::call(&message, call_id()) else { return Ok(mcp::response(&message, &self.tools)) };
        let (respond, response) = oneshot::channel();
        let _ = self.inbox.send(Message::Loan(Loan { call, id, respond }));
        response.await.or(Err(StatusCode::SERVICE_UNAVAILABLE))
    }
}

#[tokio::test]
async fn only_the_agent_that_was_told_the_secret_is_served() {
    use tokio::io::AsyncWriteExt;
    let lending = Lending::start(Vec::new(), tokio::sync::mpsc::unbounded_channel().0).await.unwrap();
    for (authorization, status) in [("Bearer 0", "403"), ("", "403"), (&lending.authorization, "200")] {
        let address = lending.url.trim_start_matches("http://").trim_end_matches("/mcp");
        let mut stream = tokio::net::TcpStream::connect(address).await.unwrap();
        let body = r#"{"id":1,"method":"tools/list"}"#;
        let head = format!("Authorization: {authorization}\r\nConnection: close\r\nContent-Length: {}", body.len());
        stream.write_all(format!("POST /mcp HTTP/1.1\r\n{head}\r\n\r\n{body}").as_bytes()).await.unwrap();
        let mut response = String::new();
        stream.read_to_string(&mut response).await.unwrap();
        assert_eq!(response.split(' ').nth(1), Some(status));
    }
}
