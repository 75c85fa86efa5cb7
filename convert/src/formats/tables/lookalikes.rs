//! Warns of tables that read without a fault, but may have been written in another dialect.

use super::dialect::Dialect;
use super::numbers::is_number;
use super::row::Row;
use super::table::Table;
use crate::input::Sink;
use crate::options::Options;
use crate::options::values::Delimiter;

/// Watches the rows of all the tables, and gives each warning once.
#[derive(Default)]
pub struct Lookalikes {
    has_named_escape: bool,
    has_named_header: bool,
    /// The warnings that have not been given yet, in the order of their lines.
    warnings: Vec<(Lookalike, String)>,
}

enum Lookalike {
    Escape,
    Header,
}

impl Lookalikes {
    /// A watcher for later rows.
    pub fn fork(&self) -> Self {
        Self { warnings: Vec::new(), ..*self }
    }

    pub fn join(&mut self, later: Self) {
        later.warnings.into_iter().for_each(|(kind, warning)| self.note(kind, warning));
    }

    pub fn report(&mut self, sink: &mut dyn Sink) {
        self.warnings.drain(..).for_each(|(_, warning)| sink.warn(&warning));
    }

    fn note(&mut self, kind: Lookalike, warning: String) {
        let is_named = match kind {
            Lookalike::Escape => &mut self.has_named_escape,
            Lookalike::Header => &mut self.has_named_header,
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
        if options.escape.is_some() || self.has_named_escape || !row.has_backslash() {
            return;
        }
        let has = |escapes: &[&str]| row.cells().any(|c| escapes.iter().any(|e| c.contains(e)));
        let is_tsv = table.dialect.delimiter == Delimiter::Byte(b'\t');
        let remedy = if row.has_quotes
            && (has(&["\\\\", "\\\""]) || row.cells().any(|c| c.ends_with('\\')))
        {
            "--escape backslash if Spark or R wrote them"
        } else if is_tsv && has(&["\\\\", "\\t", "\\n", "\\r"])
            || row.cells().any(|c| c == "\\N") && !options.nulls.iter().any(|null| null == "\\N")
        {
            "--escape sql if PostgreSQL or MySQL wrote them"
        } else {
            return;
        };
        let warning = format!(
            "line {}: backslashes were kept as they are; give {remedy}, or else --escape double",
            row.line
        );
        self.note(Lookalike::Escape, warning);
    }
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
