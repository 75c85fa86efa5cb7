"""examples/language_model.py, with its data in SeaweedFS."""

import contextlib
import os
import runpy
import shutil
import subprocess
import sys
import zlib
from itertools import islice

import offline  # noqa: F401
import servers
from support import ROOT, lacking, need

torch = need("torch")
EXAMPLE = ROOT / "examples" / "language_model.py"
URL = "s3://bucket/corpus"


@contextlib.contextmanager
def training(folder, world_size, sequences):
    """Gives each rank's output, and kills the ranks afterwards."""
    command = [sys.executable, EXAMPLE, "train", URL, f"--sequences={sequences}"]
    command.append(f"--init-method={(folder / f'meeting-{world_size}').as_uri()}")
    with contextlib.ExitStack() as stack:
        ranks = []
        for rank in range(world_size):
            share = {"RANK": str(rank), "WORLD_SIZE": str(world_size), "OMP_NUM_THREADS": "1"}
            options = {"cwd": folder, "env": os.environ | share, "stdout": subprocess.PIPE}
            ranks.append(stack.enter_context(subprocess.Popen(command, **options)))
            stack.callback(ranks[-1].kill)
        yield [rank.stdout for rank in ranks]


def losses_and_order(outputs, steps=None):
    """The ranks take the positions in turn."""
    losses, order = [], []
    for lines in islice(zip(*outputs, strict=True), steps):
        losses.append(float(lines[0].split()[1]))
        for row in zip(*(line.split()[3:] for line in lines), strict=True):
            order += map(int, row)
    return losses, order


def test_killed_on_two_ranks_it_sees_the_rest_on_three(tmp_path, monkeypatch, no_real_credentials):
    if not shutil.which("weed"):
        lacking("SeaweedFS")
    example = runpy.run_path(EXAMPLE)
    with servers.seaweed(tmp_path) as port:
        for name, value in servers.s3_environment(port).items():
            monkeypatch.setenv(name, value)
        example["write"](URL)
        # The first run is too long to end before it is killed.
        with training(tmp_path, 2, 10**9) as outputs:
            first_losses, before = losses_and_order(outputs, 25)
        start = torch.load(tmp_path / "checkpoint.pt")["loader"]["start"]
        with training(tmp_path, 3, start + 360) as outputs:
            losses, after = losses_and_order(outputs)
        records = islice(example["mixture"](URL, 10**9).epoch(lanes=6, window=2), start + 360)
        whole = [zlib.crc32(record["tokens"].astype("i8").tobytes()) for record in records]
    assert start >= 160 and before == whole[:200] and after == whole[start:]
    assert max(losses[0], losses[-1]) < 0.8 * first_losses[0]
