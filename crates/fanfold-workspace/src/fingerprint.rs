//! One digest for a whole tree.

use std::{
    io::Read,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use fanfold_core::Digest;

use crate::{Found, Walk, scan::MAX_ENTRIES};

/// A larger file, and any file after the total is spent, counts by its size and times: data sets take too long to read.
const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_TOTAL_BYTES: u64 = 512 << 20;

/// Stands for the name, content and executable bit of every file under `dir` that git would not ignore, `skip` aside.
/// A file that is touched, or changed and put back, leaves it the same. A tree too large to scan never matches itself.
pub fn fingerprint(dir: &Path, skip: &[PathBuf]) -> Digest {
    let resolved = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    let (root, skip) = (resolved(dir), skip.iter().map(|path| resolved(path)).collect::<Vec<_>>());
    let walk = Walk::new(&root, |path, _| !skip.iter().any(|skipped| skipped == path));
    let (mut digest, mut allowance, mut record) = (Digest::of(""), MAX_TOTAL_BYTES, Vec::new());
    for (count, found) in walk.into_iter().flatten().enumerate() {
        if count == MAX_ENTRIES {
            return Digest::of(format!("{:?}", SystemTime::now()));
        }
        record.clear();
        record.extend(digest.to_string().bytes());
        record.extend(found.path.strip_prefix(&root).unwrap_or(&found.path).as_os_str().as_bytes());
        record.push(0);
        if describe(&found, &mut allowance, &mut record).is_err()
            && let Ok(metadata) = found.path.symlink_metadata()
        {
            record.extend(times(&metadata).bytes());
        }
        digest = Digest::of(&record);
    }
    digest
}

fn describe(found: &Found, allowance: &mut u64, record: &mut Vec<u8>) -> std::io::Result<()> {
    if found.is_link {
        record.push(b'l');
        record.extend(found.path.read_link()?.as_os_str().as_bytes());
        return Ok(());
    }
    let file = found.open()?;
    let metadata = file.metadata()?;
    record.push(if metadata.mode() & 0o100 == 0 { b'-' } else { b'x' });
    if metadata.len() > MAX_FILE_BYTES.min(*allowance) {
        record.extend(times(&metadata).bytes());
    } else {
        *allowance -= metadata.len();
        record.reserve(metadata.len() as usize);
        file.take(metadata.len()).read_to_end(record)?;
    }
    Ok(())
}

fn times(metadata: &std::fs::Metadata) -> String {
    format!("{:?}", (metadata.len(), metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()))
}
