//! [`kerf_aws::calls::AwsApi`] on the official AWS SDK.
//!
//! This crate translates and sends. It decides nothing, keeps no cache and follows no page token.

#![allow(clippy::disallowed_methods)]

mod answers;
mod attempts;
mod calls;
mod inspection;
mod requests;

use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{AppName, BehaviorVersion, ConfigLoader, Region, SdkConfig};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::{self, rustls_provider::CryptoMode};

pub use crate::attempts::Attempt;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// A page of a thousand instances, or a fleet of many overrides, can take tens of seconds.
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(60);
const CALL_TIMEOUT: Duration = Duration::from_secs(120);
/// The longest long poll, and a little more. A connection that died unnoticed must not use up the two minutes of a
/// spot warning.
const QUEUE_ATTEMPT_TIMEOUT: Duration = Duration::from_secs(25);

/// A connection to one region of one AWS account. Clones share connections and credentials.
#[derive(Clone, Debug)]
pub struct SdkClient {
    region: String,
    ec2: aws_sdk_ec2::Client,
    /// For `CreateFleet`. Were the SDK to repeat a launch whose answer was lost, and the repeat be
    /// throttled, the caller would see a refusal although an instance is running.
    ec2_without_retries: aws_sdk_ec2::Client,
    eks: aws_sdk_eks::Client,
    events: aws_sdk_eventbridge::Client,
    iam: aws_sdk_iam::Client,
    pricing: aws_sdk_pricing::Client,
    sqs: aws_sdk_sqs::Client,
    ssm: aws_sdk_ssm::Client,
    sts: aws_sdk_sts::Client,
    zonal_shift: aws_sdk_arczonalshift::Client,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "no AWS region is configured and the instance metadata service gave none; \
     set AWS_REGION to the cluster's region"
)]
pub struct NoRegion;

impl SdkClient {
    /// Takes credentials, region and endpoints (`AWS_ENDPOINT_URL`) from AWS's standard chain.
    /// Credentials are first needed, and found missing, by the first call.
    pub async fn from_env() -> Result<Self, NoRegion> {
        Self::from_config(&Self::config_loader().load().await)
    }

    /// The same, in a region that need not be the chain's.
    pub async fn in_region(region: &str) -> Result<Self, NoRegion> {
        Self::from_config(&Self::config_loader().region(Region::new(region.to_owned())).load().await)
    }

    /// AWS's standard chain with kerf's HTTP client and timeouts, for a caller that overrides part of it.
    #[doc(hidden)]
    pub fn config_loader() -> ConfigLoader {
        // The SDK's own default client does the same, but on a TLS library that needs a C toolchain.
        let http_client =
            aws_smithy_http_client::Builder::new().build_with_connector_fn(|settings, runtime| {
                let mut connector = aws_smithy_http_client::Connector::builder()
                    .tls_provider(tls::Provider::Rustls(CryptoMode::Ring))
                    .proxy_config(ProxyConfig::from_env());
                connector.set_connector_settings(settings.cloned());
                connector.set_sleep_impl(runtime.and_then(|runtime| runtime.sleep_impl()));
                connector.build()
            });
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .operation_attempt_timeout(ATTEMPT_TIMEOUT)
            .operation_timeout(CALL_TIMEOUT)
            .build();
        let app_name = AppName::new(concat!("kerf-", env!("CARGO_PKG_VERSION")))
            .expect("a Cargo version has only characters that an app name allows");
        aws_config::defaults(BehaviorVersion::latest())
            .http_client(http_client)
            .timeout_config(timeouts)
            .app_name(app_name)
    }

    #[doc(hidden)]
    pub fn from_config(config: &SdkConfig) -> Result<Self, NoRegion> {
        let region =
            config.region().map(Region::to_string).filter(|name| !name.is_empty()).ok_or(NoRegion)?;
        let without_retries =
            aws_sdk_ec2::config::Builder::from(config).retry_config(RetryConfig::disabled());
        let pricing = aws_sdk_pricing::config::Builder::from(config)
            .region(Region::from_static(pricing_region(&region)));
        let timeouts = config.timeout_config().map_or_else(TimeoutConfig::builder, TimeoutConfig::to_builder);
        let sqs = aws_sdk_sqs::config::Builder::from(config)
            .timeout_config(timeouts.operation_attempt_timeout(QUEUE_ATTEMPT_TIMEOUT).build());
        Ok(Self {
            ec2: aws_sdk_ec2::Client::new(config),
            ec2_without_retries: aws_sdk_ec2::Client::from_conf(without_retries.build()),
            eks: aws_sdk_eks::Client::new(config),
            events: aws_sdk_eventbridge::Client::new(config),
            iam: aws_sdk_iam::Client::new(config),
            pricing: aws_sdk_pricing::Client::from_conf(pricing.build()),
            sqs: aws_sdk_sqs::Client::from_conf(sqs.build()),
            ssm: aws_sdk_ssm::Client::new(config),
            sts: aws_sdk_sts::Client::new(config),
            zonal_shift: aws_sdk_arczonalshift::Client::new(config),
            region,
        })
    }

    pub fn region(&self) -> &str {
        &self.region
    }
}

/// The Pricing API has endpoints in few regions. Each knows the prices of its whole partition, and takes no
/// credentials from another. GovCloud has none.
pub fn pricing_region(region: &str) -> &'static str {
    const BY_PREFIX: [(&str, &str); 8] = [
        ("us-iso-", "us-iso-east-1"),
        ("us-isob-", "us-isob-east-1"),
        ("us-isof-", "us-isof-south-1"),
        ("eu-isoe-", "eu-isoe-west-1"),
        ("eusc-", "eusc-de-east-1"),
        ("cn-", "cn-northwest-1"),
        ("ap-", "ap-south-1"),
        ("eu-", "eu-central-1"),
    ];
    BY_PREFIX.iter().find(|(prefix, _)| region.starts_with(prefix)).map_or("us-east-1", |(_, home)| home)
}
