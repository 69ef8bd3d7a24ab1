//! Reading one entry of `files`. Scripts pass real paths as often as patterns, so `app/[id].tsx` means itself.

use super::{Glob, Letter, Name, Piece};

const MAX_BYTES: usize = 4096;
/// Each pair of braces multiplies them.
const MAX_ALTERNATIVES: usize = 1000;

/// The error completes a sentence about the pattern.
pub(super) fn globs(pattern: &str) -> Result<Vec<Glob>, &'static str> {
    if pattern.trim().is_empty() || pattern.len() > MAX_BYTES {
        return Err("is empty or too long to be a path");
    }
    if pattern.starts_with('!') {
        return Err("is an exclusion, which a claim cannot have; name what may be written");
    }
    let (mut pending, mut globs) = (vec![pattern.to_owned()], Vec::new());
    while let Some(pattern) = pending.pop() {
        match first_alternatives(&pattern) {
            Some(alternatives) => pending.extend(alternatives),
            None => globs.extend(plain(&pattern)?),
        }
        if pending.len() + globs.len() > MAX_ALTERNATIVES {
            return Err("has too many alternatives in braces; use a wildcard");
        }
    }
    Ok(globs)
}

/// The pattern once for each choice in its first closed braces. Braces with no comma are part of a name.
fn first_alternatives(pattern: &str) -> Option<Vec<String>> {
    let (mut open, mut letters) = (Vec::<Vec<usize>>::new(), pattern.char_indices());
    while let Some((at, letter)) = letters.next() {
        match (letter, open.last_mut()) {
            ('\\', _) => drop(letters.next()),
            ('{', _) => open.push(vec![at]),
            (',', Some(marks)) => marks.push(at),
            ('}', Some(marks)) if marks.len() > 1 => {
                marks.push(at);
                let (before, after) = (&pattern[..marks[0]], &pattern[at + 1..]);
                return Some(marks.windows(2).map(|it| [before, &pattern[it[0] + 1..it[1]], after].concat()).collect());
            }
            ('}', _) => drop(open.pop()),
            _ => {}
        }
    }
    None
}

fn plain(pattern: &str) -> Result<Vec<Glob>, &'static str> {
    let mut names: Vec<_> = pattern.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
    if pattern.is_empty() || pattern.starts_with('/') || pattern.starts_with("~/") || names.contains(&"..") {
        return Err("must be relative to the workspace and stay inside it, as src/**/*.ts does");
    }
    let is_folder = names.pop_if(|last| *last == "**").is_some() || pattern.ends_with('/') || names.is_empty();
    let glob = || Glob(names.iter().map(|it| if *it == "**" { Piece::Many } else { Piece::One(name(it)) }).collect());
    // A name such as `src` or `.github` may be either. One with an extension is a file, or it would overlap `**/*.md`.
    let is_bare = |name: &&str| !name.contains(['*', '?']) && !name.trim_start_matches('.').contains('.');
    Ok(match is_folder {
        true => vec![glob().inside()],
        false if names.last().is_some_and(is_bare) => vec![glob(), glob().inside()],
        false => vec![glob()],
    })
}

fn name(text: &str) -> Name {
    let (mut pieces, mut letters, is_wild) = (Vec::new(), text.chars(), text.contains(['*', '?']));
    while let Some(letter) = letters.next() {
        let class = (letter == '[' && is_wild).then(|| letters.as_str().split_once(']')).flatten();
        pieces.push(match (letter, class) {
            (_, Some((class, rest))) => {
                letters = rest.chars();
                Piece::One(among(class))
            }
            ('*', _) => Piece::Many,
            ('?', _) => Piece::One(Letter::Among { ranges: Vec::new(), negated: true }),
            ('\\', _) => Piece::One(Letter::Exact(letters.next().unwrap_or('\\'))),
            _ => Piece::One(Letter::Exact(letter)),
        });
    }
    pieces
}

fn among(class: &str) -> Letter {
    let listed = class.strip_prefix(['!', '^']);
    let letters: Vec<_> = listed.unwrap_or(class).chars().collect();
    let (mut rest, mut ranges) = (&letters[..], Vec::new());
    while let [first, '-', last, after @ ..] | [first @ last, after @ ..] = rest {
        ranges.push((*first, *last));
        rest = after;
    }
    Letter::Among { ranges, negated: listed.is_some() }
}
