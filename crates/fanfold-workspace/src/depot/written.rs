//! The files that the run itself has written. They travel even if git ignores them, so that later calls find them.

use std::{
    ffi::OsStr,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use fanfold_core::Digest;

use super::Sender;
use crate::{entries, open_exact};

/// A path and the digest of its content, for each write.
const LIST: &str = "written";

impl Sender {
    /// For senders that have these `notes`, now or later.
    pub fn note_written(notes: &Path, path: &Path, content: &[u8]) -> io::Result<()> {
        fs::create_dir_all(notes)?;
        let entry = [path.as_os_str().as_bytes(), format!(" {}\0", Digest::of(content)).as_bytes()].concat();
        File::options().create(true).append(true).open(notes.join(LIST))?.write_all(&entry)
    }

    /// Those under `top` that are listed after `offset`, which it moves on. One that somebody has changed since is left
    /// out, since it may now hold a secret.
    pub(super) fn written_since(&self, offset: &mut u64, top: &Path) -> io::Result<Vec<PathBuf>> {
        let (Ok(mut list), mut news) = (File::open(self.notes.join(LIST)), Vec::new()) else { return Ok(Vec::new()) };
        list.seek(SeekFrom::Start(*offset))?;
        list.read_to_end(&mut news)?;
        // The last may be only half written.
        news.truncate(news.iter().rposition(|byte| *byte == 0).map_or(0, |end| end + 1));
        *offset += news.len() as u64;
        let unchanged = |entry: &[u8]| {
            let (path, digest) = entry.split_at(entry.iter().rposition(|byte| *byte == b' ')?);
            let (path, mut content) = (Path::new(OsStr::from_bytes(path)), Vec::new());
            let inside = path.strip_prefix(top).ok()?;
            open_exact(path).ok()?.read_to_end(&mut content).ok()?;
            (Digest::of(content).to_string().as_bytes() == &digest[1..]).then(|| inside.to_owned())
        };
        Ok(entries(&news).filter_map(unchanged).collect())
    }
}
