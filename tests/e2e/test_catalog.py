"""The `config` and `target` commands, and `apply -f` for both."""

import re
import textwrap

import pytest

from support import ROOT

CATALOG = ROOT / "examples" / "catalog"
GIB = 2**30


def given(gs, config, *flags):
    return gs.submit("job", "--config", config, "--dry-run", *flags)


def apply(gs, text, *flags, **options):
    return gs("apply", "-f", "-", *flags, input=textwrap.dedent(text), **options)


def test_a_preset_from_creation_to_deletion(gs):
    made = gs("config", "create", "small", "--gpu", "0.25", "--cpu", "2", "--memory", "8Gi")
    assert (
        made.stdout == "Created the config small: --gpu 0.25 --cpu-request 2 --memory-request 8Gi\n"
    )
    gs.submit("early", "--config", "small")
    gs("config", "update", "small", "--memory", "12Gi", "--description", "A \x1b[31mquarter")
    assert gs("config", "list").stdout.splitlines()[1].split()[:7] == [
        *("small", "-", "0.25", "2", "12Gi", "1", "A")
    ]
    assert "\x1b" not in gs("config", "list").stdout + gs("config", "describe", "small").stdout
    assert given(gs, "small")["resources"]["memory"]["request_bytes"] == 12 * GIB
    gs("config", "update", "small", "--unset", "description")
    assert "description" not in gs.json("config", "describe", "small")
    assert "Did you mean small?" in gs("config", "delete", "small", "smal", status=2).stderr
    assert gs("config", "delete", "small", "small").stdout == "Deleted the config small.\n"
    assert gs("config", "list").stdout.startswith("No configs.")
    assert gs.show("early")["resources"]["memory"]["request_bytes"] == 8 * GIB


def test_options_take_the_configs_share_and_may_have_their_own(machine):
    gs = machine("A100:4,cpu=16,memory=64Gi")
    gs("target", "create", "meta/llama@2", "--params", "8B", "--precision", "bf16")
    gs(
        *("config", "create", "meta/tune+A100", "--target", "llama@2", "--gpu", "A100:0.5"),
        *("--option", "lora,num_gpus=2", "--option", "dpo/all_weights,gpu=4,cpu=3"),
        *("--option", "grpo/lora,num_gpus=0", "--", "echo", "a b"),
    )
    gs("config", "update", "tune+A100", "--memory", "1Gi")

    def share(option):
        gpu = given(gs, "tune+A100", "--config-option", option)["resources"]["gpu"]
        return gpu["count"], gpu["portion_request"], gpu["model"]

    assert share("sft/lora") == (2, 0.5, "A100")
    assert share("dpo/all_weights") == (4, 1, "A100")
    assert share("grpo/lora") == (0, None, None)
    text = gs("config", "describe", "tune+A100").stdout
    assert "--gpu A100:4 --cpu-request 3 --memory-request 1Gi" in text and "echo 'a b'" in text
    gs("config", "update", "tune+A100", "--remove-option", "lora", "--remove-option", "grpo/lora")
    assert len(gs.json("config", "describe", "meta/tune+A100")["training_options"]) == 1
    both = ["--unset", "training_options"], ["--option", "lora"]
    for first, second in both, both[::-1]:
        assert "both given" in gs("config", "update", "tune+A100", *first, *second, status=2).stderr
    gs("target", "update", "llama@2", "--disable")
    assert gs("target", "list").stdout.split()[5:] == ["meta/llama@2", "8B", "bf16", "no"]
    assert "disabled" in gs("submit", "job", "--config", "tune+A100", status=2).stderr
    gs("config", "create", "other/tune+A100")
    assert "meta, other" in gs("config", "delete", "tune+A100", status=2).stderr


def test_what_cannot_run_is_flagged_as_the_hardware_changes(gs):
    node = gs.json("node", "list")[0]["name"]
    for name, flags, words in (
        ("model", ["--gpu", "H100:1"], "has no H100"),
        ("count", ["--gpu", "2"], "has 1 GPU."),
        ("mig", ["--gpu", "1g.5gb"], "MIG mode"),
        ("nodes", ["--nodes", "2"], "only 1 node"),
        ("memory", ["--memory", "1Ti"], "--memory 1Ti"),
        ("label", ["--node-selector", "disk=nvme"], "disk=nvme"),
    ):
        assert "cannot run here" in gs("config", "create", name, *flags).stderr
        config = gs.json("config", "describe", name)
        assert not config["runnable"] and words in config["reason"]
        assert "Try" not in config["reason"]
    assert gs("config", "list").stdout.count("cannot run here: ") == 6
    gs("node", "label", node, "disk=nvme")
    assert [config["name"] for config in gs.json("config", "list", "--runnable")] == ["label"]
    gs("node", "taint", node, "team=nlp:NoSchedule")
    assert "the taint team=nlp:NoSchedule" in gs.json("config", "describe", "label")["reason"]
    assert gs.json("config", "update", "label", "--toleration", "team")["runnable"]


