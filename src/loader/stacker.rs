//! Turns batches of records into arrays, on the caller's thread or ahead of it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use super::columns::Columns;
use super::stack::{Fault, Layout, Stack};
use super::tensor::Tensor;
use crate::error::Result;
use crate::format::fields::Field;
use crate::format::fields::shape::Shape;
use crate::shard::read::batch::Batch;
use crate::support::buffer::try_with_capacity;

/// Makes all the arrays of a batch. Each record's fields are found once, however many there are.
#[derive(Clone)]
pub(crate) struct Stacker {
    shape: Shape,
    stacks: Vec<Stack>,
}

/// The arrays of a batch, each with the layout that its stack had afterwards.
pub(crate) struct Stacked(Vec<(Tensor, Arc<Layout>)>);

impl Stacker {
    pub(crate) fn new(arrays: &[Columns], fields: Option<&[Field]>) -> Result<Self> {
        let known = fields.unwrap_or_default().iter().map(|field| (field.name.as_str(), field));
        let known = HashMap::from_iter(known);
        let stacks = arrays.iter().map(|columns| Stack::new(columns, &known));
        let shape = Shape::new(arrays.iter().flat_map(Columns::names));
        Ok(Self { shape, stacks: stacks.collect::<Result<_>>()? })
    }

    pub(crate) fn stack<'a>(
        &mut self,
        records: impl ExactSizeIterator<Item = &'a [u8]>,
    ) -> Result<Vec<Tensor>, Fault> {
        let room = |stack: &Stack| try_with_capacity(records.len().saturating_mul(stack.width()));
        let values: Result<Vec<_>, _> = self.stacks.iter().map(room).collect();
        let mut values = values.map_err(|error| (0, error.into()))?;
        for (at, record) in records.enumerate() {
            let (row, mut place) = (self.shape.read(record).map_err(|error| (at, error))?, 0);
            for (stack, values) in self.stacks.iter().zip(&mut values) {
                values.extend((place..place + stack.width()).map(|place| row.stored(place)));
                place += stack.width();
            }
        }
        self.stacks.iter_mut().zip(&values).map(|(stack, values)| stack.fill(values)).collect()
    }

    /// Takes arrays that a copy of this stacker made, if they are what it would make now.
    pub(crate) fn adopt(&mut self, Stacked(arrays): Stacked) -> Option<Vec<Tensor>> {
        let mut both = self.stacks.iter().zip(&arrays);
        both.all(|(stack, (_, layout))| stack.may_become(layout)).then_some(())?;
        let both = self.stacks.iter_mut().zip(arrays);
        Some(Vec::from_iter(both.map(|(stack, (tensor, layout))| {
            stack.layout = layout;
            tensor
        })))
    }
}

/// Tells the reading threads which batches their reader will ask for.
#[derive(Clone)]
pub(crate) struct StackAhead {
    pub stacker: Stacker,
    pub batch_size: u64,
    /// How many of the reader's records come before one of the batches.
    pub origin: u64,
}

impl StackAhead {
    /// Whether a batch starts at the reader's record `index`.
    #[inline]
    pub(crate) fn is_start(&self, index: u64) -> bool {
        index.abs_diff(self.origin).is_multiple_of(self.batch_size)
    }

    /// Stacks each batch that lies wholly in `records`, which start at the reader's record `first`,
    /// and gives its place there. Those with a lost record, and all from a fault on, are left to the
    /// reader, which meets the same trouble and deals with it.
    pub(crate) fn stack(&mut self, first: u64, records: &Batch) -> VecDeque<(usize, Stacked)> {
        let (size, mut stacked) = (self.batch_size as usize, VecDeque::new());
        let mut start = (0..records.len()).find(|&at| self.is_start(first + at as u64));
        while let Some(at) = start
            && let Some(spans) = records.spans[at..].get(..size)
        {
            start = Some(at + size);
            if spans.iter().any(|span| span.is_lost()) {
                continue;
            }
            let batch = spans.iter().map(|&span| records.bytes(span));
            let Ok(tensors) = self.stacker.stack(batch) else { break };
            let layouts = self.stacker.stacks.iter().map(|stack| Arc::clone(&stack.layout));
            stacked.push_back((at, Stacked(tensors.into_iter().zip(layouts).collect())));
        }
        stacked
    }
}
