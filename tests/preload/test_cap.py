"""The cap and the reports, within one process."""

import random

import pytest

from preload.harness import OUT_OF_MEMORY, VIEW_CARD, WHOLE, Grant, Usage, pack_grants
from support import GIB, MIB

BLOCK = 2 * MIB
CARD, RESERVED = 40960 * MIB, 517 * MIB


def test_the_slice_can_be_filled_to_the_last_byte(job):
    actor = job.worker()
    address = actor.take(room := actor.room())
    assert actor.refused(1)
    assert actor.free(address) == 0
    assert actor.refused(room + 1)
    actor.take(room)


def test_the_ledger_agrees_with_the_driver_through_random_calls(job):
    actor, outside = job.worker(), job.actor(LD_PRELOAD=None)
    dice, live, freed = random.Random(3), [], [0x1234]
    peak = refusals = 0

    for _ in range(1500):
        before, action = outside.nvml()["used"], dice.random()
        if action < 0.55:
            size = dice.randint(1, dice.choice([4096, MIB, MIB, 3 * MIB, GIB]))
            result, address = actor.alloc(size)
            if result == 0:
                live.append(address)
            else:
                assert result == OUT_OF_MEMORY
                assert before + size + -size % BLOCK > 4 * GIB
                refusals += 1
        elif action < 0.9 and live:
            freed.append(live.pop(dice.randrange(len(live))))
            assert actor.free(freed[-1]) == 0
        elif (address := dice.choice(freed)) not in live:
            assert actor.free(address) != 0
        used = outside.nvml()["used"]
        peak = max(peak, used)
        assert actor.room() == 4 * GIB - used

    assert refusals > 10
    assert job.usage()[:2] == (peak, refusals)


@pytest.mark.parametrize(
    ("sizes", "blocks"),
    [([1], 1), ([512] * 1000, 1), ([MIB] * 3, 2), ([MIB + 1] * 3, 3), ([BLOCK + 1], 2)],
    ids=["byte", "packed", "largest-packed", "smallest-whole", "rounded"],
)
def test_memory_is_charged_in_the_drivers_blocks(job, sizes, blocks):
    actor = job.worker()
    room = actor.room()
    addresses = [actor.take(size) for size in sizes]
    assert room - actor.room() == blocks * BLOCK
    assert {actor.free(address) for address in addresses} == {0}
    assert actor.room() == room


@pytest.mark.parametrize("size", [2**63, 2**64 - BLOCK, 2**64 - 1])
def test_a_size_that_would_wrap_is_refused(job, size):
    actor = job.worker()
    room = actor.room()
    assert actor.refused(size)
    assert actor.room() == room


def test_the_drivers_own_errors_come_through_and_cost_nothing(job):
    def mistakes(actor):
        results = [actor.alloc(MIB)[0], actor.call("cuInit", 0), actor.alloc(MIB)[0]]
        results += [actor.retain(7), actor.retain(), actor.alloc(0)[0]]
        results += [actor.call("cuMemAlloc_v2", None, GIB), actor.call("cuCtxDestroy_v2", None)]
        return [*results, actor.call("cuCtxCreate_v2", None, 0, 0), actor.free(0)]

    actor = job.actor()
    assert mistakes(actor) == mistakes(job.actor(LD_PRELOAD=None))
    assert job.usage() == Usage(4 * GIB - actor.room(), 0, 0, 0)


def test_an_allocation_that_the_card_refuses_is_refunded(job):
    actor, hog = job.worker(), job.worker(LD_PRELOAD=None)
    room = actor.room()
    hog.take(hog.room() - GIB)
    assert actor.refused(2 * GIB)
    assert actor.room() == room
    assert job.usage() == Usage(4 * GIB - room, 0, 0, 0)


@pytest.mark.parametrize("size", [1, 8 * MIB])
def test_a_free_that_fails_refunds_nothing(tiny_job, size):
    actor = tiny_job.actor()
    actor.fetch("cuCtxCreate_v2", 0, 0)
    empty, address, taken = actor.room(), actor.take(size), actor.room()
    actor.make_frees_return(700)
    assert (actor.free(address), actor.room()) == (700, taken)
    actor.make_frees_return(0)
    assert (actor.free(address), actor.room()) == (0, empty)


