"""GPU-hours booked, used and wasted."""

import contextlib
import csv
import io
import json
import sqlite3
from datetime import datetime, timedelta, timezone

import pytest
import yaml

from support import GIB, eventually
from support.server import Gpuslice

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
TODAY = datetime.now(timezone.utc).replace(hour=0, minute=0, second=0, microsecond=0)
FIRST, SECOND = TODAY - 5 * DAY, TODAY - 4 * DAY


def hour(at, project="vision", user="ann", name="bert", model="A100 40G", simulated=False, **hours):
    figures = [round(hours.get(key, 0) * 3.6e9) for key in ("booked", "used", "busy", "unmeasured")]
    return [int(at.timestamp() * 1000), project, user, name, model, simulated, *figures]


@contextlib.contextmanager
def database(gs):
    gs("list")
    with contextlib.closing(sqlite3.connect(gs.home / "state.db")) as connection, connection:
        yield connection


def spend(gs, *rows):
    with database(gs) as connection:
        connection.executemany("INSERT INTO spending VALUES (?,?,?,?,?,?,?,?,?,?)", rows)


def column(report, key):
    return [row[key] for row in report["rows"]]


def date(moment):
    return f"{moment:%F}"


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    gs = Gpuslice(tmp_path_factory.mktemp("home"), "A100:1")
    spend(
        gs,
        hour(FIRST, booked=1, used=0.25, busy=0.125),
        hour(FIRST + 23 * HOUR, booked=2, used=0.5, unmeasured=1),
        hour(SECOND, model="A100 80G", booked=4, used=3, busy=2),
        hour(SECOND + HOUR, "nlp", "ben", "llama", "H100", booked=8, used=1),
        hour(SECOND + HOUR, "nlp", "ann", "eval", "RTX 9000", booked=0.5, unmeasured=0.5),
        hour(TODAY - 40 * DAY, booked=100),
    )
    yield gs
    gs.close()


def test_the_most_waste_comes_first_and_all_adds_up(past):
    report = past.json("report")
    assert column(report, "name") == ["llama", "bert", "eval"]
    assert report["rows"][1] == {
        **{"project": "vision", "user": "ann", "name": "bert", "simulated": False},
        **{"booked_gpu_hours": 7, "used_gpu_hours": 3.75, "wasted_gpu_hours": 2.25},
        **{"unmeasured_gpu_hours": 1, "busy_gpu_hours": 2.125, "wasted_percent": 37.5},
        **{"cost": None, "wasted_cost": None},
    }
    (total,) = report["totals"]
    for key in "booked", "used", "wasted", "unmeasured", "busy":
        assert total[f"{key}_gpu_hours"] == sum(column(report, f"{key}_gpu_hours"))
    period = ["report", "--since", date(FIRST), "--until", date(TODAY)]
    assert yaml.safe_load(past(*period, "-o", "yaml").stdout) == past.json(*period)


def test_the_table_names_its_period_and_what_is_unknown(past):
    assert past("report", "--since", date(FIRST), "--until", date(TODAY)).stdout == (
        f"GPU-hours from {FIRST:%F} 00:00 to {TODAY:%F} 00:00 UTC\n"
        "PROJECT  USER  NAME   BOOKED  USED  WASTED    WASTE  UNMEASURED\n"
        "nlp      ben   llama    8.00  1.00    7.00      88%        0.00\n"
        "vision   ann   bert     7.00  3.75    2.25      38%        1.00\n"
        "nlp      ann   eval     0.50  0.00    0.00  unknown        0.50\n"
        "Total                  15.50  4.75    9.25      66%        1.50\n"
    )


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--by user", [("ben", 8), ("ann", 7.5)]),
        ("--by Projects", [("nlp", 8.5), ("vision", 7)]),
        ("--by day", [(date(FIRST), 3), (date(SECOND), 12.5)]),
        ("--by model --user ann", [("A100 40G", 3), ("A100 80G", 4), ("RTX 9000", 0.5)]),
        ("--by user --by project,user -p nlp", [("ben", "nlp", 8), ("ann", "nlp", 0.5)]),
        ("--by name --name *l*", [("llama", 8), ("eval", 0.5)]),
        ("--by name --name '--", []),
        ("--by user --since 50d --until 30d", [("ann", 100)]),
        ("--by user --until 30d", [("ann", 100)]),
    ],
)
def test_keys_and_filters(past, flags, expected):
    report = past.json("report", *flags.split())
    keys = [*report["by"], "booked_gpu_hours"]
    assert [tuple(row[key] for key in keys) for row in report["rows"]] == expected


