"""TLS, tokens and rights, as stock pyarrow and the command line meet them."""

import base64
import json
import os
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

import pyarrow as pa
import pytest
from client import FLIGHTSRV
from pyarrow import flight

ROWS = pa.table({"n": [1, 2, 3]})
GRANTS = {
    "root": {"admin": ["*"]},
    "writer": {"write": ["clips*"]},
    "reader": {"read": ["clips"], "certificates": ["client"]},
}


def cli(*args, **env):
    return subprocess.run(
        [FLIGHTSRV, *args], capture_output=True, text=True, timeout=60, env=os.environ | env
    )


def certify(folder, name, authority=None):
    command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name}"
    command += f" -keyout {name}.key -out {name}.pem"
    if authority:
        command += f" -CA {authority}.pem -CAkey {authority}.key"
        command += " -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)


def write_access(path, secrets):
    principals = [{"name": name, "tokens": [s["hash"]], **GRANTS[name]} for name, s in secrets.items()]
    path.write_text(json.dumps({"principals": principals}))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Certificates, tokens and a store, and a way to start servers of them."""
    home = tmp_path_factory.mktemp("site")
    for name, authority in [("ca", None), ("server", "ca"), ("client", "ca"), ("stranger", None)]:
        certify(home, name, authority)
    secrets = {name: json.loads(cli("token", "--json").stdout) for name in GRANTS}
    write_access(home / "access.yaml", secrets)

    @contextmanager
    def serve(*flags):
        command = "serve --store store --listen 127.0.0.1:0 --tls-cert server.pem --tls-key server.key"
        command += " --access access.yaml --log-level debug --compact-interval 0"
        with (
            (home / "log").open("a") as log,
            subprocess.Popen(
                [FLIGHTSRV, *command.split(), *flags], cwd=home, stdout=subprocess.PIPE, stderr=log, text=True
            ) as server,
        ):
            try:
                yield server.stdout.readline().split()[-1]
            finally:
                server.terminate()

    def connect(address, name=None):
        own = {"cert_chain": f"{name}.pem", "private_key": f"{name}.key"} if name else {}
        files = {"tls_root_certs": "ca.pem", **own}
        return flight.connect(address, **{key: (home / file).read_bytes() for key, file in files.items()})

    tokens = {name: secret["token"] for name, secret in secrets.items()}
    with serve() as address, connect(address) as client:
        for table in ["clips", "private"]:
            put(client, bearer(tokens["root"]), table=table)
        yield SimpleNamespace(**locals())


def header(value):
    return flight.FlightCallOptions(headers=[(b"authorization", value.encode())])


def bearer(token):
    return header(f"Bearer {token}")


def read(client, options=None, table="clips"):
    return client.do_get(flight.Ticket(json.dumps({"table": table, "limit": 3})), options).read_all()


def put(client, options, **command):
    descriptor = flight.FlightDescriptor.for_command(
        json.dumps({"mode": "append", "expect_rows": 3} | command)
    )
    writer, results = client.do_put(descriptor, ROWS.schema, options)
    with writer:
        writer.write_table(ROWS)
        writer.done_writing()
        results.read()


def test_a_handshake_on_one_server_is_good_on_another(site):
    options = flight.FlightCallOptions(
        headers=[site.client.authenticate_basic_token("me", site.tokens["reader"])]
    )
    with site.serve() as address, site.connect(address) as other:
        assert address.startswith("grpc+tls://")
        assert read(other, options).equals(ROWS)
    with pytest.raises(flight.FlightUnauthenticatedError, match="unknown or revoked"):
        site.client.authenticate_basic_token("me", "guess")


def test_basic_works_without_a_handshake(site):
    pair = base64.b64encode(f"me:{site.tokens['reader']}".encode()).decode()
    assert read(site.client, header(f"Basic {pair}")).equals(ROWS)
    with pytest.raises(flight.FlightUnauthenticatedError, match="send a token"):
        read(site.client)


def test_rights_hold_on_every_way_to_a_table(site):
    client, reader, writer = site.client, bearer(site.tokens["reader"]), bearer(site.tokens["writer"])
    assert [info.descriptor.path for info in client.list_flights(options=reader)] == [[b"clips"]]
    private = flight.FlightDescriptor.for_path("private")
    ticket = client.get_flight_info(private, bearer(site.tokens["root"])).endpoints[0].ticket
    for right, attempt in [
        ("read", lambda: client.do_get(ticket, reader)),
        ("read", lambda: client.get_flight_info(private, reader)),
        ("read", lambda: client.get_schema(private, reader)),
        ("read", lambda: read(client, reader, "absent")),
        ("write", lambda: put(client, reader, table="clips")),
        ("write", lambda: put(client, writer, table="private")),
        ("admin", lambda: put(client, writer, table="clips", mode="overwrite", replace_schema=True)),
        ("admin", lambda: list(client.do_action(("drop", b'{"table": "clips"}'), writer))),
    ]:
        with pytest.raises((flight.FlightError, OSError), match=f"unauthorized.*needs the {right} right"):
            attempt()
    put(client, writer, table="clips2")
    assert read(client, writer, "clips2").equals(ROWS)


def test_mutual_tls_names_the_caller(site):
    with site.serve("--tls-client-ca", "ca.pem") as address:
        with site.connect(address, "client") as client:
            assert read(client).equals(ROWS)
            with pytest.raises(flight.FlightUnauthorizedError):
                read(client, table="private")
        for name in [None, "stranger"]:
            with site.connect(address, name) as client, pytest.raises(flight.FlightUnavailableError):
                read(client, bearer(site.tokens["root"]))
        files = {"ca": "ca.pem", "client-cert": "client.pem", "client-key": "client.key"}
        flags = [f"--tls-{flag}={site.home / file}" for flag, file in files.items()]
        assert cli("head", "clips", "--server", address, *flags).stdout.split() == ["n", "1", "2", "3"]


def test_plaintext_is_not_served_beside_tls(site):
    with (
        flight.connect(site.address.replace("+tls", "")) as client,
        pytest.raises(flight.FlightUnavailableError),
    ):
        read(client)


def test_a_token_is_revoked_without_a_restart(site):
    write_access(site.home / "changing.yaml", site.secrets)
    with site.serve("--access", "changing.yaml") as address, site.connect(address) as client:
        assert read(client, bearer(site.tokens["reader"])).equals(ROWS)
        write_access(site.home / "changing.yaml", {"root": site.secrets["root"]})
        with pytest.raises(flight.FlightUnauthenticatedError):
            for _ in range(600):
                read(client, bearer(site.tokens["reader"]))
                time.sleep(0.1)
        assert read(client, bearer(site.tokens["root"])).equals(ROWS)


def test_the_command_line_sends_a_token(site, tmp_path):
    env = {"GREBE_SERVER": site.address, "GREBE_TLS_CA": str(site.home / "ca.pem")}
    assert "send a token" in cli("tables", **env).stderr
    assert "private" in cli("tables", GREBE_TOKEN=site.tokens["root"], **env).stdout
    (tmp_path / "token").write_text(site.tokens["reader"] + "\n")
    assert cli("tables", "--token-file", tmp_path / "token", **env).stdout.split()[4::4] == ["clips"]
    assert "certificate" in cli("tables", "--server", site.address).stderr


def test_no_secret_is_written_anywhere(site):
    wrong = site.tokens["root"][:-1] + "x"
    with pytest.raises(flight.FlightUnauthenticatedError) as refusal:
        read(site.client, bearer(wrong))
    put(site.client, bearer(site.tokens["writer"]), table="clips3")
    url = cli("serve", "--listen", "127.0.0.1:0", "--store", f"s3://me:{wrong}@bucket/tables")
    assert "must not hold credentials" in url.stderr
    written = b"".join(path.read_bytes() for path in site.home.rglob("*") if path.is_file())
    assert b"principal=writer" in written and b"code=Unauthenticated" in written
    for token in site.tokens.values():
        assert token[6:30].encode() not in written + f"{refusal.value}{url.stdout}{url.stderr}".encode()


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--listen :0 --access access.yaml", "--allow-plaintext"),
        ("--listen :0 --allow-unauthenticated", "--allow-plaintext"),
        ("--listen :0 --tls-cert server.pem --tls-key server.key", "--allow-unauthenticated"),
        ("--listen 127.0.0.1:0 --http :0", "--allow-public-metrics"),
        ("--listen 127.0.0.1:0 --http :0 --allow-public-metrics --pprof", "must be on loopback"),
        ("--tls-client-ca ca.pem", "needs --tls-cert"),
        ("--tls-cert server.pem --tls-key client.key", "does not match"),
        ("--tls-cert server.pem --tls-key server.key --peer grpc://127.0.0.1:1", "grpc+tls://"),
        ("--access absent.yaml", "reading the access file"),
    ],
)
def test_an_unsafe_server_does_not_start(site, flags, complaint, monkeypatch):
    monkeypatch.chdir(site.home)
    done = cli("serve", "--store", "store", *flags.split())
    assert done.returncode == 1
    assert complaint in done.stderr
