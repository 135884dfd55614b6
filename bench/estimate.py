#!/usr/bin/env python3
"""Holds `gpuslice estimate` against PyTorch on the CPU. It needs no GPU, and downloads no weights.

`counts` builds each model on the meta device, and compares the number of parameters. `memory` runs
small models of each family, or those given, follows every tensor from its creation to its end, and
compares the peak with `tensor_bytes`. That says nothing of CUDA's context, libraries or allocator.

    pip install torch transformers peft bitsandbytes
    bench/estimate.py counts [CONFIG...]
    bench/estimate.py memory [FAMILY or CONFIG...]
"""

import argparse
import importlib
import json
import statistics
import subprocess
import warnings
import weakref
from pathlib import Path
from typing import Any

PROGRAM = Path(__file__).parent.parent / "build" / "gpuslice"
MIB = 1 << 20
LAYERS = 4

# By name, since the linters run without them.
torch: Any = importlib.import_module("torch")
transformers: Any = importlib.import_module("transformers")
peft: Any = importlib.import_module("peft")
bitsandbytes: Any = importlib.import_module("bitsandbytes")
TorchDispatchMode: Any = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode

Config = dict[str, Any]
ENCODERS = "bert", "roberta", "xlm-roberta", "camembert", "mpnet", "distilbert", "modernbert"
DEEPSEEK = {"hidden_size": 2048, "num_attention_heads": 16, "num_key_value_heads": 16}

# Each family as transformers defaults it, and with the options that change its count.
COUNTED: list[tuple[str, Config]] = [
    *((name, {}) for name in ENCODERS),
    *((name, {}) for name in ("llama", "smollm3", "granite", "mistral", "mixtral")),
    *((name, {}) for name in ("qwen2", "qwen2_moe", "qwen3", "qwen3_moe", "phi", "phi3")),
    *((name, {}) for name in ("gemma", "gemma2", "gemma3_text", "deepseek_v3", "gpt_oss")),
    *((name, {}) for name in ("gpt2", "gpt_neox", "gptj", "opt", "bloom", "falcon")),
    *((name, {}) for name in ("t5", "mt5", "bart")),
    ("llama", {"attention_bias": True, "mlp_bias": True, "num_key_value_heads": 8, "head_dim": 64}),
    ("ministral", {"head_dim": 128}),
    ("llama", {"tie_word_embeddings": True}),
    ("qwen2_moe", {"decoder_sparse_step": 2, "mlp_only_layers": [1, 2]}),
    ("deepseek_v2", {"num_experts_per_tok": 6}),
    ("deepseek_v2", DEEPSEEK | {"q_lora_rank": None, "first_k_dense_replace": 1}),
    ("opt", {"word_embed_proj_dim": 512, "do_layer_norm_before": False}),
    ("falcon", {"new_decoder_architecture": True, "num_kv_heads": 1}),
    ("falcon", {"multi_query": False, "parallel_attn": False, "bias": True}),
    ("t5", {"feed_forward_proj": "gated-gelu", "num_decoder_layers": 2}),
    # These are counted roughly: a tower for images, or a family that is not known.
    *((name, {}) for name in ("gemma3", "llava", "mistral3", "qwen2_5_vl", "olmo2", "starcoder2")),
    *((name, {}) for name in ("stablelm", "cohere", "glm4", "olmoe", "electra", "deberta-v2")),
    *((name, {}) for name in ("gpt_bigcode", "albert", "jamba")),
]

SMALL = {"hidden_size": 512, "num_attention_heads": 8, "vocab_size": 8000, "pad_token_id": 0}
GQA = SMALL | {"num_key_value_heads": 2, "intermediate_size": 1792, "head_dim": 64}
LATENT = {"q_lora_rank": 192, "kv_lora_rank": 64, "qk_nope_head_dim": 48, "qk_rope_head_dim": 16}
EXPERTS = {"moe_intermediate_size": 256, "num_experts_per_tok": 4}
MEASURED: dict[str, Config] = {
    "llama": GQA,
    "mistral": GQA | {"sliding_window": 128},
    "qwen3": GQA | {"tie_word_embeddings": True, "vocab_size": 32000},
    "gemma2": GQA | {"sliding_window": 128},
    "phi3": GQA,
    "mixtral": GQA,
    "qwen3_moe": GQA | EXPERTS | {"num_experts": 16},
    "deepseek_v3": SMALL | LATENT | EXPERTS | {"n_routed_experts": 16, "first_k_dense_replace": 1}
    | {"num_key_value_heads": 8, "intermediate_size": 1792, "v_head_dim": 64},
    "gpt2": SMALL,
    "gpt_neox": SMALL | {"intermediate_size": 2048},
    "opt": SMALL | {"ffn_dim": 2048, "word_embed_proj_dim": 512},
    "bloom": SMALL,
    "bert": SMALL | {"intermediate_size": 2048},
    "t5": SMALL | {"num_decoder_layers": LAYERS, "decoder_start_token_id": 0},
}  # fmt: skip

