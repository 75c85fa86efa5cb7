//! The public [`Dataset`]. All its methods are listed here, and most hand their work to a file of
//! this folder or to the pipeline.
//!
//! A dataset is a slice of what is stored (`open.rs`) or of a *view* (`kind.rs`). Each kind of view
//! has a file of its own, turns its own indices into those of its parents, and copies no record.

mod appended;
pub(crate) mod base;
mod blank;
pub(crate) mod column;
mod concat;
mod delete;
pub(crate) mod description;
pub(crate) mod diff;
mod drop;
mod features;
mod find;
mod groups;
pub(crate) mod join;
mod kind;
mod lengths;
pub(crate) mod map;
pub(crate) mod mix;
mod open;
pub(crate) mod origin;
mod pack;
mod pack_fit;
mod pack_layout;
pub(crate) mod pack_options;
mod pack_record;
mod pack_whole;
pub(crate) mod saved;
mod select;
mod select_columns;
mod zip;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::mem::MaybeUninit;
use std::ops::{Range, RangeBounds};
use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use self::base::Base;
use self::column::Column;
use self::description::Description;
use self::diff::Diff;
use self::join::JoinOptions;
use self::origin::Origin;
use self::pack_options::PackOptions;
use crate::dataset::check::reports::Protection;
use crate::dataset::read::ChunkInfo;
use crate::dataset::read::mapped_copy::Located;
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, Result};
use crate::format::encoding::Encoding;
use crate::format::fields::schema::Summary;
use crate::format::fields::{self, Field, Value};
use crate::format::hash::Digest;
use crate::format::manifest::ShardInfo;
use crate::pipeline::epoch::Epoch;
use crate::pipeline::executor::Pipeline;
use crate::pipeline::plans::lane_choice::suggest_lanes;
use crate::pipeline::plans::options::EpochOptions;
use crate::pipeline::records::{Records, decode_postcard};
use crate::pipeline::source::{Request, Source};
use crate::pipeline::stage::Stage;
use crate::pipeline::stages::digest::DigestStage;
use crate::shard::read::batch::{Batch, check_batch_size};
use crate::shard::write::options::WriteOptions;
use crate::support::buffer::try_to_vec;
use crate::support::cancel::Cancel;
use crate::support::slice::Slice;

/// Numbered records: those of a dataset's folder or of shard files, or a *view* of other datasets.
///
/// Every read is verified. Making a view copies no record, views nest, and one of several datasets
/// skips damage only if all of them do. A `Dataset` is `Send + Sync`, a clone shares the open shards,
/// and one that was used before a `fork` works after it.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("animals");
/// # let mut writer = recshard::Writer::create(&path)?;
/// # for name in ["ant", "bee", "cat"] { writer.write(name)?; }
/// # writer.finish()?;
/// let dataset = recshard::Dataset::open(&path)?;
/// assert_eq!(dataset.get(1)?, b"bee");
/// assert_eq!(&dataset.get_batch(&[2, 0])?[0], b"cat");
/// assert_eq!(dataset.step_by(-1)?.get(0)?, b"cat");
///
/// let mut records = dataset.range(1..)?;
/// while let Some(record) = records.next_record()? {
///     assert_eq!(record.len(), 3);
/// }
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Dataset {
    base: Arc<Base>,
    slice: Slice,
}

