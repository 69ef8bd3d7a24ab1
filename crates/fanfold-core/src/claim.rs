//! The files that one call may write. One function decides both whether a glob matches a path and whether two globs
//! overlap, so what is enforced and what is kept apart cannot disagree.

mod parse;
#[cfg(test)]
mod tests;

use std::{fmt, sync::Arc};

use crate::excerpt;

/// Enough to tell a model what it may change.
const MOST_SHOWN: usize = 20;

/// The option `files`. Paths are relative to the workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    written: Vec<String>,
    globs: Vec<Arc<Glob>>,
}

/// A pattern for paths, with no braces left in it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Glob(Vec<Piece<Name>>);

type Name = Vec<Piece<Letter>>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Piece<T> {
    /// `**` among names, and `*` among letters.
    Many,
    One(T),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Letter {
    Exact(char),
    Among { ranges: Vec<(char, char)>, negated: bool },
}

impl Claim {
    /// Fails with the cause and the remedy.
    pub fn new(patterns: &[String]) -> Result<Self, String> {
        let mut globs = Vec::new();
        for pattern in patterns {
            let fault = |fault| format!("in `files`, `{}` {fault}", excerpt(pattern, 100));
            globs.extend(parse::globs(&fold(pattern)).map_err(fault)?.into_iter().map(Arc::new));
        }
        Ok(Self { written: patterns.to_vec(), globs })
    }

    pub fn globs(&self) -> &[Arc<Glob>] {
        &self.globs
    }

    pub fn covers(&self, path: &str) -> bool {
        let path = Glob::exactly(path);
        self.globs.iter().any(|glob| glob.overlaps(&path))
    }

    /// Whether it could cover anything inside `folder`.
    pub fn reaches_into(&self, folder: &str) -> bool {
        let inside = Glob::exactly(folder).inside();
        self.globs.iter().any(|glob| glob.overlaps(&inside))
    }

    /// Whether it covers whatever may be in `folder`.
    pub fn takes_in(&self, folder: &str) -> bool {
        // Only a wildcard matches a NUL.
        self.covers(&format!("{folder}/\0/\0"))
    }

    /// Whether it reaches into `folder` by a name of its own, and not merely because `**` passes through.
    pub fn singles_out(&self, folder: &str) -> bool {
        let path = Glob::exactly(folder);
        let leads_there = |start: &[Piece<Name>]| start.last() != Some(&Piece::Many) && paths_meet(start, &path.0);
        self.reaches_into(folder) && self.globs.iter().any(|it| (1..=it.0.len()).any(|end| leads_there(&it.0[..end])))
    }
}

impl fmt::Display for Claim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (shown, rest) = self.written.split_at(self.written.len().min(MOST_SHOWN));
        f.write_str(&shown.join(", "))?;
        if rest.is_empty() { Ok(()) } else { write!(f, " and {} more", rest.len()) }
    }
}

impl Glob {
    fn exactly(path: &str) -> Self {
        let name = |name: &str| Piece::One(name.chars().map(|letter| Piece::One(Letter::Exact(letter))).collect());
        Self(fold(path).split('/').map(name).collect())
    }

    fn inside(mut self) -> Self {
        self.0.extend([Piece::Many, Piece::One(vec![Piece::Many])]);
        self
    }

    /// Whether some path matches both. It errs only towards yes, where two `[…]` or `?` meet.
    pub fn overlaps(&self, other: &Self) -> bool {
        paths_meet(&self.0, &other.0)
    }

    /// The leading names that hold no wildcard, each with a slash. Of two globs that overlap, one's starts the other's.
    pub fn stem(&self) -> String {
        let letter = |piece: &Piece<Letter>| if let Piece::One(Letter::Exact(it)) = piece { Some(*it) } else { None };
        let plain =
            |piece: &Piece<Name>| piece.one()?.iter().map(letter).chain([Some('/')]).collect::<Option<String>>();
        self.0.iter().map_while(plain).collect()
    }
}

impl<T> Piece<T> {
    fn one(&self) -> Option<&T> {
        if let Self::One(item) = self { Some(item) } else { None }
    }
}

impl Letter {
    fn meets(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Exact(ours), Self::Exact(theirs)) => ours == theirs,
            (Self::Exact(letter), Self::Among { ranges, negated })
            | (Self::Among { ranges, negated }, Self::Exact(letter)) => {
                ranges.iter().any(|(first, last)| (first..=last).contains(&letter)) != *negated
            }
            _ => true,
        }
    }
}

fn paths_meet(ours: &[Piece<Name>], theirs: &[Piece<Name>]) -> bool {
    meet(ours, theirs, |ours, theirs| meet(ours, theirs, Letter::meets))
}

/// Whether some sequence fits both patterns.
fn meet<T>(ours: &[Piece<T>], theirs: &[Piece<T>], fit: impl Fn(&T, &T) -> bool) -> bool {
    let stretches = |pattern: &[Piece<T>]| pattern.iter().any(|piece| piece.one().is_none());
    match (stretches(ours), stretches(theirs)) {
        // Each one's `Many` can take in the other's middle, so only the ends can clash.
        (true, true) => {
            let both = |(ours, theirs): (&Piece<T>, &Piece<T>)| Some(fit(ours.one()?, theirs.one()?));
            let ends = ours.iter().rev().zip(theirs.iter().rev()).map_while(both);
            ours.iter().zip(theirs).map_while(both).chain(ends).all(|fits| fits)
        }
        (true, false) => spans(ours, theirs, fit),
        (false, _) => spans(theirs, ours, fit),
    }
}

/// `fixed` holds no `Many`. On a clash, only the latest `Many` need take in more.
fn spans<T>(pattern: &[Piece<T>], fixed: &[Piece<T>], fit: impl Fn(&T, &T) -> bool) -> bool {
    let (mut next, mut at, mut retry) = (0, 0, None);
    while let Some(item) = fixed.get(at).and_then(Piece::one) {
        (next, at, retry) = match (pattern.get(next), retry) {
            (Some(Piece::Many), _) => (next + 1, at, Some((next + 1, at + 1))),
            (Some(Piece::One(wanted)), _) if fit(wanted, item) => (next + 1, at + 1, retry),
            (_, Some((next, at))) => (next, at, Some((next, at + 1))),
            (_, None) => return false,
        };
    }
    pattern[next..].iter().all(|piece| piece.one().is_none())
}

/// The usual file system of macOS ignores case.
fn fold(text: &str) -> String {
    if cfg!(target_os = "macos") { text.to_uppercase().to_lowercase() } else { text.to_owned() }
}
