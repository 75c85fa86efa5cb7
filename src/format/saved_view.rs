//! The files of a saved view: its manifest, and its long lists of indices. SPEC.md describes both.

use serde::{Deserialize, Serialize};

use super::hash::Digest;
use super::manifest::VERSION;
use super::manifest::{VIEW_ENCODING, seal, verify};
use super::{DecodeError, MAX_NUMBER, varint};
use crate::error::{Error, Result};

const VIEW_VERSION: u32 = 1;
const LISTS_PREFIX: &str = "recshard.indices-";
/// A list of up to this many indices stands in the manifest.
const MAX_INLINE: u64 = 256;
/// Steps that use a parent twice can double the work of a read, or the ranges of an order, each time.
const MAX_READS: u64 = 1 << 16;
const MAX_PIECES: u64 = 1 << 25;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedView {
    version: u32,
    pub records: u64,
    pub identity: Digest,
    /// The file of the lists that are too long for the manifest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lists: Option<ListsFile>,
    /// Each comes after its parents.
    pub steps: Vec<SavedStep>,
    /// The view itself.
    pub result: Part,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ListsFile {
    pub bytes: u64,
    pub checksum: Digest,
}

/// The records `first`, `first + stride` and so on of what an earlier step has made.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Part {
    pub step: usize,
    pub first: u64,
    pub stride: i64,
    pub records: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedStep {
    pub make: Operation,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub of: Vec<Part>,
    /// For people: the call that has led to this step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Operation {
    Source(SavedSource),
    Select(Indices),
    Drop(Indices),
    Blank { indices: Indices, fields: Vec<String> },
    SelectColumns(Vec<String>),
    Concat {},
    Zip {},
    Pack(SavedPack),
}

/// A stored dataset, or its first shards if it has been appended to since.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedSource {
    #[serde(flatten)]
    pub place: SourcePlace,
    pub shards: usize,
    pub records: u64,
    pub identity: Digest,
}

