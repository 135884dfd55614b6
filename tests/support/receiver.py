"""An HTTP or HTTPS server on loopback that takes a webhook's messages."""

import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from support import eventually

SECRET = "T0123/B0456/s3cretToken"
HANG, HANG_UP = "hang", "hang up"


def make_certificate(folder):
    """A self-signed one for 127.0.0.1, with its key, in one file."""
    path = folder / "receiver.pem"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    command += ["-nodes", "-subj", "/CN=receiver", "-addext", "subjectAltName=IP:127.0.0.1"]
    command += ["-keyout", "-"]
    path.write_bytes(subprocess.run(command, check=True, capture_output=True).stdout)
    return path


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        receiver = self.server
        self.message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = receiver.answers.pop(0) if receiver.answers else receiver.usual_answer
        receiver.requests.append(self)
        if answer == HANG:
            receiver.released.wait()
            answer = (200, {}, "ok")
        if answer == HANG_UP:
            return
        status, headers, body = answer
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(body)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


class Receiver(ThreadingHTTPServer):
    """Gives its `answers` in turn, and then the usual one. Each is (status, headers, body), HANG
    (until `released`) or HANG_UP."""

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answers, self.usual_answer = [], (200, {}, "ok")
        self.requests = []
        self.released = threading.Event()
        self.origin = f"http{'s' if certificate else ''}://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/services/{SECRET}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, request, address):
        """Senders hang up in the middle of an answer, as they may."""

    def messages(self, count):
        eventually(lambda: len(self.requests) >= count)
        return [request.message for request in self.requests]

    def close(self):
        self.released.set()
        self.shutdown()
        self.server_close()
