//! The page for a node or a claim: what becomes of it first, then where it came from.

use kerf_api::DisruptionReason;
use kerf_engine::explanation::{Fate, Machine, NodeExplanation, Occasion, Purchase};
use kerf_model::{Price, Resources, resource};
use kerf_sim::text::{Tone, counted};

use super::page::Page;
use crate::view::line::Line;
use crate::view::words::{amount, gauge, requests, share, span, state};

pub fn write(it: &NodeExplanation, page: &mut Page) {
    let verdict = match it.outlook.fate {
        Fate::Goes => "can go now",
        Fate::Leaving => "is on its way out",
        Fate::Held => "is held",
        Fate::Starting => "is starting",
        Fate::Unmanaged => "is not managed",
        Fate::Stays | Fate::Placed | Fate::Unschedulable => "stays",
    };
    page.say(0, Tone::Strong, &format!("Node {} {verdict}", it.machine.name));
    outlook(it, page);
    facts(it, page);
    if let Some(purchase) = &it.purchase {
        origin(purchase, page);
        choice(purchase, &it.machine, page);
    }
    if !it.workloads.is_empty() {
        page.heading(&format!("Runs {}", counted(it.machine.pods, "pod")));
        let rows = it.workloads.iter().map(|it| {
            let [cpu, memory] =
                [resource::CPU, resource::MEMORY].map(|name| amount(name, it.requested.get(name)));
            vec![it.namespace.to_string(), it.name.clone(), it.pods.to_string(), cpu, memory]
        });
        page.table(&["NAMESPACE", "OWNER", ">PODS", ">CPU", ">MEMORY"], &rows.collect::<Vec<_>>());
    }
}

fn outlook(it: &NodeExplanation, page: &mut Page) {
    if it.holds.first().is_none_or(|first| first.message != it.outlook.message) {
        page.sentence(2, Tone::Plain, &it.outlook.message);
    }
    // One moment does not show the trend, and this is when a node outstays the verdict.
    if it.outlook.fate == Fate::Goes && it.outlook.reason == DisruptionReason::Underutilized.as_str() {
        page.say(
            2,
            Tone::Faint,
            "A running kerf asks for a larger saving while demand rises or pods turn over.",
        );
    }
    if let Some(drift) = &it.drift {
        page.sentence(2, Tone::Plain, drift);
    }
    page.holds(&it.holds);
    match &it.if_released {
        // Such a hold is lifted from a whole pool at once.
        Some(then)
            if then.fate == Fate::Goes
                && it
                    .holds
                    .iter()
                    .any(|hold| ["Budget", "NotEmpty", "ConsolidateAfter"].contains(&hold.reason)) =>
        {
            let text =
                format!("Taken alone, it could go: {}. Other nodes may need the same room.", then.message);
            page.say(2, Tone::Plain, &text)
        }
        Some(then) if then.fate == Fate::Goes => {
            page.say(2, Tone::Plain, &format!("Otherwise it would go: {}.", then.message))
        }
        Some(then) => page.say(2, Tone::Plain, &format!("It would stay in any case: {}.", then.message)),
        None => {}
    }
    if !it.moves.is_empty() {
        let rows: Vec<_> = it.moves.iter().map(|it| vec![it.pod.clone(), it.to.clone()]).collect();
        page.table(&["POD", "MOVES TO"], &rows);
    }
}

fn facts(NodeExplanation { machine, expires, .. }: &NodeExplanation, page: &mut Page) {
    let kind = [&machine.instance_type, &machine.capacity_type, &machine.zone].into_iter().flatten();
    let mut parts: Vec<_> = kind.map(ToString::to_string).collect();
    parts.extend(machine.price_per_hour.map(Price::rates));
    page.heading(&if parts.is_empty() { "No instance type is known".into() } else { parts.join(", ") });

    let mut parts = vec![state(machine, page.now), format!("{} old", span(machine.created, page.now))];
    parts.extend(
        expires.filter(|&time| page.now < time).map(|time| format!("expires in {}", span(page.now, time))),
    );
    parts.extend(machine.node_pool.iter().map(|pool| format!("NodePool {pool}")));
    parts.extend(machine.node_claim.iter().map(|claim| format!("NodeClaim {claim}")));
    page.say(2, Tone::Plain, &parts.join(", "));

    let Machine { requested, allocatable, .. } = machine;
    let is_shown = |name: &&str| matches!(*name, resource::CPU | resource::MEMORY) || requested.get(name) > 0;
    let names: Vec<_> = allocatable.iter().map(|(name, _)| name).filter(is_shown).collect();
    let widest = names.iter().map(|name| name.len()).max().unwrap_or(0);
    for name in names {
        let mut line = Line::new(Tone::Plain, &format!("{name:widest$}  "));
        line.append(gauge(share(name, requested, allocatable), 20));
        let [used, all] = [requested, allocatable].map(|resources| amount(name, resources.get(name)));
        page.put(2, line.and(Tone::Plain, &format!("  {used} of {all}")));
    }
    if let Some(idle) = machine.idle_per_hour {
        page.say(2, Tone::Plain, &format!("{} of its price is idle.", idle.rates()));
    }
}

fn origin(purchase: &Purchase, page: &mut Page) {
    page.heading(match purchase.occasion {
        Occasion::Replacement => "Bought to replace other nodes",
        Occasion::StaticPool => "Bought to make up its NodePool's replicas",
        Occasion::Pods | Occasion::Unrecorded => "Bought for",
    });
    if purchase.occasion == Occasion::Unrecorded {
        page.say(2, Tone::Plain, "Its NodeClaim does not say: only those that kerf makes name their pods.");
    }
    page.each(&purchase.bought_for, |page, it| {
        let pods = counted(it.pods as usize, "pod");
        page.say(2, Tone::Plain, &format!("{pods} of {}, which has {} here now", it.workload, it.present));
    });
}

fn choice(purchase: &Purchase, machine: &Machine, page: &mut Page) {
    page.heading(
        &machine.instance_type.as_ref().map_or("What it asks for".into(), |name| format!("Why {name}")),
    );
    let allowed = purchase.types_allowed.map(|types| format!(", and allowed {}", counted(types, "type")));
    let allowed = allowed.unwrap_or_default();
    let asked = match &purchase.requests {
        room if *room != Resources::default() => {
            format!("room for {} with {}", counted(room.pods.max(0) as usize, "pod"), requests(room))
        }
        _ if purchase.occasion == Occasion::StaticPool => "no particular size".into(),
        _ => "no size, so its present pods stand in".into(),
    };
    page.say(2, Tone::Plain, &format!("Its NodeClaim asked for {asked}{allowed}."));
    let (Some(cheaper), Some(capacity), Some(zone)) =
        (&purchase.cheaper, &machine.capacity_type, &machine.zone)
    else {
        return;
    };
    let market = format!("as {capacity} in {zone} today");
    let count: usize = cheaper.iter().map(|it| it.types).sum();
    let verdict = match count {
        0 => format!("No type is cheaper {market}."),
        _ if cheaper.iter().any(|it| it.reason == "Allowed") => format!("These are cheaper {market}:"),
        _ => format!("None of the cheaper types will do {market}:"),
    };
    page.say(2, Tone::Plain, &verdict);
    for it in cheaper {
        let others = if it.types > 1 { format!(" and {} more", it.types - 1) } else { String::new() };
        page.say(
            4,
            Tone::Plain,
            &format!("{} ({}){others}: {}", it.example, it.example_price_per_hour, it.message),
        );
    }
}
