import json
import pickle
import random
import re
import subprocess
import sys
from itertools import islice

import numpy as np
import offline  # noqa: F401
import pytest
from support import ROOT, damage, need, numbered

import recshard

torch = need("torch")
Loader = need("recshard.torch").Loader


@pytest.fixture
def uneven(out):
    for ids in (range(1), range(1, 3), range(3, 103)):
        dataset = recshard.convert(({"id": n} for n in ids), out, append=True)
    return dataset


def run_ranks(folder, world_size, steps=0):
    command = [sys.executable, ROOT / "tests" / "python" / "rank.py", folder]
    ranks = [
        subprocess.Popen(
            [*command, *map(str, (rank, world_size, steps))],
            stdout=subprocess.PIPE,
        )
        for rank in range(world_size)
    ]
    try:
        return [json.loads(rank.communicate(timeout=180)[0]) for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()


def ids_of(ranks):
    return sorted(n for rank in ranks for batch in rank["batches"] for n in batch)


def test_two_ranks_with_two_workers_take_equal_steps(uneven, tmp_path):
    ranks = run_ranks(tmp_path, 2)
    assert [(rank["planned"], len(rank["batches"])) for rank in ranks] == [(13, 13)] * 2
    assert ids_of(ranks) == list(range(103))


def test_a_stopped_run_resumes_on_three_ranks(uneven, tmp_path):
    stopped = run_ranks(tmp_path, 2, steps=4)
    assert stopped[0]["state"] == stopped[1]["state"]
    (tmp_path / "state").write_text(json.dumps(stopped[0]["state"]))
    resumed = run_ranks(tmp_path, 3)
    assert [(rank["planned"], len(rank["batches"])) for rank in resumed] == [(9, 6)] * 3
    assert ids_of(stopped + resumed) == list(range(103))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"num_workers": 2, "persistent_workers": True},
        {"num_workers": 1, "multiprocessing_context": "spawn", "persistent_workers": True},
    ],
)
def test_workers_follow_set_epoch_and_do_not_change_the_order(uneven, options):
    loader = Loader(uneven, 8, seed=1, **options)
    for epoch in (0, 1, 1):
        loader.set_epoch(epoch)
        ids = torch.cat([batch["id"] for batch in loader]).tolist()
        assert ids == [record["id"] for record in uneven.epoch(1, epoch)]
    assert loader.state_dict()["start"] == 103


def test_a_dataset_is_map_style_and_damage_crosses_the_workers(out, hundred):
    batches = torch.utils.data.DataLoader(hundred, 16, shuffle=True, num_workers=2)
    assert sorted(record for batch in batches for record in batch) == numbered(100)
    damage(out, b"record 000050")
    with pytest.raises(recshard.CorruptError, match="record 50"):
        list(Loader(recshard.open(out), 16, num_workers=2))
    loader = Loader(recshard.open(out, skip_damaged=True), 16, transform=len, mark_fillers=True)
    with pytest.warns(recshard.DamageWarning):
        sizes, fillers = map(torch.cat, zip(*loader, strict=True))
    assert (sizes.tolist(), fillers.sum()) == ([13] * 100, 1)


def test_the_example_learns():
    output = subprocess.check_output([sys.executable, ROOT / "examples" / "train.py"], text=True)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert losses[-1] < losses[0] / 50


def jitter(record):
    return torch.tensor([record["id"], random.random(), np.random.rand(), torch.rand(1).item()])


def id_of(record):
    return record["id"]


def fussy(record):
    if record["id"] % 10 == 3:
        raise OSError("not a JPEG")
    return record["id"]


def flat(batches):
    return torch.cat(list(batches)).tolist()


@pytest.fixture
def ragged(tmp_path):
    rows = ({"id": n, "tokens": np.full(1 + n * 7 % 23, n + 1, "u2")} for n in range(200))
    return recshard.convert(rows, tmp_path / "ragged", chunk_size=500)


