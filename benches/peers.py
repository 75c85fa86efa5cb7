"""How each format is written and read. Each is given its fastest documented settings."""

import os
import struct
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

Scan = Callable[[], Iterable[bytes]]


@dataclass
class Reader:
    """An open file, ready for random access."""

    get: Callable[[int], bytes]
    batch: dict[str, Callable[[list[int]], Iterable[bytes]]] = field(default_factory=dict)
    close: Callable[[], object] = lambda: None


@dataclass
class Peer:
    """One format at one setting. ``group`` is the record count of about 1 MiB."""

    name: str
    package: str
    codec: str | None = None

    def write(self, folder: Path, records: Iterable[bytes], group: int) -> None:
        raise NotImplementedError

    def scans(self, folder: Path, group: int) -> dict[str, Scan]:
        """Ways to open the file and read it all; the plainest comes first."""
        raise NotImplementedError

    def open(self, folder: Path) -> Reader:
        raise NotImplementedError


def batched(records: Iterable[bytes], size: int) -> Iterator[list[bytes]]:
    source = iter(records)
    while batch := list(islice(source, size)):
        yield batch


def by_ranges(read: Callable[[int, int], list[bytes]], count: int, step: int) -> Iterable[bytes]:
    return chain.from_iterable(read(i, min(i + step, count)) for i in range(0, count, step))


@dataclass
class ArrayRecord(Peer):
    grouped: bool = False  # False is group_size:1, the documented random-access setting.

    def write(self, folder: Path, records: Iterable[bytes], group: int) -> None:
        from array_record.python.array_record_module import ArrayRecordWriter

        codec = "zstd:3" if self.codec else "uncompressed"
        options = f"group_size:{group if self.grouped else 1},{codec}"
        writer = ArrayRecordWriter(str(folder / "data"), options)
        for record in records:
            writer.write(record)
        writer.close()

    def scans(self, folder: Path, group: int) -> dict[str, Scan]:
        from array_record.python.array_record_module import ArrayRecordReader

        def one_by_one() -> Iterator[bytes]:
            reader = ArrayRecordReader(str(folder / "data"))
            for _ in range(reader.num_records()):
                yield reader.read()
            reader.close()

        def ranges(step: int) -> Iterator[bytes]:
            reader = ArrayRecordReader(str(folder / "data"))
            yield from by_ranges(reader.read, reader.num_records(), step)
            reader.close()

        return {
            "read()": one_by_one,
            "read(a,b) 1MiB": partial(ranges, group),
            "read(a,b) 8MiB": partial(ranges, 8 * group),
        }

    def open(self, folder: Path) -> Reader:
        from array_record.python.array_record_module import ArrayRecordReader

        options = "readahead_buffer_size:0,max_parallelism:0"
        reader = ArrayRecordReader(str(folder / "data"), options)
        return Reader(lambda i: reader.read([i])[0], {"read(list)": reader.read}, reader.close)


@dataclass
class Bagz(Peer):
    limits: str = "ON_DISK"  # IN_MEMORY loads the index at open.

    def _path(self, folder: Path) -> str:
        return str(folder / ("data.bagz" if self.codec else "data.bag"))

    def _reader(self, folder: Path, threads: int) -> Any:
        import bagz

        # The default of 100 threads makes a batch from a local file 30-40 times slower.
        limits = getattr(bagz.LimitsStorage, self.limits)
        options = bagz.Reader.Options(limits_storage=limits, max_parallelism=threads)
        return bagz.Reader(self._path(folder), options)

    def write(self, folder: Path, records: Iterable[bytes], group: int) -> None:
        import bagz

        with bagz.Writer(self._path(folder)) as writer:  # .bagz is zstd, default level
            for record in records:
                writer.write(record)

    def scans(self, folder: Path, group: int) -> dict[str, Scan]:
        def ranges(threads: int) -> Iterable[bytes]:
            reader = self._reader(folder, threads)
            return by_ranges(lambda a, b: reader[a:b].read(), len(reader), group)

        def by_index() -> Iterable[bytes]:
            reader = self._reader(folder, 1)
            return map(reader.__getitem__, range(len(reader)))

        return {
            "iter": lambda: iter(self._reader(folder, os.cpu_count() or 1)),
            "by index": by_index,
            "slice.read 1 thread": partial(ranges, 1),
            "slice.read all cores": partial(ranges, os.cpu_count() or 1),
        }

    def open(self, folder: Path) -> Reader:
        reader = self._reader(folder, 1)
        threaded: list[Any] = []  # Opened on first use, to keep it out of the open time.

        def read_threaded(indices: list[int]) -> list[bytes]:
            if not threaded:
                threaded.append(self._reader(folder, os.cpu_count() or 1))
            records: list[bytes] = threaded[0].read_indices(indices)
            return records

        batch = {"1 thread": reader.read_indices, "all cores": read_threaded}
        return Reader(reader.__getitem__, batch)


