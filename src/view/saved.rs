//! Saves how a view was made as data, and makes the view again from that.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Dataset;
use super::description::{Description, ListedStep, Recipe, Step};
use super::kind::Summary;
use super::pack::pack;
use super::pack_options::{PackArguments, PackedField};
use crate::dataset::read::open::OpenOptions;
use crate::dataset::view_folder::ViewFolder;
use crate::error::{Error, ErrorKind, Result};
use crate::format::saved_view::{
    Indices, Operation, Part, SavedPack, SavedPackField, SavedSource, SavedStep, SavedView,
    SourcePlace, invalid,
};
use crate::shard::write::options::{IfExists, WriteOptions};
use crate::storage::location::Location;
use crate::support::slice::Slice;

/// One step of how a saved view was made, in words. See [`OpenOptions::view_steps`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ViewStep {
    /// Such as `source`, `select`, `drop` or `zip`.
    pub kind: &'static str,
    /// What it is made of, as in `#0[5:9]` for some of the first step's records.
    pub of: Vec<String>,
    /// Its arguments, and the call that has led to it.
    pub detail: String,
    /// For a source, its folder or else its shards, from any working folder.
    #[serde(skip)]
    pub paths: Vec<PathBuf>,
}

impl Dataset {
    /// The stored dataset of each step of `description` that is one, by the step's place. A step that
    /// only leads to its dataset as that was before an append has none.
    fn stored_steps(description: &Description) -> Result<HashMap<usize, Self>> {
        let (mut stored, options) = (HashMap::<usize, Self>::new(), OpenOptions::new());
        for (at, ListedStep { step, parents, .. }) in description.steps.iter().enumerate() {
            match step {
                Step::Open(arguments) => drop(stored.insert(at, options.revive(step, arguments)?)),
                &Step::BeforeAppend(shards) => {
                    drop(stored.insert(at, stored[&parents[0].0].before_append(shards)?))
                }
                _ => {}
            }
        }
        let views =
            description.steps.iter().filter(|listed| !matches!(listed.step, Step::BeforeAppend(_)));
        let used = views
            .flat_map(|listed| &listed.parents)
            .map(|&(place, _)| place)
            .chain([description.steps.len() - 1]);
        Ok(used.filter_map(|place| stored.remove_entry(&place)).collect())
    }

    pub(super) fn list_sources(&self) -> Result<Vec<Self>> {
        let mut sources = Vec::from_iter(Self::stored_steps(&self.description()?)?);
        sources.sort_by_key(|&(place, _)| place);
        Ok(sources.into_iter().map(|(_, source)| source).collect())
    }

    pub(super) fn save_view(&self, path: &Path, options: &WriteOptions) -> Result<()> {
        if options.if_exists == IfExists::Append {
            return Err(
                Error::argument("a saved view cannot be appended to").with_remedy("save a concat")
            );
        }
        self.require_known_end()?;
        let (folder, overwrites) =
            (options.locate(path)?, options.if_exists == IfExists::Overwrite);
        let description = self.description()?;
        let stored = Self::stored_steps(&description)?;
        ViewFolder::prepare(&folder, overwrites)?;

        let (mut steps, mut lists) = (Vec::new(), Vec::new());
        // The place that each step of the description has among the saved ones.
        let mut places = HashMap::new();
        for (at, ListedStep { step, parents, note }) in description.steps.iter().enumerate() {
            let (make, of) = match (stored.get(&at), operation(step, &mut lists)) {
                (Some(source), _) => (Operation::Source(source.as_source(&folder)?), Vec::new()),
                (_, Some(make)) => (
                    make,
                    parents.iter().map(|(place, slice)| slice.of_step(places[place])).collect(),
                ),
                _ => continue,
            };
            places.insert(at, steps.len());
            steps.push(SavedStep { make, of, note: note.clone() });
        }
        let result = description.slice.of_step(steps.len() - 1);
        let view = SavedView::new(steps, result, self.identity(), &lists)
            .map_err(|error| error.in_file(&folder))?;
        options.cancel.check()?;
        ViewFolder { folder, view }.publish(&lists, overwrites)
    }

