//! Reads the cluster and the account. Nothing here judges, and nothing fails: what cannot be read is a gap.

mod account;
mod classes;
mod cluster;
pub(super) mod eks;
mod rights;

use jiff::Timestamp;
use kerf_aws::calls::{AwsResult, Page};
use kerf_kube::Client;

use super::facts::Facts;
use super::gap::{Gap, Seen};
use super::settings::Settings;
use super::shell::Shell;

pub async fn all(client: Client, mut settings: Settings, mut shell: Shell, now: Timestamp) -> Facts {
    let kube = Box::pin(cluster::read(client, &mut settings)).await;
    let (aws, region) = Box::pin(account::read(&kube, &mut settings, now)).await;
    shell.region = region;
    Facts { now, settings, shell, kube, aws }
}

fn seen<T>(action: &str, result: AwsResult<T>) -> Seen<T> {
    result.map_err(|error| Gap::of_aws(action, &error))
}

/// Takes the error `code` to mean that there is no such thing.
fn optional<T>(action: &str, code: &str, result: AwsResult<T>) -> Seen<Option<T>> {
    match result {
        Err(error) if error.is(code) => Ok(None),
        other => seen(action, other).map(Some),
    }
}

async fn all_pages<T>(
    action: &str,
    page_at: impl AsyncFn(Option<String>) -> AwsResult<Page<T>>,
) -> Seen<Vec<T>> {
    seen(action, kerf_aws::calls::all_pages(|token| page_at(token)).await)
}
