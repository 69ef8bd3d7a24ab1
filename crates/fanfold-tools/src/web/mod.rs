//! The web, as agents reach it: WebFetch, and searching through a SearXNG server.

mod address;
mod converter;
mod fetch;
mod markdown;
mod searxng;

use std::{
    collections::HashMap,
    error::Error,
    net::IpAddr,
    sync::{Mutex, PoisonError},
    time::Duration,
};

pub(crate) use converter::{CONVERT_ARGUMENT, convert_main};
use reqwest::{Client, Response, Url, header, redirect};
pub use searxng::SearchFault;

/// A server that trickles its answer must not hold an agent for ever.
const REQUEST_TIME: Duration = Duration::from_secs(60);
const CONNECT_TIME: Duration = Duration::from_secs(15);
/// An endless body must not fill the memory.
const MAX_BODY_BYTES: usize = 10 << 20;
/// Pages that offer Markdown need no converting.
const ACCEPTED_TYPES: &str = "text/markdown, text/html;q=0.9, application/json;q=0.9, */*;q=0.5";

/// How a host is reached.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Route {
    /// At a public address only. Never through a proxy, which would look the name up again, unchecked.
    Public,
    /// The operator named the host, so any address will do, and so will the environment's proxy.
    Named,
    /// The same, on this machine, which a proxy could not reach.
    NamedLocal,
}

impl Route {
    fn named(url: &Url) -> Self {
        let is_local = url.host_str() == Some("localhost")
            || literal_address(url).is_some_and(|it| it.to_canonical().is_loopback());
        if is_local { Self::NamedLocal } else { Self::Named }
    }
}

#[derive(Default)]
pub(crate) struct Web {
    /// By route, and by whether it is for HTTPS, since loading the system's roots is slow.
    clients: Mutex<HashMap<(Route, bool), Client>>,
}

impl Web {
    /// One request, with no cookie or referrer, that follows no redirect.
    async fn get(&self, url: &Url, route: Route) -> reqwest::Result<Response> {
        let request = self.client(route, url.scheme() == "https")?.get(url.clone());
        request.header(header::ACCEPT, ACCEPTED_TYPES).header(header::ACCEPT_ENCODING, "identity").send().await
    }

    fn client(&self, route: Route, secure: bool) -> reqwest::Result<Client> {
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&(route, secure)) {
            return Ok(client.clone());
        }
        #[expect(deprecated, reason = "it must be the one that the models' client installs")]
        drop(rustls::crypto::ring::default_provider().install_default());
        let builder = Client::builder()
            .user_agent(concat!("fanfold/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .connect_timeout(CONNECT_TIME)
            .timeout(REQUEST_TIME);
        let builder = match route {
            Route::Public => builder.no_proxy().dns_resolver(address::PublicResolver),
            Route::NamedLocal => builder.no_proxy(),
            Route::Named => builder,
        };
        // A proxy may itself be behind HTTPS.
        let client = if secure || route == Route::Named { builder } else { builder.tls_certs_only([]) }.build()?;
        clients.insert((route, secure), client.clone());
        Ok(client)
    }
}

fn literal_address(url: &Url) -> Option<IpAddr> {
    url.host_str()?.trim_matches(['[', ']']).parse().ok()
}

/// At most [`MAX_BODY_BYTES`] of a body, and whether there was more.
async fn download(mut response: Response) -> reqwest::Result<(Vec<u8>, bool)> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_BODY_BYTES {
            body.truncate(MAX_BODY_BYTES);
            return Ok((body, true));
        }
    }
    Ok((body, false))
}

/// The innermost error, since the outer ones only say that a request failed, and quote its URL.
fn cause(error: &reqwest::Error) -> &(dyn Error + 'static) {
    let outermost: &(dyn Error + 'static) = error;
    std::iter::successors(Some(outermost), |&error| error.source()).last().unwrap_or(outermost)
}
