"""A plugin for `scripts/test --sanitize`: fails each test during which a sanitizer reported.

Most of the program's processes have a stderr that no test reads, so reports go to files.
"""

import os
import shutil
import tempfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session", autouse=True)
def sanitizer_reports():
    folder = Path(tempfile.mkdtemp(prefix="gpuslice-reports-"))
    folder.chmod(0o1777)  # some tests run the program as other users
    # gcc's UBSan ignores log_path beside ASan, so it aborts, and ASan reports that.
    os.environ["ASAN_OPTIONS"] = f"log_path={folder}/report:handle_abort=1"
    os.environ["UBSAN_OPTIONS"] = f"log_path={folder}/report:abort_on_error=1"
    yield folder
    reports = take_reports(folder)
    shutil.rmtree(folder)
    assert not reports, reports


@pytest.fixture(autouse=True)
def nothing_reported(sanitizer_reports):
    yield
    if reports := take_reports(sanitizer_reports):
        pytest.fail(reports, pytrace=False)


def take_reports(folder):
    texts = []
    for file in folder.iterdir():
        texts.append(file.read_text(errors="replace"))
        file.unlink()
    # A process that a test kills during its last check for leaks leaves only a warning.
    return "\n".join(text for text in texts if "ERROR: " in text or "runtime error" in text)
