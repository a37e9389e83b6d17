//! Instances over time, and what the driver is told of them.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kerf_aws::ProviderId;
use kerf_aws::calls::{Instance, Tags};
use kerf_aws::names::tag;
use kerf_model::{CapacityType, Price};

use crate::account::after;
use crate::launch_templates::Template;
use crate::user_data::JoinError;
use crate::{Account, market, node};

/// Something that a machine did. The driver plays its kubelet and the cloud controller.
#[derive(Clone, Debug)]
pub enum MachineEvent {
    /// Billing starts.
    Launched { instance_id: String },
    /// Its kubelet would now register this Node, which is not yet Ready and has no UID or creation time.
    /// Never sent for an instance that was terminated sooner.
    Booted { instance_id: String, node: Result<Box<Node>, JoinError> },
    /// Its kubelet and pods stop, and so does billing.
    ShuttingDown { instance_id: String },
    /// The cloud controller would now delete its Node.
    Terminated { instance_id: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MachineState {
    Pending,
    Running,
    /// From here on it runs nothing and costs nothing.
    ShuttingDown,
    Stopping,
    Stopped,
    Terminated,
}

impl MachineState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::ShuttingDown => "shutting-down",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
            Self::Terminated => "terminated",
        }
    }
}

/// An instance, with what EC2 would not tell.
pub struct Machine {
    /// As `DescribeInstances` gives it.
    pub instance: Instance,
    pub state: MachineState,
    pub capacity_type: CapacityType,
    pub price: Price,
    /// The name of its Node, or why it will have none.
    pub node_name: Result<String, JoinError>,
    /// When it began to shut down.
    pub stopped_at: Option<Timestamp>,
    pub(crate) visible_at: Timestamp,
    /// Absent for a machine that was not launched here.
    pub(crate) template: Option<Arc<Template>>,
    /// The index of its subnet, and its address there.
    pub(crate) address: Option<(usize, Ipv4Addr)>,
}

impl Machine {
    pub fn provider_id(&self) -> String {
        ProviderId { zone: &self.instance.availability_zone, instance: &self.instance.instance_id }
            .to_string()
    }

    /// EC2 forgets an instance about an hour after its end.
    fn is_forgotten(&self, now: Timestamp) -> bool {
        self.state == MachineState::Terminated
            && self.stopped_at.is_some_and(|stopped| now.duration_since(stopped).as_hours() >= 1)
    }

    /// Its bill up to `now`, by the second from its launch.
    pub fn cost_dollars(&self, now: Timestamp) -> f64 {
        let billed = self.stopped_at.unwrap_or(now).duration_since(self.instance.launch_time);
        self.price.dollars_per_hour() * billed.as_secs_f64().max(0.0) / 3600.0
    }
}

/// An instance that was running, with its Node registered, before the account was made.
#[derive(Clone, Debug)]
pub struct ExistingMachine {
    pub instance_type: String,
    pub zone: String,
    pub capacity_type: CapacityType,
    pub image_id: String,
    pub node_name: String,
    /// The reservation that it was launched into. It is passed over if the account has none of this id.
    pub reservation_id: Option<String>,
    pub tags: Tags,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Step {
    Launch,
    Run,
    Boot,
    /// EC2 takes it back.
    Reclaim,
    ShutDown,
    Stop,
    Terminate,
}

#[derive(Default)]
pub struct Machines {
    /// In order of launch. An index here never changes.
    pub all: Vec<Machine>,
    /// All that are not forgotten, and those forgotten since [`Self::prune`].
    pub recent: BTreeSet<usize>,
    by_id: BTreeMap<String, usize>,
    /// Those that have ever been tagged with a claim's name.
    by_claim: BTreeMap<String, BTreeSet<usize>>,
    due: BTreeSet<(Timestamp, usize, Step)>,
    unreported: Vec<(Timestamp, usize, Step)>,
}

impl Machines {
    fn push(&mut self, machine: Machine) -> usize {
        let index = self.all.len();
        self.by_id.insert(machine.instance.instance_id.clone(), index);
        self.recent.insert(index);
        self.all.push(machine);
        self.note_tags(index);
        index
    }

