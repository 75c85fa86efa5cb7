//! Writes records as a dataset of shards.

use std::path::Path;

use serde::Serialize;

use super::pipeline::WritePipeline;
use super::sealed::Sealed;
use super::shuffle_buffer::ShuffleBuffer;
use crate::dataset::publish::destination::Destination;
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::format::encoding::Encoding;
use crate::format::fields;
use crate::format::fields::schema::Summary;
use crate::format::manifest::ShardInfo;
use crate::shard::write::chunker::check_size;
use crate::shard::write::options::{Sharding, WriteOptions};
use crate::storage::location::Location;
use crate::support::process::Owner;

/// Writes a dataset, which appears whole at [`finish`](Self::finish) or not at all.
///
/// A writer that is dropped, or has failed, removes what it wrote, and after a failure every
/// call returns that error. In a forked child every call fails, and no file is touched.
/// Its memory is bounded, whatever the size of the dataset.
///
/// ```
/// use recshard::WriteOptions;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("numbers");
/// let mut writer = WriteOptions::new().shards(3).create(&path)?;
/// for number in 0..100_u32 {
///     writer.write(number.to_le_bytes())?;
/// }
/// let shards = writer.finish()?;
/// assert_eq!(shards[0].records, 34);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Writer {
    state: State,
    name: String,
    options: WriteOptions,
    written: u64,
    written_bytes: u64,
    /// The names and types seen so far, if the encoding is `fields`.
    summary: Option<Summary>,
    owner: Owner,
    pub(crate) part: Option<Part>,
    /// The folder of the dataset that this writer extends, if there is one.
    pub(super) appends_to: Option<Location>,
}

/// Says which part of which job a writer writes.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Part {
    pub job: String,
    pub number: u32,
}

enum State {
    Encoding(Box<WritePipeline>),
    /// Records are buffered until the end, to be shuffled or because shard sizes depend on their
    /// count.
    Buffering(Box<ShuffleBuffer>, Box<dyn Destination>),
    Failed(Error),
}

