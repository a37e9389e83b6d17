//! Karpenter's ports listen on every interface, so it runs only where loopback is the only one.

use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// Set for the second start, so that there is never a third.
const RESTARTED: &str = "KERF_BENCH_RESTARTED";

/// Returns only inside a network namespace that has nothing but loopback. From anywhere else it starts
/// this program again in a new one, which takes no privileges where user namespaces are allowed.
pub fn enter() -> Result<()> {
    let others = other_interfaces()?;
    if others.is_empty() {
        return Ok(());
    }
    ensure!(
        env::var_os(RESTARTED).is_none(),
        "will not run Karpenter: even a new network namespace has the interfaces {}",
        others.join(", ")
    );
    let error = Command::new("unshare")
        .args(["--map-root-user", "--net", "sh", "-c"])
        .args([r#"PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@""#, "sh"])
        .arg(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env(RESTARTED, "1")
        .exec();
    Err(error).context("starting unshare, to give Karpenter a network namespace of its own")
}

fn other_interfaces() -> Result<Vec<String>> {
    // Unlike /sys/class/net, this follows the namespace of its reader.
    let table = fs::read_to_string("/proc/self/net/dev").context("listing the network interfaces")?;
    let names = table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
    Ok(names.filter(|&name| name != "lo").map(str::to_owned).collect())
}
