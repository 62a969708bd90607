//! The ceiling on a run's resident memory.

use std::str::FromStr;

use anyhow::{Result, anyhow, ensure};
use bytesize::{ByteSize, MIB};
use serde::{Deserialize, Serialize};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// No result depends on it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Memory(u64);

impl Memory {
    /// What one thread needs for the costliest geometry, such as foliage, and its share of the caches.
    const LEAST: u64 = 256 * MIB;

    pub fn bytes(self) -> u64 {
        self.0
    }

    /// Runs `work` on no more threads than fit.
    pub fn install<T: Send>(self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let threads = (self.0 / Self::LEAST) as usize;
        if threads >= rayon::current_num_threads() {
            return rayon::scope(|_| work());
        }
        rayon::ThreadPoolBuilder::new().num_threads(threads).build()?.install(work)
    }
}

impl Default for Memory {
    /// Half of what the machine has, or of what this process's cgroup allows.
    fn default() -> Self {
        let Ok(mut system) = System::new() else { return Self(Self::LEAST) };
        system.refresh_memory();
        let own = sysinfo::Pid::from_u32(std::process::id());
        system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
        let cgroup = system.process(own).and_then(|process| process.cgroup_limits()).or_else(|| system.cgroup_limits());
        let total = cgroup.map_or(system.total_memory(), |limits| limits.total_memory);
        Self((total / 2).max(Self::LEAST))
    }
}

impl FromStr for Memory {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let ByteSize(bytes) = text.parse().map_err(|_| anyhow!("expected a size such as 2GiB or 800MB"))?;
        ensure!(bytes >= Self::LEAST, "the least that works is 256MiB");
        Ok(Self(bytes))
    }
}
