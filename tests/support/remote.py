"""A server that listens on loopback, and clients that know only its address and a token."""

import http.client
import json
import shutil
import ssl
import subprocess

from support import eventually, need
from support.server import Gpuslice


def make_certificate(folder, name="server", hosts="DNS:localhost,IP:127.0.0.1"):
    """Returns the paths of a self-signed certificate and its key."""
    need(shutil.which("openssl"), "openssl")
    certificate, key = folder / f"{name}.pem", folder / f"{name}.key"
    request = ["openssl", "req", "-x509", "-nodes", "-days", "1"]
    request += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    about = ["-subj", f"/CN={name}", "-addext", f"subjectAltName={hosts}"]
    subprocess.run(
        [*request, *about, "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    return certificate, key


class Remote(Gpuslice):
    def __init__(self, home, url, token=None, ca_file=None):
        super().__init__(home)
        self.url, self.token, self.ca_file = url, token, ca_file
        given = {"GPUSLICE_URL": url, "GPUSLICE_TOKEN": token, "GPUSLICE_CA_FILE": ca_file}
        self.env |= {name: str(value) for name, value in given.items() if value}

    def connect(self):
        scheme, _, host = self.url.partition("://")
        if scheme == "http":
            return http.client.HTTPConnection(host, timeout=60)
        trust = ssl.create_default_context(cafile=self.ca_file)
        return http.client.HTTPSConnection(host, timeout=60, context=trust)

    def request(self, method, path, body=None, **headers):
        """A path that starts with a slash is taken as it is."""
        connection = self.connect()
        data = body if body is None or isinstance(body, bytes) else json.dumps(body)
        own = {"Authorization": f"Bearer {self.token}"} if self.token else {}
        connection.request(
            method, path if path[0] == "/" else f"/api/v1/{path}", data, own | headers
        )
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response


class Listening:
    """Runs the server of `gs` with a port."""

    def __init__(self, gs, folder, tls=False, flags=()):
        self.gs, self.folder, self.clients = gs, folder, []
        self.certificate, self.key = make_certificate(folder) if tls else (None, None)
        self.flags = [
            *flags,
            *(["--tls-cert", self.certificate, "--tls-key", self.key] if tls else []),
        ]
        self.start("127.0.0.1:0")

    def start(self, address=None):
        address = address or self.url.partition("://")[2]
        with open(self.folder / "listening.log", "a") as log:
            self.process = self.gs.start(
                "server", "run", "--listen", address, *self.flags, stderr=log
            )

        def url():
            assert self.process.poll() is None, (self.folder / "listening.log").read_text()
            return self.gs.json("server", "status", status=None).get("listen")

        self.url = eventually(url)

    def client(self, token=None):
        home = self.folder / f"client{len(self.clients)}"
        self.clients.append(Remote(home, self.url, token, self.certificate))
        return self.clients[-1]

    def user(self, name, *flags):
        return self.client(self.gs("token", "create", "--user", name, *flags).stdout.strip())

    def close(self):
        for client in self.clients:
            client.end_clients()
        self.gs("cancel", "*/*", status=None)
        self.gs("server", "stop")
        self.process.wait()
        log = (self.folder / "listening.log").read_text(errors="replace")
        assert "Sanitizer" not in log and "runtime error" not in log, log
