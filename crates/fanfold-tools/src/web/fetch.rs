//! WebFetch.

use std::{fmt::Write, time::Duration};

use encoding_rs::{Encoding, UTF_8};
use fanfold_core::{Permission, Rule, excerpt};
use reqwest::{
    Response, Url,
    header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderName, LOCATION},
};

use super::{
    MAX_BODY_BYTES, Route, Web,
    address::{self, NotPublic},
    cause, converter, download, literal_address,
};
use crate::{Setup, arguments::Arguments, rejection::Rejection};

const MAX_REDIRECTS: usize = 10;
/// For all the redirects together, and the conversion.
const FETCH_TIME: Duration = Duration::from_secs(90);
/// Keeps one page from filling a model's context.
const MAX_OUTPUT_BYTES: usize = 50_000;
/// Enough for a server to say what went wrong.
const ERROR_PAGE_CHARACTERS: usize = 500;
/// As much as common servers take. A redirect must not smuggle a longer one into the output.
const MAX_URL_BYTES: usize = 8_192;
/// As much as a browser looks at for a page's type and encoding.
const SNIFFED_BYTES: usize = 1_024;
const PROXY_VARIABLES: [&str; 6] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];

struct Page {
    text: String,
    /// The body went on past the limit.
    cut: bool,
}

impl Web {
    pub(crate) async fn fetch(
        &self,
        setup: &Setup,
        arguments: Arguments<'_>,
        cancelled: impl Future<Output = ()>,
    ) -> Result<String, Rejection> {
        let (written, offset) = (arguments.text("url")?, arguments.count("offset")?.unwrap_or(0));
        let url = Url::parse(written).map_err(|error| {
            Rejection::Failed(format!("`url` is not a URL ({error}). Give a whole one, that begins with https://."))
        })?;
        let fetch = async {
            let response = self.follow(url, setup).await?;
            let (url, status) = (response.url().clone(), response.status());
            let page = read(response, setup).await;
            if status.is_success() {
                return page?.part(&url, offset);
            }
            let words = page.map(|page| excerpt(&page.text, ERROR_PAGE_CHARACTERS)).unwrap_or_default();
            Err(Rejection::failed(format!("{url} answered HTTP {status}. {words}").trim_end()))
        };
        let late = || Rejection::Failed(format!("The page did not arrive within {} s.", FETCH_TIME.as_secs()));
        tokio::select! {
            biased;
            () = cancelled => Err(Rejection::cancelled()),
            fetched = tokio::time::timeout(FETCH_TIME, fetch) => fetched.map_err(|_| late())?,
        }
    }

    /// Every step of a redirect is judged as if the agent had asked for it.
    async fn follow(&self, mut url: Url, setup: &Setup) -> Result<Response, Rejection> {
        for _ in 0..=MAX_REDIRECTS {
            let route = route(&url, setup)?;
            let response = self.get(&url, route).await.map_err(|error| unreached(&url, route, &error, setup))?;
            let location = header(&response, LOCATION);
            if !response.status().is_redirection() || location.is_empty() {
                return Ok(response);
            }
            let broken = |error| Rejection::Failed(format!("{url} redirects to something that is not a URL: {error}."));
            url = url.join(&location).map_err(broken)?;
        }
        Err(Rejection::Failed(format!("The page redirects more than {MAX_REDIRECTS} times.")))
    }
}

fn route(url: &Url, setup: &Setup) -> Result<Route, Rejection> {
    let Some(host) = url.host_str().filter(|_| matches!(url.scheme(), "http" | "https")) else {
        return Err(Rejection::forbidden(format!(
            "only http and https are fetched, not {}",
            excerpt(url.scheme(), 20)
        )));
    };
    if url.as_str().len() > MAX_URL_BYTES {
        return Err(Rejection::Failed(format!("The URL is longer than {MAX_URL_BYTES} bytes.")));
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Rejection::forbidden("the URL holds a login, and no credentials are sent"));
    }
    crate::permissions::judge_host(setup, host)?;
    if setup.policy.names_host(host) {
        return Ok(Route::named(url));
    }
    // An address that is written out never reaches the resolver.
    literal_address(url).map_or(Ok(()), address::check).map_err(|kind| not_public(host, kind))?;
    if !setup.policy.allows(&Permission::Web) {
        let reason = format!("{host} is not one of the hosts that this run may fetch from");
        return Err(Rejection::Denied { reason, needs: Some(Permission::Fetch(host.to_owned())) });
    }
    Ok(Route::Public)
}

