//! The state from which an epoch resumes.

use std::fmt;
use std::str::FromStr;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, IntoDeserializer, MapAccess, SeqAccess};
use serde::ser::SerializeStruct;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::batch_plan::BatchPlan;
use crate::error::Error;
use crate::format::hash::Digest;

/// Where an epoch has got to. Store it with serde or as text, and give it to
/// [`EpochOptions::resume`](crate::EpochOptions::resume).
#[derive(Clone, Debug, PartialEq, Eq)]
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
    pub(super) by_length: Option<String>,
    pub(super) group: Option<u32>,
    pub(super) batches: Option<BatchPlan>,
    /// Set if the epoch of a mix began in version 1 of its order, and followed it to this position.
    pub(super) periodic_until: Option<u64>,
}

impl EpochState {
    /// The field and the group, as given to [`by_length`](crate::EpochOptions::by_length).
    pub fn by_length(&self) -> Option<(&str, u32)> {
        self.by_length.as_deref().zip(self.group)
    }

    /// As given to [`plan_batches`](crate::EpochOptions::plan_batches).
    pub fn batch_plan(&self) -> Option<&BatchPlan> {
        self.batches.as_ref()
    }
}

/// Some binary formats store no names, so there a state starts with this in place of its identity.
const VERSION: &str = "2";
/// A state with planned batches has this version, and the last four members.
const VERSION_WITH_PLAN: &str = "3";
const MEMBERS: [&str; 14] = [
    "version",
    "identity",
    "seed",
    "epoch",
    "window",
    "start",
    "lanes",
    "by_length",
    "group",
    "periodic_until",
    "budget",
    "bucket",
    "batch_size",
    "drop_last",
];

/// Text leaves out the version, and the options after `start` that are not set.
impl Serialize for EpochState {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let is_binary = !out.is_human_readable();
        let mut members = out.serialize_struct(
            "EpochState",
            MEMBERS.len() - if self.batches.is_some() { 0 } else { 4 },
        )?;
        if is_binary {
            members.serialize_field(
                "version",
                if self.batches.is_some() { VERSION_WITH_PLAN } else { VERSION },
            )?;
        }
        members.serialize_field("identity", &self.identity.to_string())?;
        members.serialize_field("seed", &self.seed)?;
        members.serialize_field("epoch", &self.epoch)?;
        members.serialize_field("window", &self.window)?;
        members.serialize_field("start", &self.start)?;
        macro_rules! optional {
            ($($name:ident),*) => {$(
                if is_binary || $name.is_some() {
                    members.serialize_field(stringify!($name), &$name)?;
                }
            )*};
        }
        let Self { lanes, group, periodic_until, .. } = self;
        let by_length = self.batches.as_ref().map_or(&self.by_length, |plan| &plan.by_length);
        optional!(lanes, by_length, group, periodic_until);
        if let Some(BatchPlan { budget, bucket, size: batch_size, drop_last, .. }) = &self.batches {
            optional!(budget, bucket, batch_size);
            members.serialize_field("drop_last", drop_last)?;
        }
        members.end()
    }
}

/// The members of a state of any version.
#[derive(Default, Deserialize)]
struct Members {
    identity: String,
    seed: u64,
    epoch: u64,
    window: Option<u32>,
    start: u64,
    lanes: Option<u32>,
    by_length: Option<String>,
    group: Option<u32>,
    periodic_until: Option<u64>,
    budget: Option<f64>,
    bucket: Option<String>,
    batch_size: Option<u32>,
    drop_last: Option<bool>,
}

impl<'de> Deserialize<'de> for EpochState {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let stored = input.deserialize_struct("EpochState", &MEMBERS, MembersVisitor)?;
        // In binary formats, version 1 stored a state that had lanes or groups as JSON in this member.
        if stored.identity.starts_with('{') {
            return stored.identity.parse().map_err(de::Error::custom);
        }
        let identity = Digest::deserialize(stored.identity.as_str().into_deserializer())?;
        let Members {
            seed, epoch, window, start, lanes, mut by_length, group, periodic_until, ..
        } = stored;
        let Members { budget, bucket, batch_size: size, drop_last, .. } = stored;
        let batches = (budget.is_some() || bucket.is_some()).then(|| BatchPlan {
            by_length: by_length.take(),
            budget,
            bucket,
            size,
            drop_last: drop_last.unwrap_or(false),
        });
        Ok(Self {
            identity,
            seed,
            epoch,
            window,
            start,
            lanes,
            by_length,
            group,
            batches,
            periodic_until,
        })
    }
}

struct MembersVisitor;

impl<'de> de::Visitor<'de> for MembersVisitor {
    type Value = Members;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an epoch's state")
    }

    fn visit_map<A: MapAccess<'de>>(self, members: A) -> Result<Members, A::Error> {
        Members::deserialize(MapAccessDeserializer::new(members))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Members, A::Error> {
        macro_rules! next {
            () => {
                items.next_element()?.ok_or_else(|| de::Error::custom("the state is cut short"))?
            };
        }
        let first: String = next!();
        let has_plan = first == VERSION_WITH_PLAN;
        let is_current = has_plan || first == VERSION;
        let identity = if is_current { next!() } else { first };
        let (seed, epoch, window, start) = (next!(), next!(), next!(), next!());
        let mut members = Members { identity, seed, epoch, window, start, ..Members::default() };
        if is_current {
            (members.lanes, members.by_length, members.group, members.periodic_until) =
                (next!(), next!(), next!(), next!());
        }
        if has_plan {
            (members.budget, members.bucket, members.batch_size) = (next!(), next!(), next!());
            members.drop_last = Some(next!());
        }
        Ok(members)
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