/// # Opening, and what is known without reading
impl Dataset {
    /// Opens `path` with the default [`OpenOptions`]: see [`OpenOptions::open`].
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        OpenOptions::new().open(path)
    }

    /// The number of records, which includes any that are lost.
    #[inline]
    pub fn len(&self) -> u64 {
        self.slice.len
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// What messages call the dataset: its path, or how the view was made.
    pub fn name(&self) -> &str {
        &self.summary().name
    }

    /// What the records hold.
    pub fn encoding(&self) -> Encoding {
        self.summary().first_dataset.encoding()
    }

    /// The names, types and shapes found in a [`fields`] dataset, as its manifest sums them up.
    /// `None` without a manifest, or with more than 50,000 names. A view has the counts of the
    /// stored datasets that it was made from.
    pub fn fields(&self) -> Option<&[Field]> {
        self.summary().fields.as_deref()
    }

    /// The size of the records, decoded. For a view, that is an estimate.
    pub fn record_bytes(&self) -> u64 {
        match self.whole_stored() {
            Some(stored) => stored.shards().iter().map(|shard| shard.record_bytes).sum(),
            None => self.record_size().saturating_mul(self.len()),
        }
    }

    /// The mean size of a record, decoded. A slice or a selection has that of its parent.
    pub fn record_size(&self) -> u64 {
        self.summary().record_size
    }

    /// Whether a read may wait for a network.
    pub fn is_remote(&self) -> bool {
        self.summary().policy.is_remote
    }

    /// A hash of exactly these shards in exactly this order, and of how a view was made of them.
    pub fn identity(&self) -> Digest {
        let (whole, Range { start, end }) = (self.summary().identity, self.slice.range());
        if self.is_whole() {
            return whole;
        }
        Digest::of(format!("slice {whole} {start} {end} {}", self.slice.step).as_bytes())
    }

    /// The content digest, which survives resharding, shuffling and recompression. No manifest states
    /// that of a view, so a view gives its [`identity`](Self::identity) here, and its content digest
    /// by [`read_digest`](Self::read_digest).
    pub fn digest(&self) -> Digest {
        self.whole_stored().map_or_else(|| self.identity(), |stored| stored.digest())
    }

    /// The values given to [`WriteOptions::metadata`](crate::WriteOptions::metadata), from the first
    /// shard that has them intact. A view has those of the first dataset that it was made from, but
    /// its note `features` covers its own fields, from all its parts.
    pub fn metadata(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        self.notes()
    }

    /// The shards, in order. A slice has all those of its dataset, and any other view none.
    pub fn shards(&self) -> &[ShardInfo] {
        self.stored().map_or(&[], |stored| stored.shards())
    }

    /// The chunks of the shard at `place` in [`shards`](Self::shards). Opens that shard.
    pub fn chunks(&self, place: usize) -> Result<Vec<ChunkInfo>> {
        let stored = self.stored().filter(|stored| place < stored.shards().len());
        stored
            .ok_or_else(|| self.argument_error(format!("there is no shard {place}")))?
            .chunks(place)
    }

    /// What the [parity](OpenOptions::protect) of its [`shards`](Self::shards) covers, or `None` if
    /// there is none.
    pub fn protection(&self) -> Result<Option<Protection>> {
        self.stored().map_or(Ok(None), |stored| stored.protection())
    }

    /// How it was made, for another process to make it again. That fails for a shard that was
    /// opened from memory or from a pipe.
    pub fn description(&self) -> Result<Description> {
        let description = self.summary().recipe.as_ref().map(|recipe| recipe.describe(self.slice));
        description.ok_or_else(|| self.argument_error("it was not opened by a path"))
    }

    /// Whether it is anything but all of one stored dataset, in order.
    pub fn is_view(&self) -> bool {
        self.whole_stored().is_none() || !self.is_whole()
    }

    /// The stored datasets that it is made of. That fails as [`description`](Self::description) does.
    pub fn sources(&self) -> Result<Vec<Self>> {
        self.list_sources()
    }

    /// The *number* of the record at `index`: the index that it had before any slicing.
    #[inline]
    pub fn number(&self, index: u64) -> Result<u64> {
        if index >= self.len() {
            return Err(self.out_of_range(&format!("there is no record {index}")));
        }
        Ok(self.slice.at(index))
    }

    /// The stored records that the one at `index` is made of: one, or one for each part of a
    /// [`zip`](Self::zip) and for each document of a [`pack`](Self::pack), in their order.
    pub fn origin(&self, index: u64) -> Result<Vec<Origin>> {
        let mut origins = Vec::new();
        self.add_origins(index, &mut origins).map(|()| origins)
    }
}

/// # Reading by index
impl Dataset {
    /// The record at `index`. From a direct chunk, only that record is read and checked.
    pub fn get(&self, index: u64) -> Result<Vec<u8>> {
        self.get_into(index, &mut []).map(Cow::into_owned)
    }

    /// Lends the record at `index` to `consume`. For a stored record, that allocates nothing.
    #[inline]
    pub fn get_with<T>(&self, index: u64, consume: impl FnOnce(&[u8]) -> T) -> Result<T> {
        match self.stored() {
            Some(stored) => stored.lend(self.number(index)?, consume),
            None => Ok(consume(&self.get(index)?)),
        }
    }

