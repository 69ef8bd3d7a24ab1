//! Read, Edit and Write.

mod change;
mod read;
mod replace;
mod store;

use std::{
    fs::{File, Metadata},
    io::{self, Read},
};

pub(crate) use change::{edit, write};
pub(crate) use read::{read, whole};
pub(crate) use store::{copy_over, remove};

use crate::{bounds::Bounds, rejection::Rejection};

/// For an agent that makes its own edits and writes the result back, so nothing may be cut or replaced.
pub(crate) fn text(bounds: &Bounds, path: &str) -> io::Result<String> {
    let place = bounds.for_reading(path)?;
    let shown = bounds.show(&place.seen);
    let (mut file, metadata) = regular(Ok(fanfold_workspace::open_exact(&place.host)?), &shown)?;
    if metadata.len() > replace::MAX_EDITED_BYTES as u64 {
        return Err(io::Error::other(format!("{shown} is too large to read whole.")));
    }
    let mut text = String::new();
    file.read_to_string(&mut text)?;
    Ok(text)
}

/// Lets only a regular file through: a FIFO or a device could block for ever, or never end.
pub(crate) fn regular(opened: io::Result<File>, shown: &str) -> Result<(File, Metadata), Rejection> {
    let file = opened.map_err(|error| unreadable(&error, shown))?;
    match file.metadata().map_err(|error| unreadable(&error, shown))? {
        metadata if metadata.is_file() => Ok((file, metadata)),
        metadata if metadata.is_dir() => Err(Rejection::Failed(format!("{shown} is a folder. List it with Glob."))),
        _ => Err(Rejection::Failed(format!("{shown} is a pipe or a device, not a regular file."))),
    }
}

pub(crate) fn unreadable(error: &io::Error, shown: &str) -> Rejection {
    Rejection::Failed(match error.kind() {
        io::ErrorKind::NotFound => format!("{shown} does not exist."),
        _ => format!("Could not read {shown}: {error}."),
    })
}

/// How to write a UTF-16 code unit in the byte order of a file that starts with such a mark.
fn utf16_order(start: &[u8]) -> Option<fn(u16) -> [u8; 2]> {
    match start {
        [0xFF, 0xFE, ..] => Some(u16::to_le_bytes),
        [0xFE, 0xFF, ..] => Some(u16::to_be_bytes),
        _ => None,
    }
}

/// Adds one line of a file to `text`, without its line end, and cut to about `limit` bytes.
pub(crate) fn push_line(text: &mut String, line: &[u8], limit: usize) {
    let line = line.trim_suffix(b"\n").trim_suffix(b"\r");
    let kept = String::from_utf8_lossy(&line[..line.len().min(limit)]);
    if line.len() > limit {
        text.push_str(kept.trim_end_matches(char::REPLACEMENT_CHARACTER));
        text.push_str("… [line cut]\n");
    } else {
        text.push_str(&kept);
        text.push('\n');
    }
}
