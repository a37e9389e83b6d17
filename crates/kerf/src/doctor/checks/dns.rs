//! Cluster DNS: new nodes must be told its address, and the controller must not wait for it in a circle.

use std::net::IpAddr;

use kerf_api::Ec2NodeClass;
use kerf_model::label::NODE_POOL;
use kerf_sim::text::counted;
use serde_json::{Value, json};

use crate::doctor::facts::Facts;
use crate::doctor::gap::Seen;
use crate::doctor::report::{Check, Status};
use crate::live::json::Json;

pub fn check(facts: &Facts, check: &mut Check) -> Seen<String> {
    let classes = facts.kube.fleet.as_ref().map_or(&[][..], |fleet| &fleet.classes);
    let own_servers =
        |class: &Ec2NodeClass| class.spec.kubelet.as_ref()?.cluster_dns.clone().filter(|it| !it.is_empty());
    let Some(service) = facts.kube.dns_service.as_ref()? else {
        if !classes.is_empty() && classes.iter().all(|class| own_servers(class).is_some()) {
            return check.skip("there is no Service kube-dns, and each EC2NodeClass names its own servers");
        }
        let name = facts.cluster_name();
        check.warn(
            "There is no Service kube-system/kube-dns, from which kerf takes the address of cluster DNS and the cluster's IP family",
            "install CoreDNS, or set spec.kubelet.clusterDNS in each EC2NodeClass",
            [facts.shell.aws(&["eks", "create-addon", "--cluster-name", name, "--addon-name", "coredns"])],
        );
        return Ok(String::new());
    };
    let address = service["spec"]["clusterIP"].text();
    for class in classes {
        // A cache on each node listens on a link-local address.
        let is_right = |server: &String| {
            server == address || matches!(server.parse(), Ok(IpAddr::V4(it)) if it.is_link_local())
        };
        if let Some(servers) = own_servers(class).filter(|servers| !servers.iter().any(is_right)) {
            let patch = json!({"spec": {"kubelet": {"clusterDNS": [address]}}}).to_string();
            check.warn(
                format!(
                    "EC2NodeClass {} sends its pods to {} for DNS, but kube-dns is at {address}",
                    class.name(),
                    servers.join(", ")
                ),
                "unless that server is meant, correct it. The class's nodes then drift, and are replaced",
                [facts.shell.kubectl(&["patch", "ec2nodeclass", class.name(), "--type=merge", "-p", &patch])],
            );
        }
    }

    let endpoints = facts.kube.dns_slices.as_ref()?.iter().flat_map(|slice| slice["endpoints"].items());
    let ready = Vec::from_iter(endpoints.filter(|endpoint| endpoint["conditions"]["ready"] != false));
    let is_kerfs = |endpoint: &&Value| {
        facts
            .kube
            .nodes
            .iter()
            .flatten()
            .any(|node| endpoint["nodeName"] == node.name() && node.label(NODE_POOL).is_some())
    };
    let installed = facts.installed()?;
    let depends = installed.is_none_or(|deployment| match deployment.pod()["dnsPolicy"].as_str() {
        Some("Default" | "None") => false,
        Some("ClusterFirstWithHostNet") => true,
        _ => deployment.pod()["hostNetwork"] != true,
    });
    if depends && ready.iter().all(is_kerfs) {
        let message = match ready.is_empty() {
            true => {
                "No pod of kube-dns is ready. The controller needs one to find AWS, and so cannot launch a node for them"
            }
            false => {
                "All pods of kube-dns are on nodes that the controller launched. If those go, it cannot find AWS to launch others"
            }
        };
        let command = match installed {
            Some(deployment) => {
                let patch = r#"{"spec":{"template":{"spec":{"dnsPolicy":"Default"}}}}"#;
                facts.shell.kubectl(&[
                    "-n",
                    &deployment.namespace,
                    "patch",
                    &deployment.reference(),
                    "-p",
                    patch,
                ])
            }
            None => facts.shell.kubectl(&["-n", "kube-system", "describe", "pods", "-l", "k8s-app=kube-dns"]),
        };
        let fix = "have the controller use the VPC's DNS, with the chart's dnsPolicy=Default, or give kube-dns a node beside it";
        check.find(Status::fail_if(ready.is_empty() && installed.is_some()), message, fix, [command]);
    }
    Ok(format!("kube-dns is at {address}, with {} ready", counted(ready.len(), "endpoint")))
}
