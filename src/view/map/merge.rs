//! Turns the finished parts of a map into the shards that are published.
//!
//! A large part usually has such shards already. The others are written again, together with their
//! neighbours: the small parts, those whose features did not hold for the other parts, and those
//! that replace a column in only some records.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::MapPlan;
use crate::dataset::job::Receipt;
use crate::dataset::job::resumable::FinishedPart;
use crate::dataset::read::discover::ShardFile;
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::format::encoding::Encoding;
use crate::format::fields::features::Features;
use crate::format::fields::raw_entries;
use crate::format::manifest::ShardInfo;
use crate::support::cancel::Cancel;
use crate::view::Dataset;
use crate::view::kind::Summary;

/// A merge takes no further part once it has this many bytes of records.
const MERGED_SIZE: u64 = 128 << 20;

/// A task that writes neighbouring parts again as one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Merge {
    /// Its place among the receipts that are committed.
    number: u32,
    /// How many results come before its own.
    start: u64,
    shards: Vec<ShardInfo>,
    encoding: Encoding,
    features: Features,
    /// The source's fields that new columns replace. A result that lacks one gets the source's value.
    replaced: Vec<String>,
}

impl MapPlan {
    /// The receipts that can be committed as they are, and the merges that give the others.
    /// `old_names` are the fields that new columns may replace.
    pub(super) fn plan_merges(
        &self,
        mut parts: Vec<FinishedPart>,
        old_names: &[String],
        source: &Dataset,
    ) -> Result<(Vec<Receipt>, Vec<Merge>)> {
        parts.retain(|part| part.receipt.records() > 0);
        let encoding = one_encoding(&parts)?.or(self.options.fixed_encoding());
        let kept = parts.iter().flat_map(|part| part.kept.iter().cloned()).collect();
        let changed = parts.iter().flat_map(|part| part.changed.iter().cloned()).collect();
        let features = self.features_after(&kept, &changed);
        let fields = parts.iter().flat_map(|part| part.receipt.fields().unwrap_or_default());
        let new_names = BTreeSet::from_iter(fields.map(|field| &field.name));
        let replaced = Vec::from_iter(old_names.iter().filter(|n| new_names.contains(n)).cloned());
        let is_final = |part: &FinishedPart| {
            let (fields, records) =
                (part.receipt.fields().unwrap_or_default(), part.receipt.records());
            let is_whole =
                |name: &String| fields.iter().any(|f| f.name == *name && f.count == records);
            part.features.as_ref() == Some(&features) && replaced.iter().all(is_whole)
        };
        let new_merge = |number, start| Merge {
            number,
            start,
            shards: Vec::new(),
            encoding: encoding.unwrap_or(source.encoding()),
            features: features.clone(),
            replaced: replaced.clone(),
        };

        let (mut ready, mut merges, mut start) = (Vec::new(), Vec::<Merge>::new(), 0);
        // The size of the last merge, while it may take the next part.
        let mut open_size = None;
        for part in &parts {
            let (number, shards) = ((ready.len() + merges.len()) as u32, part.receipt.shards());
            if is_final(part) {
                ready.push(part.receipt.clone().renumbered(number));
                open_size = None;
            } else {
                merges.extend(open_size.is_none().then(|| new_merge(number, start)));
                merges.last_mut().expect("one is open").shards.extend_from_slice(shards);
                let sizes = shards.iter().map(|shard| shard.record_bytes + 8 * shard.records);
                let size = open_size.unwrap_or(0) + sizes.sum::<u64>();
                open_size =
                    (size < MERGED_SIZE || self.options.needs_all_records()).then_some(size);
            }
            start += part.receipt.records();
        }
        if parts.is_empty() {
            merges.push(new_merge(0, 0));
        }
        Ok((ready, merges))
    }

    /// Runs one of the run's merges. `source` is the whole source, with all its fields.
    pub fn merge(
        &self,
        merge: &Merge,
        source: &Dataset,
        threads: usize,
        cancel: &Cancel,
    ) -> Result<Receipt> {
        let job = self.job.with_cancel(cancel);
        let records = merge.shards.iter().map(|shard| shard.records).sum();
        let options = self.for_shards(merge.encoding, &merge.features)?.threads(threads);
        let mut writer = job.reserve(merge.number)?.start(&options.expected_records(records))?;
        let mut old = match &merge.replaced[..] {
            [] => None,
            names => Some(source.select_columns(names)?.range(merge.start..merge.start + records)?),
        };
        let (reading, mut index) = (OpenOptions::new().threads(1).cancel(cancel), merge.start);
        for shard in &merge.shards {
            let location = job.locate_shard(shard)?;
            let name = location.to_string();
            let stored = reading.open_files(name, vec![ShardFile { location, absence: None }])?;
            let part = Dataset::from_stored(Summary::of_stored(stored));
            if part.shards().first().map(|found| found.identity) != Some(shard.identity) {
                return Err(
                    Error::corrupt("this is not the part that was written").in_file(part.name())
                );
            }
            let mut results = part.iter();
            while let Some(result) = results.next_record()? {
                let mut original = None;
                if let Some(old) = &mut old
                    && old.prepare()?
                    && old.next_number() == index
                {
                    original = old.next_record()?;
                }
                match original {
                    Some(original) => writer.write(overlay(result, original))?,
                    None => writer.write(result)?,
                }
                index += 1;
            }
        }
        let receipt = writer.finish_part()?;
        job.remove_if_over(&receipt, None).map(|()| receipt)
    }
}

/// `None` if there are no `parts`.
fn one_encoding(parts: &[FinishedPart]) -> Result<Option<Encoding>> {
    let Some(first) = parts.first().map(|part| part.receipt.encoding()) else { return Ok(None) };
    match parts.iter().map(|part| part.receipt.encoding()).find(|&own| own != first) {
        None => first.parse().map(Some),
        Some(other) => {
            let problem = format!("the function gave both {first} and {other} records");
            Err(Error::new(ErrorKind::InvalidRecord, problem)
                .with_remedy("give only dicts, or only bytes"))
        }
    }
}

/// The record with the fields of `top`, and with those of `bottom` that `top` lacks.
fn overlay(top: &[u8], bottom: &[u8]) -> Vec<u8> {
    let mut entries = Vec::from_iter(raw_entries(top).chain(raw_entries(bottom)).flatten());
    entries.sort_by_key(|&(name, _)| name);
    entries.dedup_by_key(|&mut (name, _)| name);
    Vec::from_iter(entries.into_iter().map(|(_, entry)| entry)).concat()
}
