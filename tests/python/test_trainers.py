"""Lightning, Accelerate, Hugging Face's Trainer and torchdata, on one rank and on two."""

import contextlib
import json
import subprocess
import sys
from itertools import islice

import offline  # noqa: F401
import pytest
from support import ROOT, need

import recshard

torch, _, accelerate, _ = map(need, ["torch", "lightning", "accelerate", "transformers"])
StatefulDataLoader = need("torchdata.stateful_dataloader").StatefulDataLoader
Loader, Sampler = need("recshard.torch").Loader, need("recshard.torch").Sampler
trainers = need("trainers")


@pytest.fixture
def dataset(out):
    return recshard.convert(({"id": n} for n in range(40)), out)


def order(dataset, epochs, **share):
    return [record["id"] for epoch in range(epochs) for record in dataset.epoch(0, epoch, **share)]


def test_lightning_reshuffles_and_resumes_from_every_checkpoint(dataset, tmp_path):
    whole = order(dataset, 3)
    assert trainers.with_lightning(Loader(dataset, 10, "id"), tmp_path) == whole
    for step in range(1, 12):
        rest = trainers.with_lightning(Loader(dataset, 10, "id"), tmp_path, f"{step}.ckpt")
        assert rest == whole[10 * step :], step


@pytest.mark.parametrize(
    ("train", "checkpoint", "batches"),
    [(trainers.with_lightning, "3.ckpt", 3), (trainers.with_transformers, "checkpoint-2", 4)],
)
def test_trainers_take_every_batch_by_budget_and_resume(
    dataset, tmp_path, train, checkpoint, batches
):
    def loader():
        return Loader(dataset, features={"id": "id"}, budget=200, by_length="id", lanes=2)

    plain = loader()
    whole = [batch["id"].tolist() for _ in range(3) for batch in plain]
    assert train(loader(), tmp_path) == [n for batch in whole for n in batch]
    assert train(loader(), tmp_path, checkpoint) == [n for batch in whole[batches:] for n in batch]


def test_lightning_follows_a_mix_whose_epochs_differ_in_their_batches(dataset, tmp_path):
    def loader(seed):
        mixed = recshard.mix([dataset[:20], dataset[20:]], length=12)
        return Loader(mixed, features={"id": "id"}, budget=60, by_length="id", seed=seed)

    def epochs(seed):
        plain = loader(seed)
        return [[batch["id"].tolist() for batch in plain] for _ in range(3)]

    seed = next(seed for seed in range(100) if len(epochs(seed)[1]) > len(epochs(seed)[0]))
    whole = [batch for epoch in epochs(seed) for batch in epoch]
    for done in (0, len(epochs(seed)[0]) + 1):
        seen = trainers.with_lightning(loader(seed), tmp_path, f"{done}.ckpt" if done else None)
        assert seen == [n for batch in whole[done:] for n in batch]


def test_lightning_resumes_from_the_end_of_an_epoch(dataset, tmp_path):
    def fit(checkpoint=None):
        save = trainers.lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, save_top_k=-1)
        trainer, model = trainers.lightning_trainer(callbacks=[save]), trainers.LightningModel()
        trainer.fit(model, Loader(dataset, 10, "id"), ckpt_path=checkpoint)
        return model.seen

    assert fit()[40:] == fit(tmp_path / "epoch=0-step=4.ckpt") == order(dataset, 3)[40:]


class Stopping(trainers.LightningModel):
    """Fails in one hook of one step, and notes how much it had seen at each validation."""

    def __init__(self, hook=None, step=None):
        super().__init__()
        self.stop, self.validated = (hook, step), []

    def fail_in(self, hook):
        if self.trainer.training and self.stop == (hook, self.global_step):
            raise InterruptedError

    def on_train_epoch_start(self):
        self.fail_in("epoch")

    def on_before_batch_transfer(self, batch, _):
        self.fail_in("transfer")
        return batch

    def training_step(self, batch):
        self.fail_in("step")
        return super().training_step(batch)

    def validation_step(self, batch):
        self.validated.append(len(self.seen))


