//! Which runs to make. Failing each call site alone costs the square of a script's size, so a large one has its sites
//! failed in groups, which are split only where something goes wrong.

use std::collections::{BTreeMap, HashSet, VecDeque};

use fanfold_core::Sample;

use super::{
    child::Shared,
    record::{Args, Brief, End, Mishap, Trial},
    stage::{Answers, Commands, Scene, Stage, Take},
};
use crate::{Size, shape::LENGTHS};

/// In the units of [`Take::work`].
const MOST_WORK: usize = 600_000;
/// Placeholders may never meet a loop's goal. A script is allowed one call more for every few nodes.
const MOST_CALLS: usize = 2_000;
const NODES_A_CALL: usize = 4;
/// For the runs of a script that has already shown that it never ends.
const CALLS_OF_AN_ENDLESS_RUN: usize = 200;
const USUAL: Answers = Answers { sample: Sample { items: LENGTHS[0], contrary: false }, commands: Commands::Pass };
const CONTRARY: Answers = Answers { sample: Sample { contrary: true, ..USUAL.sample }, ..USUAL };

/// A run in which nothing failed, for others to be compared with.
struct Baseline {
    answers: Answers,
    take: Take,
    /// The sites that no earlier baseline reached, with their calls.
    own: BTreeMap<usize, usize>,
}

struct Schedule {
    stage: Stage,
    args: Args,
    work: usize,
    most_calls: usize,
}

pub fn rehearse(brief: Brief, record: Shared) {
    let most_calls = MOST_CALLS + brief.nodes / NODES_A_CALL;
    let mut schedule = Schedule { stage: Stage::new(&brief, record), args: Args::Absent, work: 0, most_calls };
    let plain = schedule.choose_args(brief.args);
    schedule.keep(Trial::Plain, None, &plain);
    if !matches!(plain.end, End::RanAway(_)) {
        schedule.vary(plain);
    }
    schedule.stage.record.lock().under_way = None;
    // Exiting frees the heap faster than dropping it would.
    std::mem::forget(schedule);
}

impl Schedule {
    fn choose_args(&mut self, candidates: Vec<Args>) -> Take {
        let merit = |take: &Take| (take.sites.iter().collect::<HashSet<_>>().len(), take.end == End::Returned);
        let mut best: Option<(Args, Take)> = None;
        for args in candidates {
            self.args = args.clone();
            let take = self.play(USUAL, Trial::Plain, None, &|_| false, self.most_calls);
            let is_last = matches!(take.end, End::RanAway(_)) || !self.affords(4 * take.work);
            if best.as_ref().is_none_or(|(_, best)| merit(&take) > merit(best)) {
                best = Some((args, take));
            }
            if is_last {
                break;
            }
        }
        let (args, take) = best.expect("there is always a candidate");
        self.stage.record.lock().made_up_args = args.value(USUAL.sample).filter(|_| matches!(args, Args::MadeUp(_)));
        self.args = args;
        take
    }

    /// What matters most comes first, in case the work runs out.
    fn vary(&mut self, plain: Take) {
        let contrary = self.succeed(CONTRARY, Trial::Contrary, 4 * plain.work);
        let mut takes: Vec<_> = [(USUAL, plain)].into_iter().chain(contrary.map(|take| (CONTRARY, take))).collect();
        if takes.iter().any(|(_, take)| take.ran_commands) {
            for answers in [Commands::Fail, Commands::FailAfterAgents].map(|commands| Answers { commands, ..USUAL }) {
                let take = self.succeed(answers, Trial::FailedCommands, 4 * takes[0].1.work);
                takes.extend(take.map(|take| (answers, take)));
            }
        }
        let mut known = HashSet::new();
        let mut baselines = Vec::new();
        for (answers, take) in takes {
            let own: BTreeMap<_, _> =
                calls_by_site(&take).into_iter().filter(|(site, _)| known.insert(*site)).collect();
            if answers.commands == Commands::Pass || !own.is_empty() {
                baselines.push(Baseline { answers, take, own });
            }
        }
        baselines.iter().for_each(|baseline| self.fail_each(baseline, Trial::Null, &known));

        let fullest = baselines.iter().rev().max_by_key(|it| (it.take.end == End::Returned, it.take.sites.len()));
        self.lengthen(fullest.expect("there is a plain run"));
        for baseline in &baselines {
            self.succeed(with_lists(baseline.answers, 0), Trial::Lists(0), baseline.take.work);
        }
        for trial in [Trial::FirstNull, Trial::Throw] {
            baselines.iter().for_each(|baseline| self.fail_each(baseline, trial, &known));
        }
    }

    fn lengthen(&mut self, Baseline { answers, take, .. }: &Baseline) {
        self.tally(answers.sample.items, take);
        let (mut work, mut is_cut) = (take.work, matches!(take.end, End::Cut(_)));
        for items in LENGTHS.into_iter().skip(1) {
            let run = (!is_cut).then(|| self.succeed(with_lists(*answers, items), Trial::Lists(items), 2 * work));
            let Some(take) = run.flatten() else { return };
            self.tally(items, &take);
            (work, is_cut) = (take.work, matches!(take.end, End::Cut(_)));
        }
    }

