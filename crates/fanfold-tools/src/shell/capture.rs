//! A command's output, in bounded memory.

use std::{
    fs::File,
    io::{self, Write},
    path::PathBuf,
};

use super::process::Sink;
use crate::bounds::Bounds;

/// The model gets this much of each end. The end of a build says the most.
const HEAD_BYTES: usize = 10_000;
const TAIL_BYTES: usize = 20_000;
/// A command that prints without end must not fill the disk.
const MAX_SAVED_BYTES: u64 = 64 << 20;

pub(super) struct Capture<'a> {
    bounds: &'a Bounds,
    /// The head, then at least the tail.
    kept: Vec<u8>,
    total: u64,
    /// Once the output is too long to show: where all of it goes, as commands name that file.
    saved: Option<io::Result<(File, PathBuf)>>,
}

impl<'a> Capture<'a> {
    pub fn new(bounds: &'a Bounds) -> Self {
        Self { bounds, kept: Vec::new(), total: 0, saved: None }
    }
}

impl Sink for Capture<'_> {
    fn is_empty(&self) -> bool {
        self.total == 0
    }

    fn push(&mut self, bytes: &[u8]) {
        let room = MAX_SAVED_BYTES.saturating_sub(self.total).min(bytes.len() as u64) as usize;
        self.total += bytes.len() as u64;
        self.kept.extend_from_slice(bytes);
        match &mut self.saved {
            None if self.kept.len() > HEAD_BYTES + TAIL_BYTES => self.saved = Some(self.start_saving()),
            Some(Ok((file, _))) => {
                if let Err(error) = file.write_all(&bytes[..room]) {
                    self.saved = Some(Err(error));
                }
            }
            _ => {}
        }
        if self.kept.len() > HEAD_BYTES + 4 * TAIL_BYTES {
            self.kept.drain(HEAD_BYTES..self.kept.len() - TAIL_BYTES);
        }
    }
}

impl Capture<'_> {
    fn start_saving(&self) -> io::Result<(File, PathBuf)> {
        let (mut file, path) = self.bounds.create_temporary("output", "txt")?;
        file.write_all(&self.kept)?;
        Ok((file, path))
    }

    pub fn finish(self) -> String {
        let Some(saved) = self.saved else { return readable(&self.kept) };
        let whereabouts = match saved {
            Ok((_, path)) if self.total <= MAX_SAVED_BYTES => format!("All of it is in {}", path.display()),
            Ok((_, path)) => format!("Its first {} MiB are in {}", MAX_SAVED_BYTES >> 20, path.display()),
            Err(error) => format!("It could not be saved: {error}"),
        };
        let (head, tail) = (readable(&self.kept[..HEAD_BYTES]), readable(&self.kept[self.kept.len() - TAIL_BYTES..]));
        format!("{head}\n[The middle of {} bytes of output is left out. {whereabouts}]\n{tail}", self.total)
    }
}

fn readable(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    let is_noise =
        |c: &char| *c == char::REPLACEMENT_CHARACTER || c.is_control() && !matches!(c, '\n' | '\r' | '\t' | '\x1B');
    if bytes.len() > 200 && text.chars().filter(is_noise).count() > bytes.len() / 4 {
        return format!("[{} bytes of binary data]", bytes.len());
    }
    text.replace('\0', "␀")
}