    /// The record at `index` of a `fields` dataset as a `T`, by the rules of
    /// [`fields::from_record`]. For a `T` that borrows, call that on the result of [`get`](Self::get).
    pub fn get_fields<T: DeserializeOwned>(&self, index: u64) -> Result<T> {
        let decoded = self.get_with(index, |record| fields::from_record(record))?;
        decoded.map_err(|error| self.name_record(error, index))
    }

    /// The record at `index`, as [`Writer::write_value`](crate::Writer::write_value) stored it.
    pub fn get_value<T: DeserializeOwned>(&self, index: u64) -> Result<T> {
        self.get_with(index, decode_postcard)?.map_err(|error| self.name_record(error, index))
    }

    /// The records at these `indices`, in that order, repeats included. Each chunk is decoded
    /// once, and a large batch uses several threads. There may be up to
    /// [`MAX_BATCH_RECORDS`](crate::MAX_BATCH_RECORDS).
    pub fn get_batch(&self, indices: &[u64]) -> Result<Batch> {
        check_batch_size(indices.len() as u64)?;
        indices.iter().try_for_each(|&index| self.number(index).map(drop))?;
        let mut batch = Batch::default();
        self.read_in_pieces(&Request::new(indices, self.summary().policy.threads), &mut batch)?;
        batch.into_intact()
    }

    /// Fails if the records have no fields, or are known to lack the field `name`.
    pub fn require_field(&self, name: &str) -> Result<()> {
        self.field(name).map(drop)
    }

    /// Names the stored record that the one at `index` comes from, and its file, in `error`.
    pub fn name_record(&self, error: Error, index: u64) -> Error {
        if index < self.len() { self.with_record_context(error, index) } else { error }
    }
}

/// # Reading many records
impl Dataset {
    /// All the records, in order.
    pub fn iter(&self) -> Records {
        Records::new(self.input(), 0)
    }

    /// The records with indices in `range`, which must lie within the dataset.
    pub fn range(&self, range: impl RangeBounds<u64>) -> Result<Records> {
        let range = self.resolve(range)?;
        Ok(Records::new(self.slice(range.clone())?.input(), range.start))
    }

    /// The results that `stage` makes of all the records, in order, on the reading threads.
    pub fn pipe<S: Stage>(&self, stage: S) -> Result<Pipeline<S>> {
        Pipeline::scan(self.input(), stage)
    }

    /// One rank's pass in a seeded order. Making it opens no shard and reads nothing, unless its
    /// batches are [planned](EpochOptions::plan_batches).
    pub fn epoch(&self, options: &EpochOptions) -> Result<Epoch> {
        Ok(self.epoch_as_saved(options)?.0)
    }

    /// The [`lanes`](EpochOptions::lanes) and the [`window`](EpochOptions::window) that suit these
    /// records, or `None` if a full shuffle costs no more. `is_grouped` says whether the epoch will
    /// group by length.
    ///
    /// The choice depends on the data alone, so all ranks make the same. It opens a shard.
    pub fn suggested_lanes(&self, is_grouped: bool) -> Result<Option<(u32, u32)>> {
        suggest_lanes(&[self.input()], is_grouped)
    }

    /// The field `field` of all the records, from one parallel scan. Of a [`zip`](Self::zip), only
    /// the part that has it is read. A lost record is an error, even if damage is skipped.
    pub fn column(&self, field: &str) -> Result<Column> {
        self.column_with_cancel(field, &Cancel::new())
    }

    /// Like [`column`](Self::column), but `cancel` stops the scan.
    pub fn column_with_cancel(&self, field: &str, cancel: &Cancel) -> Result<Column> {
        self.read_column(field, cancel)
    }

    /// The length of each record's value in `field`: an array's first dimension, a list's items,
    /// the characters of text, or a number of bytes.
    ///
    /// They come from the [index](OpenOptions::index_lengths), or else from one parallel scan that
    /// the open dataset remembers in 4 bytes a record. A record that has no length is an error.
    /// So is a lost one that the index does not cover, even if damage is skipped.
    pub fn lengths(&self, field: &str) -> Result<Vec<u32>> {
        self.lengths_with_cancel(field, &Cancel::new())
    }

