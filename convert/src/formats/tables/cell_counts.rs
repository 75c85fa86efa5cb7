//! What the first pass notes about the cells of one column.

use super::numbers::{self, Number};
use crate::options::Options;

#[derive(Default)]
pub struct CellCounts {
    pub filled: u64,
    /// How many cells a person would read as numbers.
    pub numberlike: u64,
    /// How many cells a person would read as missing, such as `NA`.
    pub nulllike: u64,
    pub has_floats: bool,
    /// Whether any cell is spelled like `1.234,5`.
    pub hints_at_commas: bool,
    /// Whether a cell without quotes is a null of the options, or is neither empty nor a number.
    pub has_bare_text: bool,
    /// Whether a cell without quotes is a word that R would have put in quotes.
    pub has_bare_word: bool,
    /// Whether a cell is `""`.
    pub has_quoted_empty: bool,
    /// Whether a cell may be R's `NA`. Such cells are not counted otherwise.
    pub has_r_nulls: bool,
    pub first_text: Option<CellExample>,
    pub first_large: Option<CellExample>,
    pub points: MarkUsage,
    pub commas: MarkUsage,
}

/// What has been seen of a column's cells that have one particular decimal mark.
#[derive(Default)]
pub struct MarkUsage {
    pub first: Option<CellExample>,
    /// Whether one of the cells shows that the mark cannot be a thousands separator.
    pub is_decimal: bool,
}

/// A cell's text with its file and line, to quote in messages.
type CellExample = String;

impl CellCounts {
    /// Notes a cell that has been trimmed.
    pub fn observe(
        &mut self,
        cell: &str,
        is_quoted: bool,
        options: &Options,
        example: impl FnOnce() -> String,
    ) {
        if is_null(options, cell) {
            self.has_bare_text |= !is_quoted;
            return;
        } else if cell.is_empty() {
            return;
        }
        let number = match numbers::classify(&numbers::ungroup(cell, options.thousands)) {
            None if numbers::is_not_finite(cell) => {
                Some(Number::Float { mark: 0, may_group: false })
            }
            number => number,
        };
        let is_numberlike = number.is_some() || numbers::resembles_number(cell);
        self.hints_at_commas |=
            is_numberlike && cell.split_once(',').is_some_and(|(_, after)| after.len() < 3);
        if let Some(number) = number {
            return self.observe_number(number, example);
        }
        if !is_quoted && !self.has_bare_word {
            self.has_bare_text = true;
            self.has_bare_word =
                cell.starts_with(char::is_alphabetic) && !["TRUE", "FALSE"].contains(&cell);
        }
        self.filled += 1;
        self.numberlike += u64::from(is_numberlike);
        self.nulllike += u64::from(!is_numberlike && numbers::resembles_null(cell));
        self.first_text.get_or_insert_with(example);
    }

    #[inline(always)]
    pub fn count_number(&mut self) {
        self.filled += 1;
        self.numberlike += 1;
    }

    #[inline(always)]
    pub fn observe_number(&mut self, number: Number, example: impl FnOnce() -> String) {
        self.count_number();
        match number {
            Number::Int { exact: true } => {}
            Number::Int { .. } => _ = self.first_large.get_or_insert_with(example),
            Number::Float { mark, may_group } => {
                self.has_floats = true;
                if mark != 0 {
                    let marks = if mark == b',' { &mut self.commas } else { &mut self.points };
                    marks.first.get_or_insert_with(example);
                    marks.is_decimal |= !may_group;
                }
            }
        }
    }

    /// Adds the counts of the cells that follow.
    pub fn join(&mut self, later: Self) {
        self.filled += later.filled;
        self.numberlike += later.numberlike;
        self.nulllike += later.nulllike;
        self.has_floats |= later.has_floats;
        self.has_bare_text |= later.has_bare_text;
        self.has_bare_word |= later.has_bare_word;
        self.has_quoted_empty |= later.has_quoted_empty;
        self.has_r_nulls |= later.has_r_nulls;
        self.hints_at_commas |= later.hints_at_commas;
        self.first_text = self.first_text.take().or(later.first_text);
        self.first_large = self.first_large.take().or(later.first_large);
        for (marks, later) in [(&mut self.points, later.points), (&mut self.commas, later.commas)] {
            marks.first = marks.first.take().or(later.first);
            marks.is_decimal |= later.is_decimal;
        }
    }
}

pub fn is_null(options: &Options, trimmed: &str) -> bool {
    options.nulls.iter().any(|null| null == trimmed)
}

pub fn shorten(cell: &str) -> &str {
    &cell[..cell.floor_char_boundary(40)]
}
