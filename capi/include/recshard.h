// recshard: checksummed, seekable record shards for training data.
// cbindgen generates this file; see capi/tests/header.rs.
//
// Records    A record is any bytes, so it always comes as a pointer and a size. No NUL ends it.
// Results    A function that returns `int` gives RECSHARD_OK, RECSHARD_END or an error kind, and
//            never unwinds. Unless it gives RECSHARD_OK, pointers that it was to return are null.
// Pointers   A null pointer is RECSHARD_INVALID_ARGUMENT, except where a function allows it, and
//            for an array of no items. Any other must be valid. Arguments are only borrowed for
//            the call, unless a function says otherwise.
// Text       `const char *` ends in a NUL and is UTF-8. On Unix a path may be any bytes.
// Options    A list of "name=value" texts that ends in a null pointer, or null for the defaults.
//            An unknown name is an error. A boolean is "true" or "false".
// Threads    No handle is tied to a thread. Each function says whether threads may share one.

#ifndef RECSHARD_H
#define RECSHARD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Defined by the Arrow C stream interface.
struct ArrowArrayStream;

// No value.
#define RECSHARD_NULL 0

// `integer` is 0 or 1.
#define RECSHARD_BOOL 1

// `integer` is the number.
#define RECSHARD_INT 2

// `(uint64_t) integer` is the number. Reading gives this only from 2^63 on.
#define RECSHARD_UINT 3

// `real` is the number.
#define RECSHARD_FLOAT 4

// `bytes` are UTF-8.
#define RECSHARD_TEXT 5

// `bytes` are any bytes.
#define RECSHARD_BYTES 6

// `bytes` are elements of `dtype`, little-endian and with the last index changing fastest. `shape`
// has the lengths of `count` dimensions.
#define RECSHARD_ARRAY 7

// `items` are `count` values.
#define RECSHARD_LIST 8

// `items` are `count` values with names. Reading gives them sorted by name.
#define RECSHARD_MAP 9

// The call did its work.
#define RECSHARD_OK 0

// There is nothing more to read. This is no error, and damage never looks like it.
#define RECSHARD_END 1

// Stored bytes are wrong, cut off, missing or not recshard's.
#define RECSHARD_CORRUPT 2

// Storage failed or refused, or there is no dataset. The data may be fine.
#define RECSHARD_IO 3

// The dataset was replaced while in use. Open it again.
#define RECSHARD_CHANGED 4

// The data is whole, but needs a newer recshard.
#define RECSHARD_UNSUPPORTED 5

// A record or a value is not valid in its encoding.
#define RECSHARD_INVALID_RECORD 6

// A size exceeds a limit of the format, or the memory available.
#define RECSHARD_TOO_LARGE 7

// There is no record with that index.
#define RECSHARD_OUT_OF_RANGE 8

// A pointer is null, or an argument or option cannot be used.
#define RECSHARD_INVALID_ARGUMENT 9

// There is already a dataset at the path.
#define RECSHARD_ALREADY_EXISTS 10

// Another writer is at work on the dataset.
#define RECSHARD_BUSY 11

// A fault in recshard itself. The handles of that call may only be freed.
#define RECSHARD_INTERNAL 12

// Checked records that were read together. Any number of threads may read one at once.
typedef struct recshard_batch recshard_batch;

// An open dataset, or a view of others. Any number of threads may use one at once.
typedef struct recshard_dataset recshard_dataset;

// One rank's pass over a dataset or a mix, in a seeded order. One thread at a time may use it.
typedef struct recshard_epoch recshard_epoch;

// Datasets with their weights. Threads may share one while none of them changes it.
typedef struct recshard_mix recshard_mix;

// Records in order. One thread at a time may use it.
typedef struct recshard_records recshard_records;

// Writes a dataset, which appears whole or not at all. One thread at a time may use it.
typedef struct recshard_writer recshard_writer;

