"""The rules for ONNX Runtime's own operators, against its kernels at several sizes."""

import onnx
import pytest
from onnxruntime.tools.symbolic_shape_infer import SymbolicShapeInference

import shapeprop
from onnx_side.claims import check, dims, evaluate, parse, shapes

SIZES = [{"B": 1, "T": 7, "P": 8}, {"B": 3, "T": 12, "P": 9}, {"B": 2, "T": 5, "P": 22}]
X = "float[B,T,8] x"
PROJECTION = f"{X}, float[8,24] w, float[24] b"
SCALES = "float s, uint8 z"
IMAGE = f"uint8[B,4,T,P] x, {SCALES}"
LAST = f"uint8[B,T,P,4] x, {SCALES}"
CACHE = "float[B,2,P,4] pk, float[B,2,P,4] pv"
EMBEDDINGS = "int32[B,T] ids, {0}[5,8] w, {0}[64,8] p, {0}[8] g"
WINDOW = "kernel_shape = [3, 2], strides = [2, 3], pads = [1, 0, 1, 1]"


def total_length(*parts):
    """`total`, and `lengths` for each row, as GroupQueryAttention takes them."""
    sizes = " ".join(
        f"n{i} = Shape<start = {axis}, end = {axis + 1}>({name})"
        for i, (name, axis) in enumerate(parts)
    )
    return (
        f"{sizes} sum = {'Add(n0, n1)' if len(parts) > 1 else 'Identity(n0)'}"
        " total = Cast<to = 6>(sum) one = Constant<value = int32[1] {1}>() last = Sub(total, one)"
        " rows = Shape<end = 1>(x) lengths = Expand(last, rows)"
    )


