//! The wording of times, amounts and states.

use jiff::Timestamp;
use kerf_engine::explanation::{Fate, Machine, State};
use kerf_model::{Resources, resource};
use kerf_sim::text::Tone;

use super::line::Line;

/// A message of the engine's, standing by itself. One that begins with a field or a name keeps its case.
pub fn sentence(message: &str) -> String {
    const OPENERS: [&str; 10] =
        ["it", "its", "pod", "pods", "the", "no", "other", "moving", "replacing", "recent"];
    match message.split_once(' ') {
        Some((first, _)) if OPENERS.contains(&first) => {
            format!("{}{}.", message[..1].to_uppercase(), &message[1..])
        }
        _ => format!("{message}."),
    }
}

/// To the largest unit of which there are two.
pub fn span(from: Timestamp, to: Timestamp) -> String {
    match to.duration_since(from).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7_200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3_600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// Rounded, where a quantity would be exact and unreadable.
pub fn amount(name: &str, amount: i64) -> String {
    let short = |value: f64| {
        let digits = if value < 10.0 { 2 } else { usize::from(value < 1000.0) };
        let text = format!("{value:.digits$}");
        if digits == 0 { text } else { text.trim_end_matches('0').trim_end_matches('.').to_owned() }
    };
    let is_bytes = matches!(name, resource::MEMORY | resource::EPHEMERAL_STORAGE)
        || name.starts_with(resource::HUGEPAGES_PREFIX);
    match name {
        resource::CPU if (1..10).contains(&amount) => format!("{amount}m"),
        resource::CPU => short(amount as f64 / 1000.0),
        _ if is_bytes && amount >= 1024 => {
            let power = (amount.ilog2() / 10).min(5);
            short(amount as f64 / (1_u64 << (10 * power)) as f64)
                + ["Ki", "Mi", "Gi", "Ti", "Pi"][power as usize - 1]
        }
        _ => amount.to_string(),
    }
}

/// Such as `1.5 cpu, 2Gi memory`.
pub fn requests(resources: &Resources) -> String {
    let named = resources.iter().filter(|(name, _)| *name != resource::PODS);
    let parts: Vec<_> = named.map(|(name, value)| format!("{} {name}", amount(name, value))).collect();
    if parts.is_empty() { "nothing".into() } else { parts.join(", ") }
}

/// `None` for a resource that there is none of.
pub fn share(name: &str, requested: &Resources, allocatable: &Resources) -> Option<f64> {
    Some(allocatable.get(name)).filter(|&all| all > 0).map(|all| requested.get(name) as f64 / all as f64)
}

/// A bar of `cells`, and four more for the percentage. Full is good, since room is paid for.
pub fn gauge(share: Option<f64>, cells: usize) -> Line {
    let Some(share) = share else { return Line::new(Tone::Faint, &format!("{:>1$}", "-", cells + 4)) };
    let tone = match share {
        ..0.3 => Tone::Bad,
        ..0.6 => Tone::Notice,
        _ => Tone::Good,
    };
    let filled = ((share * cells as f64).round() as usize).min(cells);
    Line::new(tone, &"█".repeat(filled))
        .and(Tone::Faint, &"░".repeat(cells - filled))
        .and(Tone::Plain, &format!("{:>3.0}%", (share * 100.0).min(999.0)))
}

/// With how long a node has been anything but usable, where that is known.
pub fn state(machine: &Machine, now: Timestamp) -> String {
    match (machine.state, machine.not_ready_since) {
        (state @ (State::Launching | State::Starting), _) => {
            format!("{state:?} {}", span(machine.created, now))
        }
        (State::NotReady, Some(since)) => format!("NotReady {}", span(since, now)),
        (state, Some(_)) => format!("{state:?},NotReady"),
        (state, None) => format!("{state:?}"),
    }
}

pub fn tone_of(fate: Fate) -> Tone {
    match fate {
        Fate::Goes | Fate::Placed => Tone::Good,
        Fate::Held | Fate::Leaving => Tone::Notice,
        Fate::Unschedulable => Tone::Bad,
        Fate::Stays | Fate::Starting => Tone::Plain,
        Fate::Unmanaged => Tone::Faint,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_short() {
        for (name, value, text) in [
            ("cpu", 0, "0"),
            ("cpu", 5, "5m"),
            ("cpu", 7910, "7.91"),
            ("cpu", 100_000, "100"),
            ("cpu", 40_000_400, "40000"),
            ("memory", 128 << 20, "128Mi"),
            ("memory", 14_162 << 20, "13.8Gi"),
            ("nvidia.com/gpu", 2048, "2048"),
        ] {
            assert_eq!(amount(name, value), text);
        }
    }
}
