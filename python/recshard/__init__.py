"""Checksummed, seekable record shards for training data."""

from ._convert import convert
from ._convert_files import convert_files
from ._errors import (
    ArgumentError,
    ChangedError,
    CorruptError,
    DamageWarning,
    Error,
    ExistsError,
    Gap,
    NotFoundError,
    OutOfRangeError,
    RecordError,
    RecordTypeError,
    StorageError,
)
from ._images import ImageField
from ._job import Job
from ._mix import Mix, mix
from ._native import (
    Batches,
    Dataset,
    Epoch,
    Records,
    Writer,
    __version__,
    concat,
    index,
    open,
    protect,
    restore,
    validate,
    zip,
)
from ._origin import Origin

__all__ = [
    "ArgumentError",
    "Batches",
    "ChangedError",
    "CorruptError",
    "DamageWarning",
    "Dataset",
    "Epoch",
    "Error",
    "ExistsError",
    "Gap",
    "ImageField",
    "Job",
    "Mix",
    "NotFoundError",
    "Origin",
    "OutOfRangeError",
    "RecordError",
    "RecordTypeError",
    "Records",
    "StorageError",
    "Writer",
    "__version__",
    "concat",
    "convert",
    "convert_files",
    "index",
    "mix",
    "open",
    "protect",
    "restore",
    "validate",
    "zip",
]
