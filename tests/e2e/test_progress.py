"""Jobs' reports of their progress."""

import itertools
import json
import time

TELL_TOKEN = ["sh", "-c", 'echo "$GPUSLICE_JOB_TOKEN"; exec sleep 1000']


def reporter(gs, name="job"):
    """Starts a job, and gives a function that reports with its token."""
    gs.submit(name, command=TELL_TOKEN)
    token = gs.await_log(name, "\n").strip()

    def report(body, status=204):
        response = gs.request("POST", "progress", body, Authorization=f"Bearer {token}")
        assert status in (None, response.status), response.body
        return response

    return report


def history(gs, metric):
    points = json.loads(gs.request("GET", "workloads/job/progress").body)["history"][metric]
    return [(point["step"], point["value"]) for point in points]


def losses(steps):
    return [{"step": step, "metrics": {"loss": 1 / step}} for step in steps]


def test_reports_add_up_and_outlast_the_server_and_the_job(gs):
    report = reporter(gs)
    assert gs.show("job")["progress"] is None
    report({"total_steps": 8, "message": "warm \x1b[2J"})
    report([*losses([1, 2]), {"metrics": {"eval/f1.macro": "NaN"}}])
    gs.kill_server()
    shown = " ".join(gs("describe", "job").stdout.split())
    assert "Progress: step 2 of 8 (25%): warm" in shown and "\x1b" not in shown
    assert "Metrics: loss 0.5, eval/f1.macro -" in shown
    report(losses([4]))
    gs("cancel", "job")
    assert gs.show("job")["progress"]["metrics"] == {"loss": 0.25, "eval/f1.macro": None}
    assert history(gs, "loss") == [(1, 1), (2, 0.5), (4, 0.25)]
    assert history(gs, "eval/f1.macro") == [(2, None)]
    report({"step": 5}, 401)
    gs("apply", "-f", "-", input=gs("get", "workload", "job").stdout)
    assert gs.show("job")["progress"] is None


def test_beginning_again_drops_what_came_later(gs):
    report = reporter(gs)
    report([*losses([1, 2, 4, 8]), {"epochs_completed": 2}])
    report({"step": 2})
    assert history(gs, "loss") == [(1, 1), (2, 0.5)]
    progress = gs.show("job")["progress"]
    assert (progress["metrics"], progress["epochs_completed"]) == ({"loss": None}, None)


def test_a_long_history_is_thinned_evenly(gs):
    report = reporter(gs)
    first = 10**6
    for start in range(first, first + 3000, 100):
        report(losses(range(start, start + 100)))
    steps = [step for step, _ in history(gs, "loss")]
    assert 400 < len(steps) <= 1000 and (steps[0], steps[-1]) == (first, first + 2999)
    assert max(b - a for a, b in itertools.pairwise(steps)) <= 18


def test_the_rate_is_limited_for_each_job(gs):
    report, other = reporter(gs), reporter(gs, "other")
    began, accepted = time.monotonic(), 0
    while (response := report({"step": accepted}, None)).status == 204:
        accepted += 1
    assert 30 <= accepted <= 31 + time.monotonic() - began
    assert (response.status, response.getheader("Retry-After")) == (429, "1")
    other({"step": 1})


BAD_REPORTS = {
    'Did you mean "step"?': {"stpe": 1},
    "step: expected a whole number": {"step": 1.5},
    "total_steps: expected a whole number": {"total_steps": -1},
    "loss must be a number": {"metrics": {"loss": "low"}},
    "at most 16": {"metrics": dict.fromkeys("abcdefghijklmnop", 1)},
    "1 to 64 bytes": {"metrics": {"n" * 65: 1}},
    "500 bytes": {"message": "m" * 501},
    "a JSON object": 7,
}


def test_a_bad_report_spoils_its_list_and_nothing_else(gs):
    report = reporter(gs)
    report(losses([1]))
    for complaint, bad in BAD_REPORTS.items():
        problem = json.loads(report([*losses([2]), bad], 400).body)
        assert complaint in problem["detail"] and problem["index"] == 1
    assert b"1 to 100" in report([{}] * 101, 400).body
    assert history(gs, "loss") == [(1, 1)] and gs.show("job")["progress"]["step"] == 1
    report({"step": 2.0, "metrics": {"loss": 1.7976931348623157e308}})
    gs.kill_server()
    assert gs.show("job")["progress"]["metrics"] == {"loss": None}


def test_only_a_job_reports_and_only_its_owner_reads(served):
    reporter(served.gs)({"step": 1, "message": "private"})
    job_id, stranger = served.gs.show("job")["id"], served.user("stranger")
    assert stranger.show(job_id)["progress"] is None
    assert stranger.request("GET", f"workloads/{job_id}/progress").status == 403
    assert served.gs.request("POST", "progress", {"step": 2}).status == 403
