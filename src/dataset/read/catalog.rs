//! What all readers of one dataset share: its list of shards, and those that are open.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use once_cell::race::OnceBox;

use super::key_file::KeyIndex;
use super::lengths::LengthCaches;
use super::open::{Mapping, OpenOptions};
use crate::error::{Error, ErrorKind, Gap, RESTORE_OR_REPAIR, Result};
use crate::format::codec::Dictionary;
use crate::format::manifest::{MAX_MANIFEST_SIZE, Manifest};
use crate::format::{MAX_NUMBER, names};
use crate::parity::healer::{Healer, ShardHealer};
use crate::pipeline::source::ReadPolicy;
use crate::shard::read::batch::Batch;
use crate::shard::read::{Opening, Shard};
use crate::storage::location::{Access, Location, OpenFile};
use crate::storage::map::is_on_local_disk;
use crate::support::pool::map_in_parallel;
use crate::support::process;
use crate::support::range_index::RangeIndex;
use crate::support::try_cache::TryCache;

/// This many shards stay open and are reached with no lock. The others share a smaller cache.
const MAX_RESIDENT: usize = 8192;
const OVERFLOW_SLOTS: usize = 1024;
const OPEN_KEY_INDEXES: usize = 7;
/// Threads that read a remote dataset mostly wait, so there are at least this many.
const REMOTE_THREADS: usize = 16;

pub(crate) struct Catalog {
    /// What the user opened, for messages.
    pub name: String,
    pub manifest: Manifest,
    /// The manifest as it is stored, if repair has corrected the names in `manifest`.
    pub listed: Option<Manifest>,
    /// Whether `manifest` is the parity's copy of one that is lost.
    pub is_from_parity: bool,
    pub ranges: RangeIndex,
    /// The mean size of a record, decoded.
    pub record_size: u64,
    pub options: OpenOptions,
    /// The folder that holds the manifest. Without one, every shard is open from the start.
    pub folder: Option<Location>,
    /// Where the shards are, if there is no such folder but they are files.
    pub files: Vec<Location>,
    /// A gap for each shard that is cut or missing, where no manifest says how many records it had.
    pub open_ends: Vec<Gap>,
    /// The last solid chunks that single gets decoded, by their first record.
    pub solid_chunks: TryCache<Batch>,
    pub lengths: LengthCaches,
    /// The key indexes that lookups have opened, by the hashes of their fields.
    pub key_indexes: TryCache<KeyIndex>,
    access: Access,
    /// `None` without a folder, and where damage is to be seen as it is.
    healer: Option<Arc<Healer>>,
    resident: Box<[OnceBox<Arc<Shard>>]>,
    resident_count: AtomicUsize,
    overflow: OnceBox<TryCache<Shard>>,
    dictionaries: TryCache<Dictionary>,
    /// How the stored manifest ended when it was last found to list our shards.
    confirmed_ending: Mutex<Option<Vec<u8>>>,
    is_on_local_disk: bool,
}

impl Catalog {
    pub(crate) fn new(
        name: String,
        manifest: Manifest,
        folder: Option<Location>,
        options: &OpenOptions,
    ) -> Self {
        let bytes = || manifest.shards.iter().map(|shard| shard.bytes).sum();
        let map = folder.as_ref().and_then(|_| options.maps(folder.as_slice(), bytes));
        let healer = |folder| Healer::new(folder, &manifest, options.warner.clone());
        let ranges = RangeIndex::new(manifest.shards.iter().map(|shard| shard.records));
        let sizes = manifest.shards.iter().map(|shard| shard.record_bytes);
        Self {
            name,
            is_on_local_disk: folder
                .as_ref()
                .and_then(Location::path)
                .is_some_and(is_on_local_disk),
            healer: folder.clone().filter(|_| !options.ignores_parity).map(healer).map(Arc::new),
            dictionaries: dictionary_cache(manifest.shards.len()),
            record_size: sizes.fold(0, u64::saturating_add) / ranges.total().max(1),
            ranges,
            resident: manifest.shards.iter().map(|_| OnceBox::new()).collect(),
            manifest,
            options: options.clone(),
            folder,
            listed: None,
            is_from_parity: false,
            files: Vec::new(),
            open_ends: Vec::new(),
            solid_chunks: TryCache::new(1),
            access: Access { map, cache: options.cache.clone() },
            lengths: LengthCaches::default(),
            key_indexes: TryCache::new(OPEN_KEY_INDEXES),
            resident_count: AtomicUsize::new(0),
            overflow: OnceBox::new(),
            confirmed_ending: Mutex::new(None),
        }
    }

