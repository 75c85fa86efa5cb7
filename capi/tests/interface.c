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
  arrow_goes_out_and_in();
  parity_puts_a_shard_back();
  threads_share_a_dataset_but_not_their_errors();
  null_pointers_and_wrong_options_are_errors();
  puts(recshard_version());
  return 0;
}
