"""Trains nothing. It prints its file, reports as the example does, and obeys its custom_fields."""

import json
import os
import signal
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "examples" / "lora"))
from progress import Reporter

job = json.loads(Path(os.environ["GPUSLICE_JOB_FILE"]).read_bytes())
told = job.get("custom_fields", {})
if "stubborn" in told:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(json.dumps({"file": job, "env": dict(os.environ)}))
reporter = Reporter()
reporter.report(total_steps=8, steps_per_epoch=2, message="Training")
for step in 1, 2:
    reporter.report({"train_loss": 1 / step, "own": 5}, step=step, epochs_completed=step // 2)
reporter.report({"val_loss": 0.75, "val_accuracy": float("nan")}, best_epoch=1)
reporter.close()
while "gate" in told and not os.path.exists(told["gate"]):
    time.sleep(0.02)
exec(told.get("then", ""))
