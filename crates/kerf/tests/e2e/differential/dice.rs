//! Seeded choices.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::RangeInclusive;

use fastrand::Rng;

pub struct Dice {
    seed: u64,
    rng: Rng,
}

impl Dice {
    /// The choices about one topic. They stay the same when the rest of a case is cut away.
    pub fn new(seed: u64, topic: &str) -> Self {
        let mut hasher = DefaultHasher::new();
        (seed, topic).hash(&mut hasher);
        Self { seed, rng: Rng::with_seed(hasher.finish()) }
    }

    pub fn percent(&mut self, percent: usize) -> bool {
        self.rng.usize(..100) < percent
    }

    /// Whether to use a rule, on average `percent` times in a hundred. A case uses each rule either
    /// never or twice that often, so that the rules which it does use meet each other.
    pub fn uses(&mut self, rule: &str, percent: usize) -> bool {
        Self::new(self.seed, rule).percent(50) && self.percent(2 * percent)
    }

    pub fn number(&mut self, range: RangeInclusive<usize>) -> usize {
        self.rng.usize(range)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// Different ones of `choices`, as many as `count` says if there are enough.
    pub fn several<T: Clone>(&mut self, choices: &[T], count: RangeInclusive<usize>) -> Vec<T> {
        let mut chosen = choices.to_vec();
        self.rng.shuffle(&mut chosen);
        chosen.truncate(self.rng.usize(count));
        chosen
    }

    pub fn repeat<T>(
        &mut self,
        count: RangeInclusive<usize>,
        mut make: impl FnMut(&mut Self) -> T,
    ) -> Vec<T> {
        (0..self.number(count)).map(|_| make(self)).collect()
    }
}
