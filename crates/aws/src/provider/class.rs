//! Resolving an EC2NodeClass into its status and instance types, and releasing it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use kerf_api::ConditionStatus::{False, True};
use kerf_api::names::{annotation, condition};
use kerf_api::{
    Ami, AmiSelectorTerm, Ec2NodeClass, Ec2NodeClassStatus, SecurityGroup, SecurityGroupSelectorTerm, Subnet,
    SubnetSelectorTerm,
};
use kerf_engine::{CloudError, ResolvedClass, Sizes};
use kerf_model::{InstanceTypes, Labels, label as core};

use super::memo::{Memo, Remembered, every};
use super::resolution::Resolution;
use super::supply::SupplyMemory;
use super::validation::Verdict;
use super::{Provider, lock};
use crate::blueprint::Blueprint;
use crate::calls::AwsApi;
use crate::names::label;
use crate::{aliases, standard};

const MINUTE: SignedDuration = SignedDuration::from_mins(1);
const PROFILE_INTERVAL: SignedDuration = SignedDuration::from_mins(15);
const VALIDATION_INTERVAL: SignedDuration = SignedDuration::from_mins(30);
/// The usual cause of no verdict is a new instance profile, which EC2 sees within seconds.
const VALIDATION_RETRY: SignedDuration = SignedDuration::from_secs(5);
/// How many retries come that soon. Later ones wait twice as long each, up to a minute.
const QUICK_RETRIES: u32 = 4;
/// A class that is not asked about for this long was deleted without being released.
const MEMORY_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Default)]
pub(super) struct ClassMemory {
    last_used: Mutex<Timestamp>,
    subnets: Memo<Vec<SubnetSelectorTerm>, Vec<Subnet>>,
    security_groups: Memo<Vec<SecurityGroupSelectorTerm>, Vec<SecurityGroup>>,
    /// Also keyed by the Kubernetes version.
    amis: Memo<(Vec<AmiSelectorTerm>, String), Vec<Ami>>,
    /// Keyed by `role` and `instanceProfile`.
    profile: Memo<[Option<String>; 2], String>,
    /// Whether the class has a role, and the profile in its status.
    identity: Mutex<(bool, Option<String>)>,
    pub supply: SupplyMemory,
    verdict: Memo<Ec2NodeClass, Verdict>,
    /// How many validations in a row have given no verdict.
    inconclusive: Mutex<u32>,
    /// The types last given to the engine. A launch may have built others since, from an older status.
    answered: Mutex<Arc<InstanceTypes>>,
}

/// Dry runs draw on the account's buckets outside the engine's pacing, and the cause may be a lasting one.
fn validation_retry(failures: u32) -> SignedDuration {
    let doublings = failures.saturating_sub(QUICK_RETRIES).min(8);
    (VALIDATION_RETRY * 2_i32.pow(doublings)).min(MINUTE)
}

/// All that a verdict depends on. Annotations count, so that a user can ask for a new one.
fn validated_part(class: &Ec2NodeClass, status: &Ec2NodeClassStatus) -> Ec2NodeClass {
    let mut annotations = class.metadata.annotations.clone().unwrap_or_default();
    annotations.retain(|key, _| !key.starts_with(annotation::NODE_CLASS_HASH) && key != Sizes::ANNOTATION);
    let mut part = Ec2NodeClass { spec: class.spec.clone(), status: status.clone(), ..Default::default() };
    part.metadata.annotations = Some(annotations);
    part.status.conditions = Default::default();
    part.status.capacity_reservations.clear();
    part.status.subnets.sort_by(|a, b| a.id.cmp(&b.id));
    part
}

impl<A: AwsApi> Provider<A> {
    /// Has the next resolution look for the class's profile, and make it again if someone has deleted it.
    pub(super) fn doubt_profile(&self, class: &Ec2NodeClass, now: Timestamp) {
        self.memory_of(class, now).profile.forget();
    }

