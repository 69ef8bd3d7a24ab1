//! Read.

use std::{
    fmt::Write,
    fs::File,
    io::{self, BufRead, BufReader, Read},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use fanfold_core::{Content, Footprint, decode_text};
use fanfold_workspace::open_exact;
use imagesize::ImageType;

use super::{push_line, regular, unreadable, utf16_order};
use crate::{arguments::Arguments, bounds::Bounds, rejection::Rejection, toolbox::blocking};

const DEFAULT_LINES: usize = 2_000;
/// These two keep one call from filling a model's context.
const MAX_OUTPUT_BYTES: usize = 80_000;
const MAX_LINE_BYTES: usize = 8_000;
/// A smaller file is read in less time than it takes to hand the job to a thread.
const INLINE_BYTES: u64 = 128 << 10;
/// Finding a line means reading all that is before it, which cannot be cancelled.
const MAX_FILE_BYTES: u64 = 1 << 30;
/// UTF-16 is decoded whole, in memory.
const MAX_UTF16_BYTES: u64 = 32 << 20;
/// What a script reads is held in memory, and in the journal.
const MAX_WHOLE_BYTES: u64 = 32 << 20;
/// Providers refuse the whole conversation over an image that is larger (5 MB, once encoded).
const MAX_IMAGE_BYTES: u64 = 3_750_000;
const MAX_IMAGE_SIDE: usize = 8_000;
/// As much as git looks at to tell text from binary.
const SNIFFED_BYTES: usize = 8_000;

pub(crate) async fn read(
    bounds: &Bounds,
    arguments: Arguments<'_>,
    footprint: &mut Footprint,
) -> Result<Content, Rejection> {
    let first = arguments.count("offset")?.unwrap_or(1).max(1);
    let count = arguments.count("limit")?.filter(|limit| *limit > 0).unwrap_or(DEFAULT_LINES);
    let place = bounds.for_reading(arguments.text("file_path")?)?;
    bounds.note_read(&place, footprint);
    let shown = bounds.show(&place.seen);
    let (file, metadata) = regular(open_exact(&place.host), &shown)?;
    let request = Request { shown, size: metadata.len(), first, count };
    if request.size <= INLINE_BYTES { request.answer(file) } else { blocking(move || request.answer(file)).await }
}

/// All the text of a file, or `None` if there is no such file.
pub(crate) async fn whole(bounds: &Bounds, path: &str, footprint: &mut Footprint) -> Result<Option<String>, Rejection> {
    let place = bounds.for_reading(path)?;
    bounds.note_read(&place, footprint);
    let shown = bounds.show(&place.seen);
    blocking(move || {
        let (file, metadata) = match open_exact(&place.host) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => regular(opened, &shown)?,
        };
        let too_large = || Rejection::Failed(format!("{shown} is over {} MiB.", MAX_WHOLE_BYTES >> 20));
        let mut bytes = Vec::new();
        if metadata.len() <= MAX_WHOLE_BYTES {
            file.take(MAX_WHOLE_BYTES + 1).read_to_end(&mut bytes).map_err(|error| unreadable(&error, &shown))?;
        }
        if metadata.len().max(bytes.len() as u64) > MAX_WHOLE_BYTES {
            return Err(too_large());
        }
        decode_text(&bytes).map(Some).ok_or_else(|| Rejection::Failed(format!("{shown} is not UTF-8 or UTF-16 text.")))
    })
    .await
}

struct Request {
    shown: String,
    size: u64,
    first: usize,
    count: usize,
}

