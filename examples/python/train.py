"""Train on shuffled batches, stop in the middle of an epoch, and resume exactly. Needs torch."""

import tempfile
from pathlib import Path

import numpy as np
import torch

import grebe
import grebe.torch


def train(table: grebe.Table, checkpoint: Path, stop_after: int | None = None) -> list[float]:
    torch.manual_seed(0)
    model = torch.nn.Linear(16, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = grebe.torch.DataLoader(table, 64, ["embedding", "label"], seed=1)
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        model.load_state_dict(saved["model"])
        loader.load_state_dict(saved["loader"])
    steps = 0
    while loader.epoch < 3:
        for batch in loader:
            optimizer.zero_grad()
            logits = model(batch["embedding"]).squeeze(1)
            torch.nn.functional.binary_cross_entropy_with_logits(logits, batch["label"].float()).backward()
            optimizer.step()
            if (steps := steps + 1) == stop_after:
                torch.save({"model": model.state_dict(), "loader": loader.state_dict()}, checkpoint)
                return []
    return list(model.weight[0].tolist())


def main() -> None:
    vectors = np.random.default_rng(0).standard_normal((2000, 16), np.float32)
    with tempfile.TemporaryDirectory() as scratch, grebe.connect(Path(scratch, "store")) as db:
        table = db.create_table("samples", {"embedding": vectors, "label": vectors[:, 3] > 0})
        checkpoint = Path(scratch, "checkpoint.pt")
        uninterrupted = train(table, checkpoint)
        train(table, checkpoint, stop_after=40)
        table.delete("label")  # The checkpoint has the version, so this changes nothing for the run.
        resumed = train(table, checkpoint)
        print(f"the label depends on dimension {np.argmax(resumed)}")
        print(f"the resumed run has the same weights: {resumed == uninterrupted}")


if __name__ == "__main__":
    main()
