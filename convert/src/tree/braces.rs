//! Expands `{a,b}` and `{00..99}` in an argument, as Bash does.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// The most names that one argument may stand for.
const MAX_NAMES: u64 = 1_000_000;
/// The most braces in one argument, which also limits how deep they nest.
const MAX_BRACES: usize = 64;

/// The paths that `argument` stands for, or `None` if it stands for itself. The braces in a name
/// that `exists` are part of that name.
pub(super) fn expand(
    argument: &Path,
    exists: impl Fn(&Path) -> Result<bool>,
) -> Result<Option<Vec<PathBuf>>> {
    let has_brace = |path: &Path| path.as_os_str().as_encoded_bytes().contains(&b'{');
    let whole = argument.to_string_lossy();
    if whole.matches('{').count() > MAX_BRACES {
        let too_many = || Error::usage(format!("{whole}: it has over {MAX_BRACES} braces"));
        return if exists(argument)? { Ok(None) } else { Err(too_many()) };
    }
    if !has_brace(argument) || parse(&whole).len() == 1 {
        return Ok(None);
    }
    let mut start = Path::new("");
    for path in argument.ancestors() {
        if !has_brace(path) || exists(path)? {
            start = path;
            break;
        }
    }
    let rest = &argument.as_os_str().as_encoded_bytes()[start.as_os_str().len()..];
    let Some(pieces) = str::from_utf8(rest).ok().map(parse).filter(|pieces| pieces.len() > 1)
    else {
        return Ok(None);
    };
    let names = count(&pieces);
    if names > MAX_NAMES {
        return Err(Error::usage(format!(
            "{whole}: the braces stand for over {MAX_NAMES} names; give a folder or a glob instead"
        )));
    }
    let path = |index| {
        let (mut path, mut rest) = (OsString::from(start), String::new());
        write_name(&pieces, index, &mut rest);
        path.push(rest);
        path.into()
    };
    Ok(Some((0..names).map(path).collect()))
}

enum Piece<'a> {
    Text(&'a str),
    List(Vec<Vec<Piece<'a>>>),
    /// `width` is what numbers are padded to. Letters have none.
    Range {
        first: i128,
        step: i128,
        count: u64,
        width: Option<usize>,
    },
}

/// Groups, with text before and after each. Braces that hold no list or range are text.
fn parse(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    loop {
        let mut groups = text.match_indices('{').map(|(open, _)| (open, group(&text[open + 1..])));
        let Some((open, Some((piece, rest)))) = groups.find(|(_, group)| group.is_some()) else {
            pieces.push(Piece::Text(text));
            return pieces;
        };
        pieces.extend([Piece::Text(&text[..open]), piece]);
        text = rest;
    }
}

/// The group that `text` starts inside of, and what follows its closing brace.
fn group(text: &str) -> Option<(Piece<'_>, &str)> {
    let (mut depth, mut start, mut members) = (0, 0, Vec::new());
    for (at, byte) in text.bytes().enumerate() {
        match (byte, depth) {
            (b',', 0) => {
                members.push(&text[start..at]);
                start = at + 1;
            }
            (b'}', 0) if members.is_empty() => return Some((range(&text[..at])?, &text[at + 1..])),
            (b'}', 0) => {
                members.push(&text[start..at]);
                let list = Piece::List(members.into_iter().map(parse).collect());
                return Some((list, &text[at + 1..]));
            }
            (b'{', _) => depth += 1,
            (b'}', _) => depth -= 1,
            _ => {}
        }
    }
    None
}

/// `FIRST..LAST` or `FIRST..LAST..STEP`, of numbers or of letters of one case.
fn range(text: &str) -> Option<Piece<'static>> {
    let (first, rest) = text.split_once("..")?;
    let (last, step) = rest.split_once("..").unwrap_or((rest, "1"));
    let step = i128::from(step.parse::<i64>().ok()?).abs().max(1);
    let (first, last, width) = match (first.as_bytes(), last.as_bytes()) {
        (&[first @ b'a'..=b'z'], &[last @ b'a'..=b'z'])
        | (&[first @ b'A'..=b'Z'], &[last @ b'A'..=b'Z']) => (first.into(), last.into(), None),
        _ => {
            let is_padded =
                |end: &str| end.len() > 1 && end.trim_start_matches('-').starts_with('0');
            let is_padded = is_padded(first) || is_padded(last);
            let width = if is_padded { first.len().max(last.len()) } else { 0 };
            (first.parse::<i128>().ok()?, last.parse::<i128>().ok()?, Some(width))
        }
    };
    let steps = u64::try_from(first.abs_diff(last) / step.unsigned_abs()).unwrap_or(u64::MAX);
    let step = if last < first { -step } else { step };
    Some(Piece::Range { first, step, count: steps.saturating_add(1), width })
}

fn count(pieces: &[Piece]) -> u64 {
    let of_piece = |piece: &Piece| match piece {
        Piece::Text(_) => 1,
        Piece::List(members) => members.iter().map(|one| count(one)).fold(0, u64::saturating_add),
        Piece::Range { count, .. } => *count,
    };
    pieces.iter().map(of_piece).fold(1, u64::saturating_mul)
}

/// Adds the name at `index` to `name`. The last group changes fastest.
fn write_name(pieces: &[Piece], mut index: u64, name: &mut String) {
    for (place, piece) in pieces.iter().enumerate() {
        let later = count(&pieces[place + 1..]);
        let mut choice = index / later;
        index %= later;
        match piece {
            Piece::Text(text) => name.push_str(text),
            Piece::List(members) => {
                for member in members {
                    let Some(beyond) = choice.checked_sub(count(member)) else {
                        write_name(member, choice, name);
                        break;
                    };
                    choice = beyond;
                }
            }
            Piece::Range { first, step, width, .. } => {
                let value = first + step * i128::from(choice);
                match *width {
                    Some(width) => name.push_str(&format!("{value:0width$}")),
                    None => name.push(char::from(value as u8)),
                }
            }
        }
    }
}