@pytest.mark.parametrize(
    ("suffix", "hours"),
    [
        ("", 0),
        ("T08:59:59.999Z", 8),
        ("t08:00:00z", 8),
        (" 08:30", 8),
        (" 08:30:00 UTC", 8),
        ("T08:00:00+05:30", 2),
        ("T20:00:00-0800", 28),
    ],
)
def test_periods_that_meet_count_nothing_twice(past, suffix, hours):
    cut, env = date(FIRST) + suffix, {"TZ": "JST-9"}
    before = past.json("report", "--since", "60d", "--until", cut, env=env)
    after = past.json("report", "--since", cut, env=env)
    assert before["until"] == after["since"] == f"{FIRST + hours * HOUR:%FT%H}:00:00.000Z"
    assert sum(column(before, "booked_gpu_hours") + column(after, "booked_gpu_hours")) == 115.5


def test_the_closest_price_counts(past):
    prices = ["--price", "a100-80gb=3.2", "--price", "0.5,A100=2", "--price", "H10=9"]
    report = past.json("report", "--by", "model", *prices)
    costs = {row["model"]: (row["cost"], row["wasted_cost"]) for row in report["rows"]}
    assert costs == {
        "A100 40G": (6, 2.5),
        "A100 80G": (12.8, 3.2),
        "H100": (4, 3.5),
        "RTX 9000": (0.25, 0),
    }
    assert report["totals"][0]["cost"] == 23.05
    assert report["warnings"] == ["The price for H10 matches no GPU in this report."]


def test_a_model_without_a_price_has_an_unknown_cost(past):
    flags = ["report", "--by", "user", "--price", "A100=2", "--price", "H100=0"]
    report, text = past.json(*flags), past(*flags)
    assert column(report, "cost") == [0, None] and report["totals"][0]["cost"] is None
    assert text.stdout.split()[-2:] == ["unknown"] * 2 and "RTX 9000 has no price" in text.stderr
    assert past(*flags, "-o", "csv").stdout.endswith(",,\n")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("--since 7", "--since 7: expected a time ago in days or hours (7d"),
        ("--since 2w", "--since 2w: expected"),
        ("--since 2026-02-30", "--since 2026-02-30: expected"),
        ("--since 2026-01-32", "--since 2026-01-32: expected"),
        ("--since 01-02-03", "--since 01-02-03: expected"),
        ("--until 2026-01-01T10:00+99", "--until 2026-01-01T10:00+99: expected"),
        ("--since 9999-01-01", "that is in the future"),
        ("--since 2020-01-01 --until 2020-01-01", "A date means the start of that day."),
        ("--by week", "--by week: expected any of project, user, name, model and day"),
        ("--by=", '--by "": expected'),
        ("--price A100=3,20", "--price A100=3,20: expected the price of a GPU-hour, with a"),
        *((f"--price={bad}", "no currency") for bad in ("$2", "-1", "nan", "=2", "T4=", "9" * 99)),
        ("--price A100=1 --price a100=2", "there is a price for A100 already."),
        ("-o xlsx", "expected csv, json, yaml or text."),
    ],
)
def test_bad_input_is_named(past, flags, expected):
    assert expected in past("report", *flags.split(), status=2).stderr