@pytest.mark.parametrize("new_size", [10, 4])
@pytest.mark.parametrize(
    ("hook", "step"), [("step", 0), ("step", 3), ("step", 5), ("transfer", 6), ("epoch", 4)]
)
def test_lightning_loses_no_batch_to_an_error(dataset, tmp_path, hook, step, new_size):
    def fit(model, size, checkpoint=None):
        save = trainers.lightning.pytorch.callbacks.OnExceptionCheckpoint(tmp_path, "stopped")
        trainer = trainers.lightning_trainer(callbacks=[save], num_sanity_val_steps=0)
        loaders = Loader(dataset, size, "id"), Loader(dataset, 40, "id")
        with contextlib.suppress(InterruptedError):
            trainer.fit(model, *loaders, ckpt_path=checkpoint)
        return model

    before = fit(Stopping(hook, step), 10)
    after = fit(Stopping(), new_size, tmp_path / "stopped.ckpt")
    assert before.seen + after.seen == order(dataset, 3)
    assert before.validated + [len(before.seen) + n for n in after.validated] == [40, 80, 120]


def test_lightning_with_max_steps_resumes_from_the_end_of_an_epoch(dataset, tmp_path):
    def fit(checkpoint=None):
        save = trainers.lightning.pytorch.callbacks.ModelCheckpoint(tmp_path, save_top_k=-1)
        trainer = trainers.lightning_trainer(callbacks=[save], max_epochs=None, max_steps=12)
        trainer.fit(
            model := trainers.LightningModel(), Loader(dataset, 10, "id"), ckpt_path=checkpoint
        )
        return model.seen

    assert fit()[40:] == fit(tmp_path / "epoch=0-step=4.ckpt") == order(dataset, 3)[40:]


def test_lightning_validates_predicts_and_overfits(dataset):
    class Model(trainers.LightningModel):
        def predict_dataloader(self):
            return Loader(dataset, 7, "id", drop_last=True)

    loader, trainer = Loader(dataset, 10, "id", shuffle=False), trainers.lightning_trainer()
    trainer.validate(model := Model(), loader, verbose=False)
    assert model.seen == list(range(40))
    for given in (None, loader):
        assert torch.cat(trainer.predict(model, given)).tolist() == list(range(40))
    overfitting = trainers.lightning_trainer(overfit_batches=1, enable_checkpointing=False)
    overfitting.fit(model := Model(), Loader(dataset, 5, "id"))
    assert model.seen == [0, 1, 2, 3, 4] * 3


def test_fabric_takes_a_loader_and_saves_its_state(dataset, tmp_path):
    assert trainers.with_fabric(lambda: Loader(dataset, 7, "id"), tmp_path) == order(dataset, 3)


def fail_for_last(record):
    return record["id"] // (record["id"] < 32)


@pytest.mark.filterwarnings("ignore::recshard.DamageWarning")
def test_accelerate_steps_on_the_last_partial_accumulation(dataset):
    def steps(loader):
        accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=3)
        model, loader, found = *accelerator.prepare(torch.nn.Linear(1, 1), loader), []
        for batches in (loader, accelerator.skip_first_batches(loader, 3)):
            for number, _ in enumerate(batches, 1):
                with accelerator.accumulate(model):
                    found += [number] * accelerator.sync_gradients
        assert not accelerator.gradient_state.in_dataloader
        return found

    assert steps(Loader(dataset, 8, num_workers=1)) == [3, 5, 2]
    skipping = {"transform": fail_for_last, "on_error": "skip", "tail": "keep", "shuffle": False}
    assert steps(Loader(dataset, 8, **skipping)) == [3, 4, 1]


def test_accelerate_moves_batches_to_its_device(dataset, monkeypatch):
    accelerator = accelerate.Accelerator(cpu=True)
    monkeypatch.setattr(accelerate.Accelerator, "device", torch.device("meta"))
    moved, left = accelerator.prepare(
        Loader(dataset, 8, mark_fillers=True), Loader(dataset, 8), device_placement=[True, False]
    )
    batch, mask = next(iter(moved))
    assert batch["id"].is_meta and mask.is_meta and next(iter(left))["id"].is_cpu


def test_accelerate_saves_each_prepared_loader(dataset, tmp_path):
    def make():
        accelerator = accelerate.Accelerator(cpu=True)
        loaders = Loader(dataset, 8, "id"), Loader(dataset, 8, "id", shuffle=False)
        return accelerator, *accelerator.prepare(*loaders)

    accelerator, train, validation = make()
    list(train), list(validation), list(islice(train, 2))
    accelerator.save_state(tmp_path / "saved")
    accelerator, train, validation = make()
    accelerator.load_state(tmp_path / "saved")
    rest = accelerator.skip_first_batches(train, 2)
    assert torch.cat([*rest, *train]).tolist() == order(dataset, 3)[56:]
    assert torch.cat(list(validation)).tolist() == list(range(40))


