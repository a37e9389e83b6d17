//! Looks for the set of candidates whose removal gains most.
//!
//! A large fleet is searched in neighbourhoods of its most wasteful nodes first. Within one, the best
//! set is found without regard to quotas, and a move is then cut from it: so no pod is sent to a node
//! that is itself about to go.

use std::collections::BTreeMap;

use super::bargain::{self, nanos};
use super::fill::{MANNERS, Manner};
use super::sketch::{Atlas, Set, Sketch, members_of};
use super::stage::Stage;
use super::tariff::Quote;
use super::{Advice, Candidate, Obstacle, trial};
use crate::scene::Scene;

/// A fleet of up to this many candidates is one neighbourhood. A larger is cut into ones of two thirds that.
const NEIGHBOURHOOD: usize = 48;
/// The nodes with room that take part besides.
pub const OTHER_PLACES: usize = 48;
/// Steps of a few nanoseconds for one local search. A neighbourhood may get several.
const LOCAL_WORK: usize = 12_000_000;
/// No further neighbourhood is searched after this many steps.
const TOTAL_WORK: usize = 50_000_000;
const MAX_TRIALS: usize = 4;
/// The solver packs about this much tighter than the tariff's greedy does.
const PACKING_GAIN: f64 = 0.98;
/// Another manner of filling is tried only if leaving over this share as much would do.
const OTHER_MANNERS_AT_BEST: f64 = 0.6;
/// Pairs and exchanges are tried among this many of the most wasteful members.
const SHORTLIST: usize = 14;

pub fn save(stage: &Stage) -> Advice {
    let scene = Scene::new(&stage.problem);
    let atlas = Atlas::new(stage, &scene);
    let mut advice = Advice::default();
    let (mut work, mut trials) = (0, 0);
    for members in neighbourhoods(&atlas, &mut advice) {
        let sketch = Sketch::new(&atlas, members, OTHER_PLACES);
        let mut search = Search::new(&atlas, &sketch);
        search.note_obstacles(&mut advice);
        while trials < MAX_TRIALS
            && let Some((sources, later)) = search.choose()
        {
            trials += 1;
            if search.try_out(sources, later, &mut advice) {
                return advice;
            }
        }
        work += search.work;
        if work > TOTAL_WORK || trials == MAX_TRIALS {
            break;
        }
    }
    advice
}

/// The candidates in neighbourhoods, each with its most wasteful first.
fn neighbourhoods(atlas: &Atlas, advice: &mut Advice) -> Vec<Vec<usize>> {
    let survey = atlas.stage.survey;
    let mut ranked = Vec::new();
    for (index, candidate) in survey.candidates.iter().enumerate() {
        if atlas.stage.wanted.contains(&candidate.node) {
            advice.obstacles.insert(index, Obstacle::Wanted);
            continue;
        }
        let floor =
            |pod: usize| atlas.class_of[pod].map(|class| atlas.tariff.articles[class].floor).ok_or(pod);
        match atlas.pods_of(index).map(floor).sum::<Result<f64, usize>>() {
            Ok(needed) => {
                ranked.push(((needed + nanos(candidate.toll)) / nanos(candidate.price).max(1.0), index))
            }
            Err(pod) => {
                let refused =
                    atlas.scene.unplannable.iter().find(|refused| refused.pods.binary_search(&pod).is_ok());
                let obstacle = |refused: &crate::Refused| {
                    (
                        index,
                        Obstacle::NoPlace {
                            pod: pod + atlas.stage.first,
                            refusal: Some(refused.refusal.clone()),
                        },
                    )
                };
                advice.obstacles.extend(refused.map(obstacle));
            }
        }
    }
    ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
    advice.ranking = ranked.iter().map(|&(_, index)| index).collect();
    let size = if ranked.len() <= NEIGHBOURHOOD { NEIGHBOURHOOD } else { NEIGHBOURHOOD * 2 / 3 };
    // Nodes of one pool are the likeliest to take each other's pods.
    let mut ranks: Vec<usize> = (0..ranked.len()).collect();
    ranks.sort_by_key(|&rank| survey.candidates[ranked[rank].1].group);
    let mut chunks: Vec<Vec<usize>> = ranks.chunks(size).map(<[usize]>::to_vec).collect();
    chunks.iter_mut().for_each(|chunk| chunk.sort_unstable());
    chunks.sort_unstable();
    // Every other survey starts further on, so that sets which keep failing their trials hide no others.
    if survey.turn % 2 == 1 && !chunks.is_empty() {
        let start = survey.turn / 2 % chunks.len();
        chunks.rotate_left(start);
    }
    chunks.into_iter().map(|chunk| chunk.into_iter().map(|rank| ranked[rank].1).collect()).collect()
}

