//! The nodes' role. An instance whose role the API server does not know boots, and never joins.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{policy, some};
use crate::doctor::facts::{Class, Facts, NodeRole, role_name};
use crate::doctor::gap::{Gap, Seen};
use crate::doctor::report::{Check, Status};
use crate::doctor::settings::{Key, Source};
use crate::doctor::shell;
use crate::live::json::Json;

const EC2: &str = "ec2.amazonaws.com";
const NEVER: &str = "so its instances launch and never join";

pub fn check(facts: &Facts, check: &mut Check) -> Seen<String> {
    let mut known = BTreeSet::new();
    for class in facts.aws.classes.as_ref()? {
        let (title, iam) = (class.title(), |words: &[&str]| facts.shell.aws(&[&["iam"], words].concat()));
        match check.seen(&class.role) {
            None => {}
            Some(NodeRole::NoProfile(name)) => check.fail(
                format!("IAM has no instance profile {name}, which {title} names"),
                "correct spec.instanceProfile, or create the profile and give it the nodes' role",
                [
                    iam(&["create-instance-profile", "--instance-profile-name", name]),
                    iam(&["add-role-to-instance-profile", "--instance-profile-name", name, "--role-name", "ROLE"]),
                ],
            ),
            Some(NodeRole::EmptyProfile(name)) => check.fail(
                format!("The instance profile {name} of {title} holds no role, {NEVER}"),
                "give it the nodes' role",
                [iam(&["add-role-to-instance-profile", "--instance-profile-name", name, "--role-name", "ROLE"])],
            ),
            Some(NodeRole::NoRole(name)) => check.find(
                Status::fail_if(!class.is_assumed || facts.settings.source(Key::NodeRole) == Some(Source::Flag)),
                format!("IAM has no role {name}, which {title} names"),
                "create the nodes' role as docs/aws-setup.md shows, or name one of these in spec.role or --node-role",
                [iam(&["list-roles", "--query", "Roles[].RoleName"])],
            ),
            Some(NodeRole::Found { arn, trust_policy, entry }) => {
                let name = role_name(arn);
                if let Some(trust) = check.seen(trust_policy).filter(|it| !policy::allows(it, ("Service", EC2), "sts:AssumeRole", &[])) {
                    let document = policy::with(trust, json!({"Effect": "Allow", "Principal": {"Service": EC2}, "Action": "sts:AssumeRole"}));
                    let command = iam(&["update-assume-role-policy", "--role-name", name, "--policy-document", &document]);
                    check.fail(format!("The role {name} does not trust EC2, {NEVER}"), "add that to its trust policy", [command]);
                }
                let entry_type = entry.as_ref().map(|it| it.as_ref().map(|entry| &*entry.entry_type)).map_err(Gap::from);
                let means = Joining { facts, class, arn }.judge(entry_type, check);
                known.extend(check.seen(&means).map(|means| format!("{name} {means}")));
            }
        }
    }
    Ok(some(known))
}

struct Joining<'a> {
    facts: &'a Facts,
    class: &'a Class,
    arn: &'a str,
}

