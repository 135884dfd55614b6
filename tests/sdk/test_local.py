"""What needs no server: definitions, their errors, and tasks as ordinary functions."""

import asyncio
import collections
import dataclasses
import datetime
import functools
import io
import itertools
import os
import pickle
import re
import subprocess
import sys

import numpy
import pytest

import gpuslice as flyte
from gpuslice import _archive, errors
from gpuslice._fingerprint import fingerprint
from gpuslice.io import Dir, File
from support import ROOT

env = flyte.TaskEnvironment("e", resources=flyte.Resources(cpu=2, memory="1Gi"))


@env.task
def divide(a, b=1):
    return a / b


@env.task(retries=2)
async def halve(a):
    return await divide.aio(a, 2)


@pytest.fixture(autouse=True)
def no_server(monkeypatch):
    monkeypatch.setenv("GPUSLICE_PROGRAM", "/no/such/gpuslice")


def test_outside_a_run_a_task_is_its_function():
    assert (divide(6, b=3), asyncio.run(halve(3)), divide.__name__) == (2, 1.5, "divide")
    run = flyte.with_runcontext(mode="local").run(halve, 8)
    assert (run.result(), run.outputs(), run.state) == (4, (4,), "Succeeded")
    with pytest.raises(ZeroDivisionError):
        flyte.with_runcontext(mode="local").run(divide, 1, 0).result()


def test_so_is_map():
    first, second = flyte.map(divide, [4, 4], [2, 0])
    assert first == 2 and isinstance(second, ZeroDivisionError)
    assert list(itertools.islice(flyte.map(halve, itertools.count()), 2)) == [0, 0.5]
    with pytest.raises(ZeroDivisionError):
        list(flyte.map(functools.partial(divide, b=0), [1], return_exceptions=False))

    async def in_a_loop():
        return list(flyte.map(halve, [2])), [x async for x in flyte.map.aio(divide, [3])]

    assert asyncio.run(in_a_loop()) == ([1], [3])


def test_so_are_files(tmp_path):
    (tmp_path / "in/deep").mkdir(parents=True)
    (tmp_path / "in/deep/b").write_text("two")

    async def use():
        async with File(tmp_path / "in/a").open("w") as file:
            await file.write("one")
        folder = await Dir.from_local(tmp_path / "in")
        await folder.download(tmp_path / "out")
        await (await folder.get_file("deep/b")).download(f"{tmp_path}/single/")
        return [x.name async for x in folder.walk()], [x.name for x in await folder.list_files()]

    assert asyncio.run(use()) == (["a", "b"], ["a"])
    assert (tmp_path / "out/a").read_text() + (tmp_path / "single/b").read_text() == "onetwo"
    with pytest.raises(FileNotFoundError, match="is no file"):
        File.from_local_sync(tmp_path)


def test_outside_a_job_nothing_limits_the_gpu(monkeypatch):
    for name in "GPU_FRACTION", "GPUSLICE_WORKLOAD", "GPUSLICE_GPU_LIMIT_BYTES":
        monkeypatch.delenv(name, raising=False)
    assert (flyte.fraction(), flyte.memory_limit(), flyte.on_reclaim(print)) == (1, None, print)


def test_overrides_and_clones_replace_resources_whole():
    assert divide.override(resources=flyte.Resources(gpu=1)).resources == flyte.Resources(gpu=1)
    clone = env.clone_with("other", image="box")
    assert (clone.image, clone.resources, env.image) == ("box", divide.resources, "auto")


def test_flytes_defaults_are_accepted():
    flyte.init_from_config(domain="development", log_level=None)
    plain = flyte.TaskEnvironment("x", secrets=None, pod_template=None, reusable=None, queue=None)
    timeout = flyte.Timeout(max_runtime=datetime.timedelta(minutes=1), deadline=0)
    assert plain.task(report=False, triggers=(), timeout=timeout)(abs)(-1) == 1


