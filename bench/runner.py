"""Each case gets a new process, so that it times the same alone as after others."""

import multiprocessing
import os
import signal
import sys
import time

from bench.cases import CASES
from bench.workspace import Options, Workspace

# By default glibc returns large buffers to the kernel, and faulting them in again is half of a Lance
# scan's time. Variables that are already set win.
PEER_ENVIRONMENT = {
    "MALLOC_MMAP_THRESHOLD_": str(1 << 30),
    "MALLOC_TRIM_THRESHOLD_": str(4 << 30),
    "MALLOC_TOP_PAD_": str(256 << 20),
    # Each of LanceDB's hybrid queries would print warnings.
    "LANCE_LOG": "error",
    "LANCEDB_LOG": "error",
}


def stop_on_sigterm() -> None:
    """Unwinding is what stops the servers and removes the scratch tables."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))


def run(name: str, options: Options) -> None:
    stop_on_sigterm()
    start = time.monotonic()
    with Workspace(options, name) as space:
        for row in CASES[name](space):
            print(row.markdown(name), flush=True)
    space.log(f"{name} took {time.monotonic() - start:.0f} s")


def run_apart(name: str, options: Options) -> bool:
    """Report whether the case ran to its end, whether or not it met its targets."""
    os.environ.update(PEER_ENVIRONMENT | dict(os.environ))
    # A daemon is terminated when its parent exits.
    process = multiprocessing.get_context("spawn").Process(target=run, args=(name, options), daemon=True)
    process.start()
    process.join()
    return process.exitcode == 0
