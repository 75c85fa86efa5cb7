//! One dataset that `convert` writes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use recshard::{Dataset, Encoding, ErrorKind, WriteOptions, Writer};

use super::Args;
use crate::error::{Error, Result};

pub struct Target {
    pub path: PathBuf,
    pub options: WriteOptions,
    /// The encoding of the dataset being appended to.
    pub existing: Option<Encoding>,
    /// Until [`Self::start`], a writer that only holds the destination.
    pub writer: Writer,
}

impl Target {
    /// Fails on bad options or a destination that is taken, before any input is read.
    pub fn reserve(args: &Args, path: PathBuf, share: f64) -> Result<Self> {
        let existing = args.append.then(|| Dataset::open(&path).ok()).flatten();
        let (existing, options) =
            (existing.map(|dataset| dataset.encoding()), args.write_options(share));
        let reserved =
            options.clone().encoding(args.label.or(existing).unwrap_or_default()).create(&path);
        let writer = reserved.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Error::Usage(format!("{error} (--overwrite, --append)")),
            _ => error.into(),
        })?;
        Ok(Self { path, options, existing, writer })
    }

    pub fn start(self, encoding: Encoding, notes: &BTreeMap<String, Vec<u8>>) -> Result<Self> {
        drop(self.writer);
        let options = self.options.encoding(encoding);
        let options =
            notes.iter().fold(options, |options, (key, value)| options.metadata(key, &value[..]));
        Ok(Self { writer: options.create(&self.path)?, options, ..self })
    }
}
