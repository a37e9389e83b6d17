//! Two replicas and one lease.

use kerf_testbed::{Signal, wait_until};
use serde_json::json;

use crate::bed::*;

#[test]
fn a_standby_is_idle_until_the_leader_has_finished_and_exits_when_it_loses_the_lease() {
    with_bed(Rights::Steering, |bed| {
        let mut leader = bed.start("kerf-1", &[])?;
        wait_for_log(&leader, "became leader")?;
        let mut standby = bed.start("kerf-2", &[])?;
        wait_for_log(&standby, "standing by")?;
        let lease = || anyhow::Ok(bed.cluster.get(LEASE)?["spec"].take());
        let first_holder = lease()?["holderIdentity"].take();

        // Told to stop in mid-launch, the leader goes on renewing until it has its answer.
        bed.hold("CreateFleet")?;
        bed.scale(1)?;
        bed.wait_until_held()?;
        leader.process.signal(Signal::TERM)?;
        wait_for_log(&leader, "stopping")?;
        let before = lease()?;
        wait_until("another renewal", || Ok(lease()?["renewTime"] != before["renewTime"]))?;
        assert_eq!(lease()?["holderIdentity"], first_holder);

        assert_eq!(standby.metric("leader_election_master_status", &[])?, Some(0.0));
        assert_eq!(standby.metric("karpenter_cloudprovider_duration_seconds_count", &[])?, None);
        for method in ["PUT", "PATCH", "DELETE"] {
            assert_eq!(standby.metric("client_go_request_total", &[("method", method)])?, None, "{method}");
        }

        bed.release()?;
        assert_eq!(leader.process.wait_for_exit()?.code(), Some(0));
        assert!(has_logged(&leader, "released the lease")?);
        bed.wait_until_running(1)?;
        assert_eq!(bed.instances()?.len(), 1);
        assert_eq!(standby.metric("leader_election_master_status", &[])?, Some(1.0));
        assert_eq!(lease()?["leaseTransitions"], 1);
        ensure_no_errors(&leader)?;
        ensure_no_errors(&standby)?;

        let taken = json!({"spec": {"holderIdentity": "another"}}).to_string();
        let patch = [
            "patch",
            "lease",
            "karpenter-leader-election",
            "-n",
            "kube-system",
            "--type=merge",
            "-p",
            &taken,
        ];
        bed.cluster.kubectl(&patch)?;
        assert_eq!(standby.process.wait_for_exit()?.code(), Some(1));
        assert!(standby.process.output()?.contains("lost the lease"));
        assert_eq!(lease()?["holderIdentity"], "another");
        Ok(())
    });
}

const REFUSE_PROVIDER_IDS: &str = "
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: no-provider-id}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [karpenter.sh], apiVersions: [v1], operations: [UPDATE], resources: [nodeclaims/status]}
  validations: [{expression: '!has(object.status) || !has(object.status.providerID)', message: not just now}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: no-provider-id}
spec: {policyName: no-provider-id, validationActions: [Deny]}
";

#[test]
fn a_leader_that_stops_keeps_its_lease_until_its_launch_is_on_the_claim() {
    with_bed(Rights::Steering, |bed| {
        let mut leader = bed.start("kerf", &[])?;
        bed.cluster.apply(REFUSE_PROVIDER_IDS)?;
        bed.hold("CreateFleet")?;
        bed.scale(1)?;
        bed.wait_until_held()?;
        let claim = || anyhow::Ok(bed.cluster.list(CLAIMS)?.remove(0));
        let name = format!("nodeclaim/{}", text(&claim()?["metadata"]["name"]));
        let patch = r#"--patch={"status": {"providerID": "aws:///zone/i-0"}}"#;
        let trial =
            ["patch", name.as_str(), "--subresource=status", "--type=merge", "--dry-run=server", patch];
        wait_until("the policy to hold", || Ok(bed.cluster.kubectl(&trial).is_err()))?;

        leader.process.signal(Signal::TERM)?;
        wait_for_log(&leader, "stopping")?;
        bed.release()?;
        // The backoff before the fourth is longer than a stop waits when it has nothing to record.
        wait_until("four refusals", || Ok(leader.process.output()?.matches("not just now").count() >= 4))?;
        bed.cluster.kubectl(&["delete", "validatingadmissionpolicybinding", "no-provider-id"])?;
        assert_eq!(leader.process.wait_for_exit()?.code(), Some(0));
        assert!(claim()?["status"]["providerID"].is_string());
        assert!(has_logged(&leader, "released the lease")?);
        Ok(())
    });
}

#[test]
fn a_leader_that_was_frozen_past_its_lease_writes_nothing_when_it_wakes() {
    with_bed(Rights::Steering, |bed| {
        let mut leader = bed.start("kerf", &[])?;
        bed.hold("CreateFleet")?;
        bed.scale(1)?;
        bed.wait_until_held()?;
        leader.process.signal(Signal::STOP)?;

        // It will wake to an answer to record, a Node to register and pods to buy for. Nobody else acts,
        // so any write would be its own.
        bed.release()?;
        bed.scale(20)?;
        wait_until("the Node to join", || Ok(bed.cluster.list(NODES)?.len() == 1))?;
        // The lease's own clock is what is under test.
        std::thread::sleep(std::time::Duration::from_secs(11));
        let written = || {
            let events = bed.cluster.list("/api/v1/events?fieldSelector=source%3Dkarpenter")?;
            anyhow::Ok((bed.cluster.list(CLAIMS)?, events, bed.cluster.get(LEASE)?, bed.instances()?.len()))
        };
        let before = written()?;
        leader.process.signal(Signal::CONT)?;
        assert_eq!(leader.process.wait_for_exit()?.code(), Some(1));
        assert_eq!(written()?, before);
        Ok(())
    });
}
