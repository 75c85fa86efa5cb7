//! A dataset's folder, while `protect` or `restore` works in it.

use std::cell::RefCell;
use std::ops::Range;

use super::reports::Report;
use crate::dataset::publish::kept::read_manifest;
use crate::dataset::publish::local::try_lock;
#[cfg(feature = "object-store")]
use crate::dataset::publish::object_store;
use crate::dataset::read::StoredDataset;
use crate::dataset::read::catalog::Catalog;
use crate::dataset::read::discover::{Contents, discover};
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, Result};
use crate::format::manifest::Manifest;
use crate::format::names::MANIFEST;
use crate::parity::folder::Parity;
use crate::storage::disk::{Lock, RealDisk};
use crate::storage::location::Location;
#[cfg(feature = "object-store")]
use crate::storage::remote::{PutFailure, Remote};
use crate::storage::sink::replace;

pub(super) struct HeldFolder<'a> {
    pub location: Location,
    pub options: OpenOptions,
    /// The bytes of the manifest, sound or not, and what they say.
    pub stored: Option<Vec<u8>>,
    pub manifest: Result<Manifest>,
    progress: RefCell<Progress<'a>>,
    _lock: Option<Lock>,
}

/// Counts the bytes that the passes over the dataset have done, for the caller's `report`.
struct Progress<'a> {
    report: Box<dyn FnMut(u64, u64) + 'a>,
    done: u64,
    total: u64,
}

impl<'a> HeldFolder<'a> {
    /// Keeps writers out of a local folder. A store has no locks, so there the work must
    /// [check](Self::check_unchanged) before it replaces or deletes anything.
    pub(super) fn hold(
        options: &OpenOptions,
        given: &Location,
        report: impl FnMut(u64, u64) + 'a,
    ) -> Result<Self> {
        given.check_writable()?;
        let (location, fault) = match discover(given)? {
            Contents::Listed { folder, .. } => (folder, None),
            Contents::Unlisted { folder, fault } => (folder, Some(fault)),
            Contents::Files(_) => {
                let error =
                    Error::argument("parity belongs to a whole dataset, not to single shards");
                return Err(error.in_file(given).with_remedy("give the dataset's folder"));
            }
        };
        let lock = location.path().map(|path| try_lock(&RealDisk, path)).transpose();
        let _lock = lock.map_err(|error| error.in_file(&location))?.flatten();
        let stored = read_manifest(&location)?;
        let manifest = match &stored {
            Some(bytes) => Manifest::parse(bytes).map_err(|e| e.in_file(location.join(MANIFEST))),
            None => Err(fault.unwrap_or_else(|| Error::changed().in_file(&location))),
        };
        let progress = Progress { report: Box::new(report), done: 0, total: 0 }.into();
        Ok(Self { location, options: options.as_stored(), stored, manifest, progress, _lock })
    }

    /// Adds work that is yet to be done to the progress.
    pub(super) fn expect_bytes(&self, bytes: u64) {
        self.progress.borrow_mut().total += bytes;
    }

    /// Reports that `bytes` more are done. Fails once the work is cancelled.
    pub(super) fn advance(&self, bytes: u64) -> Result<()> {
        let Progress { report, done, total } = &mut *self.progress.borrow_mut();
        *done += bytes;
        report(*done, *total);
        self.options.cancel.check()
    }

    pub(super) fn check_unchanged(&self) -> Result<()> {
        self.options.cancel.check()?;
        if read_manifest(&self.location)? == self.stored {
            return Ok(());
        }
        Err(Error::changed().in_file(&self.location))
    }

    pub(super) fn replace_manifest(&mut self, bytes: Vec<u8>) -> Result<()> {
        self.check_unchanged()?;
        match self.location.join(MANIFEST) {
            local @ Location::Local(_) => replace(local, &bytes)?,
            #[cfg(feature = "object-store")]
            Location::Remote(manifest) => self.put_manifest(&manifest, &bytes)?,
        }
        (self.manifest, self.stored) = (Manifest::parse(&bytes), Some(bytes));
        Ok(())
    }

    /// The put is conditional, so that it never undoes a writer that publishes meanwhile.
    #[cfg(feature = "object-store")]
    fn put_manifest(&self, manifest: &Remote, bytes: &[u8]) -> Result<()> {
        let (now, version) = object_store::read_manifest(&self.location)?;
        let changed = || Err(Error::changed().in_file(&self.location));
        if now != self.stored {
            return changed();
        }
        let Err(PutFailure::Refused(error) | PutFailure::Unknown(error)) =
            manifest.put_if(version, bytes.to_vec())
        else {
            return Ok(());
        };
        // The answer to a put that succeeded can be lost, and a retry of it is then refused.
        match read_manifest(&self.location)? {
            Some(now) if now == bytes => Ok(()),
            now if now != self.stored => changed(),
            _ => Err(self.location.join(MANIFEST).error("write", error)),
        }
    }

    pub(super) fn threads(&self) -> Result<usize> {
        Ok(self.open()?.catalog.threads())
    }

    pub(super) fn find_parity(&self) -> Result<Parity> {
        let parity = Parity::among(&self.location, Some(self.location.list()?))?;
        parity.refuse_newer().map(|()| parity)
    }

    /// The dataset as it is stored, with no shard open yet.
    pub(super) fn open(&self) -> Result<StoredDataset> {
        let (name, folder) = (self.location.to_string(), Some(self.location.clone()));
        Ok(StoredDataset::of(Catalog::new(name, self.manifest.clone()?, folder, &self.options)))
    }

    /// Checks every byte of the shards at `places`, and gives the first fault of each damaged one.
    pub(super) fn damaged_shards(&self, places: Range<usize>) -> Result<Vec<(usize, Error)>> {
        let mut damaged = Vec::new();
        // Open shards keep their indexes in memory, so the dataset is opened anew now and then.
        for first in places.clone().step_by(1024) {
            let dataset = self.open()?;
            for place in first..places.end.min(first + 1024) {
                let (mut report, mut reported) = (Report::default(), 0);
                dataset.validate_some(place..place + 1, &mut report, |done, _| {
                    // The check looks for a cancel itself.
                    let _ = self.advance(done - std::mem::replace(&mut reported, done));
                })?;
                if let Some(failure) = report.problems.iter().find(|problem| !problem.is_corrupt())
                {
                    return Err(failure.clone());
                }
                damaged.extend(report.problems.into_iter().next().map(|fault| (place, fault)));
            }
        }
        Ok(damaged)
    }
}