impl Joining<'_> {
    /// Returns how the API server knows the role.
    fn judge(&self, entry_type: Seen<Option<&str>>, check: &mut Check) -> Seen<&'static str> {
        let (name, is_windows) = (role_name(self.arn), self.class.object.ami_family().is_windows());
        let cluster = self.facts.aws.eks.as_ref()?.as_ref();
        let mode = cluster.map(|cluster| cluster.authentication_mode.as_deref().unwrap_or("CONFIG_MAP"));
        let has_entries = mode.is_some_and(|mode| mode != "CONFIG_MAP");
        let wanted = if is_windows { "EC2_WINDOWS" } else { "EC2_LINUX" };
        let create = || self.eks("create-access-entry", &["--type", wanted]);

        // An access entry beats aws-auth, even one that lets no node in.
        if has_entries && let Ok(Some(found)) = entry_type {
            if found != wanted && found != "EC2_WINDOWS" {
                let effect = if found == "EC2_LINUX" {
                    "so kube-proxy does not work on its Windows nodes"
                } else {
                    NEVER
                };
                check.fail(
                    format!("The access entry of the role {name} has the type {found}, not {wanted}, {effect}"),
                    "replace the entry, since its type cannot be changed. If anything else uses the role as it is, give these nodes another",
                    [self.eks("delete-access-entry", &[])?, create()?],
                );
            }
            return Ok("has an access entry");
        }
        let mut hint = String::new();
        if mode != Some("API") {
            match self.flaw_in_aws_auth(is_windows)? {
                None => return Ok("is in aws-auth"),
                Some(flaw) => hint = flaw,
            }
        }
        let message = match mode {
            None => {
                return Err(Gap::blocked(format!(
                    "how nodes with the role {name} join a cluster outside EKS is not known"
                )));
            }
            Some("API") => format!(
                "The role {name} has no access entry, and the cluster does not read aws-auth, {NEVER}"
            ),
            Some(_) if !hint.is_empty() => {
                format!("The role {name} has no access entry, and {hint}, {NEVER}")
            }
            Some(_) => format!("The role {name} is in neither aws-auth nor an access entry, {NEVER}"),
        };
        if has_entries {
            entry_type?;
            check.fail(message, "give it an access entry", [create()?]);
        } else {
            let (scope, arn) = (self.facts.aws.scope.as_ref()?, self.without_path());
            let mut words = vec![
                "eksctl",
                "create",
                "iamidentitymapping",
                "--cluster",
                &scope.cluster,
                "--region",
                &scope.region,
            ];
            words.extend(["--arn", &arn, "--username", "system:node:{{EC2PrivateDNSName}}"]);
            words.extend(groups(is_windows).flat_map(|group| ["--group", group]));
            check.fail(
                message,
                "map it in aws-auth, since the cluster does not use access entries",
                [shell::line(words)],
            );
        }
        Ok("")
    }

    /// Empty if the role is not there at all.
    fn flaw_in_aws_auth(&self, is_windows: bool) -> Seen<Option<String>> {
        let text = self.facts.kube.aws_auth.as_ref()?["mapRoles"].text();
        let mappings = match serde_saphyr::from_str::<Value>(text) {
            _ if text.trim().is_empty() => Value::Null,
            Ok(mappings) if mappings.is_array() || mappings.is_null() => mappings,
            _ => return Ok(Some("mapRoles in aws-auth is not a list in YAML".into())),
        };
        let find =
            |arn: &str| mappings.items().iter().rfind(|it| it["rolearn"].text().eq_ignore_ascii_case(arn));
        let Some(mapping) = find(&self.without_path()) else {
            let flaw = find(self.arn).map(|_| "aws-auth has its ARN with the path, which must be left out");
            return Ok(Some(flaw.unwrap_or_default().into()));
        };
        let lacking = Vec::from_iter(
            groups(is_windows).filter(|&group| !mapping["groups"].items().iter().any(|it| it == group)),
        );
        Ok(match mapping["username"].text() {
            _ if !lacking.is_empty() => Some(format!("aws-auth does not put it in {}", lacking.join(" or "))),
            user if !user.starts_with("system:node:") => {
                Some(format!("aws-auth gives it the user {user:?}, not a node's"))
            }
            _ => None,
        })
    }

    fn without_path(&self) -> String {
        format!("{}/{}", self.arn.split('/').next().unwrap_or_default(), role_name(self.arn))
    }

    fn eks(&self, verb: &str, more: &[&str]) -> Seen<String> {
        let cluster = &self.facts.aws.scope.as_ref()?.cluster;
        Ok(self
            .facts
            .shell
            .aws(&[&["eks", verb, "--cluster-name", cluster, "--principal-arn", self.arn], more].concat()))
    }
}

fn groups<'a>(is_windows: bool) -> impl Iterator<Item = &'a str> {
    ["system:bootstrappers", "system:nodes"].into_iter().chain(is_windows.then_some("eks:kube-proxy-windows"))
}
