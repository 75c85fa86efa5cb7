//! Finds the names of a table's columns.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::detect::usual_width;
use super::dialect::Dialect;
use super::first_row::{self, FirstRow};
use super::row::Row;
use crate::error::{Error, Result};
use crate::input::Sink;
use crate::options::Options;
use crate::text;

/// The name of the column of R's row names.
const ROW_NAME: &str = "row_name";

/// The most columns of a table, and the most bytes of all their names.
const MAX_HEADER: usize = 1 << 20;

#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Header {
    pub names: Vec<String>,
    /// Whether the first row holds names, not data.
    pub is_first_row: bool,
    /// Whether the names come from the table or the user.
    pub is_named: bool,
    /// Whether a space follows each delimiter of the header, and so belongs to no cell.
    pub is_spaced: bool,
    /// Whether every name is in quotes, as R writes them. Its `NA` is then told by having none.
    #[serde(default)]
    pub is_quoted: bool,
    /// Which columns have no name of their own.
    pub is_blank: Vec<bool>,
    /// How many cells a row needs, to reach the last column that has a name.
    least_width: usize,
}

impl Header {
    /// Finds the header in `sample`, which is the first rows of the input `name`.
    ///
    /// `ask_parts` is called if the sample leaves a doubt, for what other tables show.
    pub fn find(
        name: &str,
        sample: &[Row],
        dialect: &Dialect,
        options: &Options,
        ask_parts: impl FnOnce() -> Result<Option<FirstRow>>,
        sink: &mut dyn Sink,
    ) -> Result<Self> {
        let Some(first) = sample.first() else { return Ok(Self::default()) };
        if let Some(fault) = first.fault {
            return Err(Error::at_line(name, first.line, fault));
        }
        let is_long = first.cells().map(str::len).sum::<usize>() > MAX_HEADER;
        if first.width() > MAX_HEADER || is_long && (options.header || options.row_names) {
            let problem = "a table may have 1,048,576 columns, and a header 1 MiB; \
                           see --from, --delimiter and --no-header";
            return Err(Error::at_line(name, first.line, problem));
        }
        let is_data = options.no_header || is_long;
        let has_row_names = options.row_names || !is_data && shows_row_names(sample);
        let is_first_row = if options.header || is_data || has_row_names {
            !is_data
        } else {
            if options.skip_lines.is_none() {
                refuse_title(name, sample)?;
            }
            let mut verdict = first_row::judge(name, sample, dialect, options)?;
            if matches!(verdict, FirstRow::LikelyNames | FirstRow::Doubtful) {
                verdict = ask_parts()?.unwrap_or(verdict);
            }
            let doubt = match verdict {
                FirstRow::Doubtful => Some("the names of the columns, but may be data"),
                FirstRow::LikelyData => Some("data, but may name the columns"),
                FirstRow::Data => None,
                _ => (first.cell(0).starts_with("# ") && options.columns.is_empty())
                    .then_some("the names of the columns, but may be a comment (see --skip-lines)"),
            };
            if let Some(doubt) = doubt {
                let line = first.line;
                sink.warn(&format!(
                    "line {line} was taken for {doubt}; say which with --header or --no-header"
                ));
            }
            !matches!(verdict, FirstRow::Data | FirstRow::LikelyData)
        };
        let digits = first.width().saturating_sub(1).to_string().len();
        let names: Vec<String> = if !options.columns.is_empty() {
            options.columns.clone()
        } else if is_first_row {
            let row_name = has_row_names.then_some(ROW_NAME);
            row_name.into_iter().chain(first.cells()).map(|cell| cell.trim().to_owned()).collect()
        } else {
            // The numbers are padded, so that sorting by name keeps the columns' order.
            (0..first.width()).map(|index| format!("c{index:0digits$}")).collect()
        };
        let is_named = is_first_row || !options.columns.is_empty();
        let is_blank = names.iter().map(String::is_empty).collect();
        let least_width =
            names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
        let is_spaced = is_first_row
            && first.width() > 1
            && first.cells().skip(1).all(|cell| cell.starts_with(' '));
        Ok(Self {
            names: make_unique(names, sink),
            is_first_row,
            is_named,
            is_spaced,
            is_quoted: is_first_row && first.is_all_quoted(),
            is_blank,
            least_width,
        })
    }

