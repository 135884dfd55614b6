"""How the ways in which a task can fail reach its caller."""


def test_an_exception_keeps_its_type_and_traceback(project):
    text = """
        import dataclasses, threading

        class Awkward(ValueError):
            def __init__(self, step, loss):
                super().__init__(f"loss {loss} at step {step}")
                self.step, self.lock = step, threading.Lock()

        class Doubling(Exception):
            def __init__(self, what):
                super().__init__(f"no {what}")

        @dataclasses.dataclass(frozen=True)
        class Frozen(Exception):
            code: int

        @env.task
        def child(which):
            class Local(KeyError):
                pass
            if which == "os":
                open("/no/such")
            raise [Awkward(3, 0.5), Doubling("luck"), Frozen(7), Local("k")][which]

        @env.task
        def main(which):
            child(which)
    """
    main = """
        runs = [flyte.run(main, 0), *(flyte.run(child, which) for which in (1, 2, 3, "os"))]
        awkward, doubling, frozen, local, missing = (raised(run.result) for run in runs)
        assert (type(awkward), str(awkward), awkward.step) == (Awkward, "loss 0.5 at step 3", 3)
        assert (type(doubling), str(doubling)) == (Doubling, "no luck")
        assert (type(frozen), frozen.code) == (Frozen, 7)
        assert isinstance(local, KeyError) and repr(local) == "Local('k')"
        assert (type(missing), missing.filename) == (FileNotFoundError, "/no/such")
        print(awkward.__cause__)
    """
    traceback = project.run(text, main)
    assert f'File "{project.folder}/flow.py"' in traceback and "gpuslice/_" not in traceback
    assert traceback.index("in child\n    raise [Awkward") < traceback.index("in main\n")
    assert "Awkward: loss 0.5 at step 3" in project.gs.logs("e.main")


def test_ends_without_an_exception(project):
    text = """
        import threading

        @env.task
        def end(how):
            print("last words")
            return eval(how)
    """
    main = """
        exits = "sys.exit(3)", "os._exit(0)", "os.kill(os.getpid(), 9)"
        runs = [flyte.run(end, how) for how in exits]
        runs.append(flyte.run(end.override(timeout=0.01), "wait_for('never')"))
        runs.append(flyte.run(end.override(retries=5), "threading.Lock()"))
        runs.append(flyte.run(end, "wait_for('never')"))
        runs[-1].abort()
        failures = [raised(run.result) for run in runs]
        print([(type(x).__name__, x.reason) for x in failures])
        print(failures[0].exit_code, failures[1], failures[0].__cause__, failures[4], sep="\\n")
        print(raised(lambda: flyte.run(end, lambda: 1)))
    """
    kinds, details = project.run(text, main).split("\n", 1)
    assert eval(kinds) == [
        ("TaskFailedError", "Error"),
        ("TaskFailedError", ""),
        ("TaskFailedError", "Signal"),
        ("TaskTimeoutError", "Timeout"),
        ("SerializationError", None),
        ("TaskCancelledError", "Cancelled"),
    ]
    assert details.startswith("3\n") and "before its function had returned" in details
    assert "last words" in details and "Cannot send the result of flow:end" in details
    assert "Cannot send the arguments of e.end" in details
    assert project.tasks()[4]["attempt"] == 1


def test_a_non_recoverable_error_uses_no_retry(project):
    text = """
        @env.task(retries=3)
        def main():
            raise errors.NonRecoverableError("bad data")
    """
    main = "print(repr(raised(flyte.run(main).result)))"
    assert project.run(text, main) == "NonRecoverableError('bad data')"
    assert project.tasks()[0]["attempt"] == 1


CUDA = """
    import ctypes

    def take_gpu_memory(gib):
        cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        cuda.cuInit(0)
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        cuda.cuCtxSetCurrent(context)
        if cuda.cuMemAlloc_v2(ctypes.byref(ctypes.c_uint64()), ctypes.c_size_t(gib << 30)):
            raise RuntimeError("CUDA out of memory")
"""


def test_a_parent_can_answer_running_out_of_memory_with_more(project):
    text = """
    @env.task
    def on_gpu():
        take_gpu_memory(12)
        return flyte.fraction()

    @env.task
    def on_host():
        held = b"x" * (200 << 20)
        wait_for("never")

    @env.task
    def main():
        host = raised(on_host.override(resources=flyte.Resources(memory="64Mi")))
        try:
            on_gpu.override(resources=flyte.Resources(gpu=0.25))()
        except errors.OOMError as error:
            more = on_gpu.override(resources=flyte.Resources(gpu=0.5))()
            return type(host), host.reason, error.reason, error.__cause__, more
    """
    assert project.run(CUDA + text) == (
        "(<class 'gpuslice.errors.OOMError'>, 'OOMKilled', 'GPUOutOfMemory', "
        "RuntimeError('CUDA out of memory'), 0.5)"
    )


def test_a_deadlock_is_raised(project):
    text = """
    whole = env.clone_with("whole", resources=flyte.Resources(gpu=1))

    @whole.task
    def child():
        pass

    @whole.task
    def main():
        take_gpu_memory(1)
        child()
    """
    printed = project.run(
        CUDA + text, "e = raised(flyte.run(main).result); print(e.reason, repr(e))"
    )
    assert printed.startswith("Deadlock DeadlockError(") and "can never start" in printed


def test_a_forgotten_await_is_named(project):
    text = """
        @env.task
        async def child(value=None):
            pass

        @env.task
        async def main():
            await child(child())
    """
    said = project.run(text, "print(raised(flyte.run(main).result))")
    assert "arguments of e.child" in said and "never awaited" in said


def test_a_full_disk_is_named_whether_or_not_the_task_raises(project):
    text = """
        import signal

        @env.clone_with("small", resources=flyte.Resources(disk="10Mi")).task
        def fill():
            told = []
            signal.signal(signal.SIGTERM, lambda *_: told.append(True))
            with open(os.environ["GPUSLICE_SCRATCH"] + "/big", "wb") as file:
                file.write(bytes(11 << 20))
            while not told:
                time.sleep(0.01)
            raise OSError("no room")
    """
    main = "error = raised(flyte.run(fill).result); print(error.reason, repr(error))"
    printed = project.run(text, main)
    assert printed.startswith("DiskLimitExceeded TaskFailedError(") and 'disk="20Mi"' in printed