@pytest.mark.parametrize(("card", "tag"), [("A100 80G", "A100"), ("H100", "H100"), ("L40", "L40")])
def test_the_starter_catalog(machine, card, tag):
    gs = machine(f"{card}:8,cpu=16,memory=64Gi")
    assert {entry["outcome"] for entry in gs.json("apply", "-f", CATALOG)} == {"created"}
    assert {entry["outcome"] for entry in gs.json("apply", "-f", CATALOG)} == {"unchanged"}
    sizes = {}
    for config in gs.json("config", "list"):
        model, _, made_for = config["name"].partition("+")
        assert made_for or config["runnable"]
        for option in config["training_options"]:
            assert option["runnable"] == (made_for == tag and option["num_nodes"] == 1)
            keys = "num_gpus", "num_nodes", "tensor_parallel_size", "pipeline_parallel_size"
            types = option["training_type"], option["finetuning_type"]
            sizes[(made_for, model, *types)] = [option[key] for key in keys]
    small = tag == "L40"
    eight = tag, "llama-3.1-8b-instruct", "sft"
    assert sizes[(*eight, "lora")] == ([2, 1, 2, 1] if small else [1, 1, 1, 1])
    assert sizes[(*eight, "all_weights")] == ([4, 2, 4, 2] if small else [8, 1, 4, 2])
    seventy = sizes[tag, "llama-3.3-70b-instruct", "sft", "lora"]
    assert seventy == ([4, 2, 4, 2] if small else [4, 1, 4, 1])


FILE = """\
    apiVersion: gpuslice/v1
    kind: Config
    metadata: {name: tune, namespace: meta}
    spec:
      target: llama
      description: 1.10
      maxSeqLength: 4096
      resources: {gpu: {model: A100, portionRequest: 0.5}}
      command: python tune.py
      env: {VERSION: 1.10}
      dataset_schemas: [{additionalProperties: false, minItems: 1, const: "1"}]
      nodeSelectors: {nvidia.com/gpu.present: true}
      trainingOptions:
        - training_type: sft
          finetuning_type: lora
          num_gpus: 1
          tolerations: [{key: team, operator: Exists}]
    ---
    name: meta/llama
    num_parameters: 8e9
    precision: BF16
    """


def test_a_file_in_any_spelling_and_order_replaces_whole(gs):
    assert "dry run" in apply(gs, FILE, "--dry-run").stderr
    assert gs.json("target", "list") == []
    assert (
        apply(gs, FILE).stdout == "Created the target meta/llama.\nCreated the config meta/tune.\n"
    )
    config = gs.json("config", "describe", "tune")
    assert (config["description"], config["env"]) == ("1.10", ["VERSION=1.10"])
    assert config["dataset_schemas"] == [
        {"additionalProperties": False, "minItems": 1, "const": "1"}
    ]
    assert config["pod_spec"] == {"node_selectors": {"nvidia.com/gpu.present": "true"}}
    assert config["resources"] == {"gpu": {"model": "A100", "portion_request": 0.5}}
    assert config["target"]["num_parameters"] == 8 * 10**9
    for form in "yaml", "json":
        printed = gs("config", "describe", "tune", "-o", form).stdout
        assert apply(gs, printed).stdout == "Kept the config meta/tune.\n"
    apply(gs, "{kind: Config, name: meta/tune, resources: {cpu: 1}}")
    after = gs.json("config", "describe", "tune")
    assert after["id"] == config["id"] and not {"target", "pod_spec", "command"} & set(after)


def test_a_list_is_a_backup(machine, gs):
    apply(gs, FILE)
    gs("config", "create", "small", "--gpu", "0.25", "--toleration", "a=b", "--nodes", "1")
    other = machine("A100:1,cpu=16,memory=64Gi")
    saved = [gs(kind, "list", "-o", "yaml").stdout for kind in ("config", "target")]
    apply(other, "---\n".join(saved))
    other("target", "update", "llama", "--precision", "int8")
    assert "Updated the target" in apply(other, "---\n".join(saved)).stdout
    own = re.compile(r".*\b(id|created_at|updated_at): .*\n")
    restored = other("config", "list", "-o", "yaml").stdout
    assert sorted(own.sub("", restored).splitlines()) == sorted(own.sub("", saved[0]).splitlines())


def test_a_bad_file_names_the_line_and_saves_nothing(gs):
    for old, new, complaint in (
        ("num_gpus: 1", "num_gpus: many", ":16:7: trainingOptions[0].num_gpus: expected a whole"),
        ("num_gpus: 1", "tensor_parallel_size: 2", ":14:7: training_options[0]: the parallel"),
        ("maxSeqLength", "max_seq_lenth", ":7:3: max_seq_lenth: unknown field"),
        ("target: llama", "target: lama", ":5:3: target: there is no target lama"),
        ("name: tune, ", "", ':1:1: a config in a file needs a "name"'),
        ("BF16", "bf17", ":21:1: precision: expected"),
        ("BF16", "bf16\n    ---\n    {name: job, command: sleep 1}", ":23:1: a workload cannot"),
        (
            "---",
            "---\n    {kind: Config, name: meta/tune}\n    ---",
            "given twice: also at <stdin>:1",
        ),
    ):
        assert complaint in apply(gs, FILE.replace(old, new), status=2).stderr
    assert "flags do not apply" in apply(gs, FILE, "--gpu", "1", status=2).stderr
    assert gs.json("target", "list") == gs.json("config", "list") == []


def test_the_commands_work_remotely_and_only_admins_change(served):
    boss, ann = served.user("boss", "--admin"), served.user("ann")
    apply(boss, FILE)
    assert "Target:" in ann("config", "describe", "tune").stdout
    assert "only an admin" in apply(ann, FILE, status=2).stderr
    assert "only an admin" in ann("config", "delete", "tune", status=2).stderr


def test_the_manuals_file_applies(gs):
    (text,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs" / "configs.md").read_text(), re.S)
    apply(gs, text)
    options = gs.json("config", "describe", "llama-8b+shared")["training_options"]
    assert [option["num_gpus"] for option in options] == [1, 2]
