//! The page for a pod.

use kerf_engine::explanation::{Fate, PodExplanation};
use kerf_sim::text::Tone;

use super::page::Page;
use crate::view::words::{requests, tone_of};

pub fn write(it: &PodExplanation, page: &mut Page) {
    let verdict = match (&it.node, it.outlook.fate) {
        (None, Fate::Unschedulable) => "fits nowhere".into(),
        (None, _) if it.outlook.reason == "Finished" => "has no node".into(),
        (None, _) => "is pending".into(),
        (Some(node), Fate::Unschedulable) => format!("must leave {node}, and fits nowhere"),
        (Some(node), Fate::Placed) => format!("must leave {node}"),
        (Some(node), _) => format!("is on {node}"),
    };
    page.say(0, Tone::Strong, &format!("Pod {} {verdict}", it.name));
    if it.node_pools.is_empty() || it.outlook.reason == "NoNodePool" {
        page.sentence(2, tone_of(it.outlook.fate), &it.outlook.message);
    }
    let owner = it.workload.as_ref().map(|owner| format!("belongs to {owner}, and ")).unwrap_or_default();
    page.say(2, Tone::Plain, &format!("It {owner}requests {}.", requests(&it.requested)));

    if !it.node_pools.is_empty() {
        page.heading("NodePools, nearest first");
        let mut tone = Tone::Notice;
        page.each(&it.node_pools, |page, pool| {
            page.say(2, Tone::Strong, &format!("{} ({})", pool.node_pool, pool.reason));
            page.say(4, std::mem::replace(&mut tone, Tone::Plain), &format!("It {}.", pool.message));
        });
    }
    if !it.holds.is_empty() {
        page.heading("It holds its node");
        page.holds(&it.holds);
    }
}
