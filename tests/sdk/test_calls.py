"""Tasks that call tasks: values, files, map, gather, cancelling and the cache."""

import itertools
import os
import stat

from support import MIB


def test_values_keep_their_types_both_ways(project):
    text = """
        import dataclasses, enum, numpy

        class Colour(enum.Enum):
            RED = 1

        @dataclasses.dataclass
        class Batch:
            rows: numpy.ndarray
            colour: Colour

        @env.task
        def double(batch):
            assert isinstance(batch, Batch) and batch.rows.flags.writeable
            return Batch(batch.rows * 2, batch.colour)

        @env.task
        def main(batch, step):
            return step(batch)
    """
    main = """
        rows = numpy.arange(3e6).reshape(1000, -1).T
        run = flyte.run(main, Batch(rows, Colour.RED), step=double.override(retries=1))
        batch = run.result()
        print(type(batch) is Batch, batch.colour is Colour.RED, (batch.rows == rows * 2).all())
    """
    assert project.run(text, main) == "True True True"
    assert project.tasks("double")[0]["retries"] == 1


def test_a_large_value_is_never_in_memory_twice(project):
    text = """
        import numpy
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
        BEFORE = peak()

        @env.task
        def echo(array, data):
            return array, data

        @env.task
        def main():
            array, data = numpy.ones(48 << 20, "u1"), b"x" * (48 << 20)
            run = flyte.run(echo, array, data)
            del array, data
            array, data = run.result()
            return int(array.sum()) + len(data), peak() - BEFORE
    """
    size, growth = eval(project.run(text))
    assert size == 96 * MIB and growth < 96 * MIB + 24 * MIB


def test_files_and_folders_travel_with_names_and_modes(project):
    project.write("data/deep/é\n.sh", "#!/bin/sh\n").chmod(0o750)
    (project.folder / "data/empty").mkdir()
    (project.folder / "data/big").write_bytes(content := os.urandom(5 * MIB))
    (project.folder / "data/link").symlink_to("deep/é\n.sh")
    text = """
        import shutil

        @env.task
        async def tail(file: File) -> File:
            made = File.new_remote("tail.bin")
            async with file.open() as source, made.open("wb") as target:
                await source.seek(-4, 2)
                await target.write(await source.read())
            return made

        @env.task
        async def main(folder: Dir):
            assert [x.name async for x in folder.walk()] == ["big", "é\\n.sh", "link"]
            assert open(await folder.get_file("link")).read() == "#!/bin/sh\\n"
            copy = await folder.download()
            await (await tail(await folder.get_file("big"))).download(copy)
            sent = await Dir.from_local(copy)
            shutil.rmtree(copy)
            return {"folder": sent}
    """
    main = """
        folder = flyte.run(main, Dir("data")).result()["folder"]
        print(folder.name, folder.exists_sync(), folder.download_sync("out"))
    """
    assert project.run(text, main) == "data True out"
    out = project.folder / "out"
    assert (out / "big").read_bytes() == content and (out / "tail.bin").read_bytes() == content[-4:]
    assert stat.S_IMODE((out / "deep/é\n.sh").stat().st_mode) == 0o750 and (out / "empty").is_dir()


def test_map_keeps_order_and_its_concurrency(project):
    text = """
        import functools

        @env.task
        def invert(x, top):
            if x == 1:
                wait_for("4")  # so the others must get past it
            open(str(x), "w").close()
            return top / x

        @env.task
        async def main():
            task = functools.partial(invert, top=4)
            with flyte.group("outer"):
                results = list(flyte.map(task, [1, 0, 2, 4], concurrency=2, group_name="g"))
            return results + [x async for x in flyte.map.aio(invert, [8], [2, 3])]
    """
    assert project.run(text) == "[4.0, ZeroDivisionError('division by zero'), 2.0, 1.0, 0.25]"
    _, *others = project.tasks("outer/g/e.invert")
    assert len(others) == 3
    assert all(a["finished_at"] <= b["created_at"] for a, b in itertools.pairwise(others))


def test_an_endless_map_is_bounded_and_cancelled_when_abandoned(project):
    text = """
        import itertools
        alone = env.clone_with("alone", resources=flyte.Resources(cpu=15))

        @alone.task
        def step(x):
            wait_for("/" if x == 0 else "never")

        def inputs():
            for x in itertools.count():
                if x == 255:
                    open("full", "w").close()
                yield x

        @alone.task
        def first(x):
            wait_for("full" if x == 0 else "never")

        @env.task
        def main():
            taken = inputs()
            for _ in flyte.map(first, taken):
                break
            step(0)  # which could not start if the others were still there
            return next(taken)
    """
    assert project.run(text) == "256"
    assert project.states("first") == ["Succeeded"] + ["Cancelled"] * 255


