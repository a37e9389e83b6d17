//! Status checks and scheduled events. An instance passes its checks until it is made to fail them.

use jiff::Timestamp;
use kerf_aws::calls::{
    AwsResult, DescribeInstanceStatus, Filter, InstanceStatus, Page, StatusDetail, StatusEvent, StatusSummary,
};

use crate::account::refusal;
use crate::filter::{Fields, glob};
use crate::paging::{Paging, forbid_size_with_ids, selects};
use crate::{Account, MachineState};

const MAX_IDS: usize = 100;

const FIELDS: Fields<InstanceStatus> = Fields {
    named: &[
        ("availability-zone", |status, values| values.has(&status.availability_zone)),
        ("instance-state-name", |status, values| values.has(&status.instance_state)),
        ("instance-status.status", |status, values| values.has(&status.instance_status.status)),
        ("system-status.status", |status, values| values.has(&status.system_status.status)),
        ("attached-ebs-status.status", |_, values| values.has("ok")),
        ("event.code", |status, values| values.has_any(status.events.iter().map(|event| &event.code))),
    ],
    tags: None,
};

#[derive(Clone, Default)]
pub struct Health {
    pub instance_impaired_since: Option<Timestamp>,
    pub system_impaired_since: Option<Timestamp>,
    pub events: Vec<StatusEvent>,
}

impl Account {
    pub fn describe_instance_status(
        &mut self,
        request: &DescribeInstanceStatus,
        now: Timestamp,
    ) -> AwsResult<Page<InstanceStatus>> {
        self.advance(now);
        let (ids, matches) = (&request.instance_ids, FIELDS.matcher(&request.filters)?);
        forbid_size_with_ids("instanceIdsSet", ids, request.max_results)?;
        if ids.len() > MAX_IDS {
            let message = format!("At most {MAX_IDS} instance IDs may be given");
            return Err(refusal("InvalidParameterValue", message));
        }
        self.instance_indexes(ids, now)?;
        let candidates: Vec<usize> = match request.filters.iter().any(excludes_the_healthy) {
            true => self.health.keys().copied().collect(),
            false => self.machines.recent.iter().copied().collect(),
        };
        let running = candidates.into_iter().map(|index| (index, &self.machines.all[index])).filter(
            |(index, machine)| {
                machine.state == MachineState::Running
                    && self.machines.is_visible(*index, now)
                    && selects(ids, &machine.instance.instance_id)
            },
        );
        let statuses = running.map(|(index, machine)| {
            let (instance, health) =
                (&machine.instance, self.health.get(&index).cloned().unwrap_or_default());
            let status = InstanceStatus {
                instance_id: instance.instance_id.clone(),
                availability_zone: instance.availability_zone.clone(),
                instance_state: instance.state.clone(),
                instance_status: summary(health.instance_impaired_since),
                system_status: summary(health.system_impaired_since),
                events: health.events,
            };
            (index, status)
        });
        let found = statuses.filter(|(_, status)| matches(status));
        let paging = Paging { default_size: 1000, ..Paging::ec2("statuses") };
        paging.page(found, request.max_results, request.next_token.as_deref(), |status| status)
    }
}

fn excludes_the_healthy(filter: &Filter) -> bool {
    match filter.name.as_str() {
        "event.code" => true,
        "instance-status.status" | "system-status.status" => {
            !filter.values.iter().any(|pattern| glob(pattern, "ok"))
        }
        _ => false,
    }
}

fn summary(impaired_since: Option<Timestamp>) -> StatusSummary {
    let (overall, check) = if impaired_since.is_some() { ("impaired", "failed") } else { ("ok", "passed") };
    StatusSummary {
        status: overall.into(),
        details: vec![StatusDetail { name: "reachability".into(), status: check.into(), impaired_since }],
    }
}