    /// How a view in `folder` names this stored dataset.
    fn as_source(&self, folder: &Location) -> Result<SavedSource> {
        let catalog = &self.summary().first_dataset.catalog;
        let place = match &catalog.folder {
            Some(own) => SourcePlace::Folder(folder.path_to(own)?),
            None => SourcePlace::Files(
                catalog.files.iter().map(|file| folder.path_to(file)).collect::<Result<_>>()?,
            ),
        };
        let shards = match self.description()?.steps.pop() {
            Some(ListedStep { step: Step::BeforeAppend(shards), .. }) => shards,
            _ => self.shards().len(),
        };
        Ok(SavedSource { place, shards, records: self.len(), identity: self.identity() })
    }
}

impl Slice {
    fn of_step(self, step: usize) -> Part {
        Part { step, first: self.at(0), stride: self.step, records: self.len }
    }
}

/// `None` for a stored dataset.
fn operation(step: &Step, lists: &mut Vec<u8>) -> Option<Operation> {
    Some(match step {
        Step::Open(_) | Step::Given(_) | Step::BeforeAppend(_) => return None,
        Step::Select(all) => {
            Operation::Select(Indices::store(all.iter().copied(), all.len() as u64, lists))
        }
        Step::Drop(set) => Operation::Drop(Indices::store(set.iter(), set.len(), lists)),
        Step::Blank(set, fields) => Operation::Blank {
            indices: Indices::store(set.iter(), set.len(), lists),
            fields: fields.clone(),
        },
        Step::SelectColumns(names) => Operation::SelectColumns(names.clone()),
        Step::Concat => Operation::Concat {},
        Step::Zip => Operation::Zip {},
        Step::Pack { .. } | Step::PackFields(_) => {
            let PackArguments { fields, length, segments, positions, whole } =
                step.pack_arguments()?;
            let field = |PackedField { name, separator, pad, first }| SavedPackField {
                name,
                separator,
                pad,
                first,
            };
            let (fields, whole) =
                (fields.into_iter().map(field).collect(), whole.map(|rule| rule.name().into()));
            Operation::Pack(SavedPack { fields, length, segments, positions, whole })
        }
    })
}

fn pack_arguments(saved: &SavedPack) -> Result<PackArguments> {
    let SavedPack { fields, length, segments, positions, whole } = saved.clone();
    if fields.is_empty() || length == 0 {
        return Err(invalid("has a pack of nothing"));
    }
    let field = |SavedPackField { name, separator, pad, first }| PackedField {
        name,
        separator,
        pad,
        first,
    };
    let (fields, whole) =
        (fields.into_iter().map(field).collect(), whole.as_deref().map(str::parse).transpose()?);
    Ok(PackArguments { fields, length, segments, positions, whole })
}

impl OpenOptions {
    pub(super) fn open_view(&self, saved: &ViewFolder) -> Result<Dataset> {
        let (view, lists) = (&saved.view, saved.lists()?);
        let (mut made, mut unread) = (HashMap::new(), lists.len());
        // A view is freed after the last step that needs it.
        let uses = view
            .steps
            .iter()
            .enumerate()
            .flat_map(|(at, step)| step.of.iter().map(move |part| (part.step, at)));
        let last_uses: HashMap<_, _> = uses.chain([(view.result.step, usize::MAX)]).collect();
        let mut make = || {
            for (at, SavedStep { make, of, note }) in view.steps.iter().enumerate() {
                self.cancel.check()?;
                let parents =
                    of.iter().map(|part| take(&made, part)).collect::<Result<Vec<_>>>()?;
                let mut load = |indices: &Indices| indices.load(&lists, &mut unread);
                let dataset = match (make, &parents[..]) {
                    (Operation::Source(source), []) => self.open_source_of(saved, source)?,
                    (Operation::Select(indices), [parent]) => parent.select(load(indices)?)?,
                    (Operation::Drop(indices), [parent]) => parent.drop(load(indices)?)?,
                    (Operation::Blank { indices, fields }, [parent]) => {
                        parent.with_blanks(parent.index_set(load(indices)?)?, fields)?
                    }
                    (Operation::SelectColumns(names), [parent]) => parent.select_columns(names)?,
                    (Operation::Concat {}, [_, ..]) => Dataset::concat(parents)?,
                    (Operation::Zip {}, [_, ..]) => Dataset::zip(parents)?,
                    (Operation::Pack(arguments), [parent]) => {
                        pack(parent, pack_arguments(arguments)?, &self.cancel)?
                    }
                    _ => return Err(invalid("has a step with the wrong number of parts")),
                };
                of.iter()
                    .filter(|part| last_uses[&part.step] == at)
                    .for_each(|part| drop(made.remove(&part.step)));
                made.insert(at, note.iter().cloned().fold(dataset, Dataset::with_note));
            }
            let dataset = take(&std::mem::take(&mut made), &view.result)?;
            if dataset.identity() != view.identity {
                return Err(Error::new(
                    ErrorKind::Corrupt,
                    "the view's steps give other records than were saved",
                ));
            }
            Ok(dataset.with_name(saved.folder.to_string()))
        };
        make().map_err(|error| error.in_file(&saved.folder))
    }

