//! What the files of a tree mean. A layout claims a tree and says which files hold the rows, in what
//! order and with what constant columns. It believes the input's own metadata before any name, and
//! where it is in doubt it stops and names a flag.
//!
//! To add a layout, write a function that gives a [`Claim`] for the trees that are its own, and add
//! it to [`DESCRIBED`].

mod archives;
mod card;
mod classes;
mod commits;
mod delta;
mod delta_deletions;
pub mod delta_log;
mod delta_rows;
mod delta_schema;
mod foreign;
mod indexed;
mod leftovers;
mod litdata;
mod mds;
mod media;
mod megatron;
mod numbered;
mod partitions;
mod parts;
mod plan;
mod saved;
mod selection;
mod splits;

use std::sync::Arc;

pub use self::archives::holds_tree;
pub use self::media::Files;
use self::plan::Claim;
pub use self::plan::{Constant, Input, Origin, Part, Plan};
use self::selection::Selection;
use crate::error::{Error, Result};
use crate::formats::dataset;
use crate::options::Options;
use crate::tree::{Argument, Kind, Tree};

/// It gives `None` for a tree that is not its own.
type Layout = fn(&mut Selection) -> Result<Option<Claim>>;

/// The layouts whose trees describe themselves. The first to claim a tree has it.
const DESCRIBED: &[Layout] =
    &[mds::claim, litdata::claim, megatron::claim, foreign::refuse, delta::claim, saved::claim];

/// Works out what to read for these arguments, without reading a row.
pub fn plan(arguments: Vec<Argument>, options: &Options) -> Result<Plan> {
    let mut plan = Plan::default();
    for argument in arguments {
        match argument {
            Argument::Folder(root) => {
                add_tree(&mut plan, Tree::of_folder(&root, &options.cancel)?, options)?
            }
            Argument::Files(tree) => add_tree(&mut plan, tree, options)?,
            Argument::Dataset(paths) => {
                let size = dataset::stored_size(&dataset::open(&paths, &options.cancel)?);
                plan.inputs.push(Input::Dataset { paths, size });
            }
        }
    }
    finish(plan, false, options)
}

/// The plan of an archive that was met while reading. Others may be read beside it if `has_others`.
pub fn plan_archive(tree: Tree, has_others: bool, options: &Options) -> Result<Plan> {
    let mut plan = Plan::default();
    add_tree(&mut plan, tree, options)?;
    finish(plan, has_others, options)
}

/// Settles what depends on all the inputs together.
fn finish(mut plan: Plan, has_others: bool, options: &Options) -> Result<Plan> {
    partitions::add_outer(&mut plan);
    let has_unopened = archives::expand(&mut plan, options, add_tree)?;
    if !options.unmarked {
        partitions::add_columns(&mut plan, options);
        splits::add_column(&mut plan, has_others || has_unopened);
    }
    Ok(plan)
}

fn add_tree(plan: &mut Plan, tree: Tree, options: &Options) -> Result<()> {
    let tree = Arc::new(tree);
    if options.format.is_some() && (options.blobs || options.labels) {
        return Err(Error::usage(format!(
            "{}: --from reads the records inside a folder's files, but --blobs and --labels make \
             a record of each file; give one or the other",
            tree.name()
        )));
    }
    let mut selection = Selection::new(&tree, options)?;
    let claim = match tree.kind {
        Kind::Stream => Claim::of_files("a stream", selection.take_files()),
        _ if (options.blobs || options.labels) && selection.is_only_archives()? => {
            parts::take_all(&mut selection, None)?
        }
        _ => claim(&mut selection)?,
    };
    plan.add(claim, selection);
    Ok(())
}

fn claim(selection: &mut Selection) -> Result<Claim> {
    if selection.options.blobs {
        leftovers::leave_out_hidden(selection);
        return media::claim(selection, None);
    }
    for layout in DESCRIBED {
        if let Some(claim) = layout(selection)? {
            return Ok(claim);
        }
    }
    commits::leave_out_uncommitted(selection)?;
    leftovers::leave_out(selection);
    let card = card::read(selection)?;
    if !selection.options.labels
        && let Some(claim) = parts::claim(selection, card.as_ref())?
    {
        return Ok(claim);
    }
    media::claim(selection, card.as_ref())
}
