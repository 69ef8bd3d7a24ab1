//! Two live calls in one tree never hold overlapping `files`.
//!
//! A call takes its whole claim with its slot, and waits holding neither, so waits cannot form a cycle. Those that wait
//! stand in line by the glob that was in the way. A release calls up only the first of a line, and that one the next
//! unless the glob is taken again, so a thousand calls that want one file are not all looked at a thousand times.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ops::Bound,
    sync::Arc,
};

use fanfold_core::{Call, CallId, Claim, Event, Glob};

use super::{Engine, Place};

/// A glob in one tree.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Stake {
    /// The tree, and then the glob's stem.
    stem: String,
    glob: Arc<Glob>,
}

#[derive(Default)]
pub(super) struct Ownership {
    /// By stem, which leaves few to compare with.
    held: BTreeMap<String, Vec<(CallId, Arc<Glob>)>>,
    holders: HashMap<CallId, Holder>,
    /// Each line is either noted by a holder, or has one of its calls called up.
    lines: HashMap<Stake, BTreeSet<Place>>,
    /// The line that a call stands in, or was called up from.
    line_of: HashMap<CallId, Stake>,
    called_up: bool,
    /// What each waiting call wants, so that its globs are parsed once.
    wanted: HashMap<CallId, Vec<Stake>>,
}

struct Holder {
    stakes: Vec<Stake>,
    holds_up: HashSet<Stake>,
}

impl Ownership {
    /// Whether a call has gone back to its queue since this was last asked.
    pub fn has_called_up(&mut self) -> bool {
        std::mem::take(&mut self.called_up)
    }

    fn holder_of(&self, Stake { stem, glob }: &Stake) -> Option<CallId> {
        let above = stem.match_indices('/').filter_map(|(slash, _)| self.held.get(&stem[..=slash]));
        let below = self.held.range::<str, _>((Bound::Excluded(stem.as_str()), Bound::Unbounded));
        let below = below.take_while(|(other, _)| other.starts_with(stem)).map(|(_, held)| held);
        above.chain(below).flatten().find(|(_, other)| other.overlaps(glob)).map(|(holder, _)| *holder)
    }

    /// Takes the first call out of a line.
    fn call_up(&mut self, stake: &Stake) -> Option<Place> {
        let first = self.lines.get_mut(stake)?.pop_first();
        self.called_up |= first.is_some();
        if first.is_none() {
            self.lines.remove(stake);
        }
        first
    }
}

impl Engine {
    /// Moves a queued call into a line if a live one holds any of its files. Returns whether it did.
    pub(super) fn waits_for_files(&mut self, id: CallId) -> bool {
        let stakes = self.stakes(id);
        if stakes.is_empty() {
            return false;
        }
        let ownership = &self.ownership;
        let in_the_way = |stake: &Stake| Some((stake.clone(), ownership.holder_of(stake)?));
        let Some((stake, holder)) = ownership.line_of.get(&id).into_iter().chain(&stakes).find_map(in_the_way) else {
            return false;
        };
        // If its own line is held up again, the next in it need not be called.
        if ownership.line_of.get(&id) == Some(&stake) {
            self.ownership.line_of.remove(&id);
        }
        self.dequeue(id);
        let (place, ownership) = (self.place(id), &mut self.ownership);
        ownership.holders.get_mut(&holder).expect("what is held has a holder").holds_up.insert(stake.clone());
        ownership.lines.entry(stake.clone()).or_default().insert(place);
        ownership.line_of.insert(id, stake);
        ownership.wanted.insert(id, stakes);
        if self.past.state.call(id).is_some_and(|call| !call.blocked) {
            self.emit(Event::Blocked { call: id });
        }
        true
    }

    pub(super) fn take_files(&mut self, id: CallId) {
        let stakes = self.stakes(id);
        for Stake { stem, glob } in &stakes {
            self.ownership.held.entry(stem.clone()).or_default().push((id, glob.clone()));
        }
        if !stakes.is_empty() {
            self.ownership.holders.insert(id, Holder { stakes, holds_up: HashSet::new() });
        }
    }

    pub(super) fn release_files(&mut self, id: CallId) {
        let Some(Holder { stakes, holds_up }) = self.ownership.holders.remove(&id) else { return };
        for Stake { stem, .. } in stakes {
            let Some(held) = self.ownership.held.get_mut(&stem) else { continue };
            held.retain(|(holder, _)| *holder != id);
            if held.is_empty() {
                self.ownership.held.remove(&stem);
            }
        }
        holds_up.iter().for_each(|stake| self.call_up(stake));
    }

    /// For a call that waits no longer. Returns whether it still stood in a line.
    pub(super) fn leave_line(&mut self, place: Place) -> bool {
        let Some(stake) = self.ownership.line_of.remove(&place.2) else { return false };
        let stood = self.ownership.lines.get_mut(&stake).is_some_and(|line| line.remove(&place));
        if !stood {
            self.call_up(&stake);
        }
        stood
    }

    fn call_up(&mut self, stake: &Stake) {
        if let Some((.., id)) = self.ownership.call_up(stake) {
            self.enqueue(id);
        }
    }

    fn stakes(&mut self, id: CallId) -> Vec<Stake> {
        if let Some(stakes) = self.ownership.wanted.remove(&id) {
            return stakes;
        }
        let call = &self.calls[&id].call;
        // A dry run writes nothing, and its outcomes arrive in the order asked.
        let files = call.limits.files.as_ref().filter(|_| !call.limits.read_only && !self.settings.dry_run);
        let Some((claim, tree)) = files.and_then(|files| Claim::new(files).ok().zip(shared_tree(call))) else {
            return Vec::new();
        };
        claim.globs().iter().map(|glob| Stake { stem: format!("{tree}/{}", glob.stem()), glob: glob.clone() }).collect()
    }
}

/// A name for the tree that a call works in, unless it has that to itself.
fn shared_tree(call: &Call) -> Option<String> {
    (!call.is_isolated()).then(|| call.workspace.map(|tree| tree.to_string()).unwrap_or_default())
}
