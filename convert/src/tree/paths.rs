//! The paths within a tree, which have forward slashes.

use std::cmp::Ordering;

use crate::detect::COMPRESSED;

/// The path's folder, which is empty at the top, and the file's name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// The path of `name` in `folder`, which is empty at the top.
pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

/// The path from the root that `name` means in `folder`. It may have `..` and Windows' backslashes.
pub fn resolve(folder: &str, name: &str) -> String {
    let mut parts = Vec::new();
    for part in folder.split('/').chain(name.split(['/', '\\'])) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

/// The path without the extensions of compression, such as `.gz`.
pub fn uncompressed(mut path: &str) -> &str {
    while let Some((rest, extension)) = path.rsplit_once('.')
        && COMPRESSED.iter().any(|known| known.eq_ignore_ascii_case(extension))
    {
        path = rest;
    }
    path
}

/// The extension in lower case, less that of any compression. It is empty if there is none.
pub fn extension(path: &str) -> String {
    let extension = uncompressed(split(path).1).rsplit_once('.').map_or("", |(_, last)| last);
    extension.to_ascii_lowercase()
}

pub fn is_hidden(path: &str) -> bool {
    path.split('/').any(|part| part.starts_with('.') && part != "." && part != "..")
}

/// Orders paths by their bytes, except that numbers are ordered by their values: `x_9` comes before
/// `x_10`. Only equal paths are equal.
pub fn compare(a: &str, b: &str) -> Ordering {
    let (mut left, mut right) = (a.as_bytes(), b.as_bytes());
    // The paths of one folder share a long start, which is passed over up to any number in it.
    let shared = left.iter().zip(right).take_while(|(a, b)| a == b).count();
    let start =
        left[..shared].iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |at| at + 1);
    (left, right) = (&left[start..], &right[start..]);
    loop {
        let order = match (left.first(), right.first()) {
            (None, None) => return a.cmp(b),
            (Some(b'0'..=b'9'), Some(b'0'..=b'9')) => {
                let (first, second) = (take_number(&mut left), take_number(&mut right));
                (first.len(), first).cmp(&(second.len(), second))
            }
            _ => left.split_off_first().cmp(&right.split_off_first()),
        };
        if order.is_ne() {
            return order;
        }
    }
}

/// Takes the digits at the start of `text`, and returns them without their leading zeros.
fn take_number<'a>(text: &mut &'a [u8]) -> &'a [u8] {
    let digits;
    (digits, *text) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count());
    &digits[digits.iter().take_while(|&&digit| digit == b'0').count()..]
}

#[test]
fn numbers_sort_by_their_values() {
    let sorted =
        ["a", "a-1", "a/1", "a0", "a01", "a1", "a1.x", "a01b", "a2", "a10", "a10/9", "a10/10", "b"];
    for (place, first) in sorted.iter().enumerate() {
        for (other, second) in sorted.iter().enumerate() {
            assert_eq!(compare(first, second), place.cmp(&other), "{first} and {second}");
        }
    }
}