impl Writer {
    /// Starts a dataset with the default [`WriteOptions`].
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        WriteOptions::new().create(path)
    }

    pub(crate) fn new(
        mut destination: Box<dyn Destination>,
        name: String,
        options: &WriteOptions,
    ) -> Result<Self> {
        let (mut options, mut written) = (options.clone(), 0);
        if let Some(checkpoints) = destination.checkpoints() {
            checkpoints.settle(&mut options)?;
            written = checkpoints.state.records();
        }
        let needs_count =
            matches!((options.sharding, options.expected_records), (Sharding::Count(2..), None));
        let state = if needs_count || options.shuffle.is_some() {
            let shuffle = options.shuffle.map(|seed| (seed, options.shuffle_memory));
            let buffer = ShuffleBuffer::new(destination.temporary_file()?, shuffle);
            State::Buffering(buffer.into(), destination)
        } else {
            State::Encoding(WritePipeline::new(destination, &options, options.expected_records)?)
        };
        let summary = (options.metadata.encoding == Encoding::Fields).then(Summary::new);
        let owner = Owner::current();
        Ok(Self {
            state,
            name,
            options,
            written,
            written_bytes: 0,
            summary,
            owner,
            part: None,
            appends_to: None,
        })
    }

    /// Adds a record. One over [`MAX_RECORD_SIZE`](crate::MAX_RECORD_SIZE) is refused, as is an
    /// invalid one in a [`fields`](crate::fields) dataset, and the writer stays usable.
    #[inline]
    pub fn write(&mut self, record: impl AsRef<[u8]>) -> Result<()> {
        self.check_usable()?;
        let (record, number) = (record.as_ref(), self.written);
        check_size(record).map_err(|error| self.refusal(error))?;
        if let Some(summary) = &mut self.summary {
            summary.check_and_observe(record).map_err(|error| self.refusal(error))?;
        }
        let result = match &mut self.state {
            _ if self.options.expected_records == Some(number) => Err(self.count_mismatch("more")),
            State::Encoding(pipeline) => pipeline.write(record),
            State::Buffering(buffer, _) => buffer.push(record),
            State::Failed(error) => Err(error.clone()),
        };
        self.written += 1;
        self.written_bytes += progress_size(record);
        result.map_err(|error| self.fail(error))
    }

    /// Adds a struct or a map as a record of named values, which Python and the command read too.
    /// The dataset must have [`Encoding::Fields`], and [`fields::to_record`] says how each type is
    /// stored. A value that cannot be stored is refused, and the writer stays usable.
    ///
    /// ```
    /// use recshard::{Dataset, Encoding, WriteOptions};
    ///
    /// #[derive(Debug, PartialEq, serde::Serialize, serde::Deserialize)]
    /// struct Review {
    ///     text: String,
    ///     stars: Option<u8>,
    /// }
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("reviews");
    /// let review = Review { text: "Sturdy.".into(), stars: Some(4) };
    /// let mut writer = WriteOptions::new().encoding(Encoding::Fields).create(&path)?;
    /// writer.write_fields(&review)?;
    /// writer.finish()?;
    /// assert_eq!(Dataset::open(&path)?.get_fields::<Review>(0)?, review);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn write_fields<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let encoding = self.encoding();
        if encoding != Encoding::Fields {
            let error = Error::argument(format!("cannot add fields to {encoding} records"));
            return Err(self.refusal(error.with_remedy("create it with `Encoding::Fields`")));
        }
        self.write(fields::to_record(value).map_err(|error| self.refusal(error))?)
    }

    /// Adds `value` as a postcard record. Declare that with [`Encoding::Postcard`], so that tools
    /// can tell.
    ///
    /// Postcard stores no field names, so a reader must use a type of the same shape.
    pub fn write_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<()> {
        let record = postcard::to_stdvec(value).map_err(|error| {
            let message = format!("postcard cannot store the value: {error}");
            self.refusal(Error::new(ErrorKind::InvalidRecord, message))
        })?;
        self.write(record)
    }

    /// What the records hold.
    pub fn encoding(&self) -> Encoding {
        self.options.metadata.encoding
    }

    /// Names the dataset, and the number that the refused record would have had, in `error`.
    #[cold]
    #[doc(hidden)]
    pub fn refusal(&self, error: Error) -> Error {
        error.in_file(&self.name).for_records(self.written..self.written + 1)
    }

    /// Fails in a forked child, and after a cancel.
    #[inline]
    fn check_usable(&mut self) -> Result<()> {
        self.owner.may_write().and_then(|()| self.options.cancel.check()).map_err(|e| self.fail(e))
    }

    /// Whether [`write`](Self::write) would only copy a record of `size` bytes, and not wait.
    #[inline]
    pub fn is_ready(&self, size: usize) -> bool {
        match &self.state {
            State::Encoding(pipeline) => pipeline.has_room(size),
            State::Buffering(buffer, _) => buffer.has_room(size),
            State::Failed(_) => true,
        }
    }

    /// Hands the records so far to the system. If the process is then killed there is still no
    /// dataset, but repair finds them. Records that wait for a shuffle or their count are not
    /// covered.
    pub fn flush(&mut self) -> Result<()> {
        self.with_pipeline(|pipeline| pipeline.flush(false))
    }

    /// Like [`flush`](Self::flush), and repair finds the records after a power cut too, unless
    /// [`sync`](WriteOptions::sync) is off.
    pub fn sync(&mut self) -> Result<()> {
        self.with_pipeline(|pipeline| pipeline.flush(true))
    }

    pub(crate) fn end_shard(&mut self) -> Result<()> {
        self.with_pipeline(WritePipeline::end_shard)
    }

    pub(crate) fn restart(&mut self, options: &WriteOptions) -> Result<()> {
        self.with_pipeline(|pipeline| pipeline.restart(options))
    }

    fn with_pipeline(&mut self, step: impl FnOnce(&mut WritePipeline) -> Result<()>) -> Result<()> {
        self.check_usable()?;
        let result = match &mut self.state {
            State::Encoding(pipeline) => step(pipeline),
            State::Buffering(..) => Ok(()),
            State::Failed(error) => Err(error.clone()),
        };
        result.map_err(|error| self.fail(error))
    }

    /// Seals the shards and publishes the dataset, which then survives a power cut unless
    /// [`sync`](WriteOptions::sync) is off. Returns the new shards.
    ///
    /// If an earlier append of the same records published them, but failed or was killed before
    /// it returned, this one adds nothing and returns the shards of that one.
    pub fn finish(self) -> Result<Vec<ShardInfo>> {
        self.finish_with(|_, _| Ok(()))
    }

    /// Like [`finish`](Self::finish). While records that had to wait are put into
    /// shards, `watch` gets the bytes done and the bytes in all; its error abandons the dataset.
    pub fn finish_with<E: From<Error>>(
        self,
        watch: impl FnMut(u64, u64) -> Result<(), E>,
    ) -> Result<Vec<ShardInfo>, E> {
        Ok(self.seal_with(watch)?.publish()?.shards)
    }

    /// Like [`finish_with`](Self::finish_with), but stops before the step that readers see. The
    /// shards can then be checked, and several datasets published together.
    pub fn seal_with<E: From<Error>>(
        self,
        watch: impl FnMut(u64, u64) -> Result<(), E>,
    ) -> Result<Sealed, E> {
        if self.part.is_some() {
            return Err(
                Error::argument("the writer of a job's part ends with `finish_part`").into()
            );
        }
        self.seal(watch)
    }

    pub(crate) fn seal<E: From<Error>>(
        mut self,
        mut watch: impl FnMut(u64, u64) -> Result<(), E>,
    ) -> Result<Sealed, E> {
        self.check_usable()?;
        let fields = self.summary.take().and_then(Summary::finish);
        let finished = match self.take_state() {
            State::Failed(error) => Err(error),
            _ if self.options.expected_records.is_some_and(|n| n != self.written) => {
                Err(self.count_mismatch("fewer"))
            }
            State::Encoding(pipeline) => pipeline.finish(fields),
            State::Buffering(buffer, destination) => {
                let mut pipeline =
                    WritePipeline::new(destination, &self.options, Some(self.written))?;
                let (mut done, mut reported) = (0, 0);
                buffer.drain(|record| {
                    pipeline.write(record).map_err(|error| error.in_file(&self.name))?;
                    done += progress_size(record);
                    if done - reported >= 1 << 20 {
                        reported = done;
                        watch(done, self.written_bytes)?;
                    }
                    Ok::<(), E>(())
                })?;
                pipeline.finish(fields)
            }
        };
        let mut sealed = finished.map_err(|error| error.in_file(&self.name))?;
        let reading = OpenOptions::new().threads(self.options.threads).cancel(&self.options.cancel);
        sealed.appends_to = self.appends_to.take().map(|folder| (folder, reading));
        Ok(sealed)
    }

    #[cold]
    fn count_mismatch(&self, how: &str) -> Error {
        let expected = self.options.expected_records.unwrap_or_default();
        Error::argument(format!(
            "there are {how} records than the {expected} expected; did the input change?"
        ))
    }

    #[cold]
    fn fail(&mut self, error: Error) -> Error {
        let error = match self.take_state() {
            State::Failed(first) if self.owner.is_current() => first,
            _ => error.in_file(&self.name),
        };
        self.state = State::Failed(error.clone());
        error
    }

    /// In a forked child the state is leaked: its files and threads are the parent's.
    fn take_state(&mut self) -> State {
        let closed = || State::Failed(Error::argument("the writer is closed"));
        let state = std::mem::replace(&mut self.state, closed());
        if self.owner.is_current() {
            return state;
        }
        std::mem::forget(state);
        closed()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.take_state();
    }
}

/// What a record counts for in progress, so that empty ones count too.
fn progress_size(record: &[u8]) -> u64 {
    record.len() as u64 + 8
}
