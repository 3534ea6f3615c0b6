"""A slice of the OpInfo proof. `scripts/operators/prove_opinfo.py` runs it whole."""

import pytest
import torch

import shapeprop
from rules import oracle
from rules.opinfo import ENTRIES, judge_entry, judge_errors
from shapeprop import rules

# These kernels crash on sizes that they do not check.
UNGUARDED = ("batch_norm", "lu_unpack", "embedding_bag", "segment_reduce", "backward")
# Each has a quirk that a rule once missed, mostly at a size of 0.
QUIRKS = [
    "addmv",
    "cholesky",
    "gradient",
    "nn.functional.binary_cross_entropy_with_logits",
    "nn.functional.conv_transpose3d",
    "nn.functional.pixel_unshuffle",
]
ARGUMENT_QUIRKS = [
    "diff",
    "matmul",
    "native_group_norm",
    "constant_pad_nd",
    "repeat",
    "trapezoid",
    "linalg.vecdot",
    "linalg.eigh",
    "linalg.lstsq",
    "linalg.solve_triangular",
]
# Their samples take long to make.
SLOW = ("max_pool", "max_unpool", "linear_cross_entropy", "svd_lowrank", "pca_lowrank")

pytestmark = pytest.mark.filterwarnings("ignore")


def test_a_few_samples_of_every_entry():
    faults, exact = [], []
    for position, (name, entry) in enumerate(ENTRIES.items()):
        if any(part in name for part in SLOW):
            continue
        variants = 0 if any(part in name for part in UNGUARDED) else 3
        floats = list(judge_entry(entry, torch.float32, limit=2, variants=variants))
        dtype = (
            torch.int64,
            torch.bool,
        )[position % 2]
        others = judge_entry(entry, dtype, limit=1, variants=0, strided=True)
        faults += [f"{name}: {fault}" for each in (*floats, *others) for fault in each.faults]
        if floats:
            exact.append(not any(verdict.inexact for verdict in floats))
    assert faults == []
    assert len(exact) > 600
    assert sum(exact) >= 0.95 * len(exact)


@pytest.mark.parametrize("name", QUIRKS)
def test_quirks_at_many_sizes(name):
    verdicts = list(judge_entry(ENTRIES[name], torch.float32, variants=25))
    assert verdicts
    assert [fault for verdict in verdicts for fault in verdict.faults] == []


@pytest.mark.parametrize("name", ARGUMENT_QUIRKS)
def test_quirks_with_other_arguments(name):
    verdicts = list(judge_entry(ENTRIES[name], torch.float32, variants=2, neighbours=64))
    assert verdicts
    assert [fault for verdict in verdicts for fault in verdict.faults] == []


@pytest.mark.parametrize(
    "name", ["cat", "view", "nn.functional.conv2d", "nn.functional.avg_pool2d", "amax", "diagonal"]
)
def test_faulty_shapes_are_contradictions(name):
    errors = list(judge_errors(ENTRIES[name]))
    assert errors
    assert [message for message, found in errors if not found] == []


@torch.library.custom_op("shapeprop_test::double", mutates_args=())
def double(x: torch.Tensor) -> torch.Tensor:
    return x * 2


@pytest.mark.parametrize(
    "rule",
    [
        lambda x: rules.Tensor(torch.int64, x.shape),
        lambda x: rules.Tensor(x.dtype, [x.shape[0]] * 2),
        lambda x: rules.Tensor(x.dtype, [rules.fresh_size(x.shape[0]), rules.fresh_size(3)]),
        lambda x: rules.require(x.shape[0] >= 1) or x,
    ],
)
def test_the_oracle_catches_a_rule_that_fits_only_the_example(rule):
    shapeprop.register_rule("shapeprop_test::double")(rule)
    example = [torch.ones(3, 3)]
    assert oracle.judge(oracle.trace(lambda x: double(x), example), example, variants=40).faults
