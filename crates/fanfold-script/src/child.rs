//! The process that a script runs in. One thread runs the script, and the main one watches it.

use std::{
    fs::File,
    io::{self, BufReader, Read, Write},
    os::fd::AsFd,
    process::ExitCode,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        mpsc::{self, RecvTimeoutError},
    },
    time::Duration,
};

use fanfold_core::ScriptError;

use crate::{
    Limits, Vm,
    limits::CpuClock,
    vm::Outbox,
    wire::{self, Length, Reply, SharedSchemas},
};

/// For about as many nested calls as V8 allows. The thread has twice as much, for native code past the last check.
const SCRIPT_STACK: usize = 8 << 20;
/// How soon a hang or a dead parent is noticed.
const WATCH_INTERVAL: Duration = Duration::from_millis(200);
/// Lets QuickJS's own interrupt go first, since it knows the line.
const GRACE: Duration = Duration::from_millis(500);

/// Runs a script for the [`ScriptProcess`](crate::ScriptProcess) on standard input and output, until that goes away.
/// The process must exit when this returns, because a hung script's thread cannot be stopped.
pub fn serve() -> ExitCode {
    serve_within(Limits::default())
}

pub fn serve_within(limits: Limits) -> ExitCode {
    match watch(limits) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // Nothing is left to do if the parent has stopped listening.
            let _ = writeln!(io::stderr(), "{error}");
            ExitCode::FAILURE
        }
    }
}

struct Line {
    /// Unbuffered, where `Stdout` would search every message for line ends.
    output: File,
    /// The number of the step that is running, if one is.
    running: Option<u64>,
}

fn lock(line: &Mutex<Line>) -> MutexGuard<'_, Line> {
    line.lock().unwrap_or_else(PoisonError::into_inner)
}

fn watch(limits: Limits) -> io::Result<()> {
    let outbox = Arc::new(Outbox::new(limits));
    let line = Arc::new(Mutex::new(Line { output: io::stdout().as_fd().try_clone_to_owned()?.into(), running: None }));
    let (done, finished) = mpsc::channel();
    std::thread::Builder::new().stack_size(2 * SCRIPT_STACK).spawn({
        let (outbox, line) = (Arc::clone(&outbox), Arc::clone(&line));
        move || done.send(answer(outbox, &line))
    })?;

    let (mut watched, mut since) = (None, Duration::ZERO);
    loop {
        match finished.recv_timeout(WATCH_INTERVAL) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Disconnected) => return Err(io::Error::other("the script's thread panicked")),
            Err(RecvTimeoutError::Timeout) if is_orphaned() => return Ok(()),
            Err(RecvTimeoutError::Timeout) => {}
        }
        let mut line = lock(&line);
        let now = CpuClock::Process.now();
        let running = line.running.map(|number| (number, outbox.place()));
        if running.is_none() || running != watched {
            (watched, since) = (running, now);
        } else if now - since > GRACE + if outbox.is_closed() { Duration::ZERO } else { limits.cpu } {
            outbox.halt(limits.hung());
            return line.output.write_all(&wire::frame(&Reply::from(outbox.take()))?);
        }
    }
}

fn answer(outbox: Arc<Outbox>, line: &Mutex<Line>) -> io::Result<()> {
    // Exiting frees the heap faster than dropping it would.
    let mut vm = std::mem::ManuallyDrop::new(Vm::on_stack(Arc::clone(&outbox), SCRIPT_STACK));
    let mut input = BufReader::with_capacity(64 << 10, io::stdin());
    let mut schemas = SharedSchemas::default();
    for number in 0.. {
        let mut length = Length::default();
        match input.read_exact(&mut length) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
            result => result?,
        }
        let mut message = Vec::new();
        input.by_ref().take(u64::from_le_bytes(length)).read_to_end(&mut message)?;

        lock(line).running = Some(number);
        match serde_json::from_slice(&message) {
            Ok(input) => vm.advance(input),
            Err(error) => outbox.halt(ScriptError::new(format!("a value could not be given to the script: {error}"))),
        }
        let mut line = lock(line);
        line.running = None;
        line.output.write_all(&wire::frame(&schemas.pack(outbox.take()))?)?;
    }
    Ok(())
}

/// Whether the parent has died, however it did.
fn is_orphaned() -> bool {
    // macOS reports no hang-up to a poll for no events, but it always hands an orphan to process 1.
    if cfg!(target_os = "macos") {
        return std::os::unix::process::parent_id() == 1;
    }
    let mut input = libc::pollfd { fd: libc::STDIN_FILENO, events: 0, revents: 0 };
    // SAFETY: `input` is one valid entry, and the call does not wait.
    unsafe { libc::poll(&raw mut input, 1, 0) > 0 }
}
