//! etcd, kube-apiserver, kube-controller-manager and kube-scheduler, without nodes.

use std::fs::{self, Permissions};
use std::io::{Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;
use uuid::Uuid;

use crate::api::Api;
use crate::process::tail;
use crate::{Port, Process, Rendered, Workload, http, pki, tool, wait_until};

const STOCK_RIGHTS: &str = include_str!("../stock-rbac.yaml");

/// EKS has this Service, and kerf reads the cluster's DNS address from it.
const KUBE_DNS: &str = "
apiVersion: v1
kind: Service
metadata: {name: kube-dns, namespace: kube-system}
spec: {clusterIP: 10.100.0.10, ports: [{port: 53, protocol: UDP}]}
";

/// The users in the token file and their groups. Built-in roles give them their rights.
const USERS: [(&str, &str, &str); 3] = [
    ("admin", "admin", "system:masters"),
    ("kube-controller-manager", "system:kube-controller-manager", "testbed"),
    ("kube-scheduler", "system:kube-scheduler", "testbed"),
];

/// For both kube-scheduler and kube-controller-manager.
const COMPONENT_FLAGS: [&str; 4] =
    ["--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=2000"];

/// A control plane in a folder of its own. If it is dropped by a panic, the folder is kept and the
/// end of each log in it is printed.
pub struct Cluster {
    // Fields drop in this order: the processes go before their ports and files.
    processes: Vec<Process>,
    api_server: Mutex<Option<Process>>,
    api_server_flags: &'static [&'static str],
    api: Api,
    api_port: Port,
    etcd_ports: [Port; 2],
    folder: TempDir,
}

impl Cluster {
    /// Returns once the cluster accepts pods in the `default` namespace.
    pub fn start() -> Result<Self> {
        let mut cluster = Self::start_without_controllers(&[])?;
        cluster.start_controller_manager()?;
        Ok(cluster)
    }

    /// A cluster in which nothing but kube-scheduler acts: Nodes need no kubelet, and objects go as
    /// soon as they are deleted. It lacks the admission plugins that count on a controller.
    pub fn start_scheduler_only() -> Result<Self> {
        Self::start_without_controllers(&[
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection",
        ])
    }

