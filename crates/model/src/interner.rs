//! One copy of each value that many stored objects have in common.

use std::collections::BTreeSet;
use std::sync::Arc;

pub struct Interner<T: ?Sized> {
    values: BTreeSet<Arc<T>>,
    count_after_sweep: usize,
}

impl<T: ?Sized> Default for Interner<T> {
    fn default() -> Self {
        Self { values: BTreeSet::new(), count_after_sweep: 0 }
    }
}

impl<T: Ord + ?Sized> Interner<T> {
    /// The copy to hold in place of `value`, unless `value` is that copy or has just become it.
    pub fn substitute(&mut self, value: &Arc<T>) -> Option<Arc<T>> {
        let Some(shared) = self.values.get(value) else {
            self.values.insert(value.clone());
            self.forget_unused();
            return None;
        };
        (!Arc::ptr_eq(shared, value)).then(|| shared.clone())
    }

    /// Sweeps only once the values have doubled, so that the cost for each object is constant.
    fn forget_unused(&mut self) {
        if self.values.len() > 2 * self.count_after_sweep {
            self.values.retain(|value| Arc::strong_count(value) > 1);
            self.count_after_sweep = self.values.len();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_what_is_in_use_and_little_else() {
        let (mut interner, kept) = (Interner::default(), Arc::new(0));
        interner.substitute(&kept);
        for passing in 1..100 {
            assert_eq!(interner.substitute(&Arc::new(passing)), None);
            assert!(interner.values.len() <= 4);
        }
        assert!(Arc::ptr_eq(&interner.substitute(&Arc::new(0)).unwrap(), &kept));
    }
}
