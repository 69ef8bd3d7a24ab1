//! Who may ask. Any web page and any user of this machine can reach a loopback port.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use fanfold_core::Digest;
use ring::rand::{SystemRandom, generate};

use super::{Shared, refusal};

pub fn new_token() -> String {
    let bytes = generate::<[u8; 16]>(&SystemRandom::new()).expect("the system has a source of randomness");
    format!("{:032x}", u128::from_be_bytes(bytes.expose()))
}

/// Turns away a site that has pointed its own name at this machine, and a page of any other origin. The port is not
/// checked, since a tunnel may change it.
pub async fn same_origin(request: Request, next: Next) -> Response {
    let headers = request.headers();
    let host = text(headers, header::HOST).unwrap_or_default();
    let name = host.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok()).map_or(host, |(name, _)| name);
    let origin_matches = match headers.get(header::ORIGIN) {
        Some(origin) => *origin == format!("http://{host}"),
        None => request.method().is_safe(),
    };
    let mut response = if matches!(name, "127.0.0.1" | "localhost") && origin_matches {
        next.run(request).await
    } else {
        refusal(StatusCode::FORBIDDEN, "the request's Host or Origin is not this server's", OPEN_THE_LINK)
    };
    let rules = [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ];
    response.headers_mut().extend(rules.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// The token travels in a header, since a cookie would go to every port of this machine.
pub async fn has_token(State(shared): State<Shared>, request: Request, next: Next) -> Response {
    let given = text(request.headers(), header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
    // Comparing digests takes no longer for a near miss.
    if given.map(Digest::of) == Some(Digest::of(&shared.token)) {
        next.run(request).await.into_response()
    } else {
        refusal(StatusCode::UNAUTHORIZED, "this page lacks the server's token", OPEN_THE_LINK)
    }
}

const OPEN_THE_LINK: &str = "open the link that `fanfold web` printed";

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}
