//! Keeping away from the zones that Application Recovery Controller has shifted the cluster out of.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use kerf_engine::{CloudAnswer, CloudError, CloudRequest, CloudResponse, InstanceState};

use super::instances::subject;
use super::memo::{Remembered, every};
use super::{Provider, lock};
use crate::calls::{AwsApi, DescribeSubnets, Filter, GetManagedResource, Subnet};
use crate::error::{call_failed, cloud_error};

const INTERVAL: SignedDuration = SignedDuration::from_secs(30);
const FAILED: &str = "ZonalShiftLookupFailed";

#[derive(Debug, Default)]
pub(super) struct Shifts {
    /// When each ends, by the id of its zone. They stand while AWS cannot be asked.
    ends: BTreeMap<String, Timestamp>,
    /// By name, since that is all that a provider ID has.
    zone_ids: BTreeMap<String, String>,
    /// Whether this process has asked for them, whatever the answer was.
    has_asked: bool,
}

impl Shifts {
    pub fn learn_zones(&mut self, subnets: &[Subnet]) {
        let pair = |subnet: &Subnet| (subnet.availability_zone.clone(), subnet.availability_zone_id.clone());
        self.zone_ids.extend(subnets.iter().map(pair));
    }

    pub fn zone_ids(&self, now: Timestamp) -> BTreeSet<String> {
        self.ends.iter().filter(|&(_, &end)| now < end).map(|(id, _)| id.clone()).collect()
    }

    /// The answer to a request about an instance in a shifted zone, where calls would hang and be
    /// repeated just when the zone can least bear it.
    fn excuse(&self, request: &CloudRequest, now: Timestamp) -> Option<CloudResponse> {
        let provider_id = subject(request)?;
        self.ends.get(self.zone_ids.get(provider_id.zone)?).filter(|&&end| now < end)?;
        Some(match request {
            CloudRequest::Describe { .. } => Ok(CloudAnswer::State(InstanceState::Alive)),
            _ => Err(cloud_error(
                "ZonalShiftActive",
                format!("{provider_id} is left alone until the zonal shift ends"),
            )),
        })
    }
}

impl<A: AwsApi> Provider<A> {
    /// Absent unless zonal shifts are followed.
    pub(super) async fn refresh_shifts(&self, now: Timestamp) -> Option<Remembered<()>> {
        if !self.settings.zonal_shift {
            return None;
        }
        let read = self.shifts_read.get((), now, every(INTERVAL), self.read_shifts()).await;
        lock(&self.shifts).has_asked = true;
        Some(read)
    }

    /// A new process may be asked to terminate an instance before it has resolved any class.
    pub(super) async fn first_learn_shifts(&self, request: &CloudRequest, now: Timestamp) {
        use CloudRequest::{Batch, Describe, Tag, Terminate};
        if matches!(request, Describe { .. } | Terminate { .. } | Tag(_) | Batch(_))
            && !lock(&self.shifts).has_asked
        {
            self.refresh_shifts(now).await;
        }
    }

    /// Learns the names of shifted zones that no class's subnets have told. If that fails, they soon will.
    async fn name_zones(&self, mut ids: Vec<String>) {
        ids.retain(|id| !lock(&self.shifts).zone_ids.values().any(|known| known == id));
        if ids.is_empty() {
            return;
        }
        let filters = vec![Filter::new("availability-zone-id", ids)];
        if let Ok(page) = self.api.describe_subnets(DescribeSubnets { filters, ..Default::default() }).await {
            lock(&self.shifts).learn_zones(&page.items);
        }
    }

    async fn read_shifts(&self) -> Result<(), CloudError> {
        let explain =
            |error: CloudError| cloud_error(FAILED, format!("zonal shifts are not followed: {error}"));
        let request = GetManagedResource { resource_identifier: self.cluster_arn().await.map_err(explain)? };
        let resource = self.api.get_managed_resource(request).await.map_err(|error| {
            explain(match error.is("ResourceNotFoundException") {
                true => {
                    cloud_error(FAILED, "enable zonal shift on the EKS cluster, or drop --enable-zonal-shift")
                }
                false => call_failed(FAILED, "arc-zonal-shift:GetManagedResource", &error),
            })
        })?;
        let mut applied = resource.zonal_shifts;
        applied.retain(|shift| shift.applied_status == "APPLIED");
        applied.sort_by_key(|shift| shift.expiry_time);
        self.name_zones(applied.iter().map(|shift| shift.away_from.clone()).collect()).await;
        lock(&self.shifts).ends =
            applied.into_iter().map(|shift| (shift.away_from, shift.expiry_time)).collect();
        Ok(())
    }

    pub(super) fn shifted_excuse(&self, request: &CloudRequest, now: Timestamp) -> Option<CloudResponse> {
        lock(&self.shifts).excuse(request, now)
    }

    pub(super) async fn serve_batch_outside_shifts(
        &self,
        requests: &[CloudRequest],
        now: Timestamp,
    ) -> Result<Vec<Option<CloudResponse>>, CloudError> {
        let excuses: Vec<_> = requests.iter().map(|request| self.shifted_excuse(request, now)).collect();
        let others = requests.iter().zip(&excuses).filter(|(_, excuse)| excuse.is_none());
        let others: Vec<_> = others.map(|(request, _)| request.clone()).collect();
        let mut served = self.serve_batch(&others).await?.into_iter();
        Ok(excuses.into_iter().map(|excuse| excuse.or_else(|| served.next().flatten())).collect())
    }
}
