//! Passes what the account's machines do on to the cluster, and holds kerf to its promises about them.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kerf_api::Kind;
use kerf_api::names::annotation::NODE_CLASS_HASH;
use kerf_aws::ProviderId;
use kerf_aws::names::tag;
use kerf_fake_aws::{Interruption, MachineEvent, MachineState};
use kerf_model::{Price, SmolStr, label, resource};

use super::World;
use crate::cluster::{Cluster, Key};
use crate::scenario::NodeSize;
use crate::snapshot::RealSizes;
use crate::text::{Tone, counted};

#[derive(Default)]
pub(super) struct Machines {
    /// How many of the next launches will never join.
    pub to_doom: u32,
    doomed: BTreeSet<String>,
    /// How many of the next Nodes will never be Ready.
    pub to_stall: u32,
    /// By instance type.
    pub sizes: BTreeMap<String, NodeSize>,
    pub real_sizes: RealSizes,
    /// By instance: the Node that its kubelet registers.
    kubelets: BTreeMap<String, Node>,
    /// The instances that a step terminated, rather than kerf.
    pub sabotaged: BTreeSet<String>,
    /// By name, which a later claim may draw again: the UID of the last claim to get an instance.
    claims_served: BTreeMap<SmolStr, Option<SmolStr>>,
    /// The claims that have outlived their instances, with those instances' prices.
    lingering: BTreeMap<SmolStr, Price>,
    /// The sum of those prices.
    lingering_price: Price,
    /// What they would have cost meanwhile.
    pub lingering_dollars: f64,
}

impl Machines {
    pub fn pass_time(&mut self, seconds: f64, cluster: &mut Cluster) {
        for claim in cluster.take_removed_claims() {
            if !cluster.has_claim(&claim)
                && let Some(price) = self.lingering.remove(&claim)
            {
                self.lingering_price = self.lingering_price - price;
            }
        }
        self.lingering_dollars += self.lingering_price.dollars_per_hour() * seconds / 3600.0;
    }

    /// Capacity stays as it is, unless it would be less than what is allocatable.
    fn resize(&mut self, node: &mut Node) {
        let instance_type = node.metadata.labels.as_ref().and_then(|labels| labels.get(label::INSTANCE_TYPE));
        let size =
            instance_type.and_then(|name| self.sizes.get_mut(name)).filter(|size| size.count != Some(0));
        let (Some(size), Some(status)) = (size, &mut node.status) else { return };
        size.count = size.count.map(|count| count - 1);
        for (name, amount) in size.allocatable.iter() {
            let quantity = Quantity(resource::quantity(name, amount).to_string());
            let capacity = status.capacity.get_or_insert_default();
            let usual = capacity.get(name).and_then(|usual| usual.0.parse().ok());
            if usual.is_none_or(|usual| resource::amount(name, usual) < amount) {
                capacity.insert(name.into(), quantity.clone());
            }
            status.allocatable.get_or_insert_default().insert(name.into(), quantity);
        }
    }
}

/// What the events of one machine need to know of it.
struct Facts {
    name: SmolStr,
    node: Option<SmolStr>,
    offer: String,
    price: Price,
}

impl World {
    pub(super) fn poll_machines(&mut self) {
        let events = self.cloud.account().poll_machines(self.now);
        for event in events {
            match event {
                MachineEvent::Launched { instance_id } => self.launched(instance_id),
                MachineEvent::Booted { instance_id, node } => {
                    let name = self.facts(&instance_id).name;
                    let joined = match node {
                        _ if self.machines.doomed.contains(&instance_id) => {
                            Err("as the scenario asks".to_owned())
                        }
                        Ok(node) => self.boot(&instance_id, &name, Node::clone(&node)),
                        Err(error) => Err(error.to_string()),
                    };
                    if let Err(why) = joined {
                        self.timeline.note(
                            Tone::Bad,
                            "stuck",
                            format!("{name} does not join the cluster: {why}"),
                        );
                    }
                }
                MachineEvent::ShuttingDown { instance_id } => self.shutting_down(&instance_id),
                MachineEvent::Terminated { instance_id } => {
                    if let Some(node) = self.facts(&instance_id).node {
                        self.cluster.forget_machine(&node);
                    }
                }
            }
        }
    }

    fn boot(&mut self, instance_id: &str, name: &str, mut node: Node) -> Result<(), String> {
        self.copy_real_size(name, &mut node);
        self.machines.resize(&mut node);
        self.cluster.boot(&node)?;
        if self.machines.to_stall > 0 {
            self.machines.to_stall -= 1;
            self.cluster.stall(node.metadata.name.as_deref().unwrap_or_default());
            self.timeline.note(Tone::Bad, "stuck", format!("{name} will never be Ready"));
        }
        self.machines.kubelets.insert(instance_id.to_owned(), node);
        Ok(())
    }

