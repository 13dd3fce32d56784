import os
import runpy
import signal
import subprocess
import sys

import pytest
from faults import ROOT, Proxy, SharedServer, clips, first_time, python, use_checkout

import grebe

use_checkout()
os.environ |= {
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this keeps Ray on loopback on every system.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_LOCAL_HOSTNAME": "localhost",
    "PYSPARK_PYTHON": sys.executable,
    "PYSPARK_SUBMIT_ARGS": (
        "--master local[2,3] --driver-java-options -XX:TieredStopAtLevel=1 --conf spark.ui.enabled=false "
        "--conf spark.ui.showConsoleProgress=false --conf spark.sql.shuffle.partitions=2 pyspark-shell"
    ),
}


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with SharedServer(tmp_path_factory.mktemp("shared")) as server:
        yield server


@pytest.fixture
def db(server):
    with grebe.connect(server.url) as db:
        yield db


@pytest.fixture
def t(db, table):
    return db.create_table(table, clips(100), primary_key="id")


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        yield proxy


@pytest.fixture
def restarting(server, proxy, tmp_path):
    """A proxy that kills and restarts the server once, in the middle of an upload."""

    def restart(chunk, sent):
        due = sent > 1 << 20 and first_time(tmp_path / "restarted")
        if due:
            server.restart()
        return due

    proxy.cut_up = restart
    return proxy


@pytest.fixture
def doomed_driver(proxy, table):
    """Run a script, given a URL and a table, and kill it just before or after the server commits."""

    def run(script, when):
        command = python(script, proxy.url, table)
        with subprocess.Popen(command, start_new_session=True) as driver:

            def kill_on(text):
                def cut(chunk, sent):
                    if text in chunk:
                        os.killpg(driver.pid, signal.SIGKILL)
                    return text in chunk

                return cut

            if when == "before":
                proxy.cut_up = kill_on(b'"uploads":[')
            else:
                proxy.cut_down = kill_on(b'{"version":')
        assert driver.returncode == -signal.SIGKILL

    return run


@pytest.fixture
def example(capsys):
    """Run an example in this process, where an engine may already have started, and return its output."""

    def run(name):
        runpy.run_path(str(ROOT / "examples" / "python" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.fixture
def indexes(t):
    """Check a function that creates an index."""

    def check(create_index):
        report = create_index(t, "vector", metric="dot", tasks=3)
        assert (report["tasks"], report["rows"], report["type"]) == (3, 100, "ivf")
        assert [(x["metric"], x["segments"], x["unindexed"]) for x in t.indexes()] == [("dot", 3, 0)]
        assert t.search([1] * 4, "vector", k=2)["id"].to_pylist() == [99, 98]
        assert create_index(t, "vector")["tasks"] == 0

    return check


@pytest.fixture
def compacts(t):
    """Check a function that compacts a table of many small files, in two groups."""

    def check(compact):
        for start in range(100, 140, 10):
            t.append(clips(10, start))
        for start in range(0, 140, 20):
            ids = list(range(start, start + 20))
            t.update({"_row_id": ids, "twice": [2 * i for i in ids]}, read_version="latest")
        before = t.to_table()
        report = compact(t)
        assert report["tasks"] == report["files_written"] == len(t.describe()["groups"]) >= 2
        assert t.to_table().equals(before)
        assert compact(t)["tasks"] == 0

    return check