    pub(super) async fn resolve_class(&self, class: &Ec2NodeClass, now: Timestamp) -> ResolvedClass {
        let memory = self.memory_of(class, now);
        let mut resolution = Resolution::new(class, MINUTE, now);
        let blueprint = Blueprint::of(class, &self.settings);
        // Both steps create things, which would outlive a class that has just been released.
        let is_in_use = class.deleted().is_none();
        if is_in_use {
            self.look_up(class, &memory, &mut resolution).await;
            self.look_up_supply(class, &mut resolution).await;
        }
        let types = self.instance_types(class, &resolution.status, blueprint.as_ref().ok(), now);
        if is_in_use {
            self.note_verdict(class, &blueprint, &types, &memory, &mut resolution).await;
        }

        *lock(&memory.identity) = (class.spec.role.is_some(), resolution.status.instance_profile.clone());
        resolution.findings.knows_types = !types.types.is_empty();
        resolution.take_complaints(self.api.complaints(now));

        let Resolution { mut status, errors, findings, refresh_at, .. } = resolution;
        status.conditions.derive_ready(
            Ec2NodeClass::READY_PREREQUISITES,
            class.generation(),
            class.created(),
            now,
        );
        let refresh_at = lock(&self.blocks).next_end(now).map_or(refresh_at, |end| end.min(refresh_at));
        let mut answered = lock(&memory.answered);
        if *answered != types {
            *answered = types;
        }
        ResolvedClass {
            standard: standard::of(&status, findings),
            shifted_zones: self.shifted_zones(&status, now),
            status,
            annotations: self.hash_annotations(class),
            instance_types: answered.clone(),
            errors,
            refresh_after: refresh_at.duration_since(now),
        }
    }

    async fn look_up(&self, class: &Ec2NodeClass, memory: &ClassMemory, resolution: &mut Resolution) {
        let (spec, now, version) = (&class.spec, resolution.now, self.kubernetes_version());
        let (subnet_terms, group_terms) = (&spec.subnet_selector_terms, &spec.security_group_selector_terms);
        let subnet_lifetime = every(self.settings.subnet_refresh_interval);
        let subnets =
            memory.subnets.get(subnet_terms.clone(), now, subnet_lifetime, self.find_subnets(subnet_terms));
        let groups = memory.security_groups.get(
            group_terms.clone(),
            now,
            every(MINUTE),
            self.find_security_groups(group_terms),
        );
        let obstacle = class.alias().and_then(|alias| aliases::obstacle(alias.family, &version));
        let amis = async {
            let (key, lifetime) = (
                (spec.ami_selector_terms.clone(), version.clone()),
                every(self.settings.ami_refresh_interval),
            );
            match obstacle {
                Some(_) => None,
                None => Some(memory.amis.get(key, now, lifetime, self.find_amis(class, &version, now)).await),
            }
        };
        let profile_key = [spec.role.clone(), spec.instance_profile.clone()];
        let profile =
            memory.profile.get(profile_key, now, every(PROFILE_INTERVAL), self.ensure_profile(class));
        let (subnets, groups, amis, profile) = futures::join!(subnets, groups, amis, profile);

        // The images stay in the status, so that no node drifts towards nothing.
        if let Some(message) = &obstacle {
            resolution.set(condition::AMIS_READY, False, "UnsupportedAlias", message);
        }
        if let Some(amis) = amis.and_then(|amis| {
            resolution.take_list(condition::AMIS_READY, amis, "AMINotFound", "amiSelectorTerms")
        }) {
            resolution.status.amis = amis;
        }
        if let Some(subnets) =
            resolution.take_list(condition::SUBNETS_READY, subnets, "SubnetsNotFound", "subnetSelectorTerms")
            // They come in Karpenter's order, by free addresses, which alone is not worth a write.
            && !is_same_set(&subnets, &resolution.status.subnets)
        {
            resolution.status.subnets = subnets;
        }
        let (reason, field) = ("SecurityGroupsNotFound", "securityGroupSelectorTerms");
        if let Some(groups) = resolution.take_list(condition::SECURITY_GROUPS_READY, groups, reason, field) {
            resolution.status.security_groups = groups;
        }
        if let Some(profile) = resolution.take(condition::INSTANCE_PROFILE_READY, profile) {
            resolution.status.instance_profile = Some(profile);
            resolution.set(condition::INSTANCE_PROFILE_READY, True, "", "");
        }
    }

