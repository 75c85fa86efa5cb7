//! The public way into a delete, whose caller chooses the records from a [`Dataset`].

use std::path::Path;

use super::Dataset;
use super::kind::Summary;
use crate::dataset::read::open::OpenOptions;
use crate::dataset::rewrite::delete::{DeleteOptions, Deleted};
use crate::error::{Error, Result};

impl OpenOptions {
    /// Deletes records from the stored dataset at `path`, and leaves their bytes nowhere in its folder.
    /// Later records move up, so the identity changes. `progress` gets the bytes done and the bytes in
    /// all, which grow.
    ///
    /// `select` gets the dataset, and gives the indices of the records. It must choose them by what they
    /// hold, since it is then also asked about each shard in the folder that the manifest does not list.
    /// If it gives no index for the dataset, that is an error.
    ///
    /// Only the shards that hold the records, or whose dictionary may have been trained on them, are
    /// written again. They are published in one step, and then the parity and the indexes are renewed.
    /// If that is interrupted, the next delete finishes it.
    ///
    /// ```
    /// use recshard::fields::Value;
    /// use recshard::{Dataset, DeleteOptions, Encoding, OpenOptions, WriteOptions};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("people");
    /// let mut writer = WriteOptions::new().encoding(Encoding::Fields).create(&path)?;
    /// for id in 0..10_u32 {
    ///     writer.write_fields(&std::collections::BTreeMap::from([("id", id)]))?;
    /// }
    /// writer.finish()?;
    /// let select = |people: &Dataset| people.find("id", Value::Int(7));
    /// let deleted = OpenOptions::new().delete(&path, &DeleteOptions::new(), select, |_, _| {})?;
    /// assert_eq!((deleted.matched, Dataset::open(&path)?.len()), (1, 9));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn delete<E: From<Error>>(
        &self,
        path: impl AsRef<Path>,
        options: &DeleteOptions,
        mut select: impl FnMut(&Dataset) -> Result<Vec<u64>, E>,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Deleted, E> {
        let mut select = |stored| select(&Dataset::from_stored(Summary::of_stored(stored)));
        self.delete_stored(&self.locate(path)?, options, &mut select, &mut progress)
    }
}
