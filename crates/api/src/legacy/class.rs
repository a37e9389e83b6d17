//! An AWSNodeTemplate, an inline provider or a v1beta1 EC2NodeClass to a v1 EC2NodeClass.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::fields::{self, Fields};
use super::pool::ClassKey;
use super::{Generation, Identity, Notes, PLACEHOLDER, Settings, selectors, settings};
use crate::manifest::Document;
use crate::names::{RESERVED_TAG_PREFIX, RESERVED_TAGS};
use crate::objects::remove_nulls;
use crate::schema::patterns;
use crate::{AmiFamily, Errors, FieldError, admit};

const SHARED: [&str; 8] = [
    "amiFamily",
    "blockDeviceMappings",
    "context",
    "detailedMonitoring",
    "instanceProfile",
    "metadataOptions",
    "tags",
    "userData",
];
const ALPHA: [&str; 6] =
    ["amiSelector", "apiVersion", "kind", "launchTemplate", "securityGroupSelector", "subnetSelector"];
const BETA: [&str; 6] = [
    "amiSelectorTerms",
    "associatePublicIPAddress",
    "instanceStorePolicy",
    "role",
    "securityGroupSelectorTerms",
    "subnetSelectorTerms",
];
const TERM_LISTS: [&str; 3] = ["amiSelectorTerms", "securityGroupSelectorTerms", "subnetSelectorTerms"];

const UBUNTU_ROOT: &str = "/dev/sda1";
const CANONICAL_ACCOUNT: &str = "099720109477";

/// A class whose name and kubelet settings are not settled yet.
pub struct Class<'a> {
    pub document: &'a Document,
    pub generation: Generation,
    pub key: ClassKey,
    metadata: Value,
    pub spec: Value,
}

impl<'a> Class<'a> {
    pub fn convert(
        document: &'a Document,
        generation: Generation,
        settings: &Settings,
        notes: &mut Notes,
    ) -> Result<Self, Errors> {
        let (metadata, spec) = fields::open(document, notes)?;
        let name = document.name.clone();
        let (key, spec) = match generation {
            Generation::Alpha => (ClassKey::Template(name), from_alpha(spec, "spec", settings, notes)?),
            Generation::Beta => (ClassKey::NodeClass(name), from_beta(spec, settings, notes)?),
            Generation::V1 if spec.is_object() => {
                report_placeholders(&spec, notes);
                (ClassKey::NodeClass(name), spec)
            }
            Generation::V1 => return Err(FieldError::new("spec", "must be a map").into()),
        };
        Ok(Self { document, generation, key, metadata, spec })
    }

    /// `document` is the Provisioner.
    pub fn inline(
        document: &'a Document,
        provider: Value,
        settings: &Settings,
        notes: &mut Notes,
    ) -> Result<Self, Errors> {
        let spec = from_alpha(provider, "spec.provider", settings, notes)?;
        let key = ClassKey::Inline(document.name.clone());
        Ok(Self { document, generation: Generation::Alpha, key, metadata: json!({}), spec })
    }

    /// The v1 object, if an API server would store it.
    pub fn finish(&self, name: &str, kubelet: &Value) -> Result<Value, Errors> {
        let mut object = json!({
            "apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": self.metadata, "spec": self.spec,
        });
        object["metadata"]["name"] = name.into();
        object["spec"]["kubelet"] = kubelet.clone();
        remove_nulls(&mut object);
        admit(object.clone())?;
        Ok(object)
    }

    /// Gives faults of the result the names that the fields had in the input.
    pub fn trace_back(&self, mut errors: Errors) -> Errors {
        if self.generation == Generation::Alpha {
            for fault in errors.0.iter_mut().filter(|fault| fault.field.contains("SelectorTerms")) {
                fault.field.truncate(fault.field.find("Terms").unwrap_or_default());
            }
        }
        match self.key {
            ClassKey::Inline(_) => fields::trace_back(errors, &[("spec", "spec.provider")]),
            _ => errors,
        }
    }
}