JOBS = [
    "--mode inference --precision bf16 --batch-size 4",
    "--mode inference --precision fp32 --batch-size 1",
    "--mode training --precision fp32 --batch-size 1",
    "--mode training --precision bf16 --batch-size 4",
    "--mode training --precision bf16-true --batch-size 4",
    "--mode training --precision bf16 --batch-size 4 --gradient-checkpointing",
    "--mode lora --precision bf16 --batch-size 4",
    "--mode qlora --precision bf16 --batch-size 4 --gradient-checkpointing",
]


def estimate(config: str, *flags: str) -> Any:
    command = [str(PROGRAM), "estimate", "-", "-o", "json", *flags]
    return json.loads(subprocess.check_output(command, input=config, text=True))


def build(config: Any, **options: Any) -> Any:
    if hasattr(config, "vision_config"):
        maker = transformers.AutoModelForImageTextToText
    elif getattr(config, "is_encoder_decoder", False):
        maker = transformers.AutoModelForSeq2SeqLM
    elif config.model_type in (*ENCODERS, "electra", "deberta-v2", "albert"):
        maker = transformers.AutoModel
    else:
        maker = transformers.AutoModelForCausalLM
    model = maker.from_config(config, **options)
    config.architectures = [type(model).__name__]
    return model


def compare_counts(files: list[Path]) -> None:
    make = transformers.AutoConfig.for_model
    cases = [(f"{name} {changes or ''}", make(name, **changes), "") for name, changes in COUNTED]
    if files:
        cases = [(str(f), transformers.AutoConfig.from_pretrained(f), f.read_text()) for f in files]
    for title, config, text in cases:
        with torch.device("meta"):
            theirs = sum(p.numel() for p in build(config).parameters())
        # T5's class always ties its head, until it loads a checkpoint that has one of its own.
        if config.model_type == "t5" and not json.loads(text or "{}").get("tie_word_embeddings", 1):
            theirs += config.vocab_size * config.d_model
        model = estimate(text or config.to_json_string(use_diff=False))["model"]
        verdict = (
            "exact" if model["parameters"] == theirs else f"{model['parameters'] / theirs - 1:+.4%}"
        )
        print(f"{theirs:>17,} {verdict:>10} {model['count']:>11}  {title}", flush=True)


