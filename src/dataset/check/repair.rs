//! Writes a new dataset from everything in an old one that verifies.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use super::open_damaged::DamagedDataset;
use crate::dataset::read::StoredDataset;
use crate::dataset::read::catalog::Catalog;
use crate::dataset::read::discover::shards_in;
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, Gap, Result};
use crate::format::codec::Compression;
use crate::format::manifest::ShardInfo;
use crate::format::names::{STAGING, ShardName};
use crate::pipeline::losses::LossBudget;
use crate::pipeline::records::Records;
use crate::shard::write::options::{Sharding, WriteOptions};
use crate::storage::location::Location;

/// What [`OpenOptions::repair`] saved, and what it could not.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Repaired {
    /// The shards of the new dataset.
    pub shards: Vec<ShardInfo>,
    /// What was lost, by the record numbers of the old dataset.
    pub gaps: Vec<Gap>,
}

impl OpenOptions {
    /// Copies every record that verifies into a new dataset at `output`, with the same shard
    /// boundaries and metadata, and each shard's codec and layout. Later records move up to close
    /// the gaps.
    ///
    /// `inputs` are one folder, which may have lost its manifest or hold the leftovers of a
    /// killed writer, or else shards or a glob. They are only read. `watch` gets the records
    /// done and the records in all; its error abandons the new dataset.
    ///
    /// The options apply as for [`validate`](Self::validate), and with a `store` the output is a
    /// key in it too. A loss beyond `max_lost`, or of unknown size, fails and writes no dataset.
    pub fn repair<E: From<Error>>(
        &self,
        inputs: &[impl AsRef<Path>],
        output: impl AsRef<Path>,
        mut watch: impl FnMut(u64, u64) -> Result<(), E>,
    ) -> Result<Repaired, E> {
        // A record in a map could change after its check, and would then get a fresh checksum.
        let copying = self.without_lending();
        let DamagedDataset { dataset, is_unfinished, manifest_fault } =
            DamagedDataset::open(inputs, &copying)?;
        if manifest_fault.is_some() && dataset.catalog.folder.is_none() {
            dataset.refuse_two_versions()?;
        }
        let dataset = dataset.require_a_shard()?.with_swaps_undone()?;
        dataset.refuse_as_output(&self.locate(&output)?)?;

        let mut options = dataset.write_options()?.threads(self.threads).cancel(&self.cancel);
        options.store = self.store.clone();
        let mut format = dataset.first_shard_format()?;
        let mut writer = format.apply(&options).create(output)?;
        let mut records = Records::new(dataset.input(), 0);
        let (mut shard_end, mut bytes_since_watch) = (0, 0);
        while records.prepare()? {
            let number = records.next_number();
            if number >= shard_end {
                let place = dataset.catalog.ranges.find(number);
                let next = dataset.shard_format(place)?.unwrap_or(format);
                if shard_end > 0 {
                    writer.end_shard()?;
                }
                if next != format {
                    format = next;
                    writer.restart(&format.apply(&options))?;
                }
                shard_end = dataset.catalog.ranges.range(place).end;
            }
            let record = records.next_record()?.expect("a record was prepared");
            writer.write(record)?;
            bytes_since_watch += record.len() + 8;
            if bytes_since_watch >= 1 << 20 {
                bytes_since_watch = 0;
                watch(number, dataset.len())?;
            }
        }
        let mut gaps = records.gaps().to_vec();
        if is_unfinished && !gaps.last().is_some_and(|gap| gap.open_ended) {
            let gap = Gap {
                file: dataset.catalog.name.clone(),
                bytes: 0..0,
                records: dataset.len()..dataset.len(),
                open_ended: true,
                cause: "the writer did not finish".to_owned(),
            };
            LossBudget::new(&dataset.input()).admit(&gap, 0)?;
            gaps.push(gap);
        }
        Ok(Repaired { shards: writer.finish()?, gaps })
    }
}

/// How a shard is compressed. Neighbours of one format share a newly trained dictionary.
#[derive(Clone, Copy, Default, PartialEq)]
struct ShardFormat {
    /// A zstd level is not stored, so that is the default.
    compression: Compression,
    solid: bool,
    /// For a shard with a dictionary, the number of the write that added it.
    dictionary_batch: Option<u64>,
}

