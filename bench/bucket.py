"""The data sets' directory as an S3 bucket, 20 ms away."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from bench import ROOT
from bench.workspace import Workspace

# Lance paces itself for real S3, from 2,000 requests a second. This lifts that.
UNTHROTTLED = {f"lance_aimd_{name}": "1000000" for name in ["initial_rate", "max_rate", "burst_capacity"]}


class Bucket:
    """versitygw behind the proxy. A light one has its reads served at less cost in CPU."""

    def __init__(self, space: Workspace, light: bool = False) -> None:
        self.name, self.label = space.store.name, "light store" if light else "versitygw"
        command = [str(ROOT / "bin" / "bucket"), f"-light={light}", str(space.store.parent)]
        pipe = subprocess.PIPE
        self.process = space.enter_context(
            subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, text=True)
        )
        greeting = self.reply()
        self.endpoint: str = greeting["endpoint"]
        self.location = f"s3://{self.name}?endpoint={self.endpoint}"
        for pair in greeting["env"]:
            name, _, value = pair.partition("=")
            os.environ.pop(name, None)
            os.environ.update({name: value} if value else {})
        self.lance_options = {"endpoint": self.endpoint, "allow_http": "true", **UNTHROTTLED}

    def reply(self) -> dict[str, Any]:
        assert self.process.stdout
        return dict(json.loads(self.process.stdout.readline()))

    def traffic(self) -> dict[str, Any]:
        """Return the requests, bytes read and round trips in sequence since the last call."""
        print(file=self.process.stdin, flush=True)
        return self.reply()

    def uri(self, path: Path) -> str:
        return f"s3://{self.name}/{path.name}"
