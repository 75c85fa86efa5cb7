# The docstrings here are also those of the module itself: `build.rs` compiles them in.

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from os import PathLike
from types import TracebackType
from typing import Any, Literal, Self, SupportsIndex, TypeAlias, final, overload

from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._errors import Gap
from ._images import ImageField
from ._origin import Origin

_Path: TypeAlias = str | PathLike[str]
_Arrays: TypeAlias = str | ImageField | Sequence[str | ImageField | Sequence[str]]
_Columns: TypeAlias = _Arrays | Mapping[str, _Arrays]
_Progress: TypeAlias = Callable[[int, int], object] | None
_Tail: TypeAlias = Literal["keep", "drop", "pad"]

__version__: str

def open(
    path: _Path | Sequence[_Path],
    mmap: bool | None = None,
    skip_damaged: bool = False,
    *,
    max_lost: int | None = None,
    unpickle: bool = False,
    threads: int = 0,
    cache: _Path | None = None,
    cache_size: int = 10737418240,
) -> Dataset:
    """Opens a dataset or a saved view. Every read from it is checked.

    Args:
        path: A folder or a URL, a shard, a glob of shards, or a list of shards or folders.
        mmap: Whether to map the files into memory. By default, files on local disks are mapped if
            they fit in three quarters of the memory that the process may use. Network mounts and
            Windows read by position.
        skip_damaged: Iterate around damage instead of raising `CorruptError`. The first ten gaps
            give a `DamageWarning`, and the end of the pass gives one with the total. Indexing a
            lost record is still an error.
        max_lost: Raise after all, once one pass of one rank has skipped more records than this.
        unpickle: Load each record with pickle, which runs whatever code the data names.
        threads: How many threads decode. 0 is one for each core, or 16 for remote data.
        cache: A folder in which to keep what is read of remote shards.
        cache_size: The size of that cache in bytes, 10 GiB by default.

    Example:
        >>> _ = recshard.convert([{"n": 1}, {"n": 2}], "numbers")
        >>> recshard.open("numbers")[1]
        {'n': 2}
    """

def reopen(json: str, stored: Sequence[Dataset], unpickle: bool, may_stall: bool) -> Dataset: ...
def concat(datasets: Iterable[Dataset]) -> Dataset:
    """Returns a view of the records of several datasets, one after another.

    Args:
        datasets: They must have one encoding. Class names must agree, though one list of classes
            may extend another. To compare them, this opens a shard of each dataset.

    Example:
        >>> first, second = recshard.convert([b"a"], "first"), recshard.convert([b"b"], "second")
        >>> list(recshard.concat([first, second]))
        [b'a', b'b']
    """

def zip(datasets: Iterable[Dataset]) -> Dataset:
    """Returns a view whose records have the fields of several datasets, side by side.

    Records are paired by position. If one side may have been reordered, use `join`.

    Args:
        datasets: They must be equally long, and share no field name.

    Example:
        >>> texts = recshard.convert([{"text": "hello"}], "texts")
        >>> labels = recshard.convert([{"label": 1}], "labels")
        >>> recshard.zip([texts, labels])[0]
        {'label': 1, 'text': 'hello'}
    """

def index(
    path: _Path, lengths: str | None = None, *, key: str | None = None, threads: int = 0
) -> dict[str, int]:
    """Stores an index of a field beside a dataset, so that readers need no scan.

    Run it again after an append: it scans only the shards that lack a sound index. Index files may
    be deleted at any time, and a stale or damaged one is never used.

    Args:
        path: The dataset's folder or URL.
        lengths: A field to index for `pack`, `lengths`, `by_length`, `budget` and `bucket`.
        key: A field to index for `find`.
        threads: How many threads to work with. 0 is one for each core.

    Returns:
        The counts `records`, `total_length`, `shards` and `scanned_shards`.

    Example:
        >>> _ = recshard.convert([{"id": 7, "tokens": [1, 2, 3]}], "documents")
        >>> recshard.index("documents", lengths="tokens", key="id")["total_length"]
        3
    """

def diff(
    a: Dataset | _Path, b: Dataset | _Path, key: str | None = None, *, limit: int | None = 10000
) -> dict[str, Any]:
    """Counts and lists the records in which two datasets differ, whatever their order.

    Shards that have the same digest on both sides are not read, so their keys are not checked.
    Other records are compared by their 128-bit digests. The sort takes about 200 MB of memory, and
    a file under TMPDIR with about 40 bytes for each record, plus twice its key.

    Args:
        a: The earlier dataset, or its path.
        b: The later dataset, or its path.
        key: Pair the records by this field, and so find the changed ones. A key that is missing,
            None or repeated is an error. Without a key, records are only added or removed.
        limit: List at most this many differences, or all of them if it is None.

    Returns:
        What `recshard diff --json` prints: the counts `added`, `removed`, `changed` and `unlisted`,
        and the list `differences`.

    Example:
        >>> old = recshard.convert([{"id": 1, "label": 0}], "old")
        >>> new = recshard.convert([{"id": 1, "label": 1}], "new")
        >>> recshard.diff(old, new, key="id")["changed"]
        1
    """

def join(
    left: Dataset,
    right: Dataset,
    on: str | Iterable[str],
    *,
    missing: Literal["error", "drop", "null"] = "error",
    repeated: Literal["error", "first", "last"] = "error",
) -> Dataset:
    """Returns a view of `left` in which each record gains the fields of its match in `right`.

    Keys are compared by value, and a float equals the integer of its value. They are sorted in a
    temporary file, as for `Dataset.unique`. Unless both sides are in the same order, the view takes
    8 bytes for each record.

    Args:
        left: The records of the result, in their order. Several may have the same key.
        right: The records to take the other fields from.
        on: The name of the key's field, or a list of names.
        missing: What to do with a key that is None, absent or not in `right`: "error", "drop" to
            leave the record out, or "null" to give it None in each field of `right`.
        repeated: What to do with a key that `right` has more than once: "error", "first" or "last".

    Example:
        >>> texts = recshard.convert([{"id": 1}, {"id": 2}], "texts")
        >>> scores = recshard.convert([{"id": 2, "score": 0.5}], "scores")
        >>> list(recshard.join(texts, scores, on="id", missing="null"))
        [{'id': 1, 'score': None}, {'id': 2, 'score': 0.5}]
    """