@pytest.mark.parametrize("order", [{}, {"lanes": 6}, {"by_length": "tokens", "group": 12}])
@pytest.mark.parametrize("is_mix", [False, True])
def test_records_and_random_numbers_are_the_same_after_any_resume(ragged, order, is_mix):
    source = recshard.mix([ragged[:50], ragged[50:]], [3, 1], 200) if is_mix else ragged
    options = order | {"seed": 4, "transform": jitter}
    whole = Loader(source, 12, **options)
    whole.set_epoch(2)
    head = flat(islice(whole, 5))
    state = json.loads(json.dumps(whole.state_dict()))
    whole.set_epoch(2)
    rows = flat(whole)
    assert [row[0] for row in rows] == [record["id"] for record in source.epoch(4, 2, **order)]
    assert head == rows[:60] and len({x for row in rows for x in row[1:]}) == 600
    for rank in range(3):
        share = {"rank": rank, "world_size": 3, "tail": "keep", "num_workers": rank}
        resumed = Loader(source, 4, transform=jitter, **share)
        resumed.load_state_dict(state)
        assert (len(resumed), resumed.epoch) == (17, 2)
        assert flat(islice(resumed, 12)) == rows[60 + rank :: 3]
        resumed.set_epoch(2)
        assert flat(resumed) == rows[rank::3]


def test_the_callers_generators_are_left_alone(uneven):
    def draws(between):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)
        between()
        return jitter({"id": 0}).tolist()

    assert draws(lambda: list(Loader(uneven, 8, transform=jitter))) == draws(lambda: None)


def test_a_loaded_state_waits_for_its_epoch(uneven):
    loader = Loader(uneven, 10, "id")
    state = uneven.epoch(0, 1, start=90).state_dict()
    loader.load_state_dict(state)
    loader.set_epoch(0), loader.set_epoch(1)
    assert len(flat(pickle.loads(pickle.dumps(loader)))) == 13
    loader.set_epoch(0)
    with pytest.raises(recshard.ArgumentError, match=r"range\(loader.epoch"):
        flat(loader)


def ids_in(dataset, epoch):
    return dataset.epoch(0, epoch).indices().tolist()


def test_each_pass_is_the_next_epoch_unless_one_is_chosen(uneven):
    loader = Loader(uneven, 10, "id")
    assert [flat(loader), flat(loader)] == [ids_in(uneven, 0), ids_in(uneven, 1)]
    assert flat(islice(loader, 2)) == ids_in(uneven, 2)[:20]
    assert (flat(loader), loader.epoch) == (ids_in(uneven, 3), 3)
    loader.set_epoch(3)
    assert [flat(loader), flat(loader)] == [ids_in(uneven, 3), ids_in(uneven, 4)]
    sampler = recshard.torch.Sampler(uneven)
    assert [list(sampler), list(sampler)] == [ids_in(uneven, 0), ids_in(uneven, 1)]


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("stop", [4, "last", None])
@pytest.mark.parametrize("sets_epoch", [False, True])
def test_a_resumed_loader_goes_on_as_the_saved_one_would(uneven, drop_last, stop, sets_epoch):
    unbroken, stopped, resumed = (Loader(uneven, 10, "id", drop_last=drop_last) for _ in range(3))
    whole = flat(unbroken) + flat(unbroken) + flat(unbroken)
    seen = flat(stopped) + flat(islice(stopped, len(stopped) if stop == "last" else stop))
    resumed.load_state_dict(stopped.state_dict())
    assert resumed.state_dict() == stopped.state_dict()
    for epoch in range(resumed.epoch, 3):
        if sets_epoch:
            resumed.set_epoch(epoch)
        seen += [number for batch in resumed for number in batch.tolist()]
    assert seen == whole


