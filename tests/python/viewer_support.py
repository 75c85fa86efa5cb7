"""Starts `recshard view`, and makes the datasets that its tests show."""

import contextlib
import http.client
import io
import json
import os
import subprocess
import sys
import urllib.parse
import wave

import numpy as np
from support import store_manifest

import recshard

SCRIPT = "<script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'>"
SVG = b'<svg xmlns="http://www.w3.org/2000/svg" onload="window.hacked = 1"><rect/></svg>'


class Viewer:
    def __init__(self, process):
        self.process, self.address = process, process.stdout.readline().strip()
        self.url = urllib.parse.urlsplit(self.address)

    def request(self, path, method="GET", **headers):
        """`path` is below the token, unless it starts with a slash."""
        connection = http.client.HTTPConnection(self.url.netloc, timeout=60)
        connection.request(method, urllib.parse.urljoin(self.url.path, path), headers=headers)
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def api(self, name, **parameters):
        response = self.request(f"api/{name}?{urllib.parse.urlencode(parameters)}")
        assert response.status == 200, response.body
        return json.loads(response.body)


@contextlib.contextmanager
def viewing(*paths, options=("--no-open",)):
    arguments = [sys.executable, "-m", "recshard", "view", *map(str, paths), *options]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield Viewer(process)
        finally:
            process.kill()


def sound(seconds, pitch=440):
    with wave.open(out := io.BytesIO(), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        times = np.arange(int(16_000 * seconds)) / 16_000
        file.writeframes((np.sin(2 * np.pi * pitch * times) * 9000).astype("<i2").tobytes())
    return out.getvalue()


def repeat_shard(folder, count):
    """Makes the one shard of the dataset in `folder` each of `count` shards, by hard links."""
    manifest = json.loads((folder / "manifest.json").read_text())
    (shard,) = manifest["shards"]
    names = [f"data-{n:05}-of-{count:05}.recs" for n in range(count)]
    for name in names:
        os.link(folder / shard["name"], folder / name)
    (folder / shard["name"]).unlink()
    manifest["shards"] = [shard | {"name": name} for name in names]
    del manifest["checksum"]
    store_manifest(folder, manifest)


class Trap:
    """Its pickle makes the folder `path` when it is loaded."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def hostile(path):
    """A dataset with markup in its name, its notes, its field names, its classes and its values."""
    records = [
        {SCRIPT: SCRIPT, "label": 0, "file": SVG, "nested": {SCRIPT: [SCRIPT]}},
        {SCRIPT: "abc\u202edef\0", "label": 0, "file": b"<!doctype html>" + SCRIPT.encode()},
        {SCRIPT: "w" * 2_000_000, "label": 0, "file": b"GIF89a" + SCRIPT.encode(), "__proto__": 1},
    ]
    notes = {SCRIPT: SCRIPT, "features": json.dumps({"label": {"classes": [SCRIPT]}})}
    return recshard.convert(records, path / "<b onclick=x>it's", metadata=notes)