def check_image_field(field: ImageField) -> None: ...
def validate(
    path: _Path, *, decode: str | None = None, threads: int = 0, progress: _Progress = None
) -> dict[str, Any]:
    """Checks every byte of a dataset, and lists all that is wrong.

    Args:
        path: The folder or URL of a dataset or a saved view.
        decode: Also decode the images in this field. The report's `undecodable` lists the records
            that fail.
        threads: How many threads to work with. 0 is one for each core.
        progress: A function of the bytes done and the bytes in all. It is called on another thread.

    Returns:
        What `recshard validate --json` prints, with `ok`, `problems` and `restorable`.

    Example:
        >>> _ = recshard.convert([b"a", b"b"], "letters")
        >>> recshard.validate("letters")["ok"]
        True
    """

def protect(
    path: _Path, parity: str | float | None = None, *, threads: int = 0, progress: _Progress = None
) -> dict[str, Any]:
    """Stores parity beside a dataset, from which damaged and missing files can be rebuilt.

    Args:
        path: The dataset's folder or URL.
        parity: Its size as a share of the dataset, such as 0.1 or the default "10%". Any one file
            up to that size may then be lost.
        threads: How many threads to work with. 0 is one for each core.
        progress: A function of the bytes done and the bytes in all. It is called on another thread.

    Returns:
        What `Dataset.protection` then gives.

    Example:
        >>> _ = recshard.convert([b"%d" % n for n in range(100)], "numbers", shards=4)
        >>> recshard.protect("numbers", "50%")["oversized"]
        []
    """

def restore(path: _Path, *, threads: int = 0, progress: _Progress = None) -> dict[str, Any]:
    """Puts damaged, swapped and missing files back from a dataset's parity.

    Args:
        path: The dataset's folder or URL.
        threads: How many threads to work with. 0 is one for each core.
        progress: A function of the bytes done and the bytes in all. It is called on another thread.

    Returns:
        What `recshard restore --json` prints.

    Raises:
        CorruptError: Some files are beyond the parity. The others have been restored, and the
            error's attribute `report` has the report.

    Example:
        >>> _ = recshard.convert([b"%d" % n for n in range(100)], "numbers", shards=4, parity="50%")
        >>> os.remove("numbers/data-00001-of-00004.recs")
        >>> len(recshard.restore("numbers")["restored"])
        1
    """

def copy(
    source: _Path,
    destination: _Path,
    *,
    overwrite: bool = False,
    threads: int = 0,
    progress: _Progress = None,
) -> dict[str, int]:
    """Copies a dataset or a saved view byte for byte, with its parity and its indexes.

    The copy has the same identity, so checkpoints stay valid. Everything that is read or written is
    checked, and the manifest is published last. Sound files that are there already are skipped, so
    a second call resumes a copy, mends it, or brings what was appended.

    A saved view takes along the sources inside its folder, such as added columns. Copy its other
    sources first, to the same places relative to the copy.

    Args:
        source: The folder or URL to read.
        destination: The folder or URL of the copy.
        overwrite: Replace another dataset there. Otherwise that is an `ExistsError`.
        threads: How many shards to copy at once. 0 is 4, or 16 small ones.
        progress: A function of the bytes done and the bytes in all. It is called on another thread.

    Returns:
        The counts `files`, `bytes`, `skipped_files` and `skipped_bytes`.

    Example:
        >>> original = recshard.convert([b"a"], "original")
        >>> _ = recshard.copy("original", "backup")
        >>> recshard.open("backup").identity == original.identity
        True
    """

def delete(
    path: _Path,
    where: dict[str, Any],
    *,
    dry_run: bool = False,
    threads: int = 0,
    progress: _Progress = None,
) -> dict[str, Any]:
    """Deletes records for good, and leaves their bytes nowhere in the dataset's folder.

    It rewrites the shards that hold them, and renews the parity and the indexes. A compression
    dictionary can quote a writer's first 4 MiB of records, so deleting one of those rewrites all
    the shards of that writer. Files that killed writers left are removed too, if they may hold the
    records.

    Later records move up, so the dataset's identity changes. After an interruption, the same call
    finishes the work. If no record matches, that is an `ArgumentError`.

    Args:
        path: The folder or URL of a stored dataset.
        where: One field and its value, as in {"id": 7}, or a list, set or array of values.
        dry_run: Only report what would be done.
        threads: How many threads to work with. 0 is one for each core.
        progress: A function of the bytes done and the bytes in all. It is called on another thread.

    Returns:
        What `recshard delete --json` prints. `matched` counts the records, and `unmatched` lists
        the values that no record has.

    Example:
        >>> _ = recshard.convert([{"id": n} for n in range(3)], "users")
        >>> recshard.delete("users", {"id": 1})["matched"]
        1
        >>> list(recshard.open("users"))
        [{'id': 0}, {'id': 2}]
    """

def parity_share(parity: str | float) -> str: ...
def begin_job(path: _Path, name: str, overwrite: bool, append: bool, sync: bool) -> str: ...
def commit_job(job: str, parts: int, receipts: Sequence[str]) -> Published: ...
def abort_job(job: str, hurry: bool) -> None: ...
def map_parts(input: Dataset, batch_size: int | None) -> list[tuple[int, int]]: ...
def check_map_losses(source: Dataset, lost: int) -> None: ...
def merge_parts(plan: str, merge: str, source: Dataset, threads: int) -> str: ...
def check_padded_size(shape: Sequence[int], element_size: int) -> None: ...
def is_remote(path: _Path) -> bool: ...
def arrow_notes(dataset: Dataset) -> list[dict[str, Any]]: ...
def empty_arrow_batch(notes: str) -> ArrowBatch: ...
def convert_files(
    inputs: Sequence[_Path], out: _Path, options: str
) -> tuple[list[tuple[str | None, _Path]], list[str], list[str], Published]: ...
def preview_files(inputs: Sequence[_Path], options: str) -> str: ...
def run_command(arguments: Sequence[str]) -> int: ...

