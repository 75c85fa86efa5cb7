// Prints the line of testdata/conformance.txt for each path that it is given.

#include <inttypes.h>
#include <recshard.h>
#include <stdio.h>
#include <string.h>

typedef struct {
  uint64_t count;
  uint32_t sum;
} tally;

static void add(tally *all, const uint8_t *data, size_t size) {
  for (size_t at = 0; at < size; at++) all->sum = all->sum * 31 + data[at];
  all->sum = all->sum * 31 + (uint32_t)size + 1;
  all->count++;
}

static void print_damage(int status) {
  const char *file = recshard_last_error_file();
  const char *slash = file ? strrchr(file, '/') : NULL;
  printf(" %s %s", status == RECSHARD_CORRUPT ? "corrupt" : "failed", slash ? slash + 1 : "?");
}

static void describe(const char *path) {
  recshard_dataset *dataset;
  int status = recshard_open(path, &dataset);
  if (status != RECSHARD_OK) {
    print_damage(status);
    return;
  }
  tally gets = {0, 0}, scan = {0, 0};
  for (uint64_t index = 0; index < recshard_len(dataset); index++) {
    uint8_t *data;
    size_t size;
    status = recshard_get(dataset, index, &data, &size);
    if (status == RECSHARD_OK) add(&gets, data, size);
    if (status != RECSHARD_OK && status != RECSHARD_CORRUPT) print_damage(status);
    recshard_free(data, size);
  }
  recshard_records *records;
  recshard_sample sample;
  status = recshard_scan(dataset, 0, UINT64_MAX, &records);
  while (status == RECSHARD_OK && (status = recshard_records_next(records, &sample)) == RECSHARD_OK) {
    add(&scan, sample.record.data, sample.record.size);
  }
  printf(" len %" PRIu64 " get %" PRIu64 " %08" PRIx32 " scan %" PRIu64 " %08" PRIx32,
         recshard_len(dataset), gets.count, gets.sum, scan.count, scan.sum);
  uint64_t start, end;
  if (status == RECSHARD_END) {
    printf(" end");
  } else {
    print_damage(status);
    if (recshard_last_error_records(&start, &end)) printf(" %" PRIu64, start);
  }
  recshard_records_free(records);
  recshard_close(dataset);
}

int main(int argc, char **argv) {
  for (int at = 1; at < argc; at++) {
    printf("%s", argv[at]);
    describe(argv[at]);
    printf("\n");
  }
  return 0;
}
