import itertools
import json
import subprocess

import numpy as np
import pytest
from faults import clips, python

import grebe
from grebe._shuffle import Schedule, permute


def batches(loader, count=None):
    return [batch["id"].to_pylist() for batch in itertools.islice(loader, count)]


def test_ranks_share_every_row_once_in_equally_many_batches():
    for rows, size, ranks in itertools.product(range(5, 60), (2, 3, 8), (1, 2, 5)):
        schedule = Schedule(rows, size, ranks, False)
        dealt = [schedule.positions(step, rank) for step in range(schedule.steps) for rank in range(ranks)]
        assert np.concatenate(dealt).tolist() == list(range(rows))
        assert all(1 <= len(batch) <= size for batch in dealt)
    with pytest.raises(grebe.InvalidError, match="drop_last"):
        Schedule(5, 1, 2, False)


@pytest.mark.parametrize("count", [1, 2, 17, 1024, 1025, 50_000])
def test_the_shuffle_is_a_permutation(count):
    assert np.array_equal(np.sort(permute(np.arange(count), count, 0, 0)), np.arange(count))


def test_the_shuffle_mixes():
    order, other = (permute(np.arange(50_000), 50_000, 0, epoch) for epoch in (0, 1))
    for a, b in ((order, np.arange(50_000)), (order[1:], order[:-1]), (order, other)):
        assert abs(np.corrcoef(a, b)[0, 1]) < 0.02


def test_the_shuffle_never_changes():
    assert permute(np.arange(5), 1000, 7, 3).tolist() == [191, 754, 319, 816, 981]


def test_an_epoch_has_each_row_of_its_version_once(t):
    t.delete("id % 10 = 0")
    loaders = [t.loader(8, ["id"], filter="id > 4", rank=rank, world_size=3) for rank in range(3)]
    t.delete("id > 50")
    epochs = [[i for loader in loaders for batch in batches(loader) for i in batch] for _ in range(2)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == [i for i in range(5, 100) if i % 10]
    assert epochs[0] != epochs[1]


def test_unshuffled_and_drop_last(t):
    assert batches(t.loader(40, shuffle=False, drop_last=True)) == [list(range(40)), list(range(40, 80))]
    assert batches(t.loader(8, filter="false")) == []


@pytest.mark.parametrize("stop", [0, 3, 13])
def test_a_resume_is_exact(t, stop):
    whole = t.loader(8, seed=1)
    expected = batches(whole) + batches(whole)
    first = t.loader(8, seed=1)
    seen = batches(first, stop)
    state = json.loads(json.dumps(first.state_dict()))
    t.append(clips(50, 100))
    second = t.loader(8, seed=1)
    second.load_state_dict(state)
    for epoch in range(second.epoch, 2):
        second.set_epoch(epoch)
        seen += batches(second)
    assert seen == expected
    with pytest.raises(grebe.InvalidError, match="batch_size=8, not 9"):
        t.loader(9, seed=1).load_state_dict(state)


def test_forked_workers_read_their_shares(tmp_path):
    script = """
        import multiprocessing, sys, grebe
        loader = grebe.connect(sys.argv[1]).create_table("t", {"id": range(50)}).loader(4)
        def share(worker):
            return [batch["id"].to_pylist() for batch in loader.shard(worker, 2)]
        with multiprocessing.get_context("fork").Pool(2) as pool:
            shares = pool.map(share, range(2))
        whole = [batch["id"].to_pylist() for batch in loader]
        print(len(whole), shares == [whole[::2], whole[1::2]])
    """
    assert subprocess.check_output(python(script, tmp_path), text=True, timeout=120).split() == ["13", "True"]
