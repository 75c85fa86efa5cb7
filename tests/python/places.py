"""A dataset's place on a disk or in the mock store, for the tests of `copy` and `delete`."""

import json
import struct
import subprocess
import sys
import time

import zstandard

PARITY_MAGIC, SHARD_MAGIC, ZSTD_MAGIC = b"\x89RECPAR\n", b"\x89RCS\r\n\x1a\n", b"\x28\xb5\x2f\xfd"


class Folder:
    def __init__(self, path):
        self.path, self.url = path, str(path)

    def files(self):
        found = (file for file in self.path.rglob("*") if file.is_file())
        return {file.relative_to(self.path).as_posix(): file.read_bytes() for file in found}

    def put(self, name, data):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        (self.path / name).write_bytes(data)

    def remove(self, name):
        (self.path / name).unlink()

    def kill_during(self, code, random):
        """Kills `code` after a random share of the time that a whole run took."""
        self.seconds = getattr(self, "seconds", None)
        with start(code) as child:
            began = time.perf_counter()
            if self.seconds is None:
                child.stdout.readline()
                self.seconds = time.perf_counter() - began
            else:
                time.sleep(random.random() * self.seconds)
            child.kill()


class Bucket:
    def __init__(self, store, key):
        self.store, self.prefix, self.url = store, f"{key}/", f"s3://{key}"

    def files(self):
        own = (item for item in self.store.objects.items() if item[0].startswith(self.prefix))
        return {key.removeprefix(self.prefix): data for key, data in own}

    def put(self, name, data):
        self.store.objects[self.prefix + name] = data

    def remove(self, name):
        del self.store.objects[self.prefix + name]

    def kill_during(self, code, random):
        """Kills `code` at a random one of the changes that a whole run made, or just after it."""
        self.changes, store, seen = getattr(self, "changes", None), self.store, []
        last = self.changes and random.randrange(self.changes)
        is_applied = random.random() < 0.5

        def hook(request):
            if request.method not in ("GET", "HEAD"):
                seen.append(request)
                if last is not None and len(seen) > last:
                    if is_applied and len(seen) == last + 1:
                        store.apply(request)
                    child.kill()
                    return None
            return store.apply(request)

        store.hook = hook
        with start(code) as child:
            child.stdout.readline()
        store.hook, self.changes = store.apply, self.changes or len(seen)


def start(code):
    """A process that is just about to run `code`, and then prints a line."""
    script = f"import recshard; print(flush=True); {code}; print(flush=True)"
    child = subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE)
    child.stdout.readline()
    return child


def reset(place, files):
    for name in place.files():
        place.remove(name)
    for name, data in files.items():
        place.put(name, data)


def flip(place, name, offset):
    data = bytearray(place.files()[name])
    data[offset] ^= 1
    place.put(name, bytes(data))


def shards(files):
    return json.loads(files["manifest.json"])["shards"]


def dictionaries(shard):
    """Each whole copy of the dictionary in a shard file, decoded."""
    at = 24
    while at + 72 <= len(shard) - 48:
        _, kind, codec, _, stored, decoded = struct.unpack_from("<2sBBIII", shard, at)
        body, at = shard[at + 72 : at + 72 + stored], at + 72 + stored
        if kind == 2 and len(body) == stored:
            yield zstandard.decompress(ZSTD_MAGIC + body, decoded) if codec else body


def manifest_in_parity(part):
    plain, packed = struct.unpack_from("<II", part, 40)
    return zstandard.decompress(part[64 : 64 + packed], plain)


def parity_parts(files):
    is_part = lambda name, data: data.startswith(PARITY_MAGIC) and "list" not in name  # noqa: E731
    return [data for name, data in files.items() if is_part(name, data)]


def holders(files, secret):
    """The files that have `secret` as it is, in a dictionary or in a copy of a manifest."""
    found, parts = [], parity_parts(files)
    for name, data in files.items():
        decoded = list(dictionaries(data)) if data.startswith(SHARD_MAGIC) else []
        decoded += [manifest_in_parity(data)] if data in parts else []
        found += [name] if any(secret in one for one in [data, *decoded]) else []
    return found


def rebuildable(files):
    """The identities of all the shards that any parity among the files could give back."""
    copies = [json.loads(manifest_in_parity(part)) for part in parity_parts(files)]
    return {shard["identity"] for copy in copies for shard in copy["shards"]}