fn from_alpha(old: Value, path: &str, settings: &Settings, notes: &mut Notes) -> Result<Value, Errors> {
    let mut old = Fields::new(path, old, &[&SHARED[..], &ALPHA].concat())?;
    // The spec's type embedded a TypeMeta, which meant nothing.
    for name in ["apiVersion", "kind"] {
        old.take(name);
    }
    let subnets = selectors::terms(&mut old, "subnetSelector")?;
    let mut groups = selectors::terms(&mut old, "securityGroupSelector")?;
    let mut images = selectors::terms(&mut old, "amiSelector")?;
    if !images.is_empty() {
        notes.note(
            old.path("amiSelector"),
            "an image's tags no longer say which instance types it is for: only its architecture does",
        );
    }
    let mut family = old.read::<String>("amiFamily")?.unwrap_or("AL2".into());
    let template: Option<String> = old.read("launchTemplate")?;
    if let Some(template) = &template {
        notes.action(
            old.path("launchTemplate"),
            format_args!(
                "has no equivalent. Copy the image, security groups and instance profile of {template:?} \
                 over each {PLACEHOLDER}, and its user data, disks and metadata options into the class"
            ),
        );
        family = "Custom".into();
        for terms in [&mut groups, &mut images].into_iter().filter(|terms| terms.is_empty()) {
            terms.push(json!({"name": PLACEHOLDER}));
        }
    }
    for (name, terms) in [("subnetSelector", &subnets), ("securityGroupSelector", &groups)] {
        if terms.is_empty() {
            return Err(old.fault(name, "is required").into());
        }
    }

    let mut spec = old.rest();
    spec["subnetSelectorTerms"] = subnets.into();
    spec["securityGroupSelectorTerms"] = groups.into();
    spec["amiSelectorTerms"] = images.into();
    if spec.get("instanceProfile").is_none() {
        match &settings.identity {
            _ if template.is_some() => spec["instanceProfile"] = PLACEHOLDER.into(),
            Some(Identity::Role(role)) => spec["role"] = role.as_str().into(),
            Some(Identity::InstanceProfile(profile)) => spec["instanceProfile"] = profile.as_str().into(),
            None => {
                spec["instanceProfile"] = PLACEHOLDER.into();
                notes.action(
                    format!("{path}.instanceProfile"),
                    format_args!(
                        "came from aws.defaultInstanceProfile, and is {PLACEHOLDER} for now. Add the ConfigMap \
                         {} to the input, or pass --instance-profile or --role",
                        settings::NAME
                    ),
                );
            }
        }
    }
    if !settings.is_given {
        notes.note(
            "",
            format_args!(
                "the ConfigMap {} is not in the input, so its defaults are assumed: no tags for all nodes, \
                 pods limited by network interfaces, and no drift",
                settings::NAME
            ),
        );
    }
    // Options that were given in part went to EC2 as they were, and it filled in the rest.
    if let Some(Value::Object(options)) = spec.get_mut("metadataOptions") {
        options.entry("httpPutResponseHopLimit").or_insert(1.into());
        if !options.contains_key("httpTokens") {
            options.insert("httpTokens".into(), "optional".into());
            notes.note(
                format!("{path}.metadataOptions.httpTokens"),
                "was left to EC2, and is written as its default, optional. Make it required if your image or \
                 account did",
            );
        }
    } else if spec.get("metadataOptions").is_none() {
        notes.note(
            format!("{path}.metadataOptions"),
            "in an IPv6 cluster, set httpProtocolIPv6 to enabled: that is no longer done for you",
        );
    }
    Ok(modernize(spec, &family, path, settings, notes)?)
}

