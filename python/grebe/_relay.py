"""Runs a generator in a fresh interpreter, for forked processes, in which gRPC hangs."""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TypeVar

from grebe.errors import Error

T = TypeVar("T")


def run(generate: Callable[..., Iterator[T]], *arguments: Any) -> Iterator[T]:
    command = [sys.executable, "-P", "-c", "from grebe._relay import serve; serve()"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, start_new_session=True) as child:
        assert child.stdin and child.stdout
        try:
            pickle.dump((generate, arguments), child.stdin)
            child.stdin.close()
            while (item := pickle.load(child.stdout)) is not None:
                if isinstance(item, Exception):
                    raise item
                yield item
        except (EOFError, pickle.UnpicklingError):
            raise Error(f"the process that reads for this worker ended with status {child.wait()}") from None
        finally:
            child.kill()


def serve() -> None:
    """Write each item, and then None or an error. If the parent dies, the next write ends this too."""
    with suppress(BrokenPipeError), os.fdopen(os.dup(1), "wb") as out:
        os.dup2(2, 1)  # A stray print must not land among the items.
        ending = None
        try:
            generate, arguments = pickle.load(sys.stdin.buffer)
            for item in generate(*arguments):
                pickle.dump(item, out, protocol=5)
                out.flush()
        except Exception as error:
            ending = error
        pickle.dump(ending, out)
