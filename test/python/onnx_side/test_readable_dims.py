"""Dims stay short: one symbol for one count, and a name for what is long."""

import io
import json

import onnx
import pytest
import torch
import torchvision

import shapeprop
from onnx_side.claims import annotated, check, definitions, evaluate, parse, shapes

SIZES = [{"B": 1, "H": 7, "W": 8}, {"B": 3, "H": 12, "W": 3}, {"B": 2, "H": 4, "W": 22}]


@torch.jit.script
def centre_crop(x):
    top, left = (x.shape[2] - 8) // 2, (x.shape[3] - 8) // 2
    return x[:, :, top : top + 8, left : left + 8].flatten(2)


def real_size(sizes):
    return centre_crop(torch.ones(1, 3, sizes["H"], sizes["W"])).shape[2]


@pytest.fixture(scope="module")
def cropped():
    file = io.BytesIO()
    summary = shapeprop.export_specs(centre_crop, ["f32[B,3,H,W]"], file, output_names=["y"])
    return file.getvalue(), summary


def test_the_report_defines_a_long_dim_once():
    analysis = shapeprop.analyze(centre_crop, ["f32[B,3,H,W]"])
    name = analysis.outputs[0].shape[2]
    text = analysis.definitions[name]
    assert len(name) < 20 and 60 < len(text) < 120
    assert analysis.to_json().count(text) == 1
    assert analysis.symbols == ["B", "H", "W"]
    for sizes in ({"B": 1, "H": h, "W": w} for h in range(1, 12) for w in (2, 5, 8, 30)):
        size = real_size(sizes)
        assert analysis.evaluate(name, **sizes) == evaluate(text, sizes) == size
        assert analysis.accepts(**sizes, **{name: size})
        assert analysis.accepts(**sizes, **{name: size + 1}) is False


def test_a_promise_removes_the_cases_of_a_crop():
    analysis = shapeprop.analyze(centre_crop, ["f32[B,3,H,W]"], assume=["H >= 8", "W >= 8"])
    assert analysis.outputs[0].shape == ("B", 3, 64)
    assert not analysis.definitions


def test_a_rounded_size_is_exact():
    @torch.jit.script
    def offset(x):
        return int(round((x.size(0) - 9) / 4.0))  # noqa: RUF046

    claim = shapeprop.analyze(offset, ["f32[H]"]).outputs[0].value
    for height in range(1, 30):
        assert evaluate(claim, {"H": height}) == offset(torch.ones(height))


def test_the_crop_of_torchvision_has_the_size_that_was_asked_for():
    crop = torch.jit.script(torchvision.transforms.CenterCrop((8, 8)))
    analysis = shapeprop.analyze(crop, ["f32[B,3,H,W]"], assume=["H >= 8", "W >= 8"])
    assert analysis.outputs[0].shape == ("B", 3, 8, 8)


def test_the_file_defines_a_long_dim(cropped):
    model = onnx.load_from_string(cropped[0])
    assert list(definitions(model)) == [shapes(model)["y"][2]]
    for sizes in SIZES:
        assert not check(model, sizes)


def test_annotating_again_changes_nothing(cropped):
    once = shapeprop.annotate(onnx.load_from_string(cropped[0]))
    assert list(definitions(once)) == [shapes(once)["y"][2]]
    assert shapeprop.annotate(once) == once
    assert not check(once, SIZES[0])


def test_a_definition_that_is_no_longer_used_goes(cropped):
    model = shapeprop.annotate(onnx.load_from_string(cropped[0]), assume=["H >= 8", "W >= 8"])
    assert shapes(model)["y"] == ["B", 3, 64]
    assert definitions(model) == {}


def redefined(file, value):
    model = onnx.load_from_string(file)
    (entry,) = (each for each in model.metadata_props if each.key == "shapeprop.definitions")
    entry.value = value or json.dumps(dict.fromkeys(definitions(model), "H*W + 1"))
    return model


def test_a_false_definition_is_found(cropped):
    file, summary = cropped
    assert shapeprop.verify(centre_crop, file, summary).status == "passed"
    false = redefined(file, None)
    assert shapeprop.verify(centre_crop, false.SerializeToString(), summary).status == "failed"
    with pytest.warns(shapeprop.ShapeWarning, match="was declared"):
        assert not check(shapeprop.annotate(false), SIZES[0])


@pytest.mark.parametrize("value", ["{", "[1]"])
def test_malformed_definitions_are_refused(cropped, value):
    model = redefined(cropped[0], value)
    with pytest.raises(shapeprop.UsageError, match="definitions are malformed"):
        shapeprop.annotate(model)
    with pytest.raises(shapeprop.UsageError, match="definitions are malformed"):
        shapeprop.verify(centre_crop, model.SerializeToString(), cropped[1])


def test_a_long_name_of_the_users_stays():
    name = "n" * 70
    model = shapeprop.annotate(parse(f"(float[{name}] x) => (float[?] y) {{ y = Relu(x) }}"))
    assert shapes(model)["y"] == [name]
    assert not definitions(model)


def test_one_mask_has_one_count():
    model = annotated(
        """(bool[B,H,1] m, float[B,H,W] x, bool[B,H,1] other) => (int64[3,?] y) {
          y = NonZero(m) again = NonZero(m) unrelated = NonZero(other)
          f = Flatten(m) c = Cast<to = 1>(f) flat = NonZero(c)
          s = Shape(x) e = Expand(m, s) wide = NonZero(e)
          n = Not(m) rest = NonZero(n)
        }""",
        *SIZES,
    )
    counts = [
        shapes(model)[name][1] for name in ("y", "again", "flat", "wide", "rest", "unrelated")
    ]
    assert counts == ["u0", "u0", "u0", "W*u0", "B*H - u0", "u1"]
    for sizes in SIZES:
        mask = torch.arange(sizes["B"] * sizes["H"]).view(sizes["B"], -1, 1) % 3 == 0
        assert check(model, sizes | {"u0": int(mask.sum())}, m=mask.numpy()) == {"unrelated"}


def test_a_cast_that_may_make_zeros_has_its_own_count():
    model = annotated(
        "(float[B,H] x) => (int64[2,?] y) { y = NonZero(x) i = Cast<to = 7>(x) z = NonZero(i) }",
        *SIZES,
    )
    assert shapes(model)["y"] != shapes(model)["z"]


def test_a_count_from_one_trip_is_not_that_of_the_next():
    annotated(
        """(bool[H] m) => (bool[?] y) {
          trips = Constant<value_int = 3>()
          y = Loop(trips, , m) <body = b (int64 i, bool go, bool[?] now) => (bool on, bool[?] to) {
            on = Identity(go) found = NonZero(now) to = Concat<axis = 0>(now, m)
          }>
        }""",
        *SIZES,
    )
