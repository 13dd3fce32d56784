"""Where a server is, and how to be let in."""

import base64
import ipaddress
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

from grebe.errors import InvalidError

Pem = str | os.PathLike[str] | bytes
"""A PEM file's path, or its contents as bytes."""

RETRY_SECONDS = 60
_SCHEMES = ("grpc", "grpc+tcp", "grpc+tls", "grpc+unix")


@dataclass(frozen=True)
class Address:
    """All that another process needs in order to connect."""

    location: str
    """A shared server's URL, or the store of a private one."""
    private: bool
    retry_seconds: float
    server_flags: tuple[str, ...] = ()
    authorization: bytes = field(default=b"", repr=False)
    tls: tuple[tuple[str, bytes], ...] = field(default=(), repr=False)
    """Arguments of pyarrow's FlightClient."""


def address_of(
    uri: str,
    token: str | None = None,
    username: str | None = None,
    password: str | None = None,
    tls_ca: Pem | None = None,
    tls_cert: Pem | None = None,
    tls_key: Pem | None = None,
    allow_plaintext: bool = False,
    server_flags: Sequence[str] = (),
    retry_seconds: float = RETRY_SECONDS,
) -> Address:
    """Check the arguments of `connect`."""
    if _is_server(uri):
        header = _authorization(token, username, password)
        if header and not (allow_plaintext or is_confidential(uri)):
            raise InvalidError(f"{uri} would expose the credentials: use grpc+tls://, or allow_plaintext")
        if server_flags:
            raise InvalidError("server_flags are for a private server, not for one that is joined")
        tls = _tls_arguments(uri, tls_ca, tls_cert, tls_key)
        return Address(uri, False, retry_seconds, authorization=header, tls=tls)
    if any(given is not None for given in (token, username, password, tls_ca, tls_cert, tls_key)):
        raise InvalidError(f"credentials and certificates are for a server's grpc URL, not for {uri}")
    return Address(_store_of(uri), True, retry_seconds, tuple(server_flags))


def _is_server(uri: str) -> bool:
    scheme, separator, _ = uri.partition("://")
    if separator and scheme.startswith("grpc") and scheme not in _SCHEMES:
        raise InvalidError(f"a server's URL starts with one of {', '.join(_SCHEMES)}, not {scheme}")
    return bool(separator) and scheme in _SCHEMES


def _store_of(uri: str) -> str:
    """Return a store's location in a form that does not depend on the working directory."""
    if not uri:
        raise InvalidError("give a directory, a bucket's URL or a server's URL")
    if uri.startswith("file://"):
        uri = unquote(uri.removeprefix("file://"))
    return uri if "://" in uri else os.path.abspath(os.path.expanduser(uri))


def _authorization(token: str | None, username: str | None, password: str | None) -> bytes:
    if username is not None or password is not None:
        if token is not None or username is None or password is None:
            raise InvalidError("give either a token, or both a username and a password")
        if ":" in username:
            raise InvalidError("a username cannot contain a colon")
        return b"Basic " + base64.b64encode(f"{username}:{password}".encode())
    token = (os.environ.get("GREBE_TOKEN", "") if token is None else token).strip()
    if not (token.isascii() and token.isprintable()):
        raise InvalidError("a token has only printable ASCII characters")
    return f"Bearer {token}".encode() if token else b""


def is_confidential(url: str) -> bool:
    """Report whether what is sent to url is encrypted, or stays on this host."""
    parts = urlsplit(url)
    if parts.scheme in ("grpc+tls", "grpc+unix") or parts.hostname == "localhost":
        return True
    try:
        return ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        return False


def _tls_arguments(
    url: str, ca: Pem | None, cert: Pem | None, key: Pem | None
) -> tuple[tuple[str, bytes], ...]:
    if (cert is None) != (key is None):
        raise InvalidError("tls_cert and tls_key go together")
    named = {"tls_root_certs": ca, "cert_chain": cert, "private_key": key}
    given = {name: pem for name, pem in named.items() if pem is not None}
    if given and not url.startswith("grpc+tls://"):
        raise InvalidError(f"certificates need a grpc+tls:// URL, not {url}")
    return tuple((n, pem if isinstance(pem, bytes) else Path(pem).read_bytes()) for n, pem in given.items())
