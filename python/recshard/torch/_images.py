"""Makes decoded images into the tensors that models take."""

import functools

import numpy as np
import torch

from .._images import ImageField, Images
from .._values import SmallFloat


def finish_images(images: Images) -> torch.Tensor:
    """N x C x H x W, with the channels last in memory, from `pixels` that are a tensor already.

    Bytes are normalized here if the field has a mean, since they travel in a quarter of the room.
    """
    pixels, field, dtype = images
    if field.mean is not None and pixels.dtype == torch.uint8:
        mean, std = _mean_and_std(field, pixels.device)
        pixels = pixels.float().div_(255).sub_(mean).div_(std)
    if isinstance(dtype, SmallFloat):
        pixels = pixels.to(dtype.dtype)
    elif dtype is not None:
        pixels = pixels.to(torch.from_numpy(np.empty(0, dtype)).dtype)
    tensor: torch.Tensor = pixels.permute(0, 3, 1, 2)
    return tensor


@functools.lru_cache(maxsize=64)
def _mean_and_std(field: ImageField, device: torch.device) -> torch.Tensor:
    """These are kept, since a copy from ordinary memory would wait for the model's last step."""
    both = np.broadcast_arrays(np.asarray(field.mean), np.asarray(field.std))
    return torch.tensor(np.stack(both), dtype=torch.float32, device=device)
