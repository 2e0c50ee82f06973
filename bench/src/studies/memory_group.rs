//! A control group that limits memory, the page cache included.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Removed when dropped, so drop its processes first.
pub struct MemoryGroup(PathBuf);

impl MemoryGroup {
    pub fn new(limit_bytes: u64) -> Result<Self> {
        let (root, name) = (Path::new("/sys/fs/cgroup"), format!("shunt-bench-{}", std::process::id()));
        let groups = fs::read_to_string("/proc/self/cgroup")?;
        let (folder, file) = match groups.lines().find_map(|line| line.split_once(":memory:/")) {
            Some((_, own)) => (root.join("memory").join(own).join(name), "memory.limit_in_bytes"),
            None => (root.join(name), "memory.max"),
        };
        fs::create_dir(&folder).with_context(|| format!("cannot make {}; this needs root", folder.display()))?;
        let group = Self(folder);
        fs::write(group.0.join(file), limit_bytes.to_string()).context("cannot limit the group's memory")?;
        Ok(group)
    }

    /// A process joins by writing its id to this file.
    pub fn members(&self) -> PathBuf {
        self.0.join("cgroup.procs")
    }
}

impl Drop for MemoryGroup {
    fn drop(&mut self) {
        _ = fs::remove_dir(&self.0);
    }
}
