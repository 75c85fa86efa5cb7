"""Three epochs under each trainer, which give the ids that the model saw.

As `trainers.py FOLDER RANK`, it is one of two ranks that run them all.
"""

import datetime
import json
import os
import sys
from pathlib import Path

import offline  # noqa: F401

import torch  # isort: skip (first, since conda's build brings a newer C++ library)

import accelerate
import lightning
import transformers

import recshard
from recshard.torch import Loader, Sampler


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(1)), []

    def forward(self, id):
        self.seen += id.tolist()
        return {"loss": self.weight.sum()}


class LightningModel(Model, lightning.LightningModule):
    def training_step(self, batch):
        return self(batch["id"] if isinstance(batch, dict) else batch)

    def validation_step(self, batch):
        self(batch)

    test_step = validation_step

    def predict_step(self, batch):
        return batch

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def lightning_trainer(**options):
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return lightning.Trainer(accelerator="cpu", **{"max_epochs": 3, **quiet, **options})


def with_lightning(loader, folder, checkpoint=None, **options):
    every_step = {"every_n_train_steps": 1, "save_top_k": -1, "auto_insert_metric_name": False}
    save = lightning.pytorch.callbacks.ModelCheckpoint(folder, "{step}", **every_step)
    trainer = lightning_trainer(callbacks=[save], **options)
    trainer.fit(model := LightningModel(), loader, ckpt_path=checkpoint and folder / checkpoint)
    return model.seen


def with_accelerate(loader, folder, resumes):
    accelerator, model = accelerate.Accelerator(cpu=True), Model()
    prepared, loader = accelerator.prepare(model, loader)
    accelerator.register_for_checkpointing(loader)
    if resumes:
        accelerator.load_state(folder)
    for epoch in range(loader.epoch, 3):
        loader.set_epoch(epoch)
        for batch in loader:
            accelerator.backward(prepared(**batch)["loss"])
            if len(model.seen) == 25 and not resumes:
                accelerator.save_state(folder)
    accelerator.wait_for_everyone()
    return model.seen


def trainer_of(loader, folder, model, prepares=True, metrics=None, **options):
    class Trainer(transformers.Trainer):
        def get_train_dataloader(self, *_):
            return self.accelerator.prepare(loader) if prepares else loader

        get_eval_dataloader = get_test_dataloader = get_train_dataloader

    quiet = {"report_to": "none", "disable_tqdm": True, "use_cpu": True}
    arguments = transformers.TrainingArguments(folder, **quiet, **options)
    return Trainer(model, arguments, compute_metrics=metrics)


def with_transformers(loader, folder, checkpoint=None, **options):
    options = {"num_train_epochs": 3, "save_steps": 1, "gradient_accumulation_steps": 2} | options
    trainer_of(loader, folder, model := Model(), **options).train(
        checkpoint and str(folder / checkpoint)
    )
    return model.seen


class Scorer(Model):
    """Predicts each record's id, which is also its loss."""

    def forward(self, id, labels):
        return {"loss": id.float().mean(), "logits": id}


def with_labels(record):
    return record | {"labels": record["id"]}


def predicted(loader, folder, prepares=True):
    """The Trainer's predictions and its loss."""
    trainer = trainer_of(loader, folder, Scorer(), prepares, per_device_eval_batch_size=4)
    result = trainer.predict([None])
    return [result.predictions.tolist(), result.metrics["test_loss"]]


def gathered(loader, **options):
    """What `gather_for_metrics` makes of a pass."""
    settings = accelerate.DataLoaderConfiguration(**options)
    accelerator = accelerate.Accelerator(cpu=True, dataloader_config=settings)
    loader = accelerator.prepare(loader)
    return [accelerator.gather_for_metrics(batch).tolist() for batch in loader]


def with_fabric(make_loader, folder, **options):
    """Stops in the second epoch, and goes on in a new loader."""
    fabric, seen = lightning.Fabric(accelerator="cpu", **options), []
    fabric.launch()
    stopped, resumed = fabric.setup_dataloaders(make_loader(), make_loader())
    batches = [*stopped, next(iter(stopped))]
    fabric.save(folder / "fabric.ckpt", {"loader": stopped})
    fabric.load(folder / "fabric.ckpt", {"loader": resumed})
    for batch in [*batches, *resumed, *resumed]:
        seen += batch.tolist()
    return seen


def evaluations(dataset, folder, rank):
    found = {}
    for count in (3, 9, 14, 16):
        plain = torch.utils.data.DataLoader([with_labels(one) for one in dataset[:count]], 4)
        options = {"transform": with_labels, "shuffle": False, "num_workers": count % 2}
        found[count] = {
            "plain": predicted(plain, folder),
            "ours": predicted(Loader(dataset[:count], 4, **options), folder, prepares=count > 9),
            "shuffled": gathered(Loader(dataset[:count], 4, "id")),
            "split": gathered(Loader(dataset[:count], 4, "id", shuffle=False), split_batches=True),
            "dropped": gathered(Loader(dataset[:count], 4, "id", shuffle=False, drop_last=True)),
        }
    indices = torch.utils.data.DataLoader(range(40), 5, sampler=Sampler(dataset))
    found["sampler"] = sum(gathered(indices), [])
    loader, model = Loader(dataset[:9], 4, "id", shuffle=False), LightningModel()
    batches = lightning_trainer(strategy="ddp", devices=2).predict(model, loader)
    found["lightning"] = torch.cat(batches).tolist()
    if rank == 0:
        lightning_trainer(devices=1).test(model, loader, verbose=False)
    return found | {"alone": model.seen}


def main(folder, rank):
    dataset = recshard.open(folder / "out")
    loaders = iter([Loader(dataset, 5, num_workers=n % 2) for n in range(6)])
    sampled = torch.utils.data.DataLoader(dataset, 5, sampler=Sampler(dataset))
    # The ranks meet through a file, since the trainers' own meeting listens on every interface.
    meeting, patience = (folder / "meeting").as_uri(), datetime.timedelta(minutes=2)
    torch.distributed.init_process_group("gloo", meeting, patience, 2, rank)
    os.environ |= {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": "2"}
    os.environ |= {"LOCAL_WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}
    ddp = {"strategy": "ddp", "devices": 2}
    seen = {
        "accelerate": [with_accelerate(next(loaders), folder / "a", on) for on in (False, True)],
        "transformers": [
            with_transformers(next(loaders), folder / "t", at) for at in (None, "checkpoint-3")
        ],
        "lightning": [
            with_lightning(next(loaders), folder / "l", at, **ddp) for at in (None, "5.ckpt")
        ],
        "sampler": with_lightning(sampled, folder / "s", **ddp),
        "fabric": with_fabric(lambda: Loader(dataset, 5, "id"), folder, **ddp),
        "evaluations": evaluations(dataset, folder / "e", rank),
    }
    (folder / f"seen-{rank}").write_text(json.dumps(seen))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
