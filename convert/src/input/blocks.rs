//! Parses one stream of text on all cores, with the result that one thread would have.
//!
//! The text is cut into blocks at line ends that are likely to end a row. A block's result is used
//! only if its last row did end there, on the line that was expected, and nothing failed. Otherwise
//! the blocks go back into the source and the calling thread parses them, so every error comes from
//! that thread and in order.

use super::sink::Sink;
use super::source::{Block, Source};
use super::workers::Workers;
use crate::error::Result;

const BLOCK_SIZE: usize = 256 << 10;
/// Longer rows are left to the calling thread, which makes no copy of them.
const MAX_BLOCK_SIZE: usize = 4 << 20;
/// The records of a block may take this many times its size. Each repeats the names of its fields.
const MAX_GROWTH: usize = 32;

/// A parser of rows that can start wherever a row does.
pub trait BlockParser: Send + Sized + 'static {
    /// Parses rows until `source` has reached the offset `until`, or its end.
    fn parse(&mut self, source: &mut Source, until: u64, sink: &mut dyn Sink) -> Result<()>;

    /// The number of the line on which the next row starts. It is `None` if the last row was ended
    /// by the end of the source, and may go on behind it.
    fn next_line(&self) -> Option<u64>;

    /// The length of the whole rows in `text`, which starts with a row. It may be a guess.
    fn rows_end(&self, text: &[u8]) -> Option<usize> {
        memchr::memrchr(b'\n', text).map(|at| at + 1)
    }

    /// A parser that has seen nothing, for a later block that starts on `line`.
    fn fork(&self, line: u64) -> Self;

    /// Takes over from the parser of the block that follows what this one has seen.
    fn join(&mut self, later: Self);
}

/// Parses the rest of `source`.
pub fn parse_in_blocks(
    parser: &mut impl BlockParser,
    source: &mut Source,
    threads: usize,
    sink: &mut dyn Sink,
) -> Result<()> {
    // A small input starts no thread.
    let mut until = if threads == 1 { u64::MAX } else { source.offset() + BLOCK_SIZE as u64 };
    let mut workers = None;
    loop {
        parser.parse(source, until, sink)?;
        if source.at_end()? {
            return Ok(());
        }
        run_ahead(parser, source, workers.get_or_insert_with(|| Workers::new(threads)), sink)?;
        until = source.offset() + source.window().len().max(1) as u64;
    }
}

/// Parses blocks until there is one that the calling thread must parse, or none is left.
fn run_ahead<P: BlockParser>(
    parser: &mut P,
    source: &mut Source,
    workers: &mut Workers<(Block, Option<P>)>,
    sink: &mut dyn Sink,
) -> Result<()> {
    let (mut next_line, mut spare) = (parser.next_line(), Vec::new());
    loop {
        while !workers.is_full()
            && let Some(line) = next_line.take()
            && let Some(size) = next_block_size(parser, source)
            && let Some(block) = source.take_block(size, std::mem::take(&mut spare))
        {
            let end_line = line + memchr::memchr_iter(b'\n', block.text()).count() as u64;
            let (mut fork, name) = (parser.fork(line), source.name().to_owned());
            workers.push(sink, MAX_GROWTH * size.max(BLOCK_SIZE), 4 * size, move |recording| {
                recording.lend(block.text());
                let (block, parsed) =
                    block.read(name, |source| fork.parse(source, u64::MAX, recording));
                let is_sound = parsed.is_ok() && fork.next_line() == Some(end_line);
                (block, is_sound.then_some(fork))
            });
            next_line = Some(end_line);
        }
        match workers.pop() {
            None => return Ok(()),
            Some((block, Some(fork))) => {
                workers.replay(block.text(), sink)?;
                parser.join(fork);
                spare = block.into_buffer();
            }
            Some((block, None)) => {
                let later = std::iter::from_fn(|| workers.pop()).map(|(block, _)| block);
                return source.put_back(&Vec::from_iter([block].into_iter().chain(later)));
            }
        }
    }
}

fn next_block_size(parser: &impl BlockParser, source: &mut Source) -> Option<usize> {
    let mut wanted = BLOCK_SIZE;
    loop {
        let is_filled = source.read_ahead(wanted);
        let window = source.window();
        if window.len() > MAX_BLOCK_SIZE {
            return None;
        }
        match parser.rows_end(window) {
            None if is_filled => wanted = (2 * window.len()).min(MAX_BLOCK_SIZE + 1),
            size => return size,
        }
    }
}