impl Request {
    fn answer(&self, file: File) -> Result<Content, Rejection> {
        let mut reader = BufReader::new(file.take(MAX_FILE_BYTES));
        let start = reader.fill_buf().map_err(|error| self.unreadable(&error))?;
        let is_binary = start[..start.len().min(SNIFFED_BYTES)].contains(&0);
        if let Some(media_type) = media_type(start).filter(|_| is_binary) {
            return self.image(media_type, reader);
        }
        if utf16_order(start).is_some() {
            let text = decode_text(&self.whole(reader, MAX_UTF16_BYTES)?).ok_or_else(|| self.binary())?;
            return self.lines(text.as_bytes());
        }
        if is_binary {
            return Err(self.binary());
        }
        if start.starts_with("\u{FEFF}".as_bytes()) {
            reader.consume('\u{FEFF}'.len_utf8());
        }
        self.check_size(MAX_FILE_BYTES)?;
        self.lines(reader)
    }

    fn lines(&self, mut reader: impl BufRead) -> Result<Content, Rejection> {
        let (mut text, mut line, mut number) = (String::new(), Vec::new(), 0);
        while next_line(&mut reader, &mut line).map_err(|error| self.unreadable(&error))? {
            number += 1;
            if number < self.first {
                continue;
            }
            if number - self.first == self.count || text.len() + line.len() > MAX_OUTPUT_BYTES {
                let _ = write!(text, "[The file goes on. Continue with offset {number}.]");
                break;
            }
            let _ = write!(text, "{number}\t");
            push_line(&mut text, &line, MAX_LINE_BYTES);
        }
        match number {
            0 => Ok(Content::Text("[The file is empty.]".into())),
            _ if text.is_empty() => Err(Rejection::Failed(format!("{} ends at line {number}.", self.shown))),
            _ => Ok(Content::Text(text)),
        }
    }

    fn image(&self, media_type: &str, reader: impl Read) -> Result<Content, Rejection> {
        let (bytes, shown) = (self.whole(reader, MAX_IMAGE_BYTES)?, &self.shown);
        match imagesize::blob_size(&bytes).map(|size| (size.width, size.height)) {
            Ok((1..=MAX_IMAGE_SIDE, 1..=MAX_IMAGE_SIDE)) => {
                Ok(Content::Image { media_type: media_type.into(), base64: BASE64_STANDARD.encode(bytes) })
            }
            Ok((width, height)) => Err(Rejection::Failed(format!(
                "{shown} is {width} by {height} pixels. Make a copy with no side over {MAX_IMAGE_SIDE}, and read that."
            ))),
            Err(_) => Err(Rejection::Failed(format!("{shown} starts like an image, but is damaged."))),
        }
    }

    fn whole(&self, reader: impl Read, limit: u64) -> Result<Vec<u8>, Rejection> {
        self.check_size(limit)?;
        let mut bytes = Vec::new();
        reader.take(limit).read_to_end(&mut bytes).map_err(|error| self.unreadable(&error))?;
        Ok(bytes)
    }

    fn check_size(&self, limit: u64) -> Result<(), Rejection> {
        let Self { shown, size, .. } = self;
        if *size <= limit {
            return Ok(());
        }
        Err(Rejection::Failed(format!(
            "{shown} has {size} bytes, and the limit for its kind is {limit}. Use Bash to get a part or a smaller copy."
        )))
    }

    fn binary(&self) -> Rejection {
        Rejection::Failed(format!("{} is a binary file of {} bytes. Use Bash to inspect it.", self.shown, self.size))
    }

    fn unreadable(&self, error: &io::Error) -> Rejection {
        unreadable(error, &self.shown)
    }
}

fn media_type(start: &[u8]) -> Option<&'static str> {
    match imagesize::image_type(start).ok()? {
        ImageType::Png => Some("image/png"),
        ImageType::Jpeg => Some("image/jpeg"),
        ImageType::Gif => Some("image/gif"),
        ImageType::Webp => Some("image/webp"),
        _ => None,
    }
}

/// Keeps only the start of a long line, so that a file with no line ends cannot fill the memory.
fn next_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    reader.take((MAX_LINE_BYTES + "\r\n".len()) as u64).read_until(b'\n', line)?;
    if line.last().is_some_and(|last| *last != b'\n') {
        reader.skip_until(b'\n')?;
    }
    Ok(!line.is_empty())
}
