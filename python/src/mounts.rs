//! Tells local disks from network and FUSE mounts, where a failed read of a map kills the process.

use std::path::Path;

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