// Bytes that belong to something else. No NUL ends them, and they may be unaligned.
typedef struct recshard_bytes {
  // The first byte. From the library it is never null, even if there are no bytes.
  const uint8_t *data;
  // How many bytes there are.
  size_t size;
} recshard_bytes;

// One value of a record of fields. Members that its kind does not use are ignored.
typedef struct recshard_value {
  // One of RECSHARD_NULL to RECSHARD_MAP, which say what the other members hold.
  int kind;
  // Its name in UTF-8, if it is in a record or a map.
  struct recshard_bytes name;
  // A bool or an integer.
  int64_t integer;
  // A float.
  double real;
  // Text, bytes, or the elements of an array.
  struct recshard_bytes bytes;
  // The type of an array's elements as NumPy spells it, such as "u1" or "f4".
  const char *dtype;
  // The length of each dimension of an array.
  const uint64_t *shape;
  // The values of a list or a map.
  const struct recshard_value *items;
  // How many dimensions or items there are.
  size_t count;
} recshard_value;

// A record of a scan or of an epoch.
typedef struct recshard_sample {
  // Its bytes, which have been checked.
  struct recshard_bytes record;
  // Its index in the dataset or view that is being read.
  uint64_t number;
  // Whether it is a repeat that pads an epoch's tail, or stands in for a lost record.
  bool is_filler;
} recshard_sample;

// Records that damage has made unreadable.
typedef struct recshard_gap {
  // The path or URL of the shard, in UTF-8.
  struct recshard_bytes file;
  // What is wrong, in UTF-8.
  struct recshard_bytes cause;
  // The index of the first lost record in the stored dataset, even if a view is being read.
  uint64_t start;
  // The index after the last lost record.
  uint64_t end;
  // Whether an unknown number more are lost.
  bool open_ended;
} recshard_gap;

// An array of numbers whose first dimension is the records of a batch.
typedef struct recshard_tensor {
  // The type of the elements as NumPy spells it, such as "u1" or "f4".
  const char *dtype;
  // The length of each dimension.
  const uint64_t *shape;
  // How many dimensions there are.
  size_t dimensions;
  // The elements: aligned, little-endian, and with the last index changing fastest. The caller
  // may change them.
  void *data;
  // How many bytes the elements take.
  size_t size;
} recshard_tensor;

// One batch of an epoch. It owns all that it points to, and stays valid after its epoch is freed.
typedef struct recshard_typed_batch {
  // How many records it has.
  size_t count;
  // The index of each record in the dataset, as in `recshard_sample`.
  const uint64_t *numbers;
  // Whether each record is a repeat that pads the tail, or stands in for a lost record.
  const bool *is_filler;
  // The tensors, in the order in which they were asked for.
  const struct recshard_tensor *tensors;
  // How many tensors there are.
  size_t tensor_count;
  // The bytes of each record if no tensor was asked for, and otherwise null.
  const struct recshard_bytes *records;
} recshard_typed_batch;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The library's version, such as "0.1.0". The text is static. Any thread may call this.
const char *recshard_version(void);

// Streams the dataset as Arrow batches, with a column for each field. The caller owns `*out`, and
// calls its `release`. Threads may share the dataset, but one at a time may use the stream.
//
// Damage is EINVAL from `get_next` and a failure to read is EIO. `get_last_error` names the file.
int recshard_arrow_stream(const struct recshard_dataset *dataset, struct ArrowArrayStream *out);

// Adds a record for each row of `stream`, and releases the stream, even if it fails. With
// "encoding=fields" each column is a field, and otherwise the one column holds whole records. After
// an error some rows may be written, so abort the writer. One thread at a time.
int recshard_writer_write_arrow(struct recshard_writer *writer, struct ArrowArrayStream *stream);

// Reads the records with these `count` indices, in that order, repeats included. That is much
// faster than one at a time. The caller owns `*out`, and frees it with `recshard_batch_free`.
// Threads may share the dataset.
int recshard_get_batch(const struct recshard_dataset *dataset,
                       const uint64_t *indices,
                       size_t count,
                       struct recshard_batch **out);

