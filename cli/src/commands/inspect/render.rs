//! Lays out what `inspect` found for a person.

use std::collections::{BTreeMap, BTreeSet};

use recshard::fields::Field;
use recshard::internal::{Feature, Features};
use recshard::{Protection, ViewStep};

use super::facts::{Bucket, Chunk, Facts, Preview, Shard};
use crate::commands::protect;
use crate::text::{self, escape, number, size};

const BAR_WIDTH: u64 = 40;
const CLASSES_SHOWN: usize = 10;

pub fn report(facts: &Facts) -> String {
    let mut sections = vec![summary(facts)];
    sections.extend(facts.view.as_deref().map(steps));
    sections.extend(facts.fields.as_ref().map(|list| fields(list, facts)));
    sections
        .extend((!facts.features.is_empty() || !facts.media.is_empty()).then(|| meanings(facts)));
    sections.push(shards(&facts.shards, facts.parity.as_ref()));
    for shard in &facts.shards {
        sections.extend(shard.chunks.as_ref().map(|list| chunks(&shard.name, list)));
    }
    sections.extend(facts.histogram.as_deref().map(histogram));
    sections.extend(facts.record.as_ref().map(preview));
    sections.join("\n")
}

fn summary(facts: &Facts) -> String {
    let list = |names: &BTreeSet<&str>| {
        if names.is_empty() { "-".into() } else { Vec::from_iter(names.clone()).join(", ") }
    };
    let rows = [
        ("Records", number(facts.records)),
        ("Encoding", facts.encoding.into()),
        ("Shards", number(facts.shards.len() as u64)),
        ("Stored", size(facts.bytes)),
        ("Decoded", size(facts.record_bytes)),
        ("Ratio", ratio(facts.record_bytes, facts.bytes)),
        ("Codec", list(&facts.codecs)),
        ("Layout", list(&facts.layouts)),
        ("Digest", facts.digest.map(|digest| digest.to_string()).unwrap_or_default()),
    ];
    let parity = facts.parity.as_ref().map_or("none".into(), protect::describe);
    // A view has none of these of its own.
    let applies = |(label, _): &(&str, String)| {
        facts.digest.is_some() || !["Decoded", "Ratio", "Digest", "Parity"].contains(label)
    };
    let rows = rows.into_iter().chain([("Parity", parity)]).filter(applies);
    let is_shown_below = |key: &str| key == Features::KEY && !facts.features.is_empty();
    let notes = facts.metadata.iter().filter(|(key, _)| !is_shown_below(key));
    let notes = notes.map(|(key, value)| ("Note", escape(format!("{key}={value}"))));
    table("<<", rows.chain(notes).map(|(label, value)| [label.into(), value]))
}

pub fn steps(steps: &[ViewStep]) -> String {
    let rows = steps.iter().enumerate().map(|(number, ViewStep { kind, of, detail, .. })| {
        [format!("#{number}"), kind.to_string(), of.join(", "), escape(detail)]
    });
    table("<<<<", [["View", "Step", "Of", ""].map(String::from)].into_iter().chain(rows))
}

fn fields(fields: &[Field], facts: &Facts) -> String {
    let records = facts.fields_sample.unwrap_or(facts.records);
    let header = ["Field", "Null", "Absent", "Type"].map(String::from);
    let rows = fields.iter().map(|field| {
        let absent = records.saturating_sub(field.count);
        [escape(&field.name), number(field.nulls), number(absent), escape(field.to_string())]
    });
    let scope = facts.fields_sample.map(|n| format!("In the first {} records:\n", number(n)));
    scope.unwrap_or_default() + &table("<>><", [header].into_iter().chain(rows))
}

fn meanings(facts: &Facts) -> String {
    let mut meanings = BTreeMap::new();
    for (path, feature) in facts.features.leaves() {
        meanings
            .insert(path.join("."), feature.media_type.clone().unwrap_or_else(|| classes(feature)));
    }
    for (path, kinds) in &facts.media {
        let found = Vec::from_iter(kinds.iter().copied()).join(", ");
        let meaning = meanings
            .remove(path)
            .map_or_else(|| found.clone(), |noted| format!("{noted}: {found}"));
        meanings.insert(if path.is_empty() { "(the record)" } else { path }.into(), meaning);
    }
    let rows = meanings.into_iter().map(|(path, meaning)| [escape(path), escape(meaning)]);
    table("<<", [["Field", "Holds"].map(String::from)].into_iter().chain(rows))
}

fn classes(feature: &Feature) -> String {
    let shown = feature.labelled_classes().take(CLASSES_SHOWN);
    let shown = Vec::from_iter(shown.map(|(label, name)| format!("{label} {name}"))).join(", ");
    match feature.classes.len().saturating_sub(CLASSES_SHOWN) {
        0 => format!("classes: {shown}"),
        more => format!("classes: {shown}, and {} more (see --json)", number(more as u64)),
    }
}

fn shards(shards: &[Shard], parity: Option<&Protection>) -> String {
    let covers = parity.map(Protection::covers);
    let title = if parity.is_some() { "Parity covers" } else { "" };
    let header = ["Shard", "Records", "Stored", "Ratio", title].map(String::from);
    let rows = shards.iter().map(|shard| {
        let ratio = ratio(shard.record_bytes, shard.bytes);
        let cover = covers.as_ref().map_or("", |covers| covers(&shard.name)).into();
        [escape(&shard.name), number(shard.records), size(shard.bytes), ratio, cover]
    });
    table("<>>><", [header].into_iter().chain(rows))
}

fn chunks(shard: &str, chunks: &[Chunk]) -> String {
    let header = ["Offset", "First", "Records", "Stored", "Ratio", "Layout", "Codec"];
    let rows = chunks.iter().map(|chunk| {
        [
            chunk.offset.to_string(),
            chunk.first_record.to_string(),
            number(chunk.records),
            size(chunk.bytes),
            ratio(chunk.record_bytes, chunk.bytes),
            chunk.layout.into(),
            format!("{}{}", chunk.codec, if chunk.dictionary { " with dictionary" } else { "" }),
        ]
    });
    let table = table(">>>>><<", [header.map(String::from)].into_iter().chain(rows));
    format!("Chunks of {}\n{table}", escape(shard))
}

fn histogram(buckets: &[Bucket]) -> String {
    let most = buckets.iter().map(|bucket| bucket.records).max().unwrap_or(1);
    let header = ["From bytes", "To", "Records", ""].map(String::from);
    let rows = buckets.iter().map(|bucket| {
        let bar = "#".repeat((bucket.records * BAR_WIDTH).div_ceil(most) as usize);
        [number(bucket.min), number(bucket.max), number(bucket.records), bar]
    });
    table(">>><", [header].into_iter().chain(rows))
}

fn preview(record: &Preview) -> String {
    let size = text::count(record.bytes as u64, "byte");
    let more = if record.is_cut { "..." } else { "" };
    format!("Record {} ({size})\n{}{more}\n", record.number, record.preview)
}

fn ratio(decoded: u64, stored: u64) -> String {
    format!("{:.2}", decoded as f64 / stored.max(1) as f64)
}

/// Lays out rows in columns. `alignments` has `<` or `>` for each column.
fn table<const N: usize>(alignments: &str, rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).zip(alignments.chars()).map(|((cell, width), side)| {
            // The padding of `format!` is not used, since it panics on a width above 65,535.
            let padding = " ".repeat(width - cell.chars().count());
            if side == '<' { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
