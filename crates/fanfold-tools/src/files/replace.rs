//! Replacing text in a file's bytes, leaving all the others as they are.

use std::ops::Range;

use fanfold_core::decode_text;
use memchr::memmem;

use super::utf16_order;

/// An edit holds the file in memory several times over.
pub(super) const MAX_EDITED_BYTES: usize = 64 << 20;
/// Counting overlapping matches to the end would take quadratic time in a repetitive file.
pub(super) const MAX_COUNTED: usize = 1_000;

pub(super) struct Replacement {
    pub old: String,
    pub new: String,
    pub all: bool,
}

#[derive(Debug, PartialEq)]
pub(super) enum Mismatch {
    Absent,
    Ambiguous(usize),
    Binary,
    TooLarge,
}

impl Replacement {
    /// The new bytes, and the number of places that matched. Any encoding that extends ASCII survives, as does UTF-16.
    pub fn apply(&self, bytes: &[u8]) -> Result<(Vec<u8>, usize), Mismatch> {
        let Some(order) = utf16_order(bytes) else { return self.apply_to_text(bytes) };
        let (edited, count) = self.apply_to_text(decode_text(bytes).ok_or(Mismatch::Binary)?.as_bytes())?;
        Ok((
            "\u{FEFF}".encode_utf16().chain(String::from_utf8_lossy(&edited).encode_utf16()).flat_map(order).collect(),
            count,
        ))
    }

    fn apply_to_text(&self, text: &[u8]) -> Result<(Vec<u8>, usize), Mismatch> {
        if text.contains(&0) {
            return Err(Mismatch::Binary);
        }
        let spans = self.spans(text)?;
        let with_lf = self.new.replace("\r\n", "\n");
        let with_crlf = with_lf.replace('\n', "\r\n");
        // A model that spells out carriage returns means them.
        let is_literal = self.old.contains('\r');
        let (mut edited, mut done, mut line_end) = (Vec::with_capacity(text.len()), 0, memchr::memchr(b'\n', text));
        for span in &spans {
            // New lines end as the line does on which the match starts, or else as the file's last line end does.
            if line_end.is_some_and(|end| end < span.start) {
                line_end = memchr::memchr(b'\n', &text[span.start..]).map(|offset| span.start + offset);
            }
            let crlf = !is_literal
                && self.new.contains('\n')
                && line_end.or_else(|| memchr::memrchr(b'\n', text)).is_some_and(|end| text[..end].ends_with(b"\r"));
            edited.extend_from_slice(&text[done..span.start]);
            edited.extend_from_slice(if crlf { &with_crlf } else { &self.new }.as_bytes());
            done = span.end;
            if edited.len() > 2 * MAX_EDITED_BYTES {
                return Err(Mismatch::TooLarge);
            }
        }
        edited.extend_from_slice(&text[done..]);
        Ok((edited, spans.len()))
    }

    /// Read shows no carriage returns, so a line feed in `old` matches either line end.
    fn spans(&self, text: &[u8]) -> Result<Vec<Range<usize>>, Mismatch> {
        let (mut plain, mut dropped, mut done) = (Vec::with_capacity(text.len()), Vec::new(), 0);
        for at in memmem::find_iter(text, b"\r\n").filter(|_| !self.old.contains('\r')) {
            plain.extend_from_slice(&text[done..at]);
            dropped.push(plain.len());
            done = at + 1;
        }
        plain.extend_from_slice(&text[done..]);

        let finder = memmem::Finder::new(&self.old);
        let starts: Vec<_> = if self.all {
            finder.find_iter(&plain).collect()
        } else {
            let after = |start: &usize| finder.find(&plain[start + 1..]).map(|offset| start + 1 + offset);
            std::iter::successors(finder.find(&plain), after).take(MAX_COUNTED).collect()
        };
        let original = |at: usize| at + dropped.partition_point(|line_feed| *line_feed < at);
        match starts.len() {
            0 => Err(Mismatch::Absent),
            count @ 2.. if !self.all => Err(Mismatch::Ambiguous(count)),
            _ => Ok(starts.into_iter().map(|start| original(start)..original(start + self.old.len())).collect()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn apply(bytes: impl AsRef<[u8]>, old: &str, new: &str, all: bool) -> Result<Vec<u8>, Mismatch> {
        Replacement { old: old.into(), new: new.into(), all }.apply(bytes.as_ref()).map(|(bytes, _)| bytes)
    }

    #[test]
    fn only_the_match_changes() {
        assert_eq!(apply("a\r\nb\nc\r\n", "b", "x\ny", false).unwrap(), b"a\r\nx\ny\nc\r\n");
        assert_eq!(apply("a\r\nb", "b", "x\ny", false).unwrap(), b"a\r\nx\r\ny");
        assert_eq!(apply("a\r\nb\r\n", "\r\n", "\n", true).unwrap(), b"a\nb\n");
        assert_eq!(apply(b"caf\xE9 = 1", "1", "2", false).unwrap(), b"caf\xE9 = 2");
        assert_eq!(apply("aaa", "aa", "b", false), Err(Mismatch::Ambiguous(2)));
    }

    #[test]
    fn every_way_of_saving_a_file_gives_the_same_edit() {
        let savers: [fn(&str) -> Vec<u8>; 4] = [
            |text| text.into(),
            |text| format!("\u{FEFF}{}", text.replace('\n', "\r\n")).into(),
            |text| {
                format!("\u{FEFF}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
            },
            |text| format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut words = |most| (0..random.usize(1..most)).map(|_| ["a", "é", "🦀", "\n"][random.usize(..4)]).collect();
        for _ in 0..2_000 {
            let (text, old, new): (String, String, String) = (words(30), words(4), words(4));
            let text = text + "\n";
            for save in savers {
                let expected = text.contains(&old).then(|| save(&text.replace(&old, &new))).ok_or(Mismatch::Absent);
                assert_eq!(apply(save(&text), &old, &new, true), expected, "{text:?} {old:?} {new:?}");
            }
        }
    }
}
