"""Jobs as pods: what they get, what they print, and how they end. The GPUs are simulated."""

import json
import signal
import subprocess

from support import GIB, MIB, eventually
from support.cluster import BUSYBOX
from support.driven import SMALL
from support.terminal import terminal_fixture  # noqa: F401 (fixture)


def test_a_job_needs_no_image_of_ours_and_its_log_outlives_its_pod(drive):
    gs = drive(image=None)
    assert "needs an image" in gs("submit", "bare", "--", "true", status=2).stderr
    line = 'seq 50000; cat; printf "no newline"; exit 3'
    flags = [*SMALL, "--image", BUSYBOX, "-e", "X=$(PATH)$$"]
    gs("submit", "words", *flags, "--", "sh", "-c", 'echo "$0" "$X"', "$(GPUSLICE_WORKLOAD)")
    done = gs("run", "loud", *flags, "--", "sh", "-c", line, input="in\n", status=3)
    expected = "".join(f"{n}\n" for n in range(1, 50001)) + "in\nno newline"
    assert done.stdout == expected
    gs("wait", "words")
    gs.await_nothing_left()
    assert gs.logs("loud") == expected
    assert gs.logs("words") == "$(GPUSLICE_WORKLOAD) $(PATH)$$\n"
    assert "only be had whole" in gs("submit", "part", "--gpu", "0.5", *flags, status=2).stderr


def test_every_field_reaches_the_pod(drive, cluster, namespace, tmp_path):
    (shared := tmp_path / "shared" / "inner").mkdir(parents=True)
    (shared / "file").write_text("from the node")
    cluster.kubectl(
        "create", "secret", "generic", "keys", "--from-literal=KEY=hush", "-n", namespace
    )
    cluster.kubectl("create", "serviceaccount", "trainer", "-n", namespace)
    template = {
        "metadata": {"labels": {"team": "vision"}},
        "spec": {
            "serviceAccountName": "trainer",
            "imagePullSecrets": [{"name": "registry"}],
            "containers": [{"name": "main", "env": [{"name": "SITE", "value": "lab"}]}],
        },
    }
    gs = drive(host_paths=[f"{shared.parent}:ro"], pod_template=template)
    flags = ["--gpu", "A100:1", "--cpu", "0.1", "--cpu-limit", "1", "--memory", "64Mi"]
    flags += ["--memory-limit", "1Gi", "--disk", "1Gi", "--shm", "100Mi", "--working-dir", "/tmp"]
    flags += ["--secret", "keys", "--secret", "ONE=keys/KEY", "--secret", "keys:/keys"]
    flags += ["--label", "stage=test", "--toleration", "spot=yes:NoSchedule"]
    flags += ["--node-selector", "kubernetes.io/hostname in (node2)", "-v", f"{shared}:/data"]
    flags += ["--port", "31234:8000", "--service-type", "NodePort", "--config", "noted"]
    gs("apply", "-f", "-", input="kind: Config\nname: noted\npod_spec: {annotations: {note: a b}}")
    line = "echo $KEY $ONE $(cat /keys/KEY /data/file) $SITE $PWD $GPUSLICE_PORT $GPU_FRACTION;"
    line += "df -k /dev/shm | awk 'END {print $2}'; touch /data/x; sleep 1000"
    gs.submit("Full_Job", *flags, command=["sh", "-c", line])
    log = gs.await_log("Full_Job", "Read-only")
    assert "hush hush hushfrom the node lab /tmp 8000 1.0\n" in log and "102400\n" in log

    pod, shown = gs.pod("Full_Job"), gs.reach("Full_Job", "Running")
    same = {"ephemeral-storage": "1Gi", "nvidia.com/gpu": "1"}
    assert pod["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "100m", "memory": "64Mi"} | same,
        "limits": {"cpu": "1", "memory": "1Gi"} | same,
    }
    assert {"stage": "test", "team": "vision"}.items() <= pod["metadata"]["labels"].items()
    assert pod["metadata"]["annotations"]["note"] == "a b"
    assert (pod["spec"]["nodeName"], pod["spec"]["serviceAccountName"]) == ("node2", "trainer")
    assert pod["spec"]["imagePullSecrets"] == [{"name": "registry"}]
    assert {"key": "spot", "operator": "Equal", "value": "yes", "effect": "NoSchedule"} in pod[
        "spec"
    ]["tolerations"]
    assert "NVIDIA-A100-SXM4-40GB" in json.dumps(pod["spec"]["affinity"])
    assert shown["kubernetes"]["pods"][0]["gpu_uuids"][0] in cluster.gpu_uuids("node2")

    (service,) = gs.objects("services")
    assert [(port["nodePort"], port["targetPort"]) for port in service["spec"]["ports"]] == [
        (31234, 8000)
    ]
    assert service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
    assert shown["url"] == f"http://{pod['status']['hostIP']}:31234/"

    manifests = gs("export", "Full_Job").stdout
    taken = cluster.kubectl("apply", "--dry-run=client", "-o", "name", "-f", "-", input=manifests)
    assert taken.split() == [
        f"pod/{pod['metadata']['name']}",
        f"service/{service['metadata']['name']}",
    ]

    # The Service keeps its address from one attempt to the next, and goes with the workload.
    gs("suspend", "Full_Job")
    gs.reach("Full_Job", "Suspended")
    eventually(lambda: not gs.objects(role="job"))
    assert gs.objects("services")[0]["metadata"]["uid"] == service["metadata"]["uid"]
    gs("cancel", "Full_Job")
    eventually(lambda: not gs.objects("services"))


