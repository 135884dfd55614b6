"""`gpuslice run FILE.py`, which the program hands over to `python -m gpuslice run`."""
