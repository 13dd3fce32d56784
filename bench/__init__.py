"""Grebe beside Lance, Vortex and Parquet, on every speed target. See `python -m bench --help`."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

# The client under test is the example's, which is not a package.
sys.path.append(str(ROOT / "examples" / "python"))
sys.path.append(str(ROOT / "python"))