// Gives the record at `place` in the batch, from 0. The batch owns its bytes. Threads may share the
// batch.
int recshard_batch_get(const struct recshard_batch *batch,
                       size_t place,
                       struct recshard_bytes *record);

// Frees a batch and its records, which no other thread may be using. Null is allowed.
void recshard_batch_free(struct recshard_batch *batch);

// Checks every byte of the dataset and of its parity, and fails with the first problem. Any thread
// may call this.
int recshard_validate(const char *path);

// Stores `parity`, a share such as "10%", beside the dataset. Reads then go on past damage, and
// write a warning to standard error. Any thread may call this.
int recshard_protect(const char *path, const char *parity);

// Puts the dataset's damaged files back from its parity. If some are beyond that, it restores the
// others and fails with the first. Any thread may call this.
int recshard_restore(const char *path);

// Opens a dataset's folder or URL, one shard, or a glob of shards. The caller owns `*out`, and
// frees it with `recshard_close`. Any thread may call this.
int recshard_open(const char *path, struct recshard_dataset **out);

// Like `recshard_open`, with these options:
//
// skip_damaged  Scans and epochs go around damage, and report it as gaps.
// max_lost      With skip_damaged, they fail after all once more records than this are lost.
// threads       How many threads decode. The default, 0, is one for each core.
// mmap          Map local files, which is faster. It installs a handler of SIGBUS, for cut files.
// cache         A folder for what is read of remote shards, up to cache_size bytes (10 GiB).
int recshard_open_with(const char *path, const char *const *options, struct recshard_dataset **out);

// Frees a dataset, which no other thread may be using. Its views, mixes, batches, scans, epochs
// and streams stay valid. Null is allowed.
void recshard_close(struct recshard_dataset *dataset);

// The number of records. For a null dataset it is 0, and the last error says so. Threads may share
// the dataset.
uint64_t recshard_len(const struct recshard_dataset *dataset);

// What the records hold: "bytes", "text", "json", "pickle", "fields" and so on. The dataset owns
// the text, and for a null one it is null. Threads may share the dataset.
const char *recshard_encoding(const struct recshard_dataset *dataset);

// A hash of the records, in hex, which no order, sharding or compression changes. For a view, the
// first call reads all its records. The dataset owns the text. If the dataset is null or that read
// fails, the text is null and the last error says why. Threads may share the dataset.
const char *recshard_digest(const struct recshard_dataset *dataset);

// A hash of exactly these shards in this order and of how a view was made of them, in hex. The
// dataset owns the text, and for a null one it is null. Threads may share the dataset.
const char *recshard_identity(const struct recshard_dataset *dataset);

// Gives the length of `field` in each record: an array's first dimension, a list's items, the
// characters of text, or a number of bytes. `lengths` has room for `count` numbers, which must be
// the dataset's length. Without an index of the lengths, this scans. Threads may share the dataset.
int recshard_lengths(const struct recshard_dataset *dataset,
                     const char *field,
                     uint32_t *lengths,
                     size_t count);

// Cuts the dataset into at most `parts` ranges of about as many records each. The cuts fall between
// chunks, so that no chunk is read twice. `ends` has room for `parts` numbers, and gets the end of
// each of the `*count` ranges, of which the first starts at 0. A slice whose step is not 1 cannot be
// split. Threads may share the dataset.
int recshard_split(const struct recshard_dataset *dataset,
                   size_t parts,
                   uint64_t *ends,
                   size_t *count);

// Reads and checks the record `index`, from 0. The caller owns `*data`, which is not null even for
// an empty record, and frees it with `recshard_free`. Threads may share the dataset.
int recshard_get(const struct recshard_dataset *dataset,
                 uint64_t index,
                 uint8_t **data,
                 size_t *size);

