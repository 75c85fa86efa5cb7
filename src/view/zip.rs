//! Views of equal length, with their fields side by side.

use std::collections::HashMap;
use std::ops::Range;

use super::Dataset;
use super::description::Step;
use super::features::features_of;
use super::kind::{Structure, Summary, View};
use crate::error::{Error, ErrorKind, Result};
use crate::format::fields::cells::Cells;
use crate::format::fields::features::Features;
use crate::format::fields::raw_entries;
use crate::pipeline::source::{Cost, Locality, Request, Source};
use crate::shard::read::batch::Batch;

struct Zip {
    parts: Vec<Dataset>,
    /// The place of the part with the largest records, whose chunks the orders follow.
    largest: usize,
}

pub(super) fn zip(parts: Vec<Dataset>) -> Result<Dataset> {
    let first = parts.first().ok_or_else(|| Error::argument("there is nothing to zip"))?;
    let mut owners = HashMap::new();
    for part in &parts {
        part.check_depth()?;
        part.require_fields()?;
        if part.len() != first.len() {
            let (own, other) = (part.len(), first.len());
            let problem = format!("its length is {own}, but that of {} is {other}", first.name());
            return Err(part.argument_error(problem).with_remedy("zip needs equal lengths"));
        }
        for field in part.fields().unwrap_or_default() {
            if let Some(owner) = owners.insert(&field.name, part.name()) {
                let problem = format!("the field {:?} is in {owner} too", field.name);
                let remedy = "leave one out with select_columns";
                return Err(part.argument_error(problem).with_remedy(remedy));
            }
        }
    }
    let mut summary = Summary::derived(Step::Zip, &parts);
    let fields = parts.iter().map(Dataset::fields).collect::<Option<Vec<_>>>();
    summary.fields = fields.map(|fields| fields.concat());
    summary.fields.iter_mut().for_each(|fields| fields.sort_by(|a, b| a.name.cmp(&b.name)));
    summary.record_size = parts.iter().map(Dataset::record_size).sum();
    let largest = (0..parts.len()).rev().max_by_key(|&at| parts[at].record_size()).unwrap_or(0);
    Ok(Dataset::from_view(Zip { parts, largest }, summary))
}

impl View for Zip {
    fn structure(&self) -> Structure {
        Structure { has_zip: true, ..Structure::over(&self.parts, Locality::Ascending) }
    }

    fn stored_in(&self, number: u64) -> (&Dataset, u64) {
        (&self.parts[self.largest], number)
    }

    fn made_of(&self, number: u64) -> Result<Vec<(&Dataset, u64)>> {
        Ok(self.parts.iter().map(|part| (part, number)).collect())
    }

    fn features(&self) -> Result<Features> {
        features_of(&self.parts)
    }

    fn reduced_to(&self, names: &[String]) -> Result<Option<Dataset>> {
        let mut needed = Vec::new();
        for part in &self.parts {
            let own = Vec::from_iter(names.iter().filter(|name| part.field(name).is_ok()).cloned());
            if !own.is_empty() {
                needed.push((part, own));
            }
        }
        match &needed[..] {
            [] => Ok(None),
            [(part, own)] => part.reduced_to(own).map(Some),
            _ if needed.len() == self.parts.len() => Ok(None),
            // Parts that stay zipped are not reduced, since that could bring back a shared name.
            _ => Dataset::zip(needed.into_iter().map(|(part, _)| part.clone())).map(Some),
        }
    }

    fn read(&self, request: &Request, batch: &mut Batch) -> Result<()> {
        let is_wanted = |part: &&Dataset| {
            request.fields.is_none_or(|names| names.iter().any(|name| part.field(name).is_ok()))
        };
        let parts = Vec::from_iter(self.parts.iter().filter(is_wanted));
        let (numbers, mut columns) = (request.indices(), Vec::new());
        let request = request.with_indices(&numbers);
        if let [only] = parts[..] {
            return only.read(&request, batch);
        }
        for part in &parts {
            let mut own = Batch::default();
            part.read(&request, &mut own)?;
            columns.push(own);
        }
        let mut entries = Vec::new();
        for (place, &number) in numbers.iter().enumerate() {
            if let Some(gap) = columns.iter().find_map(|own| own.gap_at(place)) {
                batch.add_lost(gap);
                continue;
            }
            for (part, own) in parts.iter().zip(&columns) {
                for entry in raw_entries(&own[place]) {
                    entries.push(entry.map_err(|error| part.with_record_context(error, number))?);
                }
            }
            entries.sort_by_key(|&(name, _)| name);
            if let Some(pair) = entries.windows(2).find(|pair| pair[0].0 == pair[1].0) {
                let name = String::from_utf8_lossy(pair[0].0);
                let problem = format!("two parts of a zip have the field {name:?}");
                let error = Error::new(ErrorKind::InvalidRecord, problem);
                return Err(self.with_record_context(error, number));
            }
            batch.add_record(entries.drain(..).map(|(_, bytes)| bytes))?;
        }
        Ok(())
    }

    fn read_cells(&self, request: &Request, names: &[String]) -> Result<Option<Vec<Cells>>> {
        // Without summaries, only the records show which part has a field.
        if self.parts.iter().any(|part| part.fields().is_none()) {
            return Ok(None);
        }
        let (numbers, mut columns) = (request.indices(), vec![None; names.len()]);
        for part in &self.parts {
            let places =
                Vec::from_iter((0..names.len()).filter(|&at| part.field(&names[at]).is_ok()));
            let own = Vec::from_iter(places.iter().map(|&at| names[at].clone()));
            if !own.is_empty() {
                let Some(read) = part.read_cells(&request.with_indices(&numbers), &own)? else {
                    return Ok(None);
                };
                places.into_iter().zip(read).for_each(|(at, cells)| columns[at] = Some(cells));
            }
        }
        Ok(columns.into_iter().collect())
    }

    fn cost(&self, number: u64) -> Cost {
        let largest = self.parts[self.largest].cost(number);
        let others = self.parts.iter().enumerate().filter(|&(at, _)| at != self.largest);
        let size: u64 = others.map(|(_, part)| part.cost(number).size).sum();
        Cost { size: largest.size + size, ..largest }
    }

    fn is_cheap(&self, number: u64) -> bool {
        self.parts.iter().all(|part| part.is_cheap(number))
    }

    fn shard_ranges(&self) -> Vec<Range<u64>> {
        self.parts[self.largest].shard_ranges()
    }

    fn chunk_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Range<u64>>> {
        self.parts[self.largest].chunk_ranges(ranges)
    }
}
