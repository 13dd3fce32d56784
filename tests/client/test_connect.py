import pickle
import signal
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from faults import SharedServer, clips, eventually, python

import grebe
from grebe._server import answers


def test_a_private_server_is_its_owners_alone_and_stops_on_close(tmp_path):
    with grebe.connect(tmp_path) as db:
        socket = Path(db.url.removeprefix("grpc+unix://"))
        assert [stat.S_IMODE(p.stat().st_mode) for p in (socket, socket.parent)] == [0o600, 0o700]
    assert not socket.parent.exists()
    with pytest.raises(grebe.Error, match="closed"):
        db.table_names()


def test_a_shared_servers_settings_do_not_reach_a_private_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GREBE_ACCESS", str(tmp_path / "absent.yaml"))
    assert grebe.connect(tmp_path).table_names() == []


def test_partitions_go_to_peers_and_fall_back(server, proxy):
    with SharedServer(server.store, f"--peer={proxy.url}") as front:
        parts = grebe.connect(front.url).create_table("t", clips(10)).scanner().partitions(2)
        assert parts[0].to_table().equals(clips(5)) and proxy.bytes_down > 0
        server.kill()
        assert parts[1].to_table().equals(clips(5, 5))


def test_limits_are_typed(tmp_path):
    db = grebe.connect(tmp_path, server_flags=["--max-message=1MiB"])
    with pytest.raises(grebe.LimitError):
        db.create_table("t", {"blob": [bytes(2 << 20)]})


def test_a_table_outlives_its_connection_object_and_its_server(tmp_path):
    t = grebe.connect(tmp_path).create_table("t", clips(3))
    process = t._channel._server.process
    process.kill()
    process.wait()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda i: t.append(clips(1, i)), range(8)))
    assert len(t) == 11


def test_the_server_survives_ctrl_c_and_forks_but_not_its_owner(tmp_path):
    script = """
        import os, signal, sys, time, grebe
        db = grebe.connect(sys.argv[1])
        url = db.url
        if not os.fork():
            try:
                db.table_names()
            except grebe.Error as error:
                print(error, flush=True)
            sys.exit()
        os.wait()
        try:
            os.killpg(0, signal.SIGINT)
            time.sleep(60)
        except KeyboardInterrupt:
            db.table_names()
        if not os.fork():
            sys.stdin.read()
            os._exit(0)
        print(db.url == url, url, flush=True)
        sys.stdin.read()
    """
    pipe = subprocess.PIPE
    command = python(script, tmp_path)
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, start_new_session=True) as owner:
        assert "spawn" in owner.stdout.readline()
        same, url = owner.stdout.readline().split()
        assert same == "True" and answers(url)
        owner.send_signal(signal.SIGKILL)
        eventually(lambda: not answers(url))  # though its forked child lives


def test_a_pickled_table_shares_the_server_or_starts_its_own(tmp_path):
    script = "import pickle, sys; t = pickle.load(sys.stdin.buffer); print(len(t), t._channel.url)"
    with grebe.connect(tmp_path) as db:
        pickled = pickle.dumps(db.create_table("t", clips(3)))
        assert subprocess.check_output(python(script), input=pickled).decode().split() == ["3", db.url]
    rows, url = subprocess.check_output(python(script), input=pickled).decode().split()
    assert rows == "3" and url != db.url and not answers(url)


def test_failures_to_connect_name_their_cause(tmp_path, server, monkeypatch):
    (tmp_path / "file").touch()
    with pytest.raises(grebe.UnavailableError, match="not a directory"):
        grebe.connect(tmp_path / "file")
    server.kill()
    with pytest.raises(grebe.UnavailableError, match=f"cannot connect to {server.url}"):
        grebe.connect(server.url)
    monkeypatch.setenv("GREBE_FLIGHTSRV", str(tmp_path / "absent"))
    with pytest.raises(grebe.UnavailableError, match=r"cannot run .*absent"):
        grebe.connect(tmp_path)


@pytest.mark.parametrize(
    ("uri", "options", "message"),
    [
        ("grpc://grebe.invalid:1", {"token": "secret"}, "expose the credentials"),
        ("grpc://127.0.0.1:1", {"token": "a", "username": "b"}, "either a token"),
        ("grpc://127.0.0.1:1", {"token": "a\nb"}, "printable"),
        ("grpc://127.0.0.1:1", {"tls_ca": b"pem"}, "need a grpc\\+tls"),
        ("grpcs://127.0.0.1:1", {}, "starts with one of"),
        ("./data", {"token": "a"}, "for a server"),
    ],
)
def test_unsafe_or_senseless_arguments_are_refused_before_connecting(uri, options, message):
    with pytest.raises(grebe.InvalidError, match=message):
        grebe._address.address_of(uri, **options)