// Reads the writer's note `key`, or returns RECSHARD_END if there is none. The caller owns `*data`,
// and frees it with `recshard_free`. Threads may share the dataset.
int recshard_metadata(const struct recshard_dataset *dataset,
                      const char *key,
                      uint8_t **data,
                      size_t *size);

// Frees bytes from `recshard_get` or `recshard_metadata`, with the size that they came with. Null
// is allowed. Any thread may call this.
void recshard_free(uint8_t *data, size_t size);

// Parses a record of fields into a value of the kind RECSHARD_MAP. The caller owns `*out`, and frees
// it with `recshard_fields_free`. Its names and bytes point into `data`, which must outlive them.
// Any thread may call this.
int recshard_fields_parse(const uint8_t *data,
                          size_t size,
                          struct recshard_value **out);

// Finds the item `name` of a map, or returns RECSHARD_END if it has none. The map owns `*item`.
// Threads may share the map.
int recshard_fields_get(const struct recshard_value *map,
                        const char *name,
                        const struct recshard_value **item);

// Frees what `recshard_fields_parse` gave, with all its items. No other thread may be using it.
// Null is allowed.
void recshard_fields_free(struct recshard_value *fields);

// Starts a scan of the records from `start` up to `end`. An `end` of UINT64_MAX means all the rest.
// The caller owns `*out`, and frees it with `recshard_records_free`. Threads may share the dataset.
int recshard_scan(const struct recshard_dataset *dataset,
                  uint64_t start,
                  uint64_t end,
                  struct recshard_records **out);

// Gives the next record, or returns RECSHARD_END. An error repeats on every later call. The scan
// owns the bytes, which last until the next call of this function. One thread at a time.
int recshard_records_next(struct recshard_records *records, struct recshard_sample *sample);

// Gives the gap at `place` among those that skip_damaged has met so far, or returns RECSHARD_END.
// The scan owns its texts, which last until `recshard_records_next`. One thread at a time.
int recshard_records_gap(const struct recshard_records *records,
                         size_t place,
                         struct recshard_gap *gap);

// Stops a scan and frees it. No other thread may be using it. Null is allowed.
void recshard_records_free(struct recshard_records *records);

// Plans an epoch, whose order is the same in every language. The caller owns `*out`, and frees it
// with `recshard_epoch_free`. Threads may share the dataset. The options are:
//
// seed, epoch       Together they choose the order. Both are 0 by default.
// rank, world_size  Read the share of this rank, from 0, among that many.
// tail              "keep" reads each record once. "drop" and "pad" give the ranks equal counts.
// shuffle           "false" keeps the dataset's order.
// window, lanes     Shuffle so that each chunk is read once, for solid or remote data.
// by_length, group  Put records of about one length in this field into groups of that size.
// start             How many records all the ranks together have had already.
// resume            A text from `recshard_epoch_state`. It gives the order and the start.
int recshard_epoch_create(const struct recshard_dataset *dataset,
                          const char *const *options,
                          struct recshard_epoch **out);

// Gives the next record, or returns RECSHARD_END. An error repeats on every later call. The epoch
// owns the bytes, which last until the next record or batch is asked for. One thread at a time.
int recshard_epoch_next(struct recshard_epoch *epoch, struct recshard_sample *sample);

// Gives how many records are still to come, lost ones included. One thread at a time.
int recshard_epoch_remaining(const struct recshard_epoch *epoch, uint64_t *count);

// Gives where the epoch is if every rank has taken as many records as this one, as JSON for the
// option `resume`, on any number of ranks. The epoch owns the text, which lasts until the next call
// of this function. One thread at a time.
int recshard_epoch_state(struct recshard_epoch *epoch, const char **state);

// Gives the gap at `place` among those that skip_damaged has met so far, or returns RECSHARD_END.
// The epoch owns its texts, which last until the next record or batch is asked for. One thread at a
// time.
int recshard_epoch_gap(const struct recshard_epoch *epoch, size_t place, struct recshard_gap *gap);

