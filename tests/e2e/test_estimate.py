"""`gpuslice estimate`, and its answers put to simulated cards."""

import json
import math
import shlex

import pytest
import yaml

from support import GIB, MIB

LLAMA_3_8B = {
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 8192,
    "torch_dtype": "bfloat16",
}
TEXT = json.dumps(LLAMA_3_8B, indent=2)


@pytest.fixture
def estimate(machine, tmp_path):
    """Returns the report, or with a status the message. No server is started."""
    (tmp_path / "config.json").write_text(TEXT)
    gs = machine(None)

    def run(line, status=0, **options):
        done = gs("estimate", *shlex.split(line), status=status, cwd=tmp_path, **options)
        assert not gs.home.exists()
        return json.loads(done.stdout) if "-o json" in line else done.stdout + done.stderr

    return run


def terms(report):
    return {term["name"]: term["bytes"] for term in report["terms"]}


def test_the_rule_of_thumb_is_the_tutorials(estimate):
    memory_needed = (110_000_000 * 4 * 4) / 1024**3
    recommended_fraction = min(memory_needed / 24 * 1.2, 1.0)
    report = estimate("--params 110M --gpu A10 --method rule-of-thumb -o json")
    (card,) = report["gpus"]
    assert report["tensor_bytes"] / GIB == memory_needed
    assert report["sum_bytes"] / GIB / 24 == pytest.approx(recommended_fraction)
    assert card["portion"] == math.ceil(recommended_fraction * 1000) / 1000 == 0.082
    assert card["flags"] == "--gpu A10:0.082"

    (capped,) = estimate("--params 1.5B --gpu A10 --method rule-of-thumb -o json")["gpus"]
    assert (capped["count"], capped["portion"]) == (1, 1)
    assert "--gpu A10:6" in estimate("--params 7B --gpu A10 --method rule-of-thumb")


def test_the_sum_is_shown_line_by_line(estimate):
    lines = [" ".join(line.split()) for line in estimate(". --gpu H100 --seq-len 8k").splitlines()]
    report = estimate(". --gpu H100 --seq-len 8k -o json")
    (card,) = report["gpus"]
    assert "Weights 15317 8.03B x 2 bytes" in lines
    assert "KV cache 1024 1 x 8192 tokens x 32 layers x 2 x 8 heads x 128 x 2 bytes" in lines
    assert any(line.endswith(f"{card['flags']} --gpu H100:1g.20gb") for line in lines)
    assert "Not measured on a real GPU" in report["accuracy"] and report["accuracy"] in lines
    assert sum(terms(report).values()) + card["context_bytes"] == card["total_bytes"]
    assert yaml.safe_load(estimate(". --gpu H100 --seq-len 8k -o yaml")) == report


