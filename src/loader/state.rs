//! The state from which an epoch resumes.

use std::fmt;
use std::str::FromStr;

use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::Error;
use crate::format::hash::Digest;

/// Where an epoch has got to. Store it with serde or as text, and give it to
/// [`EpochOptions::resume`](crate::EpochOptions::resume).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EpochState {
    /// Stands for the dataset, view or mix, the part of it that is read, and the kind of order.
    pub identity: Digest,
    /// As given to [`EpochOptions::seed`](crate::EpochOptions::seed).
    pub seed: u64,
    /// As given to [`EpochOptions::epoch`](crate::EpochOptions::epoch).
    pub epoch: u64,
    /// As given to [`EpochOptions::window`](crate::EpochOptions::window).
    pub window: Option<u32>,
    /// How many records all the ranks together have taken.
    pub start: u64,
    /// As given to [`EpochOptions::lanes`](crate::EpochOptions::lanes).
    pub lanes: Option<u32>,
    pub(super) by_length: Option<(FieldName, u32)>,
    /// Set if the epoch of a mix began in version 1 of its order, and followed it to this position.
    pub(super) periodic_until: Option<u64>,
}

impl EpochState {
    /// The field and the group, as given to [`by_length`](crate::EpochOptions::by_length).
    pub fn by_length(&self) -> Option<(&str, u32)> {
        self.by_length.as_ref().map(|(field, group)| (field.as_str(), *group))
    }
}

/// A state in a format that names its members. Options that are not set are left out.
#[derive(Serialize, Deserialize)]
#[serde(rename = "EpochState")]
struct Named {
    identity: Digest,
    seed: u64,
    epoch: u64,
    window: Option<u32>,
    start: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    lanes: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    by_length: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    group: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    periodic_until: Option<u64>,
}

/// A state in a binary format. Some, such as postcard, cannot take more members without refusing
/// the states that are saved already. So if other options are set, `identity` is the whole state
/// as JSON.
#[derive(Serialize, Deserialize)]
#[serde(rename = "EpochState")]
struct Compact {
    identity: String,
    seed: u64,
    epoch: u64,
    window: Option<u32>,
    start: u64,
}

impl Serialize for EpochState {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self { identity, seed, epoch, window, start, lanes, periodic_until, .. } = *self;
        let (by_length, group) = self.by_length().map(|(field, n)| (field.into(), n)).unzip();
        if out.is_human_readable() {
            return Named {
                identity,
                seed,
                epoch,
                window,
                start,
                lanes,
                by_length,
                group,
                periodic_until,
            }
            .serialize(out);
        }
        let has_more = lanes.or(group).is_some() || periodic_until.is_some();
        let identity = if has_more { self.to_string() } else { identity.to_string() };
        Compact { identity, seed, epoch, window, start }.serialize(out)
    }
}

impl<'de> Deserialize<'de> for EpochState {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        if !input.is_human_readable() {
            let Compact { identity, seed, epoch, window, start } = Compact::deserialize(input)?;
            if identity.starts_with('{') {
                return identity.parse().map_err(de::Error::custom);
            }
            let identity = Digest::deserialize(identity.into_deserializer())?;
            return Ok(Self {
                identity,
                seed,
                epoch,
                window,
                start,
                lanes: None,
                by_length: None,
                periodic_until: None,
            });
        }
        let Named { identity, seed, epoch, window, start, lanes, by_length, group, periodic_until } =
            Named::deserialize(input)?;
        let field = by_length.map(|name| FieldName::new(&name)).transpose();
        let by_length = field.map_err(de::Error::custom)?.zip(group);
        Ok(Self { identity, seed, epoch, window, start, lanes, by_length, periodic_until })
    }
}

/// One line of JSON, with the keys of Python's `state_dict()`.
impl fmt::Display for EpochState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).or(Err(fmt::Error))?)
    }
}

impl FromStr for EpochState {
    type Err = Error;

    fn from_str(json: &str) -> Result<Self, Error> {
        serde_json::from_str(json)
            .map_err(|error| Error::argument(format!("this is not an epoch's state: {error}")))
    }
}

/// A name that is stored inline, so that a state stays `Copy`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct FieldName {
    len: u8,
    bytes: [u8; 127],
}

impl FieldName {
    pub(super) fn new(name: &str) -> Result<Self, Error> {
        let mut bytes = [0; 127];
        let too_long = || Error::argument("the name of a field to group by has at most 127 bytes");
        bytes.get_mut(..name.len()).ok_or_else(too_long)?.copy_from_slice(name.as_bytes());
        Ok(Self { len: name.len() as u8, bytes })
    }

    fn as_str(&self) -> &str {
        str::from_utf8(&self.bytes[..self.len.into()]).expect("it was copied from a str")
    }
}

impl fmt::Debug for FieldName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
