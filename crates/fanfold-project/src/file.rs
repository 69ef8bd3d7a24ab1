//! Reading a text file, within a size limit.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use fanfold_core::decode_text;

/// Why a file was not read. Each message follows the file's name.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unreadable {
    #[error("does not exist")]
    Missing,
    #[error("is a folder, not a file")]
    Folder,
    #[error("is not a regular file")]
    Special,
    #[error("is larger than the limit of {}", size(*.0))]
    TooLarge(usize),
    #[error("is not UTF-8 or UTF-16 text; save it as UTF-8")]
    NotText,
    #[error("leads out of the repository's own files; copy it in, or keep it under ~/.claude")]
    Outside,
    #[error(
        "leads to a private file, a `.env` or one that git ignores or does not track; put what agents need in a tracked one"
    )]
    Private,
    #[error("cannot be read: {0}")]
    Io(io::Error),
}

impl From<io::Error> for Unreadable {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Missing,
            _ => Self::Io(error),
        }
    }
}

pub(crate) fn size(bytes: usize) -> String {
    if bytes >= 1 << 20 { format!("{} MiB", bytes >> 20) } else { format!("{} KiB", bytes >> 10) }
}

/// Reads a regular file. Anything else, such as a named pipe, might block for ever.
pub(crate) fn read_text(path: &Path, limit: usize) -> Result<String, Unreadable> {
    let metadata = fs::metadata(path)?;
    if metadata.is_file() || metadata.is_dir() { read_text_or_pipe(path, limit) } else { Err(Unreadable::Special) }
}

pub(crate) fn read_text_or_pipe(path: &Path, limit: usize) -> Result<String, Unreadable> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(Unreadable::Folder);
    }
    if metadata.len() > limit as u64 {
        return Err(Unreadable::TooLarge(limit));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    // A pipe has no length, so the read is bounded as well.
    if file.take(limit as u64 + 1).read_to_end(&mut bytes)? > limit {
        return Err(Unreadable::TooLarge(limit));
    }
    decode_text(&bytes).ok_or(Unreadable::NotText)
}

/// Reads Markdown with Unix line ends, so that a checkout's line ends change neither prompts nor the keys of calls.
pub(crate) fn read_markdown(path: &Path, limit: usize) -> Result<String, Unreadable> {
    Ok(read_text(path, limit)?.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A folder's entries in order, without the hidden ones that editors and macOS leave. None if it does not exist.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>, Unreadable> {
    let listing = match fs::read_dir(folder).map_err(Unreadable::from) {
        Err(Unreadable::Missing) => return Ok(Vec::new()),
        listing => listing?.collect::<io::Result<Vec<_>>>()?,
    };
    let visible = listing.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let mut paths: Vec<_> = visible.map(fs::DirEntry::path).collect();
    paths.sort();
    Ok(paths)
}

pub(crate) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

pub(crate) fn stem(path: &Path) -> String {
    path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
}
