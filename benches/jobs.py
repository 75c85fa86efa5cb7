"""Measures whole jobs, and prints a line of JSON for each: jobs.py SCRATCH [JOB...]"""

import json
import os
import sys
import tempfile
from pathlib import Path

# LitData would ask a server for its latest version.
os.environ.update(LITDATA_DISABLE_VERSION_CHECK="1", LANCE_LOG="error")

# PyTorch is loaded first, because conda's build needs a newer C++ library than the others load.
import training_jobs  # isort: skip
import table_jobs

JOBS = {
    "shuffled `float32` batches of a table": training_jobs.table_batches,
    "shuffled batches of image arrays": training_jobs.array_batches,
    "shuffled, packed token sequences": training_jobs.token_batches,
    "JPEGs through two workers": training_jobs.photo_loader,
    "a table of text into Arrow": table_jobs.text_to_arrow,
    "a table of numbers into Arrow": table_jobs.numbers_to_arrow,
    "convert CSV": table_jobs.convert_csv,
    "convert Parquet": table_jobs.convert_parquet,
    "convert gzipped JSON Lines": table_jobs.convert_json_lines,
}

if __name__ == "__main__":
    scratch, wanted = sys.argv[1], sys.argv[2:]
    for title, job in JOBS.items():
        if not wanted or job.__name__ in wanted:
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                print(json.dumps({"job": title} | job(Path(folder)).run()), flush=True)
