"""Each way of installing gpuslice, outside the checkout, running a job on a simulated GPU."""

import contextlib
import re
import shutil
import subprocess
import sys

import pytest

from support import BUILD, need
from support.debian import commit_working_tree, slow
from support.images import output_of
from support.server import Gpuslice

pytestmark = [pytest.mark.xdist_group("packages"), pytest.mark.timeout(600)]

PIPELINE = """
import gpuslice
env = gpuslice.TaskEnvironment("e", resources=gpuslice.Resources(gpu=0.25))
@env.task
def main():
    return f"{gpuslice.fraction()} from {gpuslice.__file__}"
if __name__ == "__main__":
    print(gpuslice.run(main).result())
"""


def server_of(program, folder):
    return contextlib.closing(Gpuslice(folder / "home", "A100:1", program))


def check_installation(prefix, folder, program=None):
    """The main job sees its quarter and cannot pass it, using nothing but what is installed."""
    train = prefix / "share/doc/gpuslice/examples/train.py"
    job = "run", "--gpu", "0.25", "--"
    with server_of(program or prefix / "bin/gpuslice", folder) as gs:
        assert re.fullmatch(r"gpuslice \d+\.\d+\.\d+\n", gs("--version").stdout)
        assert "with 10110 MiB" in gs(*job, sys.executable, train, cwd=folder).stdout
        refused = gs(*job, sys.executable, train, "--mib", "10200", cwd=folder, status=1)
        assert "CUDA_ERROR_OUT_OF_MEMORY" in refused.stdout + refused.stderr
        assert f"{prefix}/lib/gpuslice/libgpuslice.so" in gs(*job, "cat", "/proc/self/maps").stdout
        for shell, script in ("bash", "gpuslice"), ("zsh", "_gpuslice"), ("fish", "gpuslice.fish"):
            (installed,) = prefix.glob(f"share/{shell}*/*/{script}")
            assert installed.read_text() == gs("completion", shell).stdout
    assert any(prefix.glob("share/man/man1/gpuslice-run.1*"))


def test_cmake_installs_it(tmp_path):
    prefix = tmp_path / "a prefix"
    output_of("cmake", "--install", BUILD, "--prefix", prefix)
    unit = (prefix / "lib/systemd/system/gpuslice.service").read_text()
    assert f'ExecStart="{prefix}/bin/gpuslice" server run --system' in unit
    check_installation(prefix, tmp_path)


@pytest.fixture(scope="module")
def unpacked(packages, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    output_of("tar", "-xf", packages["gz"], cwd=folder)
    (tree,) = folder.iterdir()
    return tree.rename(folder / "moved")


def test_the_tarball_works_anywhere_and_through_a_link(unpacked, tmp_path):
    (tmp_path / "gpuslice").symlink_to(unpacked / "bin/gpuslice")
    check_installation(unpacked, tmp_path, tmp_path / "gpuslice")


def test_the_tarball_needs_only_glibc_2_34(unpacked):
    glibc = r"libc\.so|libm\.so|libdl\.so|libpthread\.so|ld-linux"
    # A later system's headers choose later functions.
    is_portable = int(output_of("getconf", "GNU_LIBC_VERSION").split(".")[1]) <= 36
    for binary in unpacked / "bin/gpuslice", *unpacked.glob("lib/gpuslice/**/*.so*"):
        text = output_of("readelf", "--dynamic", "--version-info", binary)
        assert all(re.match(glibc, name) for name in re.findall(r"NEEDED.*\[(.*)\]", text))
        assert "RUNPATH" not in text and "RPATH" not in text
        assert not is_portable or max(map(int, re.findall(r"GLIBC_2\.(\d+)", text))) <= 34


def test_the_licences_of_what_it_carries_are_shipped(unpacked):
    text = (unpacked / "share/doc/gpuslice/THIRD-PARTY.txt").read_text()
    parts = dict(re.findall(r"(?s)======== (?:deb source|npm) (\S+)(.*?)(?=\n======== |$)", text))
    linked = {"jansson", "libyaml", "sqlite3", "nettle", "libevent"}
    assert parts.keys() >= linked | {"preact", "uplot"}
    assert all("Copyright" in licence for licence in parts.values())
    assert "GNU LESSER GENERAL PUBLIC LICENSE" in text


def test_the_deb_holds_a_working_installation(packages, tmp_path):
    output_of("dpkg-deb", "--extract", packages["deb"], tmp_path / "root")
    check_installation(tmp_path / "root/usr", tmp_path)
    unit = (tmp_path / "root/usr/lib/systemd/system/gpuslice.service").read_text()
    assert "ExecStart=/usr/bin/gpuslice server run --system" in unit
    depends = output_of("dpkg-deb", "--field", packages["deb"], "Depends")
    assert all(name in depends for name in ("libc6 (>= ", "libssl3", "libcurl4"))


def test_the_wheel_runs_a_pipeline_with_the_tarball(packages, unpacked, tmp_path):
    site = tmp_path / "site"
    pip = sys.executable, "-m", "pip", "install", "--no-index", "--no-compile"
    output_of(*pip, "--target", site, packages["whl"])
    (tmp_path / "flow.py").write_text(PIPELINE)
    with server_of(unpacked / "bin/gpuslice", tmp_path) as gs:
        env = {"PYTHONPATH": str(site), "PATH": f"{unpacked}/bin:/usr/bin:/bin"}
        printed = gs("flow.py", program=sys.executable, cwd=tmp_path, env=env).stdout
    assert printed == f"0.25 from {site}/gpuslice/__init__.py\n"


def test_the_checksums_hold(packages):
    assert output_of("sha256sum", "-c", "SHA256SUMS", cwd=packages["deb"].parent).count("OK") == 3


@slow
@pytest.mark.timeout(900)
def test_lintian_has_no_warning(packages):
    need(shutil.which("lintian"), "lintian")
    subprocess.run(["lintian", "--fail-on=error,warning", packages["deb"]], check=True)


@slow
@pytest.mark.timeout(3600)
def test_a_build_from_a_git_url_outlives_its_source(tmp_path):
    origin, clone, prefix = tmp_path / "origin", tmp_path / "clone", tmp_path / "prefix"
    commit_working_tree(origin)
    output_of("git", "clone", origin.as_uri(), clone)
    steps = "scripts/setup; cmake -B build; cmake --build build -j4"
    install = f"cmake --install build --prefix {prefix}"
    subprocess.run(["sh", "-ec", f"{steps}; {install}"], cwd=clone, check=True)
    shutil.rmtree(clone)
    check_installation(prefix, tmp_path)
