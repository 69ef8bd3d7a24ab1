//! The journal's one writer: a thread that commits whatever is queued, so that many events share one wait for the disk.

use std::{
    collections::HashSet,
    sync::{Arc, mpsc},
    thread,
};

use fanfold_core::{Digest, Event, Preamble, Stamped, Turn};
use rusqlite::{Connection, params};

use super::{Journal, JournalError, Problem};

/// What one transaction holds.
#[derive(Default)]
pub(crate) struct Batch {
    pub texts: Vec<Arc<str>>,
    pub events: Vec<(Stamped, Option<Turn>)>,
}

/// What need not be written, or even turned into JSON, a second time.
#[derive(Default)]
pub(super) struct Stored {
    texts: HashSet<Digest>,
    /// The latest, with its digest. The agents of a fan-out all have the same one.
    preamble: Option<(Arc<Preamble>, String)>,
}

pub(crate) struct Writer {
    /// Filled while the thread is busy with the batch before.
    pub next: Batch,
    busy: bool,
    batches: mpsc::Sender<Batch>,
    thread: thread::JoinHandle<()>,
}

impl Writer {
    /// `committed` gets each batch back once it is durable. A journal that is not `durable` skips the waits for the disk.
    pub fn spawn(
        journal: Journal,
        durable: bool,
        committed: impl Fn(Result<Batch, JournalError>) + Send + 'static,
    ) -> Result<Self, JournalError> {
        // Pages are written once and not read back, so a larger cache would only hold memory.
        let settings =
            format!("PRAGMA synchronous = {}; PRAGMA cache_size = 64;", if durable { "FULL" } else { "OFF" });
        journal.with(|connection| Ok(connection.execute_batch(&settings)?))?;
        let (batches, queue) = mpsc::channel::<Batch>();
        let thread = thread::spawn(move || {
            let mut stored = Stored::default();
            for batch in queue {
                committed(journal.with(|connection| commit(connection, &batch, &mut stored)).map(|()| batch));
            }
        });
        Ok(Self { next: Batch::default(), busy: false, batches, thread })
    }

    /// Hands over what is queued, unless the batch before is still being written.
    pub fn flush(&mut self) {
        if self.can_flush() {
            self.busy = self.batches.send(std::mem::take(&mut self.next)).is_ok();
        }
    }

    pub fn can_flush(&self) -> bool {
        !self.busy && !self.next.events.is_empty()
    }

    /// The latest batch is in the journal. After one that failed this is never called, so no gap can follow it.
    pub fn acknowledge(&mut self) {
        self.busy = false;
    }

    pub fn is_idle(&self) -> bool {
        !self.busy && self.next.events.is_empty()
    }

    /// Waits for the file to be closed, which folds the write-ahead log into it.
    pub fn close(self) {
        drop(self.batches);
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }
}

pub(super) fn commit(connection: &Connection, batch: &Batch, stored: &mut Stored) -> Result<(), Problem> {
    let transaction = connection.unchecked_transaction()?;
    let mut add_event = connection.prepare_cached("INSERT INTO events VALUES (?, ?)")?;
    let mut add_turn = connection.prepare_cached("INSERT INTO turns VALUES (?, ?, ?, ?)")?;
    let mut add_text = connection.prepare_cached("INSERT OR IGNORE INTO texts VALUES (?, ?)")?;
    let mut keep = |text: &str| {
        let digest = Digest::of(text);
        if stored.texts.insert(digest) {
            add_text.execute(params![digest.to_string(), text])?;
        }
        Ok::<_, Problem>(digest.to_string())
    };
    for text in &batch.texts {
        keep(text)?;
    }
    for (stamped, turn) in &batch.events {
        let seq = stamped.seq.0 as i64;
        add_event.execute(params![seq, serde_json::to_string(stamped)?])?;
        if let (Event::Recorded { call, .. }, Some(turn)) = (&stamped.event, turn) {
            let Turn::Preamble(preamble) = turn else {
                add_turn.execute(params![seq, call.0, serde_json::to_string(turn)?, None::<&str>])?;
                continue;
            };
            let digest = match &stored.preamble {
                Some((latest, digest)) if Arc::ptr_eq(latest, preamble) => digest,
                _ => &stored.preamble.insert((preamble.clone(), keep(&serde_json::to_string(turn)?)?)).1,
            };
            add_turn.execute(params![seq, call.0, None::<&str>, digest])?;
        }
    }
    Ok(transaction.commit()?)
}
