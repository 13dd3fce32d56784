"""A backfill's progress, kept in the IDs of its staged uploads, so that there is no other state.

An ID is `backfill:JOB:RUN:RANGES`. JOB says which calls may share the upload. RANGES are the row IDs
that it settles, as hexadecimal steps from one bound to the next. Rows that failed lie between them.
"""

import bisect
import hashlib
import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from grebe._reads import Reads
from grebe._stream import LAST_ROW

Range = tuple[int, int]
_ID_BYTES = 256
_BARRIERS = ("restore", "overwrite", "drop")


class Checkpoint(NamedTuple):
    upload: str
    rows: int


def job_prefix(*identity: Any) -> str:
    return f"backfill:{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:20]}:"


def name_uploads(prefix: str, whole: Range, failed: Sequence[int]) -> Iterator[tuple[str, Range]]:
    """Yield IDs, and the span of each, that cover a range but for its failed rows. Most need one."""
    steps: list[str] = []
    first = last = 0
    for start, end in complement([(row, row + 1) for row in failed], whole):
        step = f"{start - last:x}.{end - start:x}"
        if steps and len(prefix) + len(".".join([*steps, step])) > _ID_BYTES:
            yield prefix + ".".join(steps), (first, last)
            steps = []
        if not steps:
            first, step = start, f"{start:x}.{end - start:x}"
        steps.append(step)
        last = end
    if steps:
        yield prefix + ".".join(steps), (first, last)


def ranges_of(id: str) -> list[Range]:
    bounds = list(itertools.accumulate(int(step, 16) for step in id.rpartition(":")[2].split(".")))
    return list(zip(bounds[::2], bounds[1::2], strict=True))


def complement(ranges: Sequence[Range], whole: Range = (0, LAST_ROW)) -> list[Range]:
    """Return what ascending ranges leave of the whole."""
    bounds = [whole[0], *itertools.chain.from_iterable(ranges), whole[1]]
    return [(start, end) for start, end in zip(bounds[::2], bounds[1::2], strict=True) if start < end]


def union(ranges: Sequence[Range]) -> list[Range]:
    joined: list[Range] = []
    for start, end in sorted(ranges):
        if joined and start <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(joined[-1][1], end))
        else:
            joined.append((start, end))
    return joined


def recover(table: Reads, prefix: str, columns: Sequence[str]) -> tuple[list[Checkpoint], list[Range], int]:
    """Return the uploads of earlier calls that can be used, the ranges that they settle, and the
    oldest version that they read. The columns are those that the job writes and reads.
    """
    began = version = table.version
    staged = [u for u in table.uploads() if u.get("id", "").startswith(prefix)]
    oldest = min((u["read_version"] for u in staged), default=version)
    edits = table.versions(version - oldest, before=version + 1) if oldest < version else []
    floor = max((edit["version"] for edit in edits if _outdates(edit, prefix, columns)), default=0)
    checkpoints: list[Checkpoint] = []
    settled: list[Range] = []
    # Attempts and concurrent calls can overlap, and a commit takes each cell once. The newest wins.
    for upload in reversed(staged):
        ranges = ranges_of(upload["id"])
        if floor <= upload["read_version"] <= version and not any(_overlaps(settled, r) for r in ranges):
            checkpoints.append(Checkpoint(upload["upload"], upload["rows"]))
            began = min(began, upload["read_version"])
            for bounds in ranges:
                bisect.insort(settled, bounds)
    return checkpoints, settled, began


def _outdates(edit: Mapping[str, Any], prefix: str, columns: Sequence[str]) -> bool:
    """Report whether uploads from before an edit are left over from a finished job, or would be refused."""
    change = rf"(^|, )(drop|rename|widen) ({'|'.join(map(re.escape, columns))})($|, | to )"
    altered = edit["operation"] == "alter" and re.search(change, edit["detail"])
    return bool(altered or edit["operation"] in _BARRIERS or edit["id"].startswith(prefix))


def _overlaps(ranges: Sequence[Range], other: Range) -> bool:
    before = bisect.bisect_left(ranges, (other[1], 0))
    return before > 0 and ranges[before - 1][1] > other[0]
