//! A run's one SQLite file: its events, its transcripts, and the texts that they refer to.

mod writer;

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use fanfold_core::{CallId, Digest, Event, Outcome, Seq, Stamped, Turn};
use rusqlite::{Connection, OpenFlags, OptionalExtension, params};
use serde_json::Value;
use writer::Stored;
pub(crate) use writer::{Batch, Writer};

use crate::{Leg, Past, Span, driver::wall_clock};

/// Raise it with any change that an older release would misread, and migrate the older formats when opening.
pub const FORMAT_VERSION: u32 = 1;

const TABLES: &str = "
    CREATE TABLE events (seq INTEGER PRIMARY KEY, event TEXT NOT NULL);
    -- A turn that many calls share, such as a system prompt, is in `texts`, and has its digest here.
    CREATE TABLE turns (seq INTEGER PRIMARY KEY, call INTEGER NOT NULL, turn TEXT, digest TEXT);
    CREATE INDEX turns_of_call ON turns (call);
    CREATE TABLE texts (digest TEXT PRIMARY KEY, text TEXT NOT NULL);
";

/// A reader can meet a lock only while another process opens or closes the file.
const LOCK_PATIENCE: Duration = Duration::from_secs(5);

/// Centuries away, and small enough that sums of times cannot overflow.
const END_OF_TIME_MS: u64 = 1 << 44;

#[derive(Debug, thiserror::Error)]
#[error("{problem} ({})", path.display())]
pub struct JournalError {
    path: PathBuf,
    problem: Problem,
}

#[derive(Debug, thiserror::Error)]
enum Problem {
    #[error("the journal has format {0}, and this release of fanfold reads only up to format {FORMAT_VERSION}")]
    Newer(u32),
    #[error("the journal cannot be used: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("the journal is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error("the journal is damaged: event {0} is out of place")]
    Misplaced(i64),
}

impl JournalError {
    /// What the user can do about it.
    pub fn remedy(&self) -> &'static str {
        use rusqlite::ErrorCode::{DatabaseCorrupt, NotADatabase};
        match &self.problem {
            Problem::Newer(_) => "upgrade fanfold",
            Problem::Sqlite(error) if !matches!(error.sqlite_error_code(), Some(DatabaseCorrupt | NotADatabase)) => {
                "check that its disk is not full and that its folder can be written; all that was recorded is kept"
            }
            _ => "restore the run's folder from a copy, or start a new run",
        }
    }
}

pub struct Journal {
    connection: Connection,
    path: PathBuf,
}

impl Journal {
    pub fn create(path: &Path) -> Result<Self, JournalError> {
        let journal = Self::connect(path, OpenFlags::SQLITE_OPEN_CREATE)?;
        // An empty journal is not worth a wait for the disk. The first batch of events makes all of this durable.
        journal.with(|connection| {
            Ok(connection.execute_batch(&format!(
                "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
                 BEGIN; {TABLES} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;"
            ))?)
        })?;
        Ok(journal)
    }

