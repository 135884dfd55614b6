"""The image of the Containerfile, really built. That takes minutes, and downloads packages."""

import shutil
import subprocess
import tempfile
from pathlib import Path

from support import ROOT, need
from support.cluster import run

BOOTSTRAPPED = "localhost/gpuslice-test/debian:12"
TRUSTED = Path("/usr/local/share/ca-certificates")


def import_base(folder):
    """It trusts what this machine trusts, or npm could not get through a proxy that has TLS."""
    if TRUSTED.is_dir():
        shutil.copytree(TRUSTED, folder / TRUSTED.relative_to("/"), dirs_exist_ok=True)
    trust = "ENV NODE_EXTRA_CA_CERTS=/etc/ssl/certs/ca-certificates.crt"
    packing = ["tar", "-cC", folder, "--exclude=*.deb", "--exclude=./dev/*", "."]
    with subprocess.Popen(packing, stdout=subprocess.PIPE) as tar:
        run("podman", "import", "--change", trust, "-", BOOTSTRAPPED, stdin=tar.stdout)


def bootstrapped_base():
    """For machines that reach no registry. podman keeps it, and the layers that are built on it."""
    if not run("podman", "images", "--quiet", "--filter", f"reference={BOOTSTRAPPED}"):
        need(shutil.which("debootstrap"), "debootstrap")
        with tempfile.TemporaryDirectory() as folder:
            Path(folder).chmod(0o755)
            run("debootstrap", "--variant=minbase", "bookworm", folder)
            import_base(Path(folder))
    return BOOTSTRAPPED


def build_image(base, archive):
    """Returns its name, which changes with its content."""
    base = bootstrapped_base() if base == "debootstrap" else base
    flags = ["--network=host", "--build-arg", f"BASE={base}", "--iidfile", f"{archive}.id"]
    run("podman", "build", *flags, ROOT)
    identity = Path(f"{archive}.id").read_text().removeprefix("sha256:")
    name = f"localhost/gpuslice-test/gpuslice:{identity[:12]}"
    run("podman", "tag", identity, name)
    run("podman", "save", "--output", archive, name)
    return name