fn not_public(host: &str, kind: NotPublic) -> Rejection {
    needs_rule(host, format!("the address of {host} is not public ({kind})"))
}

fn needs_rule(host: &str, reason: String) -> Rejection {
    Rejection::Denied { reason, needs: Some(Permission::Rule(Rule::WebFetch { host: host.to_owned() })) }
}

fn unreached(url: &Url, route: Route, error: &reqwest::Error, setup: &Setup) -> Rejection {
    let (host, cause) = (url.host_str().unwrap_or_default(), cause(error));
    let has_proxy = || PROXY_VARIABLES.iter().any(|name| setup.variable(name).is_some());
    match cause.downcast_ref() {
        Some(&kind) => not_public(host, kind),
        None if route == Route::Public && error.is_connect() && has_proxy() => needs_rule(
            host,
            format!("{host} cannot be reached directly, and the proxy is only for hosts that a rule names"),
        ),
        None => Rejection::Failed(format!("Cannot fetch {url}: {cause}.")),
    }
}

fn header(response: &Response, name: HeaderName) -> String {
    response.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned()).unwrap_or_default()
}

async fn read(response: Response, setup: &Setup) -> Result<Page, Rejection> {
    let (url, content_type) = (response.url().clone(), header(&response, CONTENT_TYPE).to_ascii_lowercase());
    let media_type = content_type.split(';').next().unwrap_or_default().trim();
    let unreadable = |what: &str| {
        Rejection::Failed(format!("{url} is {}. WebFetch reads only HTML, JSON and other text.", excerpt(what, 80)))
    };
    let packing = header(&response, CONTENT_ENCODING).to_ascii_lowercase();
    if ["gzip", "br", "zstd", "deflate"].contains(&&*packing) {
        return Err(unreadable(&format!("compressed with {packing}")));
    }
    // Servers give these to any file whose type they do not know, such as source code.
    let is_untyped = matches!(media_type, "" | "application/octet-stream");
    let is_text = |kind| media_type.ends_with(kind);
    if !is_untyped
        && !media_type.starts_with("text/")
        && !["json", "xml", "yaml", "toml", "script"].map(is_text).contains(&true)
    {
        return Err(unreadable(media_type));
    }
    let (body, cut) = download(response)
        .await
        .map_err(|error| Rejection::Failed(format!("The download of {url} broke off: {}.", cause(&error))))?;

    let start = String::from_utf8_lossy(&body[..body.len().min(SNIFFED_BYTES)]).to_ascii_lowercase();
    let is_html = matches!(media_type, "text/html" | "application/xhtml+xml")
        || (is_untyped && ["<!doctype html", "<html"].iter().any(|tag| start.trim_start().starts_with(tag)));
    // A page that can be read this far is not in UTF-16, whatever it says.
    let in_page = || charset(&start).filter(|_| is_html).map(Encoding::output_encoding);
    let (text, ..) = charset(&content_type).or_else(in_page).unwrap_or(UTF_8).decode(&body);
    if text.starts_with("%PDF-") || text.bytes().take(SNIFFED_BYTES).any(|byte| byte == 0) {
        return Err(unreadable("a binary file"));
    }
    let text = if is_html { converter::convert(&setup.helper, &url, &text).await? } else { text.into_owned() };
    Ok(Page { text, cut })
}

/// The encoding that a `Content-Type` or a `<meta>` tag declares.
fn charset(text: &str) -> Option<&'static Encoding> {
    let label = text.split_once("charset=")?.1.trim_start_matches(['"', '\'', ' ']);
    Encoding::for_label_no_replacement(label.split(['"', '\'', ' ', ';', '/', '>']).next()?.as_bytes())
}

impl Page {
    fn part(&self, url: &Url, offset: usize) -> Result<String, Rejection> {
        let (text, length) = (&self.text, self.text.len());
        if text.trim().is_empty() {
            return Ok(format!("{url}\n\n[The page has no text. It may need JavaScript, which is not run.]"));
        }
        if offset >= length {
            return Err(Rejection::Failed(format!("The text of {url} ends at offset {length}.")));
        }
        let start = text.floor_char_boundary(offset);
        let end = text.floor_char_boundary(start + MAX_OUTPUT_BYTES);
        let mut part = format!("{url}\n\n{}", &text[start..end]);
        if end < length {
            let _ = write!(part, "\n[The page goes on, to {length}. Continue with offset {end}.]");
        }
        if self.cut {
            let _ = write!(part, "\n[Only the first {} MiB of the page were downloaded.]", MAX_BODY_BYTES >> 20);
        }
        Ok(part)
    }
}
