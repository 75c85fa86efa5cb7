import json
import os
import re
import subprocess
import sys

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
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    command = [sys.executable, ROOT / "tests" / "python" / "rank.py", folder]
    ranks = [
        subprocess.Popen(
            [*command, *map(str, (rank, world_size, steps))],
            env=environment,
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
    assert [(rank["planned"], len(rank["batches"])) for rank in resumed] == [(6, 6)] * 3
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
