//! Decoding with a zstd dictionary.
//!
//! zstd copies a match from a dictionary by a slow path, unless the output directly follows the
//! dictionary in memory. So each thread keeps a copy of the one in use, with room behind it.

use std::ptr::NonNull;

use zstd::zstd_safe::{DCtx, DDict};

use super::Flaw;
use super::hash::hash128;

const ROOM: usize = 64 << 10;
/// A thread's copy pays once about this many records in a row have wanted it.
const PATIENCE: u32 = 24;
/// Writers train far smaller ones.
const MAX_COPY: usize = 1 << 20;

pub(crate) struct Dictionary {
    shared: DDict<'static>,
    bytes: Vec<u8>,
    hash: u128,
}

pub(crate) fn load_dictionary(bytes: &[u8]) -> Result<Dictionary, Flaw> {
    let shared =
        DDict::try_create(bytes).ok_or(Flaw::Damaged("the dictionary is not a zstd dictionary"))?;
    Ok(Dictionary { shared, bytes: bytes.to_vec(), hash: hash128(bytes) })
}

#[derive(Default)]
pub(super) struct Workbench {
    copy: Option<Adjacent>,
    misses: u32,
}

impl Workbench {
    /// Returns the length of what it wrote to `out`.
    pub(super) fn decode(
        &mut self,
        context: &mut DCtx,
        dictionary: &Dictionary,
        stored: &[u8],
        out: &mut [u8],
    ) -> Option<usize> {
        if self.misses >= PATIENCE && dictionary.bytes.len() <= MAX_COPY {
            self.copy = Some(Adjacent::new(dictionary));
            self.misses = 0;
        }
        match self.copy.as_mut().filter(|copy| copy.hash == dictionary.hash) {
            Some(copy) if out.len() <= ROOM => {
                self.misses = 0;
                return copy.decode(context, stored, out);
            }
            Some(_) => {}
            None => self.misses = self.misses.saturating_add(1),
        }
        context.decompress_using_ddict(out, stored, &dictionary.shared).ok()
    }
}

/// A dictionary, and room for output right behind it.
struct Adjacent {
    /// It refers to the start of `memory`, so it is dropped first.
    loaded: DDict<'static>,
    memory: Memory,
    len: usize,
    hash: u128,
}

/// A box that zstd may point into while it is moved.
struct Memory(NonNull<[u8]>);

impl Adjacent {
    fn new(Dictionary { bytes, hash, .. }: &Dictionary) -> Self {
        let memory = Memory(Box::leak([&bytes[..], &[0; ROOM]].concat().into_boxed_slice()).into());
        // SAFETY: this part of the allocation is never written again, and outlives `loaded`.
        let start = unsafe { std::slice::from_raw_parts(memory.0.cast().as_ptr(), bytes.len()) };
        Self { loaded: DDict::create_by_reference(start), memory, len: bytes.len(), hash: *hash }
    }

    fn decode(&mut self, context: &mut DCtx, stored: &[u8], out: &mut [u8]) -> Option<usize> {
        // SAFETY: `ROOM` bytes follow the dictionary, and `&mut self` is the only way to them.
        let room = unsafe {
            std::slice::from_raw_parts_mut(self.memory.0.cast::<u8>().as_ptr().add(self.len), ROOM)
        };
        let len = context.decompress_using_ddict(room, stored, &self.loaded).ok()?;
        out.get_mut(..len)?.copy_from_slice(&room[..len]);
        Some(len)
    }
}

// SAFETY: like a box, it is the only owner of plain bytes.
unsafe impl Send for Memory {}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: it came from `Box::leak`, and nothing refers to it any more.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}
