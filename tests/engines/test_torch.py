import itertools
import json
import socket
import subprocess

import pytest
import torch
from faults import python

import grebe
import grebe.torch


def batches(loader, count=None):
    return [batch["id"].tolist() for batch in itertools.islice(loader, count)]


def test_batches_are_tensors(t):
    batch = next(iter(grebe.torch.DataLoader(t, 8)))
    assert (batch["vector"].shape, batch["vector"].dtype) == ((8, 4), torch.float32)
    assert batch["caption"] == [f"clip {i}" for i in batch["vector"][:, 0].int().tolist()]


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_a_resume_is_exact_with_any_number_of_workers(t, context):
    whole = grebe.torch.DataLoader(t, 8)
    expected = batches(whole) + batches(whole)
    first = grebe.torch.DataLoader(t, 8, num_workers=2, multiprocessing_context=context)
    seen = batches(first, 5)
    t.delete("id > 10")
    second = grebe.torch.DataLoader(t, 8, num_workers=1, multiprocessing_context="fork")
    second.load_state_dict(first.state_dict())
    assert seen + batches(second) + batches(second) == expected
    assert sorted(itertools.chain(*expected[:13])) == list(range(100))


@pytest.mark.parametrize("workers", [0, 1])
def test_nulls_are_refused(t, workers):
    t.append([{"id": 100}])
    with pytest.raises(grebe.InvalidError, match="'vector' has nulls"):
        list(grebe.torch.DataLoader(t, 8, num_workers=workers))


def test_distributed_ranks_agree_on_a_version(t, server, tmp_path, monkeypatch):
    script = """
        import sys, torch, grebe.torch
        url, name, meeting, rank = *sys.argv[1:4], int(sys.argv[4])
        torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=rank, world_size=2)
        table = grebe.connect(url).open_table(name, version=1 + rank)
        print([batch["id"].tolist() for batch in grebe.torch.DataLoader(table, 7)])
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()
    """
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # loopback
    t.delete("id > 10")
    commands = (python(script, server.url, t.name, tmp_path / "meeting", rank) for rank in range(2))
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for command in commands]
    first, second = (json.loads(rank.communicate(timeout=120)[0].splitlines()[-1]) for rank in ranks)
    assert len(first) == len(second) == 8
    assert sorted(itertools.chain(*first, *second)) == list(range(100))


def test_the_example(example):
    assert example("train.py").endswith("dimension 3\nthe resumed run has the same weights: True\n")
