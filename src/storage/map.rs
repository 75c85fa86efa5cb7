//! Local files that are mapped into memory, and whether files are better mapped or read by
//! position.

use std::fs::File;
use std::path::Path;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

use memmap2::{Mmap, MmapOptions, MmapRaw};

use super::sigbus;
use crate::support::stored_bytes::StoredBytes;

/// How the bytes of a map are reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum MapAccess {
    /// They are only ever copied out, so the file may be changed or cut.
    Copied,
    /// They are lent as slices. Only the unsafe methods of `OpenOptions` choose this.
    Lent,
}

pub(crate) struct Map {
    /// This comes first, so that the signal handler forgets the addresses before they are unmapped.
    slot: Slot,
    memory: Memory,
}

enum Memory {
    Copied(MmapRaw),
    Lent(Mmap),
}

impl Map {
    /// `None` if the system or the process's budget allows no further map.
    ///
    /// # Safety
    /// With [`MapAccess::Lent`], the file must not be changed or cut while the map lives.
    pub(super) unsafe fn new(file: &File, len: usize, access: MapAccess) -> Option<Self> {
        let (slot, mut options) = (Slot::acquire()?, MmapOptions::new());
        let memory = match access {
            // SAFETY: passed on to the caller.
            MapAccess::Lent => Memory::Lent(unsafe { options.len(len).map(file) }.ok()?),
            MapAccess::Copied => {
                let memory = options.len(len).map_raw_read_only(file).ok()?;
                slot.watch(memory.as_ptr() as usize, len);
                sigbus::install();
                Memory::Copied(memory)
            }
        };
        Some(Self { slot, memory })
    }

    /// Whether a read has met a cut or a failing disk. The map holds only zeros from then on.
    #[inline]
    pub(crate) fn has_failed(&self) -> bool {
        self.slot.has_failed()
    }

    /// The whole file. Call [`sigbus::keep_installed`] shortly before reading from it.
    #[inline]
    pub(crate) fn bytes(&self) -> StoredBytes<'_> {
        match &self.memory {
            Memory::Lent(memory) => memory[..].into(),
            // SAFETY: the addresses stay mapped while `self` lives. Where the file cannot give a
            // page, the signal handler puts readable zeros in its place.
            Memory::Copied(memory) => unsafe {
                StoredBytes::changing(memory.as_ptr(), memory.len())
            },
        }
    }
}

/// Linux allows a process 65,530 maps by default, and the rest of the program needs some too.
const MAX_MAPS: usize = 32 << 10;

/// The process's mapped shards. The table is their budget, and it tells the handler of SIGBUS which
/// addresses are ours. It takes no lock, so a signal handler and a forked child can use it.
static TABLE: [Entry; MAX_MAPS] = [const { Entry::unused() }; MAX_MAPS];
/// Where the search for an unused entry starts.
static NEXT: AtomicUsize = AtomicUsize::new(0);

struct Entry {
    is_taken: AtomicBool,
    has_failed: AtomicBool,
    /// This is odd while `start` and `len` describe a map. It goes up whenever that begins or ends.
    version: AtomicUsize,
    start: AtomicUsize,
    len: AtomicUsize,
}

impl Entry {
    const fn unused() -> Self {
        Self {
            is_taken: AtomicBool::new(false),
            has_failed: AtomicBool::new(false),
            version: AtomicUsize::new(0),
            start: AtomicUsize::new(0),
            len: AtomicUsize::new(0),
        }
    }
}

/// The right to map one file. Dropping it frees its entry.
struct Slot(&'static Entry);

impl Slot {
    fn acquire() -> Option<Self> {
        let first = NEXT.load(Relaxed);
        let take = |&at: &usize| {
            !TABLE[at].is_taken.load(Relaxed) && !TABLE[at].is_taken.swap(true, SeqCst)
        };
        let place = (first..MAX_MAPS).chain(0..first).find(take)?;
        NEXT.store(place, Relaxed);
        TABLE[place].has_failed.store(false, SeqCst);
        Some(Self(&TABLE[place]))
    }

    /// Lets [`mark_failed`] find these addresses until the slot is dropped. Call it at most once.
    fn watch(&self, start: usize, len: usize) {
        self.0.start.store(start, SeqCst);
        self.0.len.store(len, SeqCst);
        self.0.version.fetch_add(1, SeqCst);
    }

    #[inline]
    fn has_failed(&self) -> bool {
        self.0.has_failed.load(Relaxed)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.0.version.fetch_add(self.0.version.load(SeqCst) % 2, SeqCst);
        self.0.is_taken.store(false, SeqCst);
    }
}

/// Marks the watched map that holds `address` as failed, and returns its start and its length.
#[cfg(unix)]
pub(super) fn mark_failed(address: usize) -> Option<(usize, usize)> {
    TABLE.iter().find_map(|entry| {
        let version = entry.version.load(SeqCst);
        let (start, len) = (entry.start.load(SeqCst), entry.len.load(SeqCst));
        let is_watched = version % 2 == 1 && entry.version.load(SeqCst) == version;
        (is_watched && address.wrapping_sub(start) < len).then(|| {
            entry.has_failed.store(true, SeqCst);
            (start, len)
        })
    })
}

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
