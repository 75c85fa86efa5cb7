//! Recognises the tables and stores that cannot be read, so that their files are not taken for data.

use super::plan::Claim;
use super::selection::Selection;
use crate::error::Result;
use crate::tree::paths;

const EXPORT: &str = "only its metadata tells which rows are current, and that is not read; \
                      export it as Parquet, or store its files with --blobs";

/// Claims nothing, and fails for a tree that holds such a table.
pub fn refuse(selection: &mut Selection) -> Result<Option<Claim>> {
    for file in selection.tree.files() {
        let (folder, name) = paths::split(file.path());
        let is_iceberg = name.ends_with(".metadata.json") || name.ends_with(".metadata.json.gz");
        let kind = if is_iceberg && paths::split(folder).1 == "metadata" {
            "an Iceberg"
        } else if folder.split('/').any(|part| part == ".hoodie") {
            "a Hudi"
        } else {
            continue;
        };
        return Err(
            selection.refusal(format_args!("this is {kind} table ({}): {EXPORT}", file.path()))
        );
    }
    Ok(None)
}
