//! Keeps rebuilt blocks. Rebuilding one gives all that its stripe has lost, and those are wanted
//! much later.
//!
//! Nothing is evicted, so each stripe is rebuilt once in whatever order its blocks are read. Stripes
//! beyond a limit on memory go into a temporary file.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

use once_cell::race::OnceBox;

use super::rebuild::Stripe;
use crate::error::{Error, Result};
use crate::format::parity::Layout;
use crate::storage::file::read_exact_at;
use crate::support::process::Owner;

/// What a store knows of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Known {
    /// The block is sound, or its stripe has not been rebuilt.
    Nothing,
    Rebuilt,
    /// The block is lost, and so are too many others of its stripe.
    BeyondParity,
}

pub(crate) struct BlockStore {
    memory_limit: usize,
    /// Where the temporary file goes. `None` is the system's temporary folder.
    spill_folder: Option<PathBuf>,
    first: OnceBox<ProcessStripes>,
}

/// The stripes that one process has rebuilt. A forked child adds an element of its own to this
/// list, since its parent may hold the lock, and goes on writing to the temporary file.
struct ProcessStripes {
    owner: Owner,
    stripes: Mutex<Stripes>,
    next: OnceBox<ProcessStripes>,
}

#[derive(Default)]
struct Stripes {
    /// By the id of the set and the number of the stripe.
    entries: HashMap<(u64, u64), Entry>,
    memory: usize,
    spill: Option<File>,
}

struct Entry {
    lost: Vec<u64>,
    /// Where the rebuilt blocks are, one after another. `None` if they are beyond the parity.
    place: Option<Place>,
}

enum Place {
    Memory(Vec<u8>),
    /// An offset in the temporary file.
    Spilled(u64),
}

impl BlockStore {
    pub(crate) fn new(memory_limit: usize, spill_folder: Option<PathBuf>) -> Self {
        Self { memory_limit, spill_folder, first: OnceBox::new() }
    }

    fn stripes(&self) -> MutexGuard<'_, Stripes> {
        let mut link = &self.first;
        loop {
            let process = link.get_or_init(|| {
                let (owner, next) = (Owner::current(), OnceBox::new());
                Box::new(ProcessStripes { owner, stripes: Mutex::default(), next })
            });
            if process.owner.is_current() {
                return process.stripes.lock().unwrap_or_else(PoisonError::into_inner);
            }
            link = &process.next;
        }
    }

    /// Copies `block` into `room` if it has been rebuilt.
    pub(super) fn get(&self, layout: &Layout, block: u64, room: &mut [u8]) -> Result<Known> {
        let stripes = self.stripes();
        let entry = stripes.entries.get(&(layout.id, layout.stripe_of(block)));
        let found = entry.and_then(|entry| Some((entry, entry.lost.binary_search(&block).ok()?)));
        let Some((entry, at)) = found else { return Ok(Known::Nothing) };
        let start = at * layout.block_size;
        match &entry.place {
            None => return Ok(Known::BeyondParity),
            Some(Place::Memory(bytes)) => room.copy_from_slice(&bytes[start..][..room.len()]),
            Some(Place::Spilled(offset)) => {
                let file = stripes.spill.as_ref().expect("a stripe has been written to it");
                read_exact_at(file, offset + start as u64, room).map_err(|error| {
                    Error::io("read rebuilt blocks from a temporary file", error)
                })?;
            }
        }
        Ok(Known::Rebuilt)
    }

    /// A stripe for which there is no room, even in the temporary file, is left out. It is then rebuilt
    /// again when it is next needed.
    pub(super) fn put(&self, layout: &Layout, stripe: Stripe) {
        let (key, bytes) = ((layout.id, stripe.number), stripe.rebuilt.map(|all| all.concat()));
        let mut stripes = self.stripes();
        if stripe.lost.is_empty()
            || stripes.entries.get(&key).is_some_and(|e| e.lost == stripe.lost)
        {
            return;
        }
        let place = match bytes {
            None => None,
            Some(bytes) if stripes.memory + bytes.len() <= self.memory_limit => {
                stripes.memory += bytes.len();
                Some(Place::Memory(bytes))
            }
            Some(bytes) => match self.spill(&mut stripes.spill, &bytes) {
                Ok(offset) => Some(Place::Spilled(offset)),
                Err(_) => return,
            },
        };
        let replaced = stripes.entries.insert(key, Entry { lost: stripe.lost, place });
        if let Some(Entry { place: Some(Place::Memory(bytes)), .. }) = replaced {
            stripes.memory -= bytes.len();
        }
    }

    /// Appends `bytes` to the temporary `file`, and returns their offset.
    fn spill(&self, file: &mut Option<File>, bytes: &[u8]) -> io::Result<u64> {
        let create =
            || self.spill_folder.as_ref().map_or_else(tempfile::tempfile, tempfile::tempfile_in);
        let file = match file {
            Some(file) => file,
            None => file.insert(create()?),
        };
        let offset = file.seek(SeekFrom::End(0))?;
        file.write_all(bytes).map(|()| offset)
    }
}

#[test]
fn every_block_is_kept_whichever_shards_are_lost_and_however_small_the_memory() {
    use crate::format::manifest::ShardInfo;
    use crate::format::parity::Header;

    let header = Header { block_size: 64, parity_rows: 4, stripes: 10, ..Header::default() };
    let layout = Layout::new(header, &[ShardInfo { bytes: 6400, ..ShardInfo::default() }]).unwrap();
    for (memory_limit, memory) in [(0, 0), (300, 256), (1 << 20, 9 * 128)] {
        let store = BlockStore::new(memory_limit, None);
        for number in 0..10 {
            let lost = vec![number, number + 80];
            let blocks = lost.iter().map(|&block| vec![block as u8; 64]).collect();
            store.put(&layout, Stripe { number, lost, rebuilt: (number != 3).then_some(blocks) });
        }
        assert_eq!(store.stripes().memory, memory);
        for block in 0..100 {
            let mut room = [255; 64];
            let expected = match block {
                3 | 83 => (Known::BeyondParity, [255; 64]),
                0..10 | 80..90 => (Known::Rebuilt, [block as u8; 64]),
                _ => (Known::Nothing, [255; 64]),
            };
            assert_eq!((store.get(&layout, block, &mut room).unwrap(), room), expected);
        }
    }
}
