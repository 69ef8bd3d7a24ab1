//! What decided how long a run took: its critical path and its barriers, from which result led to which call.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
};

use fanfold_core::{CallId, Seq};
use serde::Serialize;

/// A call of the latest leg. Lists of these are in the order asked.
#[derive(Clone, Copy)]
pub struct Link<'a> {
    pub call: CallId,
    pub phase: Option<&'a str>,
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
    /// How long it waited for that one, and for the calls that led to it, once the rest were in.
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
    let (mut leaves, mut depths, mut stages) = (HashMap::new(), HashMap::new(), HashSet::new());
    let mut latest: Option<((Seq, u64), CallId)> = None;
    let mut rest_in_since = None;
    for link in links {
        let depth: u32 = link.after.and_then(|after| depths.get(&after)).map_or(0, |depth| depth + 1);
        depths.insert(link.call, depth);
        let first_to_follow = link.after.filter(|after| leaves.remove(after).is_some());
        if let Some(((_, at), last)) = latest.filter(|(_, last)| first_to_follow == Some(*last))
            && let Some(&rest_in) = leaves.values().max()
        {
            let held_ms = at.saturating_sub(*rest_in_since.get_or_insert(rest_in));
            // A pipeline's slowest item also goes on alone, but into a stage that other items have reached.
            if !stages.contains(&(depth, link.phase)) {
                let waiting: Vec<_> = leaves.drain().map(|(call, _)| call).collect();
                barriers.push(Barrier { at, last, results: waiting.len() + 1, waiting, held_ms });
                stages.clear();
                rest_in_since = None;
            }
        }
        stages.insert((depth, link.phase));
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
    fn links(calls: &[(u32, u64)]) -> Vec<Link<'static>> {
        let link = |(id, &(after, at))| Link {
            call: CallId(id),
            phase: None,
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
    fn results_that_are_out_of_order_held_nothing_up() {
        let mut run = links(&[(0, 10), (0, 90), (2, 100)]);
        run[1].ended = Some((Seq(90), 5));
        assert_eq!(barriers(&run)[0].held_ms, 0);
    }

    #[test]
    fn chains_and_pipelines_have_no_barrier() {
        assert_eq!(barriers(&links(&[(0, 10), (1, 20), (2, 30)])), []);
        assert_eq!(barriers(&links(&[(0, 10), (0, 11), (1, 40), (2, 30)])), []);
        assert_eq!(barriers(&links(&[(0, 10), (0, 0), (0, 20), (3, 30)])), []);
    }

    #[test]
    fn a_pipelines_straggler_holds_the_barrier_that_follows_its_last_stage() {
        let run = links(&[(0, 10), (0, 80), (1, 20), (2, 90), (4, 100)]);
        let [barrier] = &barriers(&run)[..] else { panic!("one barrier") };
        assert_eq!((barrier.at, barrier.last, barrier.held_ms), (90, CallId(4), 70));
    }

    #[test]
    fn rounds_have_a_barrier_between_each_two_whatever_their_order() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut calls, mut slowest) = (Vec::new(), vec![0]);
            for round in 0..random.u64(1..6) {
                let mut ends: Vec<_> = (1..=random.u64(2..8)).map(|end| round * 10 + end).collect();
                random.shuffle(&mut ends);
                calls.extend(ends.iter().map(|end| (slowest[round as usize], *end)));
                slowest.push((1..).zip(&calls).max_by_key(|(_, (_, end))| *end).unwrap().0);
            }
            let slowest: Vec<_> = slowest[1..].iter().copied().map(CallId).collect();
            let lasts: Vec<_> = barriers(&links(&calls)).iter().map(|barrier| barrier.last).collect();
            assert_eq!(lasts, slowest[..slowest.len() - 1], "seed {seed}");
            assert_eq!(critical_path(&links(&calls)), HashSet::from_iter(slowest), "seed {seed}");
        }
    }

    #[test]
    fn a_live_run_waits_for_its_oldest_open_call() {
        let run = links(&[(0, 10), (1, 0), (1, 20), (3, 0)]);
        assert_eq!(critical_path(&run), [CallId(1), CallId(2)].into());
    }
}
