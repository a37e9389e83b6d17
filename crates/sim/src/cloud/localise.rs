//! Making a user's class find what it names in the fake account.

use jiff::Timestamp;
use kerf_api::{
    AmiFamily, AmiSelectorTerm, CapacityReservationSelectorTerm, Ec2NodeClass, Ec2NodeClassSpec,
    PlacementGroupSelector, SecurityGroupSelectorTerm, SubnetSelectorTerm,
};
use kerf_aws::calls::{
    AddRoleToInstanceProfile, CreateInstanceProfile, DescribePlacementGroups, DescribeSubnets, Filter, Image,
    PlacementGroup, Tags,
};
use kerf_fake_aws::Account;

use super::{Cloud, NODE_ROLE, discovery_tags};
use crate::snapshot::{Reach, is_withheld};

impl Cloud {
    /// A user's class names things in the user's account, which are taken to exist: its selectors find
    /// this account's, and its role, profile or placement group is made here. No selector is part of the class's hash.
    pub(super) fn localise(&self, class: &mut Ec2NodeClass) {
        let (now, mut account) = (self.account.now(), self.account());
        // Only its own user data would have made a node of this family join.
        if class.ami_family() == AmiFamily::Custom && class.spec.user_data.as_deref().is_some_and(is_withheld)
        {
            class.spec.ami_family = Some(class.alias().map_or(AmiFamily::Al2023, |alias| alias.family));
        }
        let reach = self.site.as_ref().and_then(|site| site.classes.get(class.name()));
        let has_eks_images = matches!(class.ami_family(), AmiFamily::Al2023 | AmiFamily::Custom);
        if class.alias().is_none() && !has_eks_images {
            class.spec.ami_selector_terms =
                ["x86_64", "arm64"].map(|arch| own_image(&mut account, arch)).into();
        } else if class.alias().is_none() {
            let version = &account.config().kubernetes_version;
            let images = format!("/aws/service/eks/optimized-ami/{version}/amazon-linux-2023");
            let term = |arch| AmiSelectorTerm {
                ssm_parameter: Some(format!("{images}/{arch}/standard/recommended/image_id")),
                ..Default::default()
            };
            class.spec.ami_selector_terms = ["x86_64", "arm64"].map(term).into();
        }
        let spec = &mut class.spec;
        spec.subnet_selector_terms =
            vec![SubnetSelectorTerm { tags: discovery_tags(), ..Default::default() }];
        spec.security_group_selector_terms =
            vec![SecurityGroupSelectorTerm { tags: discovery_tags(), ..Default::default() }];
        if let Some(reach) = reach {
            confine(spec, reach, &mut account, now);
        }
        if let Some(selector) = &spec.placement_group_selector {
            ensure_group(&mut account, selector, now);
        }
        if let Some(role) = &spec.role {
            account.add_role(role);
        }
        if let Some(name) = &spec.instance_profile {
            let create =
                CreateInstanceProfile { instance_profile_name: name.clone(), path: None, tags: Tags::new() };
            let add_role =
                AddRoleToInstanceProfile { instance_profile_name: name.clone(), role_name: NODE_ROLE.into() };
            // From the second time on it exists. A name that IAM refuses shows in the class's status.
            let _ = (account.create_instance_profile(&create, now))
                .and_then(|_| account.add_role_to_instance_profile(&add_role, now));
        }
    }
}

/// Adds an image that reads any family's user data, and selects it.
fn own_image(account: &mut Account, architecture: &str) -> AmiSelectorTerm {
    let image_id = format!("ami-0{}", architecture.replace('_', ""));
    account.add_image(Image {
        image_id: image_id.clone(),
        name: format!("own-{architecture}"),
        architecture: architecture.into(),
        state: "available".into(),
        ..Default::default()
    });
    AmiSelectorTerm { id: Some(image_id), ..Default::default() }
}

/// No class says which strategy its group has. Partitions limit launches least.
fn ensure_group(account: &mut Account, selector: &PlacementGroupSelector, now: Timestamp) {
    let (group_ids, group_names) =
        (Vec::from_iter(selector.id.clone()), Vec::from_iter(selector.name.clone()));
    let query = DescribePlacementGroups { group_ids, group_names, filters: Vec::new() };
    if account.describe_placement_groups(&query, now).is_err() {
        account.add_placement_group(PlacementGroup {
            group_id: query.group_ids.concat(),
            group_name: query.group_names.concat(),
            strategy: "partition".into(),
            partition_count: Some(3),
            ..Default::default()
        });
    }
}

/// Makes a class of a snapshot find the zones and reservations that it really found.
fn confine(spec: &mut Ec2NodeClassSpec, reach: &Reach, account: &mut Account, now: Timestamp) {
    let tagged = discovery_tags().into_iter().map(|(key, value)| Filter::new(format!("tag:{key}"), [value]));
    let request = DescribeSubnets { filters: tagged.collect(), ..Default::default() };
    let subnets = account.describe_subnets(&request, now).into_iter().flat_map(|page| page.items);
    spec.subnet_selector_terms = (subnets.filter(|subnet| reach.zones.contains(&*subnet.availability_zone)))
        .map(|subnet| SubnetSelectorTerm { id: Some(subnet.subnet_id), ..Default::default() })
        .collect();
    if !spec.capacity_reservation_selector_terms.is_empty() {
        let known = reach.reservations.iter();
        let known = known
            .map(|id| CapacityReservationSelectorTerm { id: Some(id.to_string()), ..Default::default() });
        // Those that a scenario adds have these tags.
        let added = CapacityReservationSelectorTerm { tags: discovery_tags(), ..Default::default() };
        spec.capacity_reservation_selector_terms = known.chain([added]).collect();
    }
}