@final
class Dataset:
    """Numbered records, from `open` or `convert`. A slice or any other view is a `Dataset` too.

    It has `len`, indexing, slicing and iteration. pyarrow, Polars and DuckDB read it as a table,
    and a notebook shows its first records. Threads may share it, and it works after a fork. Its
    pickle holds its path, options and identity, and loads in the same release only.

    The examples of the methods use this dataset.

    Example:
        >>> rows = [{"n": n, "kind": "ab"[n % 2], "tokens": [n] * n} for n in range(6)]
        >>> ds = recshard.convert(rows, "rows")
        >>> len(ds), ds[2], len(ds[1:4])
        (6, {'kind': 'a', 'n': 2, 'tokens': [2, 2]}, 3)
    """

    @property
    def _unpickles(self) -> bool: ...
    @property
    def encoding(self) -> str:
        """What the records hold, such as "fields", "bytes", "text", "json" or "pickle".

        Example:
            >>> ds.encoding
            'fields'
        """
    @property
    def digest(self) -> str:
        """A hash of the records alone, which no shuffling, resharding or recompression changes.

        A slice or any other view reads its records for this.

        Example:
            >>> ds[::-1].digest == ds.digest
            True
        """
    @property
    def identity(self) -> str:
        """A hash of exactly these shards in this order, and of how a view was made from them.

        A saved state resumes only on a dataset with the same identity. To compare records, use
        `digest`.

        Example:
            >>> ds[::-1].identity == ds.identity
            False
        """
    @property
    def metadata(self) -> dict[str, bytes]:
        """The notes that the writer stored. The note "features" has class names and media types.

        A view has the notes of its first dataset, but "features" covers the fields of all its
        parts.

        Example:
            >>> recshard.convert(rows, "noted", metadata={"licence": "MIT"}).metadata
            {'licence': b'MIT'}
        """
    @property
    def fields(self) -> list[dict[str, Any]] | None:
        """The name, type, shape and counts of each field, or None if the manifest has none.

        In a view, the counts are those of the whole stored datasets.

        Example:
            >>> [(field["name"], field["type"]) for field in ds.fields]
            [('kind', 'text'), ('n', 'int'), ('tokens', 'list')]
        """
    @property
    def protection(self) -> dict[str, Any] | None:
        """What the parity covers, as `recshard protect --json` prints it, or None without parity.

        A view other than a slice has no parity of its own.

        Example:
            >>> ds.protection is None
            True
        """
    @property
    def record_bytes(self) -> int:
        """The size of all the records before compression. For a view, it is an estimate.

        Example:
            >>> recshard.convert([b"abc", b"de"], "letters").record_bytes
            5
        """
    def _drawn_by(self, mixture: Mixture) -> Dataset: ...
    def _suggested_lanes(self, is_grouped: bool) -> tuple[int, int] | None: ...
    def _repr_html_(self) -> str: ...
    def decode(self, record: bytes, index: int) -> Any:
        """Returns the value of a record that `Epoch.raw_batches` gave undecoded.

        Args:
            record: The record's bytes.
            index: Its index, which an error would name.

        Example:
            >>> data, ends, _ = next(ds.epoch(shuffle=False).raw_batches(2, bytearray))
            >>> ds.decode(bytes(data[ends[0] : ends[1]]), 1)["n"]
            1
        """
    def select(self, indices: Iterable[SupportsIndex] | ArrayLike) -> Dataset:
        """Returns a view of some of the records. It takes 8 bytes of memory for each.

        Windows and lanes follow the stored chunks only if the indices ascend. So for a bucket or
        for solid data, sort them and let the epoch shuffle.

        Args:
            indices: The indices, in the view's order and with any repeats, or a mask of bools.

        Example:
            >>> ds.select([4, 0]).column("n")
            array([4, 0])
            >>> len(ds.select(ds.column("kind") == "a"))
            3
        """
    def drop(self, indices: Iterable[SupportsIndex] | ArrayLike) -> Dataset:
        """Returns a view without some of the records. To erase their bytes, use `recshard.delete`.

        Args:
            indices: The indices to leave out, or a mask of bools.

        Example:
            >>> ds.drop([0, 5]).column("n")
            array([1, 2, 3, 4])
        """
    def unique(self, fields: str | Iterable[str] | None = None) -> Dataset:
        """Returns a view of the first record with each value.

        Values are equal only if their types and bytes are, so 1 is not 1.0. The values themselves
        are compared, not their hashes alone. They are sorted in a file under TMPDIR, which takes
        about 30 bytes for each record, plus its key if that is short or repeated.

        Args:
            fields: The name of a field, or a list of names. By default, whole records are compared.

        Example:
            >>> ds.unique("kind").column("n")
            array([0, 1])
        """
    def save(self, path: _Path, *, overwrite: bool = False) -> None:
        """Saves how this view was made, as a folder that opens like a dataset. No record is copied.

        The view names its sources by relative path, so move them together. Opening it is a
        `ChangedError` once a source has been replaced. Records that are appended to a source are no
        part of it.

        Args:
            path: The folder or URL to save it in.
            overwrite: Replace a view that is saved there. A stored dataset is never replaced.

        Example:
            >>> ds.drop([0]).save("version-2")
            >>> len(recshard.open("version-2"))
            5
        """
    def _with_note(self, note: str) -> Dataset: ...
    def select_columns(self, names: str | Iterable[str]) -> Dataset:
        """Returns a view of the same records with only some of their fields.

        A record is still read and checked whole. A part of a `zip` that has none of the fields is
        not read at all.

        Args:
            names: The name of a field, or a list of names.

        Example:
            >>> ds.select_columns("n")[3]
            {'n': 3}
        """
    def map(
        self,
        fn: Callable[[Any], Any],
        out: _Path,
        *,
        workers: int | None = None,
        batch_size: int | None = None,
        fields: str | Iterable[str] | None = None,
        resume: bool = False,
        overwrite: bool = False,
        executor: Executor | None = None,
        progress: bool | _Progress = None,
        **options: Any,
    ) -> Dataset:
        """Stores what a function makes of each record as a new dataset, and opens that.

        The order is kept, and the bytes depend on neither the workers nor a resume. Workers are new
        interpreters, so a script needs no `__main__` guard. They print to standard error, and
        default to OMP_NUM_THREADS=1 and PYTHONHASHSEED=0.

        A field keeps its class names only if none of its values changes. To keep them after
        correcting labels, pass `metadata=ds.metadata`. With `skip_damaged`, lost records are left
        out.

        Args:
            fn: Returns a record, None to leave it out, or a list of records. It is sent by
                cloudpickle, so a lambda or a closure will do.
            out: The folder or URL of the new dataset.
            workers: How many processes run `fn`, by default one for each core. With 0, this process
                does. With an executor, how many parts that is given at a time, by default 256.
            batch_size: Give `fn` lists of this many records, for which it returns lists. After an
                error it is called with fewer records, to find the one at fault.
            fields: Decode and pass only these fields: a name, or a list of names.
            resume: Keep the finished parts if the run stops, and go on from those of an earlier run
                with the same source and options. Nothing checks that `fn` is the same. Without
                `overwrite`, a run that has finished is just opened.
            overwrite: Replace a dataset at `out`, in one step.
            executor: A `concurrent.futures.Executor` whose workers share the storage, such as
                Dask's `client.get_executor()`.
            progress: Whether to show progress, by default on a terminal or in a notebook; or a
                function of the records done and the records in all.
            **options: The options of `Writer` for the output, such as `shards` and `compression`.

        Raises:
            FunctionError: `fn` has raised. Nothing is published.

        Example:
            >>> ds.map(lambda r: {"square": r["n"] ** 2}, "squares", workers=2)[3]
            {'square': 9}
        """
    def add_columns(
        self,
        fn: Callable[[Any], Any],
        out: _Path,
        *,
        workers: int | None = None,
        batch_size: int | None = None,
        fields: str | Iterable[str] | None = None,
        resume: bool = False,
        overwrite: bool = False,
        executor: Executor | None = None,
        progress: bool | _Progress = None,
        **options: Any,
    ) -> Dataset:
        """Stores only the fields that a function adds, and saves a view of old and new together.

        The view needs this dataset to stay as it is. With `skip_damaged`, lost records get no new
        fields. The function runs as that of `map` does.

        Args:
            fn: Returns a dict of new fields for a record. A new field replaces an old one of its
                name, in the records that get it.
            out: The folder or URL of the new fields and the view.
            workers: How many processes run `fn`, by default one for each core. With 0, this process
                does. With an executor, how many parts that is given at a time, by default 256.
            batch_size: Give `fn` lists of this many records, for which it returns lists. After an
                error it is called with fewer records, to find the one at fault.
            fields: Decode and pass only these fields: a name, or a list of names.
            resume: Keep the finished parts if the run stops, and go on from those of an earlier run
                with the same source and options. Nothing checks that `fn` is the same. Without
                `overwrite`, a run that has finished is just opened.
            overwrite: Replace a dataset at `out`, in one step.
            executor: A `concurrent.futures.Executor` whose workers share the storage, such as
                Dask's `client.get_executor()`.
            progress: Whether to show progress, by default on a terminal or in a notebook; or a
                function of the records done and the records in all.
            **options: The options of `Writer` for the output, such as `shards` and `compression`.

        Example:
            >>> ds.add_columns(lambda r: {"size": len(r["tokens"])}, "sized", workers=0)[1]
            {'kind': 'b', 'n': 1, 'size': 1, 'tokens': [1]}
        """
    def filter(
        self,
        fn: Callable[[Any], Any],
        *,
        workers: int | None = None,
        batch_size: int | None = None,
        fields: str | Iterable[str] | None = None,
        executor: Executor | None = None,
        progress: bool | _Progress = None,
    ) -> Dataset:
        """Returns a view of the records for which a function is true. Nothing is stored.

        The view has all the fields, whatever `fields` is. The function runs as that of `map` does.

        Args:
            fn: Returns a truth value for a record.
            workers: How many processes run `fn`, by default one for each core. With 0, this process
                does. With an executor, how many parts that is given at a time, by default 256.
            batch_size: Give `fn` lists of this many records, for which it returns lists. After an
                error it is called with fewer records, to find the one at fault.
            fields: Decode and pass only these fields: a name, or a list of names.
            executor: A `concurrent.futures.Executor` whose workers share the storage, such as
                Dask's `client.get_executor()`.
            progress: Whether to show progress, by default on a terminal or in a notebook; or a
                function of the records done and the records in all.

        Example:
            >>> ds.filter(lambda r: r["n"] > 3, workers=0).column("n")
            array([4, 5])
        """
    def column(self, field: str) -> NDArray[Any]:
        """Returns one field of all the records as a NumPy array, from one parallel scan.

        Numbers are stacked as in a batch, and times keep their type. Text, bytes, ragged values and
        columns with None become objects. A lost record is an error even with `skip_damaged`, since
        it would shift the others.

        Args:
            field: The name of the field.

        Example:
            >>> ds.column("n")
            array([0, 1, 2, 3, 4, 5])
        """
    def origin(self, index: SupportsIndex) -> list[Origin]:
        """Returns the stored records that a record of a view is made of. No record is read.

        There is one `Origin`, or one for each part of a zip and for each document of a pack.

        Args:
            index: The record's index in this view.

        Example:
            >>> ds[::-1].origin(0)
            [Origin(path='rows', index=5)]
        """
    @property
    def _name(self) -> str: ...
    def _sources_as_saved(self, state: dict[str, Any], shuffle: bool) -> list[Dataset] | None: ...
    def find(self, field: str, value: object) -> list[int]:
        """Returns the indices of the records that have a value in a field, ascending.

        After `recshard.index(path, key=field)` this takes a few small reads, and otherwise a
        parallel scan. A field that no record has is an error. So is a lost record that has to be
        read, even with `skip_damaged`.

        Args:
            field: The name of the field.
            value: Anything that a record can hold. 7 also finds 7.0, but not "7", and a time is
                found in any unit.

        Example:
            >>> ds.find("kind", "b")
            [1, 3, 5]
        """
    def find_each(self, field: str, values: Iterable[object]) -> list[list[int]]:
        """Returns what `find` does for each of many values, in one pass.

        Args:
            field: The name of the field.
            values: A list, an array or any other iterable of values.

        Example:
            >>> ds.find_each("n", [4, 99])
            [[4], []]
        """
    def lengths(self, field: str) -> NDArray[Any]:
        """Returns each record's length in a field, as a NumPy array of int64.

        That is an array's first dimension, a list's items, the characters of text or a number of
        bytes. Without an `index` of the lengths, this scans the records.

        Args:
            field: The name of the field.

        Example:
            >>> ds.lengths("tokens")
            array([0, 1, 2, 3, 4, 5])
        """
    def pack(
        self,
        field: str | Sequence[str],
        length: int,
        separator: int | dict[str, int] | None = None,
        segments: bool = False,
        *,
        positions: bool = False,
        whole: bool = False,
        pad: int | dict[str, int] | None = None,
        overlong: Literal["error", "truncate", "split", "drop"] = "error",
        labels: str | None = "labels",
    ) -> Dataset:
        """Returns a view that joins documents of tokens into records of one length.

        By default the documents are joined and cut, and the remainder is left out. Arrays keep
        their type, and lists of integers become int64. Without an `index` of the first field's
        lengths, making the view scans the records, and damage is then an error.

        Args:
            field: The name of the tokens' field, or a list of fields that have an element for each
                token. Reading a document whose fields differ in length is an error.
            length: The number of tokens in each record.
            separator: A token to put after each document, or a dict with one for each field.
            segments: Add the int32 array "segments", which numbers the documents of each record
                from 0, and is -1 in padding.
            positions: Add the int32 array "positions", which counts from 0 in each document, and
                again in the padding.
            whole: Cut no document. Each record gets the neighbouring documents that fill it best,
                and is padded.
            pad: The token to pad with, or a dict of them. The default is 0, and -100 for labels.
            overlong: What `whole` does with a document that is too long: "error", "truncate" to
                keep its start, "split" to treat each part as a document, or "drop".
            labels: The field with the targets of the loss. With `whole` or `positions`, each
                document's first label becomes -100, or the labels' own negative pad, so that no
                loss crosses documents. Give None for labels that are shifted already.

        Example:
            >>> ds.pack("tokens", 4)[0]
            {'tokens': array([1, 2, 2, 3])}
            >>> len(ds.pack("tokens", 5, whole=True))
            3
        """
    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...
    def __arrow_c_schema__(self) -> object: ...
    def split(self, parts: int) -> list[Dataset]:
        """Cuts the dataset into slices of about equal length, to hand to tasks.

        The cuts fall between chunks, so no chunk is read twice.

        Args:
            parts: How many slices to make. There are fewer if there are too few chunks.

        Example:
            >>> [len(part) for part in recshard.convert(rows, "three", shards=3).split(3)]
            [2, 2, 2]
        """
    def __len__(self) -> int: ...
    @overload
    def __getitem__(self, index: slice, /) -> Dataset: ...
    @overload
    def __getitem__(self, index: SupportsIndex, /) -> Any: ...
    def __getitems__(self, indices: Iterable[SupportsIndex]) -> list[Any]: ...
    def __iter__(self) -> Records: ...
    def take(self, indices: Iterable[SupportsIndex]) -> list[Any]:
        """Returns several records as a list. This is much faster than indexing them one by one.

        Args:
            indices: Up to 2^28 indices, in any order, or a mask of bools.

        Example:
            >>> [record["n"] for record in ds.take([5, 0])]
            [5, 0]
        """
    def epoch(
        self,
        seed: int = 0,
        epoch: int = 0,
        rank: int = 0,
        world_size: int = 1,
        start: int = 0,
        tail: _Tail = "keep",
        *,
        shuffle: bool = True,
        window: int | None = None,
        lanes: int | None = None,
        by_length: str | None = None,
        group: int | None = None,
        budget: float | None = None,
        bucket: str | None = None,
        batch_size: int | None = None,
        drop_last: bool = False,
        exclude: Iterable[int] | None = None,
        resume: dict[str, Any] | None = None,
        whole_batches: int | None = None,
    ) -> Epoch:
        """Returns one rank's share of a shuffled pass over the records.

        The order depends only on the arguments, and is the same for any number of ranks.

        Args:
            seed: The seed of the shuffle.
            epoch: The number of the pass. Each has another order.
            rank: The number of this process, from 0.
            world_size: The number of processes that share the pass.
            start: How many records all the ranks together have had already.
            tail: What to do if the records do not divide evenly among the ranks. "keep" reads each
                once, "drop" leaves the last ones out, and "pad" repeats some as fillers.
            shuffle: False keeps the stored order.
            window: Mix only this many chunks at a time, so that each is read once. That suits solid
                or remote data.
            lanes: Cut the chunks into this many lanes, up to 65,536, each with a window of its own
                (4 by default). If `world_size` divides it, all ranks together read each chunk once.
            by_length: Keep records of about one length in this field together. A number, such as a
                duration, is its own length.
            group: With `by_length`, how many records to keep together, up to 32,768. Give the
                records of one step of all ranks.
            budget: With `by_length`, plan batches whose records times their longest length is at
                most this. A longer record is an error. Ranks take whole batches in turn.
            bucket: Plan batches whose records all have one value in this field.
            batch_size: With `budget` or `bucket`, the most records of a batch.
            drop_last: With `budget` or `bucket`, leave out the batches that are short.
            exclude: Indices of records to leave out, with no warning and no count against
                `max_lost`. All others keep their places. A state does not hold this list.
            resume: An epoch's `state_dict()`, which then gives the seed, the epoch, the start and
                the options of the order. Give `shuffle` and `exclude` again.
            whole_batches: The batch size, if the ranks' batches are joined after each step, as in
                an evaluation. Fillers then come last in the result, and without shuffling or lanes
                the records come in order.

        Example:
            >>> shares = [ds.epoch(seed=1, rank=rank, world_size=2) for rank in (0, 1)]
            >>> sorted(record["n"] for share in shares for record in share)
            [0, 1, 2, 3, 4, 5]
        """
    def batches(
        self,
        batch_size: int | None = None,
        features: _Columns | None = None,
        labels: _Columns | None = None,
        *,
        dtype: DTypeLike | Mapping[str, DTypeLike] | None = None,
        drop_last: bool = False,
        mark_fillers: bool = False,
        pad: float | Mapping[str, float] | None = None,
        by_length: str | None = None,
        budget: float | None = None,
        bucket: str | None = None,
        exclude: Iterable[int] | None = None,
        on_error: Literal["raise", "skip"] = "raise",
    ) -> Batches:
        """Returns batches in the dataset's order. `Epoch.batches` describes the arguments in full.

        Args:
            batch_size: The number of records in a batch.
            features: The fields to stack as arrays. Without them, a batch is a list of records.
            labels: More such fields. With them, a batch is `(features, labels)`.
            dtype: The type to cast to.
            drop_last: Leave out a last batch that is short.
            mark_fillers: Add an array that is true for each filler.
            pad: The number that fills arrays up to the longest of the batch.
            by_length, budget, bucket, exclude: As for `epoch`.
            on_error: "skip" treats an image that cannot be decoded as a lost record.

        Example:
            >>> list(ds.batches(4, "n"))
            [array([0, 1, 2, 3]), array([4, 5])]
        """

