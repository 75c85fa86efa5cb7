"""Keeps a loader's state in the checkpoints of Hugging Face's Trainer, which saves none itself.

This is imported only once a Trainer calls a loader.
"""

from typing import Any

from transformers import TrainerCallback

from .._errors import ChangedError
from ._by_number import BatchesByNumber

# The entry of `stateful_callbacks` in a checkpoint's trainer_state.json.
_KEY = "recshard.torch.Loader"
_REMEDY = "or set ignore_data_skip=True to start the epoch afresh"


class LoaderState(TrainerCallback):
    """Notes the state after each step, and loads it when training resumes."""

    def on_step_end(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        loader = given["train_dataloader"]
        if isinstance(getattr(loader, "dataset", None), BatchesByNumber):
            state.stateful_callbacks[_KEY] = loader.state_dict()

    def on_train_begin(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        loader, saved = given["train_dataloader"], state.stateful_callbacks.get(_KEY)
        dataset = getattr(loader, "dataset", None)
        if saved is None or args.ignore_data_skip or not isinstance(dataset, BatchesByNumber):
            return
        try:
            loader.load_state_dict(saved)
        except ChangedError as error:
            raise ChangedError(
                f"the checkpoint was saved with other data ({error}); resume with that, {_REMEDY}"
            ) from error

        # The Trainer works out its place from the number of steps alone.
        batches, accumulated = len(loader), args.gradient_accumulation_steps
        epoch, steps = divmod(state.global_step, -(-batches // accumulated))
        left = dataset.passes.count_left()
        is_between_epochs = left == 0 and (epoch, steps) == (saved["epoch"] + 1, 0)
        has_room = epoch == saved["epoch"] and left <= batches - steps * accumulated
        if not (is_between_epochs or has_room):
            raise ChangedError(
                f"the checkpoint has {left} batches of epoch {saved['epoch']} left, but by its "
                f"count of steps the Trainer would give {batches - steps * accumulated} of epoch "
                f"{epoch}; resume with the same records in a step of all ranks and the same tail, "
                f"{_REMEDY}"
            )


def attach(trainer: Any) -> None:
    if not any(isinstance(one, LoaderState) for one in trainer.callback_handler.callbacks):
        trainer.add_callback(LoaderState())
