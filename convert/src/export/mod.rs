//! The exporters, which write records in other formats. To add a format, give it a file here that
//! defines an [`ExportFormat`], and a line in [`ALL`].

#[cfg(feature = "arrow")]
mod arrow;
mod exporter;
mod folder;
mod frames;
pub mod json;
mod lines;
mod member_names;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "arrow")]
mod table;
mod tar;
mod tf_example;
mod tfrecord;
mod time;

use std::io::Write;
use std::path::PathBuf;

use recshard::{Cancel, Dataset, Encoding, Gap};

use self::exporter::Method;
pub use self::exporter::{ExportFormat, Exporter};
pub use self::folder::METADATA as FOLDER_METADATA;
use crate::error::{Error, Result};

const ALL: &[ExportFormat] = &[
    lines::JSONL,
    lines::LINES,
    frames::FORMAT,
    tfrecord::FORMAT,
    tar::FORMAT,
    folder::FORMAT,
    #[cfg(feature = "parquet")]
    parquet::FORMAT,
    #[cfg(feature = "arrow")]
    arrow::FORMAT,
];

/// How to write records out.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct ExportOptions {
    /// The name of one of the [`export_formats`]. The default is `jsonl` for JSON and fields,
    /// `lines` for text or a terminal, and otherwise `frames`. The key is `to`.
    #[serde(rename = "to")]
    pub format: Option<String>,
    /// Escapes what a terminal would act on, and refuses binary formats.
    pub to_terminal: bool,
    /// Where the format `folder` puts its files. The exporter's output then gets the rows that belong
    /// in that folder's [`FOLDER_METADATA`].
    pub folder: Option<PathBuf>,
}

/// The formats that an [`exporter`] or [`export_table`] writes.
pub fn export_formats() -> impl Iterator<Item = &'static ExportFormat> {
    ALL.iter()
}

/// Makes an exporter for records of `encoding`. It fails if the format cannot hold them.
pub fn exporter(encoding: Encoding, options: &ExportOptions) -> Result<Box<dyn Exporter>> {
    let format = choose_format(encoding, options)?;
    match format.method {
        Method::Records(new) => new(encoding, options.to_terminal),
        Method::Folder(new) => match &options.folder {
            Some(folder) => Ok(new(encoding, folder)),
            None => Err(Error::usage("--to folder needs the folder's name: give -o FOLDER".into())),
        },
        #[cfg(feature = "arrow")]
        Method::Table(_) => Err(Error::usage(format!(
            "{} is not written record by record; use export_table",
            format.name
        ))),
    }
}

/// Writes `dataset` as one file of a [format with columns](ExportFormat::is_table), in bounded memory.
///
/// The columns are `fields` in that order, or all of them if that is empty. `on_gap` gets each loss
/// that is skipped. After a failure or a `cancel` the file has no footer, so no reader opens it.
#[cfg_attr(not(feature = "arrow"), allow(unused_variables, unused_mut))]
pub fn export_table(
    dataset: &Dataset,
    fields: &[String],
    options: &ExportOptions,
    out: &mut (dyn Write + Send),
    cancel: &Cancel,
    mut on_gap: impl FnMut(&Gap),
) -> Result<()> {
    let format = choose_format(dataset.encoding(), options)?;
    match format.method {
        Method::Records(_) | Method::Folder(_) => {
            Err(Error::usage(format!("{} has no columns; use an exporter", format.name)))
        }
        #[cfg(feature = "arrow")]
        Method::Table(start) => table::export(dataset, fields, start, out, cancel, &mut on_gap),
    }
}

fn choose_format(encoding: Encoding, options: &ExportOptions) -> Result<&'static ExportFormat> {
    let name = options.format.as_deref().unwrap_or(match encoding {
        Encoding::Json | Encoding::Fields => lines::JSONL.name,
        _ if encoding == Encoding::Text || options.to_terminal => lines::LINES.name,
        _ => frames::FORMAT.name,
    });
    let Some(format) = export_formats().find(|f| f.name == name || f.aliases.contains(&name))
    else {
        let names = Vec::from_iter(export_formats().map(|format| format.name)).join(", ");
        return Err(Error::usage(format!("there is no format {name:?}; choose from {names}")));
    };
    if format.is_binary && options.to_terminal {
        return Err(Error::usage(
            "this format is binary; redirect it to a file or a pipe, or use --to lines".into(),
        ));
    }
    Ok(format)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_terminal(format: Option<&str>, encoding: Encoding, record: &[u8]) -> Result<String> {
        let mut out = Vec::new();
        let options =
            ExportOptions { format: format.map(String::from), to_terminal: true, folder: None };
        exporter(encoding, &options)?.write(0, record, &mut out)?;
        Ok(String::from_utf8(out).unwrap())
    }

    #[test]
    fn a_terminal_gets_no_control_characters() {
        let shown = |format, encoding, record| on_terminal(format, encoding, record).unwrap();
        assert_eq!(shown(None, Encoding::Pickle, b"\x80\x04\n."), "\\x80\\x04\\n.\n");
        assert_eq!(shown(None, Encoding::Text, b"\x1b[2J"), "\\x1b[2J\n");
        assert_eq!(shown(None, Encoding::Json, b"\"\xc2\x9b\x1b\""), "\"\\u009b\\x1b\"\n");
        assert_eq!(shown(Some("jsonl"), Encoding::Text, b"\x7f\x1b"), "\"\\u007f\\u001b\"\n");
        assert_eq!(
            on_terminal(Some("frames"), Encoding::Text, b"").unwrap_err().kind(),
            crate::ErrorKind::Usage
        );
    }

    #[test]
    fn json_that_spans_lines_is_put_on_one() {
        let mut out = Vec::new();
        exporter(Encoding::Json, &ExportOptions::default())
            .unwrap()
            .write(0, b"[\r\n1]", &mut out)
            .unwrap();
        assert_eq!(out, b"[\r 1]\n");
    }
}
