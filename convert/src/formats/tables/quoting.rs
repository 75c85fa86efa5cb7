//! Decides whether the quotes in a TSV enclose its cells, or are ordinary characters. Spreadsheets,
//! pandas and R write the first kind, and databases and most scripts the second.

use super::detect::{SAMPLE_SIZE, head};
use super::dialect::Dialect;
use super::numbers::{is_number, resembles_null};
use super::row::Row;
use super::rows::{BAD_QUOTE, Rows};
use crate::error::{Error, Result};
use crate::input::{Group, Head, Source};
use crate::options::Options;
use crate::options::values::{Delimiter, Escape};

const DOUBT: &str = "the quotes here may enclose a cell, or be ordinary characters, as PostgreSQL \
                     and MySQL write them; say which with --quoting on or --quoting off";

/// What a whole input shows when it is read as quoted. Each line is the first of its kind.
#[derive(Default)]
struct Scan {
    /// The line whose quotes are not well formed. The scan ends there.
    bad_quote: Option<u64>,
    /// How many rows differ in width from the first.
    uneven: u64,
    /// A line where quotes enclose a tab or a line end.
    spanning: Option<u64>,
    /// A line where quotes enclose text that needs none.
    needless: Option<u64>,
    /// A line where quotes enclose a comma or a semicolon, for which only a spreadsheet adds them.
    separator: Option<u64>,
    has_doubled_quote: bool,
    /// Whether a cell that is not in quotes holds one, which no writer of quoted cells allows.
    has_bare_quote: bool,
    /// Whether the first row has cells in quotes and no others, as a quoted header has.
    has_quoted_top: bool,
}

impl Dialect {
    /// Decides whether a TSV uses quoting, unless the options say. Any row may decide it, so an
    /// input that is large or has quotes is read through, and `source` is then opened anew.
    pub fn settle_quoting<'a>(
        &mut self,
        mut source: Source<'a>,
        group: &Group<'a>,
        index: usize,
        options: &Options,
    ) -> Result<Source<'a>> {
        if options.quoting.is_some() || self.delimiter != Delimiter::Byte(b'\t') {
            return Ok(source);
        }
        self.quoting = self.escape != Escape::Sql;
        if self.escape == Escape::Sql {
            self.refuse_enclosed(&mut source)?;
        }
        let Head { bytes, is_whole } = head(&mut source, SAMPLE_SIZE)?;
        // Spark and R, which escape with backslashes, always quote.
        if self.escape != Escape::Double || is_whole && !bytes.contains(&b'"') {
            return Ok(source);
        }
        // No database ends its lines with a CR unless it is asked to, and a spreadsheet does.
        let is_sheet = memchr::memchr2(b'\r', b'\n', bytes).is_some_and(|at| bytes[at] == b'\r');
        if is_whole {
            let open = || Ok(Source::new(group.name(index), bytes));
            self.quoting = self.is_quoted(&open, is_sheet, options)?;
            return Ok(source);
        }
        drop(source);
        self.quoting = self.is_quoted(&|| group.open(index, false), is_sheet, options)?;
        group.open(index, false)
    }

    /// Refuses an export that has all its text in quotes, as MySQL's `ENCLOSED BY` makes it.
    fn refuse_enclosed(self, source: &mut Source) -> Result<()> {
        let rows = Self { quoting: true, ..self }.first_rows(source)?;
        let is_enclosed = |row: &Row| {
            let is_bare_text = |(index, cell): (usize, &str)| {
                !row.is_quoted(index) && !row.is_null(index) && !is_number(cell)
            };
            row.fault.is_none() && !row.cells().enumerate().any(is_bare_text)
        };
        match rows.iter().find(|row| row.has_quotes()) {
            Some(row) if rows.iter().all(is_enclosed) => {
                let problem = "all the text is in quotes; give --quoting on if MySQL's ENCLOSED BY \
                               added them, or else --quoting off";
                Err(Error::at_line(source.name(), row.line, problem))
            }
            _ => Ok(()),
        }
    }

    fn is_quoted<'a>(
        self,
        open: &dyn Fn() -> Result<Source<'a>>,
        is_sheet: bool,
        options: &Options,
    ) -> Result<bool> {
        let doubt = |line, problem| Err(Error::at_line(open()?.name(), line, problem));
        let scan = self.scan(open()?)?;
        if let Some(line) = scan.bad_quote {
            for escape in [Escape::Backslash, Escape::R] {
                if options.escape.is_none()
                    && let Scan { bad_quote: None, uneven: 0, .. } =
                        (Self { escape, ..self }).scan(open()?)?
                {
                    return doubt(
                        line,
                        "the quotes here may be escaped by backslashes, or be ordinary characters; \
                         say which with --escape backslash for Spark, --escape r for R, --escape \
                         sql for MySQL, or --quoting off",
                    );
                }
            }
            return Ok(false);
        } else if let Some(line) = scan.spanning {
            let unquoted = Self { quoting: false, ..self }.scan(open()?)?.uneven;
            return if unquoted == scan.uneven {
                doubt(line, DOUBT)
            } else {
                Ok(unquoted > scan.uneven)
            };
        }
        let shows_quoting = scan.has_doubled_quote || scan.has_quoted_top;
        let unexplained = scan.needless.or(scan.separator.filter(|_| !is_sheet));
        match (shows_quoting, scan.has_bare_quote, unexplained) {
            (false, true, _) => Ok(false),
            (true, false, _) | (_, _, None) => Ok(true),
            (_, _, Some(line)) => doubt(line, DOUBT),
        }
    }

    fn scan(&self, mut source: Source) -> Result<Scan> {
        let mut rows = Rows::new(&mut source, self)?;
        let (mut width, mut is_lone_column, mut scan) = (None, false, Scan::default());
        while let Some(row) = rows.next()? {
            if row.fault == Some(BAD_QUOTE) || row.fault.is_some() && self.escape == Escape::R {
                return Ok(Scan { bad_quote: Some(row.line), ..scan });
            } else if width.is_none() {
                scan.has_quoted_top = row.is_all_quoted();
                is_lone_column = row.width() == 1;
            } else if is_lone_column && row.width() == 1 && !row.is_quoted(0) {
                // One cell in quotes above text that has none is no sign of a header.
                let cell = row.cell(0);
                scan.has_quoted_top &= is_number(cell) || resembles_null(cell);
            }
            scan.uneven += u64::from(*width.get_or_insert(row.width()) != row.width());
            if row.has_byte(b'"') || row.has_quotes() {
                scan.observe(row);
            }
        }
        Ok(scan)
    }
}

impl Scan {
    fn observe(&mut self, row: &Row) {
        for (index, cell) in row.cells().enumerate() {
            if !row.is_quoted(index) {
                self.has_bare_quote |= cell.contains('"');
            } else if cell.contains(['\t', '\n', '\r']) {
                self.spanning.get_or_insert(row.line);
            } else if cell.contains('"') {
                self.has_doubled_quote = true;
            } else if cell.contains([',', ';']) {
                self.separator.get_or_insert(row.line);
            } else if !cell.is_empty() && !resembles_null(cell) {
                self.needless.get_or_insert(row.line);
            }
        }
    }
}
