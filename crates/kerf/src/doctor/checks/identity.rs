//! How the controller's pod comes by its IAM role.

use serde_json::{Value, json};

use super::policy;
use crate::doctor::facts::{Facts, role_name};
use crate::doctor::gap::Seen;
use crate::doctor::report::Check;
use crate::doctor::settings::Key;

const PODS: &str = "pods.eks.amazonaws.com";
const ACTIONS: [&str; 2] = ["sts:AssumeRole", "sts:TagSession"];
const WEB_IDENTITY: &str = "sts:AssumeRoleWithWebIdentity";

pub fn check(facts: &Facts, check: &mut Check) -> Seen<String> {
    let (namespace, name) = (facts.settings.text(Key::Namespace), facts.settings.text(Key::ServiceAccount));
    let account = format!("{namespace}/{name}");
    let role = match (facts.settings.get(Key::ControllerRole), &facts.aws.controller_role) {
        (Some(given), Ok(None)) => {
            check.fail(
                format!("IAM has no role {}, which {} names", role_name(given), facts.settings.origin(Key::ControllerRole)),
                "create the controller's role as docs/aws-setup.md shows, or correct the name. These roles exist",
                [facts.shell.aws(&["iam", "list-roles", "--query", "Roles[].Arn"])],
            );
            return Ok(String::new());
        }
        (_, role) => role.as_ref()?.as_ref(),
    };
    let scope = facts.aws.scope.as_ref()?;
    let associate = |arn| {
        let words = [
            "eks",
            "create-pod-identity-association",
            "--cluster-name",
            &scope.cluster,
            "--namespace",
            namespace,
        ];
        facts.shell.aws(&[&words[..], &["--service-account", name, "--role-arn", arn]].concat())
    };
    let Some(role) = role else {
        facts.aws.association.as_ref()?;
        facts.kube.irsa_role()?;
        check.warn(
            format!("The service account {account} has neither a Pod Identity association nor an IRSA annotation, so the controller has no role of its own"),
            "create the role as docs/aws-setup.md shows, and associate it. If its credentials come some other way, name the role with --controller-role",
            [associate(&scope.arn("iam", &format!("role/{}-karpenter", scope.cluster)))],
        );
        return Ok(String::new());
    };
    let trust = |statement: Value| {
        let document = policy::with(&role.trust_policy, statement);
        [facts.shell.aws(&[
            "iam",
            "update-assume-role-policy",
            "--role-name",
            &role.role_name,
            "--policy-document",
            &document,
        ])]
    };
    let tags = [
        ("aws:RequestTag/kubernetes-namespace", namespace),
        ("aws:RequestTag/kubernetes-service-account", name),
    ];
    let trusts_pods =
        ACTIONS.iter().all(|action| policy::allows(&role.trust_policy, ("Service", PODS), action, &tags));
    let mut differs = |arn: &str, means: &str| {
        let differs = role_name(arn) != role.role_name;
        if differs {
            let message = format!("{means} gives {account} the role {arn}, not {}", role.role_name);
            check.warn(
                message,
                "change that, or check the role that the controller really gets",
                [facts.shell.doctor(&["--controller-role", arn])],
            );
        }
        differs
    };

    if let Ok(Some(association)) = &facts.aws.association {
        let last = association.target_role_arn.as_ref();
        // A target role trusts the first role, not EKS.
        if !differs(last.unwrap_or(&association.role_arn), "Pod Identity") && last.is_none() && !trusts_pods {
            let conditions: Value = tags.into_iter().collect();
            let statement = json!({"Effect": "Allow", "Principal": {"Service": PODS}, "Action": ACTIONS, "Condition": {"StringEquals": conditions}});
            let message = format!(
                "The role {} does not let Pod Identity assume it for {account}, so the controller gets no credentials",
                role.role_name
            );
            check.fail(message, "add that to its trust policy", trust(statement));
        }
        return Ok(format!("{}, through Pod Identity for {account}", role.role_name));
    }

    let annotated = facts.kube.irsa_role()?;
    if annotated.is_some_and(|arn| differs(arn, "Its annotation")) {
        return Ok(String::new());
    }
    let issuer = facts.aws.eks.as_ref()?.as_ref().and_then(|cluster| cluster.oidc_issuer.as_deref());
    let Some(issuer) = issuer.map(|url| url.trim_start_matches("https://")) else {
        return check.skip("the cluster's OIDC issuer is not known outside EKS");
    };
    let provider = scope.arn("iam", &format!("oidc-provider/{issuer}"));
    let (keys, subject) = (
        ["sub", "aud"].map(|claim| format!("{issuer}:{claim}")),
        format!("system:serviceaccount:{namespace}:{name}"),
    );
    let claims = [(keys[0].as_str(), subject.as_str()), (&keys[1], "sts.amazonaws.com")];
    let trusts_token =
        policy::allows(&role.trust_policy, ("Federated", &provider), WEB_IDENTITY, &claims[..1]);
    let exists = facts.kube.service_account.as_ref()?.is_some();
    match (annotated, trusts_token) {
        (Some(_), true) => return Ok(format!("{}, through IRSA for {account}", role.role_name)),
        (None, true) if !exists => {
            return Ok(format!(
                "{} trusts {account}; give its ARN in the chart's serviceAccount.annotations",
                role.role_name
            ));
        }
        _ => facts.aws.association.as_ref().map(drop)?,
    }
    if annotated.is_some() {
        let conditions: Value = claims.into_iter().collect();
        let statement = json!({"Effect": "Allow", "Principal": {"Federated": provider}, "Action": WEB_IDENTITY, "Condition": {"StringEquals": conditions}});
        let message = format!(
            "The role {} does not trust this cluster's service account {account}, so the controller gets no credentials",
            role.role_name
        );
        check.fail(
            message,
            "add it to the trust policy, or install under the name and namespace that the role does trust",
            trust(statement),
        );
        return Ok(String::new());
    }
    let message = format!(
        "Nothing gives the role {} to the service account {account}, so the controller does not get it",
        role.role_name
    );
    if trusts_token {
        let annotation = format!("eks.amazonaws.com/role-arn={}", role.arn);
        let command =
            facts.shell.kubectl(&["-n", namespace, "annotate", "serviceaccount", name, &annotation]);
        check.fail(message, "annotate the account, also in the chart's serviceAccount.annotations, and restart the controller", [command]);
    } else {
        check.fail(message, "associate the two, and restart the controller", [associate(&role.arn)]);
    }
    Ok(String::new())
}