    fn fail_each(&mut self, baseline: &Baseline, trial: Trial, known: &HashSet<usize>) {
        let Baseline { answers, take: plain, own } = baseline;
        let sites: Vec<_> =
            own.iter().filter(|(_, calls)| trial != Trial::FirstNull || **calls > 1).map(|(site, _)| *site).collect();
        let runs = MOST_WORK.saturating_sub(self.work) / 2 / plain.work;
        let mut groups: VecDeque<_> =
            sites.chunks(sites.len().div_ceil(runs.max(1)).max(1)).map(<[_]>::to_vec).collect();
        let most_calls = match plain.end {
            End::Cut(_) => CALLS_OF_AN_ENDLESS_RUN,
            _ => self.most_calls.min(4 * plain.sites.len() + CALLS_OF_AN_ENDLESS_RUN),
        };
        // Leaves some for the trials that follow.
        let reserve = if trial == Trial::Null { MOST_WORK.saturating_sub(self.work) / 4 } else { 0 };
        let went_wrong = |take: &Take| !matches!(take.end, End::Returned | End::Cut(_)) && take.end != plain.end;
        while let Some(mut group) = groups.pop_front_if(|_| self.affords(reserve)) {
            let (members, alone) =
                (group.iter().copied().collect::<HashSet<_>>(), (group.len() == 1).then(|| group[0]));
            let mut take = self.play(*answers, trial, alone, &|site| members.contains(&site), most_calls);
            // A call that only a failure leads to is a retry or a fallback, and it can fail as well.
            if !went_wrong(&take) && trial != Trial::FirstNull && take.sites.iter().any(|site| !known.contains(site)) {
                let fails = |site| members.contains(&site) || !known.contains(&site);
                take = self.play(*answers, trial, alone, &fails, most_calls);
            }
            let last = take.failed.iter().rfind(|site| members.contains(site)).copied();
            match (went_wrong(&take), last) {
                (true, _) if alone.is_some() => self.keep(trial, alone.map(|site| self.to_blame(site, &take)), &take),
                (true, Some(suspect)) => {
                    group.retain(|site| *site != suspect);
                    groups.push_front(vec![suspect]);
                    groups.extend(group.chunks(group.len().div_ceil(2)).map(<[_]>::to_vec));
                }
                (false, Some(_)) => {
                    // An early return kept the rest from being reached.
                    let failed: HashSet<_> = take.failed.iter().collect();
                    group.retain(|site| !failed.contains(site));
                    let mut record = self.stage.record.lock();
                    record.grouped = record.grouped.max(members.len() - group.len());
                    groups.extend((!group.is_empty()).then_some(group));
                }
                (_, None) => {}
            }
        }
        if !groups.is_empty() {
            self.stage.record.lock().skipped.push((trial, groups.iter().map(Vec::len).sum()));
        }
    }

    /// The last call to fail, unless that was only the site's own retry.
    fn to_blame(&self, site: usize, take: &Take) -> usize {
        let sites = &self.stage.record.lock().sites;
        let is_other = |last: &usize| sites[*last].positions.first() != sites[site].positions.first();
        take.failed.last().copied().filter(is_other).unwrap_or(site)
    }

    /// A run in which every call succeeds, if `work` can be spared.
    fn succeed(&mut self, answers: Answers, trial: Trial, work: usize) -> Option<Take> {
        if !self.affords(work) {
            self.stage.record.lock().skipped.push((trial, 0));
            return None;
        }
        let take = self.play(answers, trial, None, &|_| false, self.most_calls);
        self.keep(trial, None, &take);
        Some(take)
    }

    fn affords(&self, work: usize) -> bool {
        self.work + work < MOST_WORK
    }

    fn play(
        &mut self,
        answers: Answers,
        trial: Trial,
        site: Option<usize>,
        fails: &dyn Fn(usize) -> bool,
        most_calls: usize,
    ) -> Take {
        self.stage.record.lock().under_way = Some((trial, site));
        let take = self.stage.play(&Scene { args: &self.args, answers, trial, fails, most_calls });
        self.work += take.work;
        let mut record = self.stage.record.lock();
        record.runs += 1;
        for (site, calls) in calls_by_site(&take) {
            record.sites[site].most_calls = record.sites[site].most_calls.max(calls);
        }
        take
    }

    fn keep(&self, trial: Trial, site: Option<usize>, Take { end, answered, .. }: &Take) {
        if *end != End::Returned {
            self.stage.record.lock().mishaps.push(Mishap { trial, site, end: end.clone(), answered: *answered });
        }
    }

    fn tally(&self, list_length: usize, take: &Take) {
        let size = Size { list_length, agents: take.sites.len() as u64, complete: take.end == End::Returned };
        self.stage.record.lock().tallies.push((size, take.tallies.clone()));
    }
}

fn with_lists(answers: Answers, items: usize) -> Answers {
    Answers { sample: Sample { items, ..answers.sample }, ..answers }
}

fn calls_by_site(take: &Take) -> BTreeMap<usize, usize> {
    let mut calls = BTreeMap::new();
    take.sites.iter().for_each(|site| *calls.entry(*site).or_default() += 1);
    calls
}
