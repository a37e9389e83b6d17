mod notices;
mod rates;
mod sizes;
mod standard;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kerf_api::{Ec2NodeClass, Ec2NodeClassStatus, NodeClaim};
use kerf_model::{InstanceTypes, Labels, Resources, SmolStr};

pub use self::notices::{Content, Message, Notice, NoticeKind, Response};
pub use self::rates::{Allowance, Rate, Rates};
pub use self::sizes::{Size, Sizes};
pub use self::standard::{DriftRule, DriftTest, Images, RepairPolicy, Standard};

/// All that the engine asks of a cloud. It passes node classes through without reading their spec.
#[derive(Clone, Debug)]
pub enum CloudRequest {
    /// Answered with `Class`. Asked when the class changes, when `refresh_after` has passed, and
    /// after a launch found no capacity, so an answer from caches must be cheap.
    ResolveClass(Arc<Ec2NodeClass>),
    /// Deletes what the cloud made for a class that no claim uses any more. Answered with `Done`.
    ReleaseClass(Arc<Ec2NodeClass>),
    /// Answered with `Launch`. However often one attempt of one claim is asked for, by however many
    /// processes, it makes at most one instance. The engine moves to the next attempt only after
    /// [`LaunchOutcome::Failed`]; after an error, whose outcome is unknown, it repeats this one.
    Launch { claim: Arc<NodeClaim>, class: Arc<Ec2NodeClass>, attempt: u32, overlays: super::PoolOverlays },
    /// The instances launched for a claim that may not know of them. Answered with `Instances`,
    /// which leaves out terminated ones, and may miss one that is only seconds old.
    FindInstances(Arc<NodeClaim>),
    /// Every instance of this cluster that was launched for a claim and is not terminated.
    /// Answered with `Instances`; a failed page fails the request.
    ListInstances,
    /// Answered with `State`.
    Describe { provider_id: SmolStr },
    /// Starts the termination unless it is under way. Answered with `State`.
    Terminate { provider_id: SmolStr },
    /// Names an instance after its Node. Answered with `Annotations` for the claim, which record that
    /// it is done; a claim that has them already is answered without a call.
    Tag(Arc<NodeClaim>),
    /// Asked once a minute, to delete what is no longer in use. Answered with `Done`.
    Tidy,
    /// Waits up to 20 seconds for messages in the queue of this name. Answered with `Messages`. It may
    /// be dropped at any point.
    Receive { queue: SmolStr },
    /// Takes a message off its queue for good. Answered with `Done`.
    Acknowledge { queue: SmolStr, receipt: SmolStr },
    /// Asked once a minute. Answered with `Notices` of the instances that are unhealthy now.
    CheckHealth,
    /// The cloud is taking this claim's instance back, and should not be asked for another like it.
    /// Answered with `Done`, without a call.
    Avoid(Arc<NodeClaim>),
    /// Several `Describe`, `Terminate` or `Tag` requests, to be served with few calls. Answered with
    /// `Batch`; an error is the answer to each of them.
    Batch(Vec<CloudRequest>),
}

pub type CloudResponse = Result<CloudAnswer, CloudError>;

#[derive(Clone, Debug)]
pub enum CloudAnswer {
    Class(Box<ResolvedClass>),
    Launch(LaunchOutcome),
    Instances(Vec<Instance>),
    State(InstanceState),
    Annotations(BTreeMap<String, String>),
    Messages(Vec<Message>),
    Notices(Vec<Notice>),
    /// One for each request, in order. A request with `None` is asked again in a smaller batch, and
    /// in the end alone.
    Batch(Vec<Option<CloudResponse>>),
    Done,
}

/// A request failed, or its outcome is unknown. The engine asks again later.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CloudError {
    /// One word in CamelCase, fit for a condition.
    pub reason: SmolStr,
    pub message: String,
}

impl CloudError {
    /// The reason of a request that was refused for coming too fast. Others of its kind then slow down.
    pub const THROTTLED: &str = "RequestLimitExceeded";
}

#[derive(Clone, Debug)]
pub struct ResolvedClass {
    /// The whole status, conditions and `Ready` included. Where a lookup failed, it keeps what the
    /// class had.
    pub status: Ec2NodeClassStatus,
    /// To be set on the class: its hash and the hash's version.
    pub annotations: BTreeMap<String, String>,
    /// The same allocation for as long as nothing in it changes. They have the class's [`Sizes`].
    pub instance_types: Arc<InstanceTypes>,
    pub standard: Standard,
    /// The labels of each of the class's zones that its nodes are to keep out of for now.
    pub shifted_zones: BTreeSet<Labels>,
    /// Lookups that failed, each with its cause and fix.
    pub errors: Vec<CloudError>,
    pub refresh_after: SignedDuration,
}

#[derive(Clone, Debug)]
pub enum LaunchOutcome {
    Launched(Box<Launched>),
    /// Certainly nothing was launched, and nothing that the claim allows can be had now.
    InsufficientCapacity(String),
    /// Certainly nothing was launched by this request. The next attempt may do better.
    Failed(CloudError),
    /// This attempt was already made with a different request, by this process or an earlier one,
    /// and no instance of it can be seen yet.
    AlreadyAttempted,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launched {
    pub provider_id: SmolStr,
    pub image_id: SmolStr,
    pub capacity: Resources,
    pub allocatable: Resources,
    /// Added to the claim's, which win.
    pub labels: Labels,
    /// Added to the claim's, and win.
    pub annotations: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Instance {
    pub provider_id: SmolStr,
    pub state: InstanceState,
    pub launched_at: Timestamp,
    /// The name of the claim that it is tagged with.
    pub claim: Option<SmolStr>,
    /// What it has for each [`DriftTest::Trait`], by the rule's reason. What is not known is left out.
    pub traits: Vec<(&'static str, SmolStr)>,
    pub tenure: Tenure,
    /// The notice that its state has sent to the queue, if it is stopped.
    pub notice: Option<&'static NoticeKind>,
}

/// The terms that an instance runs on now.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tenure {
    AsLaunched,
    /// It ends with its reservation, and its drain must begin at this time.
    Until(Timestamp),
    /// If it was launched into a reservation it has lost that, and these labels are no longer true.
    OnDemand {
        void_labels: &'static [&'static str],
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstanceState {
    /// Starting, running or stopped.
    Alive,
    Terminating,
    Terminated,
    /// Long gone, or too new to be visible.
    NotFound,
}