def test_gather_takes_no_thread_or_socket_for_each_call(project):
    text = """
        import asyncio, threading

        @env.task(cache="auto")
        async def same(x):
            return x

        @env.clone_with("alone", resources=flyte.Resources(cpu=15)).task
        def stuck():
            wait_for("never")

        @env.task
        async def main():
            await same(1)
            total = sum(await asyncio.gather(*(same(1) for _ in range(50))))
            calls = asyncio.gather(*(stuck.aio() for _ in range(200)))
            await asyncio.sleep(0)
            await same(1)  # whose turn comes after theirs
            used = threading.active_count(), len(os.listdir("/proc/self/fd"))
            calls.cancel()
            return total, *used
    """
    total, threads, files = eval(project.run(text))
    assert (total, threads) == (50, 2) and files < 16
    assert len(project.tasks("same")) == 52
    project.reach("stuck", *["Cancelled"] * 200)


def test_other_coroutines_run_while_a_gather_starts_and_is_cancelled(project):
    text = """
        import asyncio
        from gpuslice import _client

        @env.clone_with("alone", resources=flyte.Resources(cpu=15)).task
        async def stuck(x):
            wait_for("never")

        async def watch(changes, counts):
            while True:
                tree = _client.current().call("GET", "workloads/1/tree")["tasks"][1:]
                counts.append(sum(1 + (x["state"] == "Cancelled") for x in tree))
                if counts[-1] >= changes:
                    return
                await asyncio.sleep(0)

        @env.task
        async def main():
            counts = [0]
            calls = asyncio.gather(*map(stuck, range(100)), return_exceptions=True)
            await watch(20, counts)
            calls.cancel()
            await asyncio.wait([calls, asyncio.ensure_future(watch(2 * counts[-1], counts))])
            return max(after - before for before, after in zip(counts, counts[1:]))
    """
    assert int(project.run(text)) <= 2
    assert project.states("stuck") == ["Cancelled"] * 20  # the rest never reached the server


def test_giving_up_on_a_call_cancels_it(project, gate):
    text = f"""
        import asyncio

        @env.task
        async def stuck():
            wait_for("never")

        @env.task
        async def main():
            try:
                await asyncio.wait_for(stuck(), 0.05)
            except asyncio.TimeoutError:
                wait_for({str(gate)!r})
                return "gave up"
    """
    client = project.start(project.flow(text))
    project.reach("", "Running", "Cancelled")
    gate.touch()
    assert client.communicate()[0] == "gave up\n"


def test_options_reach_the_workloads(project):
    project.gs("project", "create", "vision")
    text = """
        from datetime import timedelta
        tuned = env.clone_with("tuned", env_vars={"A": "env", "B": "env"}, interruptible=True)

        @tuned.task(retries=flyte.RetryStrategy(2), timeout=timedelta(hours=1), short_name="größe")
        def child():
            return os.environ["A"], os.environ["B"], os.environ["C"], os.getcwd(), os.umask(0)

        @env.task
        def main():
            return child()
    """
    main = """
        import asyncio
        async def start():
            flyte.init(project="vision")
            context = flyte.with_runcontext(name="mine", env_vars={"B": "run"}, priority=7)
            run = await context.run.aio(main)
            await run.wait.aio()
            print([run.name, run.url.rpartition("/api")[2], run.state, *await run.outputs.aio()])
        os.umask(0o27)
        asyncio.run(start())
    """
    printed = eval(project.run(text, main, env={"C": "\udcff"}))
    assert printed[:3] == ["mine", "/v1/workloads/1", "Succeeded"]
    assert printed[3:] == ["env", "run", "\udcff", str(project.folder), 0o27]
    wanted = {"project": "vision", "priority": 7, "retries": 2, "timeout_ms": 3_600_000}
    assert (wanted | {"preemptible": True}).items() <= project.tasks("größe")[0].items()


def test_a_task_can_use_multiprocessing(project):
    text = """
        import multiprocessing

        @env.task
        def square(x):
            return x * x

        def work(x):
            return square(x)

        @env.task
        def main():
            results = [square(2)]
            for way in "fork", "spawn":
                with multiprocessing.get_context(way).Pool(1) as pool:
                    results += pool.map(work, [3])
            return results
    """
    assert project.run(text) == "[4, 9, 9]" and len(project.tasks()) == 2


def test_a_borrower_is_told_to_give_back(project):
    text = """
        from cuda.bindings import driver as cuda

        def take(gib):
            cuda.cuInit(0)
            cuda.cuCtxSetCurrent(cuda.cuDevicePrimaryCtxRetain(0)[1])
            status, address = cuda.cuMemAlloc(gib << 30)
            assert status == 0, status
            return address

        @env.clone_with("owner", resources=flyte.Resources(gpu=0.75)).task
        def owner():
            take(25)

        @env.clone_with("borrower", resources=flyte.Resources(gpu=(0.25, 0.75))).task
        def main():
            block, debts = take(25), []

            @flyte.on_reclaim
            def give_back(owed):
                debts.append(owed)
                cuda.cuCtxSetCurrent(cuda.cuDevicePrimaryCtxRetain(0)[1])
                cuda.cuMemFree(block)

            owner()
            return debts[0] >> 30
    """
    assert 10 <= int(project.run(text)) <= 16
    assert [each["attempt"] for each in project.tasks()] == [1, 1]
