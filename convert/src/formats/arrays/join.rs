//! Makes records of arrays. Those of one name follow each other, and those of different names
//! are joined row by row.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::rc::{Rc, Weak};

use recshard::Encoding;
use recshard::fields::MapBuilder;

use super::layout::Layout;
use super::rows::Rows;
use super::{idx, npy, npz};
use crate::error::{Error, Result};
use crate::formats::region::{Region, TempFiles};
use crate::formats::zip_member::Member;
use crate::input::{Group, Sink, Source};
use crate::options::Options;
use crate::row_error::RowError;
use crate::text;

/// With more columns than this, none keeps a file or a connection open for itself.
const MAX_STREAMS: usize = 16;

/// One stored array.
#[derive(Clone)]
struct Part {
    /// The index in the group of the input that holds the array.
    input_index: usize,
    member: Option<Member>,
    layout: Layout,
    /// Its name in an `.npz`, or its file's without the extensions.
    stem: String,
}

struct Column<'a> {
    /// The field's name. It is `None` for a lone array, which becomes the field `data` or, if it is
    /// structured, a field for each member.
    name: Option<String>,
    parts: VecDeque<Part>,
    open: Option<Rows<'a>>,
    /// Keeps the archive of `open` alive, so that other columns can share its temporary copy.
    archive: Option<Rc<Region>>,
}

/// Opens arrays. The members of an archive share one copy of it, if it needs one.
struct Opener<'a, 'b> {
    group: &'b Group<'a>,
    temp_files: TempFiles,
    archives: HashMap<usize, Weak<Region>>,
    may_stream: bool,
}

pub fn read(group: &Group, options: &Options, sink: &mut dyn Sink) -> Result<()> {
    let mut opener = Opener {
        group,
        temp_files: TempFiles::default(),
        archives: HashMap::new(),
        may_stream: true,
    };
    let mut parts = Vec::new();
    for input_index in group.indices() {
        let (mut source, name) = (group.open(input_index, false)?, group.name(input_index));
        let format = group.format(input_index);
        sink.detected(&source.describe(format, &[]));
        if format != npz::NAME {
            let layout = read_header(group, input_index, &mut source)?;
            parts.push(Part { input_index, member: None, layout, stem: stem(name).into() });
            continue;
        }
        let archive = opener.temp_files.region_of(&mut source)?;
        for member in npz::list(name, archive.clone())? {
            let layout = npy::read_header(&mut member.open(name, &archive)?)?;
            parts.push(Part {
                input_index,
                stem: member.name.clone(),
                member: Some(member),
                layout,
            });
        }
    }
    group.enter(0, sink);
    let mut columns = match &options.array_fields[..] {
        [] => default_columns(group, parts, sink),
        fields => chosen_columns(group, &parts, fields)?,
    };
    let rows = common_length(group, &columns)?;
    sink.begin(Encoding::Fields)?;
    if sink.offer_count(rows) {
        return Ok(());
    }
    opener.may_stream = columns.len() <= MAX_STREAMS;
    let mut record = MapBuilder::new();
    for _ in 0..rows {
        record.clear();
        for column in &mut columns {
            column.advance(&mut opener)?;
            let rows = column.open.as_mut().expect("every column has as many rows");
            let inserted = rows.with_next(&opener.temp_files, |layout, row| {
                layout.element.insert(column.name.as_deref(), &layout.row_shape, row, &mut record)
            })?;
            inserted.map_err(|error| error.at(rows.name()))?;
        }
        let fields = record.finish().map_err(|e| RowError::from(e).at(group.name(0)))?;
        sink.record(fields.as_record())?;
    }
    columns.iter_mut().try_for_each(|column| column.advance(&mut opener))
}

fn read_header(group: &Group, input_index: usize, source: &mut Source) -> Result<Layout> {
    let is_idx = group.format(input_index) == idx::NAME;
    if is_idx { idx::read_header(source) } else { npy::read_header(source) }
}

impl<'a> Opener<'a, '_> {
    /// Opens an array's rows, and also returns the archive that holds it, if one does.
    fn open(&mut self, part: &Part) -> Result<(Rows<'a>, Option<Rc<Region>>)> {
        let (group, input_index) = (self.group, part.input_index);
        let (mut source, archive) = match &part.member {
            Some(member) => {
                let archive = self.archive(input_index)?;
                (member.open(group.name(input_index), &archive)?, Some(archive))
            }
            None if self.may_stream => (group.open(input_index, true)?, None),
            None => {
                let region = self.temp_files.region_of(&mut group.open(input_index, true)?)?;
                (Source::new(group.name(input_index), region), None)
            }
        };
        let layout = read_header(group, input_index, &mut source)?;
        Ok((Rows::new(source.with_cancel(group.cancel), layout), archive))
    }

    fn archive(&mut self, input_index: usize) -> Result<Rc<Region>> {
        if let Some(archive) = self.archives.get(&input_index).and_then(Weak::upgrade) {
            return Ok(archive);
        }
        let archive =
            Rc::new(self.temp_files.region_of(&mut self.group.open(input_index, false)?)?);
        self.archives.insert(input_index, Rc::downgrade(&archive));
        Ok(archive)
    }
}

