//! A local file that is mapped into memory.

use std::fs::File;

use memmap2::{Mmap, MmapOptions, MmapRaw};

use super::map_table::Slot;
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
