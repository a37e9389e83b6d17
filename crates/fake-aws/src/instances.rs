//! Describing and terminating instances.

use jiff::Timestamp;
use kerf_aws::calls::{
    AwsError, AwsResult, DescribeInstances, Filter, Instance, InstanceStateChange, Page, TerminateInstances,
};
use kerf_aws::names::tag;

use crate::account::refusal;
use crate::filter::Fields;
use crate::paging::{Paging, forbid_size_with_ids};
use crate::{Account, Machine};

const MAX_IDS: usize = 1000;

const FIELDS: Fields<Machine> = Fields {
    named: &[
        ("instance-id", |machine, values| values.has(&machine.instance.instance_id)),
        ("instance-state-name", |machine, values| values.has(&machine.instance.state)),
        ("instance-type", |machine, values| values.has(&machine.instance.instance_type)),
        ("instance-lifecycle", |machine, values| values.has_any(&machine.instance.instance_lifecycle)),
        ("instance.group-id", |machine, values| values.has_any(&machine.instance.security_group_ids)),
        ("image-id", |machine, values| values.has(&machine.instance.image_id)),
        ("availability-zone", |machine, values| values.has(&machine.instance.availability_zone)),
        ("capacity-reservation-id", |machine, values| {
            values.has_any(&machine.instance.capacity_reservation_id)
        }),
        ("subnet-id", |machine, values| values.has_any(&machine.instance.subnet_id)),
        ("vpc-id", |machine, values| values.has_any(&machine.instance.vpc_id)),
        ("private-dns-name", |machine, values| values.has_any(&machine.instance.private_dns_name)),
        ("private-ip-address", |machine, values| values.has_any(&machine.instance.private_ip_address)),
        ("iam-instance-profile.arn", |machine, values| {
            values.has_any(&machine.instance.iam_instance_profile_arn)
        }),
    ],
    tags: Some(|machine| &machine.instance.tags),
};

impl Account {
    /// Terminates all of the instances, or none.
    pub fn terminate_instances(
        &mut self,
        request: &TerminateInstances,
        now: Timestamp,
    ) -> AwsResult<Vec<InstanceStateChange>> {
        self.advance(now);
        if request.instance_ids.is_empty() {
            return Err(refusal("InvalidParameterCombination", "No instances specified"));
        }
        let indexes = self.instance_indexes(&request.instance_ids, now)?;
        if let Some(id) = request.instance_ids.iter().find(|id| self.protected_instances.contains(*id)) {
            let message = format!(
                "The instance '{id}' may not be terminated. Modify its 'disableApiTermination' instance attribute \
                 and try again."
            );
            return Err(refusal("OperationNotPermitted", message));
        }
        let terminate = |index: usize| {
            let previous_state = self.machines.all[index].instance.state.clone();
            self.stop_machine(index, now);
            let Instance { instance_id, state, .. } = &self.machines.all[index].instance;
            InstanceStateChange {
                instance_id: instance_id.clone(),
                previous_state,
                current_state: state.clone(),
            }
        };
        Ok(indexes.into_iter().map(terminate).collect())
    }

    pub fn describe_instances(
        &mut self,
        request: &DescribeInstances,
        now: Timestamp,
    ) -> AwsResult<Page<Instance>> {
        self.advance(now);
        let matches = FIELDS.matcher(&request.filters)?;
        forbid_size_with_ids("instancesSet", &request.instance_ids, request.max_results)?;
        let by_claim = format!("tag:{}", tag::NODE_CLAIM);
        let mut candidates: Vec<usize> = if !request.instance_ids.is_empty() {
            self.instance_indexes(&request.instance_ids, now)?
        } else if let Some(ids) = exact_values(&request.filters, "instance-id") {
            ids.iter().filter_map(|id| self.machines.visible_index(id, now)).collect()
        } else if let Some(names) = exact_values(&request.filters, &by_claim) {
            self.machines.ever_of_claims(names)
        } else {
            self.machines.prune(now);
            self.machines.recent.iter().copied().collect()
        };
        candidates.sort_unstable();
        candidates.dedup();
        let found = candidates.into_iter().map(|index| (index, &self.machines.all[index]));
        let found =
            found.filter(|(index, machine)| matches(machine) && self.machines.is_visible(*index, now));
        let token = request.next_token.as_deref();
        Paging::ec2("instances").page(found, request.max_results, token, |machine| machine.instance.clone())
    }

    pub(crate) fn instance_indexes(&self, ids: &[String], now: Timestamp) -> AwsResult<Vec<usize>> {
        if ids.len() > MAX_IDS {
            return Err(refusal(
                "InvalidParameterValue",
                format!("At most {MAX_IDS} instance IDs may be given"),
            ));
        }
        let (mut found, mut missing) = (Vec::new(), Vec::new());
        for id in ids {
            match self.machines.visible_index(id, now) {
                Some(index) => found.push(index),
                None if is_well_formed(id) => missing.push(id.as_str()),
                None => return Err(refusal("InvalidInstanceID.Malformed", format!("Invalid id: \"{id}\""))),
            }
        }
        if missing.is_empty() { Ok(found) } else { Err(instance_not_found(&missing)) }
    }
}

/// Those of a filter of this name that has no wildcards.
fn exact_values<'a>(filters: &'a [Filter], name: &str) -> Option<&'a [String]> {
    let named = filters.iter().filter(|filter| filter.name == name);
    named
        .map(|filter| filter.values.as_slice())
        .find(|values| !values.iter().any(|value| value.contains(['*', '?', '\\'])))
}

fn is_well_formed(id: &str) -> bool {
    id.strip_prefix("i-")
        .is_some_and(|hex| (1..=17).contains(&hex.len()) && hex.chars().all(|c| c.is_ascii_hexdigit()))
}

pub fn instance_not_found(ids: &[&str]) -> AwsError {
    let message = match ids {
        [id] => format!("The instance ID '{id}' does not exist"),
        _ => format!("The instance IDs '{}' do not exist", ids.join(", ")),
    };
    refusal("InvalidInstanceID.NotFound", message)
}