@pytest.mark.parametrize(
    ("code", "kind", "message"),
    [
        ("flyte.TPU('V5P')", errors.UnsupportedError, "flyte.TPU. Only NVIDIA"),
        ("flyte.io.DataFrame", errors.UnsupportedError, "Pass the data frame itself"),
        ("flyte.Backoff", errors.UnsupportedError, "starts at 1 s"),
        ("flyte.Image.from_debian_base()", errors.UnsupportedError, "pass its name"),
        ("flyte.TaskEnvironment('x', secrets='k')", errors.UnsupportedError, "'secrets'"),
        ("env.clone_with('x', reusable=1)", errors.UnsupportedError, "'reusable'"),
        ("env.task(pod_template='p')", errors.UnsupportedError, "'pod_template'"),
        ("divide.override(queue='q')", errors.UnsupportedError, "Choose a project"),
        ("flyte.Timeout(max_queued_time=5)", errors.UnsupportedError, "'max_queued_time'"),
        ("flyte.Cache(serialize=True)", errors.UnsupportedError, "'serialize'"),
        ("flyte.init(endpoint='dns:///x')", errors.UnsupportedError, "'endpoint'"),
        ("File('s3://bucket/key')", errors.UnsupportedError, "object stores"),
        ("flyte.Resourses", AttributeError, "no attribute 'Resourses'"),
        ("env.task(retrys=1)", TypeError, "Did you mean 'retries'?"),
        ("env.task(resources=flyte.Resources())", TypeError, "task.override(resources=...)"),
        ("flyte.Resources(cpu=(1, 2, 3))", ValueError, "a pair (request, limit)"),
        ("flyte.Resources(cpu=-1)", ValueError, "cpu=-1"),
        ("flyte.Resources(gpu=True)", TypeError, "gpu=True"),
        ("flyte.Resources(gpu=float('nan'))", ValueError, "gpu=nan"),
        ("flyte.TaskEnvironment('a b')", ValueError, "letters and digits"),
        ("flyte.TaskEnvironment('a', env_vars={'N': 1})", TypeError, "env_vars['N']=1"),
        ("flyte.TaskEnvironment('a', depends_on=env)", TypeError, "a list of TaskEnvironments"),
        ("env.task(timeout='1h')", TypeError, "seconds, a timedelta"),
        ("env.task(cache='override')", ValueError, "needs a version"),
        ("env.task(lambda: (yield))", TypeError, "yields"),
        ("flyte.map(abs, [1])", TypeError, "map takes a task"),
        ("flyte.run(halve(1))", TypeError, "run takes a task"),
        ("flyte.run(divide, c=1)", TypeError, "e.divide(): missing a required argument"),
        ("flyte.run(env.task(lambda: 1))", errors.TaskImportError, "is a lambda"),
        ("flyte.run(divide, 1)", errors.ServerError, "Cannot run /no/such/gpuslice"),
    ],
)
def test_what_is_wrong_is_said_at_once(code, kind, message):
    with pytest.raises(kind, match=re.escape(message)):
        eval(code)


@dataclasses.dataclass
class Point:
    x: object


def test_equal_values_have_one_fingerprint():
    text, loop, other_loop = "".join(["a", "b"] * 9), [], []
    loop.append(loop)
    other_loop.append(other_loop)
    shared = [0]
    for _ in range(100):
        shared = [shared, shared]
    for one, other in [
        ([text, text], [text, "ab" * 9]),
        ({0, 8, 16}, {16, 8, 0}),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
        (Point(numpy.arange(9)), Point(numpy.arange(9))),
        (loop, other_loop),
        (shared, pickle.loads(pickle.dumps(shared))),
    ]:
        assert fingerprint(one) == fingerprint(other)


def test_others_have_not():
    zeros = numpy.zeros(4)
    values = [
        *(None, 0, 0.0, False, "", b"", (), [], {}, set(), frozenset(), "0", [0], [[0]], [False]),
        *(["a", "b"], ["ab"], {"a": "b"}, {"b": "a"}, Point(0), Point(1), Point, re.compile("a")),
        *(zeros, zeros + 1, zeros.reshape(2, 2), zeros.astype(int), zeros[::2], abs, len),
        *(collections.OrderedDict(a=1, b=2), collections.OrderedDict(b=2, a=1)),
    ]
    assert len({fingerprint(value) for value in values}) == len(values)


def test_a_fingerprint_is_the_same_in_every_process():
    code = "from gpuslice._fingerprint import *; print(fingerprint([set('abcdefgh')]).hex())"
    for seed in "1", "2":
        variables = os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": str(ROOT / "python")}
        printed = subprocess.check_output([sys.executable, "-c", code], env=variables, text=True)
        assert printed.strip() == fingerprint([set("abcdefgh")]).hex()


@pytest.mark.parametrize("path", ["../x", "a/../../x", "{tmp}/x", "link/x"])
def test_an_archive_cannot_write_outside_its_folder(tmp_path, path):
    (tmp_path / "into").mkdir()
    (tmp_path / "into/link").symlink_to(tmp_path)
    content = _archive.pack([(path.format(tmp=tmp_path), 0o644, b"x")], "it")
    with pytest.raises(errors.SerializationError, match="lead out of"):
        _archive.unpack(io.BytesIO(b"".join(content.parts)), str(tmp_path / "into"))
    assert os.listdir(tmp_path) == ["into"]


def test_a_stored_file_cannot_be_named_like_a_path():
    with pytest.raises(ValueError, match="not one name"):
        File("gpuslice://00/0/1/644/../x")


def test_a_worker_imports_nothing_slow():
    code = "import sys, gpuslice._worker; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-Sc", code], cwd=ROOT / "python", text=True)
    slow = "argparse asyncio dataclasses http.client inspect subprocess tempfile zipfile"
    assert set(slow.split()).isdisjoint(loaded.split())
