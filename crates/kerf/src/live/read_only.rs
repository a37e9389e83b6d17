//! AWS, with every call that could change something refused before it is sent.

use kerf_aws::calls::{AwsApi, AwsError, AwsResult};

pub struct ReadOnly<A>(pub A);

/// Is in the message of each error that a refusal causes.
pub const REFUSAL: &str = "a command that only reads never calls";

/// Goes by the verb, so that a call added later is refused unless it plainly reads. EKS is not asked
/// either, since the cluster's name may not be known.
fn is_allowed(method: &str) -> bool {
    method != "describe_cluster" && ["describe_", "get_", "list_"].iter().any(|verb| method.starts_with(verb))
}

macro_rules! guard {
    ($($method:ident($request:ty) -> $response:ty;)*) => {
        impl<A: AwsApi> AwsApi for ReadOnly<A> {
            $(async fn $method(&self, request: $request) -> AwsResult<$response> {
                let method = stringify!($method);
                if !is_allowed(method) {
                    return Err(AwsError::service(403, "ReadOnly", format!("{REFUSAL} {method}")));
                }
                self.0.$method(request).await
            })*
        }
    };
}

kerf_aws::with_aws_calls!(guard);
