//! Glob.

use std::{path::Path, sync::Arc};

use fanfold_core::Footprint;
use globset::GlobSet;

use super::{Scope, bounded, invalid_glob, parse_glob};
use crate::{arguments::Arguments, bounds::Bounds, rejection::Rejection};

const MAX_FILES: usize = 1_000;
/// As many as a script can fan out over.
const MAX_FILES_FOR_SCRIPT: usize = 1_000_000;

pub(crate) async fn glob(
    bounds: &Arc<Bounds>,
    arguments: Arguments<'_>,
    footprint: &mut Footprint,
    cancelled: impl Future<Output = ()>,
) -> Result<String, Rejection> {
    let (files, depth) = find(bounds, arguments, MAX_FILES, footprint, cancelled).await?;
    Ok(match bounded(files.iter(), MAX_FILES, "Narrow the pattern.") {
        text if !text.is_empty() => text,
        _ if depth == 0 => "No files match. To look in subfolders too, put **/ before the name.".into(),
        _ => "No files match.".into(),
    })
}

/// For a script, which gets every match or an error.
pub(crate) async fn all_matches(
    bounds: &Arc<Bounds>,
    arguments: Arguments<'_>,
    footprint: &mut Footprint,
    cancelled: impl Future<Output = ()>,
) -> Result<Vec<String>, Rejection> {
    let (mut files, _) = find(bounds, arguments, MAX_FILES_FOR_SCRIPT, footprint, cancelled).await?;
    if files.len() > MAX_FILES_FOR_SCRIPT {
        return Err(Rejection::Failed(format!("Over {MAX_FILES_FOR_SCRIPT} files match. Narrow the pattern.")));
    }
    files.sort_unstable();
    Ok(files)
}

/// Up to one match more than `limit`, and how many folders deep the pattern looks.
async fn find(
    bounds: &Arc<Bounds>,
    arguments: Arguments<'_>,
    limit: usize,
    footprint: &mut Footprint,
    cancelled: impl Future<Output = ()>,
) -> Result<(Vec<String>, usize), Rejection> {
    let whole = arguments.text("pattern")?;
    let base = if whole.starts_with("~/") { "" } else { arguments.optional_text("path")?.unwrap_or(".") };
    let locate = |fixed: &str| bounds.for_reading(&Path::new(base).join(fixed).to_string_lossy());
    let (fixed, pattern) = split(whole, |folder| locate(folder).is_ok_and(|place| place.host.is_dir()));
    let root = locate(fixed)?;
    bounds.note_read(&root, footprint);
    let matcher = GlobSet::new([parse_glob(pattern)?]).map_err(invalid_glob)?;
    let depth = if pattern.contains("**") { usize::MAX } else { pattern.matches('/').count() };
    // A model is better told that a folder is not there, since it has probably guessed the name.
    let (name, missing_is_empty) = (pattern.to_owned(), limit == MAX_FILES_FOR_SCRIPT);

    Scope::search(bounds, root, cancelled, move |scope| {
        // A plain name is found even if it is ignored, and so is one that only looks like a pattern, as `[id].tsx` does.
        let plain = scope.root.host.join(&name);
        let exists =
            || fanfold_workspace::open_exact(&plain).and_then(|file| file.metadata()).is_ok_and(|m| m.is_file());
        if !name.contains('/') && !scope.bounds.is_closed(&plain) && exists() {
            return Ok((vec![scope.show(&plain)], depth));
        }
        if !scope.root.host.try_exists().unwrap_or(true) && missing_is_empty {
            return Ok((Vec::new(), depth));
        }
        let wanted =
            |path: &Path, is_folder| if is_folder { path.iter().count() <= depth } else { matcher.is_match(path) };
        let files = scope.walk(wanted)?.map(|found| scope.show(&found.path));
        Ok((files.take(limit + 1).collect(), depth))
    })
    .await
}

/// The leading folders that hold no wildcard, and the rest. A folder that really has a name like `[id]` holds none.
fn split(pattern: &str, is_folder: impl Fn(&str) -> bool) -> (&str, &str) {
    let mut fixed = 0;
    for (slash, _) in pattern.match_indices('/') {
        if pattern[fixed..slash].contains(['*', '?', '[', '{', '\\']) && !is_folder(&pattern[..slash]) {
            break;
        }
        fixed = slash + 1;
    }
    match pattern.split_at(fixed) {
        (fixed, "") => (fixed, "*"),
        parts => parts,
    }
}