@final
class Mixture:
    def __new__(
        cls,
        sources: Iterable[Dataset],
        phases: Sequence[tuple[int, Sequence[float]]],
        length: int | None,
    ) -> Self: ...
    def __len__(self) -> int: ...

@final
class Records:
    """An iterator over a dataset's records, in order, which reads ahead on threads.

    Example:
        >>> records = iter(recshard.convert([b"a", b"b"], "letters"))
        >>> list(records)
        [b'a', b'b']
    """

    @property
    def _dataset(self) -> Dataset: ...
    @property
    def gaps(self) -> list[Gap]:
        """A `Gap` for each piece of damage that `skip_damaged` has passed over so far.

        Example:
            >>> records.gaps
            []
        """
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...

@final
class Epoch:
    """An iterator over one rank's records of a pass, from `Dataset.epoch` or `Mix.epoch`.

    Its `len` is that of the whole pass. The examples of the methods use this epoch.

    Example:
        >>> ds = recshard.convert([{"n": n, "tokens": [n] * n} for n in range(6)], "rows")
        >>> epoch = ds.epoch(shuffle=False)
        >>> len(epoch)
        6
    """

    @property
    def _dataset(self) -> Dataset: ...
    @property
    def number(self) -> int | None:
        """The index that the last record has before any slicing, or None before the first record.

        Example:
            >>> _ = next(epoch)
            >>> epoch.number
            0
        """
    @property
    def is_filler(self) -> bool:
        """Whether the last record is a repeat that pads the tail or stands in for a lost record.

        Example:
            >>> last = ds.epoch(rank=3, world_size=4, tail="pad")
            >>> [last.is_filler for record in last]
            [False, True]
        """
    @property
    def gaps(self) -> list[Gap]:
        """A `Gap` for each piece of damage that `skip_damaged` has passed over so far.

        Example:
            >>> epoch.gaps
            []
        """
    def __len__(self) -> int: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...
    @property
    def warns_at_end(self) -> bool:
        """Whether the end of the pass warns of how many records were skipped.

        A loader that reports the count itself sets this to False.

        Example:
            >>> epoch.warns_at_end = False
        """
    @warns_at_end.setter
    def warns_at_end(self, value: bool) -> None: ...
    @property
    def start(self) -> int:
        """How many records all the ranks together have had, as `state_dict` would save it.

        Example:
            >>> _ = next(epoch)
            >>> epoch.start
            1
        """
    @property
    def keeps_fillers(self) -> bool:
        """Whether a filler takes the place of a lost record, so that the ranks stay in step.

        Only a lone rank with `tail="keep"` leaves the record out instead.

        Example:
            >>> epoch.keeps_fillers, ds.epoch(tail="pad").keeps_fillers
            (False, True)
        """
    @property
    def skipped(self) -> int:
        """How many of this rank's records have been lost so far, to damage and to failures.

        Example:
            >>> epoch.skipped
            0
        """
    def count_failure(self, reason: str) -> None:
        """Counts a record that the caller could not use against the dataset's `max_lost`.

        Args:
            reason: The message of the `RecordError` that is raised beyond that limit.

        Example:
            >>> epoch.count_failure("the text is empty")
            >>> epoch.skipped
            1
        """
    def state_dict(self, start: int | None = None) -> dict[str, Any]:
        """Returns the epoch's place as a few numbers, for a checkpoint.

        `Dataset.epoch(resume=...)` goes on from there, on any number of ranks. With `tail="keep"`
        the ranks' last steps differ, so save the state of rank 0.

        Args:
            start: Give the state at this `start` instead, as a loader that reads ahead needs.

        Example:
            >>> _ = next(epoch)
            >>> len(ds.epoch(shuffle=False, resume=epoch.state_dict()))
            5
        """
    @property
    def suits_reading_by_index(self) -> bool:
        """Whether workers can `take` the records by their indices at no extra cost.

        If not, read them here with `raw_batches`, so that no worker repeats a download.

        Example:
            >>> recshard.convert(ds, "solid", solid=True).epoch().suits_reading_by_index
            False
        """
    def index_batches(self, batch_size: int | None = None, *, drop_last: bool = False) -> Batches:
        """Returns the rest of the epoch as batches of `(indices, is_filler)`. No record is read.

        Args:
            batch_size: The number of records in a batch. With a budget, it may be left out.
            drop_last: Leave out a last batch that is short.

        Example:
            >>> [indices for indices, _ in epoch.index_batches(4)]
            [[0, 1, 2, 3], [4, 5]]
        """
    def raw_batches(
        self, batch_size: int | None, allocate: Callable[[int], Any], *, drop_last: bool = False
    ) -> Batches:
        """Returns the rest of the epoch as batches of undecoded records, for other processes.

        A batch is `(data, ends, is_filler)`. The records lie in `data` one after another, and
        `ends` lists where each one ends. `Dataset.decode` gives their values.

        Args:
            batch_size: The number of records in a batch. With a budget, it may be None.
            allocate: A function of a size, which returns a writable buffer of at least that many
                bytes, such as shared memory. That buffer is the batch's `data`.
            drop_last: Leave out a last batch that is short.

        Example:
            >>> data, ends, is_filler = next(epoch.raw_batches(2, bytearray))
            >>> ds.decode(bytes(data[: ends[0]]), 0)
            {'n': 0, 'tokens': []}
        """
    def _loader_batches(
        self,
        batch_size: int | None,
        features: _Columns | None,
        labels: _Columns | None,
        *,
        dtype: Any,
        pad: float | Mapping[str, float] | None,
        on_error: str,
        drop_last: bool,
        for_device: bool,
        ring: BufferRing | None,
    ) -> Batches: ...
    def _failures(self, first: int) -> list[tuple[int, str]]: ...
    @property
    def _storage_wait(self) -> float: ...
    def indices(self, limit: int | None = None) -> NDArray[Any]:
        """Returns the indices of this rank's remaining records, as a NumPy array.

        No record is read or taken. For a mix, the indices refer to `Mix.records`.

        Args:
            limit: Return at most this many.

        Example:
            >>> epoch.indices(3)
            array([0, 1, 2])
        """
    def batches(
        self,
        batch_size: int | None = None,
        features: _Columns | None = None,
        labels: _Columns | None = None,
        *,
        dtype: DTypeLike | Mapping[str, DTypeLike] | None = None,
        drop_last: bool = False,
        mark_fillers: bool = False,
        pad: float | Mapping[str, float] | None = None,
        by_length: str | None = None,
        budget: float | None = None,
        bucket: str | None = None,
        exclude: Iterable[int] | None = None,
        on_error: Literal["raise", "skip"] = "raise",
    ) -> Batches:
        """Returns the rest of the epoch in batches: NumPy arrays, or else lists of records.

        Arrays keep their type. Integers of different types become int64, or uint64 if one is that,
        and other mixes of numbers become float64. All the batches of a pass have one type, which
        comes from the manifest; without one, the type widens as the records come. A value that is
        missing, None, ragged or no number is a `RecordError` that names the record.

        Args:
            batch_size: The number of records in a batch. With a `budget` it is the most, and may be
                left out.
            features: A name gives that field's values, with their shape. A list of names gives one
                matrix of them side by side, and a list of lists gives one matrix for each. A dict
                of any of those gives a dict. An `ImageField` in place of a name gives decoded
                images.
            labels: The same forms. With them, a batch is `(features, labels)`.
            dtype: The type of the features, and of labels that are floats, or a dict of types by
                field or by key. A cast to floats may round, except for integer labels. Any other
                loss, such as 300 to uint8, is an error.
            drop_last: Leave out a last batch that is short.
            mark_fillers: Add, as the last item, an array that is true for each filler.
            pad: The number that fills each dimension up to the longest of the batch, or a dict of
                numbers by field or by key. A key goes before its field. A padded batch of more than
                half the memory is an error.
            by_length, budget, bucket, exclude: As for `Dataset.epoch`, if no record has been taken
                yet.
            on_error: "skip" treats a record whose image cannot be decoded as a lost one, and lists
                it in `Batches.skipped`. "raise" makes it a `RecordError`.

        Example:
            >>> tokens, numbers = next(epoch.batches(3, "tokens", "n", pad=-1))
            >>> tokens.tolist(), numbers.tolist()
            ([[-1, -1], [1, -1], [2, 2]], [0, 1, 2])
        """

