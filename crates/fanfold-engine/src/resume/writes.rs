//! What the outcomes delivered so far have written.

use std::{collections::BTreeMap, ops::Bound};

use fanfold_core::{CallId, Footprint, Seq};

use super::Record;

#[derive(Default)]
pub(crate) struct Writes {
    /// The latest write of each path.
    paths: BTreeMap<String, (Seq, CallId)>,
    latest: Seq,
    /// The newest of the outcomes themselves.
    newest: Option<(Seq, CallId)>,
}

impl Writes {
    pub fn deliver(&mut self, call: CallId, record: &Record) {
        // Failing again is no news. Every resume tries a failed call, so an answer would otherwise never stand.
        let ended = record.failing_since.or(record.outcome.as_ref().map(|(seq, _)| *seq));
        let news = ended.max(record.wrote.values().max().copied().filter(|_| record.failure().is_some()));
        self.newest = self.newest.max(news.map(|seq| (seq, call)));
        for (path, &seq) in &record.wrote {
            let known = self.paths.entry(path.clone()).or_insert((seq, call));
            *known = (seq, call).max(*known);
            self.latest = self.latest.max(seq);
        }
    }

    /// A call that has ended since `record` did.
    pub fn newer_than(&self, record: &Record) -> Option<CallId> {
        let (ended, _) = record.outcome.as_ref()?;
        self.newest.filter(|(seq, _)| seq > ended).map(|(_, call)| call)
    }

    /// The writes that `record` cannot have seen, of paths that it read or wrote.
    pub fn unseen_by<'a>(&'a self, record: &'a Record) -> impl Iterator<Item = (&'a str, CallId)> {
        // An unchanged resume finds no path that is behind, which keeps it linear.
        let behind = record.touched.iter().filter(|(_, seen)| **seen < self.latest);
        behind
            .flat_map(|(path, seen)| self.overlapping(path).filter(move |(_, (written, _))| written > seen))
            .map(|(path, (_, call))| (path.as_str(), *call))
    }

    /// The written paths that are `path`, lie under it, or hold it.
    fn overlapping<'a>(&'a self, path: &'a str) -> impl Iterator<Item = (&'a String, &'a (Seq, CallId))> {
        let folders = path.match_indices('/').map(|(end, _)| &path[..end]);
        let whole = (!path.starts_with(Footprint::TREES)).then_some(Footprint::ANYWHERE);
        let holders = folders.chain(whole).chain([path]).filter_map(|holder| self.paths.get_key_value(holder));
        let prefix = if path == Footprint::ANYWHERE { String::new() } else { format!("{path}/") };
        let below = self.paths.range::<str, _>((Bound::Excluded(prefix.as_str()), Bound::Unbounded));
        let below = below.take_while(move |(written, _)| written.starts_with(&prefix));
        let is_out_of_reach = move |written: &str| {
            path == Footprint::ANYWHERE
                && [Footprint::TEMPORARY, Footprint::TREES].iter().any(|apart| written.starts_with(apart))
        };
        holders.chain(below.filter(move |(written, _)| !is_out_of_reach(written)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn overlaps(written: &str, read: &str) -> bool {
        let (mut writer, mut reader, mut writes) = (Record::default(), Record::default(), Writes::default());
        writer.wrote.insert(written.into(), Seq(1));
        reader.touched.insert(read.into(), Seq(0));
        writes.deliver(CallId(1), &writer);
        writes.unseen_by(&reader).next().is_some()
    }

    #[test]
    fn a_folder_stands_for_what_is_under_it() {
        for (one, other) in [("src/a.rs", "src/a.rs"), ("src/a.rs", "src"), ("a/b/c", "a"), ("/opt/x", ""), ("", "")] {
            assert!(overlaps(one, other) && overlaps(other, one), "{one:?} and {other:?}");
        }
        for (one, other) in [("src/a.rs", "src/b.rs"), ("src-old/a.rs", "src"), ("src/a.rs.bak", "src/a.rs")] {
            assert!(!overlaps(one, other) && !overlaps(other, one), "{one:?} and {other:?}");
        }
        assert!(overlaps("$TMPDIR/plan", "$TMPDIR/plan") && !overlaps("$TMPDIR/plan", ""));
    }

    #[test]
    fn a_worktree_is_a_workspace_apart() {
        let path = |tree, path| Footprint::in_tree(CallId(tree), path);
        assert!(overlaps(&path(1, "a"), &path(1, "")) && overlaps(&path(1, ""), &path(1, "a")));
        for other in [path(10, "a"), path(10, ""), "a".into(), String::new()] {
            for one in [path(1, "a"), path(1, "")] {
                assert!(!overlaps(&one, &other) && !overlaps(&other, &one), "{one:?} and {other:?}");
            }
        }
    }
}
