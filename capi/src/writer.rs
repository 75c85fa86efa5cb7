//! Writes a dataset.

use std::ffi::{c_char, c_int};
use std::ptr;

use recshard::{Encoding, Writer};

use crate::fields::{Value, encode};
use crate::options::Options;
use crate::pointers::{self, create, destroy, exclusive, slice, take};
use crate::status::{guard, invalid_argument};

/// Writes a dataset, which appears whole or not at all. One thread at a time may use it.
pub struct WriterHandle(pub(crate) Writer);

/// Starts a dataset of bytes in a folder or at a URL. The caller owns `*out`, and frees it with
/// `recshard_writer_finish` or `recshard_writer_abort`. Any thread may call this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_writer_create(
    path: *const c_char,
    out: *mut *mut WriterHandle,
) -> c_int {
    // SAFETY: the contract of the header.
    unsafe { recshard_writer_create_with(path, ptr::null(), out) }
}

/// Like `recshard_writer_create`, with these options. Sizes are numbers of bytes.
///
/// encoding            "bytes" (the default), "text", "json", "pickle" or "fields".
/// compression         "none", "snappy", "zstd" (the default) or "zstd:LEVEL".
/// solid               Compress each chunk as one block: smaller, but slow for random reads.
/// shards, shard_size  Write this many shards, or start a new one at this size (256 MiB).
/// chunk_size          The size of a chunk before compression (1 MiB).
/// name                The NAME of NAME-00000-of-00003.recs.
/// shuffle, seed       Shuffle all the records, with at most shuffle_memory (256 MiB) in memory.
/// overwrite, append   Replace a dataset that is there, or add shards to it.
/// metadata            A note for every shard, as "metadata=KEY=VALUE". It may be repeated.
/// sync                "false" does not wait for the disk at the end.
/// threads             How many threads compress. The default, 0, is one for each core.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_writer_create_with(
    path: *const c_char,
    options: *const *const c_char,
    out: *mut *mut WriterHandle,
) -> c_int {
    // SAFETY: the contract of the header.
    guard(|| unsafe {
        create(out, || {
            Ok(WriterHandle(Options::read(options)?.for_writing()?.create(pointers::path(path)?)?))
        })
    })
}

/// Adds a copy of a record, which may be any bytes up to 1 GiB. After a record that is refused the
/// writer goes on, and after a failure to write every call fails. One thread at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_writer_write(
    writer: *mut WriterHandle,
    data: *const u8,
    size: usize,
) -> c_int {
    // SAFETY: the contract of the header.
    guard(|| unsafe { Ok(exclusive(writer, "writer")?.0.write(slice(data, size, "data")?)?) })
}

/// Adds a copy of a record of `count` named values, in any order. The writer needs the option
/// "encoding=fields". One thread at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_writer_write_fields(
    writer: *mut WriterHandle,
    fields: *const Value,
    count: usize,
) -> c_int {
    guard(|| {
        // SAFETY: the contract of the header.
        let writer = unsafe { &mut exclusive(writer, "writer")?.0 };
        if writer.encoding() != Encoding::Fields {
            return Err(invalid_argument("to write fields, give the option encoding=fields"));
        }
        // SAFETY: the contract of the header.
        let mut record = unsafe { encode(slice(fields, count, "fields")?)? };
        Ok(writer.write(record.finish()?.as_record())?)
    })
}

/// Publishes the dataset. It frees the writer, even if it fails. One thread at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_writer_finish(writer: *mut WriterHandle) -> c_int {
    // SAFETY: the contract of the header.
    guard(|| Ok(unsafe { take(writer, "writer")? }.0.finish().map(drop)?))
}

/// Removes what was written, and frees the writer. No other thread may be using it. Null is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn recshard_writer_abort(writer: *mut WriterHandle) {
    // SAFETY: the contract of the header.
    unsafe { destroy(writer) }
}
