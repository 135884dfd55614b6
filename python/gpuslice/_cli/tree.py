"""A run's tasks as lines that fit a screen."""

from __future__ import annotations

import collections
import datetime
from typing import Any

from .._client import FINAL_STATES, from_text
from .._wording import in_python_terms
from .text import escape

Row = dict[str, Any]

_MOST_SHOWN_OF_A_TASK = 10
_INTEREST = {"Failed": 0, "Running": 1, "Starting": 2}


def _milliseconds(stamp: str) -> float:
    return datetime.datetime.fromisoformat(stamp.replace("Z", "+00:00")).timestamp() * 1000


def elapsed(row: Row, now_ms: int) -> str:
    if not row["started_at"]:
        return ""
    end_ms = _milliseconds(row["finished_at"]) if row["finished_at"] else now_ms
    seconds = max(0, end_ms - _milliseconds(row["started_at"])) / 1000
    if seconds < 60:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02}m"


def remark(row: Row) -> str:
    """What there is to say beyond the state."""
    parts = [f"attempt {row['attempt']}"] if (row["attempt"] or 0) > 1 else []
    if row["reason"] == "Error":
        parts.append(f"exit status {row['exit_code']}" if row["exit_code"] else "Error")
    elif row["state"] in ("Pending", "Failed") and row["message"]:
        parts.append(in_python_terms(from_text(row["message"])))
    elif row["reason"] not in ("", None, row["state"]):
        parts.append(row["reason"])
    return escape("; ".join(parts))


def title(row: Row) -> str:
    return f"{escape(from_text(row['task']))} #{row['id']}"


def _counts(rows: list[Row]) -> str:
    counts = collections.Counter(row["state"].lower() for row in rows)
    return ", ".join(f"{count} {state}" for state, count in sorted(counts.items()))


class Tree:
    def __init__(self, root_id: int) -> None:
        self.rows: dict[int, Row] = {}
        self._root_id = root_id
        self._calls: dict[int, dict[str, list[int]]] = {}  # by parent, and by task

    def update(self, row: Row) -> Row | None:
        """Returns the row as it was."""
        before = self.rows.get(row["id"])
        if before is None and row["id"] != self._root_id:
            calls = self._calls.setdefault(row["parent"], {})
            calls.setdefault(from_text(row["task"]), []).append(row["id"])
        self.rows[row["id"]] = row
        return before

    @property
    def finished(self) -> bool:
        return all(row["state"] in FINAL_STATES for row in self.rows.values())

    def _cells(self, row: Row, depth: int, most: int, now_ms: int) -> list[tuple[str, ...]]:
        gpu = "" if row["gpu"] == "-" else escape(row["gpu"])
        cells: list[tuple[str, ...]] = [
            ("  " * depth + title(row), row["state"], gpu, elapsed(row, now_ms), remark(row))
        ]
        for task, ids in self._calls.get(row["id"], {}).items():
            rows = [self.rows[each] for each in ids]
            folded: list[Row] = []
            if len(rows) > max(most, 1):
                rows.sort(key=lambda each: _INTEREST.get(each["state"], len(_INTEREST)))
                count = sum(each["state"] in _INTEREST for each in rows[:most])
                rows, folded = sorted(rows[:count], key=lambda each: each["id"]), rows[count:]
            for child in rows:
                cells += self._cells(child, depth + 1, most, now_ms)
            if folded:
                more = " more" if rows else ""
                name = f"{'  ' * (depth + 1)}{escape(task)} x{len(folded)}{more}"
                cells.append((name, _counts(folded)))
        return cells

    def lines(self, height: int, now_ms: int) -> list[str]:
        """Many calls of one task are folded, as far as it takes. Failures are the last to go."""
        for most in _MOST_SHOWN_OF_A_TASK, 4, 1, 0:
            cells = self._cells(self.rows[self._root_id], 0, most, now_ms)
            if len(cells) <= height:
                break
        if len(cells) > height:
            total = f"{len(self.rows)} tasks in all", _counts(list(self.rows.values()))
            cells = [*cells[: height - 1], total]
        # A row's last cell is as long as it needs to be, and widens no column.
        widths = [max((len(x[i]) for x in cells if i < len(x) - 1), default=0) for i in range(5)]
        return ["  ".join(map(str.ljust, each, widths)).rstrip() for each in cells]
