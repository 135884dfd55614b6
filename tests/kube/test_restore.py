"""A cluster's server is restored from a backup while its pods run."""

import pytest

from e2e.test_backup import restore


@pytest.mark.slow
def test_a_restored_server_takes_over_its_pods(drive, tmp_path):
    first = drive()
    first.shell(
        "job", "echo before; until [ -e /tmp/gate ]; do sleep 0.1; done; echo after; exit 6"
    )
    first.await_log("job", "before")
    pod = first.pod("job")["metadata"]["uid"]
    first("server", "backup", tmp_path / "backup.tar")
    first.stop_server()

    second = drive(start=False)
    restore(tmp_path / "backup.tar", second.home)
    second.start_server()

    assert second.reach("job", "Running", attempt=1) and second.pod("job")["metadata"]["uid"] == pod
    second("exec", "job", "--", "touch", "/tmp/gate", status=None)
    second("wait", "job", status=6)
    assert second.logs("job") == "before\nafter\n"
    second.await_nothing_left()
