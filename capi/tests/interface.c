// Calls every function as a C program would, rightly and wrongly. Its one argument is the path of
// testdata, and it writes into the working folder.

#undef NDEBUG
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <recshard.h>
#include <stdio.h>
#include <string.h>

// The layouts that the Arrow C data and stream interfaces fix.
struct ArrowArray {
  int64_t length, null_count, offset, n_buffers, n_children;
  const void **buffers;
  struct ArrowArray **children, *dictionary;
  void (*release)(struct ArrowArray *);
  void *private_data;
};

struct ArrowArrayStream {
  int (*get_schema)(struct ArrowArrayStream *, void *);
  int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *);
  const char *(*get_last_error)(struct ArrowArrayStream *);
  void (*release)(struct ArrowArrayStream *);
  void *private_data;
};

#define OK(call) assert((call) == RECSHARD_OK)
#define REFUSED(call) assert((call) == RECSHARD_INVALID_ARGUMENT && *recshard_last_error())
#define OPTIONS(...) ((const char *[]){__VA_ARGS__, NULL})
#define PARTS(...) ((const recshard_dataset *[]){__VA_ARGS__})
#define TENSORS(...) ((const char *const *[]){__VA_ARGS__})
#define BYTES(literal) ((recshard_bytes){(const uint8_t *)(literal), sizeof(literal) - 1})

static const char *testdata;

static recshard_dataset *open_golden(const char *name, const char *const *options) {
  char path[4096];
  recshard_dataset *dataset;
  snprintf(path, sizeof path, "%s/%s", testdata, name);
  OK(recshard_open_with(path, options, &dataset));
  return dataset;
}