def test_what_a_pod_may_not_have_is_refused(drive):
    gs = drive(host_paths=["/data"])
    for flags, words in [
        (["-v", "/etc:/host"], "admin's consent"),
        (["-v", "/data/../etc:/host"], "admin's consent"),
        (["-v", "/database:/host"], "admin's consent"),
        (["-v", "claim:x:/gpuslice/kit"], "gpuslice's own"),
        (["-e", "NVIDIA_VISIBLE_DEVICES=all"], "not booked"),
        (["--secret", "NVIDIA_VISIBLE_DEVICES=keys/all"], "not booked"),
        (["--snapshot"], "--snapshot"),
        (["--resource", "rdma/hca=1"], "no node offers"),
        (["--gpu", "H100:1"], "can never run"),
        (["--nodes", "3"], "only 2 nodes"),
    ]:
        assert words in gs("submit", "no", *flags, "--", "true", status=2).stderr
    assert "kubectl label" in gs("node", "label", "node1", "a=b", status=2).stderr


def test_failures_have_plain_reasons(gs):
    gs.submit(
        "greedy", "--cpu", "10m", "--memory-limit", "48Mi", command=["python", "-c", "b'x' * 2**30"]
    )
    gs.shell("unnamed", "true", "--image", "localhost:1/absent:1")
    gs.shell("secretless", "true", "--secret", "absent")
    gs.shell("unmounted", "true", "--secret", "absent:/keys")
    gs.shell("unclaimed", "true", "-v", "claim:absent:/data")
    gs.submit("commandless", *SMALL, command=["no-such-program"])
    gs.shell("slow", "sleep 1000", "--timeout", "1s")
    gs.shell(
        "bulky", "head -c 20000000 /dev/zero >$GPUSLICE_SCRATCH/x; sleep 1000", "--disk", "5Mi"
    )
    gs.shell("twice", "echo $GPUSLICE_ATTEMPT; kill -KILL $$", "--retries", "1")
    gs("wait", "*", "--timeout", "100s", status=None)
    for name, reason, words in [
        ("greedy", "OOMKilled", "--memory-limit 96Mi"),
        ("unnamed", "ImagePullFailed", "localhost:1/absent:1"),
        ("secretless", "StartError", '"absent" not found'),
        ("unmounted", "StartError", '"absent" not found'),
        ("unclaimed", "Unschedulable", '"absent" not found'),
        ("commandless", "StartError", "no-such-program"),
        ("slow", "Timeout", "--timeout of 1s"),
        ("bulky", "DiskLimitExceeded", "--disk of 5Mi"),
        ("twice", "Signal", "SIGKILL. That was after 1 retry."),
    ]:
        shown = gs.show(name)
        assert (name, shown["state"], shown["reason"]) == (name, "Failed", reason), shown["message"]
        assert words in shown["message"]
    eventually(lambda: not gs.objects(role="job"))


