//! Downloads from a Hugging Face hub: resumed, verified, and never half there.

use std::{
    fs::{self, File},
    io::{Read, Seek, Write},
    path::{Path, PathBuf},
    pin::pin,
    time::Duration,
};

use fanfold_core::{Activity, Digest};
use reqwest::{Client, Method, Response, StatusCode, Url, header};
use ring::digest;

use super::{
    ModelName,
    setback::{Progress, Setback},
};
use crate::http::endpoint::{client_builder, root_cause};

const DEFAULT_ENDPOINT: &str = "https://huggingface.co";
/// Tries in a row that get no further, before the user hears that the network is down.
const MAX_FRUITLESS_TRIES: u32 = 3;
const RETRY_WAIT: Duration = Duration::from_millis(250);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// A connection that has died quietly would otherwise hold the run for ever.
const READ_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a silent connection can keep the download from learning that nobody wants it.
const HEARTBEAT: Duration = Duration::from_millis(250);
/// Ends a loop of redirects.
const MAX_REDIRECTS: usize = 10;

/// Where models come from.
#[derive(Clone)]
pub struct Hub {
    /// huggingface.co, unless given.
    endpoint: Option<String>,
    /// Sent to the endpoint, and never to another origin that it redirects to.
    token: Option<String>,
}

impl Hub {
    /// Reads `HF_ENDPOINT` and `HF_TOKEN` through `variable`.
    pub fn from_env(variable: &dyn Fn(&str) -> Option<String>) -> Self {
        let given = |name| variable(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        Self { endpoint: given("HF_ENDPOINT"), token: given("HF_TOKEN") }
    }
}

/// Fetches the files of one model into one folder, which nobody else may be using.
pub struct Downloader<'a> {
    client: Client,
    /// Ends in a slash.
    files: Url,
    token: Option<&'a str>,
    model: &'a ModelName,
    folder: &'a Path,
}

/// What the hub says of a file.
struct Listing {
    size: Option<u64>,
    /// Changes when the file does. It is usually a hash.
    tag: Option<String>,
}

impl<'a> Downloader<'a> {
    pub fn new(hub: &'a Hub, model: &'a ModelName, folder: &'a Path) -> Result<Self, Setback> {
        let endpoint = hub.endpoint.as_deref().unwrap_or(DEFAULT_ENDPOINT).trim_end_matches('/');
        let files = Url::parse(&format!("{endpoint}/{model}/resolve/main/")).ok();
        let files = files.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or(Setback::Endpoint)?;
        let client =
            client_builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(READ_TIMEOUT).build().map_err(network)?;
        Ok(Self { client, files, token: hub.token.as_deref(), model, folder })
    }

    /// The path of the whole, verified file.
    pub async fn fetch(&self, file: &str, progress: &mut dyn Progress) -> Result<PathBuf, Setback> {
        let mut transfer = Transfer { what: format!("Downloading {}", self.model), done: 0, total: 0, progress };
        let (mut furthest, mut fruitless) = (0, 0);
        loop {
            match self.try_fetch(file, &mut transfer).await {
                Err(Setback::Network(cause)) => {
                    fruitless = if transfer.done > furthest { 0 } else { fruitless + 1 };
                    furthest = furthest.max(transfer.done);
                    if fruitless == MAX_FRUITLESS_TRIES {
                        let host = self.files.host_str().unwrap_or_default();
                        return Err(Setback::Network(format!("cannot download {file} from {host}: {cause}")));
                    }
                    transfer.during(tokio::time::sleep(RETRY_WAIT * fruitless)).await?;
                }
                settled => return settled,
            }
        }
    }

    async fn try_fetch(&self, file: &str, transfer: &mut Transfer<'_>) -> Result<PathBuf, Setback> {
        let listing = Listing::of(&transfer.during(self.request(Method::HEAD, file, 0)).await??);
        transfer.total = listing.size.unwrap_or(0);

        // Each version has its own name, so bytes of one are never joined to bytes of another.
        let versions = self.folder.join(file);
        let whole = versions.join(Digest::of(format!("{:?} {:?}", listing.tag, listing.size)).to_string());
        let part = whole.with_extension("part");
        if listing.tag.is_some() && whole.exists() {
            return Ok(whole);
        }
        if versions.exists() && (listing.tag.is_none() || !part.exists()) {
            fs::remove_dir_all(&versions).map_err(Setback::disk(&versions))?;
        }
        fs::create_dir_all(&versions).map_err(Setback::disk(&versions))?;

        let disk = Setback::disk(&part);
        let mut output = File::options().read(true).append(true).create(true).open(&part).map_err(&disk)?;
        transfer.done = output.metadata().map_err(&disk)?.len();
        if listing.size.is_none_or(|size| transfer.done < size) {
            let start = if listing.size.is_some() { transfer.done } else { 0 };
            let mut response = transfer.during(self.request(Method::GET, file, start)).await??;
            if !continues_from(&response, start) {
                output.set_len(0).map_err(&disk)?;
                transfer.done = 0;
            }
            while let Some(chunk) = transfer.during(response.chunk()).await?.map_err(network)? {
                output.write_all(&chunk).map_err(&disk)?;
                transfer.done += chunk.len() as u64;
                if listing.size.is_some_and(|size| transfer.done > size) {
                    break;
                }
            }
        }
        if listing.size.is_some_and(|size| transfer.done < size) {
            return Err(Setback::Network("the connection closed early".into()));
        }
        if !listing.matches(&mut output, &part, transfer)? {
            fs::remove_file(&part).map_err(&disk)?;
            return Err(Setback::Network("it does not match the size and hash that the hub lists".into()));
        }
        output.sync_all().and_then(|()| fs::rename(&part, &whole)).map_err(&disk)?;
        Ok(whole)
    }

