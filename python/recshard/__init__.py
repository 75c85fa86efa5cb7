"""Checksummed, seekable record shards for training data.

`convert` writes a dataset, and `open` reads one. `recshard.torch` feeds PyTorch, and
`recshard.spark` and `recshard.dask` serve clusters. The examples in these docstrings start from
these imports.

Example:
    >>> import os
    >>> import numpy as np
    >>> import recshard
    >>> ds = recshard.convert(({"x": np.full(2, n), "y": n} for n in range(100)), "points")
    >>> x, y = next(ds.epoch(seed=0).batches(32, "x", "y"))
    >>> x.shape
    (32, 2)
"""

from ._convert import convert
from ._convert_files import convert_files
from ._errors import (
    ArgumentError,
    ChangedError,
    CorruptError,
    DamageWarning,
    Error,
    ExistsError,
    FunctionError,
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
    copy,
    delete,
    diff,
    index,
    join,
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
    "FunctionError",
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
    "copy",
    "delete",
    "diff",
    "index",
    "join",
    "mix",
    "open",
    "protect",
    "restore",
    "validate",
    "zip",
]
