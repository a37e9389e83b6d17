//! A small covering LP: the cheapest amounts of columns that add up to at least one in every row.
//!
//! It is the revised simplex method with a dense inverse. General solvers rebuild too much when a
//! column is added, which column generation does hundreds of times in one solve.

const TOLERANCE: f64 = 1e-9;

struct Column {
    cost: f64,
    entries: Vec<(usize, f64)>,
}

pub struct Covering {
    rows: usize,
    /// A surplus column for each row, a stand-in for each row, then those that were added.
    columns: Vec<Column>,
    basis: Vec<usize>,
    amounts: Vec<f64>,
    /// Column by column.
    inverse: Vec<f64>,
    prices: Vec<f64>,
    /// Multiplications so far.
    pub work: usize,
}

impl Covering {
    /// `fallbacks` holds, for each row, a cost at which it can surely be covered.
    pub fn new(fallbacks: &[f64]) -> Self {
        let rows = fallbacks.len();
        let unit = |row, entry, cost| Column { cost, entries: vec![(row, entry)] };
        let surpluses = (0..rows).map(|row| unit(row, -1.0, 0.0));
        let mut inverse = vec![0.0; rows * rows];
        (0..rows).for_each(|row| inverse[row * rows + row] = 1.0);
        Self {
            rows,
            columns: surpluses.chain((0..rows).map(|row| unit(row, 1.0, fallbacks[row]))).collect(),
            basis: (rows..2 * rows).collect(),
            // Unequal demands keep the method from cycling.
            amounts: (0..rows).map(|row| 1.0 - 1e-8 * (1.0 + (row * 37 % 101) as f64 / 101.0)).collect(),
            inverse,
            prices: fallbacks.to_vec(),
            work: 0,
        }
    }

    pub fn add(&mut self, cost: f64, entries: Vec<(usize, f64)>) {
        self.columns.push(Column { cost, entries });
    }

    /// What covering each row is worth.
    pub fn prices(&self) -> impl Iterator<Item = f64> {
        self.prices.iter().map(|price| price.max(0.0))
    }

    /// The added columns in use, by the order of their adding, with their amounts.
    pub fn solution(&self) -> impl Iterator<Item = (usize, f64)> {
        let used = self.basis.iter().zip(&self.amounts).filter(|&(_, &amount)| amount > TOLERANCE);
        used.filter_map(|(column, &amount)| Some((column.checked_sub(2 * self.rows)?, amount)))
    }

    pub fn optimise(&mut self) {
        for _ in 0..20 * self.rows + 50 {
            let Some((column, gain)) = self.entering() else { return };
            if !self.pivot(column, gain) {
                return;
            }
        }
    }

    /// The column that is worth most for its cost, and how much more than its cost that is.
    fn entering(&mut self) -> Option<(usize, f64)> {
        let scale = self.prices.iter().map(|price| price.abs()).sum::<f64>() / self.rows as f64;
        let mut best = (TOLERANCE, None);
        for (index, column) in self.columns.iter().enumerate() {
            let mut gain = -column.cost;
            for &(row, entry) in &column.entries {
                gain += self.prices[row] * entry;
            }
            self.work += column.entries.len();
            let merit = gain / if column.cost > 0.0 { column.cost } else { scale * 0.1 + TOLERANCE };
            if merit > best.0 {
                best = (merit, Some((index, gain)));
            }
        }
        best.1
    }

    fn pivot(&mut self, column: usize, gain: f64) -> bool {
        let rows = self.rows;
        let mut direction = vec![0.0; rows];
        for &(row, entry) in &self.columns[column].entries {
            add_scaled(&mut direction, &self.inverse[row * rows..][..rows], entry);
        }
        let threshold = TOLERANCE * direction.iter().fold(0.0, |most: f64, step| most.max(step.abs()));
        let limits = (0..rows).filter(|&row| direction[row] > threshold);
        let limits = limits.map(|row| (self.amounts[row].max(0.0) / direction[row], row));
        let Some((amount, leaving)) = limits.min_by(|a, b| a.0.total_cmp(&b.0)) else { return false };
        add_scaled(&mut self.amounts, &direction, -amount);
        self.amounts[leaving] = amount;
        self.basis[leaving] = column;
        for (price, line) in self.prices.iter_mut().zip(self.inverse.chunks_exact_mut(rows)) {
            let factor = line[leaving] / direction[leaving];
            if factor != 0.0 {
                add_scaled(line, &direction, -factor);
                line[leaving] = factor;
                *price -= gain * factor;
                self.work += rows / 2;
            }
        }
        true
    }
}

fn add_scaled(target: &mut [f64], source: &[f64], factor: f64) {
    let source = &source[..target.len()];
    let mut index = 0;
    while index < source.len() {
        target[index] += source[index] * factor;
        index += 1;
    }
}