// Stops an epoch and frees it. No other thread may be using it. Null is allowed.
void recshard_epoch_free(struct recshard_epoch *epoch);

// Starts a mix of `count` datasets, which must have one encoding and may be closed afterwards. At
// first the weights are their lengths, and the mix's length is their sum. The caller owns `*out`,
// and frees it with `recshard_mix_free`. Threads may share the datasets.
int recshard_mix_create(const struct recshard_dataset *const *sources,
                        size_t count,
                        struct recshard_mix **out);

// Gives each of the `count` sources its weight, once all the ranks together have had `position`
// records. Call it with 0, and again for each later phase. An error leaves the mix as it was. One
// thread at a time.
int recshard_mix_set_weights(struct recshard_mix *mix,
                             uint64_t position,
                             const double *weights,
                             size_t count);

// Sets how many records an epoch has, for all the ranks together. A source that runs out starts
// again in a new order. An error leaves the mix as it was. One thread at a time.
int recshard_mix_set_length(struct recshard_mix *mix, uint64_t length);

// Like `recshard_epoch_create`, for a mix. The `number` of a sample counts through the sources one
// after another, as in their `recshard_concat`. Changing or freeing the mix does not affect the
// epoch. Threads may share the mix.
int recshard_mix_epoch(const struct recshard_mix *mix,
                       const char *const *options,
                       struct recshard_epoch **out);

// Frees a mix, which no other thread may be using. Null is allowed.
void recshard_mix_free(struct recshard_mix *mix);

// The message of this thread's last error, with its file, place and remedy, or "" if it has had
// none. The library owns the text, which lasts until this thread's next error or its end.
const char *recshard_last_error(void);

// The kind of this thread's last error, or RECSHARD_OK if it has had none. It is for functions that
// return no kind themselves, such as `recshard_digest`.
int recshard_last_error_status(void);

// The path or URL that this thread's last error is about, or null if there is none. The library
// owns the text, which lasts until this thread's next error or its end.
const char *recshard_last_error_file(void);

// Gives the byte offset of this thread's last error. Returns false if that is not known, or if
// `offset` is null.
bool recshard_last_error_offset(uint64_t *offset);

// Gives the records of this thread's last error, from `start` up to `end`. Returns false if they
// are not known, or if a pointer is null.
bool recshard_last_error_records(uint64_t *start, uint64_t *end);

// Says what `recshard_epoch_next_batch` gives from now on: batches of `size` records, each with
// `count` tensors. The one option is drop_last, which leaves out a last batch that is short. An
// error leaves the epoch as it was. One thread at a time.
//
// Each of `tensors` is a list of these options:
//
// field   The field whose values are stacked. They keep their shape.
// column  In place of field, and repeated: fields that are flattened, side by side, into a matrix.
// dtype   Cast to this type, such as "f4". Floats may round, and any other loss is an error.
// pad     Let a field's first dimension differ between records, and fill it up with this number to
//         the longest of the batch. "pad=FIELD=NUMBER" does so for one column, and may be repeated.
int recshard_epoch_set_batches(struct recshard_epoch *epoch,
                               size_t size,
                               const char *const *const *tensors,
                               size_t count,
                               const char *const *options);

// Gives the next batch, or returns RECSHARD_END. An error repeats on every later call. The epoch's
// state counts the batches that were given. The caller owns `*out`, and frees it with
// `recshard_typed_batch_free`. One thread at a time.
int recshard_epoch_next_batch(struct recshard_epoch *epoch, struct recshard_typed_batch **out);

// Frees a batch with its tensors and records, which no other thread may be using. Null is allowed.
void recshard_typed_batch_free(struct recshard_typed_batch *batch);

