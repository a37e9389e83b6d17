//! The sequences of calls that answer the engine, and what is remembered between them.

mod access;
mod batch;
mod class;
mod cluster;
mod images;
mod instances;
mod interruptions;
mod landing;
mod launch;
mod market;
mod memo;
mod network;
mod plan;
mod profiles;
mod reservations;
mod resolution;
mod stale_profiles;
mod supply;
mod templates;
mod validation;
mod zonal_shift;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use kerf_engine::{CloudAnswer, CloudError, CloudRequest, CloudResponse};

pub use self::cluster::{StartError, major_minor};
use crate::Settings;
use crate::blocks::Blocks;
use crate::calls::{AwsApi, AwsResult};
use crate::reservations::Rooms;
use crate::risk::Incidents;
use crate::subnets::FreeAddresses;

/// One cluster's share of an AWS account.
///
/// Requests may be served concurrently, and one may be dropped at any point. All that the provider
/// holds is a cache: a new one, after a restart, carries on from AWS and the objects it is given.
pub struct Provider<A> {
    api: access::Witnessed<A>,
    settings: Settings,
    cluster: Mutex<cluster::ClusterFacts>,
    market: Mutex<market::Market>,
    blocks: Mutex<Blocks>,
    incidents: Mutex<Incidents>,
    interruptions: Mutex<interruptions::Memory>,
    addresses: Mutex<FreeAddresses>,
    /// By name and UID.
    classes: Mutex<BTreeMap<String, Arc<class::ClassMemory>>>,
    parameters: Mutex<images::Parameters>,
    templates: Mutex<templates::Templates>,
    rooms: Mutex<Rooms>,
    shifts: Mutex<zonal_shift::Shifts>,
    shifts_read: memo::Memo<(), ()>,
    stale_profiles: Mutex<stale_profiles::StaleProfiles>,
    /// By client token.
    attempts: Mutex<BTreeMap<String, launch::Attempt>>,
}

impl<A: AwsApi> Provider<A> {
    /// Checks the settings and the way to EC2, then reads the region's instance types and prices.
    pub async fn start(api: A, settings: Settings, now: Timestamp) -> Result<Self, StartError> {
        let api = access::Witnessed::new(api);
        let cluster = cluster::discover(&api, &settings, now).await?;
        let provider = Self {
            api,
            market: Mutex::new(market::Market::with_builtin_prices(&settings.region)),
            settings,
            cluster: Mutex::new(cluster),
            blocks: Mutex::default(),
            incidents: Mutex::default(),
            interruptions: Mutex::default(),
            addresses: Mutex::default(),
            classes: Mutex::default(),
            parameters: Mutex::default(),
            templates: Mutex::default(),
            rooms: Mutex::default(),
            shifts: Mutex::default(),
            shifts_read: memo::Memo::default(),
            stale_profiles: Mutex::default(),
            attempts: Mutex::default(),
        };
        let (types, prices) = futures::join!(provider.refresh_types(now), provider.refresh_prices(now));
        match types {
            Err(error) if provider.settings.outlast_denials && provider.is_denied_types() => {
                tracing::error!(%error, "nothing can be launched until AWS lists its instance types");
            }
            types => types?,
        }
        if let Err(error) = prices {
            tracing::warn!(%error, "using built-in prices until AWS gives its own");
        }
        Ok(provider)
    }

    pub async fn serve(&self, request: CloudRequest, now: Timestamp) -> CloudResponse {
        self.first_learn_shifts(&request, now).await;
        if let Some(excuse) = self.shifted_excuse(&request, now) {
            return excuse;
        }
        Ok(match request {
            CloudRequest::ResolveClass(class) => {
                CloudAnswer::Class(Box::new(self.resolve_class(&class, now).await))
            }
            CloudRequest::ReleaseClass(class) => {
                self.release_class(&class).await.map(|()| CloudAnswer::Done)?
            }
            CloudRequest::Launch { claim, class, attempt, overlays } => {
                CloudAnswer::Launch(self.launch(&claim, &class, attempt, &overlays, now).await?)
            }
            CloudRequest::FindInstances(claim) => CloudAnswer::Instances(self.find_instances(&claim).await?),
            CloudRequest::ListInstances => CloudAnswer::Instances(self.list_instances().await?),
            CloudRequest::Describe { provider_id } => {
                CloudAnswer::State(self.instance_state(&provider_id).await?)
            }
            CloudRequest::Terminate { provider_id } => {
                CloudAnswer::State(self.terminate(&provider_id).await?)
            }
            CloudRequest::Tag(claim) => CloudAnswer::Annotations(self.tag(&claim).await?),
            CloudRequest::Receive { queue } => CloudAnswer::Messages(self.receive(&queue, now).await?),
            CloudRequest::Acknowledge { queue, receipt } => {
                self.acknowledge(&queue, &receipt).await.map(|()| CloudAnswer::Done)?
            }
            CloudRequest::CheckHealth => CloudAnswer::Notices(self.check_health(now).await?),
            CloudRequest::Avoid(claim) => {
                self.avoid(&claim, now);
                CloudAnswer::Done
            }
            CloudRequest::Batch(requests) => {
                CloudAnswer::Batch(self.serve_batch_outside_shifts(&requests, now).await?)
            }
            CloudRequest::Tidy => self.tidy(now).await.map(|()| CloudAnswer::Done)?,
        })
    }

    /// Each chore is done whatever becomes of the others.
    async fn tidy(&self, now: Timestamp) -> Result<(), CloudError> {
        self.forget_old_attempts(now);
        let (refreshed, templates, profiles, version) = futures::join!(
            self.refresh(now),
            self.delete_idle_templates(now),
            self.delete_stale_profiles(now),
            self.refresh_version(now),
        );
        templates.and(profiles).and(refreshed).and(version)
    }

    /// The chores that only read, for a caller that never sends [`CloudRequest::Tidy`]. Instance types and
    /// prices are asked for when they are due, and stay as they were if AWS fails.
    pub async fn refresh(&self, now: Timestamp) -> Result<(), CloudError> {
        self.forget_idle_classes(now);
        let (types, prices) = futures::join!(self.refresh_types(now), self.refresh_prices(now));
        types.and(prices)
    }
}

/// A panic elsewhere leaves a cache stale at worst, which is no reason to stop serving.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes an error with one of `codes` as an answer: that the thing is absent, or the work done.
fn unless<T>(codes: &[&str], result: AwsResult<T>) -> AwsResult<Option<T>> {
    match result {
        Err(error) if codes.iter().any(|code| error.is(code)) => Ok(None),
        other => other.map(Some),
    }
}
