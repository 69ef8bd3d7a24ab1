//! The child's two threads: one rehearses, and the other reports what there is if that one never ends.

use std::{
    io::{self, Write},
    process::ExitCode,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

use fanfold_script::CpuClock;
use serde::de::DeserializeOwned;

use super::{
    record::{self, Message, Record},
    schedule,
    stage::STACK,
};

/// For loops that QuickJS cannot interrupt, and scripts that compute at length in every run.
pub const MOST_CPU: Duration = Duration::from_secs(if cfg!(debug_assertions) { 10 } else { 5 });
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Default)]
pub struct Shared(Arc<Mutex<Record>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Record> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Rehearses the script that comes on standard input. The process must exit when this returns.
pub fn serve() -> ExitCode {
    if watch().is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn watch() -> io::Result<()> {
    let (brief, record) = (receive()?, Shared::default());
    let (done, finished) = mpsc::channel();
    std::thread::Builder::new().stack_size(2 * STACK).spawn({
        let record = record.clone();
        move || {
            schedule::rehearse(brief, record);
            done.send(())
        }
    })?;
    loop {
        match finished.recv_timeout(WATCH_INTERVAL) {
            Err(RecvTimeoutError::Disconnected) => return Err(io::Error::other("the rehearsals panicked")),
            Err(RecvTimeoutError::Timeout) if CpuClock::Process.now() < MOST_CPU => {}
            _ => {
                let mut record = record.lock();
                let sent = send(&Message::Done(Box::new(std::mem::take(&mut record))));
                // The other thread must not go on with an empty record.
                std::mem::forget(record);
                return sent;
            }
        }
    }
}

pub fn send(message: &Message) -> io::Result<()> {
    io::stdout().lock().write_all(&record::line(message)?)
}

pub fn receive<T: DeserializeOwned>() -> io::Result<T> {
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
