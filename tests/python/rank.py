"""One rank of a training run, for test_torch.py: rank.py FOLDER RANK WORLD_SIZE STEPS"""

import datetime
import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist

import recshard
from recshard.torch import Loader

folder, (rank, world_size, steps) = Path(sys.argv[1]), map(int, sys.argv[2:])
meeting, patience = (
    (folder / f"meeting-{world_size}-{steps}").as_uri(),
    datetime.timedelta(minutes=2),
)
dist.init_process_group("gloo", meeting, patience, world_size, rank)
loader = Loader(recshard.open(folder / "out"), 4, "id", seed=5, num_workers=2, mark_fillers=True)
if (folder / "state").exists():
    loader.load_state_dict(json.loads((folder / "state").read_text()))
loader.set_epoch(3)
planned, batches = len(loader), []
for ids, is_filler in loader:
    dist.all_reduce(torch.ones(1))  # Hangs if another rank has run out.
    batches.append(ids[~is_filler].tolist())
    if len(batches) == steps:
        break
print(json.dumps({"planned": planned, "batches": batches, "state": loader.state_dict()}))
dist.destroy_process_group()
