"""Packs of whole documents and of several fields. `spec_reader/test_packs.py` checks their plan."""

import pickle

import numpy as np
import offline  # noqa: F401
import pytest
from support import damage, need

import recshard

FIELDS = ["input_ids", "labels"]


def log_normal(count, mu, sigma, most):
    return np.random.default_rng(0).lognormal(mu, sigma, count).clip(1, most).astype(int)


def chats(path, lengths, **options):
    """Each token of `input_ids` is the number of its document, counted from 1."""
    arrays = (np.full(length, n, "i4") for n, length in enumerate(lengths, 1))
    return recshard.convert(({"input_ids": a, "labels": a} for a in arrays), path, **options)


def documents_in(records):
    return sorted(n for record in records for n in set(record["input_ids"].tolist()) - {0})


@pytest.mark.parametrize(
    ("count", "mu", "sigma", "length"),
    [(2000, 6, 1, 4096), (3000, 6.2, 0.9, 2048), (3000, 7, 0.3, 4096), (9000, 4, 0.5, 512)],
)
def test_log_normal_lengths_fill_98_percent_whatever_the_chunks(out, count, mu, sigma, length):
    lengths = log_normal(count, mu, sigma, length)
    rows = ({"x": np.zeros(n, "u1")} for n in lengths)
    packed = recshard.convert(rows, out, shards=20, chunk_size=4096).pack("x", length, whole=True)
    assert lengths.sum() / (len(packed) * length) >= 0.98


def test_an_ordinary_pack_takes_several_fields_and_gives_positions(out):
    rows = [{"x": [n] * n, "labels": [10 * n] * n, "mask": np.ones(n, bool)} for n in (2, 4, 3)]
    separator = {"x": 9, "labels": 90, "mask": 0}
    packed = recshard.convert(rows, out).pack(list(separator), 6, separator, positions=True)
    assert {name: packed.column(name).tolist() for name in [*separator, "positions"]} == {
        "x": [[2, 2, 9, 4, 4, 4], [4, 9, 3, 3, 3, 9]],
        "labels": [[-100, 20, 90, -100, 40, 40], [-100, 90, -100, 30, 30, 90]],
        "mask": [[1, 1, 0, 1, 1, 1], [1, 0, 1, 1, 1, 0]],
        "positions": [[0, 1, 2, 0, 1, 2], [0, 1, 0, 1, 2, 3]],
    }


def test_the_fields_of_an_ordinary_pack_may_have_shards_of_their_own(tmp_path):
    arrays = [np.arange(n, n + n % 17) for n in range(300)]
    recshard.convert(({"a": a.astype("u2")} for a in arrays), tmp_path / "a", shards=3)
    recshard.index(tmp_path / "a", "a")
    large = recshard.convert(({"b": a} for a in arrays), tmp_path / "b", shards=4, chunk_size=900)
    packed = recshard.zip([recshard.open(tmp_path / "a"), large]).pack(["a", "b"], 8)
    epoch, joined = packed.epoch(lanes=3), np.concatenate(arrays)
    expected = joined[: len(joined) // 8 * 8].reshape(-1, 8)
    assert sorted(order := epoch.indices()) == list(range(len(expected)))
    for record, index in zip(epoch, order, strict=True):
        assert record["a"].tolist() == record["b"].tolist() == expected[index].tolist()


@pytest.mark.parametrize(
    ("options", "labels"),
    [
        ({"pad": 7}, [-100, 1, -100, -100]),
        ({"pad": {"labels": -1}}, [-1, 1, -1, -1]),
        ({"pad": 7, "labels": None}, [1, 1, 2, 7]),
        ({"labels": "input_ids"}, [1, 1, 2, 0]),
    ],
)
def test_the_labels_and_their_pad_can_be_chosen(out, options, labels):
    assert chats(out, [2, 1]).pack(FIELDS, 4, whole=True, **options)[0]["labels"].tolist() == labels


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ([], {}, "at least one field"),
        (3, {}, "the field 3"),
        (["x", "x"], {}, '"x" is given twice'),
        (["x", "y"], {}, 'no field "y"'),
        (["x", "positions"], {"positions": True}, "positions cannot be added"),
        (["x", "labels"], {}, 'label -100 does not fit "labels".*signed'),
        (["x", "positions"], {"separator": {"x": 1}}, 'separator has no token for.*"positions"'),
        ("x", {"pad": 256}, 'pad 256 does not fit "x"'),
        ("x", {"pad": "0"}, "pad 0 is no integer"),
        ("x", {"pad": {"y": 0}}, 'pad names the field "y"'),
        ("x", {"labels": "y"}, 'labels names the field "y"'),
        ("x", {"overlong": "cut"}, 'overlong must be .* not "cut"'),
        ("x", {"whole": False, "pad": 0}, "pad needs `whole`"),
        ("x", {"whole": False, "overlong": "drop"}, "overlong needs `whole`"),
        ("x", {"separator": 0}, "record 1.* 5 tokens .* with the separator.*overlong"),
    ],
)
def test_a_wrong_argument_is_named_when_the_pack_is_made(out, fields, options, message):
    rows = [dict.fromkeys(["x", "labels", "positions"], np.ones(n, "u1")) for n in (3, 4, 4)]
    with pytest.raises(recshard.ArgumentError, match=message):
        recshard.convert(rows, out).pack(fields, 4, **{"whole": True} | options)


@pytest.mark.parametrize("whole", [False, True])
def test_fields_of_unequal_length_name_their_document(out, whole):
    rows = [{"input_ids": [1, 2], "labels": [1, 2][: 2 - n]} for n in range(2)]
    with pytest.raises(recshard.Error, match=r'record 1.*"labels" has 1 tokens.*"input_ids" has 2'):
        recshard.convert(rows, out).pack(FIELDS, 4, whole=whole)[0]


