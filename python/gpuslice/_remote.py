"""A server on another machine."""

from __future__ import annotations

import json
import os
import socket
import ssl
from typing import Any
from urllib.parse import urlsplit

from ._http import Endpoint
from .errors import ServerError

_CONNECT_TIMEOUT_S = 10
_KEEPALIVE_S = 30


class RemoteEndpoint(Endpoint):
    is_remote = True
    runs_jobs_here = False

    def __init__(self, url: str, token: str, ca_file: str | None, of_job: bool = False) -> None:
        url, token = url.strip().rstrip("/").removesuffix("/api/v1"), token.strip()
        try:
            parts = urlsplit(url if "://" in url else f"https://{url}")
            port = parts.port or {"http": 80, "https": 443}[parts.scheme]
        except (ValueError, KeyError):
            parts = None
        if not parts or not parts.hostname or not _is_one_word(url) or "@" in parts.netloc:
            raise ServerError(
                "GPUSLICE_URL: expected an address such as https://gpus.example.org:8443."
            )
        if not _is_one_word(token):
            raise ServerError("GPUSLICE_TOKEN has spaces or odd characters in it.")
        super().__init__(parts.geturl(), token, of_job)
        self.host, self.prefix = parts.netloc, parts.path
        self._address = parts.hostname, port
        self._trust = None if parts.scheme == "http" else _trust(ca_file, of_job)
        self.send_flags = 0 if self._trust else self.send_flags

    def url(self, route: str) -> str:
        return f"{self.place}/api/v1/{route}"

    def connect(self) -> socket.socket:
        made = socket.create_connection(self._address, _CONNECT_TIMEOUT_S)
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # A stream can be silent for hours, and a router would forget it.
        made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        if hasattr(socket, "TCP_KEEPIDLE"):
            made.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, _KEEPALIVE_S)
        try:
            if self._trust:
                made = self._trust.wrap_socket(made, server_hostname=self._address[0])
        except ssl.SSLCertVerificationError as error:
            raise ServerError(
                f"The certificate of {self.place} cannot be trusted: {error.verify_message}. If "
                "your own authority signed it, name its certificate in GPUSLICE_CA_FILE."
            ) from None
        made.settimeout(None)
        return made


def _is_one_word(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text


def _trust(ca_file: str | None, of_job: bool) -> ssl.SSLContext:
    certificates = os.environ.get("GPUSLICE_JOB_CA") if of_job else None
    try:
        return ssl.create_default_context(cafile=ca_file, cadata=certificates)
    except OSError as error:
        raise ServerError(f"Cannot read certificates from {ca_file}: {error.strerror}") from None


def endpoint_for(url: str, login_file: str | None = None) -> Endpoint:
    """With what the environment says, or else what `gpuslice login` has kept for that server."""
    from ._client import from_text

    login: dict[str, Any] = {}
    if login_file and os.path.exists(login_file):
        with open(login_file, "rb") as file:
            kept = json.load(file)
        login = kept if kept["url"] == url else {}
    token = os.environ.get("GPUSLICE_TOKEN") or login.get("token")
    if not token:
        raise ServerError(f"{url} needs a token: set GPUSLICE_TOKEN, or run `gpuslice login`.")
    ca_file = os.environ.get("GPUSLICE_CA_FILE") or from_text(login.get("ca_file", ""))
    return RemoteEndpoint(url, token, ca_file or None)
