"""Makes the lab's images of this machine's files, as OCI archives.

Usage: images.py BUILD_FOLDER OUTPUT_FOLDER. Prints the name and archive of each in the order of
loading. The last has the build, and its archive leaves out the layer of the one before."""

import hashlib
import io
import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path

REPOSITORY = "localhost/kube-lab"
ROOT = Path(__file__).resolve().parents[3]
SUPPORT = ROOT / "tests" / "support"
LIBRARIES = f"usr/lib/{os.uname().machine}-linux-gnu"
DRIVER = "lib/gpuslice/sim/libcuda.so"
PYTHON = f"python{sysconfig.get_python_version()}"
UNWANTED = re.compile(
    r"test|idlelib|tkinter|ensurepip|lib2to3|\w+-packages|config-.*|_(tkinter|test).*|.*\.opt-.\.pyc"
)
ACCOUNTS = {
    "etc/passwd": b"root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
    "etc/group": b"root:x:0:\nnogroup:x:65534:\n",
}


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def digest_of(content):
    return hashlib.sha256(content).hexdigest()


def tar_of(entries):
    """An entry is a file to copy (Path), a file's content (bytes) or a link's target (str)."""
    archive = io.BytesIO()
    folders = {str(folder) for name in entries for folder in Path(name).parents[:-1]}
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for name in sorted(folders | set(entries)):
            member, entry, content = tarfile.TarInfo(name), entries.get(name), b""
            member.mode = 0o1777 if name == "tmp" else 0o755
            if entry is None:
                member.type = tarfile.DIRTYPE
            elif isinstance(entry, str):
                member.type, member.linkname = tarfile.SYMTYPE, entry
            else:
                content = entry if isinstance(entry, bytes) else entry.read_bytes()
                member.size = len(content)
                # Compiled modules are valid only beside a source of the same time.
                if name.startswith(f"usr/local/lib/{PYTHON}/"):
                    member.mtime = int(entry.stat().st_mtime)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()


def tree(source, target, unwanted):
    found = {}
    for folder, folders, files in os.walk(source):
        folders[:] = [name for name in folders if not unwanted.fullmatch(name)]
        for path in (Path(folder, name) for name in files if not unwanted.fullmatch(name)):
            found[f"{target}/{path.relative_to(source)}"] = path
    return found


def libraries_of(*programs):
    listing = output_of("ldd", *programs)
    found = {f"{LIBRARIES}/{n}": Path(p) for n, p in re.findall(r"(\S+) => (/.+) \(0x", listing)}
    return found | {p[1:]: Path(p) for p in re.findall(r"\t(/\S+) \(0x", listing)}


def busybox_entries():
    program = shutil.which("busybox")
    applets = {f"usr/bin/{name}": "busybox" for name in output_of(program, "--list").split()}
    layout = {"usr/bin/busybox": Path(program), "bin": "usr/bin", "tmp": None, "root": None}
    return applets | layout | ACCOUNTS


def binding_entries():
    """NVIDIA's Python packages, without the extensions that cuda_job.py does not load."""
    source, target = Path(sysconfig.get_path("purelib")), f"usr/local/lib/{PYTHON}"
    unwanted = re.compile(r"(?!driver|cydriver|utils).*\.so|.*\.(pxd|pxi|pyx|pyi)|__pycache__")
    found = tree(source / "cuda", f"{target}/cuda", unwanted)
    return found | {f"{target}/pynvml.py": source / "pynvml.py"}


def base_entries(build):
    """The Python is the tests' own, so that it can read what they pickle. curl brings libcurl."""
    stdlib = f"usr/local/lib/{PYTHON}"
    programs = {f"usr/bin/{name}": Path(shutil.which(name)) for name in ("bash", "curl")}
    programs[f"usr/local/bin/{PYTHON}"] = Path(sys.executable).resolve()
    modules = tree(sysconfig.get_path("stdlib"), stdlib, UNWANTED) | binding_entries()
    extensions = [path for path in modules.values() if path.suffix == ".so"]
    ours = build / "gpuslice", build / "lib/gpuslice/gpuslice-tls"
    libraries = libraries_of(*programs.values(), *extensions, *ours)
    # glibc opens the first by itself, and programs for older ones ask for the others.
    for name in "libgcc_s.so.1", "libdl.so.2", "libpthread.so.0", "librt.so.1":
        libraries[f"{LIBRARIES}/{name}"] = Path("/", LIBRARIES, name)
    links = {f"usr/local/bin/{name}": PYTHON for name in ("python", "python3")}
    for folder in "site-packages", "dist-packages":
        links[f"{stdlib}/{folder}/gpuslice"] = "/usr/local/lib/gpuslice/python/gpuslice"
    return busybox_entries() | programs | modules | libraries | links


