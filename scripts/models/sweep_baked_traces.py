"""Bake the sizes into traces of torchvision, timm and transformers models, then free them.

Every integer that a trace computes from a shape becomes a literal, as when a model calls int() on
its sizes. The freed model is compared with the unbaked trace at other sizes. It is `freed` if it
matches at all of them, `refused` if generalize raises or keeps a dim fixed, `narrow` if it fails at
some, and `wrong` if it gives other numbers. FOLDER keeps the baked traces for the next run.
"""

import argparse
import json
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch

Sizes = dict[str, int]
Tensors = list[torch.Tensor]

SIZE_READS = {"aten::size", "aten::Int", "aten::ScalarImplicit"}
MAX_PARAMETERS = 40_000_000
TOKENS = {"input_ids": "i64[B,T]", "attention_mask": "i64[B,T]"}
PAIRS = TOKENS | {"decoder_input_ids": "i64[B,U]"}
CAUSAL = {"input_ids": "i64[B,T]", "attention_mask": "f32[B,1,T,T]"}
AUDIO = {"input_values": "f32[B,N]"}
PIXELS = {"pixel_values": "f32[B,3,H,W]"}
#: The first setting is traced. The next that works is that of the second trace.
SETTINGS = [
    {"B": 5, "T": 11, "U": 7, "N": 4000, "H": 96, "W": 160},
    {"B": 3, "T": 18, "U": 13, "N": 7013, "H": 139, "W": 107},
    {"B": 2, "T": 37, "U": 3, "N": 2500, "H": 192, "W": 128},
    {"B": 1, "T": 6, "U": 19, "N": 1719, "H": 128, "W": 224},
    {"B": 4, "T": 24, "U": 2, "N": 3001, "H": 75, "W": 90},
]
SMALL = {
    "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4, "intermediate_size": 128,
    "vocab_size": 100, "pad_token_id": 1,
}  # fmt: skip
SEQ2SEQ = {
    "d_model": 64, "encoder_layers": 2, "decoder_layers": 2, "encoder_attention_heads": 4,
    "decoder_attention_heads": 4, "encoder_ffn_dim": 128, "decoder_ffn_dim": 128,
    "vocab_size": 100, "pad_token_id": 1,
}  # fmt: skip
GROUPED = SMALL | {"num_key_value_heads": 2, "head_dim": 16}
SPEECH = SMALL | {"conv_dim": (32,) * 7}
T5 = {"vocab_size": 100, "d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 2, "num_heads": 4}
TRANSFORMERS: list[tuple[str, dict[str, str], dict[str, Any]]] = [
    ("albert roberta electra mpnet convbert roformer megatron-bert ernie", TOKENS, SMALL),
    ("mobilebert layoutlm rembert nystromformer esm bloom mpt", TOKENS, SMALL),
    ("distilbert", TOKENS, SMALL | {"hidden_dim": 128}),
    ("deberta", TOKENS, SMALL | {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]}),
    ("squeezebert", TOKENS, SMALL | {"embedding_size": 64}),
    ("xlnet", TOKENS, {"vocab_size": 100, "d_model": 64, "n_layer": 2, "n_head": 4, "d_inner": 96}),
    ("fnet", {"input_ids": "i64[B,T]"}, SMALL),
    ("mistral qwen2 gemma phi olmo stablelm", CAUSAL, GROUPED),
    ("gpt_neox falcon", CAUSAL, SMALL),
    ("gptj codegen", CAUSAL, SMALL | {"rotary_dim": 8}),
    ("opt", TOKENS, SMALL | {"ffn_dim": 128, "word_embed_proj_dim": 64}),
    ("bart pegasus m2m_100", PAIRS, SEQ2SEQ),
    ("mt5 longt5", PAIRS, T5),
    ("hubert wavlm wav2vec2-conformer", AUDIO, SPEECH),
    ("dinov2", PIXELS, SMALL | {"patch_size": 16}),
    ("swin swinv2 focalnet", PIXELS, {"embed_dim": 24, "depths": [2, 2, 2, 2], "window_size": 2}),
    ("glpn pvt_v2", PIXELS, {}),
    ("mobilevitv2", PIXELS, {"width_multiplier": 0.5}),
]