    /// Opens shards that no manifest describes. Each of `files` is a name, and the file or the
    /// reason that there is none.
    pub(crate) fn of_files(
        name: String,
        files: impl Iterator<Item = (String, Result<OpenFile>)>,
        options: &OpenOptions,
    ) -> Result<Self> {
        let dictionaries = dictionary_cache(files.size_hint().0);
        let (mut manifest, mut shards, mut base) = (Manifest::default(), Vec::new(), 0);
        let (mut encoding, mut open_ends) = (None, Vec::new());
        for (name, file) in files {
            let shard = open_or_lose(file, options.opening(base, &dictionaries))?;
            if let Some(own) = shard.metadata.as_ref().map(|metadata| metadata.encoding) {
                let first = *encoding.get_or_insert(own);
                if first != own {
                    let message =
                        format!("holds {own} records, but the shards before it hold {first}");
                    let error = Error::corrupt(message).in_file(name);
                    return Err(error.with_remedy("open them apart"));
                }
            }
            base += shard.info.records;
            if base > MAX_NUMBER {
                let error = Error::new(ErrorKind::TooLarge, "the shards state too many records");
                return Err(error.in_file(name));
            }
            manifest.shards.push(crate::ShardInfo { name, ..shard.info.clone() });
            open_ends.extend(shard.open_end.clone());
            shards.push(OnceBox::with_value(Box::new(Arc::new(shard))));
        }
        manifest.encoding = encoding.unwrap_or_default();
        Ok(Self { open_ends, resident: shards.into(), ..Self::new(name, manifest, None, options) })
    }

    /// The shard at `place` in the manifest, opened if need be.
    #[inline]
    pub(crate) fn shard(&self, place: usize) -> Result<Cow<'_, Arc<Shard>>> {
        self.resident[place]
            .get()
            .map_or_else(|| self.open_and_keep(place), |shard| Ok(Cow::Borrowed(shard)))
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.folder.iter().chain(self.files.first()).any(|place| place.path().is_none())
    }

    pub(crate) fn threads(&self) -> usize {
        match self.options.threads {
            0 if self.is_remote() => process::threads(0).max(REMOTE_THREADS),
            wanted => process::threads(wanted),
        }
    }

    fn is_open(&self, place: usize) -> bool {
        self.resident[place].get().is_some()
            || self.overflow.get().is_some_and(|slots| slots.has(place as u128))
    }

    /// Opens remote shards all at once, so that their requests overlap.
    pub(crate) fn open_ahead(&self, places: impl Iterator<Item = usize>) -> Result<()> {
        if !self.is_remote() {
            return Ok(());
        }
        let mut closed = Vec::from_iter(places.filter(|&place| !self.is_open(place)));
        closed.sort_unstable();
        closed.dedup();
        // Opening takes small requests, so by default more of them overlap than when reading.
        let threads = if self.options.threads == 0 { 4 * REMOTE_THREADS } else { self.threads() };
        for some in closed.chunks(4 * REMOTE_THREADS) {
            map_in_parallel(some, threads, |&place| self.shard(place).map(drop))
                .into_iter()
                .collect::<Result<()>>()?;
        }
        Ok(())
    }

    /// Opens the first of `places`. Remote ones after it are opened too, since they will be read
    /// next; their errors are left until then.
    pub(crate) fn first_of(&self, places: Range<usize>) -> Result<Arc<Shard>> {
        let count =
            if self.is_remote() && !self.is_open(places.start) { self.threads() } else { 1 };
        let open = |&place: &usize| self.shard(place).map(Cow::into_owned);
        map_in_parallel(&Vec::from_iter(places.take(count)), count, open).swap_remove(0)
    }

    /// The shard that holds the record `number`, which must be below the length.
    #[inline]
    pub(crate) fn shard_of(&self, number: u64) -> Result<Cow<'_, Arc<Shard>>> {
        self.shard(self.ranges.find(number))
    }

    #[cold]
    fn open_and_keep(&self, place: usize) -> Result<Cow<'_, Arc<Shard>>> {
        if self.resident_count.load(Ordering::Relaxed) < MAX_RESIDENT {
            let shard = Box::new(Arc::new(self.open_shard(place, &self.access)?));
            self.resident_count.fetch_add(1, Ordering::Relaxed);
            return Ok(Cow::Borrowed(self.resident[place].get_or_init(|| shard)));
        }
        let overflow = self.overflow.get_or_init(|| Box::new(TryCache::new(OVERFLOW_SLOTS)));
        let access = Access { map: None, ..self.access.clone() };
        overflow.get_or_make(place as u128, || self.open_shard(place, &access)).map(Cow::Owned)
    }

    fn open_shard(&self, place: usize, access: &Access) -> Result<Shard> {
        let folder = self.folder.as_ref().expect("without a folder, every shard is resident");
        let (expected, records) = (&self.manifest.shards[place], self.ranges.range(place));
        let location = folder.join(&expected.name);
        let file = match location.open(access, Some(expected)) {
            Err(error) if error.is_not_found() => Err(missing(&location)),
            file => file,
        };
        let opening = self.options.opening(records.start, &self.dictionaries);
        let opening = Opening { expected: Some(expected), ..opening };
        let check_encoding = |shard: Shard| match &shard.metadata {
            Some(metadata) if metadata.encoding != self.manifest.encoding => {
                Err(Error::corrupt("the manifest states another encoding").in_file(&location))
            }
            _ => Ok(shard),
        };
        let shard = open_or_lose(file, opening).and_then(check_encoding);
        let fault = match &shard {
            Ok(shard) => shard.faults.first(),
            Err(error) => Some(error).filter(|error| error.is_corrupt()),
        };
        let for_shard = |healer| ShardHealer { healer, place, listed: expected.clone() };
        let healer = self.healer.clone().map(for_shard);
        if fault.is_some() && self.was_replaced(folder)? {
            return Err(Error::changed().in_file(&self.name));
        }
        if let (Some(fault), Some(healer)) = (fault, &healer)
            && let Some(file) = healer.open()?
        {
            match Shard::open_sound(&file, opening).and_then(check_encoding) {
                Ok(healed) => {
                    healer.warn(fault.clone());
                    return Ok(healed);
                }
                Err(error) if error.is_corrupt() => {}
                Err(error) => return Err(error),
            }
        }
        match shard {
            Ok(shard) => Ok(Shard { healer, ..shard }),
            Err(error) if error.is_corrupt() => {
                let error = error.for_records(records);
                Err(healer.map_or(Ok(error.clone()), |healer| healer.explain(error))?)
            }
            Err(error) => Err(error),
        }
    }

    /// An overwrite deletes the old shards, which must not pass for damage. A manifest ends in its
    /// checksum, so many missing shards do not each cost a reading of all of it.
    fn was_replaced(&self, folder: &Location) -> Result<bool> {
        let ending = match read_ending(&folder.join(names::MANIFEST)) {
            Err(error) if error.is_not_found() => return self.is_unlisted(),
            Err(error) if error.kind() == ErrorKind::Changed => return Ok(true),
            ending => Some(ending?),
        };
        if self.confirmed_ending.try_lock().is_ok_and(|confirmed| *confirmed == ending) {
            return Ok(false);
        }
        let ours = &self.listed.as_ref().unwrap_or(&self.manifest).shards;
        let was_replaced = match read_manifest(folder) {
            Ok(now) => !now.shards.starts_with(ours),
            Err(error) if error.is_corrupt() => false,
            Err(error) if error.is_not_found() => true,
            Err(error) => return Err(error),
        };
        if !was_replaced && let Ok(mut confirmed) = self.confirmed_ending.try_lock() {
            *confirmed = ending;
        }
        Ok(was_replaced)
    }

    /// Whether a folder without a manifest has ceased to be this dataset.
    fn is_unlisted(&self) -> Result<bool> {
        match &self.healer {
            _ if self.is_from_parity => Ok(false),
            Some(healer) => Ok(!healer.vouches_for(&self.manifest.shards)?),
            None => Ok(true),
        }
    }

    /// The shard at `place`, if it is open and will stay so.
    #[inline]
    pub(crate) fn resident(&self, place: usize) -> Option<&Arc<Shard>> {
        self.resident[place].get()
    }

    pub(crate) fn policy(&self) -> ReadPolicy {
        let OpenOptions { skip_damaged, max_lost, mmap, .. } = self.options;
        ReadPolicy {
            skip_damaged,
            max_lost,
            threads: self.threads(),
            is_remote: self.is_remote(),
            may_be_mapped: mmap != Mapping::Never && !self.is_remote(),
            is_on_local_disk: self.access.map.is_some() || self.is_on_local_disk,
        }
    }
}