@pytest.mark.parametrize("prepares", [False, True])
def test_the_trainer_refuses_a_checkpoint_that_it_cannot_continue(dataset, tmp_path, prepares):
    def train(loader, checkpoint=None, **options):
        options |= {"prepares": prepares, "num_train_epochs": 1}
        return trainers.with_transformers(loader, tmp_path, checkpoint, **options)

    whole = train(Loader(dataset, 4))
    with pytest.raises(recshard.ChangedError, match="saved with other data"):
        train(Loader(dataset[1:], 4), "checkpoint-2")
    with pytest.raises(recshard.ChangedError, match="same records in a step"):
        train(Loader(dataset, 8), "checkpoint-2")
    assert (
        train(Loader(dataset, 2, seed=9), "checkpoint-2", gradient_accumulation_steps=4)
        == whole[16:]
    )
    assert train(Loader(dataset[1:], 4), "checkpoint-2", ignore_data_skip=True)


def test_the_trainer_learns_which_batch_is_last(dataset, tmp_path):
    def metrics(_, compute_result):
        return {"score": 1} if compute_result else None

    loader = Loader(dataset, 8, transform=trainers.with_labels)
    trainer = trainers.trainer_of(
        loader, tmp_path, trainers.Scorer(), False, metrics, batch_eval_metrics=True
    )
    assert trainer.evaluate([None])["eval_score"] == 1


def test_the_trainer_resumes_without_reading_what_it_skips(dataset, tmp_path):
    def train(checkpoint=None):
        transformed.clear()
        loader = Loader(dataset, 5, transform=lambda record: transformed.append(1) or record)
        return trainers.with_transformers(loader, tmp_path, checkpoint)

    whole, transformed = order(dataset, 3), []
    assert train() == whole
    for step in (1, 4, 7):
        assert train(f"checkpoint-{step}") == whole[10 * step :]
        assert len(transformed) == 120 - 10 * step


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("stop", [3, 5, None])
def test_a_stateful_data_loader_resumes(dataset, workers, stop):
    def make():
        sampler = Sampler(dataset)
        return sampler, StatefulDataLoader(dataset, 8, sampler=sampler, num_workers=workers)

    (sampler, stopped), (new_sampler, resumed) = make(), make()
    sampler.set_epoch(1)
    batches = list(islice(stopped, stop))
    resumed.load_state_dict(stopped.state_dict())
    for epoch in range(1 if stop else 2, 3):
        new_sampler.set_epoch(epoch)
        batches += resumed
    assert [n for batch in batches for n in batch["id"].tolist()] == order(dataset, 3)[40:]


def test_a_stateful_data_loader_refuses_to_repeat_an_epoch(dataset):
    old, new = Sampler(dataset), Sampler(dataset)
    stopped, resumed = (StatefulDataLoader(dataset, 8, sampler=one) for one in (old, new))
    old.set_epoch(1)
    next(iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    new.set_epoch(0)
    with pytest.raises(recshard.ArgumentError, match="a state of epoch 1 was loaded"):
        list(resumed)


def test_two_ranks_that_meet_late_are_sharded_once(dataset, tmp_path):
    command = [sys.executable, ROOT / "tests" / "python" / "trainers.py", tmp_path]
    ranks = [subprocess.Popen([*command, str(rank)]) for rank in range(2)]
    try:
        assert [rank.wait(timeout=240) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    for rank in range(2):
        whole = order(dataset, 3, rank=rank, world_size=2)
        seen = json.loads((tmp_path / f"seen-{rank}").read_text())
        check_evaluations(dataset, seen.pop("evaluations"), rank)
        assert seen == {
            "lightning": [whole, whole[25:]],
            "sampler": whole,
            "fabric": whole,
            "accelerate": [whole, whole[25:]],
            "transformers": [whole, whole[30:]],
        }


def check_evaluations(dataset, found, rank):
    """Each record is scored once, and in order unless the loader shuffles."""
    assert found.pop("sampler") == order(dataset, 1)
    assert found.pop("lightning") == list(range(rank, 9, 2))
    assert found.pop("alone") == ([] if rank else list(range(9)))
    for count, results in found.items():
        ids = list(range(int(count)))
        assert results["ours"] == results["plain"] and results["ours"][0] == ids
        assert sorted(sum(results["shuffled"], [])) == ids
        assert results["split"] == [ids[at : at + 4] for at in range(0, len(ids), 4)]
        assert sum(results["dropped"], []) == ids[: len(ids) // 8 * 8]
