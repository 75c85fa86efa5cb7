//! Decides whether to map files, unless the user has.

use std::path::Path;

/// Each miss in a map reads its neighbourhood too, which is wasted if it cannot stay cached.
pub fn fits_in_memory(bytes: u64) -> bool {
    #[cfg(target_os = "linux")]
    let memory = {
        let system = rustix::system::sysinfo();
        system.totalram as f64 * f64::from(system.mem_unit)
    };
    #[cfg(not(target_os = "linux"))]
    let memory = f64::INFINITY;
    bytes as f64 <= 0.75 * memory
}

/// On network and FUSE mounts, a failed read of a map kills the process.
///
/// `path` may be a glob pattern, so this asks about its nearest ancestor that exists.
#[cfg(any(target_os = "linux", target_os = "macos"))]
pub fn is_local(path: &Path) -> bool {
    path.ancestors().find_map(|path| rustix::fs::statfs(path).ok()).is_some_and(|mount| {
        #[cfg(target_os = "linux")]
        {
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
            LOCAL.contains(&(mount.f_type as u32))
        }
        #[cfg(target_os = "macos")]
        {
            let name = mount.f_fstypename.map(|letter| letter as u8);
            name.starts_with(b"apfs\0") || name.starts_with(b"hfs\0")
        }
    })
}

/// On Windows a map also keeps its file from being replaced.
#[cfg(not(any(target_os = "linux", target_os = "macos")))]
pub fn is_local(_: &Path) -> bool {
    false
}
