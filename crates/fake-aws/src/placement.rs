//! Placement groups, and the room that their strategies leave.

use jiff::Timestamp;
use kerf_aws::calls::{AwsError, AwsResult, DescribePlacementGroups, Instance, Placement, PlacementGroup};

use crate::Account;
use crate::account::refusal;
use crate::filter::Fields;
use crate::paging::selects;

const SPREAD_PER_ZONE: usize = 7;

const FIELDS: Fields<PlacementGroup> = Fields {
    named: &[
        ("group-name", |group, values| values.has(&group.group_name)),
        ("state", |group, values| values.has(&group.state)),
        ("strategy", |group, values| values.has(&group.strategy)),
    ],
    tags: Some(|group| &group.tags),
};

impl Account {
    /// Returns the group's id. Text left empty means a new id and `available`. As on EC2, a partition group has
    /// two partitions and a spread group the level `rack` unless they say otherwise.
    pub fn add_placement_group(&mut self, mut group: PlacementGroup) -> String {
        if group.group_id.is_empty() {
            group.group_id = self.new_id("pg");
        }
        if group.state.is_empty() {
            group.state = "available".into();
        }
        group.partition_count = group.partition_count.or((group.strategy == "partition").then_some(2));
        group.spread_level = group.spread_level.or((group.strategy == "spread").then(|| "rack".into()));
        let id = group.group_id.clone();
        self.placement_groups.push(group);
        id
    }

    pub fn describe_placement_groups(
        &mut self,
        request: &DescribePlacementGroups,
        _now: Timestamp,
    ) -> AwsResult<Vec<PlacementGroup>> {
        let (ids, names, groups) = (&request.group_ids, &request.group_names, &self.placement_groups);
        let matches = FIELDS.matcher(&request.filters)?;
        for id in ids {
            self.placement_group(id)?;
        }
        if let Some(name) = names.iter().find(|name| groups.iter().all(|group| group.group_name != **name)) {
            return Err(unknown(name));
        }
        let wanted = |group: &&PlacementGroup| {
            selects(ids, &group.group_id) && selects(names, &group.group_name) && matches(group)
        };
        Ok(groups.iter().filter(wanted).cloned().collect())
    }

    pub(crate) fn placement_group(&self, id: &str) -> AwsResult<&PlacementGroup> {
        self.placement_groups.iter().find(|group| group.group_id == id).ok_or_else(|| unknown(id))
    }

    /// Where one more instance would stand in `zone`, given what its template asks for.
    pub(crate) fn place(&self, asked: Option<&Placement>, zone: &str) -> AwsResult<Placement> {
        let mut placement = asked.cloned().unwrap_or_default();
        placement.tenancy.get_or_insert_with(|| "default".into());
        let Some(id) = &placement.group_id else { return Ok(placement) };
        let group = self.placement_group(id)?;
        let members = self.machines.live().map(|machine| &machine.instance);
        let (here, elsewhere): (Vec<&Instance>, Vec<_>) = members
            .filter(|instance| instance.placement.group_id.as_ref() == Some(id))
            .partition(|instance| instance.availability_zone == zone);

        let partitions = 1..=group.partition_count.unwrap_or(0);
        if let Some(number) = placement.partition_number.filter(|number| !partitions.contains(number)) {
            let message = format!("The placement group '{id}' has no partition {number}.");
            return Err(refusal("InvalidParameterValue", message));
        }
        match group.strategy.as_str() {
            "spread" if here.len() >= SPREAD_PER_ZONE => Err(AwsError::service(
                500,
                "InsufficientInstanceCapacity",
                "You've reached the limit of instances in this spread placement group. A spread placement \
                 group can have up to seven instances per Availability Zone.",
            )),
            "cluster" if !elsewhere.is_empty() => {
                let home = &elsewhere[0].availability_zone;
                let message = format!("The cluster placement group '{id}' is in {home}, not in {zone}.");
                Err(refusal("InvalidParameterValue", message))
            }
            _ => {
                let size = |number: &i32| {
                    here.iter().filter(|member| member.placement.partition_number == Some(*number)).count()
                };
                placement.partition_number = placement.partition_number.or(partitions.min_by_key(size));
                Ok(placement)
            }
        }
    }
}

fn unknown(group: &str) -> AwsError {
    refusal("InvalidPlacementGroup.Unknown", format!("The placement group '{group}' is unknown."))
}
