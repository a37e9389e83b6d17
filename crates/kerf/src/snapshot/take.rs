//! Reads a live cluster and its AWS region into a snapshot, with nothing but GETs and read-only calls.

use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use kerf_api::{Kind, Meta, Object};
use kerf_aws_client::SdkClient;
use kerf_engine::KubeError;
use kerf_kube::{Client, Query, Reader};
use kerf_model::CapacityType;
use kerf_sim::Still;
use serde_json::Value;

use super::fields::{self, UNWATCHED};
use super::format::{File, KIND, Source, Unreadable, VERSION};
use super::offerings::LabelSets;
use super::region::Region;
use super::settings::Settings;
use crate::decisions::Decisions;
use crate::live::classes::{resolve_classes, start_provider};
use crate::live::controller;

pub async fn take(kube: Client, decisions: &Decisions, now: Timestamp) -> Result<File> {
    let kubernetes_version = kube.version().await.context("cannot reach the cluster")?;
    let reader = Reader::from(kube);
    let mut controller = controller::configuration(&reader).await;
    decisions.apply(&mut controller.engine);

    // AWS comes first. It takes the longest, and the objects should be as fresh as the time says.
    let sdk = SdkClient::from_env().await?;
    let aws = kerf_aws::Settings { region: sdk.region().into(), kubernetes_version, ..controller.aws };
    let provider = start_provider(sdk, aws.clone(), now).await?;

    let mut listing = Listing::default();
    for kind in Kind::ALL {
        listing.add_watched(&reader, kind).await?;
    }
    for (api_version, kind, plural) in UNWATCHED {
        let found =
            reader.list_cut(Query::new(api_version, plural), |it| fields::cut(api_version, kind, it)).await;
        listing.add(plural, true, found)?;
    }
    let Listing { mut objects, classes, unreadable, mut warnings } = listing;
    fields::drop_history(&mut objects);

    let mut still = Still { objects: classes, ..Still::default() };
    resolve_classes(&provider, &mut still, now).await?;
    warnings.extend(still.warnings.iter().map(|warning| without_arns(warning)));

    let source = |capacity_type| {
        if provider.priced_at(capacity_type).is_some() { Source::Aws } else { Source::Fallback }
    };
    let mut label_sets = LabelSets::default();
    let node_classes =
        still.instance_types.iter().map(|(name, types)| (name.clone(), label_sets.class(types))).collect();
    Ok(File {
        kind: KIND.into(),
        version: VERSION,
        taken_at: now,
        taken_by: concat!("kerf ", env!("CARGO_PKG_VERSION")).into(),
        kubernetes_version: aws.kubernetes_version.clone(),
        settings: Settings::of(&controller.engine, &aws),
        assumed: controller.assumed,
        warnings,
        objects,
        unreadable,
        region: Region::of(
            &aws.region,
            source(CapacityType::OnDemand),
            source(CapacityType::Spot),
            &provider.catalog(),
        ),
        node_classes,
        label_sets: label_sets.into_list(),
    })
}

#[derive(Default)]
struct Listing {
    objects: Vec<Value>,
    /// With their user data, which decides whether they are ready.
    classes: Vec<Object>,
    unreadable: Vec<Unreadable>,
    warnings: Vec<String>,
}

impl Listing {
    /// It leaves out what a live plan does, in the same words.
    async fn add_watched(&mut self, reader: &Reader, kind: Kind) -> Result<()> {
        let api_version = kind.api_version();
        let keep = |json: Value| match Object::from_value(kind, &json) {
            Ok(object) => {
                self.classes.extend((kind == Kind::Ec2NodeClass).then(|| object.clone()));
                fields::cut(&api_version, kind.as_str(), fields::known_to_schema(&object).unwrap_or(json))
            }
            Err(error) => {
                let meta = Meta::of_value(&json);
                self.warnings.push(format!("{kind} {meta} cannot be read, and is left out: {}", error.fault));
                self.unreadable.push(Unreadable {
                    kind: kind.as_str().into(),
                    namespace: meta.namespace,
                    name: meta.name,
                });
                None
            }
        };
        let found = reader.list_cut(Query::new(&api_version, kind.plural()), keep).await;
        self.add(kind.plural(), kind.is_optional(), found)
    }

    fn add(&mut self, plural: &str, is_optional: bool, found: Result<Vec<Value>, KubeError>) -> Result<()> {
        match found {
            Err(KubeError::NotFound) if is_optional => {}
            Err(error @ KubeError::Refused { code: 403, .. }) if is_optional => {
                self.warnings.push(format!("{plural} are left out: {}", error.anonymous()));
            }
            Err(KubeError::NotFound) => bail!(
                "the cluster serves no {plural} v1: install `kerf crds`, after `kerf migrate` if it has older ones"
            ),
            found => {
                let mut objects = found.with_context(|| format!("cannot list {plural}"))?;
                objects.sort_by_cached_key(|object| {
                    let meta = Meta::of_value(object);
                    (meta.namespace, meta.name)
                });
                self.objects.append(&mut objects);
            }
        }
        Ok(())
    }
}

/// AWS's denials name the caller, often by an email address, and snapshots are passed around.
pub(super) fn without_arns(message: &str) -> String {
    Vec::from_iter(message.split(' ').map(|word| if word.contains("arn:") { "(an ARN)" } else { word }))
        .join(" ")
}
