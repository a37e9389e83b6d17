//! Manifests as one moment of a cluster, for a plan: every missing pod exists, and nothing has moved.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kerf_api::{Ec2NodeClass, Kind, Object};
use kerf_engine::{CloudAnswer, CloudRequest, ResolvedClass};
use kerf_model::{InstanceTypes, SmolStr};

use crate::cloud::Cloud;
use crate::cluster::{Cluster, Happening};
use crate::{InputError, Manifest, Options, Premises, assume, inherit};

#[derive(Clone, Debug, Default)]
pub struct Still {
    pub objects: Vec<Object>,
    /// What each node class that is ready can launch.
    pub instance_types: BTreeMap<SmolStr, Arc<InstanceTypes>>,
    /// Why each of the other classes is not.
    pub warnings: Vec<String>,
    pub premises: Premises,
}

impl Still {
    pub fn of(mut manifests: Vec<Manifest>, options: &Options, now: Timestamp) -> Result<Self, InputError> {
        crate::check_start(now)?;
        let mut premises = Premises::new(&options.catalog, options.catalog_file.as_deref());
        manifests.extend(assume::missing(manifests.iter(), &mut premises));
        let (cloud, mut cluster) = (Cloud::new(options, now), Cluster::frozen(now));
        cluster.load(&inherit::complete(manifests, &cloud, now)?, &mut premises)?;
        for happening in cluster.take_happenings() {
            if let Happening::CannotCreate { workload, why } = happening {
                return Err(InputError::new(&workload, why));
            }
        }

        let objects = Kind::ALL.into_iter().flat_map(|kind| cluster.objects(kind)).collect();
        let provider = cloud.provider(false).map_err(|error| InputError::new(&premises.prices, error))?;
        let mut still = Self { objects, premises, ..Self::default() };
        for object in cluster.objects(Kind::Ec2NodeClass) {
            if let Object::Ec2NodeClass(class) = object
                && let Ok(CloudAnswer::Class(resolved)) =
                    cloud.serve(&provider, CloudRequest::ResolveClass(class.clone()))
            {
                still.add_class(class.name(), *resolved);
            }
        }
        Ok(still)
    }

    /// Takes a class's instance types if it is ready, and warns if not.
    pub fn add_class(&mut self, name: &str, resolved: ResolvedClass) {
        let conditions = &resolved.status.conditions;
        match Ec2NodeClass::READY_PREREQUISITES.iter().find(|type_| !conditions.is_true(type_)) {
            None => drop(self.instance_types.insert(name.into(), resolved.instance_types)),
            Some(type_) => {
                let cause = conditions.get(type_).map_or(*type_, |condition| &condition.message);
                self.warnings.push(format!("EC2NodeClass {name} is not ready: {cause}"));
            }
        }
    }
}
