"""Each rule against ONNX Runtime at several sizes, with and without the simplifier."""

import onnx
import pytest

from onnx_side.claims import annotated, check, shapes
from shapeprop.annotation import operators_with_rules

SIZES = [{"B": 1, "H": 7, "W": 8}, {"B": 3, "H": 12, "W": 9}, {"B": 2, "H": 17, "W": 22}]
MAX = 2**63 - 1


def ints(**lists):
    return " ".join(f"{name} = Constant<value_ints = {list(v)}>()" for name, v in lists.items())


def scalars(**numbers):
    return " ".join(f"{name} = Constant<value_int = {v}>()" for name, v in numbers.items())


def floats(name, *values):
    return f"{name} = Constant<value_floats = {[float(v) for v in values]}>()"


def weights(name, *dims):
    return f"{ints(**{name + 's': dims})} {name} = ConstantOfShape({name}s)"


HEIGHT = "h = Shape<start = 2, end = 3>(x) hs = Squeeze(h)"
ZEROS = "y = ConstantOfShape(n)"

# The body of a graph from `x: f32[B,4,H,W]` to `y`, in which every dim must come out exact.
EXACT = {
    "conv": f"{weights('w', 6, 2, 3, 2)} y = Conv<group = 2, strides = [2, 3], pads = [1, 0, 2, 1],"
    " dilations = [2, 1]>(x, w)",
    "conv same": f'{weights("w", 6, 4, 3, 3)} y = Conv<auto_pad = "SAME_LOWER", strides = [2, 3]>'
    "(x, w)",
    "conv transpose": f"{weights('w', 4, 3, 3, 3)} y = ConvTranspose<group = 2, strides = [2, 3],"
    " pads = [1, 0, 1, 1], output_padding = [1, 2]>(x, w)",
    "conv transpose same": f'{weights("w", 4, 3, 3, 3)} y = ConvTranspose<auto_pad = "SAME_UPPER",'
    " strides = [2, 3]>(x, w)",
    "ceil pool": "y, i = MaxPool<kernel_shape = [2, 3], strides = [3, 2], pads = [1, 1, 1, 1],"
    " ceil_mode = 1>(x)",
    "average pool": "y = AveragePool<kernel_shape = [2, 2], strides = [3, 2], ceil_mode = 1>(x)",
    "global pool": "y = GlobalAveragePool(x)",
    "unpool": "z = Sub(x, x) i = Cast<to = 7>(z)"
    " y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 3]>(x, i)",
    "resize by scales": f"{floats('s', 1, 1, 2, 0.5)} y = Resize(x, , s)",
    "resize to sizes": f"{HEIGHT} {ints(c=[5])} n = Concat<axis = 0>(c, h)"
    " y = Resize<axes = [2, 3]>(x, , , n)",
    "slice": f"{ints(s=[-9, 1], e=[MAX, 10], a=[2, -1], t=[2, 3])} y = Slice(x, s, e, a, t)",
    "slice backwards": f"{ints(s=[-1, -10], e=[-MAX, -MAX], a=[2, 3], t=[-2, -1])}"
    " y = Slice(x, s, e, a, t)",
    "slice to a size": f"{HEIGHT} {ints(s=[1], a=[3])} y = Slice(x, s, h, a)",
    "reshape": f"{ints(s=[0, 2, -1, 2])} y = Reshape(x, s)",
    "flatten": "y = Flatten<axis = -1>(x)",
    "squeeze": f"{ints(a=[-1, 1])} u = Unsqueeze(x, a) y = Squeeze(u, a)",
    "pad": f"{HEIGHT} {ints(c=[-1, 2, 0], a=[2, 0])} p = Concat<axis = 0>(h, c) y = Pad(x, p, , a)",
    "pad as torch lowers it": f"{HEIGHT} {ints(c=[1, 2, 3, 0, 0, 0, 0], r=[-1, 2], f=[-1])}"
    f" {ints(e=[-MAX], a=[0])} p = Concat<axis = 0>(h, c) q = Reshape(p, r)"
    " b = Slice(q, f, e, a, f) t = Transpose(b) u = Reshape(t, f) y = Pad(x, u)",
    "tile": f"{HEIGHT} {ints(c=[2, 1, 3])} r = Concat<axis = 0>(c, h) y = Tile(x, r)",
    "expand as torch lowers it": f"{HEIGHT} {ints(c=[-1, -1, -1, -1], m=[-1], o=[1])}"
    " n = Concat<axis = 0>(h, c) q = Equal(n, m) t = Where(q, o, n) y = Expand(x, t)",
    "split unevenly": "a, y = Split<axis = 2, num_outputs = 2>(x)",
    "gather": f"{HEIGHT} {scalars(z=0, t=2)} i = Range(z, hs, t) y = Gather<axis = 2>(x, i)",
    "gather nd": f"{ints(s=[5, 2])} i = ConstantOfShape<value = int64[1] {{0}}>(s)"
    " y = GatherND(x, i)",
    "reduce": f"{ints(a=[-1, 1])} y = ReduceMean<keepdims = 0>(x, a)",
    "arg max": "i = ArgMax<axis = 1>(x) y = Cast<to = 1>(i)",
    "top k": f"{HEIGHT} {ints(c=[2])} k = Div(h, c) y, i = TopK<axis = 2>(x, k)",
    "matmul": "t = Transpose<perm = [0, 1, 3, 2]>(x) y = MatMul(t, x)",
    "gemm": "f = Flatten<axis = 3>(x) y = Gemm<transA = 1>(f, f)",
    "einsum": 'y = Einsum<equation = "b...hw,b...hv->...wv">(x, x)',
    "implicit einsum": 'y = Einsum<equation = "zc...">(x)',
    "depth to space": "y = DepthToSpace<blocksize = 2>(x)",
    "layer norm": "s = Shape<start = 2>(x) w = ConstantOfShape(s)"
    " n, y, d = LayerNormalization<axis = 2>(x, w)",
    "lstm": f"{ints(a=[3])} m = ReduceSum<keepdims = 0>(x, a) t = Transpose<perm = [2, 0, 1]>(m)"
    f" {weights('w', 2, 12, 4)} {weights('r', 2, 12, 3)} y, s, c = LSTM<hidden_size = 3,"
    ' direction = "bidirectional">(t, w, r)',
    "one hot": f"{HEIGHT} {floats('v', 0, 1)} i = Cast<to = 7>(x) y = OneHot<axis = 1>(i, hs, v)",
    "grid sample": f"{ints(s=[0, -1, 2, 2])} g = Reshape(x, s) y = GridSample(x, g)",
    "stft": f"{ints(s=[0, -1, 1])} {scalars(t=5, n=16)} g = Reshape(x, s) y = STFT(g, t, , n)",
    "dft": f"{ints(s=[0, -1, 1])} g = Reshape(x, s) y = DFT<onesided = 1>(g)",
    "div truncates": f"{HEIGHT} {ints(c=[10], d=[3])} a = Sub(c, h) q = Div(a, d) n = Add(q, c)"
    f" {ZEROS}",
    "mod has the divisor's sign": f"{HEIGHT} {ints(c=[10], d=[3])} a = Sub(c, h) n = Mod(a, d)"
    f" {ZEROS}",
    "fmod has the dividend's sign": f"{HEIGHT} {ints(c=[10], d=[3])} a = Sub(c, h)"
    f" q = Mod<fmod = 1>(a, d) n = Add(q, c) {ZEROS}",
    "sizes through floats": f"{HEIGHT} {floats('d', 3)} f = Cast<to = 1>(h) q = Div(f, d)"
    f" c = Ceil(q) n = Cast<to = 7>(c) {ZEROS}",
    "product of a shape": f"s = Shape(x) n = ReduceProd(s) {ZEROS}",
    "float range": f"{HEIGHT} f = Cast<to = 1>(hs) a = Constant<value_float = 1.0>()"
    " t = Constant<value_float = 2.0>() y = Range(a, f, t)",
    "sequence": f"{scalars(n=2, i=-1)} s = SplitToSequence<axis = 1>(x, n) t = SequenceInsert(s, x)"
    " e = SequenceAt(t, i) y = ConcatFromSequence<axis = 1>(t)",
    "sequence of symbolic length": "s = SplitToSequence<axis = 2, keepdims = 0>(x)"
    " y = ConcatFromSequence<axis = 0, new_axis = 1>(s)",
}