    /// Like [`lengths`](Self::lengths), but `cancel` stops the scan.
    pub fn lengths_with_cancel(&self, field: &str, cancel: &Cancel) -> Result<Vec<u32>> {
        self.require_lengths(field)?;
        self.require_known_end()?;
        self.reduced_to(&[field.into()])?.known_lengths(field, 0..self.len(), cancel)
    }

    /// The content [`digest`](Self::digest) of exactly these records. A view is scanned for it, and a
    /// lost record is then an error. `cancel` stops the scan.
    pub fn read_digest(&self, cancel: &Cancel) -> Result<Digest> {
        if let Some(stored) = self.whole_stored() {
            return Ok(stored.digest());
        }
        let sorted = self.in_stored_order(cancel)?.map(|(sorted, _)| sorted);
        sorted.as_ref().unwrap_or(self).scan_strictly(DigestStage, cancel)?.sum()
    }

    /// Sums up the fields of the records in `range` by reading them, for when
    /// [`fields`](Self::fields) has nothing. `None` with more than 50,000 names.
    pub fn survey_fields(&self, range: impl RangeBounds<u64>) -> Result<Option<Vec<Field>>> {
        let (mut records, mut summary) = (self.range(range)?, Summary::new());
        while let Some(record) = records.next_record()? {
            let observed = fields::parse(record).map(|all| summary.observe(all));
            observed.map_err(|error| self.name_record(error, records.next_number() - 1))?;
        }
        Ok(summary.finish())
    }

    /// Cuts `range` into `parts` ranges of about as many records each, whatever the shards.
    ///
    /// The cuts fall between chunks, so that no chunk is read twice. There are fewer parts if
    /// there are too few chunks, and none is empty. Only shards with a cut in them are opened.
    pub fn split(&self, range: impl RangeBounds<u64>, parts: usize) -> Result<Vec<Range<u64>>> {
        if self.slice.step != 1 {
            return Err(Error::argument("only a slice with a step of 1 can be split"));
        } else if parts == 0 {
            return Err(Error::argument("cannot split into 0 parts"));
        }
        self.split_between_chunks(self.resolve(range)?, parts)
    }
}

/// # Finding and comparing records
impl Dataset {
    /// The indices of the records that have `value` in `field`, ascending.
    ///
    /// Numbers are equal if they are the same number, whatever their types, and a time is found in any
    /// unit. Text never equals a number. A field that no record has is an error.
    ///
    /// With a [key index](OpenOptions::index_key) this takes a few small reads, and without one a
    /// parallel scan. A lost record that must be read is an error, even if damage is skipped.
    pub fn find(&self, field: &str, value: Value) -> Result<Vec<u64>> {
        self.find_any(field, &[value])
    }

    /// Like [`find`](Self::find), for the records that have any of the `values`, in one pass.
    pub fn find_any(&self, field: &str, values: &[Value]) -> Result<Vec<u64>> {
        let mut indices = self.find_each(field, values, &Cancel::new())?.concat();
        indices.sort_unstable();
        indices.dedup();
        Ok(indices)
    }

    /// What [`find`](Self::find) gives for each of the `values`, in one pass that `cancel` stops. An
    /// empty list shows that its value matched nothing.
    pub fn find_each(
        &self,
        field: &str,
        values: &[Value],
        cancel: &Cancel,
    ) -> Result<Vec<Vec<u64>>> {
        self.find_values(field, values, cancel)
    }

    /// Which records `later` has gained and lost, whatever their order. With a `key`, records that have
    /// one value in that field are paired, and count as changed if their digests differ.
    ///
    /// Shards that both have are not read. Among the other records, one that is lost is an error, and
    /// so is a key that is missing, null or repeated. They are sorted through temporary files, in about
    /// 200 MB of memory. `cancel` stops it.
    pub fn diff(&self, later: &Self, key: Option<&str>, cancel: &Cancel) -> Result<Diff> {
        diff::diff([self, later], key, cancel)
    }
}

/// # Views
impl Dataset {
    /// The records in `range`, which must lie within the dataset.
    pub fn slice(&self, range: impl RangeBounds<u64>) -> Result<Self> {
        Ok(self.narrow(Slice::of(self.resolve(range)?, 1)))
    }

