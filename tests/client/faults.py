"""What the client's and the engines' tests share: data, a server to kill, and a connection to break."""

import os
import socket
import subprocess
import sys
import textwrap
import threading
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa

ROOT = Path(__file__).resolve().parents[2]


def use_checkout():
    """Have this process and its children use the checkout's package and binary, and nothing remote."""
    os.environ.setdefault("GREBE_FLIGHTSRV", str(ROOT / "bin" / "flightsrv"))
    paths = [str(ROOT / "python"), str(Path(__file__).parent), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "HF_HUB_DISABLE_TELEMETRY": "1"}
    for name in ("GREBE_TOKEN", "RANK", "WORLD_SIZE"):
        os.environ.pop(name, None)


def clips(rows, start=0, dimension=4):
    ids = np.arange(start, start + rows)
    vectors = np.repeat(ids, dimension).astype(np.float32)
    return pa.table(
        {
            "id": ids,
            "caption": [f"clip {i}" for i in ids],
            "vector": pa.FixedSizeListArray.from_arrays(vectors, dimension),
        }
    )


def python(code, *arguments):
    return [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)


def first_time(marker):
    """Return True to exactly one caller, in any process."""
    try:
        Path(marker).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


class SharedServer:
    def __init__(self, store, *flags):
        self.store, self.flags, self.port = store, flags, 0
        self.start()

    def start(self):
        command = [os.environ["GREBE_FLIGHTSRV"], "serve", f"--store={self.store}", "--stop-on-stdin-close"]
        command += [f"--listen=127.0.0.1:{self.port}", "--compact-interval=0", *self.flags]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().split()[-1]
        self.port = int(self.url.rpartition(":")[2])

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def restart(self):
        self.kill()
        self.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            self.kill()


class Proxy:
    """Forwards to a loopback port. It hangs up in place of sending a chunk for which a cut holds."""

    def __init__(self, port):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"grpc://127.0.0.1:{self.listener.getsockname()[1]}"
        self.cut_up = self.cut_down = lambda chunk, sent: False
        self.cuts = self.bytes_down = 0
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def _accept(self, port):
        with suppress(OSError):
            while True:
                self._join(self.listener.accept()[0], port)

    def _join(self, client, port):
        try:
            server = socket.create_connection(("127.0.0.1", port))
        except ConnectionError:
            client.close()
            return
        for ends in ((client, server, False), (server, client, True)):
            threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, down):
        sent = 0
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 16):
                sent += len(chunk)
                if (self.cut_down if down else self.cut_up)(chunk, sent):
                    self.cuts += 1
                    break
                self.bytes_down += len(chunk) * down
                sink.sendall(chunk)
        with source, suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.listener, suppress(OSError):
            self.listener.shutdown(socket.SHUT_RDWR)
