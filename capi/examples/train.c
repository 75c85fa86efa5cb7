// Writes a dataset of labelled images, and reads an epoch of it that stops and resumes in batches.
//
//   cc train.c $(pkg-config --cflags --libs recshard) -o train && ./train images

#include <inttypes.h>
#include <recshard.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void check(int status) {
  if (status != RECSHARD_OK) {
    fprintf(stderr, "%s\n", recshard_last_error());
    exit(status == RECSHARD_CORRUPT ? 1 : 3);
  }
}

static recshard_bytes text(const char *string) {
  return (recshard_bytes){(const uint8_t *)string, strlen(string)};
}

static void write_images(const char *path) {
  const char *options[] = {"encoding=fields", "shards=2", "overwrite=true", NULL};
  recshard_writer *writer;
  check(recshard_writer_create_with(path, options, &writer));
  for (int n = 0; n < 100; n++) {
    uint8_t pixels[2][3] = {{0, 0, 0}, {0, 0, (uint8_t)n}};
    uint64_t shape[] = {2, 3};
    recshard_value fields[] = {
        {.name = text("label"), .kind = RECSHARD_INT, .integer = n % 10},
        {.name = text("image"), .kind = RECSHARD_ARRAY, .dtype = "u1", .shape = shape, .count = 2,
         .bytes = {&pixels[0][0], sizeof pixels}},
    };
    check(recshard_writer_write_fields(writer, fields, 2));
  }
  check(recshard_writer_finish(writer));
}

// Takes at most `steps` records, and returns the sum of their labels.
static int64_t train(recshard_epoch *epoch, int steps) {
  int64_t sum = 0;
  for (int step = 0; step < steps; step++) {
    recshard_sample sample;
    int status = recshard_epoch_next(epoch, &sample);
    if (status == RECSHARD_END) break;
    check(status);

    recshard_value *fields;
    const recshard_value *label;
    check(recshard_fields_parse(sample.record.data, sample.record.size, &fields));
    check(recshard_fields_get(fields, "label", &label));
    sum += label->integer;
    recshard_fields_free(fields);
  }
  return sum;
}

// Takes the rest of the epoch in batches, and returns the sum of their labels.
static int64_t train_in_batches(recshard_epoch *epoch) {
  const char *images[] = {"field=image", "dtype=f4", NULL}, *labels[] = {"field=label", "dtype=i4", NULL};
  check(recshard_epoch_set_batches(epoch, 16, (const char *const *[]){images, labels}, 2, NULL));
  int64_t sum = 0;
  recshard_typed_batch *batch;
  int status;
  while ((status = recshard_epoch_next_batch(epoch, &batch)) != RECSHARD_END) {
    check(status);
    // batch->tensors[0] has the images, as floats of the shape {batch->count, 2, 3}.
    const int32_t *label = batch->tensors[1].data;
    for (size_t place = 0; place < batch->count; place++) sum += label[place];
    recshard_typed_batch_free(batch);
  }
  return sum;
}

int main(int argc, char **argv) {
  if (argc != 2) {
    fprintf(stderr, "usage: train FOLDER\n");
    return 2;
  }
  write_images(argv[1]);

  recshard_dataset *dataset;
  recshard_epoch *epoch;
  check(recshard_open(argv[1], &dataset));
  check(recshard_epoch_create(dataset, (const char *[]){"seed=7", NULL}, &epoch));
  int64_t sum = train(epoch, 30);

  const char *state;
  char resume[512];
  check(recshard_epoch_state(epoch, &state));
  snprintf(resume, sizeof resume, "resume=%s", state);
  recshard_epoch_free(epoch);

  check(recshard_epoch_create(dataset, (const char *[]){resume, NULL}, &epoch));
  sum += train_in_batches(epoch);
  printf("%" PRIu64 " records, whose labels add up to %" PRId64 "\n", recshard_len(dataset), sum);
  recshard_epoch_free(epoch);
  recshard_close(dataset);
  return 0;
}
