"""A run goes on whatever is killed."""

import hashlib
import os
import signal

import psutil

from support import MIB, eventually

PAIR = """
    import asyncio

    @env.task
    async def child(name):
        wait_for(name)
        return name

    @env.task
    async def main():
        return await asyncio.gather(child("a"), child("b")), await child("b")
"""
RESULT = "(['a', 'b'], 'b')\n"


def started(project):
    client = project.start(project.flow(PAIR))
    project.reach("", "Running", "Running", "Running")
    return client


def test_a_run_outlives_its_client_and_is_found_again(project):
    client = started(project)
    client.kill()
    for name in "ab":
        project.write(name, "")
    finder = "import gpuslice; print(gpuslice.get_run(1).result())"
    assert project.python("-c", finder).stdout == RESULT


def test_a_run_outlives_its_server(project):
    client, server = started(project), project.gs.server_pid()
    first = project.tasks("child")[0]["pid"]
    # With the parent stopped, the end of one child comes while it has no stream to be told on.
    parent = psutil.Process(project.tasks("main")[0]["pid"])
    parent.suspend()
    os.kill(server, signal.SIGKILL)
    project.write("a", "")
    eventually(lambda: not psutil.pid_exists(first))
    project.reach("child", "Succeeded", "Running")
    parent.resume()
    project.gs.kill_server()
    project.write("b", "")
    assert client.communicate() == (RESULT, "")
    assert [each["attempt"] for each in project.tasks()] == [1] * 4


def test_transfers_go_on_after_the_server_is_killed(project):
    (project.folder / "big").write_bytes(content := os.urandom(13 * MIB))
    text = """
        import hashlib
        from gpuslice import _client

        def kill_server():
            with open(os.environ["GPUSLICE_HOME"] + "/server.lock") as lock:
                os.kill(int(lock.read().split()[1].rstrip(",")), 9)

        @env.task
        def main(file):
            with file.open_sync() as source:
                head = source.read(1 << 20)
                kill_server()
                return hashlib.sha256(head + source.read()).hexdigest()
    """
    main = """
        exchange, offsets = _client.Client.exchange, []
        def watched(client, method, route, body=b""):
            if len(body) > 1 << 19:
                offsets.append(int(route.rpartition("=")[2]) >> 20)
                if len(offsets) == 3:
                    kill_server()
            return exchange(client, method, route, body)
        _client.Client.exchange = watched
        print(flyte.run(main, File("big")).result(), offsets)
    """
    digest = hashlib.sha256(content).hexdigest()
    assert project.run(text, main) == f"{digest} [0, 4, 8, 0, 4, 8, 12]"


def test_a_retried_parent_finds_its_children(project):
    text = """
        import asyncio

        @env.task
        async def child(names, gate="/"):
            wait_for(gate)
            return os.environ["GPUSLICE_TASK_ID"]

        @env.task
        def flaky():
            return open("second").name

        @env.task(retries=1)
        async def main():
            again = os.environ["GPUSLICE_ATTEMPT"] == "2"
            slow = asyncio.ensure_future(child(None, "second"))
            calls = [child(set("abcdef")), child(names=set("abcdef")), child(1)]
            ids = await asyncio.gather(*(calls[::-1] if again else calls))
            ids += flyte.map(child, [1, 1])
            if not again:
                raised(flaky)
                os.kill(os.getpid(), 9)
            open("second", "w").close()
            return len({*ids, await slow}), flaky()
    """
    assert project.run(text) == "(6, 'second')"
    assert project.states("child") == ["Succeeded"] * 6
    assert project.states("flaky") == ["Failed", "Succeeded"]


def test_one_failure_in_a_gather_leaves_the_others_to_the_next_attempt(project):
    text = """
        import asyncio

        @env.task
        async def slow(gate):
            wait_for(gate)

        @env.task
        async def flaky(attempt):
            assert attempt == "2"
            open("second", "w").close()

        @env.task(retries=1)
        async def main():
            return await asyncio.gather(slow("second"), flaky(os.environ["GPUSLICE_ATTEMPT"]))

        @env.task
        async def once():
            await asyncio.gather(slow("never"), flaky("1"))
    """
    assert (
        project.run(text, "flyte.run(once).wait(); print(flyte.run(main).result())")
        == "[None, None]"
    )
    project.reach("slow", "Cancelled", "Succeeded")


def test_cancelling_a_parent_cancels_its_descendants(project):
    client = started(project)
    project.gs("cancel", "e.main")
    assert "TaskCancelledError" in client.communicate()[1]
    assert project.states() == ["Cancelled"] * 3