    /// Must follow each change of a machine's tags.
    pub fn note_tags(&mut self, index: usize) {
        if let Some(claim) = self.all[index].instance.tags.get(tag::NODE_CLAIM) {
            self.by_claim.entry(claim.clone()).or_default().insert(index);
        }
    }

    pub fn ever_of_claims(&self, names: &[String]) -> Vec<usize> {
        names.iter().filter_map(|name| self.by_claim.get(name)).flatten().copied().collect()
    }

    pub fn prune(&mut self, now: Timestamp) {
        self.recent.retain(|&index| !self.all[index].is_forgotten(now));
    }

    /// Those that are pending or running, oldest first.
    pub fn live(&self) -> impl Iterator<Item = &Machine> {
        let recent = self.recent.iter().map(|&index| &self.all[index]);
        recent.filter(|machine| machine.state < MachineState::ShuttingDown)
    }

    pub fn index(&self, id: &str) -> Option<usize> {
        self.by_id.get(id).copied()
    }

    pub fn visible_index(&self, id: &str, now: Timestamp) -> Option<usize> {
        self.index(id).filter(|index| self.is_visible(*index, now))
    }

    pub fn is_visible(&self, index: usize, now: Timestamp) -> bool {
        let machine = &self.all[index];
        machine.visible_at <= now && !machine.is_forgotten(now)
    }
}

impl Account {
    /// What the machines have done since the last poll, oldest first.
    pub fn poll_machines(&mut self, now: Timestamp) -> Vec<MachineEvent> {
        self.advance(now);
        let unreported = std::mem::take(&mut self.machines.unreported);
        let event = |(_, index, step): (Timestamp, usize, Step)| {
            let machine = &self.machines.all[index];
            let instance_id = machine.instance.instance_id.clone();
            Some(match step {
                Step::Launch => MachineEvent::Launched { instance_id },
                Step::Run | Step::Reclaim | Step::Stop => return None,
                Step::Boot => {
                    MachineEvent::Booted { instance_id, node: node::of(machine, self).map(Box::new) }
                }
                Step::ShutDown => MachineEvent::ShuttingDown { instance_id },
                Step::Terminate => MachineEvent::Terminated { instance_id },
            })
        };
        unreported.into_iter().filter_map(event).collect()
    }

    /// When to call [`Account::poll_machines`] next. A time in the past means at once.
    pub fn next_machine_event(&self) -> Option<Timestamp> {
        self.machines.unreported.first().or(self.machines.due.first()).map(|(at, ..)| *at)
    }

    /// Every machine there has been, oldest first, as of the last call or poll.
    pub fn machines(&self) -> &[Machine] {
        &self.machines.all
    }

    pub fn machine(&self, instance_id: &str) -> Option<&Machine> {
        self.machines.by_id.get(instance_id).map(|index| &self.machines.all[*index])
    }

    /// Adds a running instance, billed from `now`, and returns its id. It reports only its end. A type that
    /// the catalog lacks costs nothing.
    pub fn add_existing_machine(&mut self, existing: ExistingMachine, now: Timestamp) -> String {
        let id = self.new_id("i");
        let entry = self.config.catalog.get(&existing.instance_type);
        let price =
            entry.map_or(Price::ZERO, |entry| market::price(entry, &existing.zone, existing.capacity_type));
        let subnet =
            self.subnets.iter().map(|network| &network.subnet).find(|s| s.availability_zone == existing.zone);
        let subnet_id = subnet.map(|subnet| subnet.subnet_id.clone());
        let reservation = existing.reservation_id.and_then(|id| self.reservation_index(&id).ok());
        let instance = Instance {
            capacity_reservation_preference: reservation.map(|_| "capacity-reservations-only".into()),
            instance_id: id.clone(),
            instance_type: existing.instance_type,
            image_id: existing.image_id,
            state: MachineState::Running.as_str().into(),
            subnet_id,
            availability_zone_id: self.config.zone_id(&existing.zone),
            availability_zone: existing.zone,
            private_dns_name: Some(existing.node_name.clone()),
            security_group_ids: self
                .security_groups
                .iter()
                .take(1)
                .map(|group| group.group_id.clone())
                .collect(),
            tags: existing.tags,
            ..self.new_instance(existing.capacity_type, now)
        };
        let index = self.machines.push(Machine {
            instance,
            state: MachineState::Running,
            capacity_type: existing.capacity_type,
            price,
            node_name: Ok(existing.node_name),
            stopped_at: None,
            visible_at: now,
            template: None,
            address: None,
        });
        if let Some(reservation) = reservation {
            self.take_place(reservation, index);
        }
        id
    }

