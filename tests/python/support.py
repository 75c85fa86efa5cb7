import importlib
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import xxhash

ROOT = Path(__file__).parents[2]


def conformance():
    """The lines of `testdata/conformance.txt`, by the path that each is about."""
    lines = (ROOT / "testdata" / "conformance.txt").read_text().splitlines()
    return {line.split()[0]: line for line in lines if not line.startswith("#")}


def blocks(page, language):
    """The examples in this `language` on a page of the docs."""
    found = re.findall(f"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.M | re.S)
    assert found
    return found


def lacking(what):
    """Skips, unless this is the run that must test everything."""
    if os.environ.get("RECSHARD_TEST_ALL"):
        pytest.fail(f"{what} is not installed")
    pytest.skip(f"{what} is not installed; .ci/run installs it", allow_module_level=True)


def need(module):
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        lacking(module)


def command(*arguments, status=0):
    done = subprocess.run(
        [sys.executable, "-m", "recshard", *map(str, arguments)], capture_output=True
    )
    assert done.returncode == status, done.stderr.decode()
    return done


def numbered(count):
    return [b"record %06d" % number for number in range(count)]


def store_manifest(folder, fields):
    """Writes a manifest with these `fields` and their checksum."""
    covered = (json.dumps(fields)[:-1] + ', "checksum": "').encode()
    checksum = xxhash.xxh3_128_intdigest(covered)
    (folder / "manifest.json").write_bytes(b'%s%032x"\n}\n' % (covered, checksum))


def damage(folder, record):
    """Flips a bit of an uncompressed record, and returns the path of its shard."""
    (shard,) = (shard for shard in folder.glob("*.recs") if record in shard.read_bytes())
    shard.write_bytes(shard.read_bytes().replace(record, bytes([record[0] ^ 1]) + record[1:]))
    return shard