# The inputs and the nodes of a graph to `y`. `ms` stands for com.microsoft.
EXACT = {
    "attention": (PROJECTION, "y, c = ms.Attention<num_heads = 2>(x, w, b)"),
    "attention of other widths": (
        PROJECTION,
        "y = ms.Attention<num_heads = 2, qkv_hidden_sizes = [6, 6, 12]>(x, w, b)",
    ),
    "attention with a past": (
        f"{PROJECTION}, float[2,B,2,P,4] past",
        "y, c = ms.Attention<num_heads = 2, unidirectional = 1>(x, w, b, , past)",
    ),
    "quantized attention": (
        f"uint8[B,T,8] x, uint8[8,24] w, float[24] b, {SCALES}, float[2,B,2,P,4] past",
        "y, c = ms.QAttention<num_heads = 2>(x, w, b, s, s, , z, z, past)",
    ),
    "cross attention": (
        f"{X}, float[B,P,8] k, float[B,P,6] v",
        "y, ck, cv = ms.MultiHeadAttention<num_heads = 2>(x, k, v)",
    ),
    "attention to keys by head": (
        f"{X}, {CACHE}",
        "y = ms.MultiHeadAttention<num_heads = 2>(x, pk, pv)",
    ),
    "heads with a past": (
        f"{X}, {CACHE}",
        "y, ck, cv, qk = ms.MultiHeadAttention<num_heads = 2>(x, x, x, , , , pk, pv)",
    ),
    "groups": (
        "float[B,T,32] x, float[B,T,16] k",
        f"{total_length(('x', 1))} y, ck, cv, qk = ms.GroupQueryAttention<num_heads = 4,"
        " kv_num_heads = 2, qk_output = 1>(x, k, k, , , lengths, total)",
    ),
    "packed groups with a past": (
        "float[B,1,64] x, float[B,2,P,8] pk",
        f"{total_length(('x', 1), ('pk', 2))} y, ck, cv = ms.GroupQueryAttention<num_heads = 4,"
        " kv_num_heads = 2>(x, , , pk, pk, lengths, total)",
    ),
    "groups with a buffer": (
        "float[B,T,64] x, float[B,2,10,8] pk",
        f"{total_length(('x', 1))} y, ck, cv = ms.GroupQueryAttention<num_heads = 4,"
        " kv_num_heads = 2>(x, , , pk, pk, lengths, total)",
    ),
    "rotary": (
        f"{X}, int64[B,T] at, float[64,2] c",
        "y = ms.RotaryEmbedding(x, at, c, c)",
    ),
    "activations": (
        f"{X}, float[8] b",
        "p = ms.BiasGelu(x, b) q = ms.FastGelu(p, b) r = ms.Gelu(q) y = ms.QuickGelu(r)",
    ),
    "norms": (
        f"{X}, float[1,T,8] skip, float[8] g",
        "p, , , sum = ms.SkipLayerNormalization(x, skip, g)"
        " q, , , rest = ms.SkipSimplifiedLayerNormalization(p, x, g)"
        " y, deviation = SimplifiedLayerNormalization(q, g)",
    ),
    "copies": (X, "h = MemcpyToHost(x) y = MemcpyFromHost(h)"),
    "embedding": (
        EMBEDDINGS.format("float"),
        "y, m, sum = ms.EmbedLayerNormalization(ids, , w, p, , g, g, ids)",
    ),
    "quantized embedding": (
        f"{EMBEDDINGS.format('uint8')}, {SCALES}",
        "y, m = ms.QEmbedLayerNormalization(ids, , w, p, , g, g, , s, s, , s, s, z, z, , z, z)",
    ),
    "experts": (
        f"{X}, float[2,8,8] w",
        "r = Flatten<axis = 2>(x) two = Constant<value_ints = [0, 1]>()"
        " p = Gather<axis = 1>(r, two) y = ms.MoE<k = 1>(x, p, w, , w)",
    ),
    "transposed product": (
        "float[B,8,T] x, float[P,8] w",
        "y = ms.FusedMatMul<transA = 1, transB = 1>(x, w)",
    ),
    "product of transposed batches": (
        "float[T,B,2,8] x, float[P,B,2,8] w",
        "y = ms.FusedMatMul<transBatchA = 1, transBatchB = 1, transB = 1>(x, w)",
    ),
    "product with a vector": (f"{X}, float[8] w", "y = ms.TransposeMatMul<transB = 1>(x, w)"),
    "gemm": (
        "float[T,8] x, float[P,8] w",
        'y = ms.FusedGemm<transB = 1, activation = "Relu">(x, w)',
    ),
    "quantized gemm": (
        f"uint8[8,T] x, uint8[P,8] w, {SCALES}",
        "y = ms.QGemm<transA = 1, transB = 1>(x, s, z, w, s, z)"
        " q = ms.QGemm<transA = 1>(x, s, z, x, s, z, , s, z)",
    ),
    "integer products": (
        f"{X}, uint8[8,P] w, {SCALES}",
        "p = ms.DynamicQuantizeMatMul(x, w, s) q = ms.QuantizeLinear(x, s, z)"
        " r = ms.DequantizeLinear(q, s, z) y = ms.MatMulIntegerToFloat(q, w, s, s)",
    ),
    "four bits": (
        "float[B,T,32] x, uint8[6,2,8] w, float[12] scales",
        "y = ms.MatMulNBits<K = 32, N = 6, bits = 4, block_size = 16>(x, w, scales)",
    ),
    "four bits by table": (
        "float[B,T,32] x, uint8[96] w, float[12] scales",
        "y = ms.MatMulBnb4<K = 32, N = 6, block_size = 16, quant_type = 1>(x, w, scales)",
    ),
    "packed table": (
        "int64[B,T] ids, uint8[5,16] w, float[5,2] scales",
        "y = ms.GatherBlockQuantized<block_size = 16>(w, ids, scales)",
    ),
    "quantized lstm": (
        "float[T,B,8] x, uint8[2,8,12] w, uint8[2,3,12] r, float[2] s, uint8[2] z",
        'y, h, c = ms.DynamicQuantizeLSTM<hidden_size = 3, direction = "bidirectional">'
        "(x, w, r, , , , , , s, z, s, z)",
    ),
    "quantized arithmetic": (
        f"uint8[B,1,4] x, uint8[T,1] w, bool[P,1,1,1] c, {SCALES}",
        "p = ms.QLinearAdd(x, s, z, w, s, z, s, z) q = ms.QLinearMul(w, s, z, x, s, z, s, z)"
        " r = ms.QLinearWhere(c, x, s, z, w, s, z, s, z)"
        " y = ms.QLinearConcat<axis = -2>(s, z, p, s, z, x, s, z, q, s, z)",
    ),
    "quantized activations": (
        IMAGE,
        "p = ms.QLinearSigmoid(x, s, z, s, z) q = ms.QLinearLeakyRelu(p, s, z, s, z)"
        " y = ms.QLinearSoftmax<opset = 13, axis = 1>(q, s, z, s, z)",
    ),
    "quantized pools": (
        IMAGE,
        f"p = ms.QLinearAveragePool<{WINDOW}, ceil_mode = 1>(x, s, z, s, z)"
        " y = ms.QLinearGlobalAveragePool(p, s, z, s, z)",
    ),
    "channels last": (
        f"{LAST}, uint8[6,4,3,2] w",
        f"p = ms.QLinearAveragePool<{WINDOW}, channels_last = 1>(x, s, z, s, z)"
        f" q = ms.QLinearConv<{WINDOW}, channels_last = 1>(x, s, z, w, s, z, s, z)"
        f" r = ms.NhwcMaxPool<{WINDOW}, ceil_mode = 1>(x)"
        " y = ms.QLinearGlobalAveragePool<channels_last = 1>(q, s, z, s, z)",
    ),
    "convolution": (
        "float[B,4,T,P] x, float[6,4,3,2] w",
        f'y = ms.FusedConv<{WINDOW}, activation = "Relu">(x, w)',
    ),
}