    fn open_source_of(&self, saved: &ViewFolder, source: &SavedSource) -> Result<Dataset> {
        let stored = saved.open_source(source, self)?;
        let (has_grown, mut summary) =
            (stored.shards().len() > source.shards, Summary::of_stored(stored));
        let paths = saved.locate(source, self)?.iter().map(Location::absolute).collect();
        summary.recipe = Some(Recipe::opened(self, paths, &summary)?);
        let dataset = Dataset::from_stored(summary);
        if has_grown { dataset.before_append(source.shards) } else { Ok(dataset) }
    }

    /// How the saved view at `path` was made, or `None` if there is no such view. The last step is the
    /// view itself. No source is opened, so this works even if one has changed.
    pub fn view_steps(&self, path: impl AsRef<Path>) -> Result<Option<Vec<ViewStep>>> {
        let Some(saved) = ViewFolder::find(&self.locate(path)?)? else { return Ok(None) };
        let (view, mut steps) = (&saved.view, Vec::new());
        let name = |part: &Part| match (part.first, part.stride) {
            (0, 1) => format!("#{}[:{}]", part.step, part.records),
            (first, 1) => format!("#{}[{first}:{}]", part.step, first.saturating_add(part.records)),
            (first, stride) => format!("#{}[{first}::{stride}][:{}]", part.step, part.records),
        };
        for SavedStep { make, of, note } in &view.steps {
            let (mut paths, records) =
                (Vec::new(), |indices: &Indices| format!("{} of the records", indices.len()));
            let (kind, detail) = match make {
                Operation::Source(source) => {
                    paths.extend(saved.locate(source, self)?.iter().map(Location::absolute));
                    match &source.place {
                        SourcePlace::Folder(path) => ("source", path.clone()),
                        SourcePlace::Files(paths) => ("source", paths.join(", ")),
                    }
                }
                Operation::Select(indices) => ("select", records(indices)),
                Operation::Drop(indices) => ("drop", records(indices)),
                Operation::Blank { indices, .. } => ("blank", records(indices)),
                Operation::SelectColumns(names) => ("select_columns", names.join(", ")),
                Operation::Concat {} => ("concat", String::new()),
                Operation::Zip {} => ("zip", String::new()),
                Operation::Pack(SavedPack { fields, length, whole, .. }) => {
                    let names = Vec::from_iter(fields.iter().map(|field| &*field.name)).join(", ");
                    (
                        "pack",
                        format!(
                            "{names} into {length}{}",
                            if whole.is_some() { ", whole" } else { "" }
                        ),
                    )
                }
            };
            let detail =
                note.iter().fold(detail, |detail, note| format!("{detail} ({note})").trim().into());
            steps.push(ViewStep { kind, of: of.iter().map(name).collect(), detail, paths });
        }
        steps.push(ViewStep {
            kind: "result",
            of: vec![name(&view.result)],
            detail: String::new(),
            paths: Vec::new(),
        });
        Ok(Some(steps))
    }
}

fn take(made: &HashMap<usize, Dataset>, part: &Part) -> Result<Dataset> {
    let slice = Slice::unchecked(part.first, part.stride, part.records);
    let taken =
        made.get(&part.step).and_then(|whole| Some(whole.narrow(slice.within(whole.len())?)));
    taken.ok_or_else(|| invalid("takes records that a step does not have"))
}