def test_a_mix_of_version_1_resumes_in_a_loader():
    from test_golden_states import load, sources

    saved = load("mixes-1.json")["by lengths with lanes"]
    mix = sources()[saved["source"]]
    stopped, resumed = (Loader(mix, 8, collate_fn=list) for _ in range(2))
    stopped.load_state_dict(saved["state"])
    seen = sum(islice(stopped, 3), mix.records.take(saved["seen"]))
    resumed.load_state_dict(stopped.state_dict())
    assert sorted(sum(resumed, seen)) == sorted(mix.records)
    assert sum(resumed, []) == list(mix.epoch(42, 8, lanes=4, window=2))


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
@pytest.mark.parametrize("order", [{}, {"lanes": 4, "window": 2}, {"by_length": "tokens"}])
def test_a_distributed_checkpoint_brings_all_the_options(ragged, tmp_path, order):
    checkpoint = need("torch.distributed.checkpoint")
    stopped, resumed = Loader(ragged, 8, "id", **order), Loader(ragged, 4, "id", lanes=3)
    next(batches := iter(stopped))
    checkpoint.save({"loader": stopped}, checkpoint_id=tmp_path / "saved")
    checkpoint.load({"loader": resumed}, checkpoint_id=tmp_path / "saved")
    assert flat(resumed) == flat(batches)


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_distributed_checkpoint_that_lacks_the_unset_keys_loads_in_part(ragged, tmp_path):
    checkpoint = need("torch.distributed.checkpoint")
    epoch, loader = ragged.epoch(start=24, lanes=4), Loader(ragged, 4, "id")
    checkpoint.save({"loader": epoch.state_dict()}, checkpoint_id=tmp_path / "saved")
    planner = checkpoint.DefaultLoadPlanner(allow_partial_load=True)
    checkpoint.load({"loader": loader}, checkpoint_id=tmp_path / "saved", planner=planner)
    assert flat(loader) == epoch.indices().tolist()


@pytest.mark.parametrize(
    ("variables", "found"),
    [
        ({"WORLD_SIZE": "2", "RANK": "1"}, 51),
        ({"WORLD_SIZE": "2", "SLURM_NTASKS": "2", "SLURM_PROCID": "1"}, 51),
        ({"SLURM_NTASKS": "2", "SLURM_PROCID": "1"}, 103),
        ({"WORLD_SIZE": "", "RANK": ""}, 103),
        ({"WORLD_SIZE": "2"}, "WORLD_SIZE is set but RANK is not"),
        ({"WORLD_SIZE": "8", "SLURM_NTASKS": "2", "SLURM_PROCID": "1"}, "RANK is not"),
        ({"RANK": "1"}, "RANK is set but WORLD_SIZE is not"),
    ],
)
def test_a_rank_from_the_environment_is_never_guessed(uneven, monkeypatch, variables, found):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    loader = Loader(uneven, 8, "id", tail="keep")
    if isinstance(found, int):
        assert len(flat(loader)) == found
    else:
        with pytest.raises(recshard.ArgumentError, match=found):
            flat(loader)


def exhausted(_):
    return next(iter(()))


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("role", ["transform", "collate_fn"])
def test_stop_iteration_is_an_error_and_not_the_end(uneven, role, workers):
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        list(Loader(uneven, 8, num_workers=workers, **{role: exhausted}))


@pytest.mark.filterwarnings("ignore::recshard.DamageWarning")
def test_a_filler_comes_from_a_source_that_has_a_weight(uneven):
    mix = recshard.mix([uneven[:50], uneven[50:]], {0: [1, 0], 50: [0, 1]}, 100)
    ids = flat(Loader(mix, 1, transform=fussy, on_error="skip"))
    assert [number >= 50 for number in ids] == [False] * 50 + [True] * 50


@pytest.mark.parametrize("order", [{"num_workers": 1}, {"by_length": "tokens"}])
def test_a_pass_ends_with_the_count_of_what_it_skipped(ragged, order):
    loader = Loader(ragged[191:10:-2], 8, transform=fussy, on_error="skip", **order)
    with pytest.warns(recshard.DamageWarning) as caught:
        list(islice(loader, len(loader)))
    assert "has skipped 18 of this rank's 91 records" in str(caught[-1].message)
    assert sorted(index for index, _ in loader.skipped) == list(range(4, 91, 5))