def test_every_argument_is_part_of_the_identity_and_of_a_pickle(out):
    ds = chats(out, [3, 9, 2, 4])
    changes = [{"pad": 1}, {"labels": None}, {"positions": True}, {"segments": True}]
    changes += [{}, {"separator": 0}, {"overlong": "drop"}, {"overlong": "truncate"}]
    views = [ds.pack(FIELDS, 8, whole=True, **{"overlong": "split"} | own) for own in changes]
    views += [ds.pack(FIELDS, 8), ds.pack("input_ids", 8), ds.pack("input_ids", 8, positions=True)]
    assert len({view.identity for view in views}) == len(views)
    assert ds.pack(["input_ids"], 8).identity == ds.pack("input_ids", 8).identity
    for view in views:
        copy = pickle.loads(pickle.dumps(view))
        assert (copy.identity, copy.digest) == (view.identity, view.digest)


def test_a_mix_of_packs_resumes_on_other_ranks(tmp_path):
    sources = [chats(tmp_path / str(n), log_normal(n, 2.5, 0.8, 64), shards=3) for n in (2500, 900)]
    packs = [source.pack(FIELDS, 64, whole=True) for source in sources]
    mixture = recshard.mix(packs)
    everything = [record["input_ids"].tobytes() for record in mixture.epoch(lanes=6)]
    assert sorted(everything) == sorted(r["input_ids"].tobytes() for own in packs for r in own)
    first = mixture.epoch(lanes=6, rank=0, world_size=2)
    for _ in range(100):
        next(first)
    for rank in range(3):
        rest = mixture.epoch(resume=first.state_dict(), rank=rank, world_size=3, tail="keep")
        assert [record["input_ids"].tobytes() for record in rest] == everything[200 + rank :: 3]


@pytest.mark.filterwarnings("ignore::recshard.DamageWarning")
def test_a_lost_document_loses_only_its_record(out):
    chats(out, log_normal(900, 2.5, 0.8, 64), shards=3, compression="none")
    recshard.index(out, "input_ids")
    intact = recshard.open(out).pack(FIELDS, 64, whole=True)
    held = [documents_in([record]) for record in intact]
    assert [[at.index + 1 for at in intact.origin(n)] for n in range(len(held))] == held
    damage(out, np.full(2, 700, "i4").tobytes())
    sorted(out.glob("*.recs"))[0].unlink()
    tolerant = recshard.open(out, skip_damaged=True)
    kept = set(documents_in(tolerant))
    packed = tolerant.pack(FIELDS, 64, whole=True)
    assert 700 not in kept and len(packed) == len(held)
    assert [documents_in([record]) for record in packed] == [own for own in held if kept >= {*own}]


def test_a_damaged_index_gives_the_same_packs(out):
    expected = chats(out, log_normal(900, 2.5, 0.8, 64), shards=2).pack(FIELDS, 64, whole=True)
    recshard.index(out, "input_ids")
    side_file = max(out.glob("*.lengths-*"))
    side_file.write_bytes(side_file.read_bytes()[:-1] + b"\xff")
    assert recshard.open(out).pack(FIELDS, 64, whole=True).digest == expected.digest


@pytest.mark.parametrize(("ranks", "lanes"), [(2, 2), (4, 16)])
def test_ranks_plan_from_the_index_and_download_each_byte_about_once(
    store, monkeypatch, ranks, lanes
):
    monkeypatch.setattr("mock_store.etag", lambda data: f'"{len(data)}"')
    url, seen = "s3://bucket/chats", []
    chats(url, log_normal(1100, 5.5, 0.8, 1024), shards=2, compression="none", chunk_size=1 << 17)
    recshard.index(url, "input_ids")
    store.bytes_sent = 0
    for rank in range(ranks):
        store.requests.clear()
        packed = recshard.open(url).pack(FIELDS, 1024, whole=True)
        assert not any(request.key.endswith(".recs") for request in store.requests)
        seen += packed.epoch(rank=rank, world_size=ranks, lanes=lanes, tail="keep")
    assert documents_in(seen) == list(range(1, 1101))
    assert store.bytes_sent <= 1.1 * sum(map(len, store.objects.values()))


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_a_llama_has_the_same_loss_on_packs_as_on_each_document(out, attention):
    torch, transformers = need("torch"), need("transformers")
    from recshard.torch import Loader

    rng = np.random.default_rng(0)
    documents = [rng.integers(1, 50, n).tolist() for n in rng.integers(3, 30, 16)]
    # Half have a masked prompt. The others would take a loss from the document before them.
    rows = [
        {"input_ids": ids, "labels": [-100, -100, *ids[2:]] if n % 2 else ids}
        for n, ids in enumerate(documents)
    ]
    torch.manual_seed(0)
    sizes = dict(vocab_size=50, hidden_size=16, intermediate_size=32, num_attention_heads=2)
    config = transformers.LlamaConfig(
        **sizes, num_hidden_layers=2, initializer_range=0.5, attn_implementation=attention
    )
    model = transformers.LlamaForCausalLM(config)

    def summed_loss(batches):
        losses = (model(**batch, use_cache=False, num_items_in_batch=1).loss for batch in batches)
        return sum(loss.item() for loss in losses)

    alone = summed_loss({name: torch.tensor([row[name]]) for name in row} for row in rows)
    packed = recshard.convert(rows, out).pack(FIELDS, 80, whole=True, positions=True)
    inputs = {"input_ids": "input_ids", "labels": "labels", "position_ids": "positions"}
    assert len(packed) == 4
    assert summed_loss(Loader(packed, 2, inputs, dtype=torch.long)) == pytest.approx(alone, 1e-5)