impl ShardFormat {
    fn apply(self, options: &WriteOptions) -> WriteOptions {
        options.clone().compression(self.compression).solid(self.solid)
    }
}

impl StoredDataset {
    /// A writer tidies its folder, so it must not be one that holds the input.
    fn refuse_as_output(&self, output: &Location) -> Result<()> {
        let is_used =
            |folder: &Location| folder.is_same(output) || folder.is_same(&output.join(STAGING));
        let unlisted = self.catalog.files.iter().map(Location::parent);
        if self.catalog.folder.iter().cloned().chain(unlisted).any(|folder| is_used(&folder)) {
            let error = Error::argument("repair cannot write into the folder of its input");
            return Err(error.in_file(output).with_remedy("choose another output"));
        }
        Ok(())
    }

    /// Shards of one write all state the same count. Two counts mean that one version was copied over
    /// another, and saving both would double the records.
    fn refuse_two_versions(&self) -> Result<()> {
        let mut counts = HashMap::new();
        for name in self.shards().iter().filter_map(|shard| ShardName::parse(&shard.name)) {
            let first = *counts.entry((name.stem, name.batch)).or_insert(name.count);
            if first != name.count {
                let message =
                    format!("holds two versions, of {first} and of {} shards", name.count);
                let error = Error::corrupt(message).in_file(&self.catalog.name);
                return Err(error.with_remedy("give the shards of one of them, as a pattern"));
            }
        }
        Ok(())
    }

    /// Finds listed shards that are whole but lie in the folder under another name.
    fn with_swaps_undone(self) -> Result<Self> {
        let Some(folder) = &self.catalog.folder else { return Ok(self) };
        let mut absent = Vec::new();
        for place in 0..self.shards().len() {
            absent.extend(self.catalog.shard(place)?.metadata.is_none().then_some(place));
        }
        if absent.is_empty() || folder.list_if_allowed()?.is_none() {
            return Ok(self);
        }
        let mut names = HashMap::new();
        for file in shards_in(folder)? {
            match OpenOptions::new().open_location(&file) {
                Ok(shard) => drop(names.insert(shard.shards()[0].identity, file.name())),
                // A file that cannot be read may hold the shard, so that must not pass for a loss.
                Err(error) if error.is_corrupt() || error.is_not_found() => {}
                Err(error) => return Err(error),
            }
        }
        let mut manifest = self.catalog.manifest.clone();
        for place in absent {
            let shard = &mut manifest.shards[place];
            shard.name = names.get(&shard.identity).unwrap_or(&shard.name).clone();
        }
        let Catalog { name, options, .. } = &*self.catalog;
        let mut catalog = Catalog::new(name.clone(), manifest, Some(folder.clone()), options);
        catalog.listed = Some(self.catalog.manifest.clone());
        Ok(Self { catalog: Arc::new(catalog) })
    }

    /// Settings that write a dataset like this one, but for its [`ShardFormat`].
    fn write_options(&self) -> Result<WriteOptions> {
        let mut options = WriteOptions::new().encoding(self.encoding());
        options.metadata.user = self.metadata()?;
        options.sharding = Sharding::OnRequest(self.len() / self.shards().len().max(1) as u64);
        Ok(options)
    }

    fn first_shard_format(&self) -> Result<ShardFormat> {
        for place in 0..self.shards().len() {
            if let Some(format) = self.shard_format(place)? {
                return Ok(format);
            }
        }
        Ok(ShardFormat::default())
    }

    /// The format of the shard at `place`, or `None` if none of its chunks is left.
    fn shard_format(&self, place: usize) -> Result<Option<ShardFormat>> {
        let chunks = self.chunks(place)?;
        // A solid chunk that did not shrink is stored as it is, whatever its writer's codec.
        let Some(chunk) = chunks.iter().find(|chunk| chunk.codec != "none").or(chunks.first())
        else {
            return Ok(None);
        };
        let batch = ShardName::parse(&self.shards()[place].name).map_or(0, |name| name.batch);
        Ok(Some(ShardFormat {
            compression: chunk.codec.parse()?,
            solid: chunks.iter().any(|chunk| chunk.solid),
            dictionary_batch: chunks.iter().any(|chunk| chunk.dictionary).then_some(batch),
        }))
    }
}
