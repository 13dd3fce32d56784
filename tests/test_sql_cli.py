"""flightsrv sql, with a statement, a script and a terminal."""

import csv
import io
import json
import os
import pty
import select
import subprocess
import sys

import pytest
from client import FLIGHTSRV


@pytest.fixture
def sql(client):
    def run(*arguments, script=b"", status=0):
        command = [FLIGHTSRV, "sql", "--server", client.address, *arguments]
        done = subprocess.run(command, input=script, capture_output=True, timeout=60)
        assert done.returncode == status, done.stderr
        return done.stdout.decode(), done.stderr.decode()

    return run


def test_each_format(sql):
    query = """SELECT * FROM (VALUES ('a,"b"\n', -1, 12345678901234567890.10, [1]),
        ('=1+1', NULL, NULL, NULL), ('', 2, 0, [])) v(text, n, price, list)"""
    assert sql(query)[0].splitlines()[1].split() == ['a,"b"\\n', "-1", "12345678901234567890.10", "[1]"]
    assert json.loads(sql("--json", query)[0].splitlines()[1])["text"] == "=1+1"
    assert sql("--json", "SELECT 1 b, 1.10 a, 3 a")[0] == '{"b":1,"a":"1.10","a_1":3}\n'
    raw = sql("--raw-csv", query)[0]
    assert raw == 'text,n,price,list\n"a,""b""\n",-1,12345678901234567890.10,[1]\n=1+1,,,\n"",2,0.00,[]\n'
    assert [row[:2] for row in csv.reader(io.StringIO(sql("--csv", query)[0]))][1:3] == [
        ['a,"b"\n', "-1"],
        ["'=1+1", ""],
    ]
    assert sql("--csv", "SELECT 1 AS n WHERE false")[0] == "n\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_script(sql, table, encoding):
    script = f"""-- a; comment
        BEGIN; CREATE TABLE {table} (s TEXT); INSERT INTO {table} VALUES ('é;'); COMMIT;
        BEGIN; DELETE FROM {table}; ROLLBACK /* it */;
        INSERT INTO {table} VALUES ('b'); FROM {table}"""
    out, notes = sql("--csv", script=script.replace("\n", "\r\n").encode(encoding))
    assert out == 's\n"é;"\nb\n'
    assert notes.splitlines()[-1] == "1 row, in version 2"


def test_a_script_stops_at_its_first_error(sql, table):
    script = f"CREATE TABLE {table} (n INT); BEGIN; INSERT INTO {table} VALUES (1); SELECT 1 FROM; COMMIT"
    _, error = sql(script, status=1)
    assert "statement 4: syntax error" in error and "SELECT 1 FROM\n         ^\n" in error
    assert "rolled back" in sql(f"BEGIN; INSERT INTO {table} VALUES (1)", status=1)[1]
    assert sql("--csv", f"SELECT count(*) n FROM {table}")[0] == "n\n0\n"


def test_the_shell(tmp_path):
    ours, theirs = pty.openpty()
    adopt = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"
    command = [sys.executable, "-c", adopt, FLIGHTSRV, "sql", "--store", tmp_path]

    def type_(keys, until):
        os.write(ours, keys.encode())
        seen = b""
        while until.encode() not in seen:
            assert select.select([ours], [], [], 30)[0], seen
            seen += os.read(ours, 1 << 16)
        return seen.decode()

    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as shell:
        try:
            type_("", "grebe> ")
            type_("SELECT 6 *\r", "... ")
            assert "42" in type_("7 AS n;\r", "grebe> ")
            assert "does not exist" in type_("FROM nothing;\r", "grebe> ")
            type_(
                "SELECT 'start' || 'ed'; SELECT max(hash(range)) FROM range(1_000_000_000_000);\r", "started"
            )
            assert "cancel" in type_("\x03", "grebe> ")
            assert "43" in type_("SELECT 40 + 3;\r", "grebe> ")
            os.write(ours, b"\x04")
            assert shell.wait(30) == 0
        finally:
            shell.kill()
