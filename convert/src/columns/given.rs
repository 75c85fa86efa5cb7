//! Gives fields the types that `--type` names. A value that this would change is an error.

use std::collections::{BTreeMap, BTreeSet};

use recshard::fields::{self, ListBuilder, Map, MapBuilder, Value};
use recshard::internal::cast::{self, Take};
use recshard::internal::json;
use recshard::{ErrorKind, Result};

use crate::detect::by_name;
use crate::error::Error;
use crate::export;
use crate::layouts::{Input, Plan};
use crate::options::Options;
use crate::options::values::ColumnType;

#[derive(Default)]
pub struct GivenTypes<'a> {
    rules: Vec<Rule<'a>>,
    /// The fields that a `--type` without a name leaves alone: those that have a type of their own, and
    /// those that the layout adds.
    exempt: BTreeSet<&'a str>,
    has_records: bool,
    builder: MapBuilder,
    record: Vec<u8>,
}

struct Rule<'a> {
    /// The names that lead to the field, with dots between them. `None` stands for all other fields.
    path: Option<&'a str>,
    kind: ColumnType,
    /// Whether `text` is for the items of a list, and not for the list as a whole.
    keeps_lists: bool,
    is_found: bool,
}

impl<'a> GivenTypes<'a> {
    pub fn new(plan: &'a Plan, options: &'a Options) -> Self {
        if options.types.is_empty() {
            return Self::default();
        }
        // Of several types for one column, the last wins.
        let mut types =
            BTreeMap::from_iter(options.types.iter().map(|(path, kind)| (path.as_deref(), *kind)));
        let added = plan.parts().flat_map(|part| &part.columns).map(|(name, _)| name.as_str());
        let mut exempt = BTreeSet::from_iter(added);
        if plan.inputs.iter().all(|input| is_text_table(input, options)) {
            types.retain(|path, _| path.is_some_and(|path| exempt.contains(path)));
        } else if plan.inputs.iter().any(|input| matches!(input, Input::Files(..))) {
            exempt.extend(["path", "split"]);
            exempt.extend(["class", "label"].into_iter().filter(|_| options.labels));
        }
        exempt.extend(types.keys().flatten().copied().chain(["__key__"]));
        let keeps_lists = options.parse_example;
        let rule = |(path, kind)| Rule { path, kind, keeps_lists, is_found: false };
        Self { rules: types.into_iter().map(rule).collect(), exempt, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.rules.is_empty()
    }

    pub fn apply<'r>(&'r mut self, record: &'r [u8]) -> Result<&'r [u8]> {
        self.has_records = true;
        for (place, rule) in self.rules.iter_mut().enumerate() {
            let (map, out) =
                (fields::parse(if place == 0 { record } else { &self.record })?, &mut self.builder);
            out.clear();
            match rule.path {
                Some(path) => rule.members(map, path, out)?,
                None => {
                    map.iter().try_for_each(|(name, value)| match self.exempt.contains(name) {
                        true => out.insert(name, value),
                        false => rule
                            .cast(value, &mut |value| out.insert(name, value))
                            .map_err(within(name)),
                    })?
                }
            }
            self.record.clear();
            self.record.extend_from_slice(out.finish()?.as_record());
        }
        Ok(if self.rules.is_empty() { record } else { &self.record })
    }

    /// Fails if there were records, and none of them had one of the names.
    pub fn check(&self) -> crate::Result<()> {
        match self.rules.iter().filter(|rule| !rule.is_found).find_map(|rule| rule.path) {
            Some(path) if self.has_records => Err(Error::usage(format!(
                "--type: no record has the field {path:?}; check its spelling"
            ))),
            _ => Ok(()),
        }
    }
}

/// Text tables give their own columns the types, from the cells as they are written.
fn is_text_table(input: &Input, options: &Options) -> bool {
    let part = input.part().filter(|part| part.decoder.is_none());
    let by_name = || Some(by_name(part?.file.path())?.name);
    matches!(options.format.as_deref().or_else(by_name), Some("csv" | "tsv" | "whitespace"))
}

fn within(name: &str) -> impl Fn(recshard::Error) -> recshard::Error {
    move |error| recshard::Error::new(error.kind(), format!("{name}: {error}"))
}

/// What `path` has after `name`. A name may have dots of its own, as `meta.json` does.
fn below<'a>(path: &'a str, name: &str) -> Option<Option<&'a str>> {
    match path.strip_prefix(name)? {
        "" => Some(None),
        rest => rest.strip_prefix('.').map(Some),
    }
}

