"""The dashboard's server, used as its page uses it, without a browser."""

import json
import os
from urllib.parse import urlencode

from support import ROOT, need
from support.remote import Remote


def new_link(gs, *flags, **options):
    need((ROOT / "web/node_modules/esbuild").exists(), "the dashboard, which scripts/setup builds")
    return gs.json("ui", "--no-browser", *flags, **options)


class Tab(Remote):
    def __init__(self, origin, token=None, ca_file=None, uid=None):
        super().__init__("/nonexistent", origin, token, ca_file)
        self.uid = uid

    def connect(self):
        """A socket is the account's that made it."""
        connection = super().connect()
        if self.uid is not None:
            os.seteuid(self.uid)
            try:
                connection.connect()
            finally:
                os.seteuid(0)
        return connection

    def sign_in(self, code, **headers):
        response = self.request("POST", "sessions", {"code": code}, **headers)
        self.token = json.loads(response.body).get("token", self.token)
        return response.status

    def get(self, path, **query):
        response = self.request("GET", f"{path}?{urlencode(query)}" if query else path)
        assert response.status == 200, response.body
        return json.loads(response.body)

    def status(self):
        return self.request("GET", "server").status


def signed_in(gs, **options):
    link = new_link(gs)
    tab = Tab(link["origin"], **options)
    assert tab.sign_in(link["code"]) == 201
    return tab
