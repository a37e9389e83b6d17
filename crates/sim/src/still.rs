//! Manifests as one moment of a cluster, for a plan: every missing pod exists, and nothing has moved.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use kerf_api::{Ec2NodeClass, Kind, Meta, Object};
use kerf_engine::{CloudAnswer, CloudRequest, ResolvedClass, WatchEvent};
use kerf_model::{InstanceTypes, SmolStr};

use crate::cloud::Cloud;
use crate::cluster::{Cluster, Happening};
use crate::{InputError, Manifest, Options, Premises, assume, inherit, withhold_user_data};

#[derive(Clone, Debug, Default)]
pub struct Still {
    pub objects: Vec<Object>,
    /// Objects that exist and could not be read, which hold the nodes that they may concern.
    pub unreadable: Vec<(Kind, Meta)>,
    /// What each node class that is ready can launch.
    pub instance_types: BTreeMap<SmolStr, Arc<InstanceTypes>>,
    /// What was left out, why a class is not ready, and what is amiss with one that is.
    pub warnings: Vec<String>,
    pub premises: Premises,
}

impl Still {
    /// With a snapshot among the options, the manifests are changes to that. Without any, the result is just
    /// what was read from the live cluster.
    pub fn of(mut manifests: Vec<Manifest>, options: &Options, now: Timestamp) -> Result<Self, InputError> {
        crate::check_start(now)?;
        let mut still = Self { premises: Premises::new(options), ..Self::default() };
        let snapshot = options.snapshot.as_deref();
        if let Some(snapshot) = snapshot {
            still.instance_types.clone_from(&snapshot.instance_types);
            still.warnings.clone_from(&snapshot.warnings);
            still.unreadable.clone_from(&snapshot.unreadable);
            if manifests.is_empty() {
                return Ok(Self { objects: snapshot.contents.objects.clone(), ..still });
            }
            manifests.iter_mut().for_each(|manifest| withhold_user_data(&mut manifest.json));
        }
        let existing = snapshot.map_or(&[][..], |snapshot| &snapshot.contents.manifests);
        manifests.extend(assume::missing(existing.iter().chain(&manifests), &mut still.premises));
        let classes = manifests.iter().filter(|manifest| manifest.is(Kind::Ec2NodeClass));
        let classes: BTreeSet<SmolStr> = classes.map(|class| class.name().into()).collect();

        let cloud = Cloud::new(options, now);
        let mut cluster = Cluster::frozen(now).in_zones(cloud.zones());
        // A Node or claim that the snapshot has is being edited, and lacks nothing.
        let known: BTreeSet<_> = existing.iter().map(|old| (old.kind(), old.name())).collect();
        let is_known = |it: &Manifest| known.contains(&(it.kind(), it.name()));
        let (edits, new) = manifests.into_iter().partition(|it| !it.is(Kind::Pod) && is_known(it));
        cluster.load(
            &[existing.to_vec(), inherit::complete(new, &cloud, now)?, edits].concat(),
            &mut still.premises,
        )?;
        for happening in cluster.take_happenings() {
            if let Happening::CannotCreate { workload, why } = happening {
                return Err(InputError::new(&workload, why));
            }
        }
        still.objects = Kind::ALL.into_iter().flat_map(|kind| cluster.objects(kind)).collect();
        if classes.is_empty() {
            return Ok(still);
        }

        let provider =
            cloud.provider(false).map_err(|error| InputError::new(&still.premises.prices, error))?;
        for object in cluster.objects(Kind::Ec2NodeClass) {
            if let Object::Ec2NodeClass(class) = object
                && classes.contains(class.name())
                && let Ok(CloudAnswer::Class(resolved)) =
                    cloud.serve(&provider, CloudRequest::ResolveClass(class.clone()))
            {
                still.instance_types.remove(class.name());
                still.add_class(class.name(), *resolved);
            }
        }
        Ok(still)
    }

    /// The objects, as watches would bring them.
    pub fn take_news(&mut self) -> impl Iterator<Item = WatchEvent> + use<> {
        let unreadable = std::mem::take(&mut self.unreadable).into_iter();
        let unreadable =
            unreadable.map(|(kind, meta)| WatchEvent::Malformed { kind, meta, error: String::new() });
        std::mem::take(&mut self.objects).into_iter().map(WatchEvent::Applied).chain(unreadable)
    }

    /// Takes a class's instance types if it is ready, and warns if it is not or a lookup failed.
    pub fn add_class(&mut self, name: &str, resolved: ResolvedClass) {
        let conditions = &resolved.status.conditions;
        match Ec2NodeClass::READY_PREREQUISITES.iter().find(|type_| !conditions.is_true(type_)) {
            None => {
                self.instance_types.insert(name.into(), resolved.instance_types);
                self.warnings
                    .extend(resolved.errors.iter().map(|error| format!("EC2NodeClass {name}: {error}")));
            }
            Some(type_) => {
                let cause = conditions.get(type_).map_or(*type_, |condition| &condition.message);
                self.warnings.push(format!("EC2NodeClass {name} is not ready: {cause}"));
            }
        }
    }
}
