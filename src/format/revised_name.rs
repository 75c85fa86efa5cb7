//! The name of a shard that takes the place of another, and must lie beside it for a while.
//!
//! It is the other's name with a tag after the number, as in `data-00001.r0123456789ab-of-00004.recs`.
//! It therefore sorts into the same place, and counts as the same one of `-of-N`.

use super::names::SHARD_SUFFIX;

const MARK: &str = ".r";
const TAG_DIGITS: usize = 12;

/// `name` with a tag that is the end of these hex `digits`, in place of any tag that it has.
pub(crate) fn revised(name: &str, digits: &str) -> String {
    let (start, end) = split(name);
    format!("{}{MARK}{}{end}", without_tag(start), &digits[digits.len() - TAG_DIGITS..])
}

/// `name` with no tag.
pub(crate) fn original(name: &str) -> String {
    let (start, end) = split(name);
    format!("{}{end}", without_tag(start))
}

/// The `start` of a name up to its number, without the tag that may follow that.
pub(super) fn without_tag(start: &str) -> &str {
    let is_tag = |tag: &str| tag.len() == TAG_DIGITS && tag.bytes().all(|b| b.is_ascii_hexdigit());
    start.rsplit_once(MARK).filter(|(_, tag)| is_tag(tag)).map_or(start, |(rest, _)| rest)
}

/// Cuts `name` before its `-of-N` or, if it has none, before its suffix.
fn split(name: &str) -> (&str, &str) {
    let stem = name.strip_suffix(SHARD_SUFFIX).unwrap_or(name);
    let counted = stem.rsplit_once("-of-").filter(|(_, count)| count.parse::<u32>().is_ok());
    name.split_at(counted.map_or(stem, |(start, _)| start).len())
}

#[test]
fn a_tag_comes_after_the_number_and_replaces_an_earlier_one() {
    for (plain, tagged) in [
        ("data.2-00001-of-00004.recs", "data.2-00001.r0123456789ab-of-00004.recs"),
        ("out-of-5-a1-00007.recs", "out-of-5-a1-00007.r0123456789ab.recs"),
        ("my.records.recs", "my.records.r0123456789ab.recs"),
    ] {
        assert_eq!(revised(plain, "ff0123456789ab"), tagged);
        assert_eq!(revised(&revised(plain, "ffffffffffff"), "0123456789ab"), tagged);
        assert_eq!([original(tagged), original(plain)], [plain; 2]);
    }
}