@final
class Batches:
    """An iterator over the batches of an epoch. Its `len` is that of the whole pass.

    The examples of the methods use these batches.

    Example:
        >>> ds = recshard.convert([{"n": n} for n in range(12)], "rows")
        >>> batches = ds[2:].epoch(shuffle=False).batches(2, "n")
        >>> next(batches)
        array([2, 3])
    """

    @property
    def indices(self) -> list[int]:
        """The index of each record of the last batch, in the dataset or in `Mix.records`.

        Example:
            >>> batches.indices
            [0, 1]
        """
    @property
    def positions(self) -> list[int]:
        """The position of each record of the last batch, in the order that all ranks share.

        Example:
            >>> second = ds.epoch(rank=1, world_size=2).batches(3, "n")
            >>> _ = next(second)
            >>> second.positions
            [1, 3, 5]
        """
    @property
    def skipped(self) -> list[tuple[int, str]]:
        """The index and the error of each record that `on_error="skip"` has skipped so far.

        Example:
            >>> batches.skipped
            []
        """
    def skip(self, count: int) -> None:
        """Passes over batches at once, without reading them.

        Args:
            count: How many batches to pass over.

        Example:
            >>> batches.skip(2)
            >>> next(batches)
            array([8, 9])
        """
    def __len__(self) -> int: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...
    def state_dict(self) -> dict[str, Any]:
        """Returns the state of the epoch after the last batch, as `Epoch.state_dict` does.

        Example:
            >>> len(ds[2:].epoch(shuffle=False, resume=batches.state_dict()))
            8
        """

