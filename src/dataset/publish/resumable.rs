//! A destination whose finished shards outlive the writer, so that a later one can go on from them.

use std::fs::File;
use std::ops::Range;

use super::append::AppendBase;
use super::checkpoints::Checkpoints;
use super::destination::{Destination, fingerprint};
use super::kept;
use super::local::LocalDestination;
#[cfg(feature = "object-store")]
use super::object_store::StoreDestination;
use crate::error::Result;
use crate::format::checkpoint::Contents;
use crate::format::encoding::Encoding;
use crate::format::hash::Digest;
use crate::format::manifest::{Manifest, ShardInfo};
use crate::shard::write::options::WriteOptions;
use crate::storage::disk::{Disk, RealDisk};
use crate::storage::location::Location;
use crate::storage::sink::ShardSink;

/// The destination that suits a location.
pub(crate) enum Publisher {
    Local(Box<LocalDestination>),
    #[cfg(feature = "object-store")]
    Store(Box<StoreDestination>),
}

impl Publisher {
    pub(crate) fn begin(folder: &Location, options: &WriteOptions) -> Result<Self> {
        Ok(match folder {
            Location::Local(_) => {
                let disk = std::sync::Arc::new(RealDisk);
                Self::Local(LocalDestination::begin(disk, folder, options)?.into())
            }
            #[cfg(feature = "object-store")]
            Location::Remote(_) => Self::Store(StoreDestination::begin(folder, options)?.into()),
        })
    }

    /// The fingerprint of the manifest that this will replace.
    pub(crate) fn base(&self, folder: &Location) -> Result<Option<Digest>> {
        match self {
            Self::Local(_) => Ok(fingerprint(kept::read_manifest(folder)?.as_deref())),
            #[cfg(feature = "object-store")]
            Self::Store(store) => Ok(store.base),
        }
    }

    pub(crate) fn into_destination(self) -> Box<dyn Destination> {
        match self {
            Self::Local(local) => local,
            #[cfg(feature = "object-store")]
            Self::Store(store) => store,
        }
    }

    fn destination(&self) -> &dyn Destination {
        match self {
            Self::Local(local) => &**local,
            #[cfg(feature = "object-store")]
            Self::Store(store) => &**store,
        }
    }

    fn destination_mut(&mut self) -> &mut dyn Destination {
        match self {
            Self::Local(local) => &mut **local,
            #[cfg(feature = "object-store")]
            Self::Store(store) => &mut **store,
        }
    }
}

pub(crate) struct ResumableDestination {
    /// This field comes before `publisher`, so that it tidies while the lock is still held.
    pub checkpoints: Checkpoints,
    pub publisher: Publisher,
    pub folder: Location,
}

impl Destination for ResumableDestination {
    fn encoding(&self) -> Option<Encoding> {
        self.publisher.destination().encoding()
    }

    fn create_shard(&mut self, number: usize) -> Result<Box<dyn ShardSink>> {
        self.checkpoints.create_shard(number)
    }

    fn temporary_file(&self) -> Result<File> {
        self.publisher.destination().temporary_file()
    }

    fn sync(&mut self) -> Result<()> {
        self.publisher.destination_mut().sync()
    }

    fn prepare(&mut self, mut written: Manifest) -> Result<Manifest> {
        self.checkpoints.complete(&mut written);
        let written = match &mut self.publisher {
            Publisher::Local(local) => {
                // The kept shards stay where they are, in case this run is stopped too.
                for (number, shard) in written.shards.iter().enumerate() {
                    let file = kept::shard_folder(&self.folder).join(&shard.name);
                    let staged = local.staging.path.join(local.staging.shard_name(number));
                    let linked = RealDisk.link(&file.absolute(), &staged);
                    linked.map_err(|error| file.error("stage", error))?;
                }
                local.prepare(written)?
            }
            #[cfg(feature = "object-store")]
            Publisher::Store(store) => store.add(&written).map(|()| written)?,
        };
        self.checkpoints.write_receipt(&written.shards).map(|()| written)
    }

    fn set_retired(&mut self, is_retired: bool) -> Result<()> {
        self.publisher.destination_mut().set_retired(is_retired)
    }

    fn publish(&mut self) -> Result<()> {
        self.publisher.destination_mut().publish()
    }

    fn has_published_nothing(&self) -> bool {
        self.publisher.destination().has_published_nothing()
    }

    fn append_base(&self) -> Option<&AppendBase> {
        self.publisher.destination().append_base()
    }

    fn write_side_file(&mut self, name: &str, bytes: &[u8]) -> Result<()> {
        self.publisher.destination_mut().write_side_file(name, bytes)
    }

    fn find_finished_run(&self, contents: Contents) -> Result<Option<Range<usize>>> {
        let listed = self.append_base().map_or(&[][..], |base| &base.shards);
        kept::find_receipt(&self.folder, listed, contents)
    }

    fn adopt(&mut self, shards: &[ShardInfo]) -> Result<()> {
        self.checkpoints.adopt(shards)
    }

    fn checkpoints(&mut self) -> Option<&mut Checkpoints> {
        Some(&mut self.checkpoints)
    }
}
