//! What a class's nodes are held to: Karpenter's drift reasons and repair policies for AWS.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use kerf_api::ConditionStatus::{self, False, Unknown};
use kerf_api::Ec2NodeClassStatus;
use kerf_api::names::condition::{AMIS_READY, SECURITY_GROUPS_READY, SUBNETS_READY};
use kerf_api::names::drift;
use kerf_engine::{DriftRule, DriftTest, RepairPolicy, Standard};
use kerf_model::SmolStr;

use crate::amis;
use crate::calls::Instance;
use crate::names::label;

const NO_RESERVATION: SmolStr = SmolStr::new_static("none");

const fn tolerate(condition: &'static str, status: ConditionStatus, minutes: i64) -> RepairPolicy {
    RepairPolicy { condition, status, tolerated: SignedDuration::from_mins(minutes) }
}

/// All but `Ready` are reported by EKS's node monitoring agent.
const REPAIR_POLICIES: &[RepairPolicy] = &[
    tolerate("Ready", False, 30),
    tolerate("Ready", Unknown, 30),
    tolerate("AcceleratedHardwareReady", False, 10),
    tolerate("StorageReady", False, 30),
    tolerate("NetworkingReady", False, 30),
    tolerate("KernelReady", False, 30),
    tolerate("ContainerRuntimeReady", False, 30),
];

/// What AWS has just said of a class. The rest of its status is left over from before a lookup failed,
/// and no node is judged by that.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    /// The condition of each list in the status that AWS has given in full, and that is not empty.
    pub lists: BTreeSet<&'static str>,
    /// With those that are past their end, which EC2 may take an hour to act on.
    pub reservation_ids: Option<BTreeSet<SmolStr>>,
    /// The inner one is absent for a class without a group.
    pub group_id: Option<Option<SmolStr>>,
    pub knows_types: bool,
}

pub(crate) fn of(status: &Ec2NodeClassStatus, findings: Findings) -> Standard {
    let Findings { lists: found, reservation_ids, group_id, knows_types } = findings;
    let rule = |reason, list, test| DriftRule { reason, test: found.contains(list).then_some(test) };
    let reservations =
        reservation_ids.map(|ids| DriftTest::Trait(ids.into_iter().chain([NO_RESERVATION]).collect()));
    let groups = as_one(status.security_groups.iter().map(|group| &group.id));
    let subnets = status.subnets.iter().map(|subnet| subnet.id.as_str().into());
    Standard {
        images: amis::images(&status.amis),
        lists_every_offering: knows_types && found.contains(SUBNETS_READY),
        drift_rules: vec![
            DriftRule { reason: drift::NODE_CLASS, test: Some(DriftTest::Hash) },
            rule(drift::AMI, AMIS_READY, DriftTest::Image),
            rule(drift::SECURITY_GROUP, SECURITY_GROUPS_READY, DriftTest::Trait([groups].into())),
            rule(drift::SUBNET, SUBNETS_READY, DriftTest::Trait(subnets.collect())),
            DriftRule { reason: drift::RESERVATION, test: reservations },
            DriftRule {
                reason: drift::PLACEMENT_GROUP,
                test: group_id.map(|id| DriftTest::Label(label::PLACEMENT_GROUP_ID, id)),
            },
        ],
        repair_policies: REPAIR_POLICIES,
    }
}

/// EC2 shows no network for an instance that is shutting down.
pub(crate) fn traits(instance: &Instance, reservation_id: Option<&str>) -> Vec<(&'static str, SmolStr)> {
    let all = [
        (drift::SECURITY_GROUP, as_one(&instance.security_group_ids)),
        (drift::SUBNET, instance.subnet_id.as_deref().unwrap_or_default().into()),
        (drift::RESERVATION, reservation_id.map_or(NO_RESERVATION, Into::into)),
    ];
    all.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

/// The same text for the same set.
fn as_one<'a>(ids: impl IntoIterator<Item = &'a String>) -> SmolStr {
    let ids: BTreeSet<_> = ids.into_iter().map(String::as_str).collect();
    Vec::from_iter(ids).join(",").into()
}
