"""Settings, peers, metrics, logs and dead clients."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from client import FLIGHTSRV, Client, serve
from pyarrow import flight


def vectors(rows):
    return pa.table({"v": pa.FixedSizeListArray.from_arrays(np.arange(rows * 256, dtype="f4"), 256)})


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=60) as response:
        return response.read().decode()


def metric(url, name):
    return float(re.search(f"^{re.escape(name)} (.*)$", fetch(url), re.M)[1])


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_every_setting_is_documented_and_has_a_variable():
    usage = subprocess.run([FLIGHTSRV, "serve", "--help"], capture_output=True, text=True).stdout
    manual = (Path(__file__).parents[1] / "docs" / "cli.md").read_text()
    flags = re.findall(r"^ {6}--([\w-]+)", usage, re.M)
    assert len(flags) > 20
    for flag in flags:
        assert f"[$GREBE_{flag.upper().replace('-', '_')}]" in usage
        assert f"`--{flag}`" in manual


def test_a_flag_wins_over_its_variable_and_logs_can_be_json(tmp_path, monkeypatch, capfd):
    for name, value in {"STORE": tmp_path / "unused", "LOG_FORMAT": "json", "LOG_LEVEL": "debug"}.items():
        monkeypatch.setenv(f"GREBE_{name}", str(value))
    with serve(tmp_path / "store") as (client, _):
        client.append("t", vectors(2))
    (line,) = map(json.loads, capfd.readouterr().err.splitlines())
    assert [line[key] for key in ["method", "action", "table", "code"]] == ["DoPut", "append", "t", "OK"]
    assert not (tmp_path / "unused").exists()


@pytest.mark.parametrize(
    ("env", "complaint"),
    [
        ({"GREBE_MEMORY": "lots"}, 'GREBE_MEMORY: "lots" is not a size'),
        ({"GREBE_MEMORY": "1GiB", "GREBE_CACHE_SIZE": "1GiB"}, "lower --cache-size"),
        ({"GREBE_PEER": "grpc://127.0.0.1:1,127.0.0.1:2"}, "--peer 2 must be"),
        ({"GREBE_LOG_LEVEL": "loud"}, "debug, info, warn or error"),
        ({"GREBE_OTLP_ENDPOINT": "127.0.0.1:4318"}, "must be a URL"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, env, complaint):
    command = [FLIGHTSRV, "serve", "--store", tmp_path, "--listen", "127.0.0.1:0"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, env=os.environ | env)
    assert done.returncode == 1
    assert complaint in done.stderr


def test_a_socket_server_stops_with_its_parent(tmp_path_factory):
    home = tmp_path_factory.mktemp("s")
    command = [FLIGHTSRV, "serve", "--store", home, "--listen", f"unix://{home}/s", "--stop-on-stdin-close"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        client = Client(server.stdout.readline().split()[-1])
        with client.flight:
            client.append("clips", vectors(2))
        assert b"clips" in subprocess.check_output([FLIGHTSRV, "tables", "--server", client.address])
    assert server.returncode == 0
    assert not (home / "s").exists()


def test_partitions_are_spread_over_peers(client, store, table):
    client.append(table, vectors(100))
    with (
        serve(store) as (other, _),
        serve(store, "--peer", client.address, "--peer", other.address) as (front, _),
    ):
        assert front.plan(table=table).endpoints[0].locations == []
        endpoints = front.plan(table=table, partitions=4).endpoints
        peers = {peer.address: peer for peer in [client, other]}
        places = [[location.uri.decode() for location in e.locations] for e in endpoints]
        assert places == [[client.address, other.address], [other.address, client.address]] * 2
        parts = [peers[place[0]].get(e.ticket) for place, e in zip(places, endpoints, strict=True)]
    assert pa.concat_tables(parts).equals(vectors(100))


def test_metrics_compare_bytes_read_with_bytes_returned(tmp_path):
    with serve(tmp_path, "--http", "127.0.0.1:0", "--cache-size", "0") as (client, server):
        url = server.stdout.readline().split()[-1]
        client.append("unlisted", vectors(2000))
        client.read(table="unlisted")
        assert metric(url, 'grebe_returned_rows_total{method="DoGet"}') == 2000
        returned = metric(url, 'grebe_returned_bytes_total{method="DoGet"}')
        assert returned == 2000 * 1024
        assert returned <= metric(url, 'grebe_read_bytes_total{method="DoGet"}') < 1.1 * returned
        assert metric(url, 'grebe_call_duration_seconds_count{action="append",code="OK",method="DoPut"}') == 1
        assert "unlisted" not in fetch(url)
        manual = (Path(__file__).parents[1] / "docs" / "operations.md").read_text()
        assert [name for name in re.findall(r"# TYPE (grebe\w+)", fetch(url)) if name not in manual] == []
        assert fetch(url.replace("metrics", "healthz")) == "ok\n"
        with pytest.raises(urllib.error.HTTPError, match="404"):
            fetch(url.replace("metrics", "debug/pprof/"))


def test_traces_and_metrics_go_out_over_otlp(tmp_path):
    received = {"/v1/traces": b"", "/v1/metrics": b""}

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received[self.path] += self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.end_headers()

    trace = "0af7651916cd43dd8448eb211c80319c"
    headers = [
        (b"traceparent", f"00-{trace}-b7ad6b7169203331-01".encode()),
        (b"authorization", b"Bearer hush"),
    ]
    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, args=[0.01], daemon=True).start()
        flags = ["--otlp-endpoint", f"http://127.0.0.1:{receiver.server_port}", "--trace-ratio", "0"]
        with serve(tmp_path, *flags, "--http", "127.0.0.1:0", "--pprof") as (client, server):
            assert "goroutine" in fetch(
                server.stdout.readline().split()[-1].replace("metrics", "debug/pprof/")
            )
            client.append("t", vectors(2))
            client.flight.do_get(
                flight.Ticket('{"table": "t"}'), flight.FlightCallOptions(headers=headers)
            ).read_all()
        receiver.shutdown()
    traces = received["/v1/traces"]
    assert bytes.fromhex(trace) in traces and b"DoGet" in traces and b"store.read" in traces
    assert b"DoPut" not in traces and b"hush" not in traces
    assert b"grebe.returned" in received["/v1/metrics"]


def test_a_frozen_client_loses_what_it_held(tmp_path):
    script = """if True:
        import json, sys, pyarrow as pa, pyarrow.flight as f
        command = json.dumps({"table": "t", "mode": "append", "expect_rows": 10**8})
        client, rows = f.connect(sys.argv[1]), pa.table({"n": [1]})
        writer, _ = client.do_put(f.FlightDescriptor.for_command(command), rows.schema)
        writer.write_table(rows)
        sys.stdin.read()"""
    with serve(tmp_path, "--http", "127.0.0.1:0", "--keepalive", "1s") as (client, server):
        url = server.stdout.readline().split()[-1]
        with subprocess.Popen(
            [sys.executable, "-c", script, client.address], stdin=subprocess.PIPE
        ) as frozen:
            try:
                until(lambda: metric(url, 'grebe_memory_reserved_bytes{pool="uploads"}') > 0)
                frozen.send_signal(signal.SIGSTOP)
                until(lambda: metric(url, 'grebe_memory_reserved_bytes{pool="uploads"}') == 0)
            finally:
                frozen.kill()


def test_json_output_is_valid_whatever_the_floats(client, table):
    halves = pa.array(np.array([np.nan, np.inf, 1.5], dtype="f2"))
    columns = {
        "h": halves[:1],
        "v": pa.FixedSizeListArray.from_arrays(halves, 3),
        "s": pa.StructArray.from_arrays([pa.ListArray.from_arrays([0, 2], halves)], ["x"]),
        "d": pa.array(["a"]).dictionary_encode(),
    }
    client.append(table, pa.table(columns))
    output = subprocess.check_output([FLIGHTSRV, "read", table, "--json", "--server", client.address])
    assert json.loads(output) == {
        "h": "NaN",
        "v": ["NaN", "+Inf", 1.5],
        "s": {"x": ["NaN", "+Inf"]},
        "d": "a",
    }
