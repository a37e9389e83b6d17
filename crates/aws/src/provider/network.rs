//! Looking up a class's subnets, security groups and placement group.

use std::cmp::Reverse;

use kerf_api::{
    PlacementGroupSelector, SecurityGroup, SecurityGroupSelectorTerm, Subnet, SubnetSelectorTerm,
};
use kerf_engine::CloudError;

use super::{Provider, lock, unless};
use crate::calls::{
    self, AwsApi, DescribePlacementGroups, DescribeSecurityGroups, DescribeSubnets, Filter, all_pages,
};
use crate::error::call_failed;
use crate::placement::Group;
use crate::selectors::{self, given};

const PAGE_SIZE: Option<i32> = Some(500);

impl<A: AwsApi> Provider<A> {
    pub(super) async fn find_subnets(&self, terms: &[SubnetSelectorTerm]) -> Result<Vec<Subnet>, CloudError> {
        let mut found = Vec::new();
        for filters in selectors::subnet_queries(terms) {
            let query = DescribeSubnets { filters, max_results: PAGE_SIZE, ..Default::default() };
            let pages = all_pages(|next_token| {
                self.api.describe_subnets(DescribeSubnets { next_token, ..query.clone() })
            });
            found.extend(
                pages
                    .await
                    .map_err(|error| call_failed("SubnetResolutionFailed", "ec2:DescribeSubnets", &error))?,
            );
        }
        found.sort_by(|a, b| a.subnet_id.cmp(&b.subnet_id));
        found.dedup_by(|a, b| a.subnet_id == b.subnet_id);
        found.sort_by_key(|subnet| Reverse(subnet.available_ip_address_count));
        lock(&self.addresses).observe(&found);
        lock(&self.shifts).learn_zones(&found);
        let entry = |subnet: calls::Subnet| Subnet {
            id: subnet.subnet_id,
            zone: subnet.availability_zone,
            zone_id: Some(subnet.availability_zone_id).filter(|id| !id.is_empty()),
        };
        Ok(found.into_iter().map(entry).collect())
    }

    pub(super) async fn find_security_groups(
        &self,
        terms: &[SecurityGroupSelectorTerm],
    ) -> Result<Vec<SecurityGroup>, CloudError> {
        let failed =
            |error| call_failed("SecurityGroupResolutionFailed", "ec2:DescribeSecurityGroups", &error);
        let mut found = Vec::new();
        for filters in selectors::security_group_queries(terms) {
            let query = DescribeSecurityGroups { filters, max_results: PAGE_SIZE, ..Default::default() };
            let pages = all_pages(|next_token| {
                self.api.describe_security_groups(DescribeSecurityGroups { next_token, ..query.clone() })
            });
            found.extend(pages.await.map_err(failed)?);
        }
        found.sort_by(|a, b| a.group_id.cmp(&b.group_id));
        found.dedup_by(|a, b| a.group_id == b.group_id);
        Ok(found
            .into_iter()
            .map(|group| SecurityGroup { id: group.group_id, name: Some(group.group_name) })
            .collect())
    }

    pub(super) async fn find_group(
        &self,
        selector: &PlacementGroupSelector,
    ) -> Result<Option<Group>, CloudError> {
        let mut query = DescribePlacementGroups {
            filters: vec![Filter::new("state", ["available"])],
            ..Default::default()
        };
        match (given(&selector.id), given(&selector.name)) {
            (Some(id), _) => query.group_ids.push(id.into()),
            (None, Some(name)) => query.group_names.push(name.into()),
            (None, None) => return Ok(None),
        }
        let found =
            unless(&["InvalidPlacementGroup.Unknown"], self.api.describe_placement_groups(query).await)
                .map_err(|error| {
                    call_failed("PlacementGroupResolutionFailed", "ec2:DescribePlacementGroups", &error)
                })?;
        Ok(found.iter().flatten().next().map(Group::of))
    }
}
