"""Completion, in the real shells, and the man pages. Both come from the tables behind --help."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from support import BUILD, eventually, need
from support.server import PROGRAM, Gpuslice
from support.terminal import Terminal

PAGES = BUILD / "share/man/man1"

# How to start it without the user's files, and how to load the script.
SHELLS = {
    "bash": (["bash", "--norc"], "source <(gpuslice completion bash)"),
    "bash-completion": (
        ["bash", "--norc"],
        "source /usr/share/bash-completion/bash_completion; source <(gpuslice completion bash)",
    ),
    "zsh": (["zsh", "--no-rcs"], "bindkey -e; source <(gpuslice completion zsh)"),
    "fish": (["fish", "--no-config"], "gpuslice completion fish | source"),
}

# What is typed before a Tab, and the words that the shell has then.
LINES = {
    "clus": ["cluster-info"],
    "project cr": ["project", "create"],
    "run --gpu-portion-l": ["run", "--gpu-portion-limit"],
    "logs -f be": ["logs", "-f", "bert"],
    "logs 'be": ["logs", "bert"],
    "submit x -e A=b:c -p vi": ["submit", "x", "-e", "A=b:c", "-p", "vision"],
    "submit x --project=vi": ["submit", "x", "--project=vision"],
    "run --gpu 'A100 80G:1' --config sm": ["run", "--gpu", "A100 80G:1", "--config", "small"],
    "config describe meta/": ["config", "describe", "meta/llama@v1+A100"],
    "apply -f jo": ["apply", "-f", "jobs list.yaml"],
    "apply --filename=jo": ["apply", "--filename=jobs list.yaml"],
    "run -- sha256s": ["run", "--", "sha256sum"],
    "run -- python3 tr": ["run", "--", "python3", "train.py"],
    "cancel tr": ["cancel", "tr"],
}


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    gs = Gpuslice(tmp_path_factory.mktemp("home"), "A100:1,cpu=16,memory=64Gi")
    gs("project", "create", "vision")
    gs("config", "create", "small", "--gpu", "0.25", "--description", "a: b\n\x1b[31m")
    gs("config", "create", "meta/llama@v1+A100", "--gpu", "1")
    gs("target", "create", "gpt", "--params", "8B", "--precision", "bf16", "--model-path", "/m")
    gs("config", "request", "wide", "--gpu", "0.5", "--reason", "why not")
    gs("run", "done", "--", "true")
    gs.submit("bert")
    gs.submit("resnet", "-p", "vision")
    yield gs
    gs.close()


@pytest.fixture(scope="module")
def helps():
    """Every command's --help."""

    def help_of(*words):
        return subprocess.check_output([PROGRAM, *words, "--help"], text=True)

    listing = help_of().split("Commands:\n")[1].split("\n\n")[0]
    names = re.findall(r"(?m)^  ([a-z-]+(?: [a-z-]+)?) +[A-Z]", listing)
    assert len(names) == len(listing.splitlines())
    return {name: help_of(*name.split()) for name in names}


def flags_in(text):
    """Those that help lists, with their other names."""
    listed = re.findall(r"(?m)^  (?:-\w, | {4})(--\S+)|^ +\(also (.*)\)$", text)
    return {flag for pair in listed for flag in "".join(pair).split(", ")}


def offers(gs, line):
    result = gs("__complete", *line.split(" "))
    assert result.stderr == "" and "\x1b" not in result.stdout
    kind, *rows = result.stdout.splitlines()
    return {row.split("\t")[0] for row in rows} if kind == "words" else kind


def test_it_knows_every_command_and_flag(busy, helps):
    assert offers(busy, "") == offers(busy, "help ") == {name.split()[0] for name in helps}
    for name, text in helps.items():
        assert name.split()[-1] in offers(busy, name[:-1])
        assert offers(busy, f"{name} --") == flags_in(text) | {"--help"}


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("logs ", {"bert", "resnet", "done"}),
        ("describe ", {"bert", "resnet", "done", "project"}),
        ("cancel bert r", {"resnet"}),
        ("cancel ", {"bert", "resnet"}),
        ("logs -p vision ", {"resnet"}),
        ("logs --tail 5 d", {"done"}),
        ("logs [*?", set()),
        ("submit x --after d", {"done"}),
        ("describe project ", {"default", "vision"}),
        ("project create ", set()),
        ("project update vision --default-config s", {"small"}),
        ("config update ", {"small", "meta/llama@v1+A100"}),
        ("config approve ", {"wide"}),
        ("config create x --target ", {"gpt"}),
        ("list -o ", {"json", "yaml"}),
        ("run --type ", {"training", "workspace", "inference"}),
        ("run --shm ", {"auto"}),
        ("run -g H", {"H100", "H200"}),
        ("server set compute", {"compute-shares"}),
        ("server set compute-shares ", {"off", "fair", "strict"}),
        ("completion ", {"bash", "zsh", "fish"}),
        ("--v", {"--version"}),
        ("nonsense more ", set()),
        ("run ", "files"),
        ("estimate --config ", "files"),
        ("run --working-dir ", "folders"),
        ("run --command -- ", "command"),
    ],
)
def test_what_it_offers(busy, line, expected):
    assert offers(busy, line) == expected


