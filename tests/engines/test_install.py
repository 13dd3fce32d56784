"""Each way of installing gives the client and the server, away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
from faults import ROOT

ENVIRONMENT = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "GREBE_FLIGHTSRV")}
SMOKE = """
import sys, grebe
table = grebe.connect("./data").create_table("t", [{"a": 1}])
table.backfill("b", lambda batch: batch["a"], inputs="a", producer="p")
assert grebe.__file__.startswith(sys.prefix) and grebe._server.binary().startswith(sys.prefix)
print(table.to_table().to_pylist())
"""


def run(*command, cwd=None):
    return subprocess.check_output([*map(str, command)], cwd=cwd, env=ENVIRONMENT, text=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as one commit, since a git URL would miss what is not committed yet."""
    path = tmp_path_factory.mktemp("repository")
    run("git", "init", "-q", path)
    git = ["git", f"--git-dir={path / '.git'}", f"--work-tree={ROOT}"]
    run(*git, "add", ".", cwd=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Test", cwd=ROOT)
    return path


@pytest.mark.parametrize("source", ["directory", "wheel", "git"])
def test_an_install_has_the_client_and_the_server(source, tmp_path, request):
    pip = [sys.executable, "-m", "pip", "-q"]
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
        (target,) = tmp_path.glob("*.whl")
        assert "-py3-none-" in target.name and not target.name.endswith("-any.whl")
    else:
        target = "." if source == "directory" else f"git+file://{request.getfixturevalue('repository')}"
    home = tmp_path / "venv"
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    # Linked to save a download. Nothing else is there, so nothing else can be required.
    for name in ("numpy", "pyarrow"):
        for path in Path(sysconfig.get_path("platlib")).glob(f"{name}*"):
            (packages / path.name).symlink_to(path)
    run(*pip, "--python", home / "bin" / "python", "install", target, cwd=ROOT)
    assert run(home / "bin" / "python", "-c", SMOKE, cwd=tmp_path) == "[{'a': 1, 'b': 1}]\n"
    assert "serve" in run(home / "bin" / "flightsrv", "--help")
    assert (packages / "grebe" / "py.typed").exists()
    assert [path.name for path in packages.glob("*.dist-info") if not path.is_symlink()] == [
        "grebe-0.1.0.dist-info"
    ]
    shutil.rmtree(home)