    async fn note_verdict(
        &self,
        class: &Ec2NodeClass,
        blueprint: &Result<Blueprint, CloudError>,
        types: &InstanceTypes,
        memory: &ClassMemory,
        resolution: &mut Resolution,
    ) {
        let now = resolution.now;
        resolution.errors.extend(blueprint.iter().filter_map(|blueprint| blueprint.bootstrap.warning(class)));
        let verdict = match blueprint {
            Err(error) => Some(Verdict::Invalid(error.clone())),
            Ok(blueprint) if resolution.dependencies_are_ready() => {
                let key = validated_part(class, &resolution.status);
                let is_retry = memory.verdict.has_failed(&key);
                let lifetime = |result: &Result<Verdict, CloudError>| match result {
                    Ok(Verdict::Valid) => VALIDATION_INTERVAL,
                    // Somebody may be mending the policy just now.
                    Ok(Verdict::Invalid(_)) => MINUTE,
                    Err(_) => {
                        let mut failures = lock(&memory.inconclusive);
                        *failures = if is_retry { failures.saturating_add(1) } else { 1 };
                        validation_retry(*failures)
                    }
                };
                let validation = self.validate(class, &resolution.status, blueprint, types, now);
                let verdict = memory.verdict.get(key, now, lifetime, validation).await;
                resolution.take(condition::VALIDATION_SUCCEEDED, verdict)
            }
            Ok(_) => None,
        };
        match verdict {
            Some(Verdict::Valid) => resolution.set(condition::VALIDATION_SUCCEEDED, True, "", ""),
            Some(Verdict::Invalid(error)) => {
                resolution.set(condition::VALIDATION_SUCCEEDED, False, &error.reason, &error.message)
            }
            None => {}
        }
    }

    async fn look_up_supply(&self, class: &Ec2NodeClass, resolution: &mut Resolution) {
        let now = resolution.now;
        let (reservations, group, shifts) = futures::join!(
            self.refresh_reservations(class, now),
            self.refresh_group(class, now),
            self.refresh_shifts(now)
        );
        match reservations {
            Some(lookup) => resolution.take_reservations(lookup),
            None => {
                resolution.status.conditions.remove(condition::CAPACITY_RESERVATIONS_READY);
                resolution.status.capacity_reservations.clear();
                resolution.findings.reservation_ids = Some(BTreeSet::new());
            }
        }
        resolution.take_group(group);
        if let Some(Remembered { result, until }) = shifts {
            resolution.refresh_at = resolution.refresh_at.min(until);
            resolution.errors.extend(result.err());
        }
    }

    fn shifted_zones(&self, status: &Ec2NodeClassStatus, now: Timestamp) -> BTreeSet<Labels> {
        let shifted = lock(&self.shifts).zone_ids(now);
        let labels = |subnet: &Subnet| {
            let id = shifted.get(subnet.zone_id.as_ref()?)?;
            Some(core::from_pairs([(core::ZONE, &subnet.zone), (label::ZONE_ID, id)]))
        };
        status.subnets.iter().filter_map(labels).collect()
    }

    pub(super) fn hash_annotations(&self, class: &Ec2NodeClass) -> BTreeMap<String, String> {
        BTreeMap::from([
            (annotation::NODE_CLASS_HASH.into(), class.hash(&self.settings.cluster_ca_bundle)),
            (annotation::NODE_CLASS_HASH_VERSION.into(), Ec2NodeClass::HASH_VERSION.into()),
        ])
    }

    pub(super) async fn release_class(&self, class: &Ec2NodeClass) -> Result<(), CloudError> {
        lock(&self.classes).remove(&memory_key(class));
        let (profiles, templates) =
            futures::join!(self.delete_profiles(class), self.delete_class_templates(class));
        profiles.and(templates)
    }

    pub(super) fn memory_of(&self, class: &Ec2NodeClass, now: Timestamp) -> Arc<ClassMemory> {
        let memory = lock(&self.classes).entry(memory_key(class)).or_default().clone();
        *lock(&memory.last_used) = now;
        memory
    }

    pub(super) fn has_resolved(&self, class: &Ec2NodeClass) -> bool {
        lock(&self.classes)
            .get(&memory_key(class))
            .is_some_and(|memory| !lock(&memory.answered).types.is_empty())
    }

    pub(super) fn some_class_has_a_role(&self) -> bool {
        lock(&self.classes).values().any(|memory| lock(&memory.identity).0)
    }

    pub(super) fn profiles_of_classes(&self) -> BTreeSet<String> {
        lock(&self.classes).values().filter_map(|memory| lock(&memory.identity).1.clone()).collect()
    }

    pub(super) fn forget_idle_classes(&self, now: Timestamp) {
        lock(&self.classes)
            .retain(|_, memory| now.duration_since(*lock(&memory.last_used)) < MEMORY_LIFETIME);
    }
}

/// `found` has no subnet twice.
fn is_same_set(found: &[Subnet], listed: &[Subnet]) -> bool {
    found.len() == listed.len() && found.iter().all(|subnet| listed.contains(subnet))
}

fn memory_key(class: &Ec2NodeClass) -> String {
    format!("{}/{}", class.name(), class.uid())
}
