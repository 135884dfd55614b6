"""Usage: flow.py COMMANDS_AS_JSON. Starts a pipeline with a task for each, and prints its id."""

import asyncio
import json
import subprocess
import sys

import gpuslice

light = gpuslice.TaskEnvironment("light", resources=gpuslice.Resources(cpu="100m", memory="256Mi"))
heavy = gpuslice.TaskEnvironment(
    "heavy", resources=gpuslice.Resources(cpu=1, memory="256Mi", gpu=0.25)
)


@heavy.task(retries=9)
async def step(command: list[str]) -> bytes:
    subprocess.run(command, check=True)
    return command[2].encode() * 20_000  # large enough for a blob's file


@light.task(retries=9)
async def main(commands: list[list[str]]) -> int:
    results = await asyncio.gather(*map(step, commands))
    assert results == [command[2].encode() * 20_000 for command in commands]
    return len(results)


if __name__ == "__main__":
    print(gpuslice.run(main, json.loads(sys.argv[1])).id)
