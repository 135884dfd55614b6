"""Makes a node's simulated machine, as src/abi/sim.h describes it, and lists what the node offers.

Usage: machine.py NODE_FOLDER single|mixed CARD..., with the simulated driver in LD_LIBRARY_PATH.
A card is "whole", or MIG profiles joined by commas. Beside the machine it writes devices.json for
the device plugin and the runtime, labels as GPU feature discovery has them, and offer, which counts
each resource."""

import json
import os
import shutil
import stat
import sys
import uuid
from collections import Counter
from pathlib import Path

import pynvml as nvml

PRODUCT, TOTAL_MIB, RESERVED_MIB = "NVIDIA A100-SXM4-40GB", 40960, 517
PROFILES = {
    "1g.5gb": (nvml.NVML_GPU_INSTANCE_PROFILE_1_SLICE, nvml.NVML_COMPUTE_INSTANCE_PROFILE_1_SLICE),
    "2g.10gb": (nvml.NVML_GPU_INSTANCE_PROFILE_2_SLICE, nvml.NVML_COMPUTE_INSTANCE_PROFILE_2_SLICE),
    "3g.20gb": (nvml.NVML_GPU_INSTANCE_PROFILE_3_SLICE, nvml.NVML_COMPUTE_INSTANCE_PROFILE_3_SLICE),
    "4g.20gb": (nvml.NVML_GPU_INSTANCE_PROFILE_4_SLICE, nvml.NVML_COMPUTE_INSTANCE_PROFILE_4_SLICE),
    "7g.40gb": (nvml.NVML_GPU_INSTANCE_PROFILE_7_SLICE, nvml.NVML_COMPUTE_INSTANCE_PROFILE_7_SLICE),
}
DEVICE_MAJOR, FIRST_INSTANCE_MINOR = 195, 16


def check(strategy, cards):
    kinds = {kind for card in cards for kind in card.split(",")}
    if strategy not in ("single", "mixed") or not 1 <= len(cards) <= 8:
        sys.exit("give the strategy, single or mixed, and 1 to 8 cards")
    if any(card != "whole" and set(card.split(",")) - set(PROFILES) for card in cards):
        sys.exit(f"a card is whole, or profiles joined by commas: {', '.join(PROFILES)}")
    if strategy == "single" and len(kinds) > 1:
        sys.exit("under the strategy single, all devices are of one kind")


def write_cards(folder, cards):
    """A card keeps its UUID when the node is divided anew."""
    (folder / "dev").mkdir(parents=True)
    with open(folder / "cards", "w") as file:
        for index, card in enumerate(cards):
            name = f"GPU-{uuid.uuid5(uuid.NAMESPACE_URL, f'{folder.parent.name}/{index}')}"
            fields = name, PRODUCT, TOTAL_MIB, RESERVED_MIB, 0, int(card != "whole")
            print(*fields, sep="\t", file=file)


def divide(card, profiles):
    """Returns the instances. The largest go first, as they have the fewest places."""
    for profile in sorted(profiles, reverse=True):
        gpu_profile, compute_profile = PROFILES[profile]
        gpu = nvml.nvmlDeviceGetGpuInstanceProfileInfo(card, gpu_profile)
        instance = nvml.nvmlDeviceCreateGpuInstance(card, gpu.id)
        compute = nvml.nvmlGpuInstanceGetComputeInstanceProfileInfo(instance, compute_profile, 0)
        nvml.nvmlGpuInstanceCreateComputeInstance(instance, compute.id)
    return [nvml.nvmlDeviceGetMigDeviceHandleByIndex(card, i) for i in range(len(profiles))]


def make_devices(folder, strategy, cards):
    """Each has the minors that a container needs for it. A divided card is not a resource."""
    devices = []

    def add(handle, file, minors, resource, **details):
        os.mknod(folder / "dev" / file, stat.S_IFCHR | 0o444, os.makedev(DEVICE_MAJOR, minors[-1]))
        name = nvml.nvmlDeviceGetUUID(handle)
        devices.append({"uuid": name, "minors": minors, "resource": resource, **details})

    for index, layout in enumerate(cards):
        card = nvml.nvmlDeviceGetHandleByIndex(index)
        add(card, f"nvidia{index}", [index], "gpu" if layout == "whole" else None, index=index)
        for instance in divide(card, [] if layout == "whole" else layout.split(",")):
            profile = nvml.nvmlDeviceGetName(instance).split()[-1]
            add(
                instance,
                nvml.nvmlDeviceGetUUID(instance),
                [index, FIRST_INSTANCE_MINOR + len(devices)],
                "gpu" if strategy == "single" else f"mig-{profile}",
                profile=profile,
                mib=nvml.nvmlDeviceGetMemoryInfo(instance).total >> 20,
            )
    return devices


def labels_of(strategy, n_cards, devices):
    labels = {
        "gpu.present": "true",
        "gpu.family": "ampere",
        "gpu.compute.major": 8,
        "gpu.compute.minor": 0,
        "mig.capable": "true",
        "mig.strategy": strategy,
        "cuda.driver-version.full": nvml.nvmlSystemGetDriverVersion(),
    }

    def describe(resource, product, count, mib):
        labels[f"{resource}.product"] = product.replace(" ", "-")
        labels[f"{resource}.count"] = count
        labels[f"{resource}.memory"] = mib
        labels[f"{resource}.replicas"] = 1
        labels[f"{resource}.sharing-strategy"] = "none"

    describe("gpu", PRODUCT, n_cards, TOTAL_MIB)
    kinds = Counter((d["resource"], d["profile"], d["mib"]) for d in devices if "profile" in d)
    for (resource, profile, mib), count in kinds.items():
        describe(resource, f"{PRODUCT} MIG {profile}", count, mib)
    return labels


def main(node, strategy, *cards):
    check(strategy, cards)
    # Cards that cannot be divided so leave the former machine as it is.
    folder = Path(node, "gpus.new")
    shutil.rmtree(folder, ignore_errors=True)
    write_cards(folder, cards)
    os.environ["GPUSLICE_SIM_DIR"] = str(folder)
    nvml.nvmlInit()
    try:
        devices = make_devices(folder, strategy, cards)
    except nvml.NVMLError as error:
        sys.exit(f"cannot divide the cards so: {error}")
    labels = labels_of(strategy, len(cards), devices)
    shutil.rmtree(Path(node, "gpus"), ignore_errors=True)
    folder.rename(Path(node, "gpus"))
    Path(node, "devices.json").write_text(json.dumps(devices))
    Path(node, "labels").write_text("".join(f"nvidia.com/{k}={v}\n" for k, v in labels.items()))
    counts = Counter(device["resource"] for device in devices if device["resource"])
    Path(node, "offer").write_text("".join(f"nvidia.com/{k} {n}\n" for k, n in counts.items()))


main(*sys.argv[1:])