class Ledger(TorchDispatchMode):  # type: ignore[misc]
    """Counts the bytes of the tensors that are alive."""

    def __init__(self) -> None:
        super().__init__()
        self.sizes: dict[int, int] = {}
        self.now = self.peak = 0

    def forget(self, key: int) -> None:
        self.now -= self.sizes.pop(key)

    def watch(self, tensors: Any) -> None:
        for tensor in torch.utils._pytree.tree_leaves(tensors):
            if (
                torch.is_tensor(tensor)
                and id(storage := tensor.untyped_storage()) not in self.sizes
            ):
                self.sizes[id(storage)] = storage.nbytes()
                self.now += storage.nbytes()
                weakref.finalize(storage, self.forget, id(storage))
        self.peak = max(self.peak, self.now)

    def __torch_dispatch__(self, operator: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = run_quickly(operator, args, kwargs or {})
        self.watch(result)
        return result


def run_quickly(operator: Any, args: Any, kwargs: Any) -> Any:
    """Only sizes matter here, and most CPUs take long over products in 16 bits."""
    slow = "mm", "addmm", "bmm", "baddbmm", "_grouped_mm", "gemm_4bit"
    name = operator.overloadpacket.__name__
    if name not in slow and "flash_attention" not in name:
        return operator(*args, **kwargs)
    each = torch.utils._pytree.tree_map_only
    args, kwargs = each(
        torch.Tensor,
        lambda t: torch.empty_strided(t.shape, t.stride(), dtype=t.dtype, device="meta"),
        (args, kwargs),
    )
    if name == "_grouped_mm":  # whose meta kernel takes nothing but bf16
        dtype = args[0].dtype
        shapes = operator(args[0].bfloat16(), args[1].bfloat16(), *args[2:], **kwargs).to(dtype)
    else:
        shapes = operator(*args, **kwargs)
    return each(
        torch.Tensor,
        lambda t: torch.empty_strided(t.shape, t.stride(), dtype=t.dtype).zero_(),
        shapes,
    )


def dropout_as_on_cuda(
    tensor: Any, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Any:
    """There the mask has a byte for each number."""
    return torch.native_dropout(tensor, p, True)[0] if training and p else tensor


def in_fp32_as_on_cuda(function: Any) -> Any:
    """Autocast widens more operations there than on the CPU."""

    def widened(*args: Any) -> Any:
        if torch.is_autocast_enabled("cpu"):
            args = torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.float, args)
        return function(*args)

    return widened


def quantize(model: Any) -> None:
    """What load_in_4bit does to a checkpoint."""
    for name, layer in list(model.named_modules()):
        is_linear = isinstance(layer, torch.nn.Linear) and not name.endswith(".wo")  # as in T5
        if (
            is_linear or type(layer).__name__ == "Conv1D"
        ) and layer is not model.get_output_embeddings():
            outputs, inputs = layer.weight.shape[:: 1 if is_linear else -1]
            packed = bitsandbytes.nn.Linear4bit(
                inputs, outputs, layer.bias is not None, torch.bfloat16, False, "nf4"
            )
            model.set_submodule(name, packed.to("cpu"))
    model.is_loaded_in_4bit = True
    peft.prepare_model_for_kbit_training(model, use_gradient_checkpointing=False)


def prepare(config: Any, plan: Any) -> Any:
    in_fp32 = plan["precision"] == "fp32" or (plan["mode"], plan["precision"]) == (
        "training",
        "bf16",
    )
    model = build(
        config,
        dtype=torch.float32 if in_fp32 else torch.bfloat16,
        attn_implementation=plan["attention"],
    )
    if plan["mode"] == "qlora":
        quantize(model)
    if plan["gradient_checkpointing"]:
        model.gradient_checkpointing_enable({"use_reentrant": False})
    if plan["lora_rank"]:
        linear = torch.nn.Linear, transformers.pytorch_utils.Conv1D
        head = model.get_output_embeddings()
        targets = [
            name for name, m in model.named_modules() if isinstance(m, linear) and m is not head
        ]
        model = peft.get_peft_model(
            model,
            peft.LoraConfig(r=plan["lora_rank"], target_modules=targets, target_parameters=[]),
        )
    return model.train(plan["mode"] != "inference")


def train(model: Any, plan: Any, inputs: Any) -> None:
    """Two steps, each of two batches, so that gradients and moments meet the activations."""
    trained = [p for p in model.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(trained, foreach=True)  # as on CUDA
    labels = {"labels": inputs["input_ids"], "use_cache": False} if plan["head"] == "lm" else {}
    for batch in range(4):
        with torch.autocast("cpu", enabled=plan["precision"] not in ("fp32", "bf16-true")):
            output = model(**inputs, **labels)
        (output.loss if labels else output.last_hidden_state.mean()).backward()
        del output
        if batch % 2:
            optimizer.step()
            optimizer.zero_grad()


def measure(config: Any, plan: Any) -> int:
    model = prepare(config, plan)
    generates = plan["mode"] == "inference" and plan["head"] == "lm"
    tokens = torch.randint(3, 1000, (plan["batch_size"], plan["sequence_length"] - 2 * generates))
    inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    inputs["attention_mask"][1:, :7] = 0
    with Ledger() as ledger:
        ledger.watch(list(model.state_dict().values()))
        if generates:
            model.generate(**inputs, min_new_tokens=2, max_new_tokens=2, pad_token_id=0)
        elif plan["mode"] == "inference":
            with torch.no_grad():
                model(**inputs)
        else:
            train(model, plan, inputs)
    return int(ledger.peak)


def config_to_measure(name: str) -> Any:
    if name in MEASURED:
        config = transformers.AutoConfig.for_model(name, **MEASURED[name], num_hidden_layers=LAYERS)
    else:
        config = transformers.AutoConfig.from_pretrained(name)
    # The CPU has no fused attention with dropout, as CUDA has.
    for key in "attn_pdrop", "attention_dropout", "attention_probs_dropout_prob":
        if hasattr(config, key):
            setattr(config, key, 0.0)
    return config


def compare_memory(families: list[str], length: int) -> None:
    torch.nn.functional.dropout = dropout_as_on_cuda
    torch.pow, torch.layer_norm = map(in_fp32_as_on_cuda, (torch.pow, torch.layer_norm))
    errors = []
    for family in families or MEASURED:
        for job in JOBS:
            config = config_to_measure(family)
            # bitsandbytes quantizes only linear layers, and experts are not kept in those.
            if "qlora" in job and hasattr(config, "num_experts_per_tok"):
                continue
            text = config.to_json_string(use_diff=False)
            plan = estimate(text, *job.split(), f"--sequence-length={length}")
            peak = measure(config, plan)
            errors.append(plan["tensor_bytes"] / peak - 1)
            print(f"{peak / MIB:8.1f} MiB {errors[-1]:+7.1%}  {family:12} {job}", flush=True)
    sizes = [abs(error) for error in errors]
    print(
        f"{len(errors)} runs: from {min(errors):+.1%} to {max(errors):+.1%}, median size "
        f"{statistics.median(sizes):.1%}, {sum(size <= 0.1 for size in sizes)} within 10%"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("counts").add_argument("configs", nargs="*", type=Path)
    memory = commands.add_parser("memory")
    memory.add_argument("families", nargs="*", metavar="FAMILY|CONFIG", help=", ".join(MEASURED))
    memory.add_argument("--sequence-length", type=int, default=512)
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    warnings.simplefilter("ignore")
    torch.manual_seed(1)
    if arguments.command == "counts":
        compare_counts(arguments.configs)
    else:
        compare_memory(arguments.families, arguments.sequence_length)


if __name__ == "__main__":
    main()
