//! A scripted model server on loopback, as a test sees it.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, mpsc},
    thread::{self, JoinHandle},
};

use fanfold_core::{Api, Cost, Usage};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{net::TcpSocket, sync::oneshot};

use crate::{Request, Response, billing::Cache, exchange, wait::PATIENCE};

pub(crate) const KEY: &str = "sk-ant-made-up-for-tests";

/// Room for a burst of connections. One that overflows the queue is retried only after a second.
const BACKLOG: u32 = 4096;
/// Enough for a benchmark's connections, and within what macOS allows.
const BENCHMARK_OPEN_FILES: u64 = 10_240;

type Script = Box<dyn FnMut(&Request) -> Response + Send>;

/// Answers model requests from a closure, on a thread of its own. It speaks Anthropic's Messages API and OpenAI's
/// Responses and chat completions, going by each request's path.
///
/// It refuses what the real API refuses. Dropping it fails the test if it refused anything that
/// [`take_refusals`](Self::take_refusals) did not collect, or if the closure panicked.
pub struct Server {
    address: SocketAddr,
    shared: Arc<Shared>,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// The server's counts so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub connections: usize,
    /// Requests that reached the script.
    pub requests: usize,
    /// Those of them whose response is not finished.
    pub in_flight: usize,
    pub peak_concurrency: usize,
    /// Those of them whose client left before the response was finished.
    pub hang_ups: usize,
    /// Requests turned away by [`Server::accept_at_once`].
    pub throttled: usize,
    /// Requests turned away for a wrong or revoked key.
    pub unauthorized: usize,
    /// Input counts once a reply begins, and output once its content is sent.
    pub usage: Usage,
    /// What `usage` costs at the vendor's prices.
    pub bill: Cost,
}

pub(crate) struct Shared {
    /// Apart from the state, so that a slow script never blocks the test's thread.
    pub script: Mutex<Script>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
pub(crate) struct State {
    pub tally: Tally,
    /// `None` when requests are not kept.
    pub requests: Option<Vec<Request>>,
    pub refusals: Vec<String>,
    pub script_panicked: bool,
    pub key_revoked: bool,
    pub capacity: Option<usize>,
    pub context_window: Option<u64>,
    pub cache: Cache,
    stopped: bool,
}

impl Shared {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let value = change(&mut self.state());
        self.changed.notify_all();
        value
    }

    fn wait(&self, condition: impl Fn(&Tally) -> bool) -> Result<(), String> {
        let waiting = |state: &mut State| !state.stopped && !condition(&state.tally);
        let (state, _) =
            self.changed.wait_timeout_while(self.state(), PATIENCE, waiting).unwrap_or_else(PoisonError::into_inner);
        if condition(&state.tally) {
            return Ok(());
        }
        Err(format!("gave up waiting for the server, at {:?}, having refused {:?}", state.tally, state.refusals))
    }
}

