"""Files as the benchmark sees them: their sizes, the page cache, and the disk's own rate."""

import mmap
import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BLOCK = 4 << 20


def files(directory: Path | str) -> Iterator[os.DirEntry[str]]:
    for entry in os.scandir(directory):
        if entry.is_dir():
            yield from files(entry.path)
        else:
            yield entry


def size(directory: Path) -> int:
    return sum(file.stat().st_size for file in files(directory))


def stamps(directory: Path) -> set[tuple[str, int, int, int]]:
    """Return what would differ if a file were changed or replaced."""
    return {(f.path, f.inode(), f.stat().st_size, f.stat().st_mtime_ns) for f in files(directory)}


def link(source: Path, copy: Path) -> None:
    """Copy a table for free, page cache included. No contender changes a file in place."""
    shutil.copytree(source, copy, copy_function=os.link)


def warm(directory: Path) -> None:
    buffer = bytearray(BLOCK)
    for entry in files(directory):
        with open(entry.path, "rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def sync(directory: Path) -> None:
    """Make a table durable. Files that already are cost next to nothing."""
    paths = [file.path for file in files(directory)]
    for path in [*paths, *set(map(os.path.dirname, paths)), str(directory), str(directory.parent)]:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)


def random_block() -> mmap.mmap:
    """Return bytes that are aligned for O_DIRECT, and that no disk can compress."""
    block = mmap.mmap(-1, BLOCK)
    block.write(os.urandom(BLOCK))
    return block


def write(path: Path, block: mmap.mmap, count: int, flags: int, threads: int) -> None:
    """Write `count` bytes durably."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | flags)
    try:
        os.posix_fallocate(descriptor, 0, count)  # Writes that extend a file cannot overlap.
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda offset: os.pwrite(descriptor, block, offset), range(0, count, BLOCK)))
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
