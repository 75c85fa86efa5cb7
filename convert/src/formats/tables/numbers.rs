//! Tells which cells are numbers.

use std::borrow::Cow;

use crate::options::Options;

/// What programs and people write for a missing value.
const MISSING: [&str; 12] =
    ["?", "-", "--", ".", "na", "n/a", "n.a.", "#n/a", "<na>", "null", "none", "\\N"];

/// A longer cell is no number. Every digit of any 64-bit float takes less than 1,100 bytes.
const MAX_LENGTH: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// An integer. It is `exact` if a float can hold it too.
    Int { exact: bool },
    /// A float. `mark` is its decimal point or comma, or 0, and `may_group` says that the mark
    /// could be a thousands separator instead.
    Float { mark: u8, may_group: bool },
}

/// Whether the options leave a cell such as `-12.5` its usual meaning.
pub fn are_plain(options: &Options) -> bool {
    options.thousands != Some('.') && !options.nulls.iter().any(|null| is_number(null))
}

pub fn is_number(cell: &str) -> bool {
    classify(cell.trim_ascii()).is_some()
}

/// Whether the cell is a usual way to write that a value is missing.
pub fn resembles_null(cell: &str) -> bool {
    MISSING.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

/// Whether the cell is NaN or an infinity as Python, R, Java, C or a database prints it. The name
/// `Nan` is neither.
pub fn is_not_finite(cell: &str) -> bool {
    let word = cell.strip_prefix(['-', '+']).unwrap_or(cell);
    matches!(word, "nan" | "NaN" | "NAN" | "inf" | "Inf" | "INF" | "infinity" | "Infinity")
}

/// Takes the separators out of a number whose digits they group by thousands, or in the Indian way.
/// Any other cell stays as it is.
pub fn ungroup(cell: &str, separator: Option<char>) -> Cow<'_, str> {
    let Some(separator) = separator.filter(|_| cell.len() <= MAX_LENGTH) else {
        return cell.into();
    };
    let is_separator = |c| match separator {
        ' ' => matches!(c, ' ' | '\u{a0}' | '\u{2009}' | '\u{202f}'),
        '\'' => matches!(c, '\'' | '’'),
        _ => c == separator,
    };
    let digits = cell.strip_prefix('-').unwrap_or(cell);
    let end = digits.find(|c: char| !c.is_ascii_digit() && !is_separator(c));
    let (whole, rest) = digits.split_at(end.unwrap_or(digits.len()));
    let mut groups = whole.split(is_separator);
    let is_grouped =
        groups.next().is_some_and(|g| (1..=3).contains(&g.len()) && !g.starts_with('0'))
            && groups.next_back().is_some_and(|group| group.len() == 3)
            && groups.all(|group| (2..=3).contains(&group.len()))
            && !rest.contains(is_separator);
    if is_grouped { cell.replace(is_separator, "").into() } else { cell.into() }
}

/// Tells what number a cell is. A cell with leading zeros or a plus sign, or an integer beyond 64
/// bits, is none: it is likely an identifier that conversion would change.
pub fn classify(cell: &str) -> Option<Number> {
    let mut rest = cell.strip_prefix('-').unwrap_or(cell).as_bytes();
    let whole = take_digits(&mut rest);
    if matches!(whole, [b'0', _, ..]) || cell.len() > MAX_LENGTH {
        return None;
    }
    if rest.is_empty() {
        return int(cell).map(|int| Number::Int { exact: int.abs() <= 1 << 53 });
    }
    let mark = if b".,".contains(&rest[0]) { *rest.split_off_first()? } else { 0 };
    let fraction = take_digits(&mut rest);
    let may_group =
        rest.is_empty() && fraction.len() == 3 && (1..=3).contains(&whole.len()) && whole != b"0";
    // Without an exponent, only hundreds of digits could overflow.
    let is_float = rest.is_empty() && (1..300).contains(&whole.len())
        || matches!(rest, [] | [b'e' | b'E', ..]) && float(cell)?.is_finite();
    is_float.then_some(Number::Float { mark, may_group })
}

fn take_digits<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
    let count = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    rest.split_off(..count).unwrap_or_default()
}

pub fn int(cell: &str) -> Option<i128> {
    cell.parse().ok().filter(|int| (i64::MIN.into()..=u64::MAX.into()).contains(int))
}

/// Parses a float with either decimal mark.
pub fn float(cell: &str) -> Option<f64> {
    if cell.len() > MAX_LENGTH {
        return None;
    }
    cell.parse().ok().or_else(|| cell.replacen(',', ".", 1).parse().ok())
}

/// Whether a person would read it as a number, as in `$1,200.50` or `12 %`.
pub fn resembles_number(cell: &str) -> bool {
    if cell.bytes().any(|byte| byte.is_ascii_alphabetic()) {
        return false;
    }
    let is_decoration = |c| ",.'’() $€£%+-−\u{a0}\u{202f}".contains(c);
    let is_date = cell.trim_start_matches('-').contains('-')
        || cell.matches('.').count() > 1 && !cell.contains(',') && ungroup(cell, Some('.')) == cell;
    let is_code = matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..]);
    cell.contains(|c: char| c.is_ascii_digit())
        && cell.chars().all(|c| c.is_ascii_digit() || is_decoration(c))
        && !is_date
        && !is_code
}
