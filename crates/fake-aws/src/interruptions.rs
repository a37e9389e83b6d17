//! What can befall an instance, and the events that EventBridge puts in the queue about it.

use jiff::{SignedDuration, Timestamp};
use kerf_aws::calls::{AwsResult, StatusEvent};
use kerf_model::CapacityType;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::account::{after, refusal};
use crate::instances::instance_not_found;
use crate::reservations::INTERRUPTIBLE;
use crate::{ACCOUNT_ID, Account, MachineState, REGION};

/// From a warning to the termination that it announces.
const NOTICE: SignedDuration = SignedDuration::from_secs(120);
const RETIREMENT_NOTICE: SignedDuration = SignedDuration::from_hours(14 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Interruption {
    /// A spot instance is warned, and terminated after two minutes.
    Spot,
    /// A spot instance is said to be at risk. Nothing follows.
    Rebalance,
    /// An instance in an interruptible reservation is warned, and terminated after two minutes. The
    /// reservation loses its place.
    Reservation,
    /// Someone stops the instance. It stays, and so does its Node.
    Stop,
    /// Someone terminates the instance.
    Terminate,
    /// Its retirement is announced by a health event and in its status. It never comes.
    ScheduledChange,
    /// Its instance status check fails from now on. No event is sent, and its Node stays Ready.
    InstanceCheck,
    /// Likewise for the check of its host.
    SystemCheck,
}

impl Account {
    /// Refuses what could not happen to this instance.
    pub fn interrupt(&mut self, instance_id: &str, kind: Interruption, now: Timestamp) -> AwsResult<()> {
        self.advance(now);
        let index = self.interruptible(instance_id, kind)?;
        let warning = json!({"instance-id": instance_id, "instance-action": "terminate"});
        match kind {
            Interruption::Spot => {
                self.publish(index, "aws.ec2", "EC2 Spot Instance Interruption Warning", warning, now);
                self.reclaim_machine(index, after(now, NOTICE));
            }
            Interruption::Rebalance => {
                let detail = json!({"instance-id": instance_id});
                self.publish(index, "aws.ec2", "EC2 Instance Rebalance Recommendation", detail, now);
            }
            Interruption::Reservation => {
                let detail_type = "EC2 Capacity Reservation Instance Interruption Warning";
                self.publish(index, "aws.ec2", detail_type, warning, now);
                self.withdraw_place(index);
                self.reclaim_machine(index, after(now, NOTICE));
            }
            Interruption::Stop => self.halt_machine(index, now),
            Interruption::Terminate => self.stop_machine(index, now),
            Interruption::ScheduledChange => self.announce_retirement(index, now),
            Interruption::InstanceCheck => {
                self.health.entry(index).or_default().instance_impaired_since.get_or_insert(now);
            }
            Interruption::SystemCheck => {
                self.health.entry(index).or_default().system_impaired_since.get_or_insert(now);
            }
        }
        Ok(())
    }

    /// Whether [`Account::interrupt`] would agree, as of the last call or poll.
    pub fn can_interrupt(&self, instance_id: &str, kind: Interruption) -> AwsResult<()> {
        self.interruptible(instance_id, kind).map(drop)
    }

    fn interruptible(&self, id: &str, kind: Interruption) -> AwsResult<usize> {
        let index = self.machines.index(id).ok_or_else(|| instance_not_found(&[id]))?;
        let machine = &self.machines.all[index];
        let problem = match kind {
            Interruption::Terminate => return Ok(index),
            _ if machine.state >= MachineState::ShuttingDown => machine.state.as_str(),
            Interruption::Spot | Interruption::Rebalance if machine.capacity_type != CapacityType::Spot => {
                "not a spot instance"
            }
            Interruption::Reservation
                if machine.instance.instance_lifecycle.as_deref() != Some(INTERRUPTIBLE) =>
            {
                "not in an interruptible reservation"
            }
            _ => return Ok(index),
        };
        Err(refusal("IncorrectInstanceState", format!("The instance '{id}' is {problem}.")))
    }

    fn announce_retirement(&mut self, index: usize, now: Timestamp) {
        let (due, description) =
            (after(now, RETIREMENT_NOTICE), "The instance is running on degraded hardware");
        self.health.entry(index).or_default().events.push(StatusEvent {
            code: "instance-retirement".into(),
            description: description.into(),
            not_before: Some(due),
        });
        let code = "AWS_EC2_INSTANCE_RETIREMENT_SCHEDULED";
        let detail = json!({
            "eventArn": format!("arn:aws:health:{REGION}::event/EC2/{code}/{code}_{index}"),
            "service": "EC2",
            "eventTypeCode": code,
            "eventTypeCategory": "scheduledChange",
            "startTime": due.strftime("%a, %d %b %Y %T GMT").to_string(),
            "eventDescription": [{"language": "en_US", "latestDescription": description}],
            "affectedEntities": [{"entityValue": self.machines.all[index].instance.instance_id}],
        });
        self.publish(index, "aws.health", "AWS Health Event", detail, now);
    }

    pub(crate) fn announce_state(&mut self, index: usize, now: Timestamp) {
        let instance = &self.machines.all[index].instance;
        let detail = json!({"instance-id": instance.instance_id, "state": instance.state});
        self.publish(index, "aws.ec2", "EC2 Instance State-change Notification", detail, now);
    }

    fn publish(&mut self, index: usize, source: &str, detail_type: &str, detail: Value, now: Timestamp) {
        let Some(queue) = self.queue.as_mut().filter(|_| !self.lacks_rules) else { return };
        let id = &self.machines.all[index].instance.instance_id;
        let resource = match source {
            "aws.health" => id.clone(),
            _ => format!("arn:aws:ec2:{REGION}:{ACCOUNT_ID}:instance/{id}"),
        };
        self.events_published += 1;
        let event = json!({
            "version": "0",
            "id": format!("00000000-0000-4000-9000-{:012x}", self.events_published),
            "source": source,
            "detail-type": detail_type,
            "account": ACCOUNT_ID,
            "region": REGION,
            "time": format!("{now:.0}"),
            "resources": [resource],
            "detail": detail,
        });
        queue.send(event.to_string(), now);
    }
}
