//! Makes columns of the `key=value` folders that Hive, Spark and Arrow put above a table's parts.

use std::collections::HashMap;
use std::path::Path;

use percent_encoding::percent_decode_str;

use super::plan::{Constant, Input, Plan};
use crate::options::Options;
use crate::options::values::ColumnType;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// The keys and values among these names of folders.
pub fn parse(folders: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<(String, Option<String>)> {
    let unescape = |text: &str| match percent_decode_str(text).decode_utf8() {
        Ok(plain) => plain.into_owned(),
        Err(_) => text.into(),
    };
    let mut partitions = Vec::new();
    for folder in folders {
        if let Some((key, value)) = folder.as_ref().split_once('=').filter(|(k, _)| !k.is_empty()) {
            partitions.push((unescape(key), (value != NULL).then(|| unescape(value))));
        }
    }
    partitions
}

/// Adds the partitions that lie above the trees' roots. Those count if they tell the trees apart, as
/// in `year=2023 year=2024`, or if a glob starts in the middle of a table's partitions.
pub fn add_outer(plan: &mut Plan) {
    let mut roots = plan.inputs.iter().filter_map(Input::origin).map(|origin| &origin.tree.root);
    let Some(first) = roots.next() else { return };
    let shared = |root: &Path| first.iter().zip(root).take_while(|(a, b)| a == b).count();
    let base = roots.map(|root| shared(root)).min().unwrap_or(usize::MAX);
    for part in plan.parts_mut() {
        let tree = part.file.tree();
        if !tree.root.as_os_str().as_encoded_bytes().contains(&b'=') {
            continue;
        }
        let names = Vec::from_iter(tree.root.iter().map(|name| name.to_string_lossy()));
        let mut start = base.min(names.len());
        if !parse(&names[start..]).is_empty() || (!tree.is_whole() && !part.partitions.is_empty()) {
            start =
                names[..start].iter().rposition(|name| !name.contains('=')).map_or(0, |at| at + 1);
        }
        part.partitions.splice(..0, parse(&names[start..]));
    }
}

/// The type of a column. Each takes in the values of those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Int,
    Float,
    Text,
}

fn kind_of(value: &str) -> Kind {
    if value.parse::<i64>().is_ok() && !value.starts_with('+') {
        Kind::Int
    } else if is_float(value) {
        Kind::Float
    } else {
        Kind::Text
    }
}

/// Whether some program would print a float so. A version such as `1.10` and a code such as `12e3`
/// are text.
fn is_float(value: &str) -> bool {
    let (digits, exponent) =
        value.split_once(['e', 'E']).map_or((value, None), |(d, e)| (d, Some(e)));
    let (whole, fraction) = digits.split_once('.').map_or((digits, None), |(w, f)| (w, Some(f)));
    let whole = whole.strip_prefix('-').unwrap_or(whole);
    let is_shortest = whole.parse::<u64>().is_ok_and(|number| number.to_string() == whole)
        && fraction.is_none_or(|fraction| {
            fraction == "0" || !fraction.is_empty() && !fraction.ends_with('0')
        });
    let has_mark = fraction.is_some() || exponent.is_some_and(|e| e.starts_with(['+', '-']));
    let is_exact = whole.len() + fraction.map_or(0, |f| f.trim_start_matches('0').len()) <= 18;
    is_shortest && has_mark && is_exact && value.parse::<f64>().is_ok_and(f64::is_finite)
}

/// Turns the partitions of all the parts into columns, each of one type.
pub fn add_columns(plan: &mut Plan, options: &Options) {
    let (mut keys, mut kinds) = (Vec::new(), HashMap::new());
    for part in plan.parts() {
        for (key, value) in &part.partitions {
            if !kinds.contains_key(key) {
                keys.push(key.clone());
            }
            let asks_for_text = options.types.iter().any(|(name, kind)| {
                *kind == ColumnType::Text && name.as_ref().is_none_or(|name| name == key)
            });
            let own = if asks_for_text {
                Kind::Text
            } else {
                value.as_deref().map_or(Kind::Int, kind_of)
            };
            let kind = kinds.entry(key.clone()).or_insert(own);
            *kind = own.max(*kind);
        }
    }
    let mut warning = None;
    for part in plan.parts_mut() {
        let (partitions, mut columns) = (std::mem::take(&mut part.partitions), Vec::new());
        for key in &keys {
            let text = partitions.iter().rfind(|(own, _)| own == key).and_then(|(_, v)| v.as_ref());
            let value = match (text, kinds[key]) {
                (None, _) => Constant::Null,
                (Some(text), Kind::Int) => text.parse().map_or(Constant::Null, Constant::Int),
                (Some(text), Kind::Float) => text.parse().map_or(Constant::Null, Constant::float),
                (Some(text), Kind::Text) => Constant::Text(text.clone()),
            };
            if let (Some(text), Constant::Int(int)) = (text, &value)
                && *text != int.to_string()
            {
                warning.get_or_insert_with(|| {
                    format!("{key}={text} became the number {int}; to keep its zeros, give --type {key}=text")
                });
            }
            if !part.columns.iter().any(|(name, _)| name == key) {
                columns.push((key.clone(), value));
            }
        }
        part.columns.splice(..0, columns);
    }
    plan.warnings.extend(warning);
}
