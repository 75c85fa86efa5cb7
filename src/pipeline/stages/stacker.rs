//! The stage that stacks numeric fields into arrays.
//!
//! Each thread learns the types and shapes from the batches that it gets. The caller then checks
//! each batch against all those before it, so that the result does not depend on the threads.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::columns::Columns;
use super::stack::{Stack, StackLayout};
use super::tensor::Tensor;
use crate::error::Result;
use crate::format::fields::Field;
use crate::format::fields::cells::Cells;
use crate::format::fields::shape::Shape;
use crate::pipeline::stage::{RecordFailure, Samples, Stage};
use crate::support::buffer::{NoMemory, try_with_capacity};

pub(crate) struct StackStage {
    /// A stacker that has seen no batch.
    fresh: Stacker,
    names: Vec<String>,
}

/// Makes all the arrays of a batch. Each record's fields are found once, however many there are.
#[derive(Clone)]
pub(crate) struct Stacker {
    shape: Shape,
    stacks: Vec<Stack>,
}

/// The arrays of a batch, each with the layout that its thread had afterwards.
#[derive(Default)]
pub(crate) struct Stacked(pub(crate) Vec<(Tensor, Arc<StackLayout>)>);

/// A lack of memory is no record's fault, and is reported with the first.
impl From<NoMemory> for RecordFailure {
    fn from(error: NoMemory) -> Self {
        Self::from_error(0, error)
    }
}

impl StackStage {
    pub(crate) fn new(arrays: &[Columns], fields: Option<&[Field]>) -> Result<Self> {
        let known = fields.unwrap_or_default().iter().map(|field| (field.name.as_str(), field));
        let known = HashMap::from_iter(known);
        let stacks =
            arrays.iter().map(|columns| Stack::new(columns, &known)).collect::<Result<_>>()?;
        let names = Vec::from_iter(arrays.iter().flat_map(Columns::names).cloned());
        Ok(Self { fresh: Stacker { shape: Shape::new(&names), stacks }, names })
    }

    pub(crate) fn stacker(&self) -> Stacker {
        self.fresh.clone()
    }
}

impl Stage for StackStage {
    type Output = Stacked;
    type State = Option<Stacker>;

    fn batch_size(&self) -> Option<usize> {
        None
    }

    fn fields(&self) -> Option<&[String]> {
        Some(&self.names)
    }

    fn run(&self, samples: &Samples, stacker: &mut Self::State) -> Result<Stacked, RecordFailure> {
        let stacker = stacker.get_or_insert_with(|| {
            // The first record shows the layout, which the others then only confirm. If it is at
            // fault, it fails again below.
            let mut stacker = self.stacker();
            let _ = stacker.stack(samples.records().take(1));
            stacker
        });
        stacker.stack(samples.records())
    }

    fn cell_fields(&self, stacker: &Self::State) -> Option<&[String]> {
        stacker.as_ref()?.stacks.iter().all(Stack::is_settled).then_some(&self.names)
    }

    fn run_on_cells(
        &self,
        _: &Samples,
        columns: &mut [Cells],
        rows: Range<usize>,
        stacker: &Self::State,
    ) -> Option<Stacked> {
        let mut rest = &*columns;
        let fill = |stack: &Stack| {
            let tensor = stack.fill_from_cells(rest.split_off(..stack.width())?, rows.clone())?;
            Some((tensor, Arc::clone(&stack.layout)))
        };
        stacker.as_ref()?.stacks.iter().map(fill).collect::<Option<_>>().map(Stacked)
    }
}

impl Stacker {
    fn stack<'a>(
        &mut self,
        records: impl ExactSizeIterator<Item = &'a [u8]>,
    ) -> Result<Stacked, RecordFailure> {
        let room = |stack: &Stack| try_with_capacity(records.len().saturating_mul(stack.width()));
        let mut values = self.stacks.iter().map(room).collect::<Result<Vec<_>, _>>()?;
        for (at, record) in records.enumerate() {
            let row =
                self.shape.read(record).map_err(|error| RecordFailure::from_error(at, error))?;
            let mut place = 0;
            for (stack, values) in self.stacks.iter().zip(&mut values) {
                values.extend((place..place + stack.width()).map(|place| row.stored(place)));
                place += stack.width();
            }
        }
        let fill = |(stack, values): (&mut Stack, &Vec<_>)| {
            Ok((stack.fill(values)?, Arc::clone(&stack.layout)))
        };
        self.stacks.iter_mut().zip(&values).map(fill).collect::<Result<_, _>>().map(Stacked)
    }

    /// Checks arrays that a thread has made against the batches before them, and gives them the
    /// type that holds all of those too.
    pub(crate) fn reconcile(
        &mut self,
        Stacked(arrays): Stacked,
    ) -> Result<Vec<Tensor>, RecordFailure> {
        let both = self.stacks.iter_mut().zip(arrays);
        both.map(|(stack, (tensor, layout))| stack.reconcile(tensor, layout)).collect()
    }
}
