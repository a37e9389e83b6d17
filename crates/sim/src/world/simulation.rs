//! A world together with its record, for playing one scenario or for going on step by step.

use std::ops::ControlFlow;

use jiff::{SignedDuration, Timestamp};
use kerf_model::CapacityType;

use super::{Options, World};
use crate::record::{Reading, Record, State, StepRecord};
use crate::scenario::Step;
use crate::{InputError, Manifest, Premises, Scenario, assume, inherit, later};

/// Midday on a Monday, for a simulation that is given no time.
const EPOCH: Timestamp = Timestamp::constant(1_767_614_400, 0);
const READING_INTERVAL: SignedDuration = SignedDuration::from_secs(1);

/// Loads the starting state, starts kerf and plays the scenario. With a snapshot, `start` is applied to that.
pub fn simulate(start: Vec<Manifest>, scenario: &Scenario, options: &Options) -> Result<Record, InputError> {
    Ok(Simulation::start(start, scenario, options)?.record())
}

/// A simulation that can go on after its scenario, with steps that depend on what has happened.
pub struct Simulation {
    world: World,
    premises: Premises,
    start: State,
    steps: Vec<StepRecord>,
}

impl Simulation {
    /// Does what [`simulate`] does. The scenario's settings last for good.
    pub fn start(
        mut start: Vec<Manifest>,
        scenario: &Scenario,
        options: &Options,
    ) -> Result<Self, InputError> {
        let (mut premises, snapshot) = (Premises::new(options), options.snapshot.as_deref());
        let existing = snapshot.iter().flat_map(|snapshot| &snapshot.contents.manifests);
        let assumed = assume::missing(existing.chain(&start).chain(scenario.manifests()), &mut premises);
        start.extend(assumed);
        // A real fleet starts in its own day: at any later time its nodes might all have expired.
        let own_day = || snapshot.map(|snapshot| snapshot.taken_at).or_else(|| inherit::newest(&start));
        let now = options.now.or_else(own_day).or(scenario.start).unwrap_or(EPOCH);

        crate::check_start(now)?;
        let mut world = World::new(scenario, options, now);
        match snapshot {
            Some(snapshot) => world.load_snapshot(snapshot, &mut premises)?,
            None => world.load(std::mem::take(&mut start), &mut premises)?,
        }
        world.write_history();
        world.start();
        let mut simulation = Self { start: world.state(), world, premises, steps: Vec::new() };
        if !start.is_empty() {
            let title = simulation.world.play(&Step::Apply(start), "-f", &mut simulation.premises)?;
            simulation.end_step(title, true, SignedDuration::ZERO);
        }
        simulation.play(scenario)?;
        Ok(simulation)
    }

    /// Plays a scenario's steps, and ignores its settings.
    pub fn play(&mut self, scenario: &Scenario) -> Result<(), InputError> {
        for (index, step) in scenario.steps.iter().enumerate() {
            let started = self.world.elapsed();
            let place = format!("{}: step {}", scenario.origin, index + 1);
            let title = self.world.play(step, &place, &mut self.premises)?;
            let is_change = !matches!(step, Step::Wait(_) | Step::Settle | Step::Expect(_));
            self.end_step(title, is_change, started);
        }
        Ok(())
    }

    /// Lets time pass as one step, until `look` breaks. It gets a reading now, and then every second.
    pub fn wait<T>(&mut self, title: &str, mut look: impl FnMut(Reading) -> ControlFlow<T>) -> T {
        let started = self.world.elapsed();
        loop {
            if let ControlFlow::Break(result) = look(self.world.reading()) {
                self.end_step(title.to_owned(), false, started);
                return result;
            }
            self.world.run_until(later(self.world.now, READING_INTERVAL));
        }
    }

    pub fn reading(&self) -> Reading {
        self.world.reading()
    }

    /// Ends the simulation, and returns by how much `heap` falls when kerf, the last thing left, goes too.
    pub fn weigh_controller(mut self, heap: impl Fn() -> usize) -> usize {
        let (process, _account) = (self.world.process.take(), self.world.cloud.clone());
        drop(self);
        let with_kerf = heap();
        drop(process);
        with_kerf - heap()
    }

    /// Of all the steps so far.
    pub fn record(&self) -> Record {
        let world = &self.world;
        let has_spot =
            world.cloud.account().machines().iter().any(|it| it.capacity_type == CapacityType::Spot);
        Record {
            began: world.began,
            start: self.start.clone(),
            steps: self.steps.clone(),
            last_change: world.last_action.duration_since(world.began),
            is_restless: world.is_restless,
            has_spot,
            history: world.historian.as_ref().map(|historian| historian.history.clone()),
            totals: world.totals(),
            premises: self.premises.clone(),
        }
    }

    fn end_step(&mut self, title: String, is_change: bool, started: SignedDuration) {
        let world = &mut self.world;
        world.write_history();
        let (entries, findings) = world.timeline.take();
        let (ended, state, totals) = (world.elapsed(), world.state(), world.totals());
        self.steps.push(StepRecord {
            step: title,
            is_change,
            started,
            ended,
            state,
            totals,
            findings,
            entries,
        });
    }
}
