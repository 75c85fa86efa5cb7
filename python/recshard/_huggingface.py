"""Reads the datasets of Hugging Face's `datasets` as Arrow tables, with their media undecoded.

This module is imported only once the caller has passed such a dataset.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import datasets
import pyarrow as pa
from datasets.features.features import require_storage_embed
from datasets.table import embed_table_storage, table_cast

from ._errors import ArgumentError

_BATCH_ROWS = 1000
_MEDIA_BATCH_ROWS = 16

# A schema, and the batches that have it.
Part = tuple[Any, Iterator[Any]]


def parts(source: Any) -> list[Part] | None:
    """One part for each split. None if only iterating gives the rows, as `rows` does."""
    splits = _splits(source)
    if not splits or not all(_is_table(dataset) for _, dataset in splits):
        return None
    return [_part(dataset, split) for split, dataset in splits]


def rows(source: Any) -> Iterator[Any]:
    for split, dataset in _splits(source):
        for row in dataset:
            if split is not None:
                _refuse_own_split(row)
            yield row if split is None else {**row, "split": split}


def _splits(source: Any) -> list[tuple[str | None, Any]]:
    """Each dataset with the value of its field `split`, which it has only among others."""
    if not isinstance(source, Mapping):
        return [(None, source)]
    return [(str(name) if len(source) > 1 else None, split) for name, split in source.items()]


def _is_table(dataset: Any) -> bool:
    """A transform makes rows of its own, and so does a stream whose features are unknown."""
    if isinstance(dataset, datasets.Dataset):
        return bool(dataset.format["type"] != "custom")
    return dataset.features is not None


def _part(dataset: Any, split: str | None) -> Part:
    features = dataset.features
    if isinstance(dataset, datasets.Dataset) and not dataset.format["output_all_columns"]:
        shown = dataset.format["columns"]
        features = datasets.Features({name: features[name] for name in features if name in shown})
    stored = schema = features.arrow_schema
    if split is not None:
        _refuse_own_split(features)
        schema = stored.append(pa.field("split", pa.string()))
    has_media = any(map(require_storage_embed, features.values()))
    tokens = getattr(dataset, "_token_per_repo_id", None)

    def batches() -> Iterator[Any]:
        size = _MEDIA_BATCH_ROWS if has_media else _BATCH_ROWS
        for table in dataset.with_format("arrow").iter(size):
            table = table_cast(table.select(stored.names), stored)
            if has_media:
                # Media that is only a path is read from its file, as `save_to_disk` does.
                table = embed_table_storage(table, tokens)
            if split is not None:
                table = table.append_column("split", pa.repeat(split, len(table)))
            yield table

    return schema, batches()


def _refuse_own_split(names: Any) -> None:
    if "split" in names:
        raise ArgumentError(
            "the splits have a column 'split' of their own, so they cannot be marked; "
            "rename it, or convert each split apart"
        )