    /// Every `step`th record: from the first on or, if `step` is negative, from the last back.
    pub fn step_by(&self, step: i64) -> Result<Self> {
        if step == 0 {
            return Err(Error::argument("the step must not be zero"));
        }
        Ok(self.narrow(Slice::of(0..self.len(), step)))
    }

    /// The records at these `indices`, in that order, repeats included. It takes 8 bytes for each.
    ///
    /// In ascending order, as from a filter, windows and lanes still read each chunk once.
    pub fn select(&self, indices: impl Into<Arc<Vec<u64>>>) -> Result<Self> {
        select::select(self, indices.into())
    }

    /// All the records but those at `indices`, which may repeat and be in any order. It takes 8 bytes
    /// for each index, or little more than a bit for each record if that is less.
    pub fn drop(&self, indices: impl Into<Vec<u64>>) -> Result<Self> {
        self.without(self.index_set(indices.into())?)
    }

    /// The first record with each value of `fields`, or each distinct record if there are no `fields`.
    /// Values are equal only if their types and bytes are, and a record that lacks one is an error.
    ///
    /// This sorts the keys in a temporary file, in about 80 MB of memory and a bit for each record.
    /// `cancel` stops it.
    pub fn unique(&self, fields: &[impl AsRef<str>], cancel: &Cancel) -> Result<Self> {
        self.without_repeats(
            &Vec::from_iter(fields.iter().map(|name| name.as_ref().to_owned())),
            cancel,
        )
    }

    /// These records in their order, each with the other fields of the record of `right` that has its
    /// key. Several may have the same one. Keys are sorted as for [`unique`](Self::unique), but a float
    /// equals the integer of its value. The view takes 8 bytes for each record, unless both sides are
    /// in one order.
    ///
    /// ```
    /// # use std::collections::BTreeMap;
    /// # let folder = tempfile::tempdir()?;
    /// # let write = |name: &str, ids: [u8; 2]| -> recshard::Result<recshard::Dataset> {
    /// #     let options = recshard::WriteOptions::new().encoding(recshard::Encoding::Fields);
    /// #     let mut writer = options.create(folder.path().join(name))?;
    /// #     for id in ids { writer.write(recshard::fields::to_record(&BTreeMap::from([("id", id), (name, id)]))?)?; }
    /// #     writer.finish()?;
    /// #     recshard::Dataset::open(folder.path().join(name))
    /// # };
    /// # let (texts, labels) = (write("text", [1, 2])?, write("label", [2, 3])?);
    /// use recshard::{Dataset, JoinOptions, MissingKey, WriteOptions};
    ///
    /// let labelled = texts.join(&labels, &JoinOptions::on(["id"]).missing(MissingKey::Drop))?;
    /// labelled.save(folder.path().join("labelled"), &WriteOptions::new())?;
    /// assert_eq!(Dataset::open(folder.path().join("labelled"))?.len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn join(&self, right: &Self, options: &JoinOptions) -> Result<Self> {
        join::join(self, right, options)
    }

    /// Saves how this view was made in the folder `path`, which then opens as a dataset does. No record
    /// is copied. The view names its sources by relative path and identity, so it moves with them, and
    /// refuses to open once one has been replaced. Records that are appended to a source are no part of it.
    ///
    /// Of the `options`, `if_exists`, `store` and `cancel` apply. A view never replaces a stored dataset.
    pub fn save(&self, path: impl AsRef<Path>, options: &WriteOptions) -> Result<()> {
        self.save_view(path.as_ref(), options)
    }

    /// The same records with only the fields `names`. The others are stepped over, not decoded,
    /// though a record is still read and checked whole. A part of a [`zip`](Self::zip) that has none
    /// of the fields is not read at all.
    pub fn select_columns(
        &self,
        names: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self> {
        self.check_depth()?;
        self.only_columns(names.into_iter().map(Into::into).collect())
    }

    /// The records of all the `parts`, one part after another. They must have one encoding, and
    /// their class names must agree. To compare those, this opens a shard of each `fields` dataset.
    pub fn concat(parts: impl IntoIterator<Item = Self>) -> Result<Self> {
        concat::concat(Vec::from_iter(parts))
    }

    /// Records that have the fields of all the `parts`, which must be equally long and share no name.
    pub fn zip(parts: impl IntoIterator<Item = Self>) -> Result<Self> {
        zip::zip(Vec::from_iter(parts))
    }

    /// Joins the one-dimensional arrays or lists of integers in `field`, and cuts them into records
    /// that each have an array of `length` tokens in that field. The remainder is left out.
    /// A record may take up to 1 GiB. With [`whole`](PackOptions::whole), documents are not cut.
    ///
    /// Without an [index](OpenOptions::index_lengths), this scans once and keeps 12 bytes a record.
    /// Damage then fails the scan, since a document of unknown length would move all the later ones.
    /// Otherwise a lost document loses only the records that hold a part of it.
    pub fn pack(&self, field: &str, length: u64, options: &PackOptions) -> Result<Self> {
        self.pack_fields([field], length, options)
    }

    /// Like [`pack`](Self::pack), for several `fields` that have an element for each token. The
    /// lengths in the first decide where the documents go, so only that one needs an index.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let options = recshard::WriteOptions::new().encoding(recshard::Encoding::Fields);
    /// # let mut writer = options.create(&folder)?;
    /// # for n in [5, 6, 3, 2] {
    /// #     let record = [("input_ids", vec![7; n]), ("labels", vec![7; n])];
    /// #     writer.write(recshard::fields::to_record(&std::collections::BTreeMap::from(record))?)?;
    /// # }
    /// # writer.finish()?;
    /// let chats = recshard::Dataset::open(&folder)?; // of 5, 6, 3 and 2 tokens
    /// let options = recshard::PackOptions::new().whole(true).positions(true);
    /// assert_eq!(chats.pack_fields(["input_ids", "labels"], 8, &options)?.len(), 2);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn pack_fields(
        &self,
        fields: impl IntoIterator<Item = impl Into<String>>,
        length: u64,
        options: &PackOptions,
    ) -> Result<Self> {
        let names = Vec::from_iter(fields.into_iter().map(Into::into));
        pack::pack(self, options.arguments(self, &names, length)?, &options.cancel)
    }
}