def test_it_offers_nodes_tokens_and_an_owners_jobs(busy):
    assert offers(busy, "node label ") == {busy.json("cluster-info")["nodes"][0]["name"]}
    token = busy.json("token", "create")["id"]
    assert offers(busy, "token delete ") == {token}
    owner = busy.show("bert")["owner"]
    assert offers(busy, f"logs {owner}/b") == {f"{owner}/bert"}


def test_it_never_starts_a_server(gs):
    lines = "logs ", "run -p ", "run --config ", "node label "
    assert not any(offers(gs, line) for line in lines)
    assert not gs.home.exists()
    gs("list")
    gs.kill_server()
    assert not any(offers(gs, line) for line in lines)
    gs("server", "status", status=1)


def test_a_server_that_hangs_does_not_hang_the_prompt(gs):
    gs("list")
    server = gs.server_pid()
    os.kill(server, signal.SIGSTOP)
    try:
        assert offers(gs, "describe ") == {"project"}
    finally:
        os.kill(server, signal.SIGCONT)


def test_an_unknown_shell_is_refused(gs):
    assert "Choose bash, zsh or fish" in gs("completion", "tcsh", status=2).stderr
    assert gs("completion", "/bin/zsh").stdout == gs("completion", "zsh").stdout


def press_tab(gs, folder, command, setup, lines):
    """Returns what each line has become. `record`, put before it, is given the shell's words."""
    need(shutil.which(command[0]), command[0])
    (folder / "record").write_text('#!/bin/sh\nprintf "%s\\t" "$@" >>typed; echo >>typed\n')
    (folder / "record").chmod(0o755)
    (folder / "typed").touch()
    env = {k: None for k in os.environ if k.startswith("XDG_")}
    env |= {"PATH": f"{BUILD}:/usr/bin:/bin", "HOME": str(folder), "TERM": "dumb"}
    shell = Terminal(gs, *command[1:], program=command[0], env=env, cwd=folder)
    try:
        for number, line in enumerate([None, *lines]):
            shell.await_raw_mode()
            keys = f"gpuslice {line}\t\x01./record " if line else setup
            shell.type(f"{keys}\x05; echo step$(echo {number})\n".encode())
            shell.expect(f"step{number}".encode())
    finally:
        shell.process.kill()
        shell.hang_up()
    rows = eventually(lambda: (folder / "typed").read_text().splitlines())
    return dict(zip(lines, (row.split("\t")[1:-1] for row in rows), strict=True))


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_in_a_real_shell(busy, tmp_path, shell):
    if shell == "bash-completion":
        need(os.path.exists("/usr/share/bash-completion/bash_completion"), shell)
    for name in "jobs list.yaml", "train.py":
        (tmp_path / name).touch()
    assert press_tab(busy, tmp_path, *SHELLS[shell], LINES) == LINES


def test_zsh_loads_the_script_from_its_path(busy, tmp_path):
    (tmp_path / "_gpuslice").write_text(busy("completion", "zsh").stdout)
    setup = "bindkey -e; fpath=(~ $fpath); autoload compinit; compinit -u"
    typed = press_tab(busy, tmp_path, SHELLS["zsh"][0], setup, ["logs be"])
    assert typed == {"logs be": ["logs", "bert"]}


def test_each_command_has_a_man_page_with_all_of_its_help(helps):
    need(shutil.which("mandoc"), "mandoc")
    pages = {name: PAGES / f"gpuslice-{name.replace(' ', '-')}.1" for name in helps}
    assert set(PAGES.iterdir()) == {PAGES / "gpuslice.1", *pages.values()}
    subprocess.run(["mandoc", "-Tlint", "-Wwarning", *PAGES.iterdir()], check=True)

    def read(page):
        text = subprocess.check_output(["mandoc", "-Tascii", "-Owidth=900", page], text=True)
        return re.sub(".\b", "", text)

    overview = read(PAGES / "gpuslice.1")
    for name, text in helps.items():
        page = read(pages[name])
        assert f"{pages[name].stem}(1)" in overview
        assert flags_in(text) <= set(re.findall(r"--[\w-]+", page))
        for example in text.split("Examples:\n")[1].split("\n\n")[0].splitlines():
            assert example.strip() in page
