"""Builds flightsrv into the wheel, as a script that pip puts on PATH."""

import os
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def platform_tag() -> str:
    """The binary is for this machine's architecture alone, even if Python is universal."""
    if sys.platform == "darwin":
        return f"macosx_12_0_{platform.machine()}"
    return sysconfig.get_platform().replace("-", "_").replace(".", "_")


class FlightsrvHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        go = shutil.which("go")
        if go is None:
            raise RuntimeError("building grebe needs Go on PATH (https://go.dev/dl), or install a wheel")
        self._scratch = tempfile.TemporaryDirectory()
        binary = os.path.join(self._scratch.name, "flightsrv")
        command = [go, "build", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "./cmd/flightsrv"]
        subprocess.run(command, cwd=self.root, check=True)
        build_data["shared_scripts"][binary] = "flightsrv"
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{platform_tag()}"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
