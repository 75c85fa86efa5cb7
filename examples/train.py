"""Converts a small table, and trains a linear model from its shards. Needs PyTorch."""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch

import recshard
from recshard.torch import Loader

TABLE = Path(__file__).parents[1] / "testdata" / "samples" / "flats.csv"
FEATURES = ["area", "rooms", "age", "distance"]


def train(dataset: recshard.Dataset) -> None:
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.BatchNorm1d(len(FEATURES)), torch.nn.Linear(len(FEATURES), 1)
    )
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    loader = Loader(dataset, 50, features=FEATURES, labels=["price"], dtype="float32")
    for epoch in range(20):
        loader.set_epoch(epoch)
        total = 0.0
        for features, prices in loader:
            loss = torch.nn.functional.mse_loss(model(features), prices / 100)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: loss {total / len(loader):.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        command = ["recshard", "convert", str(TABLE), "-o", folder, "--shards", "3"]
        subprocess.run([sys.executable, "-m", *command], check=True)
        train(recshard.open(folder))