def test_a_running_job_is_entered_resized_and_stopped(gs):
    child = "trap 'echo saved; exit' TERM; echo ready; while sleep 0.1; do :; done 2>/dev/null"
    gs(
        "submit",
        "job",
        *SMALL,
        "--memory-limit",
        "128Mi",
        "-e",
        f"CHILD={child}",
        "--command",
        'sh -c "$CHILD"; true',
    )
    gs.await_log("job", "ready")
    line = 'echo "$GPUSLICE_WORKLOAD $A"; echo trouble >&2; wc -c; exit 7'
    done = gs("exec", "job", "-e", "A=b c", "--", "sh", "-c", line, input="x" * (3 * MIB), status=7)
    assert (done.stdout, done.stderr) == (f"job b c\n{3 * MIB}\n", "trouble\n")
    assert len(gs("exec", "job", "--", "head", "-c", 8 * MIB, "/dev/zero").stdout) == 8 * MIB
    assert "no-such" in gs("exec", "job", "--", "no-such", status=127).stderr

    uid = gs.pod("job")["metadata"]["uid"]
    gs("update", "job", "--cpu", "20m", "--memory-limit", "1Gi")
    read_limit = "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes; true"
    eventually(lambda: gs("exec", "job", "--", "sh", "-c", read_limit).stdout == f"{GIB}\n")
    assert gs.pod("job")["metadata"]["uid"] == uid
    assert (
        "--restart" in gs("update", "job", "--cpu-limit", "20m", "--memory", "1Gi", status=2).stderr
    )
    assert eventually(lambda: gs.show("job")["usage"]["memory"]["bytes"]) < 64 * MIB

    gs("suspend", "job")
    gs.reach("job", "Suspended")
    assert gs.logs("job").endswith("saved\n")
    gs("resume", "job")
    gs.reach("job", "Running", attempt=2)
    gs("cancel", "job")
    gs.reach("job", "Cancelled")


def test_ctrl_c_reaches_the_job(gs):
    code = "import time\ntry: print('ready'); time.sleep(1000)\nexcept KeyboardInterrupt: exit(9)"
    run = gs.start("run", *SMALL, "--", "python", "-c", code, stdin=subprocess.DEVNULL)
    assert run.stdout.readline() == "ready\n"
    run.send_signal(signal.SIGINT)
    assert run.wait() == 9


def test_a_workspace_has_a_terminal_and_any_other_job_keeps_ours_as_it_is(gs, terminal):
    gs.submit("desk", *SMALL, "--interactive", command=["sh"])
    gs.reach("desk", "Running")
    first = terminal("attach", "desk")
    first.await_raw_mode()
    first.type(b"echo $((6 * 7)); stty size\n")
    first.expect(b"42\r\n30 100")

    inside = terminal("exec", "desk")
    inside.await_raw_mode()
    inside.type(b"tty; exit 4\n")
    inside.expect(b"/dev/pts/")
    assert inside.process.wait() == 4

    gs.kill_server()
    gs.start_server()
    second = terminal("attach", "desk")
    second.await_raw_mode()
    second.type(b"echo $((7 * 8)); exit\n")
    gs.reach("desk", "Succeeded")
    assert [gs.logs("desk").count(f"\n{answer}\n") for answer in (42, 56)] == [1, 1]

    plain = terminal("run", *SMALL, "--", "sh", "-c", "echo name?; read name; echo hello $name")
    plain.expect(b"name?\r\n")
    plain.type(b"you\n")
    plain.expect(b"hello you\r\n")
    assert plain.process.wait() == 0
