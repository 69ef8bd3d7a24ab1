//! What decided how long a run took: its critical path and its barriers, from which result led to which call.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use fanfold_core::{CallId, Seq};
use serde::Serialize;

/// A call of the latest leg. Lists of these are in the order asked.
#[derive(Clone, Copy)]
pub struct Link {
    pub call: CallId,
    pub after: Option<CallId>,
    pub ended: Option<(Seq, u64)>,
}

/// A point where the script went on only once everything that it had asked for was in.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Barrier {
    pub at: u64,
    /// The result that came last.
    pub last: CallId,
    /// The others that led to nothing before this point.
    #[serde(skip)]
    pub waiting: Vec<CallId>,
    pub results: usize,
    /// How long all of those had been in.
    pub held_ms: u64,
}

/// The chain of results that led to the last call to end, or to the oldest that has yet to.
pub fn critical_path(links: &[Link]) -> HashSet<CallId> {
    let lateness = |(place, link): &(usize, &Link)| (link.ended.is_none(), link.ended, Reverse(*place));
    let mut next = links.iter().enumerate().max_by_key(lateness).map(|(_, link)| link.call);
    let mut path = HashSet::new();
    // A call is always asked after the one that led to it, so one pass backwards meets them all.
    for link in links.iter().rev() {
        if next == Some(link.call) {
            path.insert(link.call);
            next = link.after;
        }
    }
    path
}

pub fn barriers(links: &[Link]) -> Vec<Barrier> {
    let mut barriers = Vec::new();
    let mut leaves = HashMap::new();
    let mut latest: Option<((Seq, u64), CallId)> = None;
    for link in links {
        let first_to_follow = link.after.filter(|after| leaves.remove(after).is_some());
        if let Some(((_, at), last)) = latest.filter(|(_, last)| first_to_follow == Some(*last))
            && let Some(&all_in) = leaves.values().max()
        {
            let waiting: Vec<_> = leaves.drain().map(|(call, _)| call).collect();
            barriers.push(Barrier { at, last, results: waiting.len() + 1, waiting, held_ms: at - all_in });
        }
        // Nothing that is asked later can have waited for a call that is still out.
        let Some(ended) = link.ended else { break };
        leaves.insert(link.call, ended.1);
        latest = latest.max(Some((ended, link.call)));
    }
    barriers
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each call, from c1, is the call that led to it and when it ended. 0 stands for none.
    fn links(calls: &[(u32, u64)]) -> Vec<Link> {
        let link = |(id, &(after, at))| Link {
            call: CallId(id),
            after: (after > 0).then_some(CallId(after)),
            ended: (at > 0).then_some((Seq(at), at)),
        };
        (1..).zip(calls).map(link).collect()
    }

    #[test]
    fn a_join_is_a_barrier_and_its_slowest_call_is_critical() {
        let run = links(&[(0, 10), (0, 90), (0, 20), (2, 100), (2, 110)]);
        let [barrier] = &barriers(&run)[..] else { panic!("one barrier") };
        assert_eq!((barrier.at, barrier.last, barrier.results, barrier.held_ms), (90, CallId(2), 3, 70));
        assert_eq!(critical_path(&run), [CallId(2), CallId(5)].into());
    }

    #[test]
    fn chains_and_pipelines_have_no_barrier() {
        assert_eq!(barriers(&links(&[(0, 10), (1, 20), (2, 30)])), []);
        assert_eq!(barriers(&links(&[(0, 10), (0, 11), (1, 40), (2, 30)])), []);
        assert_eq!(barriers(&links(&[(0, 10), (0, 0), (0, 20), (3, 30)])), []);
    }

    #[test]
    fn a_live_run_waits_for_its_oldest_open_call() {
        let run = links(&[(0, 10), (1, 0), (1, 20), (3, 0)]);
        assert_eq!(critical_path(&run), [CallId(1), CallId(2)].into());
    }
}