    fn start_without_controllers(api_server_flags: &'static [&'static str]) -> Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("kerf-").permissions(private).tempdir()?;
        let api_port = Port::reserve()?;
        pki::write(folder.path())?;
        let mut tokens = String::new();
        for (name, user, group) in USERS {
            let token = Uuid::new_v4().to_string();
            tokens += &format!("{token},{user},{user},{group}\n");
            write_kubeconfig(folder.path(), name, &api_port, &token, "default")?;
        }
        fs::write(folder.path().join("tokens.csv"), tokens)?;

        let api = Api::new(&folder.path().join("admin.kubeconfig"))?;
        let etcd_ports = [Port::reserve()?, Port::reserve()?];
        let mut cluster = Self {
            processes: Vec::new(),
            api_server: Mutex::default(),
            api_server_flags,
            api,
            api_port,
            etcd_ports,
            folder,
        };
        cluster.start_etcd()?;
        cluster.start_api_server()?;
        let flags = [&COMPONENT_FLAGS[..], &["--kubeconfig=kube-scheduler.kubeconfig"]].concat();
        cluster.processes.push(cluster.spawn("kube-scheduler", &flags)?);
        Ok(cluster)
    }

    fn spawn(&self, program: &str, flags: &[&str]) -> Result<Process> {
        let mut command = Command::new(tool(program)?);
        command.env_clear().current_dir(self.folder()).args(flags);
        // Go then collects garbage half as often. Test machines have more memory to spare than cores.
        command.env("GOGC", "200");
        if program == "etcd" && cfg!(target_arch = "aarch64") {
            // etcd 3.4 refuses to start on Arm without this.
            command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
        }
        Process::spawn(program, command, self.folder())
    }

    fn start_etcd(&mut self) -> Result<()> {
        let [client, peer] = self.etcd_ports.each_ref().map(Port::address);
        let flags = [
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--logger=zap",
            "--log-level=warn",
            &format!("--listen-client-urls=http://{client}"),
            &format!("--advertise-client-urls=http://{client}"),
            &format!("--listen-peer-urls=http://{peer}"),
            &format!("--initial-advertise-peer-urls=http://{peer}"),
            &format!("--initial-cluster=default=http://{peer}"),
        ];
        let mut etcd = self.spawn("etcd", &flags)?;
        etcd.wait_until_ready(|| http::is_ok(client, "/health"))?;
        self.processes.push(etcd);
        Ok(())
    }

    fn api_server(&self) -> MutexGuard<'_, Option<Process>> {
        self.api_server.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// With SIGKILL. etcd keeps the objects.
    pub fn kill_api_server(&self) {
        *self.api_server() = None;
    }

    /// Returns once it is ready.
    pub fn start_api_server(&self) -> Result<()> {
        let flags = [
            "--bind-address=127.0.0.1",
            &format!("--secure-port={}", self.api_port.number()),
            &format!("--etcd-servers=http://{}", self.etcd_ports[0].address()),
            "--tls-cert-file=server.crt",
            "--tls-private-key-file=server.key",
            // A loopback address may be advertised only if no Endpoints object is kept for it.
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=Node,RBAC",
            "--token-auth-file=tokens.csv",
            "--allow-privileged",
            &format!("--service-account-issuer=https://{}", self.api_port.address()),
            "--service-account-key-file=accounts.pub",
            "--service-account-signing-key-file=accounts.key",
            "--service-cluster-ip-range=10.100.0.0/16",
        ];
        let mut server = self.spawn("kube-apiserver", &[&flags, self.api_server_flags].concat())?;
        server.wait_until_ready(|| self.api.get("/readyz").is_ok())?;
        *self.api_server() = Some(server);
        Ok(())
    }

    fn start_controller_manager(&mut self) -> Result<()> {
        let flags = [
            "--kubeconfig=kube-controller-manager.kubeconfig",
            "--use-service-account-credentials",
            "--service-account-private-key-file=accounts.key",
            "--root-ca-file=ca.crt",
            "--flex-volume-plugin-dir=flex",
        ];
        let mut manager = self.spawn("kube-controller-manager", &[&COMPONENT_FLAGS[..], &flags].concat())?;
        // Pods are refused in a namespace until it has this account.
        manager
            .wait_until_ready(|| self.get("/api/v1/namespaces/default/serviceaccounts/default").is_ok())?;
        self.processes.push(manager);
        self.ensure_running()
    }

    /// Fails if a part of the control plane has exited.
    pub fn ensure_running(&mut self) -> Result<()> {
        self.api_server().iter_mut().try_for_each(Process::ensure_running)?;
        self.processes.iter_mut().try_for_each(Process::ensure_running)
    }

    /// Installs the CRDs that the program `kerf` prints, and the account and rights that the chart renders.
    pub fn install(&self, kerf: &Path) -> Result<()> {
        self.install_with_rights(kerf, &Rendered::standard()?.rights())
    }

    /// The same with the rights that Karpenter's chart gives.
    pub fn install_with_stock_rights(&self, kerf: &Path) -> Result<()> {
        self.install_with_rights(kerf, STOCK_RIGHTS)
    }

    pub fn install_with_rights(&self, kerf: &Path, rights: &str) -> Result<()> {
        let mut crds = Command::new(kerf);
        crds.arg("crds");
        self.apply(&[&output_of(crds)?, rights, KUBE_DNS].join("\n---\n"))?;
        wait_until("the CRDs to be established", || {
            let established = |crd: &Value| {
                let mut conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
                conditions
                    .any(|condition| condition["type"] == "Established" && condition["status"] == "True")
            };
            Ok(self.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")?.iter().all(established))
        })
    }

    /// For a cluster that gets everything else from Helm.
    pub fn add_dns_service(&self) -> Result<()> {
        self.apply(KUBE_DNS)
    }

    /// Holds the logs, keys and data.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.folder().join("admin.kubeconfig")
    }

    /// Writes a kubeconfig called `name` that holds what a pod with this service account would have.
    pub fn kubeconfig_for(&self, name: &str, namespace: &str, account: &str) -> Result<PathBuf> {
        let token = self.kubectl(&["create", "token", account, "-n", namespace, "--duration=720h"])?;
        write_kubeconfig(self.folder(), name, &self.api_port, token.trim(), namespace)
    }

    /// The command that `workload` runs, with `kerf` as its program, under its account and with its
    /// variables alone. `name` names its kubeconfig.
    pub fn command_for(&self, kerf: &Path, name: &str, workload: &Workload) -> Result<Command> {
        let mut command = Command::new(kerf);
        command
            .env_clear()
            .env("HOME", self.folder())
            .env("RUST_BACKTRACE", "1")
            .env("KUBECONFIG", self.kubeconfig_for(name, &workload.namespace, &workload.account)?)
            .envs(workload.environment.iter().cloned())
            .args(&workload.arguments);
        Ok(command)
    }

    /// The program `helm` or `helm-3` as the administrator, in `kube-system`.
    pub fn helm_command(&self, program: &str, arguments: &[&str]) -> Result<Command> {
        let mut command = Command::new(tool(program)?);
        command.env_clear().env("HOME", self.folder()).env("KUBECONFIG", self.kubeconfig());
        command.env("HELM_NAMESPACE", "kube-system").args(arguments);
        Ok(command)
    }

    /// Runs that command and returns what it printed.
    pub fn helm(&self, program: &str, arguments: &[&str]) -> Result<String> {
        output_of(self.helm_command(program, arguments)?)
    }

    /// Runs kubectl as the administrator and returns what it printed.
    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        output_of(self.kubectl_command(arguments)?)
    }

    /// Applies YAML manifests on the server's side.
    pub fn apply(&self, manifests: &str) -> Result<()> {
        let mut input = tempfile::tempfile()?;
        input.write_all(manifests.as_bytes())?;
        input.rewind()?;
        let mut command =
            self.kubectl_command(&["apply", "--server-side", "--force-conflicts", "-f", "-"])?;
        command.stdin(input);
        output_of(command).map(drop)
    }

    fn kubectl_command(&self, arguments: &[&str]) -> Result<Command> {
        let mut command = Command::new(tool("kubectl")?);
        command.env_clear().env("HOME", self.folder()).env("KUBECONFIG", self.kubeconfig()).args(arguments);
        Ok(command)
    }

    /// The object at an API path, such as `/api/v1/nodes/a`.
    pub fn get(&self, path: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.api.get(path)?)?)
    }

    /// Makes a request as the administrator, much faster than kubectl would. The body of a `PATCH`
    /// is a JSON patch if it is an array, and otherwise a merge patch.
    pub fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let content_type = match method {
            "PATCH" if body.is_array() => "application/json-patch+json",
            "PATCH" => "application/merge-patch+json",
            _ => "application/json",
        };
        Ok(serde_json::from_str(&self.api.send(method, path, content_type, body.to_string())?)?)
    }

    /// The items of the list at an API path, such as `/api/v1/nodes`.
    pub fn list(&self, path: &str) -> Result<Vec<Value>> {
        match self.get(path)?["items"].take() {
            Value::Array(items) => Ok(items),
            _ => bail!("{path} is not a list"),
        }
    }

    fn print_evidence(&self) {
        let kinds = "nodepools,ec2nodeclasses,nodeclaims,nodes,pods";
        if let Ok(objects) = self.kubectl(&["get", kinds, "-A", "-o", "yaml", "--request-timeout=10s"]) {
            let _ = fs::write(self.folder().join("objects.yaml"), objects);
        }
        let entries = fs::read_dir(self.folder()).into_iter().flatten().flatten();
        let mut logs: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
        logs.retain(|path| path.extension().is_some_and(|extension| extension == "log"));
        logs.sort();
        for log in logs {
            let is_kerfs = log.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"kerf"));
            eprintln!("==> {} <==\n{}\n", log.display(), tail(&log, if is_kerfs { 40 } else { 3 }));
        }
        eprintln!("The logs and objects.yaml are kept in {}", self.folder().display());
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            self.print_evidence();
            self.folder.disable_cleanup(true);
        }
    }
}

fn write_kubeconfig(folder: &Path, name: &str, port: &Port, token: &str, namespace: &str) -> Result<PathBuf> {
    let server = format!("https://{}", port.address());
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "kerf",
        "clusters": [{"name": "kerf", "cluster": {"server": server, "certificate-authority": folder.join("ca.crt")}}],
        "users": [{"name": name, "user": {"token": token}}],
        "contexts": [{"name": "kerf", "context": {"cluster": "kerf", "user": name, "namespace": namespace}}],
    });
    let path = folder.join(format!("{name}.kubeconfig"));
    fs::write(&path, config.to_string())?;
    Ok(path)
}

pub(crate) fn output_of(mut command: Command) -> Result<String> {
    let output = command.output().with_context(|| format!("starting {command:?}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed ({}): {errors}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
