//! Writing the files that fanfold keeps for itself.

use std::{
    fs::DirBuilder,
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::Path,
    time::Duration,
};

use rusqlite::Connection;

use crate::error::{CommandError, Result};

pub const REMEDY: &str = "free some space, or set FANFOLD_HOME to a folder that you can write";
const LOCK_PATIENCE: Duration = Duration::from_secs(30);

/// Makes it and its parents. Transcripts hold whatever agents read, so only the user may look inside.
pub fn private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// A reader finds the old contents or the new, and never a part.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().expect("a file is in a folder"))?;
    file.write_all(contents)?;
    file.persist(path).map(drop).map_err(io::Error::from)
}

/// A small database that several processes use, made if it is not there.
pub fn database(folder: &Path, name: &str, table: &str) -> Result<Connection> {
    private_folder(folder).map_err(|error| unwritable(folder, &error))?;
    let connection = Connection::open(folder.join(name))?;
    connection.busy_timeout(LOCK_PATIENCE)?;
    connection.execute_batch(table)?;
    Ok(connection)
}

pub fn unwritable(path: &Path, error: &io::Error) -> CommandError {
    CommandError::failed(format!("cannot write {}: {error}", path.display()), REMEDY)
}

impl From<rusqlite::Error> for CommandError {
    fn from(error: rusqlite::Error) -> Self {
        Self::failed(format!("the record that runs share cannot be used: {error}"), REMEDY)
    }
}
