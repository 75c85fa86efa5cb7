//! The HTML that a notebook shows for a dataset. It has no script, and its pictures are inside it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use html_escape::encode_text;
use recshard::internal::Features;
use recshard::{Dataset, ErrorKind, Result};
use recshard_convert::internal::{count, escape, number};
use recshard_media::MediaType;

use crate::cell::{Cell, Limits, describe};
use crate::opened::page_size;
use crate::picture::thumbnail;
use crate::record::{Record, read_each};

const ROWS: u64 = 5;
const COLUMNS: usize = 20;
const ITEMS: usize = 8;
const CHARACTERS: usize = 200;
const THUMBNAIL_SIDE: u32 = 96;
const CELL_STYLE: &str =
    "text-align:left;vertical-align:top;max-width:28em;overflow-wrap:break-word";

/// A summary of `dataset` and a table of its first records, with thumbnails. It reads only those.
pub fn notebook_html(dataset: &Dataset) -> Result<String> {
    let features = match dataset.metadata() {
        // The rows say what is damaged.
        Err(error) if error.kind() == ErrorKind::Corrupt => Features::default(),
        notes => Features::of_notes(&notes?),
    };
    let indices = Vec::from_iter(0..dataset.len().min(page_size(dataset)).min(ROWS));
    let (mut names, mut rows, mut field_count) = (Vec::<String>::new(), Vec::new(), 0);
    read_each(dataset, &indices, |_, record| {
        rows.push(record.map(|record| {
            let (cells, count) = describe(&record, &features, Limits::ROW);
            field_count = count.max(field_count);
            let cells = cells.into_iter().take(COLUMNS);
            Vec::from_iter(cells.map(|(name, cell)| (name, to_html(&cell, &record))))
        }));
    })?;
    for (name, _) in rows.iter().flatten().flatten() {
        if !names.contains(name) {
            names.push(name.clone());
        }
    }

    let heading = |name: &String| {
        let field = dataset.fields().and_then(|all| all.iter().find(|field| field.name == *name));
        let kind = field.map(|field| faint(&field.to_string())).unwrap_or_default();
        format!("<th style=\"{CELL_STYLE}\">{}<br>{kind}</th>", text(name))
    };
    let mut table = format!("<tr><th></th>{}</tr>", String::from_iter(names.iter().map(heading)));
    for (index, row) in rows.iter().enumerate() {
        let cells = match row {
            Ok(cells) => String::from_iter(names.iter().map(|name| {
                let cell = cells.iter().find(|(own, _)| own == name).map_or("", |(_, html)| html);
                format!("<td style=\"{CELL_STYLE}\">{cell}</td>")
            })),
            Err(error) => format!(
                "<td colspan=\"{}\" style=\"{CELL_STYLE};color:#d33\">{}</td>",
                names.len().max(1),
                encode_text(&escape(error.to_string()))
            ),
        };
        table += &format!("<tr><th>{index}</th>{cells}</tr>");
    }
    let mut facts = vec![count(dataset.len(), "record"), dataset.encoding().to_string()];
    if !dataset.is_view() {
        facts.push(count(dataset.shards().len() as u64, "shard"));
        facts.push(count(dataset.shards().iter().map(|shard| shard.bytes).sum(), "byte"));
    }
    if field_count > names.len() {
        facts.push(format!("{} of {} fields shown", names.len(), number(field_count as u64)));
    }
    // These classes keep MathJax from typesetting text between dollar signs.
    Ok(format!(
        "<div class=\"tex2jax_ignore mathjax_ignore\"><p><b>{}</b> {}</p><table>{table}</table></div>",
        text(dataset.name()),
        faint(&facts.join(" · "))
    ))
}

fn text(text: &str) -> String {
    let shown = String::from_iter(text.chars().take(CHARACTERS));
    let more = if shown.len() < text.len() { "…" } else { "" };
    format!("{}{more}", encode_text(&escape(shown)))
}

fn faint(words: &str) -> String {
    format!("<span style=\"opacity:.6;font-weight:normal\">{}</span>", text(words))
}

fn to_html(cell: &Cell, record: &Record) -> String {
    let listed = |items: Vec<String>, length: usize| {
        format!("{}{}", items.join(", "), if items.len() < length { ", …" } else { "" })
    };
    match cell {
        Cell::Null => faint("null"),
        Cell::Scalar { text: label, class: Some(class), .. } => {
            format!("{} {}", text(class), faint(label))
        }
        Cell::Scalar { text: value, .. } | Cell::Text { text: value, .. } => text(value),
        Cell::Media { at, .. } | Cell::Array { at, is_picture: true, .. }
            if let Some(image) = image(record, at) =>
        {
            image
        }
        Cell::Media { media_type, bytes, .. } => {
            faint(&format!("{media_type}, {}", count(*bytes as u64, "byte")))
        }
        Cell::Bytes { head, bytes, .. } => {
            let hex = String::from_iter(head.iter().take(ITEMS).map(|byte| format!("{byte:02x} ")));
            format!("<code>{hex}</code>{}", faint(&count(*bytes as u64, "byte")))
        }
        Cell::Array { dtype, shape, length, items, .. } => {
            let items = listed(items.iter().take(ITEMS).map(|item| text(item)).collect(), *length);
            format!("[{items}] {}", faint(&format!("{dtype}{shape:?}")))
        }
        Cell::List { items, length } => {
            let items = items.iter().take(ITEMS).map(|item| to_html(item, record));
            format!("[{}]", listed(items.collect(), *length))
        }
        Cell::Map { entries, length } => {
            let entry = |(name, item): &(String, Cell)| {
                format!("{}: {}", faint(name), to_html(item, record))
            };
            format!("{{{}}}", listed(entries.iter().take(ITEMS).map(entry).collect(), *length))
        }
    }
}

/// A thumbnail of the value at `at`, if that can be decoded as a picture.
fn image(record: &Record, at: &[usize]) -> Option<String> {
    let file = thumbnail(record.value_at(at)?, THUMBNAIL_SIDE).ok()?;
    Some(format!(
        "<img alt=\"\" style=\"min-width:48px;image-rendering:pixelated\" src=\"data:{};base64,{}\">",
        MediaType::of(&file)?.name(),
        BASE64_STANDARD.encode(&file)
    ))
}
