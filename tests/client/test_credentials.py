import json
import os
import pickle
import subprocess
from types import SimpleNamespace

import pytest
from faults import SharedServer, clips

import grebe


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A server that wants TLS with a client certificate, and gives a token more rights than that."""
    home = tmp_path_factory.mktemp("site")
    for name in ("server", "client"):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
        command += f" -subj /CN={name} -keyout {name}.key -out {name}.pem -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(command.split(), cwd=home, check=True, capture_output=True)
    secret = json.loads(subprocess.check_output([os.environ["GREBE_FLIGHTSRV"], "token", "--json"]))
    principals = [
        {"name": "owner", "tokens": [secret["hash"]], "admin": ["*"]},
        {"name": "reader", "certificates": ["client"], "read": ["*"]},
    ]
    (home / "access").write_text(json.dumps({"principals": principals}))
    files = {
        "tls-cert": "server.pem",
        "tls-key": "server.key",
        "tls-client-ca": "client.pem",
        "access": "access",
    }
    with SharedServer(home / "store", *(f"--{flag}={home / file}" for flag, file in files.items())) as server:
        key = (home / "client.key").read_bytes()
        tls = {"tls_ca": home / "server.pem", "tls_cert": str(home / "client.pem"), "tls_key": key}
        yield SimpleNamespace(url=server.url, token=secret["token"], tls=tls)


@pytest.mark.parametrize("way", ["token", "password", "environment"])
def test_credentials_go_with_every_call_and_copy(site, table, monkeypatch, way):
    given = {"token": {"token": site.token}, "password": {"username": "me", "password": site.token}}
    if way == "environment":
        monkeypatch.setenv("GREBE_TOKEN", site.token)
    db = grebe.connect(site.url, **site.tls, **given.get(way, {}))
    t = pickle.loads(pickle.dumps(db.create_table(table, clips(3))))
    assert t.backfill("copy", lambda batch: batch["id"], inputs="id", producer="p").rows == 3
    assert db.table_names(table) == [table]
    assert site.token not in repr((db, t, t._channel.address))


def test_refusals_are_auth_errors(site, table):
    with pytest.raises(grebe.AuthError, match="cannot connect"):
        grebe.connect(site.url, token="x" * 40, **site.tls)
    grebe.connect(site.url, token=site.token, **site.tls).create_table(table, clips(3))
    readable = grebe.connect(site.url, **site.tls)[table]
    assert len(readable) == 3
    for change in (lambda: readable.append(clips(1)), lambda: readable.delete("true")):
        with pytest.raises(grebe.AuthError):
            change()


def test_an_untrusted_server_is_refused(site):
    with pytest.raises(grebe.UnavailableError, match=r"(?i)handshake"):
        grebe.connect(site.url, token=site.token, **site.tls | {"tls_ca": site.tls["tls_cert"]})