static bool same(recshard_bytes a, recshard_bytes b) {
  return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

static void assert_digest(const char *path, const recshard_dataset *expected) {
  recshard_dataset *dataset;
  OK(recshard_open(path, &dataset));
  assert(strcmp(recshard_digest(dataset), recshard_digest(expected)) == 0);
  recshard_close(dataset);
}

static void records_are_any_bytes(void) {
  recshard_dataset *origin = open_golden("origin", OPTIONS("mmap=true", "threads=2"));
  recshard_batch *batch;
  recshard_bytes record;
  recshard_writer *writer;
  OK(recshard_get_batch(origin, (uint64_t[]){6, 5, 4, 3, 2, 1, 0}, 7, &batch));
  OK(recshard_writer_create("copy", &writer));
  for (size_t place = 1; place < 7; place++) {
    OK(recshard_batch_get(batch, place, &record));
    OK(recshard_writer_write(writer, record.data, record.size));
  }
  OK(recshard_writer_write(writer, NULL, 0));
  OK(recshard_writer_finish(writer));
  assert_digest("copy", origin);
  assert(recshard_writer_create("copy", &writer) == RECSHARD_ALREADY_EXISTS && !writer);

  uint8_t *data;
  size_t size;
  OK(recshard_get(origin, 0, &data, &size));
  assert(data && size == 0);
  recshard_free(data, size);
  assert(recshard_get(origin, 7, &data, &size) == RECSHARD_OUT_OF_RANGE && !data);
  recshard_close(origin);
  OK(recshard_batch_get(batch, 4, &record));
  assert(same(record, BYTES("before\0after")));
  assert(recshard_batch_get(batch, 7, &record) == RECSHARD_OUT_OF_RANGE);
  recshard_batch_free(batch);
}

static void the_end_damage_and_failure_differ(void) {
  recshard_dataset *dataset;
  assert(recshard_open("nowhere", &dataset) == RECSHARD_IO && !dataset);
  for (int skips = 0; skips < 2; skips++) {
    dataset = open_golden("damaged/flipped.recs", skips ? OPTIONS("skip_damaged=true") : NULL);
    recshard_records *records;
    recshard_sample sample;
    recshard_gap gap;
    uint64_t start, end, offset;
    OK(recshard_scan(dataset, 20, 23, &records));
    OK(recshard_records_next(records, &sample));
    if (skips) {
      OK(recshard_records_next(records, &sample));
      assert(sample.number == 22 && recshard_records_next(records, &sample) == RECSHARD_END);
      OK(recshard_records_gap(records, 0, &gap));
      assert(gap.start == 21 && gap.end == 22 && recshard_records_gap(records, 1, &gap) == RECSHARD_END);
    } else {
      assert(recshard_records_next(records, &sample) == RECSHARD_CORRUPT && !sample.record.data);
      assert(recshard_records_next(records, &sample) == RECSHARD_CORRUPT);
      assert(recshard_last_error_records(&start, &end) && start == 21 && end == 22);
      assert(recshard_last_error_offset(&offset) && strstr(recshard_last_error(), "flipped.recs"));
    }
    recshard_records_free(records);
    recshard_close(dataset);
  }
}

static void ranks_share_an_epoch(void) {
  recshard_dataset *dataset = open_golden("damaged/flipped.recs", OPTIONS("skip_damaged=true"));
  int seen[60] = {0}, fillers = 0, gaps = 0;
  for (int rank = 0; rank < 2; rank++) {
    recshard_epoch *epoch;
    recshard_sample sample;
    recshard_gap gap;
    uint64_t remaining;
    OK(recshard_epoch_create(dataset, OPTIONS("seed=1", "world_size=2", rank ? "rank=1" : "rank=0"), &epoch));
    OK(recshard_epoch_remaining(epoch, &remaining));
    assert(remaining == 30);
    while (recshard_epoch_next(epoch, &sample) == RECSHARD_OK) {
      *(sample.is_filler ? &fillers : &seen[sample.number]) += 1;
    }
    gaps += recshard_epoch_gap(epoch, 0, &gap) == RECSHARD_OK;
    recshard_epoch_free(epoch);
  }
  for (int index = 0; index < 60; index++) assert(seen[index] == (index != 21));
  assert(fillers == 1 && gaps == 1);
  recshard_close(dataset);
}

static void fields_come_back_as_they_were(void) {
  recshard_dataset *golden = open_golden("v1/fields", NULL);
  recshard_writer *writer;
  OK(recshard_writer_create_with("fields", OPTIONS("encoding=fields", "metadata=a=b=c"), &writer));
  for (uint64_t index = 0; index < recshard_len(golden); index++) {
    uint8_t *data;
    size_t size;
    recshard_value *fields;
    const recshard_value *item;
    OK(recshard_get(golden, index, &data, &size));
    OK(recshard_fields_parse(data, size, &fields));
    assert(recshard_fields_get(fields, "no such name", &item) == RECSHARD_END && !item);
    OK(recshard_writer_write_fields(writer, fields->items, fields->count));
    recshard_fields_free(fields);
    recshard_free(data, size);
  }

  recshard_value *parsed, circle = {.kind = RECSHARD_LIST, .count = 1};
  circle.items = &circle;
  recshard_value invalid[] = {
      circle,
      {.kind = RECSHARD_TEXT, .bytes = BYTES("\xff")},
      {.kind = RECSHARD_ARRAY, .dtype = "f4", .bytes = BYTES("abc")},
  };
  for (int at = 0; at < 3; at++) {
    assert(recshard_writer_write_fields(writer, &invalid[at], 1) == RECSHARD_INVALID_RECORD);
  }
  REFUSED(recshard_writer_write_fields(writer, &(recshard_value){.kind = 99}, 1));
  assert(recshard_fields_parse((const uint8_t *)"\x05", 1, &parsed) == RECSHARD_INVALID_RECORD);
  OK(recshard_writer_finish(writer));
  assert_digest("fields", golden);
  recshard_close(golden);

  uint8_t *note;
  size_t size;
  OK(recshard_open("fields", &golden));
  assert(strcmp(recshard_encoding(golden), "fields") == 0 && strlen(recshard_identity(golden)) == 32);
  assert(recshard_metadata(golden, "b", &note, &size) == RECSHARD_END);
  OK(recshard_metadata(golden, "a", &note, &size));
  assert(same((recshard_bytes){note, size}, BYTES("b=c")));
  recshard_free(note, size);
  recshard_close(golden);
}

// Writes 30 records. Each has its index as `name`, and n % 3 + 1 tokens that are its index too.
static recshard_dataset *write_numbered(const char *name) {
  recshard_writer *writer;
  OK(recshard_writer_create_with(name, OPTIONS("encoding=fields", "shards=3", "overwrite=true"), &writer));
  for (uint8_t n = 0; n < 30; n++) {
    uint8_t tokens[] = {n, n, n};
    uint64_t length = n % 3 + 1;
    recshard_value fields[] = {
        {.name = {(const uint8_t *)name, strlen(name)}, .kind = RECSHARD_INT, .integer = n},
        {.name = BYTES("tokens"), .kind = RECSHARD_ARRAY, .dtype = "u1", .shape = &length, .count = 1,
         .bytes = {tokens, length}},
    };
    OK(recshard_writer_write_fields(writer, fields, 2));
  }
  OK(recshard_writer_finish(writer));
  recshard_dataset *dataset;
  OK(recshard_open(name, &dataset));
  return dataset;
}

// The integer `name` of a record, or -1 if it has no such field.
static int64_t integer_of(recshard_bytes record, const char *name) {
  recshard_value *fields;
  const recshard_value *item;
  OK(recshard_fields_parse(record.data, record.size, &fields));
  int64_t integer = recshard_fields_get(fields, name, &item) == RECSHARD_OK ? item->integer : -1;
  recshard_fields_free(fields);
  return integer;
}

static int64_t integer_at(const recshard_dataset *dataset, uint64_t index, const char *name) {
  uint8_t *data;
  size_t size;
  OK(recshard_get(dataset, index, &data, &size));
  int64_t integer = integer_of((recshard_bytes){data, size}, name);
  recshard_free(data, size);
  return integer;
}

// Checks a tensor of two dimensions.
static void assert_matrix(recshard_tensor tensor, const char *dtype, uint64_t rows, uint64_t columns,
                          const void *data, size_t size) {
  assert(strcmp(tensor.dtype, dtype) == 0 && tensor.dimensions == 2);
  assert(tensor.shape[0] == rows && tensor.shape[1] == columns);
  assert(tensor.size == size && memcmp(tensor.data, data, size) == 0);
}

static void views_outlive_their_parents(void) {
  recshard_dataset *a = write_numbered("a"), *b = write_numbered("b");
  recshard_dataset *backwards, *chosen, *joined, *narrow, *both, *none;
  OK(recshard_slice(a, 20, UINT64_MAX, -4, &backwards));
  OK(recshard_select(a, (uint64_t[]){7, 7, 0}, 3, &chosen));
  OK(recshard_concat(PARTS(backwards, chosen), 2, &joined));
  OK(recshard_select_columns(b, (const char *[]){"b"}, 1, &narrow));
  OK(recshard_zip(PARTS(a, narrow), 2, &both));
  assert(strcmp(recshard_identity(backwards), recshard_identity(a)) != 0);

  uint64_t ends[3];
  size_t count;
  OK(recshard_split(a, 3, ends, &count));
  assert(count == 3 && ends[0] == 10 && ends[1] == 20 && ends[2] == 30);
  REFUSED(recshard_split(a, 0, ends, &count));
  REFUSED(recshard_split(a, 3, NULL, &count));

  assert(recshard_slice(a, 0, 31, 1, &none) == RECSHARD_OUT_OF_RANGE && !none);
  assert(recshard_slice(a, 2, 1, 1, &none) == RECSHARD_OUT_OF_RANGE);
  assert(recshard_select(a, (uint64_t[]){30}, 1, &none) == RECSHARD_OUT_OF_RANGE);
  REFUSED(recshard_slice(a, 0, 1, 0, &none));
  REFUSED(recshard_slice(NULL, 0, 1, 1, &none));
  REFUSED(recshard_slice(a, 0, 1, 1, NULL));
  REFUSED(recshard_select(a, NULL, 1, &none));
  REFUSED(recshard_select_columns(a, (const char *[]){NULL}, 1, &none));
  REFUSED(recshard_select_columns(a, (const char *[]){"b"}, 1, &none));
  REFUSED(recshard_concat(NULL, 0, &none));
  REFUSED(recshard_concat(PARTS(a, NULL), 2, &none));
  assert(strcmp(recshard_last_error(), "`parts[1]` is null") == 0);
  REFUSED(recshard_zip(PARTS(a, b), 2, &none));
  REFUSED(recshard_zip(NULL, 0, &none));
  REFUSED(recshard_pack(a, NULL, 4, NULL, &none));
  REFUSED(recshard_pack(a, "tokens", 0, NULL, &none));
  REFUSED(recshard_pack(a, "tokens", 4, OPTIONS("separator=256"), &none));
  recshard_dataset *parents[] = {a, b, chosen, narrow};
  for (int at = 0; at < 4; at++) recshard_close(parents[at]);

  int64_t expected[] = {29, 25, 21, 7, 7, 0};
  uint32_t lengths[6];
  assert(recshard_len(joined) == 6 && integer_at(both, 12, "a") == 12 && integer_at(both, 12, "b") == 12);
  OK(recshard_lengths(joined, "tokens", lengths, 6));
  for (int at = 0; at < 6; at++) {
    assert(integer_at(joined, at, "a") == expected[at] && lengths[at] == expected[at] % 3 + 1);
  }
  REFUSED(recshard_lengths(joined, "tokens", lengths, 5));
  REFUSED(recshard_lengths(joined, "tokens", NULL, 6));

  // A sample's number is its index in the slice, and a view has the digest of its stored copy.
  recshard_epoch *epoch;
  recshard_sample sample;
  recshard_writer *writer;
  OK(recshard_epoch_create(backwards, NULL, &epoch));
  OK(recshard_writer_create_with("backwards", OPTIONS("encoding=fields"), &writer));
  while (recshard_epoch_next(epoch, &sample) == RECSHARD_OK) {
    assert(sample.number < 3 && integer_of(sample.record, "a") == expected[sample.number]);
    OK(recshard_writer_write(writer, sample.record.data, sample.record.size));
  }
  OK(recshard_writer_finish(writer));
  assert_digest("backwards", backwards);
  recshard_epoch_free(epoch);
  recshard_close(backwards);
  recshard_close(joined);
  recshard_close(both);

  recshard_dataset *damaged = open_golden("damaged/flipped.recs", NULL), *part;
  OK(recshard_slice(damaged, 20, 30, 1, &part));
  assert(!recshard_digest(part) && recshard_last_error_status() == RECSHARD_CORRUPT);
  recshard_close(part);
  recshard_close(damaged);
}

static void batches_are_padded_and_cast(void) {
  recshard_dataset *packed, *dataset = write_numbered("n");
  recshard_epoch *epoch;
  recshard_typed_batch *batch;
  OK(recshard_epoch_create(dataset, OPTIONS("shuffle=false"), &epoch));
  REFUSED(recshard_epoch_next_batch(epoch, &batch));
  OK(recshard_epoch_set_batches(
      epoch, 2,
      TENSORS(OPTIONS("field=tokens", "dtype=i2", "pad=-1"),
              OPTIONS("column=n", "column=tokens", "dtype=f4", "pad=tokens=0.5")),
      2, NULL));
  const char *const *wrong[] = {
      NULL,
      OPTIONS("field=n", "column=n"),
      OPTIONS("field=n", "field=tokens"),
      OPTIONS("field=n", "dtype=float"),
      OPTIONS("field=n", "pad=zero"),
      OPTIONS("field=n", "pad=tokens=0"),
      OPTIONS("field=n", "type=f4"),
  };
  for (int at = 0; at < 7; at++) REFUSED(recshard_epoch_set_batches(epoch, 2, &wrong[at], 1, NULL));
  REFUSED(recshard_epoch_set_batches(epoch, 0, NULL, 0, NULL));
  REFUSED(recshard_epoch_set_batches(epoch, 2, NULL, 1, NULL));
  REFUSED(recshard_epoch_set_batches(NULL, 2, NULL, 0, NULL));
  REFUSED(recshard_epoch_next_batch(epoch, NULL));
  REFUSED(recshard_epoch_next_batch(NULL, &batch));

  OK(recshard_epoch_next_batch(epoch, &batch));
  assert(batch->count == 2 && batch->tensor_count == 2 && !batch->records && batch->numbers[1] == 1);
  assert_matrix(batch->tensors[0], "i2", 2, 2, (int16_t[]){0, -1, 1, 1}, 8);
  assert_matrix(batch->tensors[1], "f4", 2, 3, (float[]){0, 0, 0.5, 1, 1, 1}, 24);
  recshard_typed_batch_free(batch);

  // Ragged values without padding fail, and the epoch goes on from there with other settings.
  OK(recshard_epoch_set_batches(epoch, 2, TENSORS(OPTIONS("field=tokens")), 1, NULL));
  for (int again = 0; again < 2; again++) {
    assert(recshard_epoch_next_batch(epoch, &batch) == RECSHARD_INVALID_RECORD && !batch);
  }
  OK(recshard_epoch_set_batches(epoch, 20, NULL, 0, OPTIONS("drop_last=true")));
  recshard_typed_batch *none;
  OK(recshard_epoch_next_batch(epoch, &batch));
  assert(recshard_epoch_next_batch(epoch, &none) == RECSHARD_END && !none);
  recshard_epoch_free(epoch);
  assert(batch->count == 20 && batch->tensor_count == 0);
  for (int at = 0; at < 20; at++) assert(integer_of(batch->records[at], "n") == at + 2);
  recshard_typed_batch_free(batch);

  OK(recshard_pack(dataset, "tokens", 4, OPTIONS("separator=99", "segments=true"), &packed));
  OK(recshard_epoch_create(packed, OPTIONS("shuffle=false"), &epoch));
  OK(recshard_epoch_set_batches(epoch, 2, TENSORS(OPTIONS("field=tokens"), OPTIONS("field=segments")), 2, NULL));
  OK(recshard_epoch_next_batch(epoch, &batch));
  assert_matrix(batch->tensors[0], "u1", 2, 4, (uint8_t[]){0, 99, 1, 1, 99, 2, 2, 2}, 8);
  assert_matrix(batch->tensors[1], "i4", 2, 4, (int32_t[]){0, 0, 1, 1, 0, 1, 1, 1}, 32);
  recshard_typed_batch_free(batch);
  recshard_typed_batch_free(NULL);
  recshard_epoch_free(epoch);
  recshard_close(packed);
  recshard_close(dataset);
}

static void a_batch_marks_the_filler_of_a_lost_record(void) {
  recshard_dataset *part, *dataset = open_golden("damaged/flipped.recs", OPTIONS("skip_damaged=true"));
  recshard_epoch *epoch;
  recshard_typed_batch *batch;
  recshard_gap gap;
  OK(recshard_slice(dataset, 19, 25, 1, &part));
  OK(recshard_epoch_create(part, OPTIONS("shuffle=false", "world_size=2"), &epoch));
  OK(recshard_epoch_set_batches(epoch, 3, NULL, 0, NULL));
  OK(recshard_epoch_next_batch(epoch, &batch));
  assert(batch->count == 3 && !batch->is_filler[0] && batch->is_filler[1] && !batch->is_filler[2]);
  OK(recshard_epoch_gap(epoch, 0, &gap));
  assert(gap.start == 21 && gap.end == 22 && batch->numbers[2] == 4);
  recshard_typed_batch_free(batch);
  recshard_epoch_free(epoch);
  recshard_close(part);
  recshard_close(dataset);
}

static void a_mix_of_views_resumes_in_batches(void) {
  recshard_dataset *even, *odd, *dataset = write_numbered("n");
  recshard_mix *mix, *none;
  recshard_epoch *epoch;
  OK(recshard_slice(dataset, 0, 30, 2, &even));
  OK(recshard_select(dataset, (uint64_t[]){1, 3}, 2, &odd));
  OK(recshard_mix_create(PARTS(even, odd), 2, &mix));
  OK(recshard_mix_set_weights(mix, 0, (double[]){3, 1}, 2));
  OK(recshard_mix_set_weights(mix, 40, (double[]){0, 1}, 2));
  OK(recshard_mix_set_length(mix, 50));
  REFUSED(recshard_mix_create(NULL, 0, &none));
  REFUSED(recshard_mix_create(PARTS(NULL), 1, &none));
  REFUSED(recshard_mix_set_weights(mix, 0, (double[]){1}, 1));
  REFUSED(recshard_mix_set_weights(mix, 0, (double[]){1, -1}, 2));
  REFUSED(recshard_mix_set_weights(mix, 0, NULL, 2));
  REFUSED(recshard_mix_set_length(mix, UINT64_MAX));
  REFUSED(recshard_mix_set_length(NULL, 1));
  REFUSED(recshard_mix_epoch(NULL, NULL, &epoch));
  recshard_close(even);
  recshard_close(odd);
  recshard_close(dataset);

  int64_t order[50], odd_ones = 0;
  recshard_sample sample;
  OK(recshard_mix_epoch(mix, OPTIONS("seed=5"), &epoch));
  for (int at = 0; at < 50; at++) {
    OK(recshard_epoch_next(epoch, &sample));
    order[at] = integer_of(sample.record, "n");
    assert((uint64_t)order[at] == (sample.number < 15 ? 2 * sample.number : 2 * (sample.number - 15) + 1));
    odd_ones += order[at] % 2;
  }
  assert(odd_ones == 10 + 10 && recshard_epoch_next(epoch, &sample) == RECSHARD_END);
  recshard_epoch_free(epoch);

  // Two ranks take a batch of 8 each, and then one rank takes the rest.
  const char *state;
  char resume[512];
  recshard_typed_batch *batch;
  OK(recshard_mix_epoch(mix, OPTIONS("seed=5", "rank=1", "world_size=2"), &epoch));
  OK(recshard_epoch_set_batches(epoch, 8, TENSORS(OPTIONS("field=n")), 1, NULL));
  OK(recshard_epoch_next_batch(epoch, &batch));
  for (int at = 0; at < 8; at++) assert(((int64_t *)batch->tensors[0].data)[at] == order[2 * at + 1]);
  recshard_typed_batch_free(batch);
  OK(recshard_epoch_state(epoch, &state));
  snprintf(resume, sizeof resume, "resume=%s", state);
  recshard_epoch_free(epoch);

  OK(recshard_mix_epoch(mix, OPTIONS(resume), &epoch));
  recshard_mix_free(mix);
  recshard_mix_free(NULL);
  OK(recshard_epoch_set_batches(epoch, 100, TENSORS(OPTIONS("field=n")), 1, NULL));
  OK(recshard_epoch_next_batch(epoch, &batch));
  assert(batch->count == 34 && memcmp(batch->tensors[0].data, order + 16, 34 * sizeof *order) == 0);
  recshard_typed_batch_free(batch);
  recshard_epoch_free(epoch);
}

static void arrow_goes_out_and_in(void) {
  recshard_dataset *dataset = open_golden("origin", NULL);
  recshard_writer *writer;
  struct ArrowArrayStream stream;
  OK(recshard_arrow_stream(dataset, &stream));
  OK(recshard_writer_create("through-arrow", &writer));
  OK(recshard_writer_write_arrow(writer, &stream));
  assert(!stream.release);
  REFUSED(recshard_writer_write_arrow(writer, &stream));
  OK(recshard_writer_finish(writer));
  assert_digest("through-arrow", dataset);
  recshard_close(dataset);

  dataset = open_golden("damaged/flipped.recs", NULL);
  OK(recshard_arrow_stream(dataset, &stream));
  recshard_close(dataset);
  struct ArrowArray array;
  int code;
  while ((code = stream.get_next(&stream, &array)) == 0) {
    assert(array.release && array.n_children == 1);
    array.release(&array);
  }
  assert(code == EINVAL && strstr(stream.get_last_error(&stream), "flipped.recs"));
  stream.release(&stream);
}

static void parity_puts_a_shard_back(void) {
  OK(recshard_protect("copy", "100%"));
  assert(remove("copy/data-00000-of-00001.recs") == 0);
  assert(recshard_validate("copy") == RECSHARD_CORRUPT);
  OK(recshard_restore("copy"));
  OK(recshard_validate("copy"));
}

// Gives the field "id" of the records that rank 1 has of a mix of views, read in lanes and batches.
static void read_mix_in_lanes(int64_t found[24]) {
  recshard_dataset *dataset, *even, *odd;
  recshard_mix *mix;
  recshard_epoch *epoch;
  recshard_typed_batch *batch;
  recshard_gap gap;
  OK(recshard_open("id", &dataset));
  OK(recshard_slice(dataset, 0, 30, 2, &even));
  OK(recshard_select(dataset, (uint64_t[]){11, 13, 15}, 3, &odd));
  OK(recshard_mix_create(PARTS(even, odd), 2, &mix));
  OK(recshard_mix_set_length(mix, 48));
  OK(recshard_mix_epoch(mix, OPTIONS("seed=5", "lanes=2", "rank=1", "world_size=2"), &epoch));
  OK(recshard_epoch_set_batches(epoch, 8, TENSORS(OPTIONS("field=id")), 1, NULL));
  for (int at = 0; at < 24; at += 8) {
    OK(recshard_epoch_next_batch(epoch, &batch));
    assert(batch->count == 8);
    memcpy(found + at, batch->tensors[0].data, 8 * sizeof *found);
    for (int place = 0; place < 8; place++) {
      int64_t number = (int64_t)batch->numbers[place];
      assert(!batch->is_filler[place] && found[at + place] == (number < 15 ? 2 * number : 2 * number - 19));
    }
    recshard_typed_batch_free(batch);
  }
  assert(recshard_epoch_next_batch(epoch, &batch) == RECSHARD_END);
  assert(recshard_epoch_gap(epoch, 0, &gap) == RECSHARD_END);
  recshard_epoch_free(epoch);
  recshard_mix_free(mix);
  recshard_close(even);
  recshard_close(odd);
  recshard_close(dataset);
}

static void parity_heals_the_batches_of_a_mix_in_lanes(void) {
  int64_t before[24], after[24];
  recshard_close(write_numbered("id"));
  OK(recshard_protect("id", "100%"));
  read_mix_in_lanes(before);

  // This shard has the records 10 to 19. Its first half is wiped out.
  FILE *shard = fopen("id/data-00001-of-00003.recs", "r+b");
  assert(shard && fseek(shard, 0, SEEK_END) == 0);
  long size = ftell(shard);
  rewind(shard);
  for (long at = 0; at < size / 2; at++) assert(fputc(0, shard) == 0);
  assert(fclose(shard) == 0 && recshard_validate("id") == RECSHARD_CORRUPT);

  read_mix_in_lanes(after);
  int healed = 0;
  for (int at = 0; at < 24; at++) healed += after[at] / 10 == 1;
  assert(healed > 0 && memcmp(before, after, sizeof before) == 0);
}

static void *read_all(void *dataset) {
  assert(!*recshard_last_error() && !recshard_last_error_file());
  for (uint64_t index = 0; index < 60; index++) {
    uint8_t *data;
    size_t size;
    assert(recshard_get(dataset, index, &data, &size) == (index == 21 ? RECSHARD_CORRUPT : RECSHARD_OK));
    recshard_free(data, size);
  }
  return NULL;
}

static void threads_share_a_dataset_but_not_their_errors(void) {
  recshard_dataset *dataset = open_golden("damaged/flipped.recs", NULL);
  pthread_t threads[3];
  REFUSED(recshard_validate(NULL));
  for (int at = 0; at < 3; at++) assert(pthread_create(&threads[at], NULL, read_all, dataset) == 0);
  for (int at = 0; at < 3; at++) assert(pthread_join(threads[at], NULL) == 0);
  assert(strcmp(recshard_last_error(), "`path` is null") == 0);
  recshard_close(dataset);
}

static void null_pointers_and_wrong_options_are_errors(void) {
  recshard_dataset *other, *dataset = open_golden("origin", NULL);
  recshard_writer *writer;
  recshard_batch *batch;
  recshard_records *records;
  recshard_epoch *epoch;
  recshard_value *value;
  const recshard_value *item;
  recshard_bytes bytes;
  recshard_sample sample;
  recshard_gap gap;
  struct ArrowArrayStream stream;
  const char *text;
  uint8_t *data;
  uint64_t number = 0;
  size_t size;
  REFUSED(recshard_open(NULL, &other));
  REFUSED(recshard_open("copy", NULL));
  REFUSED(recshard_open_with("copy", OPTIONS("thread=2"), &other));
  REFUSED(recshard_open_with("copy", OPTIONS("threads=many"), &other));
  REFUSED(recshard_open_with("copy", OPTIONS("mmap"), &other));
  assert(recshard_len(NULL) == 0 && !recshard_encoding(NULL) && !recshard_digest(NULL));
  assert(!recshard_identity(NULL) && !recshard_last_error_offset(NULL));
  assert(!recshard_last_error_records(NULL, NULL));
  REFUSED(recshard_get(NULL, 0, &data, &size));
  REFUSED(recshard_get(dataset, 0, NULL, &size));
  REFUSED(recshard_get(dataset, 0, &data, NULL));
  REFUSED(recshard_metadata(dataset, NULL, &data, &size));
  REFUSED(recshard_get_batch(dataset, NULL, 1, &batch));
  REFUSED(recshard_get_batch(dataset, &number, SIZE_MAX, &batch));
  REFUSED(recshard_batch_get(NULL, 0, &bytes));
  REFUSED(recshard_scan(NULL, 0, 1, &records));
  REFUSED(recshard_records_next(NULL, &sample));
  REFUSED(recshard_records_gap(NULL, 0, &gap));
  REFUSED(recshard_epoch_create(NULL, NULL, &epoch));
  REFUSED(recshard_epoch_create(dataset, OPTIONS("rank=1"), &epoch));
  REFUSED(recshard_epoch_create(dataset, OPTIONS("resume={"), &epoch));
  REFUSED(recshard_epoch_next(NULL, &sample));
  REFUSED(recshard_epoch_remaining(NULL, &number));
  REFUSED(recshard_epoch_state(NULL, &text));
  REFUSED(recshard_epoch_gap(NULL, 0, &gap));
  REFUSED(recshard_fields_parse(NULL, 1, &value));
  REFUSED(recshard_fields_get(NULL, "a", &item));
  REFUSED(recshard_arrow_stream(NULL, &stream));
  REFUSED(recshard_arrow_stream(dataset, NULL));
  REFUSED(recshard_protect("copy", NULL));
  REFUSED(recshard_restore(NULL));
  REFUSED(recshard_writer_create(NULL, &writer));
  REFUSED(recshard_writer_create_with("new", OPTIONS("compression=zip"), &writer));
  REFUSED(recshard_writer_write(NULL, (const uint8_t *)"a", 1));
  REFUSED(recshard_writer_finish(NULL));
  OK(recshard_writer_create("new", &writer));
  REFUSED(recshard_writer_write(writer, NULL, 1));
  REFUSED(recshard_writer_write_fields(writer, NULL, 0));
  REFUSED(recshard_writer_write_arrow(writer, NULL));
  recshard_writer_abort(writer);
  assert(recshard_open("new", &other) == RECSHARD_IO);

  recshard_close(dataset);
  recshard_close(NULL);
  recshard_free(NULL, 0);
  recshard_batch_free(NULL);
  recshard_records_free(NULL);
  recshard_epoch_free(NULL);
  recshard_fields_free(NULL);
  recshard_writer_abort(NULL);
}

int main(int argc, char **argv) {
  assert(argc == 2);
  testdata = argv[1];
  records_are_any_bytes();
  the_end_damage_and_failure_differ();
  ranks_share_an_epoch();
  fields_come_back_as_they_were();
  views_outlive_their_parents();
  batches_are_padded_and_cast();
  a_batch_marks_the_filler_of_a_lost_record();
  a_mix_of_views_resumes_in_batches();
  arrow_goes_out_and_in();
  parity_puts_a_shard_back();
  parity_heals_the_batches_of_a_mix_in_lanes();
  threads_share_a_dataset_but_not_their_errors();
  null_pointers_and_wrong_options_are_errors();
  puts(recshard_version());
  return 0;
}