def test_the_32_bit_calls_are_capped_too(tiny_job):
    actor = tiny_job.actor()
    actor.fetch("cuCtxCreate_v2", 0, 0)
    room = actor.room()
    assert actor.fetch("cuMemAlloc", room + 1)[0] == OUT_OF_MEMORY
    result, address = actor.fetch("cuMemAlloc", room)
    assert (result, actor.info("cuMemGetInfo")) == (0, {"total": GIB, "free": 0})
    assert actor.fetch("cuMemAlloc", 1)[0] == OUT_OF_MEMORY
    assert (actor.call("cuMemFree", address), actor.room()) == (0, room)


def test_the_supervisor_can_read_the_peak_and_the_last_refusal(job):
    actor = job.worker()
    context = 4 * GIB - actor.room()
    actor.free(actor.take(3 * GIB))
    actor.take(GIB)
    assert actor.refused(5 * GIB)
    assert actor.refused(3 * GIB + 1)
    assert job.usage() == Usage(context + 3 * GIB, 2, 3 * GIB + BLOCK, context + GIB)


def test_an_allocation_within_the_request_makes_no_system_call(tiny_job, native):
    assert tiny_job.actor().fetch("cuCtxCreate_v2", 0, 0)[0] == 0
    tiny_job.run(native.program("no_syscalls", native.driver()))


# Reports


def test_cuda_and_nvml_report_the_limit_and_the_cap_is_the_request(new_job, machine):
    actor = new_job(Grant(machine.uuids[0], 2 * GIB, 3 * GIB)).worker()
    actor.take(GIB)
    used = new_job().actor(LD_PRELOAD=None).nvml()["used"]
    new_job(Grant(machine.uuids[0], 20 * GIB)).worker().take(10 * GIB)

    view = {"total": 3 * GIB, "free": 3 * GIB - used}
    assert actor.info() == view
    assert actor.fetch("cuDeviceTotalMem_v2", 0) == [0, 3 * GIB]
    assert actor.fetch("cuDeviceTotalMem", 0) == [0, 3 * GIB]
    assert actor.nvml(0, 1) == view | {"used": used}
    assert actor.nvml(0, 2) == view | {"used": used, "reserved": 0}
    assert actor.refused(2 * GIB - used + 1)
    actor.take(2 * GIB - used)


def test_the_total_is_never_more_than_the_card(new_job, machine):
    actor = new_job(Grant(machine.uuids[0], 100 * GIB)).worker()
    assert actor.info()["total"] == actor.nvml()["total"] == CARD - RESERVED


def test_the_card_view_shows_the_physical_total_and_still_caps(new_job, machine):
    actor = new_job(Grant(machine.uuids[0], 4 * GIB, flags=VIEW_CARD)).worker()
    free = 4 * GIB - new_job().actor(LD_PRELOAD=None).nvml()["used"]
    assert actor.info() == {"total": CARD - RESERVED, "free": free}
    assert actor.fetch("cuDeviceTotalMem_v2", 0) == [0, CARD - RESERVED]
    assert actor.nvml(0, 1) == {"total": CARD, "free": free, "used": CARD - free}
    assert actor.nvml() == {
        "total": CARD,
        "reserved": RESERVED,
        "free": free,
        "used": CARD - RESERVED - free,
    }
    assert actor.refused(free + 1)


def test_a_whole_gpu_is_counted_but_not_capped(new_job, machine):
    job = new_job(Grant(machine.uuids[0], GIB, flags=WHOLE))
    actor, outside = job.worker(), job.actor(LD_PRELOAD=None)
    actor.take(30 * GIB)
    assert actor.refused(2**50)
    assert actor.nvml() == outside.nvml()
    assert actor.info() == {"total": CARD - RESERVED, "free": outside.nvml()["free"]}
    assert job.usage() == Usage(outside.nvml()["used"], 1, 2**50, outside.nvml()["used"])


def test_a_new_grant_applies_at_once(job, machine):
    actor = job.worker()
    address = actor.take(2 * GIB)
    for size, fits in [(GIB, False), (8 * GIB, True)]:
        with job.ledger.open("r+b") as file:
            file.write(pack_grants([Grant(machine.uuids[0], size)]))
        assert (actor.info()["total"], actor.room() > 0) == (size, fits)
        assert actor.refused(4 * GIB) != fits
    assert actor.free(address) == 0


# Devices


