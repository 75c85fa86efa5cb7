//! The names of a dataset's files: its manifest, its shards and its side files.

use std::fmt;

use super::hash::Digest;
use super::revised_name::without_tag;

pub(crate) const MANIFEST: &str = "manifest.json";
/// The hidden folder, inside a dataset's, where shards wait until they are published.
pub(crate) const STAGING: &str = ".recshard-staging";
/// The hidden folder, inside a local dataset's, where a writer that can resume keeps its shards.
pub(crate) const KEPT: &str = ".recshard-kept";
/// Starts the name of the hidden folder, inside a local dataset's, where a job keeps its parts.
pub(crate) const JOB_PREFIX: &str = ".recshard-job-";
pub(crate) const CHECKPOINT: &str = ".recshard-checkpoint";
pub(crate) const RECEIPT_PREFIX: &str = ".recshard-receipt-";
pub(crate) const APPEND_PREFIX: &str = ".recshard-append-";
pub(crate) const SHARD_SUFFIX: &str = ".recs";

/// Whether `name` is the name of a visible file directly inside a folder, on every platform.
pub(crate) fn is_plain(name: &str) -> bool {
    (1..=255).contains(&name.len())
        && !name.starts_with('.')
        && !name.contains(|c: char| c.is_control() || matches!(c, '/' | '\\' | ':'))
}

/// `STEM[.BATCH]-NUMBER-of-COUNT.recs`. Each append or overwrite takes the next batch number.
/// The order of the fields is the order of the shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ShardName<'a> {
    pub batch: u64,
    pub stem: &'a str,
    pub count: u32,
    pub number: u32,
}

impl<'a> ShardName<'a> {
    pub(crate) fn parse(name: &'a str) -> Option<Self> {
        let (rest, count) = name.strip_suffix(SHARD_SUFFIX)?.rsplit_once("-of-")?;
        let (rest, number) = without_tag(rest).rsplit_once('-')?;
        let batched = rest.rsplit_once('.').and_then(|(stem, batch)| {
            Some((stem, batch.parse::<u32>().ok().filter(|_| !batch.starts_with(['0', '+']))?))
        });
        let (stem, batch) = batched.unwrap_or((rest, 0));
        let (count, number) = (count.parse().ok()?, number.parse().ok()?);
        (number < count).then_some(Self { batch: batch.into(), stem, count, number })
    }
}

impl fmt::Display for ShardName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.stem)?;
        if self.batch > 0 {
            write!(f, ".{}", self.batch)?;
        }
        write!(f, "-{:05}-of-{:05}{SHARD_SUFFIX}", self.number, self.count)
    }
}

/// Put before a hidden name, this makes the visible one.
const VISIBLE_PREFIX: &str = "recshard";

/// The two forms of the names of side files. New side files are visible, so that
/// `cp train/* elsewhere/` takes them along. Stored datasets may also have them under hidden names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Naming {
    Visible,
    Hidden,
}

impl Naming {
    /// The order in which a reader looks for a file.
    pub(crate) const ALL: [Self; 2] = [Self::Visible, Self::Hidden];

    /// The name in this form of the file whose hidden name is `hidden`.
    fn apply(self, hidden: &str) -> String {
        match self {
            Self::Visible => format!("{VISIBLE_PREFIX}{hidden}"),
            Self::Hidden => hidden.into(),
        }
    }
}

/// What a side file is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SideKind {
    Parity,
    Lengths,
    Keys,
}

impl SideKind {
    const ALL: [Self; 3] = [Self::Parity, Self::Lengths, Self::Keys];

    /// How the hidden form of its files' names starts.
    fn prefix(self) -> &'static str {
        match self {
            Self::Parity => ".parity-",
            Self::Lengths => ".lengths-",
            Self::Keys => ".keys-",
        }
    }

    /// The forms that its files' names may have, in the order in which a reader tries them.
    pub(crate) fn namings(self) -> &'static [Naming] {
        if self == Self::Keys { &[Naming::Visible] } else { &Naming::ALL }
    }

    /// What follows the prefix in `name`, and the form that it has.
    fn strip(self, name: &str) -> Option<(Naming, &str)> {
        let (naming, hidden) = match name.strip_prefix(VISIBLE_PREFIX) {
            Some(hidden) => (Naming::Visible, hidden),
            None => (Naming::Hidden, name),
        };
        let rest = hidden.strip_prefix(self.prefix())?;
        self.namings().contains(&naming).then_some((naming, rest))
    }

    /// What follows the prefix in the name of a side file of this kind, or of the hidden file that an
    /// interrupted run has left of one.
    fn subject_in(self, name: &str) -> Option<&str> {
        let (_, rest) = match name.strip_prefix('.') {
            Some(visible) if visible.starts_with(VISIBLE_PREFIX) => self.strip(visible)?,
            Some(_) => self.strip(name)?,
            None => self.strip(name).filter(|_| SideName::parse(name).is_some())?,
        };
        Some(rest)
    }

    /// The kind of the side file `name`, which may be what an interrupted run has left of one.
    pub(crate) fn of(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.subject_in(name).is_some())
    }

    /// Whether `name` is that of an index of this kind for the `field` with this hash, finished or not.
    pub(crate) fn is_about(self, field: Digest, name: &str) -> bool {
        self.subject_in(name).is_some_and(|rest| rest.starts_with(&field.to_string()))
    }
}

