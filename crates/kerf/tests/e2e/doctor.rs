//! `kerf doctor`: a healthy installation has no finding, and each staged fault is named with its fix.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use kerf_testbed::{Cluster, Controller, Rendered, Sandbox, chart_folder, tool, wait_until};
use serde_json::{Value, json};

use crate::bed::*;

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/kube-system/deployments/karpenter";
const CLASS: &str = "/apis/karpenter.k8s.aws/v1/ec2nodeclasses/default";
const NODE_ROLE: &str = "arn:aws:iam::111122223333:role/KarpenterNodeRole-demo";
const CATALOG: &str = "name,arch,vcpu,memory_mib,enis,ipv4_per_eni,price\nm5.large,amd64,2,8192,3,10,0.1\n";

/// What EKS has before anything is installed: a node group, and DNS on it.
const EKS: &str = "apiVersion: v1
kind: List
items:
  - {apiVersion: v1, kind: Node, metadata: {name: system-a}}
  - {apiVersion: v1, kind: Node, metadata: {name: system-b}}
  - apiVersion: v1
    kind: Service
    metadata: {name: kube-dns, namespace: kube-system}
    spec: {clusterIP: 10.100.0.10, ports: [{port: 53, protocol: UDP}]}
  - apiVersion: discovery.k8s.io/v1
    kind: EndpointSlice
    metadata: {name: kube-dns, namespace: kube-system, labels: {kubernetes.io/service-name: kube-dns}}
    addressType: IPv4
    endpoints: [{addresses: [10.0.0.53], nodeName: system-a}]";

const KARPENTER: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: karpenter, namespace: kube-system}
spec:
  replicas: 2
  selector: {matchLabels: {app.kubernetes.io/name: karpenter}}
  template:
    metadata: {labels: {app.kubernetes.io/name: karpenter}}
    spec:
      serviceAccountName: karpenter
      nodeSelector: {eks.amazonaws.com/nodegroup: system}
      containers:
        - name: controller
          image: registry.invalid/karpenter/controller:1.14.1
          env: [{name: CLUSTER_NAME, value: demo}, {name: INTERRUPTION_QUEUE, value: demo}]";

const POD: &str = "apiVersion: v1
kind: Pod
metadata: {name: web, annotations: {karpenter.sh/do-not-disrupt: 'true'}}
spec: {containers: [{name: main, image: pause, resources: {requests: {cpu: '1'}}}]}";

const PROVISIONERS: &str = "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: provisioners.karpenter.sh}
spec:
  group: karpenter.sh
  scope: Cluster
  names: {kind: Provisioner, plural: provisioners}
  versions:
    - name: v1alpha5
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}";

const WEBHOOK: &str = "apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: validation.webhook.karpenter.sh}
webhooks:
  - name: validation.webhook.karpenter.sh
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig: {service: {name: karpenter, namespace: kube-system}}";

/// One test, because a control plane takes seconds to start. Nothing but kube-scheduler acts in it, so
/// what is staged stays as it is.
#[test]
fn each_fault_is_named_with_its_fix_and_nothing_is_written() {
    with_cluster_from(Cluster::start_scheduler_only, |cluster| {
        let catalog = cluster.folder().join("catalog.csv");
        fs::write(&catalog, CATALOG)?;
        let sandbox = Sandbox::start(
            kerf(),
            cluster,
            &["--boot-delay=0", &format!("--catalog={}", catalog.display())],
        )?;
        let clinic = Clinic { cluster, sandbox };
        clinic.before_installing().context("before installing")?;
        clinic.healthy().context("healthy")?;
        clinic.faults_in_aws().context("faults in AWS")?;
        clinic.without_rights().context("without rights")?;
        clinic.takeover().context("takeover")?;
        clinic.faults_in_the_cluster().context("faults in the cluster")
    });
}

struct Clinic<'a> {
    cluster: &'a Cluster,
    sandbox: Sandbox,
}

struct Report {
    status: Option<i32>,
    json: Value,
}