def test_the_route_takes_the_same(past):
    answer = past.request(
        "GET", f"report?by=user&price=1&price=H100=2&since={FIRST:%F}T01:00+01:00"
    )
    assert column(json.loads(answer.body), "cost") == [16, 7.5]
    refusal = past.request("GET", "report?until=soon")
    assert refusal.status == 400 and json.loads(refusal.body)["field"] == "until"


def test_a_spreadsheet_takes_every_name_for_text(gs):
    users = ["=1+1", "+a", "-a", "@SUM(A1)", 'a,"b";c', "\t=a\r\n\033[2J", "zoë"]
    spend(gs, *(hour(FIRST, user=user, booked=9 - i) for i, user in enumerate(users)))
    rows = list(csv.DictReader(io.StringIO(gs("report", "-o", "csv").stdout), strict=True))
    escaped = ["'=1+1", "'+a", "'-a", "'@SUM(A1)", 'a,"b";c', r"\t=a\x0d\n\x1b[2J", "zoë"]
    assert [row["user"] for row in rows] == escaped
    assert [float(row["wasted_gpu_hours"]) for row in rows] == [9, 8, 7, 6, 5, 4, 3]
    assert list(rows[0]) == ["since", "until", *gs.json("report")["rows"][0]]
    assert "\033" not in gs("report").stdout


def test_simulated_hours_are_kept_apart(gs):
    assert "No job booked a GPU" in (text := gs("report").stdout) and "simulated" in text
    spend(gs, hour(FIRST, booked=1), hour(FIRST, simulated=True, booked=2))
    totals = gs.json("report")["totals"]
    assert [(t["simulated"], t["booked_gpu_hours"]) for t in totals] == [(False, 1), (True, 2)]
    real, simulated = gs("report").stdout.split("\n\n")
    assert "simulated" not in real and "2.00" not in real and "(simulated)" in simulated
    rows = csv.DictReader(io.StringIO(gs("report", "-o", "csv").stdout))
    assert [row["simulated"] for row in rows] == ["false", "true"]


def test_old_hours_become_days_and_older_days_go(gs):
    def stored():
        with database(gs) as connection:
            return [list(row) for row in connection.execute("SELECT * FROM spending")]

    old, recent = TODAY - 100 * DAY, hour(TODAY - 90 * DAY + HOUR, booked=1)
    figures = {"booked": 4, "used": 1, "busy": 2, "unmeasured": 0.5}
    spend(gs, *(hour(old + at * HOUR, **figures) for at in (0, 1, 23, 30)), recent)
    spend(gs, hour(old + HOUR, simulated=True, booked=1), hour(TODAY - 300 * DAY, booked=1))
    days = gs.json("report", "--by", "day", "--since", "150d")["rows"]
    for _ in range(2):
        gs("server", "set", "report-retention", "200d")
        assert stored() == [
            hour(old, **{key: 3 * value for key, value in figures.items()}),
            hour(old, simulated=True, booked=1),
            hour(old + DAY, **figures),
            recent,
        ]
    assert gs.json("report", "--by", "day", "--since", "150d")["rows"] == days
    assert gs.json("report", "--since", f"{old:%F} 13:00")["since"].startswith(f"{old:%F}T00:00")
    assert "report-retention" in gs("report", "--since", "250d").stderr


def test_a_job_counts_as_it_runs_and_after_it_is_deleted(gs):
    job = gs.cuda_job("half", "--gpu", "0.5")
    job.use()
    job.alloc(10 * GIB)
    gs("run", "--", "true")
    eventually(lambda: any(column(gs.json("report"), "used_gpu_hours")))
    gs("delete", "half")
    (row,) = gs.json("report", "--by", "name,model", "--price", "A100=1000")["rows"]
    assert (row["name"], row["model"], row["simulated"]) == ("half", "A100 40G", True)
    assert 0 < row["used_gpu_hours"] < 0.6 * row["booked_gpu_hours"]
    assert row["cost"] == pytest.approx(1000 * row["booked_gpu_hours"], abs=1e-3)
