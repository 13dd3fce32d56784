"""A backfill's parts as Ray tasks."""

import itertools
from collections.abc import Generator, Mapping, Sequence
from typing import Any

import ray

from grebe._backfill import Job, Part
from grebe._scanner import Scanner
from grebe.errors import Error

_IN_FLIGHT = 1000
# The job that this worker last ran, which holds its model.
_current: dict[str, Job] = {}


def cpus() -> int:
    if not ray.is_initialized():
        ray.init()
    return int(ray.cluster_resources().get("CPU", 1))


def _compute_part(prefix: str, job: list[Any], part: Scanner) -> Part:
    if prefix not in _current:
        _current.clear()
        _current[prefix] = ray.get(job[0])
    return _current[prefix].compute(part)


def compute(
    job: Job, parts: Sequence[Scanner], options: bool | Mapping[str, Any]
) -> Generator[Part, None, None]:
    """Yield each part's result as it finishes. Ray repeats a task that dies, and returns one attempt."""
    # Ray would otherwise end a GPU worker, and so unload its model, after every task.
    settings = {"max_calls": 0, **(options if isinstance(options, Mapping) else {})}
    task = ray.remote(**settings)(_compute_part)
    stored = [ray.put(job)]  # Inside a list it is fetched only by workers that lack it.
    waiting = iter(parts)
    running: list[Any] = []
    try:
        while True:
            for part in itertools.islice(waiting, _IN_FLIGHT - len(running)):
                running.append(task.remote(job.prefix, stored, part))
            if not running:
                return
            (finished,), running = ray.wait(running)
            try:
                yield ray.get(finished)
            except ray.exceptions.RayTaskError as error:
                if isinstance(error.cause, Error):
                    raise error.cause from error
                raise
    finally:
        for unfinished in running:
            ray.cancel(unfinished)