    pub fn open(path: &Path) -> Result<Self, JournalError> {
        let journal = Self::connect(path, OpenFlags::empty())?;
        journal.with(|connection| match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
            ..=FORMAT_VERSION => Ok(()),
            newer => Err(Problem::Newer(newer)),
        })?;
        Ok(journal)
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Self, JournalError> {
        let flags = flags | OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connect = || {
            let connection = Connection::open_with_flags(path, flags)?;
            connection.busy_timeout(LOCK_PATIENCE)?;
            Ok(Self { connection, path: path.to_owned() })
        };
        connect().map_err(|problem| JournalError { path: path.to_owned(), problem })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub fn past(&self) -> Result<Past, JournalError> {
        let mut past = Past::default();
        self.read_events(Seq::default(), |event| past.apply(&event))?;
        Ok(past)
    }

    /// Visits the events after `seq`, in order.
    pub fn read_events(&self, after: Seq, mut visit: impl FnMut(Stamped)) -> Result<(), JournalError> {
        self.with(|connection| {
            let mut statement =
                connection.prepare_cached("SELECT event, seq FROM events WHERE seq > ? ORDER BY seq")?;
            let mut rows = statement.query([after.0 as i64])?;
            while let Some(row) = rows.next()? {
                visit(event(row)?);
            }
            Ok(())
        })
    }

    /// The first and the last event, if there are any.
    pub fn bookends(&self) -> Result<Option<(Stamped, Stamped)>, JournalError> {
        self.with(|connection| {
            let end = |order| {
                let sql = format!("SELECT event, seq FROM events ORDER BY seq {order} LIMIT 1");
                connection.query_row(&sql, [], |row| Ok(event(row))).optional()?.transpose()
            };
            Ok(end("ASC")?.zip(end("DESC")?))
        })
    }

    /// A call's turns after `seq`, in order.
    pub fn turns(&self, call: CallId, after: Seq) -> Result<Vec<Turn>, JournalError> {
        self.turns_in(Span { call, after, before: Seq(i64::MAX as u64) })
    }

    pub(crate) fn turns_in(&self, Span { call, after, before }: Span) -> Result<Vec<Turn>, JournalError> {
        self.with(|connection| {
            let mut statement = connection.prepare_cached(
                "SELECT coalesce(turn, text) FROM turns LEFT JOIN texts USING (digest)
                 WHERE call = ? AND seq > ? AND seq < ? ORDER BY seq",
            )?;
            statement.query_and_then(params![call.0, after.0 as i64, before.0 as i64], parse)?.collect()
        })
    }

    pub fn text(&self, digest: Digest) -> Result<String, JournalError> {
        let sql = "SELECT text FROM texts WHERE digest = ?";
        self.with(|connection| Ok(connection.query_row(sql, [digest.to_string()], |row| row.get(0))?))
    }

    /// A text that holds JSON, such as the args.
    pub fn json(&self, digest: Digest) -> Result<Value, JournalError> {
        let text = self.text(digest)?;
        self.with(|_| Ok(serde_json::from_str(&text)?))
    }

    /// Records a leg that runs nothing, so that another process can take the run up with its script and settings.
    pub fn hand_over(&self, leg: Leg) -> Result<(), JournalError> {
        let texts = leg.texts();
        let launched =
            Stamped { seq: Seq(leg.past.seq.0 + 1), at: wall_clock(), event: Event::Launched(Box::new(leg.launch)) };
        let batch = Batch { texts, events: vec![(launched, None)] };
        self.with(|connection| writer::commit(connection, &batch, &mut Stored::default()))
    }

    /// Records the answer to a question of a run that is not live. The caller holds the run's lock.
    pub fn answer(&self, past: &Past, call: CallId, answer: Value) -> Result<(), JournalError> {
        let event = Event::Ended { call, outcome: Outcome::Value(answer) };
        let events = vec![(Stamped { seq: Seq(past.seq.0 + 1), at: wall_clock(), event }, None)];
        self.with(|connection| {
            writer::commit(connection, &Batch { events, ..Batch::default() }, &mut Stored::default())
        })
    }

    fn with<T>(&self, action: impl FnOnce(&Connection) -> Result<T, Problem>) -> Result<T, JournalError> {
        action(&self.connection).map_err(|problem| JournalError { path: self.path.clone(), problem })
    }
}

/// Readers go on from an event's own `seq`, and a resume writes after it.
fn event(row: &rusqlite::Row) -> Result<Stamped, Problem> {
    let (event, place): (Stamped, i64) = (parse(row)?, row.get(1)?);
    if event.seq.0 == place as u64 && event.at < END_OF_TIME_MS { Ok(event) } else { Err(Problem::Misplaced(place)) }
}

fn parse<T: serde::de::DeserializeOwned>(row: &rusqlite::Row) -> Result<T, Problem> {
    let mut json = serde_json::Deserializer::from_str(row.get_ref(0)?.as_str().map_err(rusqlite::Error::from)?);
    // A value that only just passed the limit on its way in is a few levels deeper inside its event.
    json.disable_recursion_limit();
    Ok(T::deserialize(&mut json)?)
}
