//! Decoding with a zstd dictionary.
//!
//! zstd copies a match from a dictionary by a slow path, unless the output directly follows the
//! dictionary in memory. So each thread keeps a copy of the one in use, with room behind it.

use std::ptr::NonNull;

use zstd::zstd_safe::{DCtx, DDict};

use crate::format::DecodeError;
use crate::format::hash::hash128;

const OUTPUT_ROOM: usize = 64 << 10;
/// A thread makes its first copy once this many records in a row have needed one dictionary.
const RECORDS_BEFORE_COPY: u32 = 24;
/// A thread replaces its copy only once those records also add up to this many bytes. Shuffled
/// reads of shards with different dictionaries would otherwise spend their time on making copies.
const BYTES_BEFORE_REPLACING: usize = 1 << 20;
/// A larger dictionary is never copied. Writers train far smaller ones.
const MAX_COPY: usize = 1 << 20;

pub(crate) struct Dictionary {
    shared: DDict<'static>,
    pub bytes: Vec<u8>,
    pub hash: u128,
}

pub(crate) fn load_dictionary(bytes: &[u8]) -> Result<Dictionary, DecodeError> {
    let shared = DDict::try_create(bytes)
        .ok_or(DecodeError::Damaged("the dictionary is not a zstd dictionary"))?;
    Ok(Dictionary { shared, bytes: bytes.to_vec(), hash: hash128(bytes) })
}

/// One thread's state for decoding with dictionaries.
#[derive(Default)]
pub(super) struct DictionaryDecoder {
    copy: Option<DictionaryCopy>,
    streak: Streak,
}

/// The latest records in a row that needed one dictionary, of which the thread has no copy.
#[derive(Default)]
struct Streak {
    hash: u128,
    records: u32,
    bytes: usize,
}

impl DictionaryDecoder {
    /// Returns the length of what it wrote to `out`.
    pub(super) fn decode(
        &mut self,
        context: &mut DCtx,
        dictionary: &Dictionary,
        stored: &[u8],
        out: &mut [u8],
    ) -> Option<usize> {
        if out.len() <= OUTPUT_ROOM
            && let Some(copy) = self.copy_of(dictionary, out.len())
        {
            return copy.decode(context, stored, out);
        }
        context.decompress_using_ddict(out, stored, &dictionary.shared).ok()
    }

    /// The thread's copy of `dictionary`, made now if a record of `size` bytes makes it worthwhile.
    fn copy_of(&mut self, dictionary: &Dictionary, size: usize) -> Option<&mut DictionaryCopy> {
        if self.streak.hash != dictionary.hash {
            self.streak = Streak { hash: dictionary.hash, ..Streak::default() };
        }
        if self.copy.as_ref().is_none_or(|copy| copy.hash != dictionary.hash) {
            let Streak { records, bytes, .. } = &mut self.streak;
            (*records, *bytes) = (records.saturating_add(1), bytes.saturating_add(size));
            let pays = *records >= RECORDS_BEFORE_COPY
                && (self.copy.is_none() || *bytes >= BYTES_BEFORE_REPLACING);
            if !pays || dictionary.bytes.len() > MAX_COPY {
                return None;
            }
            self.copy = Some(DictionaryCopy::new(dictionary));
        }
        self.copy.as_mut()
    }
}

/// A dictionary, and room for output right behind it.
struct DictionaryCopy {
    /// This refers to the start of `memory`, so it is dropped first.
    loaded: DDict<'static>,
    memory: StableBox,
    len: usize,
    hash: u128,
}

/// A box that zstd may point into while it is moved.
struct StableBox(NonNull<[u8]>);

impl DictionaryCopy {
    fn new(Dictionary { bytes, hash, .. }: &Dictionary) -> Self {
        let memory = StableBox(
            Box::leak([&bytes[..], &[0; OUTPUT_ROOM]].concat().into_boxed_slice()).into(),
        );
        // SAFETY: this part of the allocation is never written again, and outlives `loaded`.
        let start = unsafe { std::slice::from_raw_parts(memory.0.cast().as_ptr(), bytes.len()) };
        Self { loaded: DDict::create_by_reference(start), memory, len: bytes.len(), hash: *hash }
    }

    fn decode(&mut self, context: &mut DCtx, stored: &[u8], out: &mut [u8]) -> Option<usize> {
        // SAFETY: `OUTPUT_ROOM` bytes follow the dictionary, and `&mut self` is the only way to
        // them.
        let room = unsafe {
            std::slice::from_raw_parts_mut(
                self.memory.0.cast::<u8>().as_ptr().add(self.len),
                OUTPUT_ROOM,
            )
        };
        let len = context.decompress_using_ddict(room, stored, &self.loaded).ok()?;
        out.get_mut(..len)?.copy_from_slice(&room[..len]);
        Some(len)
    }
}

// SAFETY: like a box, it is the only owner of plain bytes.
unsafe impl Send for StableBox {}

impl Drop for StableBox {
    fn drop(&mut self) {
        // SAFETY: it came from `Box::leak`, and nothing refers to it any more.
        drop(unsafe { Box::from_raw(self.0.as_ptr()) });
    }
}

#[test]
fn a_copy_is_replaced_only_after_a_long_run_of_another_dictionary() {
    let dictionaries = [1, 2, 3].map(|byte| load_dictionary(&[byte; 300]).unwrap());
    let mut dictionary_decoder = DictionaryDecoder::default();
    let mut served = |dictionary, records| {
        (0..records).filter(|_| dictionary_decoder.copy_of(dictionary, 1024).is_some()).count()
    };
    assert_eq!(served(&dictionaries[0], 100), 77);
    for _ in 0..50 {
        assert_eq!(dictionaries.each_ref().map(|dictionary| served(dictionary, 100)), [100, 0, 0]);
    }
    assert_eq!(served(&dictionaries[1], 1100), 77);
}
