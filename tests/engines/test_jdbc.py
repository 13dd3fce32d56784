import json
import os
import subprocess
from pathlib import Path

from faults import ROOT, SharedServer

EXPECTED = """\
updated: 2
is a query: false, 1
scan: [1/it's é1/1.50/2024-02-29/[0.5,1.0], 3/it's é3/3.50/null/null]
past: [3]
bound: [3]
bound: [1, 3]
bound: [3]
bound: [1, 3]
points: true
catalogs: [grebe]
schemas: [main, with_row_id]
tables: [j]
columns: [id, name, price, day, v]
keys: [id]
foreign keys: []
product: Grebe
failing: []
"""


def test_arrows_jdbc_driver(tmp_path):
    secret = json.loads(subprocess.check_output([ROOT / "bin" / "flightsrv", "token", "--json"]))
    access = tmp_path / "access.yaml"
    access.write_text(
        json.dumps({"principals": [{"name": "bi", "tokens": [secret["hash"]], "write": ["j"]}]})
    )
    java = Path(os.environ["JAVA_HOME"], "bin", "java") if "JAVA_HOME" in os.environ else "java"
    flags = ["--add-opens=java.base/java.nio=ALL-UNNAMED", "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8"]
    flags += ["-XX:TieredStopAtLevel=1", "-cp", ROOT / ".tools" / "jdbc.jar"]
    with SharedServer(tmp_path / "store", f"--access={access}") as server:
        url = f"jdbc:arrow-flight-sql://127.0.0.1:{server.port}/?useEncryption=false"
        program = [java, *flags, Path(__file__).with_name("Jdbc.java"), url, secret["token"]]
        done = subprocess.run(program, capture_output=True, text=True, timeout=180)
    assert done.stdout == EXPECTED, done.stderr