def job_entries(build):
    program, source = build / "take-gpu-memory", SUPPORT / "take_gpu_memory.c"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        output_of("cc", f"-I{ROOT}/src", "-o", program, source, build / DRIVER)
    scripts = "cuda_job.py", "cuda_paths.py", "sized_job.py"
    found = {f"jobs/{name}": SUPPORT / name for name in scripts}
    return found | {"usr/local/bin/take-gpu-memory": program}


def build_entries(build):
    parts = tree(build / "lib/gpuslice", "usr/local/lib/gpuslice", re.compile("__pycache__"))
    links = {name: os.readlink(path) for name, path in parts.items() if path.is_symlink()}
    return parts | links | {"usr/local/bin/gpuslice": build / "gpuslice"}


def describe(kind, content):
    return {
        "mediaType": f"application/vnd.oci.image.{kind}",
        "digest": f"sha256:{digest_of(content)}",
        "size": len(content),
    }


def write_image(path, name, layer, below=(), command=("sh",)):
    """`below` describes layers that the nodes already have. Returns the description of `layer`."""
    layers = [*below, describe("layer.v1.tar", layer)]
    config = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
        "os": "linux",
        "config": {"Env": ["PATH=/usr/local/bin:/usr/bin"], "Cmd": command},
        "rootfs": {"type": "layers", "diff_ids": [each["digest"] for each in layers]},
    }
    config = json.dumps(config).encode()
    manifest = {"schemaVersion": 2, "config": describe("config.v1+json", config), "layers": layers}
    manifest = json.dumps(manifest).encode()
    named = {"annotations": {"io.containerd.image.name": f"{REPOSITORY}/{name}"}}
    index = {"schemaVersion": 2, "manifests": [describe("manifest.v1+json", manifest) | named]}
    entries = {f"blobs/sha256/{digest_of(blob)}": blob for blob in (layer, config, manifest)}
    entries["index.json"] = json.dumps(index).encode()
    entries["oci-layout"] = b'{"imageLayoutVersion": "1.0.0"}'
    draft = path.with_suffix(f".{os.getpid()}")
    draft.write_bytes(tar_of(entries))
    draft.replace(path)
    return layers[-1]


def cached_base(build):
    """Returns its name, archive and layer. It is made again when any of its files has changed."""
    entries = base_entries(build)
    sources = [Path(__file__), *(entry for entry in entries.values() if isinstance(entry, Path))]
    states = sorted((str(p), (s := p.stat()).st_size, s.st_mtime_ns) for p in sources)
    key = digest_of(repr(states).encode())[:12]
    cache = build / "kube-base-image"
    archive, note = cache / f"{key}.tar", cache / f"{key}.json"
    cache.mkdir(exist_ok=True)
    with open(cache / "lock", "w") as lock:
        os.lockf(lock.fileno(), os.F_LOCK, 0)
        if not note.exists():
            for stale in cache.glob("*.*"):
                stale.unlink()
            note.write_text(json.dumps(write_image(archive, f"base:{key}", tar_of(entries))))
        return f"base:{key}", archive, json.loads(note.read_text())


def main(build, output):
    def announce(name, archive):
        print(f"{REPOSITORY}/{name}", archive)

    def make(name, layer, **options):
        write_image(output / f"{name}.tar", name, layer, **options)
        announce(name, output / f"{name}.tar")

    busybox = tar_of(busybox_entries())
    make("busybox:1", busybox)
    make("pause:1", busybox, command=["sleep", "2147483647"])
    name, archive, base = cached_base(build)
    announce(name, archive)
    layer = tar_of(build_entries(build) | job_entries(build))
    make(f"gpuslice:{digest_of(name.encode() + layer)[:12]}", layer, below=[base])


main(*map(Path, sys.argv[1:]))
