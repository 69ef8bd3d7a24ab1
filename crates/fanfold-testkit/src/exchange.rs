//! One request's way through the server: admission, the script, and the delivery of its response.

use std::{
    collections::VecDeque,
    future::pending,
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, PoisonError},
    time::Duration,
};

use bytes::Bytes;
use futures_util::stream;
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::{
    Method, StatusCode,
    body::{Frame, Incoming},
    http::request::Parts,
    server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use serde_json::Value;
use tokio::{net::TcpListener, time::sleep};

use crate::{
    ApiError, Gate, Request, Response,
    billing::{Bill, Charge, Prompt, tokens},
    response::{Close, Opening, Part, Search},
    rules::ensure,
    server::{KEY, Shared},
    wire::{self, Events, Wire, fresh_id},
};

type Body = UnsyncBoxBody<Bytes, io::Error>;

pub(crate) async fn serve(listener: TcpListener, shared: Arc<Shared>) {
    loop {
        let socket = match listener.accept().await {
            Ok((socket, _)) => socket,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
            Err(error) => panic!("the server cannot accept a connection: {error}"),
        };
        // Without this, an event written after a wait sits behind a delayed acknowledgement.
        let _ = socket.set_nodelay(true);
        shared.update(|state| state.tally.connections += 1);
        let shared = shared.clone();
        let service = service_fn(move |request| answer(shared.clone(), request));
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

async fn answer(shared: Arc<Shared>, request: hyper::Request<Incoming>) -> io::Result<hyper::Response<Body>> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
    if head.method != Method::POST {
        // Coding programs probe for things that they can do without, and take 426 as the cue to give up on WebSockets.
        let wants_socket = head.headers.contains_key("upgrade");
        let status = if wants_socket { StatusCode::UPGRADE_REQUIRED } else { StatusCode::NOT_FOUND };
        return Ok(hyper::Response::builder().status(status).body(whole(String::new())).expect("a valid status"));
    }
    let wire = wire::for_path(head.uri.path());
    let (request, prompt) = match admit(&shared, wire, head, body) {
        Ok(admitted) => admitted,
        Err(error) => return Ok(wire.error(&error, "").map(whole)),
    };
    let response = consult_script(&shared, &request);
    // Quoted on arrival, so requests that arrive before the first reply begins all miss the cache.
    let quote = shared.state().cache.quote(&prompt);
    let charge = charge(&response, quote, request.max_tokens);
    let (model, events) = (request.model.clone(), wire.events(&response, &request, &charge));
    let mut flight = Flight::begin(shared, request);

    if !response.delay.is_zero() {
        sleep(response.delay).await;
    }
    if let Some(gate) = &response.gate {
        gate.pass().await;
    }
    let mut http = match &response.opening {
        Opening::Silence => pending().await,
        Opening::Disconnect => {
            flight.finish();
            return Err(io::ErrorKind::ConnectionReset.into());
        }
        Opening::Error(error) => {
            flight.finish();
            wire.error(error, &model).map(whole)
        }
        Opening::Raw { status, body } => {
            flight.finish();
            hyper::Response::builder().status(*status).body(whole(body.clone())).expect("a valid status")
        }
        Opening::Stream => {
            let [for_prompt, for_output] = charge.bills(&model);
            flight.shared.state().cache.write(&prompt);
            flight.bill(for_prompt);
            hyper::Response::builder()
                .header("content-type", "text/event-stream; charset=utf-8")
                .header("cache-control", "no-cache")
                .header(wire.request_id_header(), fresh_id("req"))
                .body(deliver(wire, steps(&response, events, for_output), flight))
                .expect("valid headers")
        }
    };
    for (name, value) in &response.headers {
        let name: hyper::header::HeaderName = name.parse().expect("a valid header name");
        http.headers_mut().insert(name, value.parse().expect("a valid header value"));
    }
    Ok(http)
}

fn admit(shared: &Shared, wire: &dyn Wire, head: Parts, body: Bytes) -> Result<(Request, Prompt), ApiError> {
    if wire.key(&head.headers) != Some(KEY) || shared.state().key_revoked {
        shared.update(|state| state.tally.unauthorized += 1);
        return Err(ApiError::Unauthorized);
    }
    if body.len() > wire.max_body_bytes() {
        return Err(ApiError::TooLarge);
    }
    let read = read(wire, head, body);
    shared.update(|state| {
        let (mut request, prompt) = read.map_err(|message| {
            state.refusals.push(message.clone());
            ApiError::BadRequest(message)
        })?;
        if let Some(maximum) = state.context_window.filter(|&maximum| prompt.tokens() > maximum) {
            return Err(ApiError::PromptTooLong { tokens: prompt.tokens(), maximum });
        }
        if state.capacity.is_some_and(|capacity| state.tally.in_flight >= capacity) {
            state.tally.throttled += 1;
            return Err(ApiError::RateLimited { retry_after: Some(1) });
        }
        request.number = state.tally.requests + 1;
        Ok((request, prompt))
    })
}

fn read(wire: &dyn Wire, head: Parts, raw: Bytes) -> Result<(Request, Prompt), String> {
    ensure(head.uri.path() == wire.route(), &format!("POST {}", head.uri), "the scripted server has no such route")?;
    let body: Value =
        serde_json::from_slice(&raw).map_err(|error| format!("The request body is not valid JSON: {error}"))?;
    let streams = body["stream"] == true;
    let (request, prompt) = wire.read(&head, body)?;
    ensure(streams, "stream", "the scripted server only streams")?;
    let (path, prompt_tokens) = (wire.route(), prompt.tokens());
    Ok((Request { path, prompt_tokens, headers: head.headers, body: raw, ..request }, prompt))
}

fn consult_script(shared: &Shared, request: &Request) -> Response {
    let mut script = shared.script.lock().unwrap_or_else(PoisonError::into_inner);
    catch_unwind(AssertUnwindSafe(|| script(request))).unwrap_or_else(|_| {
        shared.state().script_panicked = true;
        // A 400, because the client would retry a 500.
        ApiError::BadRequest("the test's script panicked".into()).into()
    })
}

fn charge(response: &Response, quote: Charge, max_tokens: u64) -> Charge {
    let mut charge = response.usage.map_or(quote, |usage| Charge { usage, ..Charge::default() });
    charge.searches = u64::from(matches!(response.search, Some(Search::Found(_))));
    let counted = response.parts.iter().map(|part| match part {
        Part::Text(text) | Part::Thinking(text) => tokens(text),
        Part::Tool { name, arguments } => tokens(name) + tokens(arguments),
    });
    charge.usage.output_tokens = response.output_tokens.unwrap_or_else(|| counted.sum()).min(max_tokens);
    charge
}

/// A request that the script has seen. Dropping it unfinished means that the client left.
struct Flight {
    shared: Arc<Shared>,
    finished: bool,
}

impl Flight {
    fn begin(shared: Arc<Shared>, request: Request) -> Self {
        shared.update(|state| {
            state.tally.requests += 1;
            state.tally.in_flight += 1;
            state.tally.peak_concurrency = state.tally.peak_concurrency.max(state.tally.in_flight);
            if let Some(requests) = &mut state.requests {
                requests.push(request);
            }
        });
        Self { shared, finished: false }
    }

    fn bill(&self, bill: Bill) {
        self.shared.update(|state| {
            state.tally.usage += bill.usage;
            state.tally.bill += bill.cost;
        });
    }

    /// Comes before the last bytes are sent, so a client that has read them finds its place free.
    fn finish(&mut self) {
        if !std::mem::replace(&mut self.finished, true) {
            self.shared.update(|state| state.tally.in_flight -= 1);
        }
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        if !self.finished {
            self.shared.update(|state| {
                state.tally.in_flight -= 1;
                state.tally.hang_ups += 1;
            });
        }
    }
}

enum Step {
    Send(String),
    Sleep(Duration),
    Pass(Gate),
    Bill(Bill),
    Finish,
    Sever,
    Stall,
    KeepAlive(Duration),
}

fn steps(response: &Response, events: Events, for_output: Bill) -> VecDeque<Step> {
    let send = |event| {
        let gap = (!response.gap.is_zero()).then_some(Step::Sleep(response.gap));
        gap.into_iter().chain([Step::Send(event)])
    };
    let mut steps = VecDeque::from([Step::Send(events.start)]);
    steps.extend(response.midway_gate.clone().map(Step::Pass));
    steps.push_back(Step::Bill(for_output));
    steps.extend(events.content.into_iter().flat_map(send));
    let outcome = events.outcome.into_iter().flat_map(send);
    match &response.close {
        Close::Proper => steps.extend(outcome.chain([Step::Finish, Step::Send(events.end)])),
        Close::Cut => steps.extend(outcome.chain([Step::Finish])),
        Close::Error(_) => steps.extend([Step::Finish, Step::Send(events.end)]),
        Close::Severed => steps.extend([Step::Finish, Step::Sever]),
        Close::Stalled => steps.push_back(Step::Stall),
        Close::KeepAlives(every) => steps.push_back(Step::KeepAlive(*every)),
    }
    steps
}

fn deliver(wire: &'static dyn Wire, steps: VecDeque<Step>, flight: Flight) -> Body {
    let frames = stream::unfold((steps, flight), move |(mut steps, mut flight)| async move {
        let frame = loop {
            match steps.pop_front()? {
                Step::Send(event) => break Ok(Frame::data(Bytes::from(event))),
                Step::Sleep(gap) => sleep(gap).await,
                Step::Pass(gate) => gate.pass().await,
                Step::Bill(bill) => flight.bill(bill),
                Step::Finish => flight.finish(),
                Step::Sever => {
                    // Lets the connection flush what came before, which an error would discard.
                    tokio::task::yield_now().await;
                    break Err(io::ErrorKind::ConnectionReset.into());
                }
                Step::Stall => pending().await,
                Step::KeepAlive(every) => {
                    steps.extend([Step::Sleep(every), Step::Send(wire.keep_alive()), Step::KeepAlive(every)]);
                }
            }
        };
        Some((frame, (steps, flight)))
    });
    StreamBody::new(frames).boxed_unsync()
}

fn whole(body: String) -> Body {
    Full::from(body).map_err(|never| match never {}).boxed_unsync()
}
