//! Confines the engine to its own folder, since even a user who may only SELECT can call `file('/any/path')`.

use crate::folder::Folder;

/// Confines the calling thread and those that it starts later. Returns false where the kernel cannot.
#[cfg(target_os = "linux")]
pub(crate) fn confine(folder: &Folder) -> Result<bool, landlock::RulesetError> {
    use landlock::{
        ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus, path_beneath_rules,
    };

    const READABLE: &[&str] = &[
        // Cores, memory and their limits.
        "/proc/self",
        "/proc/cpuinfo",
        "/proc/meminfo",
        "/proc/sys/vm",
        "/sys/devices/system/cpu",
        "/sys/fs/cgroup",
        "/sys/kernel/mm",
        // Time zones and randomness.
        "/usr/share/zoneinfo",
        "/dev/urandom",
        // Host names and public certificates, for table functions such as `url`.
        "/etc/hosts",
        "/etc/host.conf",
        "/etc/gai.conf",
        "/etc/nsswitch.conf",
        "/etc/resolv.conf",
        "/etc/ssl/certs",
        "/etc/ssl/cert.pem",
        "/etc/pki/tls/certs",
        "/etc/pki/ca-trust",
        "/usr/share/ca-certificates",
    ];

    let everything = AccessFs::from_all(ABI::V5);
    let read = AccessFs::ReadFile | AccessFs::ReadDir;
    let status = Ruleset::default()
        .handle_access(everything)?
        .create()?
        .add_rules(path_beneath_rules(READABLE, read))?
        .add_rules(path_beneath_rules([folder.config()], read))?
        .add_rules(path_beneath_rules(["/dev/null"], read | AccessFs::WriteFile))?
        .add_rules(path_beneath_rules([folder.server()], everything & !AccessFs::Execute))?
        .restrict_self()?;
    Ok(status.ruleset != RulesetStatus::NotEnforced)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn confine(_: &Folder) -> Result<bool, std::convert::Infallible> {
    Ok(false)
}
