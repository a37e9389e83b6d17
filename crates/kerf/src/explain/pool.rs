//! The page for a NodePool.

use kerf_engine::explanation::{BudgetState, PoolExplanation};
use kerf_sim::text::{Tone, counted};

use super::page::Page;
use crate::view::words::{amount, span, tone_of};

pub fn write(it: &PoolExplanation, page: &mut Page) {
    let verdict = match (&it.fault, it.replicas) {
        (Some(_), _) => "can launch nothing".into(),
        (None, Some(replicas)) => format!("keeps {}", counted(replicas.max(0) as usize, "replica")),
        (None, None) => "launches nodes for pods".into(),
    };
    page.say(0, Tone::Strong, &format!("NodePool {} {verdict}", it.name));
    it.fault.iter().chain(&it.concerns).for_each(|fault| page.sentence(2, Tone::Bad, fault));
    supply(it, page);

    page.heading("Disruption");
    let after = it.consolidate_after.as_deref().unwrap_or("Never");
    page.say(2, Tone::Plain, &format!("{}, consolidateAfter {after}", it.consolidation_policy));
    for budget in &it.budgets {
        let tone = if budget.message.is_some() { Tone::Notice } else { Tone::Plain };
        page.say(2, tone, &format!("{}: {}", budget.reason, allowance(budget, page)));
    }

    if it.nodes > 0 {
        let (price, idle) = (it.price_per_hour.rates(), it.idle_per_hour);
        page.heading(&format!("{} at {price}, {idle} of it idle", counted(it.nodes, "node")));
        page.each(&it.outlooks, |page, group| {
            let (fate, names) = (group.fate, page.names(&group.nodes));
            page.say(
                2,
                tone_of(fate),
                &format!("{fate:?} ({}), {}: {names}", group.reason, group.price_per_hour),
            );
            let example = if group.nodes.len() > 1 { format!("{}: ", group.nodes[0]) } else { String::new() };
            page.sentence(4, Tone::Plain, &format!("{example}{}", group.message));
        });
    }
    if it.launches > 0 {
        page.heading(&format!(
            "Would launch {} for {}",
            counted(it.launches, "node"),
            counted(it.launched_pods, "pod")
        ));
    }
    if !it.refused.is_empty() {
        let pods = it.refused.iter().map(|group| group.pods.len()).sum();
        page.heading(&format!("No help to {} that no pool takes", counted(pods, "pod")));
        page.each(&it.refused, |page, group| {
            page.say(2, Tone::Bad, &page.names(&group.pods));
            page.say(4, Tone::Plain, &format!("It {}.", group.message));
        });
    }
}

fn supply(it: &PoolExplanation, page: &mut Page) {
    let mut parts = vec![format!("EC2NodeClass {}", it.node_class)];
    parts.extend(it.weight.map(|weight| format!("weight {weight}")));
    parts.extend(it.taints.iter().map(|taint| format!("taint {taint}")));
    page.say(2, Tone::Plain, &parts.join(", "));
    if let Some(offer) = &it.offer {
        let types = counted(offer.instance_types, "instance type");
        let (capacity, zones) = (offer.capacity_types.join(" or "), offer.zones.join(", "));
        let cheapest = format!("{} at {}", offer.cheapest, offer.cheapest_price_per_hour);
        page.say(
            2,
            Tone::Plain,
            &format!("It offers {types}, {capacity}, in {zones}. The cheapest is {cheapest}."),
        );
    }
    for limit in &it.limits {
        let [used, all] = [limit.used, limit.limit].map(|value| amount(&limit.resource, value));
        page.say(2, Tone::Plain, &format!("It uses {used} of its limit of {all} {}.", limit.resource));
    }
}

fn allowance(budget: &BudgetState, page: &Page) -> String {
    match (&budget.message, budget.next_opening, budget.allowed) {
        (Some(message), Some(opening), _) => format!("{message}, in {}", span(page.now, opening)),
        (Some(message), None, _) => message.clone(),
        (None, _, Some(allowed)) => format!("{allowed} at a time, {} in use", budget.used),
        (None, _, None) => "no budget applies".into(),
    }
}
