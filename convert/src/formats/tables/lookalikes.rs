//! Notices tables that read without a fault, but may have been written in another dialect.

use super::dialect::Dialect;
use super::numbers::is_number;
use super::row::Row;
use super::table::Table;
use crate::error::{Error, Result};
use crate::input::Sink;
use crate::options::Options;
use crate::options::values::Delimiter;

/// Watches the rows of all the tables, and gives each warning once.
#[derive(Default)]
pub struct Lookalikes {
    has_named_escape: bool,
    has_named_header: bool,
    has_named_null: bool,
    /// The warnings that have not been given yet, in the order of their lines.
    warnings: Vec<(Lookalike, String)>,
    /// The first line of the current table that has an escape of PostgreSQL and MySQL.
    sql_escape: Option<u64>,
    /// The first line of the current table that has their null, `\N`.
    sql_null: Option<u64>,
    /// Whether a backslash is followed by something that neither of them writes.
    has_plain_backslash: bool,
}

enum Lookalike {
    Escape,
    Header,
    Null,
}

impl Lookalikes {
    /// A watcher for later rows.
    pub fn fork(&self) -> Self {
        Self { warnings: Vec::new(), sql_escape: None, sql_null: None, ..*self }
    }

    pub fn join(&mut self, later: Self) {
        later.warnings.into_iter().for_each(|(kind, warning)| self.note(kind, warning));
        self.sql_escape = self.sql_escape.or(later.sql_escape);
        self.sql_null = self.sql_null.or(later.sql_null);
        self.has_plain_backslash |= later.has_plain_backslash;
    }

    /// Ends the table `name`. It fails if every backslash so far may be a database's escape.
    pub fn finish(&mut self, name: &str, sink: &mut dyn Sink) -> Result<()> {
        let (escape, null) = (self.sql_escape.take(), self.sql_null.take());
        if let Some(line) = null.or(escape).filter(|_| !self.has_plain_backslash) {
            let problem = "the backslashes may be escapes; give --escape sql if PostgreSQL or \
                           MySQL wrote them, or --escape double to keep them as they are";
            return Err(Error::at_line(name, line, problem));
        } else if let Some(line) = null {
            let warning = format!("line {line}: \\N was kept as text; see --null");
            self.note(Lookalike::Null, warning);
        }
        self.warnings.drain(..).for_each(|(_, warning)| sink.warn(&warning));
        Ok(())
    }

    fn note(&mut self, kind: Lookalike, warning: String) {
        let is_named = match kind {
            Lookalike::Escape => &mut self.has_named_escape,
            Lookalike::Header => &mut self.has_named_header,
            Lookalike::Null => &mut self.has_named_null,
        };
        if !std::mem::replace(is_named, true) {
            self.warnings.push((kind, warning));
        }
    }

    pub fn observe(&mut self, table: &Table, row: &Row, options: &Options) {
        let header = &table.header;
        if header.is_first_row
            && !self.has_named_header
            && row.cells().map(str::trim_ascii).eq(&header.names)
        {
            let warning = format!(
                "line {} repeats the header and became a record; if files were joined, give \
                 them as separate inputs",
                row.line
            );
            self.note(Lookalike::Header, warning);
        }
        if options.escape.is_some() || !row.has_byte(b'\\') {
            return;
        }
        let is_tsv = table.dialect.delimiter == Delimiter::Byte(b'\t');
        for (index, cell) in row.cells().enumerate().filter(|(_, cell)| cell.contains('\\')) {
            if cell == "\\N" && !row.is_quoted(index) {
                if !options.nulls.iter().any(|null| null == cell) {
                    self.sql_null.get_or_insert(row.line);
                }
            } else if !has_only_sql_escapes(cell) {
                self.has_plain_backslash = true;
            } else if is_tsv && !row.is_quoted(index) {
                self.sql_escape.get_or_insert(row.line);
            }
            if !self.has_named_escape
                && row.is_quoted(index)
                && (cell.contains("\\\\") || cell.contains("\\\"") || cell.ends_with('\\'))
            {
                let warning = format!(
                    "line {}: backslashes were kept as they are; give --escape backslash if Spark \
                     wrote them, --escape sql if MySQL did, or else --escape double",
                    row.line
                );
                self.note(Lookalike::Escape, warning);
            }
        }
    }
}

/// Whether PostgreSQL or MySQL could have written each backslash of a cell. One at the end may
/// escape the delimiter or the line end.
fn has_only_sql_escapes(cell: &str) -> bool {
    let mut bytes = cell.bytes();
    while bytes.any(|byte| byte == b'\\') {
        if bytes.next().is_some_and(|next| !b"\\0bfnrtv\n\r".contains(&next)) {
            return false;
        }
    }
    true
}

/// Warns if the first rows show a delimiter or quotes that the dialect does not know.
pub fn check_sample(sample: &[Row], dialect: &Dialect, options: &Options, sink: &mut dyn Sink) {
    let [first, _, ..] = sample else { return };
    let is_enclosed =
        |cell: &str, mark| cell.len() > 1 && cell.starts_with(mark) && cell.ends_with(mark);
    let all_have =
        |test: &dyn Fn(&str) -> bool| sample[1..].iter().all(|row| row.cells().any(test));
    if options.quoting.is_none()
        && (all_have(&|cell| is_enclosed(cell.trim_ascii(), '\''))
            || all_have(&|cell| cell.starts_with(' ') && is_enclosed(cell.trim_ascii(), '"')))
    {
        sink.warn(
            "quotes were kept in the cells, since only a double quote right after the delimiter \
             opens one; see --delimiter ', ', or give --quoting off",
        );
    }
    if options.quoting.is_none() && all_have(&|cell| cell.starts_with("=\"") && cell.ends_with('"'))
    {
        sink.warn("formulas such as =\"007\" were kept as text; save the sheet's values instead");
    }
    if options.delimiter.is_some()
        || dialect.delimiter == Delimiter::Whitespace
        || first.width() > 1
    {
        return;
    }
    let splits_evenly = |count: &dyn Fn(&str) -> usize| {
        let width = count(first.cell(0));
        width > 1 && sample.iter().all(|row| count(row.cell(0)) == width)
    };
    let others = ["::", "\x01", "\x1f", "^", "~", "¦", "§", ",", ";", "\t"];
    if let Some(other) = others.iter().find(|&&other| splits_evenly(&|c| c.split(other).count())) {
        sink.warn(&format!("it has one column, though every row has {other:?}; see --delimiter"));
    } else if splits_evenly(&|cell| cell.split_whitespace().count())
        && all_have(&|cell| cell.split_whitespace().any(is_number))
    {
        sink.warn("it has one column, though spaces split every row; see --delimiter whitespace");
    }
}