impl Server {
    /// The script runs on the server's only thread, so it must not block: see [`Response::after`] and
    /// [`Response::held`].
    pub fn start(script: impl FnMut(&Request) -> Response + Send + 'static) -> Self {
        let shared = Arc::new(Shared {
            script: Mutex::new(Box::new(script)),
            state: Mutex::new(State { requests: Some(Vec::new()), ..State::default() }),
            changed: Condvar::new(),
        });
        let (stop, stopped) = oneshot::channel();
        let (announce, announced) = mpsc::channel();
        let served = shared.clone();
        let serve = move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
            runtime.block_on(async {
                let socket = TcpSocket::new_v4().expect("a socket");
                socket.bind((Ipv4Addr::LOCALHOST, 0).into()).expect("a free port on loopback");
                let listener = socket.listen(BACKLOG).expect("a listening socket");
                announce.send(listener.local_addr().expect("an address")).expect("`start` is waiting");
                tokio::select! {
                    () = exchange::serve(listener, served) => {}
                    _ = stopped => {}
                }
            });
        };
        let thread = thread::Builder::new().name("scripted server".into()).spawn(serve).expect("a thread");
        Self { address: announced.recv().expect("the server to listen"), shared, thread: Some((stop, thread)) }
    }

    /// Answers everything as a dry run would.
    pub fn dry() -> Self {
        Self::start(Response::dry)
    }

    /// Gives these responses in turn. One request more fails the test.
    pub fn sequence(responses: impl IntoIterator<Item = Response>) -> Self {
        let mut responses = responses.into_iter().collect::<Vec<_>>().into_iter();
        Self::start(move |request| {
            responses.next().unwrap_or_else(|| panic!("no response is left for request {}", request.number()))
        })
    }

    /// Like [`start`](Self::start), but keeps no requests, and raises the limit on open files for this process and
    /// its children.
    pub fn for_benchmark(script: impl FnMut(&Request) -> Response + Send + 'static) -> Self {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let wanted = BENCHMARK_OPEN_FILES.min(maximum.unwrap_or(u64::MAX));
        let current = current.map(|current| current.max(wanted));
        setrlimit(Resource::Nofile, Rlimit { current, maximum }).expect("a limit within the hard one");
        let server = Self::start(script);
        server.shared.state().requests = None;
        server
    }

    /// The value for `ANTHROPIC_BASE_URL`.
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The base URL that a client of `api` is given.
    pub fn base_url(&self, api: Api) -> String {
        if api == Api::Messages { self.url() } else { format!("{}/v1", self.url()) }
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The only key that the server accepts. It is made up.
    pub fn key(&self) -> &'static str {
        KEY
    }

    pub fn revoke_key(&self) {
        self.shared.state().key_revoked = true;
    }

    pub fn restore_key(&self) {
        self.shared.state().key_revoked = false;
    }

    /// Answers 429, with `Retry-After: 1`, while this many requests are in flight.
    pub fn accept_at_once(&self, capacity: usize) {
        self.shared.state().capacity = Some(capacity);
    }

    /// Answers "prompt is too long" to any prompt of more tokens, without asking the script.
    pub fn limit_context(&self, tokens: u64) {
        self.shared.state().context_window = Some(tokens);
    }

    /// Empties the prompt cache, whose entries never expire otherwise.
    pub fn expire_cache(&self) {
        self.shared.state().cache = Cache::default();
    }

    pub fn tally(&self) -> Tally {
        self.shared.state().tally
    }

    /// The requests that reached the script, in order.
    #[track_caller]
    pub fn requests(&self) -> Vec<Request> {
        self.shared.state().requests.clone().expect("a server for benchmarks keeps no requests")
    }

    /// The messages of the refusals so far, which then no longer fail the test.
    pub fn take_refusals(&self) -> Vec<String> {
        std::mem::take(&mut self.shared.state().refusals)
    }

    /// Blocks until the counts meet `condition`, and panics after a minute.
    #[track_caller]
    pub fn wait_until(&self, condition: impl Fn(&Tally) -> bool) {
        self.shared.wait(condition).unwrap();
    }

    /// [`wait_until`](Self::wait_until) for a test whose client runs on the same runtime.
    pub async fn until(&self, condition: impl Fn(&Tally) -> bool + Send + 'static) {
        let shared = self.shared.clone();
        tokio::task::spawn_blocking(move || shared.wait(condition)).await.unwrap().unwrap();
    }

    /// Blocks until the script has seen the request of this [`Request::number`], and returns it.
    #[track_caller]
    pub fn wait_for_request(&self, number: usize) -> Request {
        self.wait_until(|tally| tally.requests >= number);
        self.requests().swap_remove(number - 1)
    }

    /// Blocks until some client has left before its response was finished.
    #[track_caller]
    pub fn wait_for_hang_up(&self) {
        self.wait_until(|tally| tally.hang_ups > 0);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.shared.update(|state| state.stopped = true);
        let ended_well = self.thread.take().is_none_or(|(stop, thread)| {
            drop(stop);
            thread.join().is_ok()
        });
        let refusals = self.take_refusals().join("\n  ");
        if !thread::panicking() {
            assert!(refusals.is_empty(), "the server refused what the real API would:\n  {refusals}");
            assert!(ended_well && !self.shared.state().script_panicked, "the server or its script panicked");
        } else if !refusals.is_empty() {
            eprintln!("the server had also refused:\n  {refusals}");
        }
    }
}