impl Clinic<'_> {
    fn before_installing(&self) -> Result<()> {
        self.cluster.apply(EKS)?;
        let report = self.examine(&["--strict"])?;
        report.has_only(0, &[]);
        assert_eq!(report.setting("cluster-name"), ("demo", "discovered"));
        assert_eq!(report.setting("interruption-queue"), ("demo", "discovered"));
        assert_eq!(report.check("rights")["status"], "pass");
        self.examine(&["--node-role=absent"])?.has_only(1, &[("node-role", "fail")]);
        Ok(())
    }

    fn healthy(&self) -> Result<()> {
        self.cluster.install(kerf())?;
        let [class, pool] = ["nodeclass.yaml", "nodepool.yaml"].map(|file| fs::read_to_string(example(file)));
        let pool = pool?.replace("[on-demand]", "[on-demand, spot]");
        self.cluster.apply(&[KARPENTER, &class?, &pool, POD].join("\n---\n"))?;
        self.report_ready()?;
        let controller = Controller::start(kerf(), "kerf", self.cluster, &self.sandbox, &[])?;
        wait_until("the pod to run on a node that is ready", || {
            let claims = self.cluster.list(CLAIMS)?;
            Ok(holds(&self.cluster.get("/api/v1/namespaces/default/pods/web")?, "Ready")
                && claims.iter().all(|it| holds(it, "Ready")))
        })?;
        kill(controller)?;

        let report = self.examine(&["--strict"])?;
        report.has_only(0, &[]);
        assert_eq!(report.setting("cluster-name"), ("demo", "deployment"));
        assert_eq!(report.check("takeover")["summary"], "kerf would drift none of 1 node");
        Ok(())
    }

    /// All at once, since one must not hide another.
    fn faults_in_aws(&self) -> Result<()> {
        self.cluster.kubectl(&[
            "-n",
            "kube-system",
            "set",
            "env",
            "deployment/karpenter",
            "AWS_REGION=us-esat-1",
        ])?;
        self.faults(json!({"missing": ["queue", "accessEntries", "spotRole"]}))?;
        let stock: Value = serde_json::from_str(include_str!("../../../../deploy/iam-policy.json"))?;
        let mut statements = Vec::from_iter(
            items(&stock["Statement"]).iter().filter(|it| it["Action"] != "iam:PassRole").cloned(),
        );
        self.sandbox.control("PUT", "/_sandbox/policy", &json!({"Statement": statements}))?;

        let report = self.examine(&[])?;
        let failed = ["region", "rights", "queue", "spot-role", "node-role"].map(|name| (name, "fail"));
        report.has_only(1, &[&failed[..], &[("queue-rules", "unknown")]].concat());
        report.says("region", "\"us-esat-1\"", "AWS_REGION=us-east-1");
        report.says("queue", "no queue demo", "aws sqs create-queue --queue-name demo ");
        report.says("spot-role", "NodePool default", "create-service-linked-role");
        let entry =
            format!("create-access-entry --cluster-name demo --principal-arn {NODE_ROLE} --type EC2_LINUX");
        report.says("node-role", "neither aws-auth nor an access entry", &entry);
        report.says(
            "rights",
            &format!("iam:PassRole on {NODE_ROLE}"),
            "put-role-policy --role-name demo-karpenter ",
        );
        let text = self.run("admin", &self.cluster.kubeconfig(), &[])?;
        let text = String::from_utf8(text.stdout)?;
        assert!(text.contains("FAILED   node-role") && text.contains(&entry), "{text}");

        // The controller's role may not use the simulator, and finds the same by a dry run.
        let own =
            self.examine_as("sandbox", &self.cluster.kubeconfig(), &["--controller-role=demo-karpenter"])?;
        own.says("rights", &format!("iam:PassRole on {NODE_ROLE}"), "put-role-policy");

        self.mend(&report, "region")?;
        let granted: Value =
            serde_json::from_str(report.commands("rights")[0].split('\'').nth(1).context("no policy")?)?;
        statements.extend_from_slice(items(&granted["Statement"]));
        self.sandbox.control("PUT", "/_sandbox/policy", &json!({"Statement": statements}))?;
        self.faults(json!({"missing": ["accessEntries", "rules", "podIdentity"]}))?;
        let mapping = json!([{
            "rolearn": NODE_ROLE,
            "username": "system:node:{{EC2PrivateDNSName}}",
            "groups": ["system:bootstrappers", "system:nodes"],
        }]);
        let aws_auth = json!({"metadata": {"name": "aws-auth"}, "data": {"mapRoles": mapping.to_string()}});
        self.cluster.send("POST", "/api/v1/namespaces/kube-system/configmaps", &aws_auth)?;
        let report = self.examine(&[])?;
        report.has_only(1, &[("controller-role", "fail"), ("queue-rules", "fail")]);
        report.says("controller-role", "kube-system/karpenter", "create-pod-identity-association");
        report.says("queue-rules", "Spot Instance Interruption Warning", "put-rule");

        self.faults(json!({}))?;
        let report =
            self.examine(&["--region=eu-west-1", "--cluster-name=dmeo", "--interruption-queue=demo"])?;
        report.has_only(1, &[("region", "fail"), ("cluster", "fail")]);
        report.says("cluster", "knows this cluster as demo", "--cluster-name=demo");
        Ok(())
    }

    fn without_rights(&self) -> Result<()> {
        let report = self.examine_as(
            "sandbox",
            &self.cluster.kubeconfig_for("own", "kube-system", "karpenter")?,
            &[],
        )?;
        assert_eq!(report.status, Some(0), "{:#}", report.json);
        for name in ["crds", "webhooks", "controller-role", "queue", "spot-role", "node-role"] {
            let check = report.check(name);
            assert!(check["status"] == "unknown" && check["unchecked"][0]["reason"] == "denied", "{check:#}");
        }
        assert_eq!(report.check("discovery")["status"], "pass");

        let deny = |action| json!({"action": action, "effect": "fail", "code": "AccessDenied"});
        self.faults(json!({"calls": [deny("SimulatePrincipalPolicy"), deny("DescribeImages")]}))?;
        self.examine(&["--strict"])?
            .has_only(1, &["rights", "images", "takeover"].map(|name| (name, "unknown")));
        self.faults(json!({}))
    }

    fn takeover(&self) -> Result<()> {
        // Hashes from an older Karpenter differ, but are restamped.
        let claim = format!("{CLAIMS}/{}", text(&self.cluster.list(CLAIMS)?[0]["metadata"]["name"]));
        let key = "karpenter.k8s.aws/ec2nodeclass-hash";
        let old = json!({"metadata": {"annotations": {key: "1", format!("{key}-version"): "v4"}}});
        let current =
            json!({"metadata": {"annotations": self.cluster.get(CLASS)?["metadata"]["annotations"]}});
        self.cluster.send("PATCH", &claim, &old)?;
        self.cluster.send("PATCH", CLASS, &old)?;
        self.examine(&["--strict"])?.has_only(0, &[]);
        self.cluster.send("PATCH", &claim, &current)?;
        self.cluster.send("PATCH", CLASS, &current)?;

        let group = json!({"name": "new", "tags": {"karpenter.sh/discovery": "demo"}});
        self.sandbox.control("POST", "/_sandbox/security-groups", &group)?;
        let report = self.examine(&[])?;
        report.has_only(1, &[("takeover", "fail")]);
        report.says("takeover", "1 node as drifted (SecurityGroupDrift)", r#""reasons":["Drifted"]"#);
        self.mend(&report, "takeover")?;
        let other_authority = "--cluster-ca-bundle=b3RoZXI=";
        let report = self.examine(&[other_authority])?;
        report.has_only(0, &[("cluster", "warn"), ("takeover", "warn")]);
        report.says("takeover", "NodeClassDrift", "edit nodepool default");

        // The controller bears the forecast out.
        let controller = Controller::start(
            kerf(),
            "kerf-2",
            self.cluster,
            &self.sandbox,
            &["--disable-leader-election", other_authority],
        )?;
        wait_until("the claim to drift", || {
            Ok(items(&self.cluster.get(&claim)?["status"]["conditions"])
                .iter()
                .any(|it| it["reason"] == "NodeClassDrift"))
        })?;
        kill(controller)
    }

    fn faults_in_the_cluster(&self) -> Result<()> {
        // As after `helm upgrade` to kerf from an old chart that had its CRDs in crds/.
        self.cluster.send("DELETE", DEPLOYMENT, &json!({}))?;
        let chart = Rendered::release("karpenter", &["--set=settings.interruptionQueue=demo"])?;
        self.cluster.apply(&chart.find("Deployment")?.to_string())?;
        self.report_ready()?;
        let release = json!({"meta.helm.sh/release-name": "karpenter", "meta.helm.sh/release-namespace": "kube-system"});
        let marks =
            json!({"metadata": {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": release}});
        self.cluster.send("PATCH", DEPLOYMENT, &marks)?;
        let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/ipPrefixCount";
        self.cluster.send(
            "PATCH",
            &format!("{CRDS}/ec2nodeclasses.karpenter.k8s.aws"),
            &json!([{"op": "remove", "path": field}]),
        )?;
        self.cluster.apply(&[PROVISIONERS, WEBHOOK].join("\n---\n"))?;
        let provisioner = json!({"apiVersion": "karpenter.sh/v1alpha5", "kind": "Provisioner", "metadata": {"name": "old"}});
        let provisioners = "/apis/karpenter.sh/v1alpha5/provisioners";
        wait_until("a Provisioner to be taken", || {
            Ok(self.cluster.send("POST", provisioners, &provisioner).is_ok())
        })?;
        let spec = json!({"holderIdentity": "rival", "leaseDurationSeconds": 3600, "renewTime": format!("{:.6}", Timestamp::now())});
        let lease = json!({"metadata": {"name": "karpenter-leader-election"}, "spec": spec});
        self.cluster.send("POST", "/apis/coordination.k8s.io/v1/namespaces/default/leases", &lease)?;

        let report = self.examine(&[])?;
        let lasting = [("old-objects", "fail"), ("lease", "fail")];
        report.has_only(
            1,
            &[&lasting[..], &[("crds", "fail"), ("crd-ownership", "warn"), ("webhooks", "fail")]].concat(),
        );
        report.says("crds", "lacks spec.ipPrefixCount", "kerf crds | kubectl");
        report.says("crd-ownership", "invalid ownership metadata", "--take-ownership");
        report.says("old-objects", "Provisioner old", "kerf migrate -f");
        report.says("lease", "rival holds a Lease karpenter-leader-election in default", "get lease");
        let folder = chart_folder("kerf-crd").display().to_string();
        let adopt = || self.cluster.helm("helm", &["install", "kerf-crd", &folder, "--force-conflicts"]);
        let refusal = adopt().err().context("Helm took CRDs that are not its own")?;
        assert!(refusal.to_string().contains("invalid ownership metadata"), "{refusal}");
        for name in ["crds", "crd-ownership", "webhooks"] {
            self.mend(&report, name)?;
        }
        let report = self.examine(&[])?;
        report.has_only(1, &lasting);
        assert_eq!(
            report.check("crd-ownership")["summary"],
            "the Helm release kerf-crd in kube-system owns them"
        );
        assert_eq!(
            report.check("controller")["summary"],
            "kerf in Deployment kube-system/karpenter, 2 of 2 ready"
        );
        Ok(())
    }

    fn report_ready(&self) -> Result<()> {
        let ready = json!({"status": {"replicas": 2, "readyReplicas": 2}});
        self.cluster.send("PATCH", &format!("{DEPLOYMENT}/status"), &ready).map(drop)
    }

    fn faults(&self, faults: Value) -> Result<()> {
        self.sandbox.control("PUT", "/_sandbox/faults", &faults).map(drop)
    }

    /// As the administrator of both, so that no write would be refused.
    fn examine(&self, flags: &[&str]) -> Result<Report> {
        self.examine_as("admin", &self.cluster.kubeconfig(), flags)
    }

    /// Fails if anything was written.
    fn examine_as(&self, key: &str, kubeconfig: &Path, flags: &[&str]) -> Result<Report> {
        let before = (self.versions()?, self.writes()?);
        let output = self.run(key, kubeconfig, &[flags, &["-o", "json"]].concat())?;
        assert_eq!((self.versions()?, self.writes()?), before);
        let json = serde_json::from_slice(&output.stdout)
            .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
        Ok(Report { status: output.status.code(), json })
    }

    fn run(&self, key: &str, kubeconfig: &Path, flags: &[&str]) -> Result<Output> {
        let mut command = Command::new(kerf());
        command.env_clear().env("HOME", self.cluster.folder()).envs(self.sandbox.environment());
        Ok(command
            .env("AWS_ACCESS_KEY_ID", key)
            .args(["doctor", "--kubeconfig"])
            .arg(kubeconfig)
            .args(flags)
            .output()?)
    }

    /// Pastes the check's commands into a shell.
    fn mend(&self, report: &Report, name: &str) -> Result<()> {
        let path =
            std::env::join_paths([kerf(), &tool("kubectl")?].iter().filter_map(|program| program.parent()))?;
        for line in report.commands(name) {
            let mut shell = Command::new("/bin/sh");
            let output = shell
                .env_clear()
                .env("HOME", self.cluster.folder())
                .env("PATH", &path)
                .current_dir(chart_folder("kerf-crd").join("../.."))
                .args(["-c", line])
                .output()?;
            ensure!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        }
        Ok(())
    }

    /// How often each call that is not a read or a dry run has been made.
    fn writes(&self) -> Result<BTreeMap<String, u64>> {
        let mut calls: BTreeMap<String, u64> =
            serde_json::from_value(self.sandbox.control("GET", "/_sandbox/calls", &Value::Null)?)?;
        calls.retain(|action, _| {
            !["Describe", "Get", "List", "Simulate"].iter().any(|verb| action.starts_with(verb))
        });
        calls.retain(|action, _| !action.ends_with(":DryRun"));
        Ok(calls)
    }

    /// The version of every object of the kinds that the doctor reads or the engine writes.
    fn versions(&self) -> Result<BTreeMap<String, Value>> {
        let paths = [
            NODES,
            CLAIMS,
            "/api/v1/pods",
            "/api/v1/configmaps",
            "/api/v1/serviceaccounts",
            "/api/v1/events?fieldSelector=source%3Dkarpenter",
            "/apis/apps/v1/deployments",
            "/apis/karpenter.sh/v1/nodepools",
            "/apis/karpenter.k8s.aws/v1/ec2nodeclasses",
            "/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name%3Dkarpenter-leader-election",
        ];
        let mut versions = BTreeMap::new();
        // Before the installation, Karpenter's kinds cannot be listed.
        for object in paths.iter().flat_map(|path| self.cluster.list(path).unwrap_or_default()) {
            let metadata = &object["metadata"];
            versions.insert(
                format!("{} {}", metadata["name"], metadata["uid"]),
                metadata["resourceVersion"].clone(),
            );
        }
        ensure!(!versions.is_empty(), "nothing could be listed");
        Ok(versions)
    }
}

impl Report {
    fn check(&self, name: &str) -> &Value {
        items(&self.json["checks"]).iter().find(|check| check["name"] == name).unwrap()
    }

    /// The value and its source.
    fn setting(&self, name: &str) -> (&str, &str) {
        let setting = items(&self.json["settings"]).iter().find(|setting| setting["name"] == name).unwrap();
        (text(&setting["value"]), text(&setting["source"]))
    }

    fn commands(&self, name: &str) -> Vec<&str> {
        items(&self.check(name)["findings"])
            .iter()
            .flat_map(|finding| items(&finding["commands"]))
            .map(text)
            .collect()
    }

    /// Every other check must have passed, or had nothing to check.
    #[track_caller]
    fn has_only(&self, exit_status: i32, expected: &[(&str, &str)]) {
        let mut others = items(&self.json["checks"]).to_vec();
        others.retain(|check| check["status"] != "pass" && check["status"] != "skip");
        let found: BTreeMap<_, _> =
            others.iter().map(|check| (text(&check["name"]), text(&check["status"]))).collect();
        assert_eq!(
            (self.status, found),
            (Some(exit_status), expected.iter().copied().collect()),
            "{:#}",
            json!(others)
        );
    }

    #[track_caller]
    fn says(&self, name: &str, message: &str, command: &str) {
        let check = self.check(name);
        assert!(text(&check["findings"][0]["message"]).contains(message), "{check:#}");
        assert!(self.commands(name).iter().any(|line| line.contains(command)), "{check:#}");
    }
}
