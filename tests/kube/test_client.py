"""How the server signs in to a real API server, and how it lists and watches."""

import base64
import datetime
import itertools
import json
import re
import shutil
import sys
import time

import pytest

from support import eventually
from support.cluster import BUSYBOX, CONTROL_ADDRESS, run
from support.driven import SMALL
from support.server import Gpuslice
from support.wiretap import Wiretap

API_VERSION = "client.authentication.k8s.io/v1"

# Notes what it was given, and answers with the file beside it, good for LIFE seconds.
PLUGIN = f"""#!{sys.executable} -IS
import json, os, pathlib, sys, time
here = pathlib.Path(__file__).parent
with open(here / "calls", "a") as calls:
    print(json.dumps([sys.argv[1:], json.loads(os.environ["KUBERNETES_EXEC_INFO"])]), file=calls)
if not (here / "status").exists():
    sys.exit("please sign in first")
status = json.loads((here / "status").read_text())
if life := os.environ.get("LIFE"):
    status["expirationTimestamp"] = time.strftime("%FT%TZ", time.gmtime(time.time() + int(life)))
print(json.dumps({{"apiVersion": "{API_VERSION}", "kind": "ExecCredential", "status": status}}))
"""


def encoded(path):
    return base64.b64encode(path.read_bytes()).decode()


def config_of(user, cluster):
    return {
        "current-context": "here",
        "contexts": [{"name": "here", "context": {"cluster": "lab", "user": "me"}}],
        "clusters": [{"name": "lab", "cluster": cluster}],
        "users": [{"name": "me", "user": user}],
    }


class Keys:
    """A folder with a kubeconfig, and the files that it names by relative paths."""

    def __init__(self, folder, cluster):
        self.folder, self.pki = folder, cluster.folder / "cluster" / "pki"
        self.token = (self.pki / "token").read_text()
        folder.mkdir()
        for name in "ca.crt", "client.crt", "client.key":
            shutil.copy(self.pki / name, folder)
        (folder / "plugin").write_text(PLUGIN)
        (folder / "plugin").chmod(0o755)

    def config(self, user=None, **cluster):
        usual = {"server": f"https://{CONTROL_ADDRESS}", "certificate_authority": "ca.crt"}
        fields = {key.replace("_", "-"): value for key, value in (usual | cluster).items()}
        self.put("config", json.dumps(config_of(user or {"token": self.token}, fields)))
        return self.folder / "config"

    def put(self, name, text):
        (self.folder / "draft").write_text(text)
        (self.folder / "draft").replace(self.folder / name)

    def plugin(self, status, **fields):
        if status:
            self.put("status", json.dumps(status))
        return {"exec": {"apiVersion": API_VERSION, "command": "./plugin"} | fields}

    def calls(self):
        return list(map(json.loads, (self.folder / "calls").read_text().splitlines()))

    def certify(self, seconds):
        """Replaces client.crt, and returns the time at which the new one expires."""
        end = int(time.time()) + seconds
        stamp = datetime.datetime.fromtimestamp(end, datetime.timezone.utc).strftime(
            "%y%m%d%H%M%SZ"
        )
        self.put("index", "")
        self.put("ca.cnf", "[ca]\ndefault_ca=ca\ndatabase=index\nserial=serial\npolicy=any\n[any]")
        ask = "openssl req -new -key client.key -subj /O=system:masters/CN=brief"
        sign = "openssl ca -batch -config ca.cnf -in /dev/stdin -outdir . -rand_serial -md sha256"
        sign += f" -notext -preserveDN -cert ca.crt -enddate {stamp} -keyfile"
        request = run(*ask.split(), cwd=self.folder)
        signed = run(*sign.split(), self.pki / "ca.key", input=request, cwd=self.folder)
        self.put("client.crt", signed)
        return end


@pytest.fixture
def keys(cluster, tmp_path):
    return Keys(tmp_path / "keys", cluster)


@pytest.fixture
def tap(keys):
    with Wiretap(keys.folder / "ca.crt") as tap:
        yield tap


def nodes_of(gs):
    return [node["name"] for node in gs.json("cluster-info")["nodes"]]


def runs_a_job(gs):
    return gs("run", *SMALL, "--", "echo", "ran").stdout == "ran\n"


def test_each_way_to_sign_in(drive, keys):
    crt, key, ca = (keys.folder / name for name in ("client.crt", "client.key", "ca.crt"))
    keys.put("token", keys.token + "\r\n")
    certified = {"clientCertificateData": crt.read_text(), "clientKeyData": key.read_text()}
    gs = drive(start=False, kubeconfig=keys.config())
    for user, cluster in [
        (None, {}),
        ({"tokenFile": "token"}, {"server": f"{CONTROL_ADDRESS}:443/"}),
        ({"client-certificate": "client.crt", "client-key": str(key)}, {}),
        ({"client-certificate-data": encoded(crt), "client-key-data": encoded(key)}, {}),
        (keys.plugin(certified, args=["--port", 1], provideClusterInfo=True), {}),
        (None, {"certificate_authority": None, "certificate_authority_data": encoded(ca)}),
        (None, {"certificate_authority": None, "insecure_skip_tls_verify": True}),
        (None, {"tls_server_name": "kubernetes.default.svc"}),
    ]:
        keys.config(user, **cluster)
        assert nodes_of(gs.start_server()) == ["node1", "node2"]
        gs.stop_server()
    ((arguments, request),) = keys.calls()
    assert arguments == ["--port", "1"] and request["apiVersion"] == API_VERSION
    assert request["spec"]["cluster"]["server"] == f"https://{CONTROL_ADDRESS}"
    assert base64.b64decode(request["spec"]["cluster"]["certificate-authority-data"]) == (
        ca.read_bytes()
    )


