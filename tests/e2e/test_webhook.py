"""Alerts reach the admin's webhook once each and in order, whatever the receiver does."""

import base64
import contextlib
import json
import socket
import sqlite3
import time
from datetime import datetime

import psutil
import pytest

from support import GIB, eventually
from support.receiver import HANG, HANG_UP, SECRET, Receiver, make_certificate
from support.server import Connection, is_alive, kill


@pytest.fixture(autouse=True)
def direct(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def receivers():
    with contextlib.ExitStack() as stack:
        yield lambda *options: stack.enter_context(contextlib.closing(Receiver(*options)))


@pytest.fixture
def receiver(gs, receivers):
    made = receivers()
    gs("server", "set", "alert-webhook", made.url)
    return made


def raise_alerts(gs, *messages, flags=()):
    """A job can write the file in which the warden leaves its alerts."""
    notes = json.dumps([{"kind": "Note", "message": message, "at": ""} for message in messages])
    command = ["sh", "-c", 'printf %s "$0" >"$GPUSLICE_SCRATCH/../notes"', notes]
    gs.submit("noisy", *flags, command=command)
    gs("wait", "noisy")


def said(messages):
    return [message["gpuslice"]["alert"]["message"] for message in messages]


def status(gs):
    return gs.json("webhook", "status")


def settled(gs):
    return eventually(lambda: (state := status(gs))["waiting"] == 0 and state)


def failure(gs):
    return eventually(lambda: (state := status(gs))["last_failure"] and state)


def seconds_until(moment):
    return datetime.fromisoformat(moment.replace("Z", "+00:00")).timestamp() - time.time()


def doctor(gs):
    checks = gs.json("doctor", status=None)
    return next((check for check in checks if check["name"] == "Alert webhook"), None)


def test_an_alert_of_the_warden_is_posted_for_slack_and_for_programs(gs, receiver):
    gs("server", "set", "loan-grace", "1ms")
    elastic = ["--gpu", "0.25", "--gpu-portion-limit", "0.75"]
    borrower, owner = gs.cuda_job("deaf", *elastic), gs.cuda_job("owner", "--gpu", "0.75")
    for job, size in (borrower, 28 * GIB), (owner, 20 * GIB):
        job.use()
        job.alloc(size)

    (message,) = receiver.messages(1)

    workload, details = gs.show("deaf"), message["gpuslice"]
    assert details["alert"] == workload["alerts"][0]
    assert (details["id"], details["event"], details["simulated"]) == (1, "happened", True)
    assert details["workload"].items() >= {k: workload[k] for k in ("id", "name", "owner")}.items()
    assert message["text"].startswith(
        f"gpuslice on {socket.gethostname()} (simulated): Reclaimed happened for "
        f"{workload['owner']}/deaf (id {workload['id']}, project default). "
    )
    (request,) = receiver.requests
    assert request.path == f"/services/{SECRET}"
    assert request.headers["Content-Type"] == "application/json"


def test_a_condition_is_posted_when_it_fires_and_when_it_resolves(gs, receiver):
    gs("server", "set", "sample-interval", "100ms")
    gs("server", "set", "alert-delay", "100ms")
    job = gs.cuda_job("full", "--gpu", "4Gi", "--alert-on-memory-usage-high", "50")
    job.use()
    block = job.alloc(3 * GIB)
    receiver.messages(1)
    job.free(block)

    fired, resolved = receiver.messages(2)

    assert "GPUMemoryHigh is firing for" in fired["text"]
    assert "GPUMemoryHigh is resolved for" in resolved["text"]
    assert [m["gpuslice"]["event"] for m in (fired, resolved)] == ["firing", "resolved"]
    assert resolved["gpuslice"]["alert"] == gs.show("full")["alerts"][0]
    gs("cancel", "full")
    assert settled(gs)["messages"]["delivered"] == 2
    assert 'gpuslice_webhook_messages_total{outcome="delivered"} 2\n' in gs("metrics").stdout


def test_a_job_cannot_make_links_mentions_or_lines(gs, receiver):
    words = '<!channel> <https://example.com|"bank"> & @Here\n*é* \x1b[2J'
    raise_alerts(gs, words)
    (message,) = receiver.messages(1)
    assert (
        '&lt;!channel&gt; &lt;https://example.com|"bank"&gt; &amp; @\u200bHere' in message["text"]
    )
    assert not set("<>\n\x1b") & set(message["text"]) and "*é*" in message["text"]
    assert message["mrkdwn"] is False
    assert said([message]) == [words]


@pytest.mark.parametrize("answer", [(503, {}, ""), HANG_UP])
def test_a_failed_post_is_tried_again_and_nothing_overtakes_it(gs, receiver, answer):
    receiver.answers = [answer]
    raise_alerts(gs, "a", "b", "c")
    state = settled(gs)
    assert said(receiver.messages(4)) == ["a", "a", "b", "c"]
    assert [message["gpuslice"]["id"] for message in receiver.messages(4)] == [1, 1, 2, 3]
    assert (state["messages"]["delivered"], state["failed_posts"], state["problem"]) == (3, 1, "")
    assert doctor(gs)["status"] == "ok"


@pytest.mark.parametrize(("asked", "granted"), [(900, 900), (10**9, 3600)])
def test_retry_after_is_honoured_even_by_the_next_server(gs, receiver, asked, granted):
    receiver.answers = [(429, {"Retry-After": asked}, "rate_limited")]
    raise_alerts(gs, "a")
    assert granted - 120 < seconds_until(failure(gs)["next_try_at"]) <= granted
    raise_alerts(gs, "b")
    gs("server", "stop")
    assert granted - 120 < seconds_until(status(gs)["next_try_at"]) <= granted + 1
    assert len(receiver.requests) == 1
    assert "HTTP 429 (rate_limited). 2 alerts are waiting" in doctor(gs)["detail"]

    gs("webhook", "test")

    assert said(receiver.messages(4)[2:]) == ["a", "b"]


def test_a_refusal_or_a_redirect_costs_that_message_alone(gs, receiver, receivers):
    elsewhere = receivers()
    receiver.answers = [(400, {}, "invalid_payload"), (307, {"Location": elsewhere.url}, "")]
    raise_alerts(gs, "a", "b", "c")
    state = settled(gs)
    assert said(receiver.messages(3)) == ["a", "b", "c"] and not elsewhere.requests
    assert state["messages"] == {"delivered": 1, "refused": 2, "expired": 0, "dropped": 0}
    assert "307, and redirects are not followed" in gs("webhook", "status").stdout


def test_a_receiver_that_hangs_holds_nothing_up_and_a_crash_loses_nothing(gs, receiver):
    receiver.answers = [HANG]
    raise_alerts(gs, "a", "b")
    receiver.messages(1)
    raise_alerts(gs, "c")
    sender = gs.child_pid("gpuslice-post")

    gs.kill_server()

    eventually(lambda: not is_alive(sender))
    assert settled(gs)["messages"]["delivered"] == 3
    gs("server", "stop")
    raise_alerts(gs, "d")
    assert [message["gpuslice"]["id"] for message in receiver.messages(5)] == [1, 1, 2, 3, 4]


def test_a_sender_that_is_killed_is_replaced(gs, receiver):
    receiver.answers = [HANG]
    raise_alerts(gs, "a")
    receiver.messages(1)
    kill(gs.child_pid("gpuslice-post"))
    assert settled(gs)["last_failure"]["message"] == "the sender's process died"
    assert said(receiver.messages(2)) == ["a", "a"]


def test_what_waits_follows_a_new_url_and_goes_with_none(gs, receiver, receivers):
    receiver.usual_answer = HANG
    raise_alerts(gs, "a", "b")
    receiver.messages(1)
    second = receivers()
    second.answers = [second.usual_answer, HANG]

    gs("server", "set", "alert-webhook", second.url)
    assert said(second.messages(2)) == ["a", "b"]
    gs("server", "set", "alert-webhook", "None")
    raise_alerts(gs, "c")

    state = status(gs)
    assert (state["receiver"], state["waiting"], state["messages"]["dropped"]) == (None, 0, 1)
    assert doctor(gs) is None
    assert "no webhook is set" in gs("webhook", "test", status=2).stderr


def test_the_outbox_keeps_the_newest_thousand_for_a_day(gs, receiver):
    receiver.usual_answer = (429, {"Retry-After": 900}, "")
    raise_alerts(gs, *map(str, range(20)), flags=["--array", "1-51", "--cpu", "100m"])
    state = failure(gs)
    assert (state["waiting"], state["messages"]["dropped"]) == (1000, 20)
    gs("server", "stop")
    with contextlib.closing(sqlite3.connect(gs.home / "state.db")) as database, database:
        aged = database.execute(
            "UPDATE documents SET document = json_set(document, '$.gpuslice.created_at', "
            "strftime('%Y-%m-%dT%H:%M:%fZ', 'now', '-25 hours')) "
            "WHERE kind = 'outbox' AND CAST(name AS INTEGER) BETWEEN 1 AND 1018"
        )
        assert aged.rowcount == 998
    receiver.usual_answer = (204, {}, "")

    gs("webhook", "test")

    assert settled(gs)["messages"] == {"delivered": 2, "refused": 0, "expired": 998, "dropped": 20}
    assert [message["gpuslice"]["id"] for message in receiver.messages(4)[2:]] == [1019, 1020]


def test_a_test_message_says_how_it_fared(gs, receiver):
    assert "Try: gpuslice webhook test" in doctor(gs)["detail"]
    receiver.answers = [(200, {}, "x" * 1_000_000), (404, {}, "no_service")]
    assert gs("webhook", "test").stdout == "Delivered: the receiver answered HTTP 200.\n"
    assert "HTTP 404 (no_service)." in gs("webhook", "test", status=1).stderr
    assert doctor(gs)["status"] == "warning"
    assert "\ngpuslice_webhook_failing 1\n" in gs("metrics").stdout
    assert gs.json("webhook", "test")["status"] == 200
    message = receiver.messages(3)[0]
    assert "(simulated)" in message["text"] and message["gpuslice"]["event"] == "test"


def test_those_who_await_a_test_may_leave_and_so_may_the_server(gs, receiver):
    receiver.usual_answer = HANG
    connections = [Connection(gs.home) for _ in range(4)]
    for connection in connections:
        connection.request("POST", "/api/v1/webhook/test")
    receiver.messages(4)
    assert "4 tests are still waiting" in gs("webhook", "test", status=2).stderr
    for connection in connections:
        connection.close()
    kill(gs.child_pid("gpuslice-post"))
    failure(gs)
    gs("server", "stop")
    eventually(lambda: (gs.home / "server.log").read_text().endswith("stopped\n"))


def test_https_needs_a_certificate_that_is_trusted(gs, receivers, tmp_path):
    certificate = make_certificate(tmp_path)
    receiver = receivers(certificate)
    gs("server", "set", "alert-webhook", receiver.url.replace("://", "://hook:p%40ss@"))
    assert "certificate" in gs("webhook", "test", status=1).stderr
    raise_alerts(gs, "a")
    gs("server", "stop")
    assert not receiver.requests

    gs("list", env={"SSL_CERT_FILE": str(certificate), "CURL_CA_BUNDLE": None})

    assert said(receiver.messages(1)) == ["a"]
    password = base64.b64encode(b"hook:p@ss").decode()
    assert receiver.requests[0].headers["Authorization"] == f"Basic {password}"


def test_a_missing_libcurl_is_named_before_the_first_alert(gs, receivers, tmp_path):
    for name in "libcurl.so.4", "libcurl-gnutls.so.4":
        (tmp_path / name).touch()
    gs("server", "set", "alert-webhook", receivers().url, env={"LD_LIBRARY_PATH": str(tmp_path)})
    eventually(lambda: "libcurl is missing; install" in doctor(gs)["detail"])
    assert "libcurl is missing" in gs("webhook", "test", status=1).stderr


def test_only_http_and_https_are_taken_and_no_refusal_quotes_the_url(gs):
    for url, expected in [
        ("file:///s3cret", "starts with https:// or http://"),
        ("127.0.0.1/s3cret", "starts with https:// or http://"),
        ("", "To have no URL, say none."),
        ("http:///s3cret", "lacks a host"),
        ("http://s3cret@[::1/", "lacks a host"),
        ("http://127.0.0.1:70000/s3cret", "port must be a number"),
        ("http://127.0.0.1/s3cret\r\nX: y", "control characters"),
        ("http://127.0.0.1/" + "s3cret" * 400, "at most 2048 bytes"),
    ]:
        refusal = gs("server", "set", "alert-webhook", url, status=2).stderr
        assert expected in refusal and "s3cret" not in refusal
    assert gs.request("PATCH", "settings", {"alert_webhook": 5}).status == 400
    assert gs.json("server", "settings")["alert_webhook"] is None
    for url in "HTTP://[::1]:8080?a=b", "https://a:b@localhost":
        assert gs.json("server", "set", f"alert-webhook={url}")["alert_webhook"] == url


def test_the_url_is_for_admins_alone(lab, receivers):
    receiver = receivers()
    receiver.answers = [(404, {}, f"Cannot POST /services/{SECRET}"), HANG]
    shown = lab.carol("server", "set", "alert-webhook", "-", input=f" {receiver.url}\r\n").stdout
    assert lab.carol.json("server", "settings")["alert_webhook"] == receiver.url
    assert f" {receiver.origin}/... " in shown

    assert lab.alice.json("server", "settings")["alert_webhook"] == "hidden"
    assert receiver.origin not in lab.alice("server", "settings").stdout
    assert doctor(lab.alice) is None
    for words in "webhook status", "webhook test", "server set alert-webhook none":
        assert "only root and" in lab.alice(*words.split(), status=2).stderr

    lab.alice.submit("bystander", "--gpu", "0.1")
    raise_alerts(lab.root, "a", "b")
    receiver.messages(2)
    seen = [shown, lab.carol("webhook", "status").stdout, doctor(lab.carol)["detail"]]
    seen += [(lab.root.home / "server.log").read_text()]
    for process in psutil.Process(lab.root.server_pid()).children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            seen += [*process.cmdline(), *process.environ().values()]
    assert "HTTP 404" in seen[3] and "_post" in seen
    assert not [text for text in seen if SECRET in text]
    holders = [f for f in lab.root.home.glob("*") if f.is_file() and b"s3cret" in f.read_bytes()]
    assert holders and all(file.stat().st_mode & 0o077 == 0 for file in holders)