impl OpenOptions {
    /// How to open a shard whose first record has the number `base`.
    fn opening<'a>(&self, base: u64, dictionaries: &'a TryCache<Dictionary>) -> Opening<'a> {
        let (tolerant, thorough) = (self.skip_damaged, self.thorough);
        Opening { expected: None, base, tolerant, thorough, dictionaries }
    }
}

/// There are enough slots that two dictionaries rarely evict each other.
fn dictionary_cache(shards: usize) -> TryCache<Dictionary> {
    TryCache::new((4 * shards).min(OVERFLOW_SLOTS))
}

fn read_ending(manifest: &Location) -> Result<Vec<u8>> {
    let source = manifest.open(&Access::default(), None)?.source;
    let mut ending = vec![0; source.size().min(64) as usize];
    let read = source.read_at(source.size() - ending.len() as u64, &mut ending);
    read.map(|()| ending).map_err(|error| manifest.error("read", error))
}

pub(crate) fn read_manifest(folder: &Location) -> Result<Manifest> {
    let location = folder.join(names::MANIFEST);
    let read =
        || Manifest::parse(&location.read(MAX_MANIFEST_SIZE)?).map_err(|e| e.in_file(&location));
    read().or_else(|error| if error.is_corrupt() { read() } else { Err(error) })
}

pub(crate) fn missing(location: &Location) -> Error {
    Error::corrupt("the shard is missing").in_file(location).with_remedy(RESTORE_OR_REPAIR)
}

fn open_or_lose(file: Result<OpenFile>, opening: Opening) -> Result<Shard> {
    match file {
        Err(fault) if opening.tolerant && fault.is_corrupt() => {
            let nothing = OpenFile::new(fault.file().unwrap_or_default(), Vec::new());
            Ok(Shard::lost(&nothing, opening, fault))
        }
        file => Shard::open(&file?, opening),
    }
}
