//! Carries out the engine's requests, concurrently and within bounds.

use std::sync::Arc;

use kerf_api::Kind;
use kerf_engine::{CloudRequest, KubeRequest, LIFECYCLE_CONTROLLER, Outcome, Request, RequestId};
use kerf_kube::Term;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::report::{DRIFT, PROVISIONER, TERMINATION};
use super::world::World;

/// A request waits only behind those of its own lane. It asks the client's rate limit when its turn
/// has come, so a flood in one lane delays the others there by no more than that lane's width.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Lane {
    /// Patches that write on a claim what has become of it. This stays open while the process stops.
    Records,
    /// Writes that pods wait for, or that must fit in a spot warning's two minutes.
    Urgent,
    /// Writes that come for every claim at once, as after a new AMI, and can wait.
    Bulk,
    OtherKube,
    /// Apart, so that a flood of them delays no termination.
    Launches,
    /// The answers to notices, which have two minutes at most.
    Notices,
    OtherCloud,
}

impl Lane {
    /// In the order of their declaration.
    const ALL: [Self; 7] = [
        Self::Records,
        Self::Urgent,
        Self::Bulk,
        Self::OtherKube,
        Self::Launches,
        Self::Notices,
        Self::OtherCloud,
    ];

    /// How many of its requests may be open. Each holds a connection. At 100 ms a request, 32 allow
    /// 320 a second, which is above the default rate limit.
    fn width(self) -> usize {
        match self {
            Self::Bulk => 8,
            Self::Urgent | Self::OtherKube => 64,
            Self::Records | Self::Launches | Self::Notices | Self::OtherCloud => 32,
        }
    }

    fn of_kube(controller: &str, request: &KubeRequest) -> Self {
        let patches_claim = matches!(request,
            KubeRequest::Patch { object, .. } | KubeRequest::PatchStatus { object, .. } if object.kind == Kind::NodeClaim);
        match controller {
            LIFECYCLE_CONTROLLER if patches_claim => Self::Records,
            "interruption" | "eviction-queue" | TERMINATION | PROVISIONER => Self::Urgent,
            "nodeclaim.tagging" | DRIFT => Self::Bulk,
            _ => Self::OtherKube,
        }
    }

    fn of_cloud(request: &CloudRequest) -> Self {
        match request {
            CloudRequest::Launch { .. } => Self::Launches,
            CloudRequest::Acknowledge { .. } | CloudRequest::Avoid(_) => Self::Notices,
            _ => Self::OtherCloud,
        }
    }
}

pub struct Requests {
    world: Arc<World>,
    term: Term,
    /// Indexed by [`Lane`].
    lanes: [Arc<Semaphore>; Lane::ALL.len()],
    /// A call that had not started when the process began to stop has no outcome.
    calls: JoinSet<Option<(RequestId, Outcome)>>,
    /// Solves and long polls, which change nothing and so are not waited for at the end.
    reads: JoinSet<(RequestId, Outcome)>,
}

impl Requests {
    pub fn new(world: Arc<World>, term: Term) -> Self {
        let lanes = Lane::ALL.map(|lane| Arc::new(Semaphore::new(lane.width())));
        Self { world, term, lanes, calls: JoinSet::new(), reads: JoinSet::new() }
    }

    pub fn start(&mut self, id: RequestId, controller: &'static str, request: Request) {
        let world = self.world.clone();
        match request {
            Request::Kube(request) => {
                let (lane, term) = (Lane::of_kube(controller, &request), self.term.clone());
                self.call(
                    id,
                    lane,
                    async move { Outcome::Kube(world.ask_kube(controller, term, request).await) },
                );
            }
            _ if self.lanes[Lane::OtherCloud as usize].is_closed() => {}
            Request::Cloud(request @ CloudRequest::Receive { .. }) => {
                let term = self.term.clone();
                self.reads.spawn(async move {
                    (id, Outcome::Cloud(term.guard(world.ask_cloud(controller, request)).await))
                });
            }
            Request::Cloud(request) => {
                let lane = Lane::of_cloud(&request);
                self.call(
                    id,
                    lane,
                    async move { Outcome::Cloud(world.ask_cloud(controller, request).await) },
                );
            }
            Request::Solve(problem) => {
                self.reads.spawn_blocking(move || (id, world.solve(controller, &problem)));
            }
            Request::Advise(survey) => {
                self.reads.spawn_blocking(move || (id, world.advise(controller, &survey)));
            }
        }
    }

    fn call(&mut self, id: RequestId, lane: Lane, work: impl Future<Output = Outcome> + Send + 'static) {
        let bound = self.lanes[lane as usize].clone();
        if bound.is_closed() {
            return;
        }
        let term = self.term.clone();
        self.calls.spawn(async move {
            let _permit = bound.acquire().await.ok()?;
            Some((id, term.guard(work).await))
        });
    }

    /// The next outcome. With no request open it waits for ever. It loses nothing when cancelled.
    pub async fn next(&mut self) -> (RequestId, Outcome) {
        // Panics are caught inside the tasks, so only one that was dropped has no outcome.
        loop {
            let joined = tokio::select! {
                Some(joined) = self.calls.join_next() => joined.ok().flatten(),
                Some(joined) = self.reads.join_next() => joined.ok(),
                else => std::future::pending().await,
            };
            if let Some(outcome) = joined {
                return outcome;
            }
        }
    }

    /// Drops the requests that have not started and all later ones, but for those that record a launch.
    pub fn wind_down(&mut self) {
        self.reads.abort_all();
        for lane in Lane::ALL.into_iter().filter(|&lane| lane != Lane::Records) {
            self.lanes[lane as usize].close();
        }
    }

    /// Whether a request that may change something is open.
    pub fn is_busy(&self) -> bool {
        !self.calls.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use kerf_engine::ObjectRef;
    use serde_json::json;

    use super::*;

    #[test]
    fn writes_that_cannot_wait_share_no_lane_with_those_that_come_in_floods() {
        let lane = |controller, kind| {
            let object = ObjectRef { kind, namespace: "".into(), name: "a".into(), uid: "u".into() };
            Lane::of_kube(controller, &KubeRequest::Patch { object, patch: json!({}) })
        };
        assert_eq!(lane("interruption", Kind::NodeClaim), Lane::Urgent);
        assert_eq!(lane(TERMINATION, Kind::Node), Lane::Urgent);
        assert_eq!(lane(DRIFT, Kind::NodeClaim), Lane::Bulk);
        assert_eq!(lane("steering", Kind::Pod), Lane::OtherKube);
        assert_eq!(lane(LIFECYCLE_CONTROLLER, Kind::NodeClaim), Lane::Records);
        assert_eq!(lane(LIFECYCLE_CONTROLLER, Kind::Node), Lane::OtherKube);
        assert_eq!(Lane::ALL.map(|lane| lane as usize), [0, 1, 2, 3, 4, 5, 6]);
    }
}
