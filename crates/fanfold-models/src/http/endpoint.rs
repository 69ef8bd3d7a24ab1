//! Where a provider is, and the key that it wants.

use std::{error::Error, net::IpAddr, sync::OnceLock, time::Duration};

use reqwest::{
    Client, ClientBuilder, Method, RequestBuilder, Url,
    header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue},
    redirect,
};

/// Keeps an address that swallows packets from being taken for a model that is thinking.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A shorter key is a placeholder, and striking it out would garble ordinary words.
const SHORTEST_SECRET: usize = 8;
const VERSION: &str = "/v1";

/// A value from the operator, with the name under which to ask for a better one.
pub struct Setting {
    pub name: String,
    pub value: String,
}

impl Setting {
    pub fn url(&self) -> Option<Url> {
        Url::parse(&self.value).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
    }
}

pub struct Credential {
    pub key: Setting,
    pub header: &'static str,
    /// Goes before the key, as `Bearer ` does.
    pub scheme: &'static str,
}

/// Where a provider's API is, and what it is to be shown.
pub struct Address {
    /// The setting to correct if `url` is wrong.
    pub name: String,
    pub url: Url,
    pub credential: Option<Credential>,
}

pub struct Endpoint {
    address_name: String,
    url: Url,
    headers: &'static [(&'static str, &'static str)],
    credential: Option<Credential>,
    /// Made for the first request, since loading the system's roots takes longer than a whole short run.
    client: OnceLock<Result<Client, String>>,
}

impl Endpoint {
    pub fn new(address: Address, path: &'static str, headers: &'static [(&'static str, &'static str)]) -> Self {
        let Address { name: address_name, mut url, credential } = address;
        // Tools differ on whether a base URL ends in the API's version, so both forms are taken.
        let base = url.path().trim_end_matches('/');
        let repeated = if path.starts_with(VERSION) { base.strip_suffix(VERSION) } else { None };
        url.set_path(&format!("{}{path}", repeated.unwrap_or(base)));
        Self { address_name, url, headers, credential, client: OnceLock::new() }
    }

    /// Fails with the cause and the remedy.
    pub fn post(&self) -> Result<RequestBuilder, String> {
        self.request(Method::POST, self.url.clone())
    }

    /// A request to another route of the same server.
    pub fn get_beside(&self, relative: &str) -> Option<RequestBuilder> {
        self.request(Method::GET, self.url.join(relative).ok()?).ok()
    }

    fn request(&self, method: Method, url: Url) -> Result<RequestBuilder, String> {
        let request = self.client.get_or_init(|| self.connect()).as_ref()?.request(method, url);
        let Some(Credential { key, header, scheme }) = &self.credential else { return Ok(request) };
        let mut value = HeaderValue::try_from(format!("{scheme}{}", key.value))
            .map_err(|_| format!("{} holds a character that no key has, such as a line break", key.name))?;
        value.set_sensitive(true);
        Ok(request.header(*header, value))
    }

    /// What to do about an address that does not work. It leaves out the parts of a URL that can hold a secret.
    pub fn address_remedy(&self) -> String {
        format!("check {} and the connection to {}", self.address_name, self.url.origin().ascii_serialization())
    }

    pub fn key_remedy(&self) -> String {
        match &self.credential {
            Some(credential) => format!("the key was refused; check {}", credential.key.name),
            None => "the server wants a key; name its variable with `api_key_env` in config".to_owned(),
        }
    }

    /// Strikes the key out of a server's words.
    pub fn redact(&self, text: &str) -> String {
        let key = self.credential.as_ref().map_or("", |credential| &credential.key.value);
        if key.len() < SHORTEST_SECRET { text.to_owned() } else { text.replace(key, "[key]") }
    }

    fn connect(&self) -> Result<Client, String> {
        let headers: HeaderMap = [(CONTENT_TYPE, "application/json")]
            .into_iter()
            .chain(self.headers.iter().map(|(name, value)| (HeaderName::from_static(name), *value)))
            .map(|(name, value)| (name, HeaderValue::from_static(value)))
            .collect();
        let mut builder = client_builder().default_headers(headers).connect_timeout(CONNECT_TIMEOUT);
        if self.url.scheme() == "http" {
            builder = builder.tls_certs_only([]);
        }
        if is_loopback(&self.url) {
            builder = builder.no_proxy();
        }
        builder.build().map_err(|error| format!("cannot set up HTTPS: {}", root_cause(&error)))
    }
}

/// The client follows no redirect, since that would hand a key to its host.
pub fn client_builder() -> ClientBuilder {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but is small and quick to build")]
    let cryptography = rustls::crypto::ring::default_provider();
    // It fails only if one is installed already.
    let _ = cryptography.install_default();
    Client::builder().user_agent(concat!("fanfold/", env!("CARGO_PKG_VERSION"))).redirect(redirect::Policy::none())
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// The outer errors only say that a request failed, and quote its URL.
pub fn root_cause(mut error: &dyn Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string()
}