/// For bindings, which copy each record into memory of their own. None of this is stable.
#[doc(hidden)]
impl Dataset {
    /// Like [`get`](Self::get), but a raw record of a mapped file is put in `room` if it fits.
    #[inline]
    pub fn get_into<'a>(
        &self,
        index: u64,
        room: &'a mut [MaybeUninit<u8>],
    ) -> Result<Cow<'a, [u8]>> {
        let number = self.number(index)?;
        match self.stored() {
            Some(stored) => stored.get_into(number, room),
            None => self.get_from_view(index, room),
        }
    }

    #[inline(never)]
    fn get_from_view<'a>(&self, at: u64, room: &'a mut [MaybeUninit<u8>]) -> Result<Cow<'a, [u8]>> {
        let (origin, index) = self.innermost(at);
        if let Some(stored) = origin.stored() {
            return stored.get_into(origin.slice.at(index), room);
        }
        let mut batch = Batch::default();
        origin.read(&Request::new(&[index], 1), &mut batch)?;
        Ok(try_to_vec(&batch.into_intact()?[0])?.into())
    }

    /// `None` unless all of these records lie raw in mapped files.
    pub fn locate(&self, indices: &[u64]) -> Result<Option<Located<'_>>> {
        let Some(stored) = self.stored() else { return Ok(None) };
        stored.locate(&indices.iter().map(|&index| self.number(index)).collect::<Result<Vec<_>>>()?)
    }

    /// The records of the stored dataset that this is all of or a slice of.
    pub fn stored_len(&self) -> Option<u64> {
        self.stored().map(|stored| stored.len())
    }
}

impl IntoIterator for &Dataset {
    type Item = Result<Vec<u8>>;
    type IntoIter = Records;

    fn into_iter(self) -> Records {
        self.iter()
    }
}

impl IntoIterator for Dataset {
    type Item = Result<Vec<u8>>;
    type IntoIter = Records;

    fn into_iter(self) -> Records {
        self.iter()
    }
}

impl fmt::Debug for Dataset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Dataset");
        fields.field("name", &self.name()).field("len", &self.len()).finish_non_exhaustive()
    }
}
