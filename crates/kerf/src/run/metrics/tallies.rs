//! What adds up over time: counters, histograms and summaries.

use std::collections::{BTreeMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::{Family, MetricConstructor};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::page::Shared;
use super::sweep::{Idle, Living, Subject};
use super::{Definition, Form, Metric, Page, form};

/// The quantiles of Karpenter's summaries, and how far they look back.
const QUANTILES: [(&str, f64); 5] = [("0", 0.0), ("0.5", 0.5), ("0.9", 0.9), ("0.99", 0.99), ("1", 1.0)];
const WINDOW: SignedDuration = SignedDuration::from_mins(10);
/// Beyond this many values in a window, the oldest are dropped early.
const MOST_VALUES: usize = 50_000;

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct Tallies {
    /// A metric is registered when it is first used.
    registry: Registry,
    counters: BTreeMap<&'static str, Family<Labels, Counter>>,
    histograms: BTreeMap<&'static str, Family<Labels, Histogram, Form>>,
    summaries: BTreeMap<&'static str, (&'static Definition, BTreeMap<Labels, Summary>)>,
    /// The series that a sweep may drop, by their metric's name and their labels.
    mortal: BTreeMap<(&'static str, Labels), Idle>,
}

impl MetricConstructor<Histogram> for Form {
    fn new_metric(&self) -> Histogram {
        Histogram::new(if let Self::Histogram(buckets) = self { buckets.bounds() } else { Vec::new() })
    }
}

#[derive(Clone, Default)]
struct Summary {
    sum: f64,
    count: u64,
    /// Oldest first.
    recent: VecDeque<(Timestamp, f64)>,
}

/// The tallies at one moment. Taking it is all that a scrape does under their lock.
pub struct Reading {
    text: String,
    summaries: Vec<(&'static Definition, BTreeMap<Labels, Summary>)>,
}

fn labels(definition: &Definition, values: &[&str]) -> Labels {
    let pairs = definition.labels.iter().zip(values).filter(|(_, value)| !value.is_empty());
    pairs.map(|(&name, &value)| (name, value.to_owned())).collect()
}

impl Tallies {
    pub fn count<const N: usize>(&mut self, metric: &Metric<form::Counter, N>, labels: [&str; N]) {
        self.add(&metric.0, &labels, 1);
    }

    /// `increase()` misses the first event of a series that did not exist before, so some start at 0.
    pub fn start<const N: usize>(&mut self, metric: &Metric<form::Counter, N>, labels: [&str; N]) {
        self.add(&metric.0, &labels, 0);
    }

    pub fn add(&mut self, counter: &Definition, values: &[&str], amount: u64) {
        let family = self.counters.entry(counter.name).or_insert_with(|| {
            let family = Family::default();
            // The encoder appends the suffix.
            self.registry.register(counter.name.trim_end_matches("_total"), counter.help, family.clone());
            family
        });
        let labels = labels(counter, values);
        family.get_or_create(&labels).inc_by(amount);
        self.touch(counter, labels);
    }

    pub fn time<const N: usize>(
        &mut self,
        metric: &Metric<form::Histogram, N>,
        labels: [&str; N],
        took: SignedDuration,
    ) {
        self.observe(&metric.0, &labels, seconds(took));
    }

    pub fn observe(&mut self, histogram: &Definition, values: &[&str], value: f64) {
        let family = self.histograms.entry(histogram.name).or_insert_with(|| {
            let family = Family::new_with_constructor(histogram.form);
            self.registry.register(histogram.name, histogram.help, family.clone());
            family
        });
        let labels = labels(histogram, values);
        family.get_or_create(&labels).observe(value);
        self.touch(histogram, labels);
    }

    pub fn summarize<const N: usize>(
        &mut self,
        Metric(definition, _): &'static Metric<form::Summary, N>,
        values: [&str; N],
        took: SignedDuration,
        now: Timestamp,
    ) {
        let (_, all) = self.summaries.entry(definition.name).or_insert((definition, BTreeMap::new()));
        let labels = labels(definition, &values);
        let summary = all.entry(labels.clone()).or_default();
        summary.sum += seconds(took);
        summary.count += 1;
        summary.recent.push_back((now, seconds(took)));
        summary.forget(now);
        self.touch(definition, labels);
    }

    fn touch(&mut self, definition: &Definition, labels: Labels) {
        if labels.iter().any(|(label, _)| Subject::of(label).is_some()) {
            self.mortal.insert((definition.name, labels), Idle::default());
        }
    }

    pub fn sweep(&mut self, living: &Living, now: Timestamp) {
        self.mortal.retain(|(name, labels), idle| {
            let idle = idle.measure(now);
            if !labels.iter().any(|(label, value)| living.has_outlived(label, value, idle)) {
                return true;
            }
            if let Some(family) = self.counters.get(name) {
                family.remove(labels);
            } else if let Some(family) = self.histograms.get(name) {
                family.remove(labels);
            } else if let Some((_, all)) = self.summaries.get_mut(name) {
                all.remove(labels);
            }
            false
        });
    }

    pub fn read(&mut self, now: Timestamp) -> Reading {
        self.summaries.values_mut().flat_map(|(_, all)| all.values_mut()).for_each(|it| it.forget(now));
        let mut text = String::new();
        // Writing to a string cannot fail.
        let _ = prometheus_text::encode(&mut text, &self.registry);
        Reading { text, summaries: self.summaries.values().cloned().collect() }
    }
}

/// Another machine's clock may be ahead of this one's.
pub fn seconds(duration: SignedDuration) -> f64 {
    duration.as_secs_f64().max(0.0)
}

impl Summary {
    fn forget(&mut self, now: Timestamp) {
        let old = self.recent.partition_point(|&(time, _)| now.duration_since(time) > WINDOW);
        self.recent.drain(..old.max(self.recent.len().saturating_sub(MOST_VALUES)));
    }
}

impl Reading {
    pub fn write(self, page: &mut Page) {
        page.append(&self.text);
        for (definition, all) in self.summaries {
            let mut series = page.series_of(definition);
            for (labels, Summary { sum, count, recent }) in all {
                let labels = || labels.iter().map(|(name, value)| (*name, value.as_str()));
                let mut values: Vec<_> = recent.into_iter().map(|(_, value)| value).collect();
                values.sort_by(f64::total_cmp);
                for (name, quantile) in QUANTILES {
                    let rank = (quantile * values.len() as f64).ceil() as usize;
                    let value = values.get(rank.saturating_sub(1)).copied().unwrap_or(f64::NAN);
                    series.add_with(&Shared::of(labels().chain([("quantile", name)])), [], value);
                }
                series.add_part("_sum", &Shared::of(labels()), [], sum);
                series.add_part("_count", &Shared::of(labels()), [], count as f64);
            }
        }
    }
}
