use jiff::SignedDuration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// A batch of pending pods closes this long after the last new one,
    pub batch_idle: SignedDuration,
    /// or this long after the first.
    pub batch_max: SignedDuration,
    /// Preference policy `Ignore`.
    pub ignore_preferences: bool,
    /// `minValues` policy `BestEffort`.
    pub relax_min_values: bool,
    /// Hold kube-scheduler to each plan with gates and tolerations.
    pub steer: bool,
    /// Seeds the names of claims. A real process must pass a fresh random one.
    pub seed: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            batch_idle: SignedDuration::from_secs(1),
            batch_max: SignedDuration::from_secs(10),
            ignore_preferences: false,
            relax_min_values: false,
            steer: true,
            seed: 0,
        }
    }
}