/// Each path is relative to the view's folder, or a URL.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SourcePlace {
    Folder(String),
    Files(Vec<String>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedPack {
    pub fields: Vec<SavedPackField>,
    pub length: u64,
    pub segments: bool,
    pub positions: bool,
    /// The rule for overlong documents, if documents stay whole.
    pub whole: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedPackField {
    pub name: String,
    pub separator: Option<i128>,
    pub pad: i128,
    pub first: Option<i128>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Indices {
    Inline(Vec<u64>),
    /// They start at this `offset` of the file of lists.
    Stored {
        offset: u64,
        count: u64,
    },
}

#[derive(Deserialize)]
struct Envelope<T> {
    version: u32,
    encoding: String,
    view: T,
}

#[derive(Deserialize)]
struct VersionOnly {
    version: u32,
}

impl SavedView {
    /// `lists` is what [`Indices::store`] has written for the steps.
    pub(crate) fn new(
        steps: Vec<SavedStep>,
        result: Part,
        identity: Digest,
        lists: &[u8],
    ) -> Result<Self> {
        let lists = (!lists.is_empty())
            .then(|| ListsFile { bytes: lists.len() as u64, checksum: Digest::of(lists) });
        let view =
            Self { version: VIEW_VERSION, records: result.records, identity, lists, steps, result };
        let remedy = "store its records with `convert`";
        view.check()
            .map(|()| view)
            .map_err(|error| Error::argument(error.message()).with_remedy(remedy))
    }

    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let json = serde_json::to_string(self).expect("plain fields always serialise");
        // Each step gets a line. No string has this text, since its quotes would be escaped there.
        let json = json.replace("{\"make\":", "\n    {\"make\":");
        seal(VIEW_ENCODING, &format!("  \"shards\": [],\n  \"view\": {json},\n"))
    }

    /// `None` if `bytes` are the manifest of a stored dataset.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Option<Self>> {
        verify(bytes)?;
        match serde_json::from_slice::<Envelope<VersionOnly>>(bytes) {
            Ok(Envelope { version: VERSION, encoding, view }) if encoding == VIEW_ENCODING => {
                if view.version != VIEW_VERSION {
                    return Err(DecodeError::Newer("version of saved views").into());
                }
            }
            _ => return Ok(None),
        }
        let parsed = serde_json::from_slice::<Envelope<Self>>(bytes);
        let view = parsed.map_err(|error| invalid(format_args!("is malformed: {error}")))?.view;
        view.check().map(|()| Some(view))
    }

    pub(crate) fn sources(&self) -> impl Iterator<Item = &SavedSource> {
        self.steps.iter().filter_map(|step| match &step.make {
            Operation::Source(source) => Some(source),
            _ => None,
        })
    }

    fn check(&self) -> Result<()> {
        // For each step, the stored records that one of its own takes, and the pieces of shards that it has.
        let mut costs = Vec::<(u64, u64)>::with_capacity(self.steps.len());
        for SavedStep { make, of, .. } in &self.steps {
            let cost = |part: &Part| {
                costs.get(part.step).map(|&(reads, pieces)| (reads, pieces.min(part.records)))
            };
            let parents = of.iter().map(cost).collect::<Option<Vec<_>>>();
            let parents = parents.ok_or_else(|| invalid("uses a step before it is made"))?;
            let (reads, pieces) =
                (parents.iter().map(|cost| cost.0), parents.iter().map(|cost| cost.1));
            let cost = match make {
                Operation::Source(source) => (1, source.shards as u64),
                Operation::Zip {} => (reads.sum(), pieces.max().unwrap_or(0)),
                _ => (reads.max().unwrap_or(0), pieces.sum()),
            };
            if cost.0 > MAX_READS || cost.1 > MAX_PIECES {
                return Err(invalid("uses its parts too many times over"));
            }
            costs.push(cost);
        }
        if self.result.step >= costs.len()
            || self.records != self.result.records
            || self.records > MAX_NUMBER
        {
            return Err(invalid("has no result"));
        }
        Ok(())
    }
}

impl ListsFile {
    pub(crate) fn name(self) -> String {
        format!("{LISTS_PREFIX}{}", self.checksum)
    }

    pub(crate) fn is_name(name: &str) -> bool {
        let is_checksum =
            |rest: &str| rest.len() == 32 && rest.bytes().all(|byte| byte.is_ascii_hexdigit());
        name.strip_prefix(LISTS_PREFIX).is_some_and(is_checksum)
    }
}

impl Indices {
    /// Appends the `count` indices to `lists` if they are many. There, each is its step from the one before.
    pub(crate) fn store(
        indices: impl Iterator<Item = u64>,
        count: u64,
        lists: &mut Vec<u8>,
    ) -> Self {
        if count <= MAX_INLINE {
            return Self::Inline(indices.collect());
        }
        let (offset, mut last) = (lists.len() as u64, 0);
        for index in indices {
            let step = index.wrapping_sub(std::mem::replace(&mut last, index)) as i64;
            varint::put(lists, ((step << 1) ^ (step >> 63)) as u64);
        }
        Self::Stored { offset, count }
    }

    pub(crate) fn len(&self) -> u64 {
        match self {
            Self::Inline(indices) => indices.len() as u64,
            Self::Stored { count, .. } => *count,
        }
    }

    /// `unread` is how many bytes of `lists` no list has taken yet, so that none is decoded twice.
    pub(crate) fn load(&self, lists: &[u8], unread: &mut usize) -> Result<Vec<u64>> {
        let (offset, count) = match *self {
            Self::Inline(ref indices) => return Ok(indices.clone()),
            Self::Stored { offset, count } => (offset, count),
        };
        let fault = || invalid("has a list that is not in its file");
        if offset != (lists.len() - *unread) as u64 || count > *unread as u64 {
            return Err(fault());
        }
        let mut indices = crate::support::buffer::try_with_capacity(count as usize)?;
        let (mut rest, mut last) = (&lists[offset as usize..], 0_u64);
        for _ in 0..count {
            let zigzag = varint::take(&mut rest).ok_or_else(fault)?;
            last = last.wrapping_add((zigzag >> 1) ^ (zigzag & 1).wrapping_neg());
            indices.push(last);
        }
        *unread = rest.len();
        Ok(indices)
    }
}

pub(crate) fn invalid(what: impl std::fmt::Display) -> Error {
    Error::corrupt(format!("the view {what}")).with_remedy("save it again")
}
