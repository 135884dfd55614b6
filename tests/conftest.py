import os

import pytest


def pytest_collection_modifyitems(items):
    if not os.environ.get("GPUSLICE_SLOW"):
        for item in items:
            if item.get_closest_marker("slow"):
                item.add_marker(pytest.mark.skip(reason="opt-in: GPUSLICE_SLOW"))
