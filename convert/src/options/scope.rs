//! What each flag applies to. A flag that applies to none of the inputs is wrong usage, since the user
//! expects something of it that will not happen.

use std::collections::BTreeSet;

use super::Options;
use crate::error::{Error, Result};

/// Something that a conversion has met.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// A file of the format of this name.
    Format(&'static str),
    /// A folder, a glob, a list of files or an archive.
    Collection,
    /// Files that are a record each.
    Samples,
    /// The metadata files of such samples.
    Metadata,
    /// A repository or a folder that names its subsets.
    Subsets,
}

use Scope::{Collection, Format, Metadata, Samples, Subsets};

/// The scopes of some flags, and the words for them.
type Domain = (&'static [Scope], &'static str);

const TABLES: Domain =
    (&[Format("csv"), Format("tsv"), Format("whitespace")], "CSV and other tables in text");
const CELLS: Domain = (&[Format("csv"), Format("tsv"), Format("whitespace"), Metadata], TABLES.1);
const TEXT: Domain = (
    &[
        Format("csv"),
        Format("tsv"),
        Format("whitespace"),
        Format("jsonl"),
        Format("json"),
        Format("lines"),
        Metadata,
    ],
    "text",
);
const JSON: Domain = (&[Format("jsonl"), Format("json")], "JSON");
const JSON_VALUES: Domain =
    (&[Format("jsonl"), Format("json"), Format("webdataset")], "JSON and WebDatasets");
const LISTS: Domain =
    (&[Format("parquet"), Format("arrow"), Metadata], "Parquet, Arrow, and JSON with --parse-json");
const PARSED_LISTS: Domain = (
    &[
        Format("parquet"),
        Format("arrow"),
        Metadata,
        Format("jsonl"),
        Format("json"),
        Format("webdataset"),
    ],
    LISTS.1,
);
const ARRAYS: Domain =
    (&[Format("npy"), Format("npz"), Format("idx")], "stored arrays; see --fields");
const COLLECTIONS: Domain = (&[Collection], "folders, globs and archives");

impl Options {
    /// Each flag that is given, with what it applies to.
    fn scoped_flags(&self) -> impl Iterator<Item = (&'static str, Domain)> {
        let flags = [
            ("--encoding", self.charset.is_some(), TEXT),
            ("--parse-json", self.parse_json, JSON_VALUES),
            ("--json-path", self.json_path.is_some(), JSON),
            ("--arrays", self.arrays, if self.parse_json { PARSED_LISTS } else { LISTS }),
            ("--delimiter", self.delimiter.is_some(), CELLS),
            ("--quoting", self.quoting.is_some(), CELLS),
            ("--escape", self.escape.is_some(), CELLS),
            ("--row-names", self.row_names, TABLES),
            ("--header", self.header, TABLES),
            ("--no-header", self.no_header, TABLES),
            ("--columns", !self.columns.is_empty(), TABLES),
            ("--skip-lines", self.skip_lines.is_some(), TABLES),
            ("--null", !self.nulls.is_empty(), CELLS),
            ("--decimal", self.decimal.is_some(), CELLS),
            ("--thousands", self.thousands.is_some(), CELLS),
            ("--field", !self.array_fields.is_empty(), ARRAYS),
            ("--parse-example", self.parse_example, (&[Format("tfrecord")], "TFRecord files")),
            ("--blobs", self.blobs, (&[Samples], COLLECTIONS.1)),
            ("--labels", self.labels, (&[Samples], "folders of samples")),
            ("--include", !self.include.is_empty(), COLLECTIONS),
            ("--partial", self.partial, COLLECTIONS),
            ("--unmarked", self.unmarked, COLLECTIONS),
            (
                "--subset",
                self.subset.is_some(),
                (&[Subsets], "Hugging Face repositories that list subsets"),
            ),
        ];
        flags
            .into_iter()
            .filter(|(_, is_given, _)| *is_given)
            .map(|(flag, _, domain)| (flag, domain))
    }

    /// Refuses a flag that applies to nothing in `met`. `input` names the first input.
    pub(crate) fn check_scopes(
        &self,
        met: &BTreeSet<Scope>,
        input: &dyn std::fmt::Display,
    ) -> Result<()> {
        let is_idle =
            |(_, (scopes, _)): &(_, Domain)| !scopes.iter().any(|scope| met.contains(scope));
        let Some((flag, (_, domain))) = self.scoped_flags().find(is_idle) else { return Ok(()) };
        let formats = met.iter().filter_map(|scope| match scope {
            Format(name) => Some(*name),
            Samples => Some("a record for each file"),
            _ => None,
        });
        Err(Error::usage(format!(
            "{input}: {flag} does not apply, since it is for {domain}, and the input is read as {}; \
             leave it out, or see --from",
            Vec::from_iter(formats).join(" and ")
        )))
    }
}