fn from_beta(old: Value, settings: &Settings, notes: &mut Notes) -> Result<Value, Errors> {
    let mut old = Fields::new("spec", old, &[&SHARED[..], &BETA].concat())?;
    let family: String = old.read("amiFamily")?.ok_or_else(|| old.fault("amiFamily", "is required"))?;
    let spec = old.rest();
    for list in TERM_LISTS {
        for (index, term) in spec[list].as_array().into_iter().flatten().enumerate() {
            let tags = term["tags"].as_object().into_iter().flatten();
            for (key, _) in tags.filter(|(_, value)| value.as_str().is_some_and(|it| it.contains(','))) {
                notes.action(
                    format!("spec.{list}[{index}].tags.{key}"),
                    "is kept as one value. Karpenter 0.32 read its comma as \"or\": for that, give each value a term",
                );
            }
        }
    }
    Ok(modernize(spec, &family, "spec", settings, notes)?)
}

/// Writes out the defaults that both old generations had, and deals with what v1 no longer takes.
fn modernize(
    mut spec: Value,
    family: &str,
    path: &str,
    settings: &Settings,
    notes: &mut Notes,
) -> Result<Value, FieldError> {
    choose_images(&mut spec, family, path, notes)?;
    if spec.get("metadataOptions").is_none() {
        spec["metadataOptions"] =
            json!({"httpEndpoint": "enabled", "httpProtocolIPv6": "disabled", "httpTokens": "required"});
    }
    if let Some(options) = spec["metadataOptions"].as_object_mut()
        && !options.contains_key("httpPutResponseHopLimit")
    {
        options.insert("httpPutResponseHopLimit".into(), 2.into());
        notes.note(
            format!("{path}.metadataOptions"),
            "the old hop limit of 2 is written out; v1's default of 1 would cut pods off from instance metadata",
        );
    }
    if spec.get("associatePublicIPAddress").is_none() {
        notes.note(
            "",
            "launches in private subnets no longer refuse a public address outright. If a policy of your \
             account asks for that, set associatePublicIPAddress to false",
        );
    }
    merge_tags(&mut spec, path, settings, notes);
    round_volume_sizes(&mut spec, path, notes);
    Ok(spec)
}

fn choose_images(spec: &mut Value, name: &str, path: &str, notes: &mut Notes) -> Result<(), FieldError> {
    let field = format!("{path}.amiFamily");
    let is_ubuntu = name == "Ubuntu";
    let wanted = if is_ubuntu { "AL2" } else { name };
    let family = *AmiFamily::ALL.iter().find(|family| family.to_string() == wanted).ok_or_else(|| {
        let known = "AL2, AL2023, Bottlerocket, Custom, Ubuntu, Windows2019, Windows2022";
        FieldError::new(&field, format_args!("{name:?} is not one of {known}"))
    })?;
    spec["amiFamily"] = wanted.into();

    if spec["amiSelectorTerms"].is_null() || spec["amiSelectorTerms"] == json!([]) {
        let alias =
            family.alias_name().ok_or_else(|| FieldError::new(&field, "Custom needs an image selector"))?;
        spec["amiSelectorTerms"] = if is_ubuntu {
            notes.action(
                &field,
                format_args!(
                    "Ubuntu's images are no longer found for you. Put the name of Canonical's EKS image for \
                     your Kubernetes version in the place of {PLACEHOLDER}"
                ),
            );
            json!([{"name": PLACEHOLDER, "owner": CANONICAL_ACCOUNT}])
        } else {
            notes.note(
                &field,
                format_args!("becomes the alias {alias}@latest, so each new image drifts the nodes"),
            );
            if family == AmiFamily::Al2 {
                notes.note(
                    &field,
                    "AL2 has no images for Kubernetes 1.33 or later; move to AL2023 before that",
                );
            }
            json!([{"alias": format!("{alias}@latest")}])
        };
    }

    let user_data = spec["userData"].as_str().unwrap_or_default();
    if family == AmiFamily::Custom && !user_data.contains("karpenter.sh/unregistered") {
        notes.action(
            format!("{path}.userData"),
            "with the family Custom, it must now register the node with the taint karpenter.sh/unregistered:NoExecute",
        );
    } else if family == AmiFamily::Al2023 && user_data.contains("NodeConfig") {
        notes.action(
            format!("{path}.userData"),
            "the generated NodeConfig now overrides yours. Move maxPods, reserved resources and the like to \
             spec.kubelet, and labels and taints to the pool",
        );
    }
    if is_ubuntu {
        notes.note(
            &field,
            format_args!("Ubuntu becomes AL2, which boots the same way, with {UBUNTU_ROOT} as its root"),
        );
        give_ubuntu_root(&mut spec["blockDeviceMappings"]);
    }
    Ok(())
}