def test_gpus_are_told_apart_by_uuid_not_by_ordinal(new_job, machine):
    job = new_job(Grant(machine.uuids[1], 8 * GIB), Grant(machine.uuids[0], 2 * GIB))
    small, large = job.worker(CUDA_VISIBLE_DEVICES="0"), job.worker(CUDA_VISIBLE_DEVICES="1,0")
    assert (small.info()["total"], large.info()["total"]) == (2 * GIB, 8 * GIB)
    address = large.take(large.room())
    small.take(small.room())
    assert large.retain(1) == OUT_OF_MEMORY
    assert large.free(address) == 0
    assert (job.usage(0)[:2], job.usage(1)[:2]) == ((8 * GIB, 0), (2 * GIB, 1))


def test_a_gpu_that_was_not_granted_gives_no_memory(job, machine):
    actor = job.actor()
    assert [actor.retain(1), actor.fetch("cuCtxCreate_v2", 0, 1)[0]] == [OUT_OF_MEMORY] * 2
    assert actor.nvml(1) == {
        "total": CARD,
        "reserved": RESERVED,
        "free": CARD - RESERVED,
        "used": 0,
    }
    assert actor.retain(0) == 0
    (line,) = actor.finish().splitlines()
    assert f"device 1 ({machine.uuids[1][4:]}) was not given to this job" in line


# Contexts


def test_a_context_that_does_not_fit_is_refused(new_job, machine):
    job = new_job(Grant(machine.uuids[0], 10 * MIB))
    assert job.actor().retain() == OUT_OF_MEMORY
    assert job.actor(LD_PRELOAD=None).nvml()["used"] == 0
    assert job.usage()[:2] == (0, 1)


@pytest.mark.parametrize(
    ("create", "destroy"),
    [
        (("cuCtxCreate", 0, 0), "cuCtxDestroy"),
        (("cuCtxCreate_v2", 0, 0), "cuCtxDestroy_v2"),
        (("cuCtxCreate_v3", None, 0, 0, 0), "cuCtxDestroy_v2"),
        (("cuCtxCreate_v4", None, 0, 0), "cuCtxDestroy_v2"),
    ],
    ids=["v1", "v2", "v3", "v4"],
)
def test_destroying_a_context_refunds_what_it_held_and_no_more(job, create, destroy):
    actor, outside = job.worker(), job.actor(LD_PRELOAD=None)
    kept = [actor.take(size) for size in [100, 4 * MIB] * 50]
    room = actor.room()

    result, context = actor.fetch(*create)
    assert result == 0
    for size in [100, 4 * MIB] * 50:
        actor.take(size)
    assert actor.room() == 4 * GIB - outside.nvml()["used"] < room - 200 * MIB
    assert actor.call(destroy, context) == 0
    assert actor.room() == room
    assert {actor.free(address) for address in kept} == {0}
    assert actor.room() == room + 200 * MIB + BLOCK


@pytest.mark.parametrize("suffix", ["", "_v2"])
def test_the_primary_context_is_charged_once_while_it_lives(job, suffix):
    actor, outside = job.worker(), job.actor(LD_PRELOAD=None)
    context = outside.nvml()["used"]

    def used():
        assert actor.nvml()["used"] == outside.nvml()["used"]
        return actor.nvml()["used"]

    assert (actor.retain(), used()) == (0, context)
    actor.take(GIB)
    assert (actor.call(f"cuDevicePrimaryCtxRelease{suffix}", 0), used()) == (0, context + GIB)
    assert (actor.call(f"cuDevicePrimaryCtxReset{suffix}", 0), used()) == (0, 0)
    assert (actor.retain(), used()) == (0, context)
    actor.take(GIB)
    assert (actor.call(f"cuDevicePrimaryCtxRelease{suffix}", 0), used()) == (0, context + GIB)
    assert (actor.call(f"cuDevicePrimaryCtxRelease{suffix}", 0), used()) == (0, 0)


def test_only_the_last_detach_refunds(tiny_job):
    actor = tiny_job.actor()
    _, context = actor.fetch("cuCtxCreate_v2", 0, 0)
    assert actor.fetch("cuCtxAttach", 0) == [0, context]
    empty = actor.room()
    actor.take(100 * MIB)
    assert (actor.call("cuCtxDetach", context), actor.room()) == (0, empty - 100 * MIB)
    assert actor.call("cuCtxDetach", context) == 0

    other = tiny_job.actor()
    other.fetch("cuCtxCreate_v2", 0, 0)
    assert other.room() == empty