def test_a_server_that_cannot_sign_in_says_why(drive, cluster, keys):
    other = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=other -keyout x.key -out x.crt"
    run(*other.split(), cwd=keys.folder)
    gs = drive(start=False, kubeconfig=keys.config())
    for user, fields, words in [
        ({"token": "stale"}, {}, "does not accept the credentials"),
        ({"tokenFile": "absent"}, {}, "keys/absent: No such file"),
        ({"client-certificate": "x.crt", "client-key": "x.key"}, {}, "not accept the credentials"),
        ({"client-certificate": "client.crt", "client-key": "x.key"}, {}, "key does not match"),
        (keys.plugin(None), {}, "please sign in first"),
        (keys.plugin(None, command="absent-plugin", installHint="Get it."), {}, "Get it."),
        (None, {"certificate_authority": "x.crt"}, "certificate problem"),
        (None, {"tls_server_name": "other.example"}, "other.example"),
        (None, {"server": "https://127.0.0.1:1"}, "cannot reach https://127.0.0.1:1"),
    ]:
        keys.config(user, **fields)
        failure = gs("server", "run", *gs.flags, status=None)
        assert failure.returncode > 0 and words in failure.stderr, failure.stderr
    shutil.copy(cluster.kubeconfig_with_certificate("nobody", "nobodies"), keys.config())
    assert 'User "nobody" cannot' in gs("server", "run", *gs.flags, status=None).stderr


@pytest.mark.slow
def test_a_plugin_is_asked_again_when_its_token_expires(drive, keys):
    user = keys.plugin({"token": keys.token}, env=[{"name": "LIFE", "value": "1"}])
    gs = drive(kubeconfig=keys.config(user), image=None, default_image=BUSYBOX)
    (keys.folder / "status").unlink()
    eventually(lambda: "please sign in first" in gs.log.read_text())
    gs.shell("patient", "true")
    eventually(lambda: "plugin" in gs.show("patient")["message"])
    keys.plugin({"token": keys.token})
    gs("wait", "patient")
    assert keys.token not in gs.log.read_text()


def test_a_certificate_is_replaced_before_it_expires(drive, keys):
    """The connections that were made with the old one are still open, and are refused."""
    end = keys.certify(3)
    user = {"client-certificate": "client.crt", "client-key": "client.key"}
    gs = drive(kubeconfig=keys.config(user), image=None, default_image=BUSYBOX)
    keys.certify(3600)
    eventually(lambda: time.time() > end + 1)
    gs.shell("job", "true")
    gs("wait", "job", "--timeout", "30s")


@pytest.mark.slow
def test_lists_come_in_pages_and_watches_go_on_from_where_they_were(drive, cluster, keys, tap):
    watches, lists = r"/nodes\?watch", r"/nodes\?limit"

    def bookmarked():
        # A watch that has heard of nothing gets none.
        cluster.kubectl("annotate", "node", "spare", "--overwrite", f"time={time.time()}")
        pairs = itertools.pairwise(tap.seen(watches))
        return next(((old[1], new[0]) for old, new in pairs if b"BOOKMARK" in old[1]), None)

    # The API server sends a bookmark two seconds before it ends a watch.
    tap.rewrite = lambda request: re.sub(
        r"timeoutSeconds=\d+", "timeoutSeconds=3", re.sub(r"limit=\d+", "limit=2", request)
    )
    cluster.create({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "spare"}})
    try:
        gs = drive(kubeconfig=keys.config(server=tap.url))
        assert nodes_of(gs) == ["node1", "node2", "spare"]
        answer, resumed = eventually(bookmarked)
        last = re.findall(rb'"resourceVersion":"(\d+)"', answer)[-1].decode()
        assert f"resourceVersion={last}&" in resumed
        assert ["continue=" in asked for asked, _ in tap.seen(lists)] == [False, True]

        # What happens while it cannot watch is found by listing again.
        tap.cuts = lambda request: "/nodes?" in request
    finally:
        cluster.kubectl("delete", "node", "spare")
    # Its cache of events outlasts etcd's history.
    with cluster.stopped("apiserver"):
        cluster.lab("compact")
    assert "spare" in nodes_of(gs)
    tap.cuts = lambda request: False
    eventually(lambda: nodes_of(gs) == ["node1", "node2"])
    assert any(b'"code":410' in answer for _, answer in tap.seen(watches))


