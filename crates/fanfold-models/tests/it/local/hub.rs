//! A hub on loopback. Like the real one, it lists weights on a redirect to another origin, which tags them its own way.

use std::{
    collections::{HashMap, VecDeque},
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex, MutexGuard, mpsc},
    thread,
};

use ring::digest::{self, Algorithm};

use super::MODEL;

pub type Files = HashMap<String, Vec<u8>>;

pub struct Hub {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    pub files: Files,
    /// What happens to the next downloads of weights.
    pub mishaps: VecDeque<Mishap>,
    /// Answers every request with this status.
    pub refusal: Option<u16>,
    /// Where each download of weights was asked to start.
    pub starts: Vec<usize>,
    pub hub_credentials: Vec<Option<String>>,
    pub storage_credentials: Vec<Option<String>>,
}

pub enum Mishap {
    CutAfter(usize),
    IgnoreRange,
    Corrupt,
    Status(u16),
    /// Sends half, and the rest once the sender is dropped.
    Hold(mpsc::Receiver<()>),
}

impl Hub {
    pub fn start(files: Files) -> Self {
        let state = Arc::new(Mutex::new(State { files, ..State::default() }));
        let storage = listen(state.clone(), None);
        Self { url: listen(state.clone(), Some(storage)), state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

/// It is the hub if it is given a storage to redirect to, and otherwise that storage.
fn listen(state: Arc<Mutex<State>>, storage: Option<String>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (state, storage) = (state.clone(), storage.clone());
            thread::spawn(move || serve(stream, &state, storage));
        }
    });
    url
}

fn serve(mut stream: TcpStream, state: &Mutex<State>, storage: Option<String>) -> io::Result<()> {
    let head: Vec<_> = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|l| !l.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)).map(str::to_owned);
    let mut words = head.first().ok_or(io::ErrorKind::UnexpectedEof)?.split(' ');
    let (method, path) = (words.next().unwrap(), words.next().unwrap());
    let mut answer = |status: u16, headers: String, length: usize| {
        write!(stream, "HTTP/1.1 {status} X\r\nconnection: close\r\ncontent-length: {length}\r\n{headers}\r\n")
    };

    let mut state = state.lock().unwrap();
    let file = path.strip_prefix(&format!("/{MODEL}/resolve/main/")).and_then(|name| state.files.get(name));
    let Some(mut bytes) = file.filter(|_| state.refusal.is_none()).cloned() else {
        return answer(state.refusal.unwrap_or(404), String::new(), 0);
    };
    let size = bytes.len();
    if let Some(storage) = storage {
        state.hub_credentials.push(header("authorization: "));
        if path.ends_with(".safetensors") {
            let hash = hex(&digest::SHA256, &bytes);
            let listing = format!("x-linked-etag: \"{hash}\"\r\nx-linked-size: {size}\r\n");
            return answer(302, format!("location: {storage}{path}\r\n{listing}"), 0);
        }
        let id = hex(&digest::SHA1_FOR_LEGACY_USE_ONLY, &[format!("blob {size}\0").as_bytes(), &bytes].concat());
        answer(200, format!("etag: W/\"{id}\"\r\n"), size)?;
        return if method == "HEAD" { Ok(()) } else { stream.write_all(&bytes) };
    }

    let mut start = header("range: bytes=").map_or(0, |range| range.trim_end_matches('-').parse().unwrap());
    state.storage_credentials.push(header("authorization: "));
    state.starts.push(start);
    let mishap = state.mishaps.pop_front();
    drop(state);
    match mishap {
        Some(Mishap::Status(status)) => return answer(status, String::new(), 0),
        Some(Mishap::IgnoreRange) => start = 0,
        Some(Mishap::Corrupt) => bytes[size - 1] ^= 1,
        Some(Mishap::CutAfter(count)) => bytes.truncate(start + count),
        Some(Mishap::Hold(_)) | None => {}
    }
    match start {
        0 => answer(200, format!("etag: \"{}\"\r\n", "0".repeat(64)), size)?,
        _ => answer(206, format!("content-range: bytes {start}-{}/{size}\r\n", size - 1), size - start)?,
    }
    let (first, second) = bytes[start..].split_at((bytes.len() - start) / 2);
    stream.write_all(first)?;
    if let Some(Mishap::Hold(release)) = mishap {
        release.recv().unwrap_err();
    }
    stream.write_all(second)
}

fn hex(algorithm: &'static Algorithm, bytes: &[u8]) -> String {
    digest::digest(algorithm, bytes).as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}
