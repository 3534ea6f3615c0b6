"""Attention with shared heads, and the fused layers of a transformer."""


def repeated_heads(x: Tensor, heads: int):
    shared = torch.div(torch.arange(heads), heads // x.size(-3), rounding_mode="trunc")
    return x.index_select(-3, shared)


@decomposes("scaled_dot_product_attention")
def grouped_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    dropout: float,
    causal: bool,
    scale: float | None,
    grouped: bool,
):
    k, v = repeated_heads(k, q.size(-3)), repeated_heads(v, q.size(-3))
    return torch.scaled_dot_product_attention(q, k, v, mask, dropout, causal, scale=scale)


def projected_heads(x: Tensor, weight: Tensor, bias: Tensor, part: int, width: int, heads: int):
    y = torch.linear(x, weight.narrow(0, part * width, width), bias.narrow(0, part * width, width))
    return y.reshape([x.size(0), x.size(1), heads, width // heads]).transpose(1, 2)


@decomposes("_native_multi_head_attention")
def multi_head_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    width: int,
    heads: int,
    weight: Tensor,
    bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None,
    need_weights: bool,
    average: bool,
    mask_type: int | None,
):
    queries = projected_heads(q, weight, bias, 0, width, heads) * (width // heads) ** -0.5
    scores = queries.matmul(projected_heads(k, weight, bias, 1, width, heads).transpose(2, 3))
    if mask is not None:
        hidden = mask.to(torch.bool)
        if mask.dim() == 2 and mask_type is not None and mask_type == 1:
            hidden = hidden.unsqueeze(1).unsqueeze(1)
        scores = scores.masked_fill(hidden, -math.inf)
    weights = scores.softmax(-1)
    mixed = weights.matmul(projected_heads(v, weight, bias, 2, width, heads)).transpose(1, 2)
    y = torch.linear(mixed.reshape([q.size(0), q.size(1), width]), out_weight, out_bias)
    return y, (weights.mean([1]) if average else weights)


@decomposes("_transformer_encoder_layer_fwd")
def encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    weight: Tensor,
    bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    gelu: bool,
    norm_first: bool,
    eps: float,
    scale1: Tensor,
    shift1: Tensor,
    scale2: Tensor,
    shift2: Tensor,
    weight1: Tensor,
    bias1: Tensor,
    weight2: Tensor,
    bias2: Tensor,
    mask: Tensor | None,
    mask_type: int | None,
):
    y = torch.layer_norm(x, [width], scale1, shift1, eps) if norm_first else x
    attended, _ = multi_head_attention(
        y, y, y, width, heads, weight, bias, out_weight, out_bias, mask, False, False, mask_type
    )
    x = x + attended
    if not norm_first:
        x = torch.layer_norm(x, [width], scale1, shift1, eps)
    y = torch.layer_norm(x, [width], scale2, shift2, eps) if norm_first else x
    y = torch.linear(y, weight1, bias1)
    x = x + torch.linear(torch.gelu(y) if gelu else y.relu(), weight2, bias2)
    return x if norm_first else torch.layer_norm(x, [width], scale2, shift2, eps)