/// AL2 would make a volume for `/dev/xvda`, and count that one as the node's storage.
fn give_ubuntu_root(disks: &mut Value) {
    if disks.is_null() || *disks == json!([]) {
        let ebs = json!({"volumeSize": "20Gi", "volumeType": "gp3", "encrypted": true});
        *disks = json!([{"deviceName": UBUNTU_ROOT, "ebs": ebs}]);
    }
    if let Some(disks) = disks.as_array_mut().filter(|disks| !disks.iter().any(|it| it["rootVolume"] == true))
        && let Some(root) = disks.iter_mut().find(|disk| disk["deviceName"] == UBUNTU_ROOT)
    {
        root["rootVolume"] = true.into();
    }
}

fn merge_tags(spec: &mut Value, path: &str, settings: &Settings, notes: &mut Notes) {
    if spec.get("tags").is_none() && !settings.tags.is_empty() {
        spec["tags"] = json!({});
    }
    let Some(Value::Object(tags)) = spec.get_mut("tags") else { return };
    for (key, value) in &settings.tags {
        tags.entry(key).or_insert(value.as_str().into());
    }
    tags.retain(|key, value| {
        let is_reserved = RESERVED_TAGS.contains(&key.as_str()) || key.starts_with(RESERVED_TAG_PREFIX);
        if is_reserved {
            notes.action(
                format!("{path}.tags.{key}"),
                format_args!("{value} is left out: only kerf may set this tag"),
            );
        }
        !is_reserved
    });
}

/// A size could be any quantity, which was rounded up to whole GiB for EC2.
fn round_volume_sizes(spec: &mut Value, path: &str, notes: &mut Notes) {
    static ALLOWED: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(patterns::VOLUME_SIZE).ok());
    let Some(Value::Array(disks)) = spec.get_mut("blockDeviceMappings") else { return };
    for (index, disk) in disks.iter_mut().enumerate() {
        let Some(size) = disk.pointer_mut("/ebs/volumeSize") else { continue };
        let text = size.as_str().map_or_else(|| size.to_string(), str::to_owned);
        let Ok(bytes) = text.parse::<kerf_model::Quantity>() else { continue };
        if let Ok(bytes) = u64::try_from(bytes.units())
            && !ALLOWED.as_ref().is_some_and(|allowed| allowed.is_match(&text))
        {
            let rounded = format!("{}Gi", bytes.div_ceil(1 << 30));
            let field = format!("{path}.blockDeviceMappings[{index}].ebs.volumeSize");
            notes
                .note(field, format_args!("{text} is written as {rounded}, the size that EC2 was asked for"));
            *size = rounded.into();
        }
    }
}

/// Of an earlier conversion: kerf's own, or that of Karpenter's webhook for Ubuntu.
fn report_placeholders(spec: &Value, notes: &mut Notes) {
    for (name, value) in spec.as_object().into_iter().flatten() {
        let text = value.to_string();
        for word in
            [PLACEHOLDER, "ami-placeholder"].iter().filter(|word| text.contains(&format!("\"{word}\"")))
        {
            notes.action(format!("spec.{name}"), format_args!("still has {word} where a real value belongs"));
        }
    }
}