@dataclass
class Subject:
    name: str
    inputs: dict[str, str]
    build: Callable[[], torch.nn.Module]


class FirstOutput(torch.nn.Module):
    def __init__(self, kind: str, names: list[str], options: dict[str, Any]) -> None:
        from transformers import AutoConfig, AutoModel

        super().__init__()
        config = AutoConfig.for_model(kind, use_cache=False, **options)
        self.model = AutoModel.from_config(config, attn_implementation="eager")  # type: ignore[no-untyped-call]
        self.names = names

    def forward(self, *args: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.names, args, strict=True)), return_dict=True)[0]


def subjects(every: int) -> Iterator[Subject]:
    from sweep_models import families

    for kinds, inputs, options in TRANSFORMERS:
        for kind in kinds.split():
            build = partial(FirstOutput, kind, list(inputs), options)
            yield Subject(f"transformers.{kind}", inputs, build)
    for family, members in islice(families(), 0, None, every):
        if members:
            yield Subject(family, PIXELS, members[0][1])


def tensors_of(inputs: dict[str, str], sizes: Sizes) -> Tensors:
    generator, made = torch.Generator().manual_seed(0), []
    for name, spec in inputs.items():
        shape = [sizes.get(dim) or int(dim) for dim in spec[4:-1].split(",")]
        if spec.startswith("f32"):
            made.append(torch.randn(shape, generator=generator))
        elif "mask" in name:
            mask = torch.randint(2, shape, generator=generator)
            made.append(mask.index_fill(-1, torch.tensor(0), 1))
        else:
            made.append(torch.randint(2, 50, shape, generator=generator))
    return made


def result_of(model: Any, inputs: Tensors) -> torch.Tensor | None:
    try:
        with torch.jit.optimized_execution(False):
            result: torch.Tensor = torch.jit._flatten((model(*inputs),))[0][0]
    except Exception:  # A model may raise anything at a size that it was not made for.
        return None
    return result


def baked(trace: Any, example: Tensors) -> Any:
    model = torch.jit.freeze(trace, optimize_numerics=False)
    reads = [node for node in model.graph.nodes() if node.kind() in SIZE_READS]
    probe = model.graph.copy()
    probe.eraseInput(0)
    probe.eraseOutput(0)
    for node in probe.nodes():
        if node.kind() in SIZE_READS:
            probe.registerOutput(node.output())
    probe.makeMultiOutputIntoTuple()
    with torch.jit.optimized_execution(False):
        values = torch._C._create_function_from_graph("probe", probe)(*example)
    for node, value in zip(reads, values, strict=True):
        with model.graph.insert_point_guard(node):
            node.output().replaceAllUsesWith(model.graph.insertConstant(value))
    torch._C._jit_pass_dce(model.graph)
    return model