    /// A new Node is as large as a snapshot's Nodes of its class and type, from which kerf has learned.
    fn copy_real_size(&self, claim: &str, node: &mut Node) {
        let claim = self.cluster.json(&Key {
            kind: Kind::NodeClaim.as_str().into(),
            name: claim.into(),
            ..Key::default()
        });
        let (annotations, labels) = (&claim["metadata"]["annotations"], &claim["metadata"]["labels"]);
        let key = annotations[NODE_CLASS_HASH].as_str().zip(labels[label::INSTANCE_TYPE].as_str());
        let size = key.and_then(|(hash, name)| self.machines.real_sizes.get(&(hash.into(), name.into())));
        let (Some((capacity, allocatable)), Some(status)) = (size, &mut node.status) else { return };
        for (list, real) in [(&mut status.capacity, capacity), (&mut status.allocatable, allocatable)] {
            let amounts = real.quantities().map(|(name, amount)| (name.into(), Quantity(amount.to_string())));
            list.get_or_insert_default().extend(amounts);
        }
    }

    pub(super) fn restart_kubelet(&mut self, claim: &Key) -> Result<(), String> {
        let json = self.cluster.json(claim);
        let provider_id = json["status"]["providerID"].as_str().and_then(ProviderId::parse);
        let node = provider_id.and_then(|id| self.machines.kubelets.get(id.instance));
        let node =
            node.ok_or_else(|| format!("{claim} has no running machine that booted in this simulation"))?;
        let key = Key {
            kind: "Node".into(),
            name: node.metadata.name.clone().unwrap_or_default().into(),
            ..Key::default()
        };
        if self.cluster.json(&key).is_null() { self.cluster.boot(node) } else { Ok(()) }
    }

    pub(super) fn interrupt(&mut self, key: &Key, interruption: Interruption) -> Result<(), String> {
        let (object, mut account) = (self.cluster.json(key), self.cloud.account());
        let provider_id = object["spec"]["providerID"].as_str().or(object["status"]["providerID"].as_str());
        // A claim may have an instance before it shows one.
        let tagged = || {
            let mut instances = account.machines().iter().map(|machine| &machine.instance);
            let own = instances
                .find(|instance| instance.tags.get(tag::NODE_CLAIM).is_some_and(|name| *name == key.name));
            Some(own?.instance_id.clone())
        };
        let id = provider_id.and_then(ProviderId::parse).map(|id| id.instance.to_owned()).or_else(tagged);
        let id = id.ok_or_else(|| format!("{key} has no instance yet"))?;
        account.interrupt(&id, interruption, self.now).map_err(|error| format!("{key}: {error}"))?;
        if matches!(
            interruption,
            Interruption::Spot | Interruption::Reservation | Interruption::Stop | Interruption::Terminate
        ) {
            self.machines.sabotaged.insert(id);
        }
        Ok(())
    }

    fn launched(&mut self, instance_id: String) {
        let Facts { name, offer, .. } = self.facts(&instance_id);
        self.totals.launches += 1;
        self.last_action = self.now;
        self.timeline.note(Tone::Good, "launch", format!("{name}: {offer}"));
        let uid = self.cluster.claim_uid(&name);
        let earlier = self.machines.claims_served.insert(name.clone(), uid.clone());
        if earlier.is_some_and(|earlier| uid.is_none() || uid == earlier) {
            self.timeline.fail(format!("claim {name} got a second instance"));
        }
        if self.machines.to_doom > 0 {
            self.machines.to_doom -= 1;
            self.machines.doomed.insert(instance_id);
        }
    }

    fn shutting_down(&mut self, instance_id: &str) {
        let Facts { name, node, price, .. } = self.facts(instance_id);
        if self.cluster.has_claim(&name) {
            *self.machines.lingering.entry(name.clone()).or_default() += price;
            self.machines.lingering_price += price;
        }
        self.machines.kubelets.remove(instance_id);
        let undrained = node.map_or(0, |node| self.cluster.shut_down(&node));
        self.totals.terminations += 1;
        self.last_action = self.now;
        self.timeline.note(Tone::Notice, "terminate", name.to_string());
        if self.machines.sabotaged.contains(instance_id) {
            return self.note_upset();
        }
        self.audit_termination(&name);
        if undrained > 0 {
            self.timeline.fail(format!("{name} was terminated under {}", counted(undrained, "running pod")));
        }
    }

    fn facts(&self, instance_id: &str) -> Facts {
        let account = self.cloud.account();
        let Some(machine) = account.machine(instance_id) else {
            return Facts { name: instance_id.into(), node: None, offer: String::new(), price: Price::ZERO };
        };
        let (instance, node) = (&machine.instance, machine.node_name.as_deref().ok());
        Facts {
            name: instance
                .tags
                .get(tag::NODE_CLAIM)
                .map(String::as_str)
                .or(node)
                .unwrap_or(instance_id)
                .into(),
            node: node.map(SmolStr::new),
            offer: format!(
                "{} in {}, {}, {}",
                instance.instance_type, instance.availability_zone, machine.capacity_type, machine.price
            ),
            price: machine.price,
        }
    }

    /// The price of each instance that is being billed, by provider ID.
    pub(super) fn billed(&self) -> BTreeMap<String, Price> {
        let account = self.cloud.account();
        let billed = account.machines().iter().filter(|machine| machine.state < MachineState::ShuttingDown);
        billed.map(|machine| (machine.provider_id(), machine.price)).collect()
    }

    pub(super) fn cost_dollars(&self) -> f64 {
        let account = self.cloud.account();
        let cost = account.machines().iter().fold(0.0, |sum, machine| sum + machine.cost_dollars(self.now));
        (cost * 1e6).round() / 1e6
    }
}