@final
class BufferRing:
    def take_wanted(self) -> list[int]: ...
    def add(self, array: NDArray[Any]) -> None: ...

@final
class MapRun:
    def __new__(cls, source: Dataset, out: _Path, options: str, locks: bool) -> Self: ...
    @property
    def plan(self) -> str | None: ...
    def pending_parts(self) -> list[tuple[int, int, int]]: ...
    def add_part(self, part: str) -> None: ...
    def plan_merges(self) -> list[str]: ...
    def finish(self, receipts: Sequence[str]) -> Dataset: ...
    def stop(self, hurry: bool) -> None: ...

@final
class MapPart:
    def __new__(
        cls, input: Dataset, plan: str | None, number: int, start: int, end: int, threads: int
    ) -> Self: ...
    def advance(self, batch_size: int | None) -> list[int]: ...
    def records(self) -> list[Any]: ...
    def write(self, record: Any, origin: int | None, pickles: bool) -> tuple[str, str] | None: ...
    def finish(self) -> str: ...
    def losses(self) -> tuple[int, list[str]]: ...
    def close(self) -> None: ...

@final
class JobPart:
    def __new__(cls, path: _Path, job: str, number: int) -> Self: ...
    def __fspath__(self) -> str: ...

@final
class Published:
    def confirm(self) -> None: ...

