"""Jobs on several nodes."""

from support import eventually

MEET = """
import os, socket, time
env = os.environ
place = env["MASTER_ADDR"], int(env["MASTER_PORT"])
print(env["PET_NODE_RANK"], env["PET_NNODES"], env["PET_NPROC_PER_NODE"], env["GPU_FRACTION"])
assert (env["PET_MASTER_ADDR"], int(env["PET_MASTER_PORT"])) == place
if env["NODE_RANK"] == "0":
    print("heard", socket.create_server(place).accept()[0].recv(99).decode())
    raise SystemExit
while True:
    try:
        socket.create_connection(place).send(b"rank 1")
        break
    except OSError:
        time.sleep(0.05)
"""


def test_ranks_find_each_other(gs):
    flags = ["--nodes", "2", "--gpu", "2", "--cpu", "10m", "--memory", "64Mi"]
    lines = gs("run", "meet", *flags, "--", "python", "-c", MEET).stdout.splitlines()
    assert sorted(lines) == ["[rank 0] 0 2 2 1.0", "[rank 0] heard rank 1", "[rank 1] 1 2 2 1.0"]
    assert {gpu["node"] for gpu in gs.show("meet")["gpus"]} == {"node1", "node2"}
    assert ":0,1 +1" in gs("list", "--all").stdout
    assert "node2: all of GPU 1" in gs("describe", "meet").stdout


def test_one_that_fails_ends_and_retries_them_all(gs):
    line = 'echo "run $GPUSLICE_ATTEMPT"; [ $NODE_RANK = 0 ] && exec sleep 1000; exit 5'
    gs.shell("gang", line, "--nodes", "2", "--retries", "1")
    shown = gs.reach("gang", "Failed")
    assert (shown["attempt"], shown["exit_code"]) == (2, 5)
    log = gs.logs("gang")
    assert (
        "[rank 0] run 2" in log and "[rank 1] run 2" in log and "rank 1 exited with status 5" in log
    )
    eventually(lambda: not gs.objects(role="job"))
