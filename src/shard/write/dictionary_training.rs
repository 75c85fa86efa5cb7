//! Trains a zstd dictionary on the first records, and keeps it if it saves more than it costs.

use zstd::zstd_safe::{self, zstd_sys};

use crate::format::chunk::Kind;
use crate::format::codec::{Compression, Compressor, EncodingDictionary};
use crate::format::section::Section;

/// How much input a writer holds back to train on. A delete relies on this and on [`MAX_RECORD`] to
/// tell which records a stored dictionary may quote, so a change must still cover earlier writers.
pub(crate) const TRAINING_SIZE: usize = 4 << 20;
/// Longer records are not trained on, since they compress well without a dictionary.
pub(crate) const MAX_RECORD: usize = 64 << 10;
/// One record in this many is kept out of training, to measure the gain on.
const HOLDOUT_EVERY: usize = 8;

pub(super) struct Trained {
    pub section: Section,
    pub dictionary: EncodingDictionary,
}

impl Trained {
    pub(super) fn new(bytes: &[u8], level: i32) -> Option<Self> {
        let dictionary = EncodingDictionary::try_create(bytes, level)?;
        Some(Self {
            section: Section::new(Kind::DICTIONARY, bytes, Compression::Zstd(9)),
            dictionary,
        })
    }
}

/// `shard_bytes` is how many record bytes will share the two copies that each shard carries.
pub(super) fn train(records: &[&[u8]], level: i32, shard_bytes: u64) -> Option<Trained> {
    let (mut samples, mut sizes, mut holdout) = (Vec::new(), Vec::new(), Vec::new());
    for (number, &record) in records.iter().filter(|r| r.len() <= MAX_RECORD).enumerate() {
        if number % HOLDOUT_EVERY == HOLDOUT_EVERY / 2 {
            holdout.push(record);
        } else {
            samples.extend_from_slice(record);
            sizes.push(record.len());
        }
    }
    if sizes.len() < 32 {
        return None;
    }
    // Short records gain nothing from a large dictionary, and decode faster with one that stays in
    // cache.
    let useful = (samples.len() / sizes.len() * 128).clamp(16 << 10, 112 << 10);
    let capacity =
        useful.min(samples.len() / 16).min((shard_bytes / 32).try_into().unwrap_or(useful));
    let bytes = fast_cover(&samples, &sizes, capacity, level)?;
    let Trained { section, dictionary } = Trained::new(&bytes, level)?;

    holdout.truncate(2048);
    let size_with = |dictionary| {
        let mut compressor = Compressor::new(Compression::Zstd(level), dictionary);
        holdout.iter().map(|r| compressor.shrink(r).unwrap_or(r).len() as u64).sum::<u64>()
    };
    let saved = size_with(None).checked_sub(size_with(Some(&dictionary)))?;
    let total = |records: &[&[u8]]| records.iter().map(|r| r.len() as f64).sum::<f64>();
    let short_share = samples.len() as f64 / total(records);
    let saved_share = saved as f64 / total(&holdout).max(1.0) * short_share;
    let cost = 2 * section.header.len() + 2 * crate::format::section::INDEX_ENTRY_LEN as u64;
    let pays = saved_share >= 0.01 && saved_share * shard_bytes as f64 > cost as f64;
    pays.then_some(Trained { section, dictionary })
}

/// Trains in one pass with fixed parameters. The safe wrapper's search over them takes five times
/// as long.
fn fast_cover(samples: &[u8], sizes: &[usize], capacity: usize, level: i32) -> Option<Vec<u8>> {
    if capacity < 256 {
        return None;
    }
    let parameters = zstd_sys::ZDICT_fastCover_params_t {
        k: (capacity as u32 / 4).min(512),
        d: 8,
        f: 18,
        steps: 0,
        nbThreads: 0,
        splitPoint: 1.0,
        accel: 2,
        shrinkDict: 0,
        shrinkDictMaxRegression: 0,
        zParams: zstd_sys::ZDICT_params_t {
            compressionLevel: level,
            notificationLevel: 0,
            dictID: 0,
        },
    };
    assert_eq!(sizes.iter().sum::<usize>(), samples.len());
    let mut bytes = vec![0_u8; capacity];
    // SAFETY: zstd writes at most `capacity` bytes, and reads as many samples as `sizes` has,
    // whose lengths were just checked to add up to those of `samples`.
    let len = unsafe {
        zstd_sys::ZDICT_trainFromBuffer_fastCover(
            bytes.as_mut_ptr().cast(),
            capacity,
            samples.as_ptr().cast(),
            sizes.as_ptr(),
            u32::try_from(sizes.len()).ok()?,
            parameters,
        )
    };
    // An error code is a huge length, so `get` fails for it.
    bytes.get(..len).filter(|bytes| zstd_safe::get_dict_id(bytes).is_some()).map(<[u8]>::to_vec)
}
