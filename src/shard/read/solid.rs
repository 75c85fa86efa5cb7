//! Reads records of solid chunks, which are decoded and checked whole.

use super::batch::{Batch, Span};
use super::chunk_decode::{Body, Outcome, Scratch, lose};
use crate::format::solid;
use crate::support::buffer::NoMemory;

impl Body<'_> {
    pub(super) fn decode_solid(
        &self,
        indices: impl Iterator<Item = u32>,
        batch: &mut Batch,
        Scratch { decompressor, bounds, plain, .. }: &mut Scratch,
    ) -> Result<Outcome, NoMemory> {
        let Self { header, dictionary, bytes, .. } = *self;
        let bytes = bytes.settle(plain)?;
        let mut outcome =
            Outcome { failure: None, digest: header.digest, size: header.decoded as usize };
        match solid::decode(header, dictionary, bytes, decompressor, &mut batch.buffer, bounds) {
            Ok(()) => batch.spans.extend(
                indices.map(|i| Span::new(Span::OWN, bounds[i as usize]..bounds[i as usize + 1])),
            ),
            Err(error) => {
                let lost = lose(error, &mut outcome.failure)?;
                batch.spans.extend(indices.map(|_| lost));
            }
        }
        Ok(outcome)
    }
}