@pytest.mark.slow
def test_a_request_whose_answer_is_lost_makes_one_pod(drive, keys, tap):
    gs = drive(kubeconfig=keys.config(server=tap.url), image=None, default_image=BUSYBOX)
    # Without the watch, only the conflict tells it that the pod is there.
    answers = itertools.count()
    tap.cuts = lambda request: (
        next(answers) == 0 if request.startswith("POST") else "/pods?" in request
    )
    gs.shell("once", "echo ran")
    eventually(lambda: any(b"AlreadyExists" in answer for _, answer in tap.seen("POST .*/pods")))
    tap.cuts = lambda request: False
    gs("wait", "once")
    assert (gs.show("once")["attempt"], gs.logs("once")) == (1, "ran\n")


def throttle(name):
    """With no share of its own and no queue, a user gets 429 for all but one request at a time."""
    limited = {"nominalConcurrencyShares": 0, "borrowingLimitPercent": 0}
    level = {"type": "Limited", "limited": limited | {"limitResponse": {"type": "Reject"}}}
    everything = {key: ["*"] for key in ("verbs", "apiGroups", "resources", "namespaces")}
    subject = {"kind": "ServiceAccount", "serviceAccount": {"name": "*", "namespace": name}}
    rule = {"subjects": [subject], "resourceRules": [everything | {"clusterScope": True}]}
    schema = {"priorityLevelConfiguration": {"name": name}, "rules": [rule]}
    common = {"apiVersion": "flowcontrol.apiserver.k8s.io/v1", "metadata": {"name": name}}
    return [
        common | {"kind": "PriorityLevelConfiguration", "spec": level},
        common | {"kind": "FlowSchema", "spec": schema | {"matchingPrecedence": 5}},
    ]


@pytest.mark.slow
def test_a_busy_api_server_is_asked_again(drive, cluster, namespace, keys, tap):
    cluster.create(*throttle(namespace))
    try:
        with cluster.account(namespace) as token:
            kubeconfig = keys.config({"token": token()}, server=tap.url)
            gs = drive(kubeconfig=kubeconfig, image=None, default_image=BUSYBOX)
            gs.shell("many", "echo $GPUSLICE_ARRAY_INDEX", "--array", "0-3")
            gs("wait", "many")
            assert [gs.logs(f"many[{n}]") for n in range(4)] == ["0\n", "1\n", "2\n", "3\n"]
            gs.await_nothing_left()
            gs.stop_server()
    finally:
        cluster.kubectl("delete", "flowschema,prioritylevelconfiguration", namespace)
    assert any(answer.startswith(b"HTTP/1.1 429") for _, answer in tap.seen(""))


NOWHERE = {"server": "https://127.0.0.1:1"}
POOL = "autoscaled_pools: [{name: a, labels: {a: b}, max_nodes: 2, cpu: 4, memory: 1Gi, %s}]"


def test_bad_files_are_refused_with_the_cause(tmp_path):
    gs, config, settings = Gpuslice(tmp_path / "home"), tmp_path / "config", tmp_path / "settings"

    def refusal(*flags):
        return gs("server", "run", "--kubeconfig", "config", *flags, cwd=tmp_path, status=2).stderr

    assert f"{config}: No such file" in refusal()
    for content, words in [
        ("", "no current-context"),
        ("clusters: [", "config:"),
        (config_of({}, NOWHERE) | {"current-context": "there"}, 'no context "there", only here'),
        (config_of({}, NOWHERE) | {"users": []}, 'no user "me"'),
        (config_of({}, {}), "server"),
        (config_of({}, NOWHERE | {"certificate-authority": "absent"}), "absent: No such file"),
        (config_of({}, NOWHERE | {"certificate-authority-data": "!"}), "not base64"),
        (config_of({"client-certificate": "config"}, NOWHERE), "client-key"),
        (config_of({"auth-provider": {"name": "oidc"}}, NOWHERE), "exec plugin"),
        (config_of({"exec": {"args": []}}, NOWHERE), "no command"),
    ]:
        config.write_text(content if isinstance(content, str) else json.dumps(content))
        assert words in refusal()

    config.write_text(json.dumps(config_of({}, NOWHERE)))
    assert 'no context "other"' in refusal("--context", "other")
    for content, words in [
        ("namespaces: a", 'settings:1:1: unknown field "namespaces". Did you mean "namespace"?'),
        ("- a", "expected keys and values"),
        ("namespace: Not_One", "settings:1:12"),
        ("node_patience: soon", "settings:1:16: expected a value such as 30s"),
        ("host_paths: /data", "expected a list"),
        ("host_paths: [data]", "a full path"),
        ("pod_template: {spec: {nodeName: a}}", "gpuslice chooses the node"),
        ("autoscaled_pools: [{name: a}]", "a pool needs"),
        (POOL % "gpu: Z1:2", "a known model"),
        ("server_ca_file: absent", "No such file"),
        ("image: a\n---\nimage: b", "one document"),
    ]:
        settings.write_text(content)
        assert words in refusal("--cluster-settings", "settings")