/// What the name of a finished side file says. A field is named by a hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SideName {
    /// The headers of all sets of parity, for readers that cannot list the folder.
    ParityList,
    ParityPart {
        set: u64,
        part: usize,
    },
    /// `shard` is 0 for the totals.
    Lengths {
        field: Digest,
        shard: Digest,
    },
    Keys {
        field: Digest,
    },
}

/// A set of parity is stored in this many files.
pub(crate) const PARITY_PARTS: usize = 4;

impl SideName {
    pub(crate) fn kind(self) -> SideKind {
        match self {
            Self::ParityList | Self::ParityPart { .. } => SideKind::Parity,
            Self::Lengths { .. } => SideKind::Lengths,
            Self::Keys { .. } => SideKind::Keys,
        }
    }

    pub(crate) fn spell(self, naming: Naming) -> String {
        let subject = match self {
            Self::ParityList => "list".into(),
            Self::ParityPart { set, part } => format!("{set:016x}-{part}"),
            Self::Lengths { field, shard } => format!("{field}-{shard}"),
            Self::Keys { field } => field.to_string(),
        };
        naming.apply(&format!("{}{subject}", self.kind().prefix()))
    }

    /// `None` unless `name` is exactly what [`spell`](Self::spell) gives.
    pub(crate) fn parse(name: &str) -> Option<Self> {
        let stripped = |kind: SideKind| Some((kind, kind.strip(name)?));
        let (kind, (naming, subject)) = SideKind::ALL.into_iter().find_map(stripped)?;
        let digest = |hex| u128::from_str_radix(hex, 16).ok().map(Digest);
        let parsed = match (kind, subject.split_once('-')) {
            (SideKind::Parity, None) => Self::ParityList,
            (SideKind::Parity, Some((set, part))) => Self::ParityPart {
                set: u64::from_str_radix(set, 16).ok()?,
                part: part.parse().ok().filter(|&part| part < PARITY_PARTS)?,
            },
            (SideKind::Lengths, Some((field, shard))) => {
                Self::Lengths { field: digest(field)?, shard: digest(shard)? }
            }
            (SideKind::Keys, None) => Self::Keys { field: digest(subject)? },
            _ => return None,
        };
        (parsed.spell(naming) == name).then_some(parsed)
    }
}

/// Whether `name` is exactly that of a file of parity or of an index. No such name ends in `.recs`, so
/// none is a shard's.
pub fn is_side_file(name: &str) -> bool {
    SideName::parse(name).is_some()
}

#[test]
fn side_files_are_told_from_their_leftovers_and_from_other_files() {
    let (field, shard) = (Digest(7), Digest(9));
    let part = SideName::ParityPart { set: 5, part: 3 };
    for side in
        [SideName::ParityList, part, SideName::Lengths { field, shard }, SideName::Keys { field }]
    {
        for name in side.kind().namings().iter().map(|&naming| side.spell(naming)) {
            let leftover = format!(".{}.partial-1", name.trim_start_matches('.'));
            assert_eq!([&name, &leftover].map(|name| SideName::parse(name)), [Some(side), None]);
            assert_eq!([&name, &leftover].map(|name| SideKind::of(name)), [Some(side.kind()); 2]);
            assert_eq!(side.kind().is_about(field, &leftover), side.kind() != SideKind::Parity);
            assert!(!side.kind().is_about(shard, &name));
        }
    }
    for name in
        ["recshard.parity-0000000000000005-4", "recshard.keys-7", ".keys-backup", "..parity-list"]
    {
        assert_eq!(SideKind::of(name), None, "{name}");
    }
}
