//! Decides whether files are better mapped or read by position.

use std::path::Path;

/// Whether files of this many bytes can stay cached. Each miss in a map reads its neighbourhood
/// too, which is wasted if it is evicted before it is used.
pub(crate) fn fits_in_memory(bytes: u64) -> bool {
    bytes <= usable_memory() / 4 * 3
}

/// The machine's memory, or the limit on this process if that is lower.
#[cfg(target_os = "linux")]
pub(crate) fn usable_memory() -> u64 {
    use rustix::process::{Resource, getrlimit};

    let system = rustix::system::sysinfo();
    let machine = (system.totalram as f64 * f64::from(system.mem_unit)) as u64;
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits =
        [cgroup_limit(Path::new("/sys/fs/cgroup"), &groups), getrlimit(Resource::As).current];
    limits.into_iter().flatten().fold(machine, u64::min)
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn usable_memory() -> u64 {
    u64::MAX
}

/// The lowest memory limit on the process's control group and on those above it, in version 1 or 2.
///
/// `groups` is the text of `/proc/self/cgroup`. A container may see its own group at `root`,
/// whatever path that text gives, so folders that do not exist are passed over.
#[cfg(target_os = "linux")]
fn cgroup_limit(root: &Path, groups: &str) -> Option<u64> {
    let mut limits = Vec::new();
    for line in groups.lines() {
        let (mount, files, group) = match Vec::from_iter(line.splitn(3, ':'))[..] {
            [_, "", group] => ("", &["memory.max", "memory.high"][..], group),
            [_, controllers, group] if controllers.split(',').any(|name| name == "memory") => {
                ("memory", &["memory.limit_in_bytes"][..], group)
            }
            _ => continue,
        };
        for folder in Path::new(group.trim_start_matches('/')).ancestors() {
            for file in files {
                let text = std::fs::read_to_string(root.join(mount).join(folder).join(file));
                limits.extend(text.ok().and_then(|text| text.trim().parse::<u64>().ok()));
            }
        }
    }
    limits.into_iter().min()
}

/// Whether `path` is on a local disk. On network and FUSE mounts, a map waits for one page at a
/// time, and cannot be interrupted or tell why a read failed.
#[cfg(target_os = "linux")]
pub(crate) fn is_on_local_disk(path: &Path) -> bool {
    // ext2 to 4, XFS, Btrfs, ZFS, F2FS, bcachefs, tmpfs and overlayfs.
    const LOCAL: [u32; 8] = [
        0xef53,
        0x5846_5342,
        0x9123_683e,
        0x2fc1_2fc1,
        0xf2f5_2010,
        0xca45_1a4e,
        0x0102_1994,
        0x794c_7630,
    ];
    rustix::fs::statfs(path).is_ok_and(|mount| LOCAL.contains(&(mount.f_type as u32)))
}

#[cfg(target_os = "macos")]
pub(crate) fn is_on_local_disk(path: &Path) -> bool {
    rustix::fs::statfs(path).is_ok_and(|mount| {
        let name = mount.f_fstypename.map(|letter| letter as u8);
        name.starts_with(b"apfs\0") || name.starts_with(b"hfs\0")
    })
}

/// On Windows a map also keeps its file from being replaced, so no disk qualifies.
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub(crate) fn is_on_local_disk(_: &Path) -> bool {
    false
}

#[test]
#[cfg(target_os = "linux")]
fn the_lowest_limit_above_the_process_counts() {
    let root = tempfile::tempdir().unwrap();
    let files = [
        ("pods/a/memory.max", "max\n"),
        ("pods/memory.max", "3000\n"),
        ("pods/b/memory.high", "2000\n"),
        ("memory/memory.limit_in_bytes", "5000\n"),
        ("memory/job/memory.limit_in_bytes", "4000\n"),
    ];
    for (name, text) in files {
        let path = root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let limit = |groups| cgroup_limit(root.path(), groups);
    assert_eq!(limit("0::/pods/a\n"), Some(3000));
    assert_eq!(limit("0::/pods/b\n"), Some(2000));
    assert_eq!(limit("5:cpu:/pods\n4:memory:/job/step\n0::/\n"), Some(4000));
    assert_eq!(limit("4:cpu,memory:/seen/only/by/the/host\n"), Some(5000));
    assert_eq!(limit("0::/elsewhere\n"), None);
}
