"""What views know of their stored datasets: where a record lies, and what its labels mean."""

import json
import pickle

import numpy as np
import pytest

import recshard


def documents(path, first, count):
    """Each token of a document is its id."""
    ids = range(first, first + count)
    return recshard.convert(({"t": np.full(1 + n % 7, n), "id": n} for n in ids), path, shards=2)


def test_origin_leads_through_views_to_the_stored_record(tmp_path):
    a, b = documents(tmp_path / "a", 0, 30), documents(tmp_path / "b", 100, 20)
    view = recshard.concat([a[25:3:-2], b.select([7, 7, 1])]).select_columns("id")[1:]
    for one in (a, view, recshard.mix([view, b[5:]]).records, pickle.loads(pickle.dumps(view))):
        for index in range(-len(one), len(one)):
            ((dataset, at),) = one.origin(index)
            assert dataset[at]["id"] == one[index]["id"] and len(dataset) in (20, 30)
    assert repr(view.origin(-1)) == f"[Origin(path={str(tmp_path / 'b')!r}, index=1)]"
    assert {*view.origin(-2), *view.origin(-3)} == set(b.origin(7)) != set(a.origin(7))
    with pytest.raises(recshard.OutOfRangeError):
        view.origin(len(view))


def test_a_zip_gives_a_record_of_each_part(tmp_path):
    a, b = documents(tmp_path / "a", 0, 30), documents(tmp_path / "b", 100, 20)
    both = recshard.zip([a[10:].select_columns("t"), b.select_columns("id")])
    assert both.origin(3) == a.origin(13) + b.origin(3)
    assert both.select_columns("id").origin(3) == b.origin(3)


@pytest.mark.parametrize("options", [{}, {"whole": True, "pad": -1}])
def test_a_pack_gives_its_documents(tmp_path, options):
    a, b = documents(tmp_path / "a", 0, 30), documents(tmp_path / "b", 100, 20)
    packed = recshard.concat([a[::-1], b[3:]]).pack("t", 9, **options)[1:]
    for index, record in enumerate(packed):
        ids = [dataset[at]["id"] for dataset, at in packed.origin(index)]
        assert ids == list(dict.fromkeys(record["t"][record["t"] >= 0].tolist()))


def labelled(path, **classes):
    note = json.dumps({field: {"classes": names} for field, names in classes.items()})
    rows = [dict.fromkeys([*classes, f"in_{path.name}"], 0)] * 3
    return recshard.convert(rows, path, metadata={"features": note})


def classes_of(view):
    features = json.loads(view.metadata.get("features", "{}"))
    return {field: feature["classes"] for field, feature in features.items()}


def test_labels_of_other_classes_are_not_joined(tmp_path):
    pets = labelled(tmp_path / "pets", label=["cat", "dog"], size=["small"])
    other = labelled(tmp_path / "other", label=["dog", "cat"], size=["small", "big"])
    plain = recshard.convert([{"label": 0}], tmp_path / "plain")
    for join in (recshard.concat, recshard.mix):
        with pytest.raises(recshard.ArgumentError, match='other.*class names of the field "label"'):
            join([recshard.concat([plain, pets[1:]]), other.select([1])])
    with pytest.raises(recshard.ArgumentError, match="class names"):
        recshard.open([tmp_path / "pets", tmp_path / "other"])
    sizes = recshard.concat([plain, pets, other.select_columns("size")])
    assert classes_of(sizes) == {"label": ["cat", "dog"], "size": ["small", "big"]}


def test_a_zip_has_the_features_of_the_fields_that_it_takes(tmp_path):
    pets = labelled(tmp_path / "pets", label=["cat", "dog"], size=["small"])
    other = labelled(tmp_path / "other", label=["dog", "cat"])
    both = recshard.zip([pets.select_columns("size"), other])
    wanted = {"label": ["dog", "cat"], "size": ["small"]}
    assert classes_of(both) == classes_of(recshard.convert(both, tmp_path / "copy")) == wanted
    assert classes_of(both.select_columns("in_other")) == {}
