"""A private flightsrv: one that only its owner can reach, and that ends with this process."""

import os
import shutil
import socket
import subprocess
import tempfile
import weakref
from collections.abc import Sequence
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import IO

from grebe.errors import UnavailableError

SCHEME = "grpc+unix://"
_LONGEST_DIRECTORY = 70  # A socket's whole path must fit in 103 bytes.
_servers: "weakref.WeakSet[Server]" = weakref.WeakSet()


def binary() -> str:
    """Find flightsrv, preferring the one installed with this package to one on PATH."""
    if chosen := os.environ.get("GREBE_FLIGHTSRV"):
        return chosen
    with suppress(metadata.PackageNotFoundError):
        for file in metadata.files("grebe") or ():
            if file.name == "flightsrv" and os.path.exists(path := str(file.locate())):
                return os.path.normpath(path)
    if found := shutil.which("flightsrv"):
        return found
    raise UnavailableError("flightsrv was not found: install grebe with pip, or set GREBE_FLIGHTSRV")


def answers(url: str) -> bool:
    """Report whether a private server of this user listens at url on this host."""
    path = url.removeprefix(SCHEME)
    try:
        if os.stat(path).st_uid != os.geteuid():
            return False
        with socket.socket(socket.AF_UNIX) as probe:
            probe.connect(path)
    except OSError:
        return False
    return True


class Server:
    """The server stops when its standard input closes, which even SIGKILL of its owner does."""

    def __init__(self, store: str, flags: Sequence[str]) -> None:
        program = binary()
        short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_DIRECTORY
        directory = tempfile.mkdtemp(prefix="grebe-", dir=None if short else "/tmp")
        path = Path(directory, "socket")
        self.url = f"{SCHEME}{path}"
        command = [program, "serve", f"--store={store}", f"--listen=unix://{path}"]
        command += ["--stop-on-stdin-close", "--share-memory", "--stop-timeout=1s", *flags]
        # Settings meant for a shared server could open ports, or lock the owner out.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GREBE_")}
        with tempfile.TemporaryFile() as log:
            try:
                # In a session of its own, Ctrl-C at a prompt or in a notebook does not reach it.
                self.process = subprocess.Popen(
                    command,
                    bufsize=0,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=log,
                    env=environment,
                    start_new_session=True,
                )
            except OSError as error:
                os.rmdir(directory)
                raise UnavailableError(f"cannot run {program}: {error.strerror}") from error
            self.stop = weakref.finalize(self, _stop, self.process, directory)
            _servers.add(self)
            self._await_greeting(store, log)

    def _await_greeting(self, store: str, log: IO[bytes]) -> None:
        assert self.process.stdout
        try:
            if not self.process.stdout.readline():
                self.process.wait()
                log.seek(0)
                cause = log.read().decode(errors="replace").strip()
                raise UnavailableError(f"cannot serve {store}: {cause}")
        except BaseException:
            self.stop()
            raise


def _close_pipes(process: "subprocess.Popen[bytes]") -> None:
    for pipe in (process.stdin, process.stdout):
        if pipe:
            pipe.close()


def _stop(process: "subprocess.Popen[bytes]", directory: str) -> None:
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    _close_pipes(process)
    shutil.rmtree(directory, ignore_errors=True)


def _disown() -> None:
    """Keep a forked child from stopping its parent's servers, and from keeping them alive."""
    for server in list(_servers):
        server.stop.detach()
        _close_pipes(server.process)
    _servers.clear()


os.register_at_fork(after_in_child=_disown)
