"""What scripts/package makes once it has built:

python3 scripts/packages.py BUILD_FOLDER OUTPUT_FOLDER [deb | tarball | wheel]...
"""

from __future__ import annotations

import email.utils
import gzip
import hashlib
import os
import platform
import re
import shutil
import string
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NoReturn

ROOT = Path(__file__).resolve().parents[1]
DEBIAN = ROOT / "deploy/debian"
THIRD_PARTY = "share/doc/gpuslice/THIRD-PARTY.txt"
GLIBC = re.compile(r"(libc|libm|libdl|libpthread|ld-linux[\w-]*)\.so\.\d")
EPOCH = int(os.environ.get("SOURCE_DATE_EPOCH") or time.time())


def fail(problem: str) -> NoReturn:
    sys.exit(f"scripts/package: {problem}")


def run(*command: str | Path, cwd: Path = ROOT, **variables: str) -> str:
    env = os.environ | {"LC_ALL": "C", "SOURCE_DATE_EPOCH": str(EPOCH)} | variables
    if not shutil.which(command[0]):
        fail(f"{command[0]} is not installed.")
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    if result.returncode:
        fail(f"{command[0]} failed:\n{result.stdout}{result.stderr}")
    return result.stdout.strip()


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def binaries_in(folder: Path) -> list[Path]:
    return [path for path in files_in(folder) if path.read_bytes().startswith(b"\x7fELF")]


def version_of(build: Path) -> str:
    return run(build / "gpuslice", "--version").split()[1]


def install(build: Path, prefix: str, stage: Path) -> Path:
    """Returns where the prefix is. A build that should not be handed to others is refused."""
    if not (build / "src/dashboard.pack").stat().st_size:
        fail(f"{build} was built without the dashboard, which needs Node.js. See scripts/setup.")
    if unknown := re.findall(r"=== (.*)\n\nNO LICENCE", (build / THIRD_PARTY).read_text()):
        fail(f"no licence was found for {', '.join(unknown)}. Use the distribution's package.")
    run("cmake", "--install", build, "--strip", "--prefix", prefix, DESTDIR=str(stage))
    # They are for this machine's Python.
    for cache in list(stage.rglob("__pycache__")):
        shutil.rmtree(cache)
    return stage / prefix[1:]


def make_tarball(build: Path, stage: Path, output: Path) -> Path:
    name = f"gpuslice-{version_of(build)}-linux-{platform.machine()}"
    tree = install(build, "/usr/local", stage).rename(stage / name)
    for binary in binaries_in(tree):
        needed = re.findall(r"\(NEEDED\).*\[(.*)\]", run("readelf", "--dynamic", binary))
        beyond = [library for library in needed if not GLIBC.fullmatch(library)]
        # OpenSSL stays the system's, for its security updates.
        if beyond and binary.name != "gpuslice-tls":
            fail(
                f"{binary.name} needs {', '.join(beyond)}, and a tarball may need only glibc. "
                "Build it on Debian or Ubuntu, which have those as static libraries."
            )
    path = output / f"{name}.tar.gz"
    same_each_time = "--sort=name", f"--mtime=@{EPOCH}", "--owner=0", "--group=0", "--numeric-owner"
    run("tar", "--create", "--gzip", *same_each_time, "--file", path, name, cwd=stage)
    return path


def maintainer() -> str:
    if address := os.environ.get("DEBEMAIL"):
        name = os.environ.get("DEBFULLNAME", "gpuslice maintainers")
        return address if "<" in address else f"{name} <{address}>"
    if not (ROOT / ".git").exists():
        fail("outside a git checkout, set DEBEMAIL to the address of the .deb's maintainer.")
    return run("git", "log", "-1", "--format=%an <%ae>")


def compress(path: Path) -> None:
    path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), mtime=0))
    path.unlink()


def follow_debian_policy(share: Path, version: str) -> None:
    doc = share / "doc/gpuslice"
    (share / "zsh/site-functions").rename(share / "zsh/vendor-completions")
    (share / "lintian/overrides").mkdir(parents=True)
    shutil.copyfile(DEBIAN / "lintian-overrides", share / "lintian/overrides/gpuslice")
    shutil.copyfile(DEBIAN / "copyright", doc / "copyright")
    (doc / "LICENSE").unlink()
    (doc / "changelog").write_text(
        f"gpuslice ({version}) stable; urgency=medium\n\n"
        f"  * Release {version}. The commits of the source say what has changed.\n\n"
        f" -- {maintainer()}  {email.utils.formatdate(EPOCH).replace('-0000', '+0000')}\n"
    )
    for path in doc / "changelog", *files_in(share / "man"):
        compress(path)


def libraries_needed(tree: Path, scratch: Path) -> str:
    # The tool insists on being in a source package.
    (scratch / "debian").mkdir()
    (scratch / "debian/control").touch()
    return run("dpkg-shlibdeps", "-O", *binaries_in(tree), cwd=scratch).partition("=")[2]


def make_deb(build: Path, stage: Path, output: Path) -> Path:
    root, version = stage / "root", version_of(build)
    architecture = run("dpkg", "--print-architecture")
    usr = install(build, "/usr", root)
    follow_debian_policy(usr / "share", version)
    sources = re.findall(r"=== deb source (.*)", (usr / THIRD_PARTY).read_text())
    control = string.Template((DEBIAN / "control").read_text()).substitute(
        version=version,
        architecture=architecture,
        maintainer=maintainer(),
        size_kib=sum(path.lstat().st_size // 1024 + 1 for path in root.rglob("*")),
        libraries=libraries_needed(usr, stage),
        built_using=", ".join(sources),
    )
    (root / "DEBIAN").mkdir()
    (root / "DEBIAN/control").write_text(control.replace("Built-Using: \n", ""))
    (root / "DEBIAN/md5sums").write_text(checksums("md5", files_in(usr), root))
    for script in "postinst", "prerm", "postrm":
        shutil.copyfile(DEBIAN / script, root / "DEBIAN" / script)
        (root / "DEBIAN" / script).chmod(0o755)
    path = output / f"gpuslice_{version}_{architecture}.deb"
    # Ubuntu's default is zstd, which older releases of Debian cannot read.
    run("dpkg-deb", "--root-owner-group", "-Zxz", "--build", root, path)
    return path


def make_wheel(_build: Path, stage: Path, output: Path) -> Path:
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", stage)
    (wheel,) = stage.glob("*.whl")
    return Path(shutil.copy(wheel, output))


def checksums(algorithm: str, paths: list[Path], base: Path) -> str:
    digests = [hashlib.new(algorithm, p.read_bytes(), usedforsecurity=False) for p in paths]
    return "".join(f"{d.hexdigest()}  {p.relative_to(base)}\n" for d, p in zip(digests, paths))


MAKERS = {"deb": make_deb, "tarball": make_tarball, "wheel": make_wheel}


def main(build: Path, output: Path, kinds: list[str]) -> None:
    os.umask(0o022)
    output.mkdir(parents=True, exist_ok=True)
    for kind in kinds or MAKERS:
        with tempfile.TemporaryDirectory(prefix="gpuslice-package-") as stage:
            print(MAKERS[kind](build, Path(stage), output))
    packages = sorted(output.glob("gpuslice[-_]*.*"))
    packages = [path for path in packages if path.is_file()]
    (output / "SHA256SUMS").write_text(checksums("sha256", packages, output))


if __name__ == "__main__":
    if len(sys.argv) < 3 or not set(sys.argv[3:]) <= MAKERS.keys():
        sys.exit(__doc__)
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]).resolve(), sys.argv[3:])
