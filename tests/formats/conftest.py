from e2e.conftest import gate, gs, machine  # noqa: F401 (fixtures)