impl<'a> Column<'a> {
    /// Goes on to a part that has rows left, if there is one.
    fn advance(&mut self, opener: &mut Opener<'a, '_>) -> Result<()> {
        while self.open.as_ref().is_none_or(|rows| rows.remaining() == 0) {
            self.open.take().map_or(Ok(()), Rows::finish)?;
            let Some(part) = self.parts.pop_front() else { break };
            let (rows, archive) = opener.open(&part)?;
            if rows.layout.rows != part.layout.rows {
                return Err(Error::io(format!("{}: changed while it was read", rows.name())));
            }
            (self.open, self.archive) = (Some(rows), archive);
        }
        Ok(())
    }

    fn lengths(&self) -> Vec<u64> {
        self.parts.iter().map(|part| part.layout.rows).collect()
    }
}

fn stem(path: &str) -> &str {
    let name = Path::new(path).file_name().and_then(|name| name.to_str()).unwrap_or(path);
    name.split('.').next().unwrap_or(name)
}

/// Makes a column for each name, in the order in which the names first appear.
fn into_columns<'a>(named: Vec<(Option<String>, Part)>) -> Vec<Column<'a>> {
    let (mut columns, mut indices) = (Vec::new(), HashMap::new());
    for (name, part) in named {
        let index = *indices.entry(name.clone()).or_insert(columns.len());
        if index == columns.len() {
            columns.push(Column { name, parts: VecDeque::new(), open: None, archive: None });
        }
        columns[index].parts.push_back(part);
    }
    columns
}

fn default_columns<'a>(group: &Group, parts: Vec<Part>, sink: &mut dyn Sink) -> Vec<Column<'a>> {
    let all_pairs = |test: fn(&Part, &Part) -> bool| parts.windows(2).all(|p| test(&p[0], &p[1]));
    let are_alike = all_pairs(|a, b| {
        (&a.layout.element, &a.layout.row_shape) == (&b.layout.element, &b.layout.row_shape)
    });
    let are_numbered = all_pairs(|a, b| {
        a.stem.replace(char::is_numeric, "") == b.stem.replace(char::is_numeric, "")
    });
    let are_files = parts.iter().all(|part| part.member.is_none());
    if are_files && are_alike && !are_numbered && all_pairs(|a, b| a.layout.rows == b.layout.rows) {
        sink.warn("the arrays were put one after another; to join their rows, give --field NAME=FILE for each");
    }
    let mut named = Vec::new();
    for part in parts {
        let is_idx = group.format(part.input_index) == idx::NAME;
        let role = ["images", "labels"].into_iter().find(|role| is_idx && part.stem.contains(role));
        let is_lone = are_files && (are_alike || are_numbered);
        named.push((role.map(String::from).or((!is_lone).then(|| part.stem.clone())), part));
    }
    into_columns(named)
}

fn chosen_columns<'a>(
    group: &Group,
    parts: &[Part],
    fields: &[(String, String)],
) -> Result<Vec<Column<'a>>> {
    let (mut named, mut is_used) = (Vec::new(), vec![false; group.indices().len()]);
    for (name, wanted) in fields {
        let pattern = glob::Pattern::new(wanted).unwrap_or_default();
        let is_wanted = |part: &&Part| {
            let path = Path::new(group.name(part.input_index));
            let is_file = path.ends_with(wanted) || pattern.matches_path(path);
            part.stem == *wanted || (part.member.is_none() && is_file)
        };
        if !parts.iter().any(|part| is_wanted(&part)) {
            let known: Vec<_> = parts.iter().map(|part| part.stem.as_str()).collect();
            let (input, known) = (group.name(0), known.join(", "));
            return Err(Error::usage(format!(
                "{input}: --field names {wanted:?}, but the arrays are {known}"
            )));
        }
        for part in parts.iter().filter(is_wanted) {
            is_used[part.input_index] = true;
            named.push((Some(name.clone()), part.clone()));
        }
    }
    match is_used.iter().position(|&is_used| !is_used) {
        Some(input_index) => {
            Err(Error::usage(format!("{}: no --field names this input", group.name(input_index))))
        }
        None => Ok(into_columns(named)),
    }
}

fn common_length(group: &Group, columns: &[Column]) -> Result<u64> {
    let total = |column: &Column| column.lengths().into_iter().fold(0, u64::saturating_add);
    // Parts that pair up must do so in order, or rows would meet the wrong labels.
    let agree = |a: &Column, b: &Column| {
        total(a) == total(b) && (a.parts.len() != b.parts.len() || a.lengths() == b.lengths())
    };
    if columns.windows(2).all(|pair| agree(&pair[0], &pair[1])) {
        return Ok(columns.first().map_or(0, total));
    }
    let describe = |column: &Column| {
        let lengths: Vec<_> = column.lengths().into_iter().map(text::number).collect();
        format!("{} has {}", column.name.as_deref().unwrap_or("data"), lengths.join(" + "))
    };
    Err(Error::data(format!(
        "{}: the arrays differ in length ({}); choose those to join with --field NAME=ARRAY",
        group.name(0),
        columns.iter().map(describe).collect::<Vec<_>>().join(", "),
    )))
}