@pytest.mark.filterwarnings("ignore::recshard.DamageWarning")
@pytest.mark.parametrize("size", [1, 8])
def test_a_failed_transform_is_replaced_alike_on_any_workers(uneven, size):
    def read(**options):
        options |= {"transform": fussy, "on_error": "skip", "mark_fillers": True}
        loader = Loader(uneven, size, **options)
        ids, fillers = map(torch.cat, zip(*loader, strict=True))
        return ids.tolist(), fillers.tolist(), loader.skipped

    ranks = [read(rank=rank, world_size=2) for rank in range(2)]
    assert ranks[1] == read(rank=1, world_size=2, num_workers=2)
    assert [len(ids) for ids, _, _ in ranks] == [52, 52]
    real = [n for ids, fillers, _ in ranks for n, f in zip(ids, fillers, strict=True) if not f]
    assert sorted(real) == [n for n in range(103) if n % 10 != 3]
    assert sorted(ranks[0][2] + ranks[1][2]) == [
        (n, "OSError('not a JPEG')") for n in range(3, 103, 10)
    ]
    ids, fillers, _ = read(tail="keep")
    assert sorted(ids) == sorted(real) and not any(fillers)


@pytest.mark.filterwarnings("ignore::recshard.DamageWarning")
def test_failures_and_damage_share_one_budget(out, hundred):
    def read(max_lost):
        dataset = recshard.open(out, skip_damaged=True, max_lost=max_lost)
        options = {"on_error": "skip", "num_workers": 2, "tail": "keep"}
        return flat(Loader(dataset, 10, transform=lambda r: fussy({"id": int(r[7:])}), **options))

    damage(out, b"record 000050"), damage(out, b"record 000001")
    with pytest.warns(recshard.DamageWarning, match="record 43: OSError"):
        assert len(read(12)) == 88
        with pytest.raises(recshard.RecordError, match="budget of 11"):
            read(11)


def test_errors_that_cannot_be_skipped(uneven):
    with pytest.raises(OSError, match="not a JPEG"):
        list(Loader(uneven, 8, transform=fussy))
    with pytest.raises(recshard.RecordError, match="no filler.*KeyError"):
        list(Loader(uneven, 8, transform=lambda record: record["typo"], on_error="skip"))


def test_the_batches_before_damage_arrive(out, hundred):
    damage(out, b"record 000050")
    options = {"shuffle": False, "lanes": 1, "num_workers": 2}
    loader, seen = Loader(recshard.open(out), 10, **options), []
    with pytest.raises(recshard.CorruptError, match="record 50"):
        for batch in loader:
            seen += batch
    assert seen == numbered(50) and loader.state_dict()["start"] == 50


@pytest.mark.parametrize(("ranks", "lanes"), [(2, 4), (3, None)])
def test_ranks_and_workers_download_each_byte_once(store, ranks, lanes):
    rng, sent = np.random.default_rng(0), []
    rows = ({"id": n, "noise": rng.bytes(10_000)} for n in range(2000))
    dataset = recshard.convert(rows, "s3://bucket/data", chunk_size=1 << 19)

    def count(request):
        response = store.apply(request)
        sent.append(len(response.body) if request.method == "GET" else 0)
        return response

    store.hook, seen = count, []
    for rank in range(ranks):
        share = {"rank": rank, "world_size": ranks, "num_workers": 2, "tail": "keep"}
        seen += flat(Loader(dataset, 50, transform=id_of, lanes=lanes, **share))
    assert sorted(seen) == list(range(2000))
    assert 2e7 < sum(sent) < 1.15 * sum(map(len, store.objects.values()))


def test_solid_data_gets_lanes_from_the_dataset_alone(out, ragged):
    def chosen(source, **options):
        state = Loader(source, **options).state_dict()
        return state["lanes"], state["window"]

    solid = recshard.convert(ragged, out, solid=True, chunk_size=500)
    assert chosen(solid) == chosen(solid, rank=2, world_size=3) == (8, 64)
    assert chosen(recshard.mix([ragged, solid])) == (8, 64)
    assert sorted(flat(Loader(solid, 50, "id"))) == list(range(200))
    for source, options in [
        (ragged, {}),
        (solid, {"lanes": False}),
        (solid, {"shuffle": False}),
        (solid.select(range(199, -1, -1)), {}),
    ]:
        assert chosen(source, **options) == (None, None)
    assert (chosen(solid, window=4), chosen(solid, lanes=2)) == ((None, 4), (2, None))