    /// What all new instances of a capacity type have in common.
    pub(crate) fn new_instance(&mut self, capacity_type: CapacityType, now: Timestamp) -> Instance {
        let is_spot = capacity_type == CapacityType::Spot;
        Instance {
            state: MachineState::Pending.as_str().into(),
            launch_time: now,
            vpc_id: Some(self.vpc_id.clone()),
            instance_lifecycle: is_spot.then(|| "spot".into()),
            spot_instance_request_id: is_spot.then(|| format!("sir-{:08x}", self.rng.u32(..))),
            ..Instance::default()
        }
    }

    /// Returns its index.
    pub(crate) fn start_machine(&mut self, machine: Machine, now: Timestamp) -> usize {
        let (index, delay) = (self.machines.push(machine), self.config.boot_delay);
        self.announce_state(index, now);
        self.machines.unreported.push((now, index, Step::Launch));
        self.machines
            .due
            .extend([(after(now, delay / 4), index, Step::Run), (after(now, delay), index, Step::Boot)]);
        index
    }

    /// Begins its termination.
    pub(crate) fn stop_machine(&mut self, index: usize, now: Timestamp) {
        if !matches!(self.machines.all[index].state, MachineState::ShuttingDown | MachineState::Terminated) {
            self.power_off(index, MachineState::ShuttingDown, Step::Terminate, now);
        }
    }

    /// Stops it without terminating it.
    pub(crate) fn halt_machine(&mut self, index: usize, now: Timestamp) {
        self.power_off(index, MachineState::Stopping, Step::Stop, now);
    }

    pub(crate) fn reclaim_machine(&mut self, index: usize, at: Timestamp) {
        self.machines.due.insert((at, index, Step::Reclaim));
    }

    fn power_off(&mut self, index: usize, state: MachineState, last_step: Step, now: Timestamp) {
        let machine = &mut self.machines.all[index];
        if machine.stopped_at.is_none() {
            machine.stopped_at = Some(now);
            self.machines.unreported.push((now, index, Step::ShutDown));
        }
        self.enter(index, state, now);
        self.machines.due.insert((after(now, self.config.shutdown_delay), index, last_step));
    }

    fn enter(&mut self, index: usize, state: MachineState, now: Timestamp) {
        let machine = &mut self.machines.all[index];
        machine.state = state;
        machine.instance.state = state.as_str().into();
        if state >= MachineState::Stopped {
            self.free_place(index);
        }
        self.announce_state(index, now);
    }

    /// Lets happen whatever is due by `now`.
    pub fn advance(&mut self, now: Timestamp) {
        self.expire_reservations(now);
        while let Some(&(at, index, step)) = self.machines.due.first().filter(|(at, ..)| *at <= now) {
            self.machines.due.pop_first();
            match (step, self.machines.all[index].state) {
                (Step::Run, MachineState::Pending) => self.enter(index, MachineState::Running, at),
                (Step::Boot, MachineState::Running) => self.machines.unreported.push((at, index, step)),
                (Step::Reclaim, _) => self.stop_machine(index, at),
                (Step::Stop, MachineState::Stopping) => self.enter(index, MachineState::Stopped, at),
                (Step::Terminate, _) => {
                    self.enter(index, MachineState::Terminated, at);
                    let machine = &mut self.machines.all[index];
                    if let Some((subnet, address)) = machine.address {
                        self.subnets[subnet].release_address(address);
                    }
                    // A terminated instance has lost its network interfaces, and all that describes them.
                    let instance = &mut machine.instance;
                    (instance.subnet_id, instance.vpc_id, instance.private_ip_address) = (None, None, None);
                    instance.private_dns_name = Some(String::new());
                    instance.security_group_ids.clear();
                    instance.network_interface_types.clear();
                    self.machines.unreported.push((at, index, step));
                }
                _ => {}
            }
        }
    }
}
