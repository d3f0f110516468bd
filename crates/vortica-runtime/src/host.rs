//! The host's memory, as Linux tells it.

use std::{fs, path::Path};

/// The bytes that this process and its children may use together: the host's, or less under a cgroup's limit.
pub fn host_memory() -> Option<u64> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = groups.lines().find_map(|it| it.strip_prefix("0::/"));
    let files = Path::new(own.unwrap_or_default())
        .ancestors()
        .map(|it| it.join("memory.max"));
    let limits = files
        .chain(["memory/memory.limit_in_bytes".into()])
        .filter_map(|file| {
            let limit = fs::read_to_string(Path::new("/sys/fs/cgroup").join(file));
            limit.ok()?.trim().parse().ok()
        });
    limits.chain(field("/proc/meminfo", "MemTotal:")).min()
}

/// The bytes that this process holds.
pub fn resident_memory() -> Option<u64> {
    field("/proc/self/status", "RssAnon:")
}

/// The bytes in a line such as `MemTotal: 1024 kB`.
fn field(file: &str, name: &str) -> Option<u64> {
    let text = fs::read_to_string(file).ok()?;
    let value = text.lines().find_map(|it| it.strip_prefix(name))?;
    Some(value.split_whitespace().next()?.parse::<u64>().ok()? << 10)
}
