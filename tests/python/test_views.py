"""Views, compared with plain lists."""

import pickle
import random

import numpy as np
import pytest
from support import damage

import recshard

COUNT = 120


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """Datasets of unlike layouts, each with its own fields, and their records."""
    folder, pairs = tmp_path_factory.mktemp("views"), []
    layouts = [{"compression": "none", "shards": 3}, {"solid": True, "shards": 20}, {"shards": 1}]
    for name, layout in zip("abc", layouts, strict=True):
        rows = [{name: n, name * 2: name * (n % 17)} for n in range(COUNT)]
        pairs.append((recshard.convert(rows, folder / name, chunk_size=150, **layout), rows))
    return pairs


def random_view(rng, stored, depth):
    if depth == 0:
        return rng.choice(stored)
    view, rows = random_view(rng, stored, depth - 1)
    count, names = len(rows), sorted({name for row in rows for name in row})
    match rng.choice(["slice", "select", "sorted", "mask", "columns", "concat", "zip"]):
        case "slice":
            step = rng.choice([1, 1, 3, -1, -2])
            cut = slice(
                *[rng.randint(0, count // 3), count - rng.randint(0, 5)][:: step // abs(step)], step
            )
            return view[cut], rows[cut]
        case "select" | "sorted" as kind if rows:
            low = 0 if kind == "sorted" else -count
            indices = [rng.randrange(low, count) for _ in range(rng.randrange(150))]
            indices = sorted(indices) if kind == "sorted" else indices
            return view.select(rng.choice([list, np.array])(indices)), [rows[n] for n in indices]
        case "mask" if rows:
            mask = [rng.random() < 0.6 for _ in rows]
            kept = [row for row, keep in zip(rows, mask, strict=True) if keep]
            return view.select(rng.choice([list, np.array])(mask)), kept
        case "columns" if names:
            kept = rng.sample(names, rng.randint(1, len(names)))
            return view.select_columns(kept), [{k: r[k] for k in kept if k in r} for r in rows]
        case "concat":
            other, more = random_view(rng, stored, rng.randrange(depth))
            return recshard.concat([view, view[:0], other]), rows + more
        case "zip":
            other, more = rng.choice(stored)
            size = min(count, COUNT)
            if not {field["name"] for field in view.fields or [{"name": None}]} & set(more[0]):
                joined = [left | right for left, right in zip(rows, more, strict=False)]
                return recshard.zip([view[:size], other[:size]]), joined
    return view, rows


@pytest.mark.parametrize("seed", range(8))
def test_nested_views_agree_with_lists(stored, seed):
    rng = random.Random(seed)
    for _ in range(25):
        view, rows = random_view(rng, stored, rng.randint(1, 4))
        copy = pickle.loads(pickle.dumps(view))
        assert (len(view), list(view), list(copy)) == (len(rows), rows, rows)
        assert copy.identity == view.identity
        assert [record for batch in view.batches(7) for record in batch] == rows
        indices = [rng.randrange(len(rows)) for _ in rows]
        assert view.take(indices) == [view[n] for n in indices] == [rows[n] for n in indices]
        whole = view.select(range(len(rows)))
        assert [record for part in whole.split(4) for record in part] == rows
        for source, order in [
            (view, {}),
            (view, {"lanes": 5, "window": 2}),
            (whole, {"window": 3}),
        ]:
            epoch = source.epoch(seed, **order)
            indices = epoch.indices().tolist()
            assert sorted(indices) == list(range(len(rows)))
            assert list(epoch) == [rows[n] for n in indices]


def test_a_view_is_stored_as_its_records(stored, out):
    (a, _), (b, _), _ = stored
    view = recshard.zip([a, b]).select([5, 1, 5]).select_columns(["a", "bb"])
    copy = recshard.convert(view, out)
    assert list(copy) == [{"a": 5, "bb": "bbbbb"}, {"a": 1, "bb": "b"}, {"a": 5, "bb": "bbbbb"}]
    assert copy.digest == view.digest
    assert next(view.batches(3, "a")).tolist() == [5, 1, 5]


def test_a_slice_has_the_digest_and_the_size_of_its_own_records(hundred, tmp_path):
    part = hundred[10:50:2]
    copy = recshard.convert(part, tmp_path / "copy")
    assert (part.digest, part.record_bytes) == (copy.digest, copy.record_bytes)
    assert hundred[::-1].digest == hundred.digest != part.digest


def test_a_list_of_folders_opens_as_one(tmp_path):
    for name in "xy":
        recshard.convert([name.encode()] * 2, tmp_path / name)
    both = recshard.open([tmp_path / "y", tmp_path / "x"])
    assert list(pickle.loads(pickle.dumps(both[1:]))) == [b"y", b"x", b"x"]


def test_columns_of_one_part_are_read_without_the_other(tmp_path):
    images = recshard.convert([{"image": bytes(99)}] * 4, tmp_path / "images")
    labels = recshard.convert([{"label": n} for n in range(4)], tmp_path / "labels")
    next((tmp_path / "images").glob("*.recs")).unlink()
    both = recshard.concat([recshard.zip([images, labels])[::-1].select([0, 2])])
    assert list(both.select_columns("label")) == [{"label": 3}, {"label": 1}]
    with pytest.raises(recshard.CorruptError, match="images"):
        both[0]


def test_each_way_of_making_a_view_has_its_own_identity(stored):
    (a, _), (b, _), _ = stored
    views = [a, a.select([0, 1]), a.select([1, 0]), a[1:].select([0, 1]), a.select([0, 1])[::-1]]
    views += [a.select_columns("a"), a.select_columns("aa"), recshard.concat([a])]
    views += [join(pair) for join in (recshard.concat, recshard.zip) for pair in ([a, b], [b, a])]
    assert len({view.identity for view in views}) == len(views)
    for other in views[2:]:
        with pytest.raises(recshard.ChangedError, match="another dataset, view"):
            other.epoch(resume=views[1].epoch().state_dict())


@pytest.mark.parametrize(
    "make, problem",
    [
        (lambda a, b, raw: a.select([3, COUNT]), "no record 120"),
        (lambda a, b, raw: a.select(np.array([-COUNT - 1])), "no record -121"),
        (lambda a, b, raw: a.select(np.array([2**64 - 1], "u8")), "no record 1844"),
        (lambda a, b, raw: a.select(np.ones(5, bool)), "mask has 5 bools"),
        (lambda a, b, raw: a.select(np.array([0.5])), "float64"),
        (lambda a, b, raw: a.select_columns(["a", "x"]), 'no field "x"'),
        (lambda a, b, raw: raw.select_columns("a"), "bytes records have no fields"),
        (lambda a, b, raw: recshard.concat([a, raw]), "encoding is bytes"),
        (lambda a, b, raw: recshard.concat([]), "nothing to concat"),
        (lambda a, b, raw: recshard.concat(a), "list of datasets"),
        (lambda a, b, raw: recshard.zip([a, b[1:]]), "length is 119"),
        (lambda a, b, raw: recshard.zip([a, b, a]), 'field "a" is in'),
    ],
)
def test_a_wrong_argument_is_named_at_once(stored, hundred, make, problem):
    with pytest.raises((recshard.ArgumentError, recshard.OutOfRangeError), match=problem):
        make(stored[0][0], stored[1][0], hundred)


@pytest.mark.parametrize("order", [{}, {"lanes": 4}])
def test_damage_shows_through_views(tmp_path, order):
    for name in "xy":
        rows = [{name: f"<{name}{n}>"} for n in range(20)]
        recshard.convert(rows, tmp_path / name, compression="none", chunk_size=60)
    shard = damage(tmp_path / "y", b"<y7>")

    def view(**options):
        x, y = (recshard.open(tmp_path / name, **options) for name in "xy")
        return recshard.concat([x, recshard.zip([x, y]).select(range(5, 20))])

    for read in (
        lambda: view()[22],
        lambda: view().take([0, 22]),
        lambda: list(view().epoch(**order)),
    ):
        with pytest.raises(recshard.CorruptError) as raised:
            read()
        assert (raised.value.file, raised.value.records) == (str(shard), range(7, 8))
    with pytest.warns(recshard.DamageWarning):
        alone = view(skip_damaged=True).epoch(**order)
        assert len(list(alone)) == 34 and [gap.records for gap in alone.gaps] == [range(7, 8)]
        ranks = [view(skip_damaged=True).epoch(0, 0, rank, 5, **order) for rank in range(5)]
        fillers = [[epoch.is_filler for _ in epoch] for epoch in ranks]
    assert [len(flags) for flags in fillers] == [7] * 5 and sum(map(sum, fillers)) == 1