    /// Follows redirects by hand, to keep the token at home and to see the listing, which is on the redirect itself.
    async fn request(&self, method: Method, file: &str, start: u64) -> Result<Response, Setback> {
        let mut url = self.files.join(file).map_err(|_| Setback::Missing(file.to_owned()))?;
        for _ in 0..MAX_REDIRECTS {
            let mut request =
                self.client.request(method.clone(), url.clone()).header(header::ACCEPT_ENCODING, "identity");
            if let Some(token) = self.token.filter(|_| url.origin() == self.files.origin()) {
                request = request.bearer_auth(token);
            }
            if start > 0 {
                request = request.header(header::RANGE, format!("bytes={start}-"));
            }
            let response = request.send().await.map_err(network)?;
            match response.status() {
                status if status.is_success() => return Ok(response),
                status if status.is_redirection() => {
                    if method == Method::HEAD && text(&response, "x-linked-size").is_some() {
                        return Ok(response);
                    }
                    let next = text(&response, "location").and_then(|location| url.join(location).ok());
                    url = next.ok_or_else(|| Setback::Network("a redirect leads nowhere".into()))?;
                }
                StatusCode::NOT_FOUND => return Err(Setback::Missing(file.to_owned())),
                // The hub also says this of a model that does not exist.
                status @ (StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) => return Err(Setback::Denied(status)),
                status => return Err(Setback::Network(format!("the hub answered {status}"))),
            }
        }
        Err(Setback::Network("too many redirects".into()))
    }
}

impl Listing {
    fn of(response: &Response) -> Self {
        let either = |linked, own| text(response, linked).or_else(|| text(response, own));
        Self {
            size: either("x-linked-size", "content-length").and_then(|size| size.parse().ok()),
            tag: either("x-linked-etag", "etag").map(|tag| tag.trim_start_matches("W/").trim_matches('"').to_owned()),
        }
    }

    /// The hub tags large files with their SHA-256, and small ones with their git object id.
    fn matches(&self, file: &mut File, path: &Path, transfer: &mut Transfer<'_>) -> Result<bool, Setback> {
        if self.size.is_some_and(|size| size != transfer.done) {
            return Ok(false);
        }
        let tag = self.tag.as_deref().filter(|tag| tag.bytes().all(|byte| byte.is_ascii_hexdigit())).unwrap_or("");
        let (algorithm, prefix) = match tag.len() / 2 {
            digest::SHA256_OUTPUT_LEN => (&digest::SHA256, String::new()),
            digest::SHA1_OUTPUT_LEN => (&digest::SHA1_FOR_LEGACY_USE_ONLY, format!("blob {}\0", transfer.done)),
            _ => return Ok(true),
        };
        let mut hash = digest::Context::new(algorithm);
        hash.update(prefix.as_bytes());
        let mut buffer = vec![0; 1 << 20];
        file.rewind().map_err(Setback::disk(path))?;
        while let length @ 1.. = file.read(&mut buffer).map_err(Setback::disk(path))? {
            hash.update(&buffer[..length]);
            transfer.report()?;
        }
        let hex: String = hash.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(hex.eq_ignore_ascii_case(tag))
    }
}

struct Transfer<'a> {
    what: String,
    done: u64,
    total: u64,
    progress: &'a mut dyn Progress,
}

impl Transfer<'_> {
    fn report(&mut self) -> Result<(), Setback> {
        let (done, total) = (self.done, self.total.max(self.done));
        self.progress.report(Activity::Preparing { what: self.what.clone(), done, total, bytes: true })
    }

    /// Keeps reporting until `work` is done.
    async fn during<T>(&mut self, work: impl Future<Output = T>) -> Result<T, Setback> {
        let mut work = pin!(work);
        loop {
            self.report()?;
            if let Ok(output) = tokio::time::timeout(HEARTBEAT, &mut work).await {
                return Ok(output);
            }
        }
    }
}

/// A server may ignore `Range` and send the whole file.
fn continues_from(response: &Response, start: u64) -> bool {
    response.status() == StatusCode::PARTIAL_CONTENT
        && text(response, "content-range").is_some_and(|range| range.starts_with(&format!("bytes {start}-")))
}

fn text<'a>(response: &'a Response, header: &str) -> Option<&'a str> {
    response.headers().get(header)?.to_str().ok()
}

/// Leaves out the URL, which may be a signed one.
fn network(error: reqwest::Error) -> Setback {
    Setback::Network(root_cause(&error.without_url()))
}