# Here the specification and the runtime differ, or rounding decides: a claim must only be true.
OPEN = {
    "scale that rounds": f"{floats('s', 1, 1, 0.7, 1.3)} y = Resize(x, , s)",
    "valid ceil pool": 'y = MaxPool<kernel_shape = [2, 2], strides = [3, 3], auto_pad = "VALID",'
    " ceil_mode = 1>(x)",
    "dilated same pool": "y = MaxPool<kernel_shape = [2, 2], dilations = [2, 2],"
    ' auto_pad = "SAME_UPPER">(x)',
    "backwards to the largest integer": f"{ints(s=[-1], e=[MAX], a=[2])} y = Slice(x, s, e, a, s)",
    "squeeze of a dim that may be 1": "y = Squeeze(x)",
    "non zero": "i = NonZero(x) y = Cast<to = 1>(i)",
    "unique": "y, a, b, c = Unique<axis = 2>(x)",
}


def graph(body):
    return f"(float[B,4,H,W] x) => (float[] y) {{ {body} }}"


@pytest.mark.parametrize("simplify", [False, True])
@pytest.mark.parametrize("name", EXACT)
def test_exact(name, simplify):
    model = annotated(graph(EXACT[name]), *SIZES, simplify=simplify)
    assert check(model, SIZES[0]) == set()
    assert {o for node in model.graph.node for o in node.output} - set(shapes(model)) == set()
    onnx.checker.check_model(model, full_check=True)


@pytest.mark.parametrize("name", OPEN)
def test_open(name):
    assert "y" in check(annotated(graph(OPEN[name]), *SIZES), SIZES[0])


def test_a_size_from_data_has_one_name_in_all_its_uses():
    text = f"""(float[T] x, int64[1] n) => (float[] y, float[] z) {{
        {ints(c=[2])} y = ConstantOfShape(n) m = Mul(n, c) z = ConstantOfShape(m) }}"""
    found = shapes(annotated(text, {"T": 2, "n": [3]}, {"T": 2, "n": [0]}))
    assert (found["y"], found["z"]) == (["u0"], ["2*u0"])


def test_integers_that_wrap_are_not_folded():
    text = f"""(int64 n) => (int64 y) {{
        {scalars(c=2**32)} m = Mul(n, c) y = Div(m, c) }}"""
    annotated(text, {"n": 2**40 + 5}, simplify=True)


def test_the_schema_covers_an_operator_with_no_rule():
    text = "(int64[B,3] x) => (float[] y) { y = ai.onnx.ml.OneHotEncoder<cats_int64s = [0, 1]>(x) }"
    with pytest.warns(match=r"ai.onnx.ml::OneHotEncoder \(1\)"):
        assert shapes(annotated(text, {"B": 2}))["y"] == ["u0", 3, 2]


def test_the_whole_default_domain_has_rules():
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    of_the_runtime = {"MemcpyFromHost", "MemcpyToHost", "SimplifiedLayerNormalization"}
    assert set(operators_with_rules()) == standard | of_the_runtime
