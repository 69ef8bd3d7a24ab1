//! What a step has produced so far. It is shared with the watchdog, so that a hung script's logs still arrive.

use std::sync::{Mutex, MutexGuard, PoisonError};

use fanfold_core::ScriptError;
use serde_json::Value;

use crate::{Limits, Request, Step};

/// A script that is stopped in a loop may have logged a million lines, and the first tell as much as all.
const LINES_KEPT_ON_HALT: usize = 1000;
const BYTES_KEPT_ON_HALT: usize = 1 << 20;

pub struct Outbox {
    pub limits: Limits,
    contents: Mutex<Contents>,
}

#[derive(Default)]
struct Contents {
    step: Step,
    calls: usize,
    lines: usize,
    bytes: usize,
    closed: bool,
    halted: bool,
}

impl Outbox {
    pub fn new(limits: Limits) -> Self {
        Self { limits, contents: Mutex::default() }
    }

    /// Adds a request that holds `bytes` of text, unless the script is over. The error is the limit that it passes.
    pub fn push(&self, request: Request, bytes: usize) -> Result<(), ScriptError> {
        let mut contents = self.contents();
        if contents.closed {
            return Ok(());
        }
        contents.bytes += bytes;
        contents.calls += usize::from(is_call(&request));
        contents.lines += usize::from(is_line(&request));
        if contents.calls > self.limits.requests {
            Err(self.limits.too_many("calls"))
        } else if contents.lines > self.limits.requests {
            Err(self.limits.too_many("log lines"))
        } else if contents.bytes > self.limits.text {
            Err(self.limits.too_much_text())
        } else {
            contents.step.requests.push(request);
            Ok(())
        }
    }

    /// Ends the script, unless it has ended.
    pub fn end(&self, end: Result<Value, ScriptError>) {
        let mut contents = self.contents();
        if !std::mem::replace(&mut contents.closed, true) {
            contents.step.end = Some(end);
        }
    }

    /// Ends a script that has passed a limit, and drops the calls that it made on the way there.
    pub fn halt(&self, error: ScriptError) {
        let mut contents = self.contents();
        if std::mem::replace(&mut contents.closed, true) {
            return;
        }
        contents.halted = true;
        let lines = std::mem::take(&mut contents.step.requests).into_iter().filter(is_line);
        let mut room = BYTES_KEPT_ON_HALT;
        let fits = |line: &Request| {
            let size = if let Request::Log { text } = line { text.len() } else { 0 };
            room.checked_sub(size).inspect(|left| room = *left).is_some()
        };
        contents.step.requests = lines.filter(fits).take(LINES_KEPT_ON_HALT).collect();
        contents.step.end = Some(Err(error));
    }

    /// Moves on to this one of several inputs, if those before it have led to nothing.
    pub fn begin_unless_filled(&self, index: usize) -> bool {
        let step = &mut self.contents().step;
        if step.is_empty() {
            step.preceded_by = index;
        }
        step.is_empty()
    }

    /// Which of several inputs the script is working on.
    pub fn place(&self) -> usize {
        self.contents().step.preceded_by
    }

    pub fn is_closed(&self) -> bool {
        self.contents().closed
    }

    pub fn is_halted(&self) -> bool {
        self.contents().halted
    }

    pub fn take(&self) -> Step {
        let mut contents = self.contents();
        let Contents { closed, halted, .. } = *contents;
        std::mem::replace(&mut *contents, Contents { closed, halted, ..Contents::default() }).step
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.contents.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_call(request: &Request) -> bool {
    matches!(request, Request::Agent { .. } | Request::Timer { .. } | Request::Workflow { .. })
}

fn is_line(request: &Request) -> bool {
    !is_call(request) && !matches!(request, Request::ClearTimer { .. })
}