// Makes a view of every `step`th record from `start` up to `end`, or from the last of those back
// if `step` is negative. An `end` of UINT64_MAX means all the rest.
//
// A view is a dataset like any other. Making one copies no record, and it stays valid after its
// parents are closed. The caller owns `*out`, and frees it with `recshard_close`. Threads may share
// the parents.
int recshard_slice(const struct recshard_dataset *dataset,
                   uint64_t start,
                   uint64_t end,
                   int64_t step,
                   struct recshard_dataset **out);

// Makes a view of the records with these `count` indices, in that order, repeats included.
// `recshard_slice` says who owns a view.
int recshard_select(const struct recshard_dataset *dataset,
                    const uint64_t *indices,
                    size_t count,
                    struct recshard_dataset **out);

// Makes a view of the same records with only the fields that have these `count` names.
// `recshard_slice` says who owns a view.
int recshard_select_columns(const struct recshard_dataset *dataset,
                            const char *const *names,
                            size_t count,
                            struct recshard_dataset **out);

// Makes a view of the records of `count` datasets, one dataset after another. They must have one
// encoding. `recshard_slice` says who owns a view.
int recshard_concat(const struct recshard_dataset *const *parts,
                    size_t count,
                    struct recshard_dataset **out);

// Makes a view whose records have the fields of all `count` datasets, which must be equally long
// and share no field's name. `recshard_slice` says who owns a view.
int recshard_zip(const struct recshard_dataset *const *parts,
                 size_t count,
                 struct recshard_dataset **out);

// Makes a view that joins the tokens in `field` and cuts them into records of `length` tokens. The
// remainder is left out. Without an index of the lengths, this scans the dataset once.
// `recshard_slice` says who owns a view. The options are:
//
// separator  A token to put after each document.
// segments   "true" adds the field "segments", which numbers each record's documents from 0.
int recshard_pack(const struct recshard_dataset *dataset,
                  const char *field,
                  uint64_t length,
                  const char *const *options,
                  struct recshard_dataset **out);

// Starts a dataset of bytes in a folder or at a URL. The caller owns `*out`, and frees it with
// `recshard_writer_finish` or `recshard_writer_abort`. Any thread may call this.
int recshard_writer_create(const char *path, struct recshard_writer **out);

// Like `recshard_writer_create`, with these options. Sizes are numbers of bytes.
//
// encoding            "bytes" (the default), "text", "json", "pickle" or "fields".
// compression         "none", "snappy", "zstd" (the default) or "zstd:LEVEL".
// solid               Compress each chunk as one block: smaller, but slow for random reads.
// shards, shard_size  Write this many shards, or start a new one at this size (256 MiB).
// chunk_size          The size of a chunk before compression (1 MiB).
// name                The NAME of NAME-00000-of-00003.recs.
// shuffle, seed       Shuffle all the records, with at most shuffle_memory (256 MiB) in memory.
// overwrite, append   Replace a dataset that is there, or add shards to it.
// metadata            A note for every shard, as "metadata=KEY=VALUE". It may be repeated.
// sync                "false" does not wait for the disk at the end.
// threads             How many threads compress. The default, 0, is one for each core.
int recshard_writer_create_with(const char *path,
                                const char *const *options,
                                struct recshard_writer **out);

// Adds a copy of a record, which may be any bytes up to 1 GiB. After a record that is refused the
// writer goes on, and after a failure to write every call fails. One thread at a time.
int recshard_writer_write(struct recshard_writer *writer, const uint8_t *data, size_t size);

// Adds a copy of a record of `count` named values, in any order. The writer needs the option
// "encoding=fields". One thread at a time.
int recshard_writer_write_fields(struct recshard_writer *writer,
                                 const struct recshard_value *fields,
                                 size_t count);

// Publishes the dataset. It frees the writer, even if it fails. One thread at a time.
int recshard_writer_finish(struct recshard_writer *writer);

// Removes what was written, and frees the writer. No other thread may be using it. Null is allowed.
void recshard_writer_abort(struct recshard_writer *writer);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* RECSHARD_H */
