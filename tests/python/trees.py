"""Makes the files of a tree, and puts them into each kind of container."""

import csv
import gzip
import io
import json
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq


def encoded(name, rows):
    """The bytes of a file of this name that holds `rows`."""
    if name.endswith(".gz"):
        return gzip.compress(encoded(name.removesuffix(".gz"), rows))
    if name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), out := io.BytesIO())
        return out.getvalue()
    if name.endswith(".csv"):
        writer = csv.DictWriter(out := io.StringIO(), list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
        return out.getvalue().encode()
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def as_bytes(files):
    """`files` with each value as bytes. A value may be text, or the rows of its file."""
    convert = {bytes: lambda _, data: data, str: lambda _, text: text.encode(), list: encoded}
    return {name: convert[type(value)](name, value) for name, value in files.items()}


def put(folder, files):
    for name, data in as_bytes(files).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def put_zip(path, files, top="", slash="/"):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in as_bytes(files).items():
            archive.writestr((top + name).replace("/", slash), data)
    return path


def put_tar(path, files, top=""):
    with tarfile.open(path, "w:gz" if path.suffix == ".gz" else "w") as archive:
        for name, data in as_bytes(files).items():
            member = tarfile.TarInfo(top + name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return path


def decoded(dataset):
    return [json.loads(row) if isinstance(row, bytes) else row for row in dataset]
