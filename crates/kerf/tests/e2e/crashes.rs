//! SIGKILL at the worst moments, each followed by a restart.

use anyhow::Result;
use kerf_testbed::{Controller, wait_until};

use crate::bed::*;

/// Spares a restart the 15 s for which a dead leader's lease lasts. One test does wait for it.
const AT_ONCE: &[&str] = &["--disable-leader-election"];

/// Leaves an instance whose claim has not learnt of it.
fn kill_in_mid_launch(bed: &Bed, kerf: Controller) -> Result<()> {
    bed.hold("CreateFleet")?;
    bed.scale(1)?;
    bed.wait_until_held()?;
    kill(kerf)?;
    bed.release()?;
    assert_eq!(bed.instances()?.len(), 1);
    assert_eq!(text(&bed.cluster.list(CLAIMS)?[0]["status"]["providerID"]), "");
    Ok(())
}

#[test]
fn a_launch_cut_short_ends_with_its_one_instance() {
    with_bed(Rights::Steering, |bed| {
        kill_in_mid_launch(bed, bed.start("kerf-1", &[])?)?;

        let kerf = bed.start("kerf-2", &[])?;
        bed.wait_until_running(1)?;
        assert!(has_logged(&kerf, "standing by")?, "it did not wait for the dead leader's lease");
        let (instances, claims) = (bed.instances()?, bed.cluster.list(CLAIMS)?);
        assert_eq!((instances.len(), claims.len()), (1, 1));
        assert!(text(&claims[0]["status"]["providerID"]).ends_with(text(&instances[0]["id"])));
        ensure_no_errors(&kerf)
    });
}

#[test]
fn a_claim_deleted_while_its_launch_was_unrecorded_takes_its_instance_along() {
    with_bed(Rights::Steering, |bed| {
        kill_in_mid_launch(bed, bed.start("kerf-1", AT_ONCE)?)?;
        bed.scale(0)?;
        bed.delete_all("nodeclaims")?;
        wait_until("the pod to go", || Ok(bed.pods("inflate")?.is_empty()))?;
        wait_until("the instance to join", || Ok(bed.cluster.list(NODES)?.len() == 1))?;

        let kerf = bed.start("kerf-2", AT_ONCE)?;
        bed.wait_until_empty()?;
        assert_eq!(bed.instances()?.len(), 1);
        ensure_no_errors(&kerf)
    });
}

#[test]
fn a_drain_cut_short_is_finished_without_a_second_replacement() {
    with_bed(Rights::Steering, |bed| {
        let kerf = bed.start("kerf-1", AT_ONCE)?;
        bed.keep_available(1)?;
        bed.scale(1)?;
        bed.wait_until_running(1)?;
        let old_node = bed.cluster.list(NODES)?[0]["metadata"]["name"].clone();

        // First while the budget holds the eviction, with the replacement already bought.
        bed.delete_all("nodes")?;
        bed.wait_for_event("Node", "FailedDraining")?;
        wait_until("a replacement", || Ok(bed.instances()?.len() == 2))?;
        kill(kerf)?;

        // Then between the instance's termination and the Node's removal.
        bed.hold("TerminateInstances")?;
        let kerf = bed.start("kerf-2", AT_ONCE)?;
        bed.keep_available(0)?;
        bed.wait_until_held()?;
        kill(kerf)?;
        bed.release()?;

        let kerf = bed.start("kerf-3", AT_ONCE)?;
        wait_until("the old claim to go", || Ok(bed.cluster.list(CLAIMS)?.len() == 1))?;
        bed.wait_until_running(1)?;
        assert_ne!(bed.cluster.list(NODES)?[0]["metadata"]["name"], old_node);
        assert_eq!((bed.instances()?.len(), bed.live_instances()?.len()), (2, 1));
        ensure_no_errors(&kerf)
    });
}
