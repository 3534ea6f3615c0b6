"""TorchScript's functions of numbers and strings, on constants and on sizes."""

import pytest
from exported import exported, output_shapes, script

import shapeprop


@pytest.mark.parametrize(
    "number",
    [
        "int(math.degrees(math.atan2(1.0, 3.0)))",
        "int(math.log(10000.0) * math.cosh(0.5))",
        "int(math.gamma(4.0))",
        "int(math.modf(7.5)[1])",
        "math.frexp(40.0)[1]",
        "ord('Mean'.lower()[1])",
        "len('a, b, c'.split(', ')[1:])",
        "len('-'.join(['a', 'b']).replace('-', '---'))",
        "3 if 'a' + 'scatter_max'[-3:] == 'amax' else 4",
        "3 if 'max' in 'amax' and 'amax'.endswith('ax') else 4",
        "3 if 'sum' in ['add', 'mean'] else 4",
        "sorted([5, 2, 9])[1] + [4, 7, 4].count(4) + [4, 7].index(7)",
        "x.element_size() + x.to(torch.cdouble).element_size() + (x > 0).element_size()",
        "x.to(torch.promote_types(torch.int8, torch.uint8)).element_size()",
        "x.to(torch.result_type(x.half(), 2.0)).element_size()",
        "len('x=1'.partition('=')[2]) + 'abc'.find('c')",
    ],
)
def test_a_function_of_constants_is_a_constant(number):
    proto = exported(script(f"x.repeat(1, {number})"), "f32[B,1]")
    assert isinstance(output_shapes(proto)[0][1], int)


@pytest.mark.parametrize(
    "number",
    [
        "math.radians(x.size(0))",
        "math.degrees(float(x.sum()))",
        "float(math.isfinite(float(x[0].relu().log())))",
    ],
)
def test_a_function_of_a_number_that_is_known_at_run_time(number):
    exported(script(f"x * {number}"), "f32[B,1]")


def test_a_function_that_fails_on_its_constants_is_not_folded():
    analysis = shapeprop.analyze(script("x.repeat('abc'.index('d'))"), ["f32[N]"])
    assert [rule.op for rule in analysis.missing_rules] == ["aten::index"]