@pytest.mark.parametrize("model", ["T4", "A100 40G", "H100"])
def test_the_fraction_holds_the_sum_and_no_smaller_one_does(estimate, machine, model):
    gs = machine(f"{model}:1")
    report = estimate(f"--params 1.5B --gpu '{model}' -o json")
    (card,) = report["gpus"]
    job = gs.cuda_job("exact", *shlex.split(card["flags"]))
    room = job.use()
    assert room["total"] == card["request_mib"] * MIB
    assert room["total"] - room["free"] == card["context_bytes"]
    assert isinstance(job.alloc(report["sum_bytes"] // (2 * MIB) * 2 * MIB), int)
    assert room["free"] >= report["sum_bytes"]

    less = gs.cuda_job("less", "--gpu", f"{card['portion'] - 0.001:.3f}")
    assert less.use()["free"] < report["sum_bytes"]


def test_the_profile_is_the_smallest_that_the_card_offers(estimate, machine):
    models = "A30", "A100 40G", "A100 80G", "H100", "H200", "B200"
    gs = machine(",".join(f"{model}:1:mig" for model in models))
    cards = gs.json("cluster-info")["nodes"][0]["gpus"]
    offers = {card["model"]: card["partitions"]["profiles"] for card in cards}
    seen = set()
    for size in "1B", "3B", "4B", "7B", "13B", "30B", "50B", "100B":
        for card in estimate(f"--params {size} -o json")["gpus"]:
            profiles = offers.get(card["model"], [])
            fitting = [p for p in profiles if p["memory_mib"] * MIB >= card["total_bytes"]]
            if not fitting:
                assert card["mig"] is None
                continue
            least = min(fitting, key=lambda p: (p["memory_mib"], p["compute_slices"]))
            mig = card["mig"]
            assert (mig["profile"], mig["memory_mib"]) == (least["name"], least["memory_mib"])
            seen.add(mig["flags"])
    assert len(seen) == sum(len({p["memory_mib"] for p in each}) for each in offers.values())
    for flags in seen:
        gs("submit", "job", "--dry-run", *shlex.split(flags), "--", "true")


def test_what_no_card_holds_is_split_or_said_not_to_fit(estimate, machine):
    (card,) = estimate("--params 70B --gpu 'A100 80G' -o json")["gpus"]
    assert (card["count"], card["portion"], card["mig"]) == (2, 1, None)
    machine("A100 80G:2")("submit", "job", "--dry-run", *shlex.split(card["flags"]), "--", "true")
    assert "--gpu H100:5 --nodes 2" in estimate("--params 405B --gpu H100")
    # 22 bytes a parameter, with the optimizer's step, fill 19 cards.
    line = "--params 70B --mode training --gradient-checkpointing --gpu H100 -o json"
    assert 19 <= estimate(line)["gpus"][0]["count"] <= 24

    line = "config.json --mode lora --batch-size 8 --gpu L40S"
    (card,) = estimate(f"{line} -o json")["gpus"]
    assert card["count"] is card["portion"] is card["flags"] is None
    assert "--gradient-checkpointing" in estimate(line)


def test_a_card_is_named_by_family_list_or_size(estimate):
    def models(gpu):
        return [card["model"] for card in estimate(f"--params 1B {gpu} -o json")["gpus"]]

    assert models("-g a100") == ["A100 40G", "A100 80G"]
    assert models("-g 'NVIDIA A100-PCIE-40GB, t4' -g T4") == ["A100 40G", "T4"]
    assert len(models("")) > 10
    (card,) = estimate("--params 1B --gpu 24GB -o json")["gpus"]
    assert card["usable_mib"] == 24 * 1024 - 512
    assert card["flags"] == f"--gpu {card['request_mib']}Mi"


def test_a_config_may_come_in_any_ordinary_form(estimate, tmp_path):
    expected = estimate("config.json -o json")
    assert expected["model"]["parameters"] == 8_030_261_248
    assert expected["precision"] == "bf16"
    assert estimate(". -o json") == estimate("--config config.json -o json") == expected
    assert estimate("- -o json", input=TEXT) == expected
    for content in (
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("4096", '"4096"').replace("14336", "14336.0").encode(),
        json.dumps(LLAMA_3_8B | {"limit": [0.0, math.inf], "head_dim": None}).encode(),
        json.dumps({"model_type": "wrapper", "text_config": LLAMA_3_8B}).encode(),
        repr(LLAMA_3_8B | {"head_dim": None, "tie_word_embeddings": False}).encode(),
        f"LlamaConfig {TEXT}\n".encode(),
        yaml.safe_dump(LLAMA_3_8B).encode(),
    ):
        (tmp_path / "other").write_bytes(content)
        assert estimate("other -o json") == expected


def test_synonyms_mean_the_same(estimate):
    assert estimate(
        "--params 7B --mode training --precision bf16 --batch-size 2 --sequence-length 4096 "
        "--optimizer adamw-8bit --gradient-checkpointing"
    ) == estimate(
        "--parameters 7e9 --mode Fine-Tune --dtype torch.bfloat16 -b2 --seq-len=4k "
        "--optim paged_adamw_8bit --checkpointing"
    )


def test_quantization_comes_from_the_config_or_a_flag(estimate):
    packed = json.dumps(LLAMA_3_8B | {"quantization_config": {"quant_method": "awq", "bits": 4}})
    expected = estimate(". --precision int4 -o json")
    assert estimate("- -o json", input=packed) == expected
    assert estimate(". --quantization awq --dtype bfloat16 -o json") == expected
    assert "add --quantization int4" in estimate("- --dtype half", input=packed)


def test_what_is_assumed_is_said(estimate):
    assert "shape is assumed" in estimate("--params 7B")
    assert "only 8192 positions" in estimate(". --sequence-length 32k")
    novel = json.dumps(LLAMA_3_8B | {"model_type": "new\x1b[2J"})
    assert "is not known here" in (text := estimate("-", input=novel)) and "\x1b" not in text
    report = estimate("- --params 9B -o json", input=novel)
    assert (report["model"]["count"], terms(report)["weights"]) == ("given", 18 * 10**9)
    assert not any("--params" in note for note in report["notes"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "gpuslice estimate --params 7B"),
        ("7B", "Did you mean --params 7B?"),
        ("some/model", "Nothing is downloaded"),
        (". --config config.json", "give one config"),
        ("--params 7", "--params 7: that is too few"),
        (". --gpu RTX4090", "--gpu 24Gi"),
        (". --gpu A10:0.5", "Try --gpu A10."),
        (". --gpu 2", "a card's size"),
        (". --mode rl", "--mode rl: expected inference, lora, qlora or training."),
        (". --mode training --precision int4", "Try --mode qlora"),
        (". --optimizer sgd", "--optimizer is for training"),
        (". --batch-size 0", "--batch-size 0: expected a whole number from 1"),
        (". --sequence-length 99999999999999999999", "from 1 to 16777216"),
        (". --batch-size 1M --sequence-length 16M", "more than 64Pi"),
        (". --method rule-of-thumb --batch-size 8", "takes no account of --batch-size"),
    ],
)
def test_bad_input_is_refused_with_what_would_work(estimate, line, message):
    assert message in estimate(line, status=2)


def test_a_file_that_is_no_config_is_refused(estimate, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(bytes(5 * MIB))
    (tmp_path / "empty").mkdir()
    assert "is over 4 MiB" in estimate("model.safetensors", status=2)
    assert "cannot read empty/config.json" in estimate("empty", status=2)
    assert "stdin is empty" in estimate("-", input="", status=2)
    assert "one JSON object" in estimate("-", input="[1]", status=2)
    assert "the file ends" in estimate("-", input=TEXT[:-2], status=2)


def test_the_optimizers_step_is_sharded_with_it(gs):
    def cards(optimizer):
        flags = ["--params", "8B", "--mode", "training", "--gradient-checkpointing"]
        line = gs("estimate", *flags, "--gpu", "A100 40G", "--optimizer", optimizer).stdout
        return int(line.split("--gpu 'A100 40G:")[1].split("'")[0]), "--nodes" in line

    (plain, many_nodes), (fused, _) = cards("adamw"), cards("adamw-fused")
    assert not many_nodes and fused <= plain <= fused + 2
