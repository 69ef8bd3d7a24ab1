//! Turns offsets and stack frames into places in the user's file.

use fanfold_core::Location;

/// A minified script is one line, so a snippet keeps this many characters on each side of the place.
const SNIPPET_REACH: usize = 60;

pub fn at_offset(file: &str, source: &str, offset: usize) -> Box<Location> {
    let (before, after) = source.split_at(source.floor_char_boundary(offset));
    let (line, start) = line_starts(before).enumerate().last().unwrap_or_default();
    let before: Vec<char> = before[start..].chars().collect();
    let after: Vec<char> =
        after.chars().take_while(|c| !matches!(c, '\n' | '\r')).take(2 * SNIPPET_REACH + 1).collect();

    let kept_before = before.len().min(2 * SNIPPET_REACH - after.len().min(SNIPPET_REACH));
    let kept_after = after.len().min(2 * SNIPPET_REACH - kept_before);
    let ellipsis = |cut: bool| cut.then_some(&'…');
    let head: String =
        ellipsis(kept_before < before.len()).into_iter().chain(&before[before.len() - kept_before..]).collect();
    let tail: String = after[..kept_after].iter().chain(ellipsis(kept_after < after.len())).collect();
    Box::new(Location {
        file: file.to_owned(),
        line: line as u32 + 1,
        column: before.len() as u32 + 1,
        snippet_offset: head.chars().count() as u32,
        snippet: head + &tail,
    })
}

/// The offset of a line and a column in bytes, both from 1.
pub fn offset_of(source: &str, line: usize, column: usize) -> Option<usize> {
    Some(line_starts(source).nth(line.checked_sub(1)?)? + column.saturating_sub(1))
}

/// The offset at which each line starts.
pub fn line_starts(source: &str) -> impl Iterator<Item = usize> {
    let breaks = source.match_indices(['\n', '\r']).map(|(at, _)| at).filter(|&at| !source[at..].starts_with("\r\n"));
    std::iter::once(0).chain(breaks.map(|at| at + 1))
}

/// The line and column of a frame in `file`. QuickJS writes `at name (file:1:2)`, or `at file:1:2` for a syntax error.
pub fn in_frame(frame: &str, file: &str) -> Option<(usize, usize)> {
    let mut parts = frame.trim_end_matches(')').rsplitn(3, ':');
    let (column, line, head) = (parts.next()?, parts.next()?, parts.next()?.strip_suffix(file)?);
    (head.ends_with(" (") || head.trim() == "at").then_some((line.parse().ok()?, column.parse().ok()?))
}