    /// Describes what is wrong with the row's number of cells. Extra empty cells at the end are
    /// allowed.
    pub fn width_error(&self, row: &Row) -> Option<String> {
        let lacks_some = row.width() < self.least_width;
        let has_more = row.cells().skip(self.names.len()).any(|cell| !cell.trim_ascii().is_empty());
        (lacks_some || has_more).then(|| {
            let flags = if row.has_byte(b'\\') {
                "--escape, --delimiter"
            } else if self.is_first_row && row.width() == self.names.len() + 1 {
                "--delimiter, --row-names"
            } else {
                "--delimiter"
            };
            format!(
                "the row has {}, but the table has {}; fix it, or see {flags} and --skip-bad",
                text::count(row.width() as u64, "cell"),
                text::count(self.names.len() as u64, "column"),
            )
        })
    }
}

/// Whether the rows are as R's `write.table` writes them by default: each starts with a name of
/// its own in quotes, for which the quoted header has no cell.
pub fn shows_row_names(sample: &[Row]) -> bool {
    let [header, rows @ ..] = sample else { return false };
    let mut names = HashSet::new();
    let is_named = |row: &Row| row.is_quoted(0) && row.width() == header.width() + 1;
    header.is_quoted(0)
        && rows.iter().all(|row| is_named(row) && names.insert(row.cell(0)))
        && rows.iter().any(|row| !row.cell(header.width()).is_empty())
        // A single cell above two columns may be a title.
        && (header.width() > 1 || rows[0].cell(0) == "1")
}

/// Fails if the first row looks like a title: it has fewer cells than the table, or mostly empty
/// ones.
fn refuse_title(name: &str, sample: &[Row]) -> Result<()> {
    let most = sample.iter().map(Row::filled).max().unwrap_or(0);
    let (later, filled) = (&sample[sample.len() / 2..], sample[0].filled());
    if filled > 1 && later.iter().any(|row| row.width() == filled) {
        return Ok(());
    }
    let (width, _) = usual_width(later);
    // pandas leaves the name of its index empty.
    let is_full = |row: &Row| {
        let filled = row.filled() + usize::from(row.cell(0).is_empty() && most == 2);
        filled >= most.min(width) || (row.width() >= width && 2 * filled > most)
    };
    let is_padded = sample[0].width() >= width;
    match sample.iter().find(|row| is_full(row)) {
        // A lone longer row is more likely a bad one than a header.
        Some(top) if top.line > sample[0].line && (is_padded || sample.len() > 2) => {
            let problem = format!(
                "this has fewer cells than line {}; if the lines above that are a title, give \
                 --skip-lines {}, and if not, see --header, --row-names and --delimiter",
                top.line,
                top.line - 1,
            );
            Err(Error::at_line(name, sample[0].line, problem))
        }
        _ => Ok(()),
    }
}

fn make_unique(names: Vec<String>, sink: &mut dyn Sink) -> Vec<String> {
    let (mut taken, mut seen) = (names.iter().cloned().collect::<HashSet<_>>(), HashSet::new());
    let rename = |(index, name): (usize, String)| {
        if seen.insert(name.clone()) {
            return name;
        }
        let mut unique = format!("{name}_{index}");
        while !taken.insert(unique.clone()) {
            unique.push('_');
        }
        if !name.is_empty() {
            sink.warn(&format!("a second column {name:?} became {unique:?}; see --columns"));
        }
        unique
    };
    names.into_iter().enumerate().map(rename).collect()
}
