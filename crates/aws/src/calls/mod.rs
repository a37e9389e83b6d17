//! Every AWS call that kerf makes, as plain data.
//!
//! The types follow AWS's API reference in names and meaning. Enumerations stay the strings that go
//! over the wire, because AWS adds values at any time. An empty list means "not sent", and a
//! `String` that AWS left out of an answer is empty.

mod error;
mod fleet;
mod health;
mod iam;
mod images;
mod inspection;
mod instance_types;
mod instances;
mod launch_templates;
mod network;
mod queue;
mod reservations;
mod services;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use error::{AwsError, AwsResult, is_denial_code};
pub use fleet::*;
pub use health::*;
pub use iam::*;
pub use images::*;
pub use inspection::*;
pub use instance_types::*;
pub use instances::*;
pub use launch_templates::*;
pub use network::*;
pub use queue::*;
pub use reservations::*;
pub use services::*;

/// Tag values by key.
pub type Tags = BTreeMap<String, String>;

/// An EC2 filter. It matches if any of its values does; `*` and `?` in a value are wildcards.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filter {
    pub name: String,
    pub values: Vec<String>,
}

impl Filter {
    pub fn new(name: impl Into<String>, values: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { name: name.into(), values: values.into_iter().map(Into::into).collect() }
    }
}

/// Tags to put on the resources of one type that a call creates.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TagSpecification {
    /// `instance`, `volume`, `fleet`, `network-interface`, `spot-instances-request` or `launch-template`.
    pub resource_type: String,
    pub tags: Tags,
}

macro_rules! aws_api {
    ($($method:ident($request:ty) -> $response:ty;)*) => {
        /// One method for each AWS call, and one page for each call of a method.
        ///
        /// A dry run never succeeds: AWS answers it with the error `DryRunOperation` if the real
        /// call would have been allowed.
        pub trait AwsApi: Send + Sync {
            $(fn $method(&self, request: $request) -> impl Future<Output = AwsResult<$response>> + Send;)*
        }

        impl<A: AwsApi> AwsApi for Arc<A> {
            $(fn $method(&self, request: $request) -> impl Future<Output = AwsResult<$response>> + Send {
                A::$method(self, request)
            })*
        }
    };
}

/// Invokes a macro with the list of all calls, each as `method(Request) -> Response;`, so that an
/// implementation which treats them alike need not repeat it.
#[macro_export]
macro_rules! with_aws_calls {
    ($callback:ident) => {
        $callback! {
            describe_instance_types($crate::calls::DescribeInstanceTypes)
                -> $crate::calls::Page<$crate::calls::InstanceTypeInfo>;
            describe_instance_type_offerings($crate::calls::DescribeInstanceTypeOfferings)
                -> $crate::calls::Page<$crate::calls::InstanceTypeOffering>;
            describe_subnets($crate::calls::DescribeSubnets) -> $crate::calls::Page<$crate::calls::Subnet>;
            describe_security_groups($crate::calls::DescribeSecurityGroups)
                -> $crate::calls::Page<$crate::calls::SecurityGroup>;
            describe_images($crate::calls::DescribeImages) -> $crate::calls::Page<$crate::calls::Image>;
            describe_spot_price_history($crate::calls::DescribeSpotPriceHistory)
                -> $crate::calls::Page<$crate::calls::SpotPrice>;
            create_launch_template($crate::calls::CreateLaunchTemplate) -> $crate::calls::LaunchTemplate;
            describe_launch_templates($crate::calls::DescribeLaunchTemplates)
                -> $crate::calls::Page<$crate::calls::LaunchTemplate>;
            delete_launch_template($crate::calls::DeleteLaunchTemplate) -> $crate::calls::LaunchTemplate;
            create_fleet($crate::calls::CreateFleet) -> $crate::calls::Fleet;
            run_instances($crate::calls::RunInstances) -> ();
            describe_instances($crate::calls::DescribeInstances) -> $crate::calls::Page<$crate::calls::Instance>;
            terminate_instances($crate::calls::TerminateInstances) -> Vec<$crate::calls::InstanceStateChange>;
            create_tags($crate::calls::CreateTags) -> ();
            describe_instance_status($crate::calls::DescribeInstanceStatus)
                -> $crate::calls::Page<$crate::calls::InstanceStatus>;
            describe_capacity_reservations($crate::calls::DescribeCapacityReservations)
                -> $crate::calls::Page<$crate::calls::CapacityReservation>;
            describe_placement_groups($crate::calls::DescribePlacementGroups)
                -> Vec<$crate::calls::PlacementGroup>;
            get_instance_profile($crate::calls::GetInstanceProfile) -> $crate::calls::InstanceProfile;
            create_instance_profile($crate::calls::CreateInstanceProfile) -> $crate::calls::InstanceProfile;
            delete_instance_profile($crate::calls::DeleteInstanceProfile) -> ();
            add_role_to_instance_profile($crate::calls::AddRoleToInstanceProfile) -> ();
            remove_role_from_instance_profile($crate::calls::RemoveRoleFromInstanceProfile) -> ();
            list_instance_profiles($crate::calls::ListInstanceProfiles)
                -> $crate::calls::Page<$crate::calls::InstanceProfile>;
            get_parameter($crate::calls::GetParameter) -> $crate::calls::Parameter;
            get_products($crate::calls::GetProducts) -> $crate::calls::Page<String>;
            describe_cluster($crate::calls::DescribeCluster) -> $crate::calls::Cluster;
            get_managed_resource($crate::calls::GetManagedResource) -> $crate::calls::ManagedResource;
            get_queue_url($crate::calls::GetQueueUrl) -> String;
            receive_message($crate::calls::ReceiveMessage) -> Vec<$crate::calls::Message>;
            delete_message($crate::calls::DeleteMessage) -> ();
        }
    };
}

with_aws_calls!(aws_api);

/// One page of a list. A page may be empty and still have a successor.
#[derive(Clone, Debug, PartialEq)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Absent on the last page. IAM calls it `Marker`.
    pub next_token: Option<String>,
}

impl<T> Default for Page<T> {
    fn default() -> Self {
        Self { items: Vec::new(), next_token: None }
    }
}

/// The whole of a list, or an error: never a part of it.
pub async fn all_pages<T, F>(mut page_at: impl FnMut(Option<String>) -> F) -> AwsResult<Vec<T>>
where
    F: Future<Output = AwsResult<Page<T>>>,
{
    let (mut items, mut token, mut seen) = (Vec::new(), None, BTreeSet::new());
    loop {
        let page = page_at(token).await?;
        items.extend(page.items);
        match page.next_token {
            None => return Ok(items),
            Some(next) if seen.insert(next.clone()) => token = Some(next),
            Some(_) => return Err(AwsError::NoAnswer("the pages of the list go round in a circle".into())),
        }
    }
}