fn each_item(
    list: fields::List,
    take: Take,
    mut change: impl FnMut(Value, Take) -> Result<()>,
) -> Result<()> {
    let mut out = ListBuilder::new();
    list.iter().try_for_each(|item| change(item, &mut |item| out.push(item)))?;
    take(Value::List(out.finish()))
}

impl Rule<'_> {
    fn members(&mut self, map: Map, path: &str, out: &mut MapBuilder) -> Result<()> {
        map.iter().try_for_each(|(name, value)| match below(path, name) {
            Some(rest) => {
                self.follow(value, rest, &mut |value| out.insert(name, value)).map_err(within(name))
            }
            None => out.insert(name, value),
        })
    }

    /// Casts what `path` leads to in `value`. It leads through lists, with or without the name `item`.
    fn follow(&mut self, value: Value, path: Option<&str>, take: Take) -> Result<()> {
        match (value, path) {
            (_, None) => {
                self.is_found = true;
                self.cast(value, take)
            }
            (Value::Map(map), Some(path)) => {
                let mut out = MapBuilder::new();
                self.members(map, path, &mut out)?;
                take(Value::Map(out.finish()?))
            }
            (Value::List(list), Some(path)) => {
                let rest = below(path, "item").unwrap_or(Some(path));
                each_item(list, take, |item, take| self.follow(item, rest, take))
            }
            _ => take(value),
        }
    }

    fn cast(&self, value: Value, take: Take) -> Result<()> {
        use ColumnType::{Bool, Float, Int, Text};
        match (value, self.kind) {
            (Value::Null, _) | (Value::Text(_), Text) => take(value),
            (Value::Bytes(_), _) if self.path.is_none() => take(value),
            (Value::Bytes(bytes), _) => match str::from_utf8(bytes) {
                Ok(text) => self.cast(Value::Text(text), take),
                Err(_) => Err(self.refuse(value)),
            },
            (Value::List(list), kind) if kind != Text || self.keeps_lists => {
                each_item(list, take, |item, take| self.cast(item, take))
            }
            (_, Text) => {
                let text = to_json(value);
                // A time is a string in JSON, and needs no quotes here.
                take(Value::Text(&json::Tokens::unquote(text.as_bytes()).unwrap_or((&text).into())))
            }
            (Value::Array(array), kind) => match cast::to_scalar(array) {
                Some(scalar) => self.cast(scalar, take),
                None => {
                    let dtype = match kind {
                        Int => "i8",
                        Float => "f8",
                        _ => "b1",
                    };
                    cast::to_array(value, dtype, &[], |array| take(Value::Array(array)))
                }
            },
            (Value::Text(text), kind) => match (text.trim_ascii(), kind) {
                ("", _) => take(Value::Null),
                (word, Bool) => match word.to_ascii_lowercase().as_str() {
                    "true" | "yes" | "1" => take(Value::Bool(true)),
                    "false" | "no" | "0" => take(Value::Bool(false)),
                    _ => Err(self.refuse(value)),
                },
                (word, _) => self.cast(json::number(word).map_err(|_| self.refuse(value))?, take),
            },
            (Value::Bool(truth), _) => self.cast(Value::Int(truth.into()), take),
            (Value::Int(_), Int) | (Value::Float(_), Float) => take(value),
            (Value::Int(int), Float) => take(Value::Float(cast::to_float(int)?)),
            (Value::Int(int @ (0 | 1)), Bool) => take(Value::Bool(int == 1)),
            (Value::Float(float), _) if float.fract() == 0.0 && float.abs() < 2f64.powi(64) => {
                self.cast(Value::Int(float as i128), take)
            }
            _ => Err(self.refuse(value)),
        }
    }

    fn refuse(&self, value: Value) -> recshard::Error {
        let problem = format!("{:.60} is not of the type {}", to_json(value), self.kind);
        recshard::Error::new(ErrorKind::InvalidRecord, problem)
    }
}

fn to_json(value: Value) -> String {
    let mut text = Vec::new();
    export::json::write(value, &mut text).expect("JSON has a form for every value");
    String::from_utf8(text).expect("JSON is UTF-8")
}
