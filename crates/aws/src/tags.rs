//! The tags that mark what belongs to a cluster. Karpenter's IAM policy refuses to create anything
//! without them, and to touch anything that lacks them.

use kerf_api::Ec2NodeClass;
use kerf_api::names::RESERVED_TAGS;

use crate::calls::{Filter, TagSpecification, Tags};
use crate::names::tag;

fn class_tags(cluster_name: &str, class: &Ec2NodeClass) -> Tags {
    let mut tags = class.spec.tags.clone().unwrap_or_default();
    tags.insert(format!("{}{cluster_name}", tag::CLUSTER_PREFIX), "owned".into());
    tags.insert(tag::CLUSTER_NAME.into(), cluster_name.into());
    tags.insert(tag::NODE_CLASS.into(), class.name().into());
    tags
}

/// `node_pool` is empty for a dry run and for a claim that has none.
pub fn launch_tags(cluster_name: &str, class: &Ec2NodeClass, node_pool: &str) -> Tags {
    let mut tags = class_tags(cluster_name, class);
    tags.insert(tag::NODE_POOL.into(), node_pool.into());
    tags
}

/// What an instance gets beside the tags of its launch.
pub fn claim_tags(claim_name: &str, class_hash: &str) -> Tags {
    [(tag::NODE_CLAIM.into(), claim_name.into()), (tag::NODE_CLASS_HASH.into(), class_hash.into())].into()
}

pub fn profile_tags(cluster_name: &str, region: &str, class: &Ec2NodeClass) -> Tags {
    let mut tags = class_tags(cluster_name, class);
    tags.insert(tag::REGION.into(), region.into());
    tags
}

pub(crate) fn specification(resource_type: &str, tags: &Tags) -> TagSpecification {
    TagSpecification { resource_type: resource_type.into(), tags: tags.clone() }
}

pub(crate) fn filter(key: &str, value: &str) -> Filter {
    Filter::new(format!("tag:{key}"), [value])
}

/// Whether users must leave this key to kerf.
pub(crate) fn is_restricted(key: &str) -> bool {
    key.starts_with(tag::CLUSTER_PREFIX) || RESERVED_TAGS.contains(&key)
}

/// Whether these are the tags of something that kerf or Karpenter launched for this cluster.
pub(crate) fn is_launched_for(cluster_name: &str, tags: &Tags) -> bool {
    let has = |key: &str, value: &str| tags.get(key).is_some_and(|found| found == value);
    tags.contains_key(tag::NODE_POOL)
        && (has(tag::CLUSTER_NAME, cluster_name)
            || has(&format!("{}{cluster_name}", tag::CLUSTER_PREFIX), "owned"))
}