def test_padding_is_the_same_with_features_and_in_collation(ragged):
    options = {"by_length": "tokens", "rank": 1, "world_size": 2}
    typed = Loader(ragged, 4, "tokens", dtype=torch.long, pad=0, **options)
    assert typed.state_dict()["group"] == 8
    arrays = Loader(ragged, 4, pad={"tokens": 0}, **options)
    lists = Loader(ragged, 4, pad=0, transform=lambda r: (r["tokens"].tolist(), "x"), **options)
    for tokens, record, (listed, _) in zip(typed, arrays, lists, strict=True):
        assert tokens.dtype == listed.dtype == torch.long
        assert tokens.tolist() == record["tokens"].tolist() == listed.tolist()
    with pytest.raises(recshard.ArgumentError, match="uint16 with -100"):
        list(Loader(ragged, 4, pad=-100))


def test_types_that_numpy_or_an_old_pytorch_lacks(out, ragged, monkeypatch):
    values = torch.randn(5).bfloat16()
    with pytest.raises(recshard.RecordTypeError, match=r"store \.float\(\)"):
        recshard.convert([{"x": values}], out)
    dataset = recshard.convert([{"x": values.float(), "y": 1}], out)
    ((x, y),) = Loader(dataset, 1, "x", "y", dtype=torch.bfloat16)
    assert (x.dtype, y.dtype) == (torch.bfloat16, torch.long) and torch.equal(x[0], values)
    assert next(dataset.batches(1, "y", dtype=torch.int16)).dtype == np.int16
    monkeypatch.delattr(torch, "uint16")
    assert next(iter(Loader(ragged, 1, "tokens"))).dtype == torch.int32
    assert next(iter(Loader(ragged, 1)))["tokens"].dtype == torch.int32


@pytest.mark.parametrize(
    ("dtype", "fits", "beyond"),
    [
        ("float8_e4m3fn", [448, 0.5], [1000, -1000, float("inf")]),
        ("float8_e5m2", [57344, float("inf")], [1e5]),
        ("bfloat16", [2.0**127, -float("inf")], [3.4e38]),
    ],
)
def test_a_value_beyond_a_small_float_is_an_error(out, dtype, fits, beyond):
    dataset = recshard.convert([{"x": float(x)} for x in fits + beyond], out)
    dtype = getattr(torch, dtype)
    (batch,) = Loader(dataset[:2], 2, "x", dtype=dtype, shuffle=False)
    assert batch.float().tolist() == fits
    for at in range(2, len(dataset)):
        with pytest.raises(recshard.RecordError, match=f"does not fit {dtype}"):
            list(Loader(dataset[at : at + 1], 1, "x", dtype=dtype))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on_error": "ignore"}, "on_error"),
        ({"pad": 0, "collate_fn": list}, "collate_fn"),
        ({"lanes": 0}, "lanes"),
        ({"budget": 64}, "by_length"),
        ({"rank": 1}, "world_size"),
        ({"sampler": [0]}, "leave out sampler"),
        ({"features": "id", "lane": 4}, "lane"),
    ],
)
def test_a_wrong_argument_is_named_at_once(uneven, options, message):
    with pytest.raises((recshard.ArgumentError, TypeError), match=message):
        Loader(uneven, 4, **options)


@pytest.mark.parametrize("tail", ["keep", "drop", "pad"])
def test_the_sampler_has_the_epochs_order(out, tail):
    dataset = recshard.convert(numbered(7001), out, chunk_size=1000)[::-1]
    options = {"lanes": 4, "rank": 1, "world_size": 2, "tail": tail}
    sampler = recshard.torch.Sampler(dataset, 3, **options)
    sampler.set_epoch(1)
    assert dataset.take(list(sampler)) == list(dataset.epoch(3, 1, **options))
    assert len(sampler) == len(dataset.epoch(**options))
