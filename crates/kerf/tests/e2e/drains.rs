//! Draining through the real eviction API. It runs with Karpenter's stock rights and no others.

use kerf_testbed::wait_until;
use serde_json::Value;

use crate::bed::*;

#[test]
fn a_budget_holds_a_drain_until_it_allows_it() {
    with_bed(Rights::Stock, |bed| {
        let kerf = bed.start("kerf", &[])?;
        assert!(kerf.process.output()?.contains("apply deploy/steering.yaml"));
        bed.keep_available(1)?;
        bed.scale(1)?;
        bed.wait_until_running(1)?;
        let pod = bed.pods("inflate")?.remove(0);
        let node = format!("{NODES}/{}", text(&pod["spec"]["nodeName"]));

        bed.delete_all("nodeclaims")?;
        wait_until("three refused evictions", || {
            Ok(kerf.metric("karpenter_pods_eviction_requests_total", &[("code", "429")])? >= Some(3.0))
        })?;
        bed.wait_for_event("Node", "FailedDraining")?;
        let is_disrupted = |taint: &Value| taint["key"] == "karpenter.sh/disrupted";
        assert!(items(&bed.cluster.get(&node)?["spec"]["taints"]).iter().any(is_disrupted));
        assert_eq!(bed.pods("inflate")?[0], pod, "the pod was touched");
        let on_node =
            |daemon: &Value| daemon["spec"]["nodeName"] == pod["spec"]["nodeName"] && !is_deleting(daemon);
        assert!(bed.pods("log-agent")?.iter().any(on_node), "the DaemonSet's pod must go last");
        assert_eq!(bed.instances()?[0]["state"], "running");

        bed.keep_available(0)?;
        wait_until("the instance to end", || Ok(bed.instances()?[0]["state"] == "terminated"))?;
        wait_until("its claim to go", || Ok(!bed.cluster.list(CLAIMS)?.iter().any(is_deleting)))?;
        bed.wait_until_running(1)?;
        assert_ne!(bed.pods("inflate")?[0]["spec"]["nodeName"], pod["spec"]["nodeName"]);
        assert_eq!(bed.instances()?.len(), 2);
        bed.wait_for_event("Pod", "Evicted")?;
        ensure_no_errors(&kerf)
    });
}