# These have kernels only for GPUs, so ONNX Runtime's own shape inference stands in.
LATENTS = "float[B,T,P,8] x, float[8] g"
WITHOUT_CPU_KERNEL = {
    "BiasAdd": (f"{X}, float[8] b", "y = ms.BiasAdd(x, b, x)"),
    "BiasSplitGelu": (f"{X}, float[8] b", "y = ms.BiasSplitGelu(x, b)"),
    "GemmFastGelu": (PROJECTION, "y = ms.GemmFastGelu(x, w, b)"),
    "GroupNorm": (LATENTS, "y = ms.GroupNorm<groups = 2, activation = 0>(x, g, g)"),
    "SkipGroupNorm": (LATENTS, "n, y = ms.SkipGroupNorm<groups = 2, activation = 0>(x, g, g, x)"),
    "LongformerAttention": (
        f"{PROJECTION}, float[B,T] m, int32[B,T] g",
        "y = ms.LongformerAttention<num_heads = 2, window = 2>(x, w, b, m, w, b, g)",
    ),
}


def model_of(inputs, nodes):
    nodes = nodes.replace("ms.", "com.microsoft.")
    model = parse(f"({inputs}) => (float[] y) {{ {nodes} }}")
    model.graph.output[0].ClearField("type")
    if ", qk =" in nodes:  # Only the file can say what type the scores have.
        scores = onnx.helper.make_tensor_value_info("qk", onnx.TensorProto.FLOAT, None)
        model.graph.value_info.append(scores)
    return model


@pytest.mark.parametrize("name", EXACT)
def test_each_dim_is_exact(name):
    model = shapeprop.annotate(model_of(*EXACT[name]))
    made = {output for node in model.graph.node for output in node.output if output}
    assert made <= shapes(model).keys()
    for sizes in SIZES:
        scale = {"s": 0.5} if "float s" in EXACT[name][0] else {}
        assert not check(model, sizes, **scale)


@pytest.mark.parametrize("name", WITHOUT_CPU_KERNEL)
def test_operators_for_gpus_agree_with_the_runtimes_inference(name):
    model = model_of(*WITHOUT_CPU_KERNEL[name])
    claimed = shapes(shapeprop.annotate(model))["y"]
    for sizes in SIZES:
        fixed = onnx.ModelProto()
        fixed.CopyFrom(model)
        for info in fixed.graph.input:
            for dim, size in zip(info.type.tensor_type.shape.dim, dims(info), strict=True):
                dim.dim_value = evaluate(size, sizes)
        wanted = shapes(SymbolicShapeInference.infer_shapes(fixed))["y"]
        assert [evaluate(dim, sizes) for dim in claimed] == wanted


def test_a_convolution_with_channels_last_is_the_standard_one_transposed():
    model = model_of(
        f"{LATENTS}, float[6,3,2,8] w",
        f"y = ms.NhwcConv<{WINDOW}>(x, w) image = Transpose<perm = [0, 3, 1, 2]>(x)"
        f" kernel = Transpose<perm = [0, 3, 1, 2]>(w) first = Conv<{WINDOW}>(image, kernel)"
        " last = Transpose<perm = [0, 2, 3, 1]>(first)",
    )
    stated = shapes(shapeprop.annotate(model))
    assert stated["y"] == stated["last"] == ["B", "(T + 1)//2", "(P + 2)//3", 6]


def test_a_cache_that_may_be_a_buffer_is_left_open():
    model = model_of(
        f"{PROJECTION}, float[2,B,2,64,4] past, int32 filled",
        "y, c = ms.Attention<num_heads = 2, past_present_share_buffer = 1>"
        "(x, w, b, , past, , filled)",
    )
    assert shapes(shapeprop.annotate(model))["c"] == [2, "B", 2, "u0", 4]


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("y = ms.Attention<num_heads = 0>(x, w, b)", "heads"),
        ("y = ms.Attention<num_heads = 2, qkv_hidden_sizes = [8]>(x, w, b)", "3 numbers"),
        ("y = ms.MultiHeadAttention<num_heads = 2>(x, b, b)", "rank"),
        ("y = ms.MatMulNBits<K = 8, N = -1>(x, w, b)", "negative"),
        ("y = ms.QLinearConcat<axis = 0>(x)", "nothing to join"),
    ],
)
def test_a_malformed_node_is_refused(nodes, cause):
    with pytest.raises(shapeprop.ModelError, match=cause):
        shapeprop.annotate(model_of(PROJECTION, nodes))
