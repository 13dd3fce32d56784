import threading

import pytest
from faults import clips, first_time

import grebe

BIG = clips(40_000, dimension=128)  # 20 MB


@pytest.mark.parametrize(
    "options",
    [{}, {"filter": "id % 7 > 0", "limit": 30_000}, {"ranges": [(25_000, 39_000), (10, 20_000)]}],
    ids=["whole", "filter and limit", "ranges"],
)
def test_a_scan_resumes_in_its_own_version(server, proxy, options):
    direct = grebe.connect(server.url).create_table("t", BIG)
    direct.delete("id % 1000 = 1")
    expected = direct.to_table(**options)
    # No connection carries the whole scan, so starting over would never finish.
    proxy.cut_down = lambda chunk, sent: sent > 6 << 20
    reader = grebe.connect(proxy.url)["t"].scanner(**options).to_reader()
    direct.delete("id % 2 = 0")
    assert reader.read_all().equals(expected)
    assert proxy.cuts >= 2


def test_a_scan_of_changes_resumes(server, proxy):
    direct = grebe.connect(server.url).create_table("t", BIG[:100])
    direct.tag("start")
    direct.append(BIG[100:])
    direct.delete("id < 10")
    proxy.cut_down = lambda chunk, sent: sent > 6 << 20
    changes = grebe.connect(proxy.url)["t"].changes("start", "vector")
    assert changes.equals(direct.changes("start", "vector")) and proxy.cuts >= 2


def test_a_take_resumes(server, proxy):
    grebe.connect(server.url).create_table("t", BIG)
    proxy.cut_down = lambda chunk, sent: sent > 6 << 20 and not proxy.cuts
    rows = list(range(39_999, 0, -2))
    assert grebe.connect(proxy.url)["t"].take(rows).equals(BIG.take(rows))
    assert proxy.cuts == 1


def test_a_scan_waits_for_a_restart(server):
    big = clips(100_000, dimension=256)
    reader = grebe.connect(server.url).create_table("t", big).to_batches(["id", "vector"])
    rows = next(reader)["id"].to_pylist()
    server.kill()
    restart = threading.Timer(0.2, server.start)
    restart.start()
    rows += [i for batch in reader for i in batch["id"].to_pylist()]
    restart.join()
    assert rows == list(range(100_000))


@pytest.mark.parametrize("stream", [False, True])
def test_a_broken_upload_is_sent_again(proxy, stream):
    proxy.cut_up = lambda chunk, sent: sent > 6 << 20 and not proxy.cuts
    t = grebe.connect(proxy.url).create_table("t", BIG.to_reader(1000) if stream else BIG)
    assert (proxy.cuts, t.version) == (1, 1)
    assert t.to_table().equals(BIG)


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t.append(clips(1, 10)),
        lambda t: t.append(clips(1, 10).to_reader()),
        lambda t: t.delete("id = 1"),
        lambda t: t.rename_columns({"caption": "text"}),
        lambda t: t.restore(1),
    ],
    ids=["append", "commit", "delete", "alter", "restore"],
)
def test_a_commit_whose_answer_is_lost_has_one_effect(proxy, tmp_path, change):
    t = grebe.connect(proxy.url).create_table("t", clips(10))
    t.delete("id = 9")
    proxy.cut_down = lambda chunk, sent: b'{"version":3' in chunk and first_time(tmp_path / "cut")
    assert change(t).version == t.version == 3
    assert proxy.cuts == 1


def test_giving_up_says_whether_the_commit_is_in_doubt(server, proxy):
    t = grebe.connect(proxy.url, retry_seconds=0).create_table("t", clips(10))
    proxy.cut_down = lambda chunk, sent: b'{"version":2' in chunk
    with pytest.raises(grebe.UnknownOutcomeError) as doubt:
        t.append(clips(1))
    direct = grebe.connect(server.url, retry_seconds=0)["t"]
    assert direct.append(clips(1), id=doubt.value.id).version == 2
    assert len(direct) == 11
    server.kill()
    with pytest.raises(grebe.UnavailableError):
        direct.head()
    with pytest.raises(grebe.UnavailableError, match=str(server.port)):
        direct.delete("true")
