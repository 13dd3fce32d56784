"""The Markdown table."""

import os
import platform
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from bench import ROOT
from bench.race import Contender
from bench.workspace import Options

GREBE = "Grebe"


@dataclass
class Row:
    work: str
    grebe: str
    others: str
    ratio: str
    target: str
    met: bool

    def markdown(self, case: str) -> str:
        cells = [case, self.work, self.grebe, self.others, self.ratio, self.target]
        return f"| {' | '.join(cells)} | {'yes' if self.met else '**no**'} |"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1e3:.3g} ms"


def size(count: float) -> str:
    scale, unit = next(pair for pair in [(1e9, "GB"), (1e6, "MB"), (1e3, "KB"), (0, "B")] if count >= pair[0])
    return f"{count / max(scale, 1):.4g} {unit}"


def times(ratio: float) -> str:
    return f"{ratio:.2f}x"


Figure = Callable[[Contender], str]


def latency(contender: Contender) -> str:
    return duration(contender.seconds)


def throughput(total_bytes: int) -> Figure:
    return lambda contender: f"{latency(contender)}, {total_bytes / contender.seconds / 1e9:.2f} GB/s"


def listing(contenders: list[Contender], figure: Figure = latency) -> str:
    return "; ".join(f"{contender.name}: {figure(contender)}" for contender in contenders)


def sides(winners: list[Contender]) -> tuple[list[Contender], list[Contender]]:
    """Return Grebe's contenders, and the others from the fastest down."""
    ours = [c for c in winners if c.family.startswith(GREBE)]
    return ours, sorted((c for c in winners if c not in ours), key=lambda c: c.seconds)


def label(work: str, ours: Contender) -> str:
    """Add what follows "Grebe" in a family's name, such as ", cache off"."""
    return work + ours.family.removeprefix(GREBE)


def speedups(
    work: str, winners: list[Contender], target: float, figure: Figure = latency, limit: str = ""
) -> Iterator[Row]:
    """Hold each of Grebe's contenders to the fastest peer. The family `limit` is only shown."""
    ours, others = sides(winners)
    for c in ours:
        best, *rest = (peer.seconds / c.seconds for peer in others if peer.family != limit)
        ratios = times(best) + (f" (then {', '.join(map(times, rest))})" if rest else "")
        yield Row(label(work, c), figure(c), listing(others, figure), ratios, f"{target}x", best >= target)


def twice_or_near_limit(
    work: str, ours: Contender, peer: Contender, limit: Contender, count: int, *, name: str, target: float
) -> Row:
    """Hold a transfer of count bytes to twice the peer's rate, or to a share of the limit called name."""
    ratio, share, figure = peer.seconds / ours.seconds, limit.seconds / ours.seconds, throughput(count)
    return Row(
        work,
        figure(ours),
        listing([peer, limit], figure),
        f"{times(ratio)}; {share:.0%} of {name}",
        f"2x, or {target:.0%} of {name}",
        ratio >= 2 or share >= target,
    )


def heading(options: Options) -> str:
    commit = output("git", "describe", "--always", "--dirty")
    peers = ", ".join(
        f"{name} {version(name)}" for name in ["pylance", "vortex-data", "duckdb", "pyarrow", "numpy"]
    )
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    filesystem = output("df", "--output=fstype", str(ROOT)).split()[-1]
    return (
        f"Grebe {commit}, {output('go', 'env', 'GOVERSION')}; Python {platform.python_version()}, {peers}.\n"
        f"{proc_field('cpuinfo', 'model name')}, {len(os.sched_getaffinity(0))} cores, {memory:.0f} GiB, "
        f"Linux {platform.release()}, {filesystem}; load {os.getloadavg()[0]:.1f} at the start.\n"
        f"{options.rows:,} rows of {options.dim} float32, in a warm page cache.\n\n"
        "| Case | Work | Grebe | Beside it | Ratio | Target | Met |\n|---|---|---|---|---|---|---|"
    )


def output(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip() or "unknown"


def proc_field(file: str, name: str) -> str:
    lines = Path("/proc", file).read_text().splitlines()
    return next((line.partition(":")[2].strip() for line in lines if line.startswith(name)), "unknown")