def prepare(subject: Subject, stem: str) -> dict[str, Any]:
    """Writes both baked traces and the results to expect."""
    from sweep_models import parameter_count

    if MAX_PARAMETERS < parameter_count(subject.build) < float("inf"):
        return {"skipped": "too large"}
    torch.manual_seed(0)
    module, inputs = subject.build().eval(), subject.inputs
    for weight in module.parameters():
        if weight.min() == weight.max():  # A scale of 0 would hide its branch.
            weight.add_(torch.rand_like(weight) / 10)
    if inputs == PIXELS and result_of(module, tensors_of(inputs, SETTINGS[0] | {"B": 1})) is None:
        side = getattr(module, "pretrained_cfg", {}).get("input_size", [224])[-1]
        if side > 256:
            return {"skipped": "too large"}
        inputs = {"pixel_values": f"f32[B,3,{side},{side}]"}
    names = {dim for spec in inputs.values() for dim in spec[4:-1].split(",") if dim.isalpha()}
    first, *others = ({name: sizes[name] for name in sorted(names)} for sizes in SETTINGS)
    trace = torch.jit.trace(module, tuple(tensors_of(inputs, first)), check_trace=False)
    if not trace.inlined_graph.findAllNodes("aten::size"):
        return {"skipped": "nothing baked"}
    others = others[: 3 if len(names) == 1 else None]
    runs = [(sizes, result_of(trace, tensors_of(inputs, sizes))) for sizes in others]
    runs = [(sizes, result) for sizes, result in runs if result is not None]
    if len(runs) < 2:
        return {"skipped": "no other size"}
    model = baked(trace, tensors_of(inputs, first))
    if compared(model, inputs, runs) == "freed":
        return {"skipped": "nothing baked"}
    model.save(f"{stem}.1.pt")
    baked(trace, tensors_of(inputs, runs[0][0])).save(f"{stem}.2.pt")
    torch.save(runs, f"{stem}.runs")
    return {"inputs": inputs, "traced_at": [first, runs[0][0]]}


def compared(model: Any, inputs: dict[str, str], runs: list[tuple[Sizes, Any]]) -> str:
    outcome = "freed"
    for sizes, want in runs:
        got = result_of(model, tensors_of(inputs, sizes))
        scale = float(want.abs().nan_to_num().max())
        if got is None:
            outcome = f"narrow: fails at {sizes}"
        elif got.shape != want.shape or not torch.allclose(want, got, 1e-4, 1e-4 * scale, True):
            return f"wrong: at {sizes}"
    return outcome


def outcomes(case: dict[str, Any], stem: str) -> Iterator[str]:
    """From one trace, and from two."""
    import shapeprop

    model, runs = torch.jit.load(f"{stem}.1.pt"), torch.load(f"{stem}.runs")
    first, second = case["traced_at"]
    known: dict[str, str] = {}
    for others in ([], [(f"{stem}.2.pt", second)]):
        try:
            result = shapeprop.free_sizes(
                model, list(case["inputs"].values()), first, other_traces=others
            )
        except shapeprop.ModelError as error:
            yield f"refused: {error}"
            continue
        if result.fixed:
            yield f"refused: {result.fixed[0].message}"
            continue
        rewrites = str([(each.source, each.before, each.after) for each in result.rewrites])
        if rewrites not in known:
            known[rewrites] = compared(result.model, case["inputs"], runs)
        yield known[rewrites]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("only", nargs="*", help="such as transformers.bart; all by default")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="each Nth vision family")
    parser.add_argument("--bake-only", action="store_true", help="fill the folder, and stop")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_grad_enabled(False)
    args.folder.mkdir(parents=True, exist_ok=True)
    counts: list[Counter[str]] = [Counter(), Counter()]
    for subject in subjects(args.every):
        if args.only and subject.name not in args.only:
            continue
        start, stem = time.process_time(), str(args.folder / subject.name)
        if not (record := Path(f"{stem}.json")).exists():
            try:
                record.write_text(json.dumps(prepare(subject, stem)))
            except Exception as error:  # Building and tracing fail with errors of many types.
                record.write_text(json.dumps({"skipped": f"not traced: {str(error)[:100]!r}"}))
        case = json.loads(record.read_text())
        results = [case.get("skipped", "baked")]
        if "skipped" not in case and not args.bake_only:
            results = [" ".join(text.split())[:300] for text in outcomes(case, stem)]
            for count, text in zip(counts, results, strict=True):
                count[text.partition(":")[0]] += 1
        seconds = time.process_time() - start
        print(f"{subject.name:32} {seconds:5.1f} s  {' | '.join(results)}", flush=True)
    for label, count in zip(("one trace", "two traces"), counts, strict=True):
        print(f"{label}: freed {count['freed']}/{count.total()}; {dict(count)}")
    raise SystemExit(any(count["wrong"] for count in counts))


if __name__ == "__main__":
    main()