class Granular(Peer):
    def write(self, folder: Path, records: Iterable[bytes], group: int) -> None:
        import granular

        with granular.BagWriter(folder / "data.bag") as writer:
            for batch in batched(records, group):
                for record in batch:
                    writer.append(record, flush=False)
                writer.flush()

    def scans(self, folder: Path, group: int) -> dict[str, Scan]:
        import granular

        def ranges() -> Iterator[bytes]:
            with granular.BagReader(folder / "data.bag") as reader:
                yield from by_ranges(lambda a, b: reader[range(a, b)], len(reader), group)

        return {"range": ranges}

    def open(self, folder: Path) -> Reader:
        import granular

        reader = granular.BagReader(folder / "data.bag")
        return Reader(reader.__getitem__, close=reader.close)


@dataclass
class Lance(Peer):
    """One binary column in a Lance file; ``lance.dataset`` was no faster."""

    def write(self, folder: Path, records: Iterable[bytes], group: int) -> None:
        import pyarrow as pa
        from lance.file import LanceFileWriter

        encoding = {"lance-encoding:compression": self.codec or "none"}
        schema = pa.schema([pa.field("data", pa.binary(), False, encoding)])
        with LanceFileWriter(str(folder / "data.lance"), schema) as writer:
            for batch in batched(records, group):
                writer.write_batch(pa.record_batch([pa.array(batch, pa.binary())], schema=schema))

    @staticmethod
    def _records(results: Any) -> Iterable[bytes]:
        columns = (batch.column(0) for batch in results.to_batches())
        return chain.from_iterable(c.to_numpy(zero_copy_only=False).tolist() for c in columns)

    def scans(self, folder: Path, group: int) -> dict[str, Scan]:
        from lance.file import LanceFileReader

        path = str(folder / "data.lance")
        return {"read_all": lambda: self._records(LanceFileReader(path).read_all(batch_size=group))}

    def open(self, folder: Path) -> Reader:
        import lance
        from lance.file import LanceFileReader

        reader = LanceFileReader(str(folder / "data.lance"), session=lance.Session())

        def take(indices: list[int]) -> list[bytes]:
            ascending = sorted(set(indices))  # take_rows insists on this.
            found = dict(zip(ascending, self._records(reader.take_rows(ascending)), strict=True))
            return [found[i] for i in indices]

        return Reader(lambda i: take([i])[0], {"take_rows": take})


class Lmdb(Peer):
    KEY = struct.Struct(">Q")

    def write(self, folder: Path, records: Iterable[bytes], group: int) -> None:
        import lmdb

        keys = map(self.KEY.pack, range(sys.maxsize))
        with lmdb.open(str(folder), map_size=1 << 36, sync=False, lock=False) as env:
            for batch in batched(records, group):
                with env.begin(write=True) as txn:
                    txn.cursor().putmulti(
                        zip(islice(keys, len(batch)), batch, strict=True), append=True
                    )

    def scans(self, folder: Path, group: int) -> dict[str, Scan]:
        import lmdb

        def cursor() -> Iterator[bytes]:
            with lmdb.open(str(folder), readonly=True, lock=False) as env, env.begin() as txn:
                yield from txn.cursor().iternext(keys=False)

        return {"cursor": cursor}

    def open(self, folder: Path) -> Reader:
        import lmdb

        env: Any = lmdb.open(str(folder), readonly=True, lock=False)
        txn, key = env.begin(), self.KEY.pack

        def get_many(indices: list[int]) -> Iterable[bytes]:
            return map(itemgetter(1), txn.cursor().getmulti(list(map(key, indices))))

        return Reader(lambda i: txn.get(key(i)), {"getmulti": get_many}, env.close)


@dataclass
class Recshard(Peer):
    solid: bool = False

    def write(self, folder: Path, records: Iterable[bytes], group: int) -> None:
        import recshard

        with recshard.Writer(
            str(folder / "data"), self.codec or "none", self.solid, sync=False
        ) as writer:
            for record in records:
                writer.write(record)

    def scans(self, folder: Path, group: int) -> dict[str, Scan]:
        import recshard

        return {"iter": lambda: iter(recshard.open(str(folder / "data")))}

    def open(self, folder: Path) -> Reader:
        import recshard

        dataset = recshard.open(str(folder / "data"))
        return Reader(dataset.__getitem__, {"take": dataset.take})


PEERS: dict[str, Peer] = {
    peer.name: peer
    for peer in [
        Recshard("recshard", "recshard"),
        Bagz("bagz", "bagz"),
        Bagz("bagz-memidx", "bagz", limits="IN_MEMORY"),
        Lmdb("lmdb", "lmdb"),
        Granular("granular", "granular"),
        Lance("lance", "pylance"),
        ArrayRecord("arrayrecord-g1", "array-record"),
        ArrayRecord("arrayrecord-1M", "array-record", grouped=True),
        Recshard("recshard-zstd", "recshard", "zstd"),
        Bagz("bagz-zstd", "bagz", "zstd"),
        ArrayRecord("arrayrecord-g1-zstd", "array-record", "zstd"),
        Recshard("recshard-solid-zstd", "recshard", "zstd", solid=True),
        ArrayRecord("arrayrecord-1M-zstd", "array-record", "zstd", grouped=True),
    ]
}