struct Search<'a> {
    atlas: &'a Atlas<'a>,
    sketch: &'a Sketch<'a>,
    /// The members that have not failed a trial for want of a place.
    movable: Set,
    /// Sets whose trial failed.
    failed: Vec<Set>,
    /// What trials have shown launches to cost, over the tariff.
    markup: f64,
    /// By sources and shut members. An error names a class that has no place.
    quotes: BTreeMap<(Set, Set), Result<(Quote, Manner), usize>>,
    work: usize,
}

impl<'a> Search<'a> {
    fn new(atlas: &'a Atlas<'a>, sketch: &'a Sketch<'a>) -> Self {
        let movable = (1 << sketch.members.len()) - 1;
        Self {
            atlas,
            sketch,
            movable,
            failed: Vec::new(),
            markup: PACKING_GAIN,
            quotes: BTreeMap::new(),
            work: 0,
        }
    }

    fn indexes(&self, set: Set) -> Vec<usize> {
        members_of(set).map(|member| self.sketch.members[member]).collect()
    }

    fn candidates(&self, set: Set) -> Vec<&'a Candidate> {
        let candidates = &self.atlas.stage.survey.candidates;
        members_of(set).map(|member| &candidates[self.sketch.members[member]]).collect()
    }

    /// Says of each member what keeps it alone. A move, if one is found, takes these back.
    fn note_obstacles(&mut self, advice: &mut Advice) {
        let survey = self.atlas.stage.survey;
        for (member, &index) in self.sketch.members.iter().enumerate() {
            let Some(quote) = self.quote(1 << member, 0, |_| true) else { continue };
            let quote = quote.map(|(quote, _)| quote);
            let sources = [&survey.candidates[index]];
            let obstacle = match quote {
                Ok(quote) if bargain::is_forbidden(survey, &sources, quote.spot) => Obstacle::SpotToSpot,
                Ok(quote) => bargain::too_little(survey, &sources, quote.cost),
                Err(class) => {
                    let pod = self.atlas.pods_of(index).find(|&pod| self.atlas.class_of[pod] == Some(class));
                    let pod = pod.unwrap_or_default() + self.atlas.stage.first;
                    Obstacle::NoPlace { pod, refusal: None }
                }
            };
            advice.obstacles.insert(index, obstacle);
        }
    }

    /// What the move gains, if that is more than `to_beat`.
    fn gain(&mut self, sources: Set, shut: Set, to_beat: f64) -> Option<f64> {
        let (survey, candidates, markup) = (self.atlas.stage.survey, self.candidates(sources), self.markup);
        let gain = |cost: f64| {
            Some(bargain::gain(survey, &candidates, cost * markup)).filter(|&gain| gain > to_beat)
        };
        gain(0.0).filter(|_| sources != 0 && !self.failed.contains(&sources))?;
        let (quote, _) = self.quote(sources, shut, |cost| gain(cost).is_some())?.ok()?;
        gain(quote.cost).filter(|_| !bargain::is_forbidden(survey, &candidates, quote.spot))
    }

    /// The cheapest launches of any manner of filling. `None` if even their floor is of no `interest`.
    fn quote(
        &mut self,
        sources: Set,
        shut: Set,
        interest: impl Fn(f64) -> bool,
    ) -> Option<Result<(Quote, Manner), usize>> {
        let key = (sources, shut & !sources);
        if let Some(&known) = self.quotes.get(&key) {
            return Some(known);
        }
        let (tariff, mut best) = (&self.atlas.tariff, None::<Result<(Quote, Manner), usize>>);
        for manner in MANNERS {
            let lots = self.sketch.fill(sources, shut, manner, &mut self.work).lots;
            let floor: f64 =
                lots.iter().map(|lot| tariff.articles[lot.class].floor * f64::from(lot.count)).sum();
            let known = best.and_then(Result::ok).map_or(f64::MAX, |(quote, _)| quote.cost);
            if !interest(floor * OTHER_MANNERS_AT_BEST) {
                break;
            } else if floor < known && interest(floor) {
                let quote = tariff.quote(lots, &mut self.work).map(|quote| (quote, manner));
                if best.is_none() || quote.is_ok_and(|(quote, _)| quote.cost < known) {
                    best = Some(quote);
                }
            }
            if matches!(best, Some(Ok((Quote { cost: 0.0, .. }, _)))) {
                break;
            }
        }
        self.quotes.extend(best.map(|best| (key, best)));
        best
    }

    fn is_within_quotas(&self, set: Set) -> bool {
        let candidates = self.candidates(set);
        let taken = |group| candidates.iter().filter(|candidate| candidate.group == group).count();
        candidates
            .iter()
            .all(|candidate| taken(candidate.group) <= self.atlas.stage.survey.quotas[candidate.group])
    }

    /// The sources of the next move, and the members to keep pods off.
    fn choose(&mut self) -> Option<(Set, Set)> {
        let aim = self.best(self.movable, 0, false)?;
        if self.is_within_quotas(aim) {
            return Some((aim, 0));
        }
        let part = self.best(aim, aim, true).map(|part| (part, aim & !part));
        part.or_else(|| Some((self.best(self.movable, 0, true)?, 0)))
    }

    /// The best subset of `among` that a local search finds, if any gains.
    fn best(&mut self, among: Set, shut: Set, limited: bool) -> Option<Set> {
        let (mut best, limit) = ((0.0, 0), self.work + LOCAL_WORK);
        let consider = |search: &mut Self, best: &mut (f64, Set), set: Set| {
            let allowed = search.work < limit && (!limited || search.is_within_quotas(set));
            if let Some(gain) = allowed.then(|| search.gain(set, shut, best.0)).flatten() {
                *best = (gain, set);
            }
        };
        let members: Vec<Set> = members_of(among).map(|member| 1 << member).collect();
        let shortlist = &members[..members.len().min(SHORTLIST)];
        members.iter().for_each(|&member| consider(self, &mut best, member));
        let mut prefix = 0;
        for (rank, &member) in members.iter().enumerate() {
            if !limited || self.is_within_quotas(prefix | member) {
                prefix |= member;
                if rank < SHORTLIST || rank % 4 == 3 || rank + 1 == members.len() {
                    consider(self, &mut best, prefix);
                }
            }
        }
        let pairs = || (0..shortlist.len()).flat_map(|a| (0..a).map(move |b| shortlist[a] | shortlist[b]));
        loop {
            let before = best.1;
            for &member in &members {
                let set = best.1 ^ member;
                consider(self, &mut best, set);
            }
            let settled = best.1;
            if settled == before {
                pairs().for_each(|pair| consider(self, &mut best, settled ^ pair));
            }
            if best.1 == before {
                return Some(before).filter(|&set| set != 0);
            }
        }
    }

    /// Returns whether the move holds. If not, the search learns from it.
    fn try_out(&mut self, sources: Set, later: Set, advice: &mut Advice) -> bool {
        let stage = self.atlas.stage;
        let quoted = self.quote(sources, later, |_| true).and_then(Result::ok);
        let manner = quoted.map_or(MANNERS[0], |(_, manner)| manner);
        let hints = self.sketch.hints(sources, &self.sketch.fill(sources, later, manner, &mut self.work));
        let (taken, shut) = (self.indexes(sources), self.indexes(later));
        self.failed.push(sources);
        let mut found = match trial::run(stage, &taken, &shut, &hints) {
            Ok(found) => found,
            Err(stuck) => {
                let is_stuck = |member: &usize| stuck.contains_key(&self.sketch.members[*member]);
                members_of(sources).filter(is_stuck).for_each(|member| self.movable &= !(1 << member));
                advice.obstacles.extend(stuck);
                return false;
            }
        };
        match bargain::strike(stage.survey, &mut found) {
            Ok(()) => {
                advice.obstacles.retain(|index, _| !taken.contains(index) && !shut.contains(index));
                (advice.next, advice.later) = (Some(found), shut);
                return true;
            }
            Err(Obstacle::TooLittle { .. }) if taken.len() > 1 => {}
            Err(obstacle) => advice.obstacles.extend(taken.iter().map(|&index| (index, obstacle.clone()))),
        }
        if let Some((quote, _)) = quoted.filter(|(quote, _)| quote.cost > 0.0) {
            self.markup = self.markup.max((nanos(bargain::cost(&found)) / quote.cost).min(1.25));
        }
        false
    }
}