@final
class Writer:
    """Writes a dataset, which appears whole when the `with` block ends, or not at all.

    Records are all bytes, or all dicts of fields. A field holds None, a bool, a 64-bit int, a
    float, a str, bytes, a NumPy array, a Pillow image, a list or a dict. Dicts come back sorted by
    key, tuples as lists, NumPy's numbers as Python's, tensors as arrays, images as the bytes of a
    file, and dates and times as arrays of no dimensions, in UTC.

    A writer belongs to one thread, and raises in a forked child.

    Args:
        path: The dataset's folder or URL.
        compression: "none", "snappy", "zstd" or "zstd:LEVEL".
        solid: Compress each chunk as one block. That is smaller, but slow for random reads.
        sync: Wait for the disk, so that the finished dataset survives a power cut.
        shards: Write this many shards, whose record counts differ by at most one.
        shard_size: Or else start a new shard at about this many bytes, 256 MiB by default.
        chunk_size: The bytes of a chunk before compression, 1 MiB by default.
        name: How the shards' names start, "data" by default.
        shuffle: Shuffle all the records.
        seed: The seed of that shuffle.
        shuffle_memory: The bytes that the shuffle keeps in memory, 256 MiB by default. The rest
            waits on disk.
        pickle: Pickle every record, so that any object will do.
        encoding: What the bytes hold. With "text" or "json", a record may be a str too. It comes
            back as bytes.
        metadata: Notes to store in every shard.
        overwrite: Replace the dataset that is there, in one step.
        append: Add shards to the dataset that is there.
        threads: How many threads compress. 0 is one for each core.

    Example:
        >>> with recshard.Writer("blobs") as writer:
        ...     writer.write(b"any bytes")
        >>> recshard.open("blobs")[0]
        b'any bytes'
    """

    def __new__(
        cls,
        path: _Path,
        compression: str = "zstd",
        solid: bool = False,
        sync: bool = True,
        *,
        shards: int | None = None,
        shard_size: int | None = None,
        chunk_size: int | None = None,
        name: str | None = None,
        shuffle: bool = False,
        seed: int = 0,
        shuffle_memory: int | None = None,
        pickle: bool = False,
        encoding: str | None = None,
        metadata: Mapping[str, str | bytes] | None = None,
        overwrite: bool = False,
        append: bool = False,
        threads: int = 0,
    ) -> Self: ...
    def write(self, record: Any, /) -> None:
        """Adds a record. If the record is refused, the writer stays usable.

        Args:
            record: Bytes, or a dict of fields.

        Example:
            >>> with recshard.Writer("points") as writer:
            ...     writer.write({"x": np.zeros(2), "label": 1})
            >>> recshard.open("points")[0]
            {'label': 1, 'x': array([0., 0.])}
        """
    def flush(self) -> None:
        """Writes out the records so far, so that `recshard repair` finds them after a kill.

        Example:
            >>> with recshard.Writer("log") as writer:
            ...     writer.write(b"step 1")
            ...     writer.flush()
        """
    def sync(self) -> None:
        """Does what `flush` does and waits for the disk, so that the records outlast a power cut.

        Example:
            >>> with recshard.Writer("log") as writer:
            ...     writer.write(b"step 1")
            ...     writer.sync()
        """
    def finish(self) -> None:
        """Publishes the dataset, as the end of a `with` block does.

        Example:
            >>> writer = recshard.Writer("empty")
            >>> writer.finish()
            >>> len(recshard.open("empty"))
            0
        """
    def _write_batch(self, batch: ArrowBatch, notes: str, is_opaque: bool) -> None: ...
    def _publish(self) -> Published: ...
    def _finish_part(self) -> str: ...
    def abort(self) -> None:
        """Removes what was written, unless it has been published.

        Example:
            >>> writer = recshard.Writer("draft")
            >>> writer.write(b"a")
            >>> writer.abort()
            >>> os.path.exists("draft/manifest.json")
            False
        """
    def __enter__(self) -> Self: ...
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
        /,
    ) -> None: ...

@final
class ArrowBatch:
    def __arrow_c_array__(self, requested_schema: object = None) -> tuple[object, object]: ...

@final
class ArrowBatches:
    def __new__(cls, dataset: Dataset, notes: str) -> Self: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> ArrowBatch: ...

@final
class ArrowTable:
    def __new__(cls, first: ArrowInput, rows: int | None) -> Self: ...
    @property
    def names(self) -> list[str]: ...
    @property
    def warning(self) -> str | None: ...
    def features(self, earlier: str | None) -> str | None: ...
    def complete(self, batch: ArrowBatch) -> ArrowBatch: ...
    def finish(self) -> None: ...

@final
class ArrowInput:
    def __new__(cls, source: object) -> Self: ...
    @property
    def names(self) -> list[str] | None: ...
    @property
    def encoding(self) -> str | None: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> ArrowBatch: ...
