//! A search for the cheapest whole nodes that meet some needs of a relaxation's rows.

use super::instance::Instance;
use super::relaxation::{ROUNDING, Relaxation};

pub struct Cover<'r> {
    relaxation: &'r Relaxation,
    /// Each kind that could take part with its cost and its waste, dearest first.
    kinds: Vec<(usize, f64, f64)>,
    path: Vec<usize>,
    pub steps_left: usize,
    /// The cost to beat.
    pub ceiling: f64,
    pub best: Option<Vec<usize>>,
}

impl<'r> Cover<'r> {
    pub fn new(relaxation: &'r Relaxation, instance: &Instance, ceiling: f64, steps: usize) -> Self {
        let kinds = instance.kinds.iter().enumerate().rev();
        let kinds = kinds
            .map(|(index, kind)| (index, kind.cost, kind.cost - relaxation.worth(relaxation.supply(index))));
        Self { relaxation, kinds: kinds.collect(), path: Vec::new(), steps_left: steps, ceiling, best: None }
    }

    pub fn run(&mut self, needs: &[f64]) {
        let gap = self.ceiling - self.relaxation.worth(needs);
        self.kinds.retain(|&(_, _, waste)| waste < gap);
        self.extend(needs, 0.0, 0);
    }

    fn extend(&mut self, needs: &[f64], spent: f64, from: usize) {
        const MAX_DEPTH: usize = 200;
        if needs.iter().all(|&need| need <= ROUNDING) {
            (self.ceiling, self.best) = (spent, Some(self.path.clone()));
            return;
        } else if self.path.len() == MAX_DEPTH {
            self.steps_left = 0;
        }
        let least = spent + self.relaxation.worth(needs);
        let mut rest = needs.to_vec();
        for position in from..self.kinds.len() {
            let (kind, cost, waste) = self.kinds[position];
            if self.steps_left == 0 {
                return;
            }
            self.steps_left -= 1;
            let to_beat = self.ceiling * (1.0 - ROUNDING);
            if least + waste >= to_beat || spent + cost >= to_beat {
                continue;
            }
            self.steps_left = self.steps_left.saturating_sub(needs.len() / 4);
            rest.copy_from_slice(needs);
            self.relaxation.provide(&mut rest, kind, 1.0);
            let helps = needs.iter().zip(&rest).any(|(&need, &rest)| need > ROUNDING && rest < need);
            if helps && spent + cost + self.relaxation.worth(&rest) < to_beat {
                self.path.push(kind);
                self.extend(&rest, spent + cost, position);
                self.path.pop();
            }
        }
    }
}
