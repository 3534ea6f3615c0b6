"""Loss functions. A reduction is 0 for none, 1 for the mean and 2 for the sum."""


def reduced_loss(losses: Tensor, reduction: int):
    if reduction == 0:
        return losses
    return losses.mean() if reduction == 1 else losses.sum()


def log_product(factor: Tensor, x: Tensor):
    """`factor * log(x)`, and 0 where the factor is."""
    return factor * x.masked_fill(factor == 0, 1).log()


def class_loss(
    scores: Tensor,
    target: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    smoothing: float,
):
    """The loss for logarithms of probabilities, and the weight of the targets that count."""
    axis = 0 if scores.dim() == 1 else 1
    classes = (target.reshape([1]) if axis == 0 else target.unsqueeze(1)).to(torch.int64)
    skipped = classes == ignored
    classes = classes.masked_fill(skipped, 0)
    losses = -scores.gather(axis, classes)
    shares = torch.ones_like(losses)
    if weight is not None:
        shares = widened(flat(weight))[classes]
        losses = losses * shares
        scores = scores * along(flat(weight), axis, scores.dim())
    if smoothing > 0:
        losses = losses * (1 - smoothing) - scores.mean([axis], True) * smoothing
    losses = losses.masked_fill(skipped, 0).squeeze(axis)
    total = shares.masked_fill(skipped, 0).sum()
    if reduction == 0:
        return losses, total
    return losses.sum() / total if reduction == 1 else losses.sum(), total


@decomposes("nll_loss nll_loss2d nll_loss_nd")
def nll_loss(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int):
    return class_loss(widened(x), target, weight, reduction, ignored, 0.0)[0]


@decomposes("cross_entropy_loss")
def cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int, smoothing: float
):
    axis = 0 if x.dim() == 1 else 1
    scores = widened(x).log_softmax(axis)
    if not target.is_floating_point():
        return class_loss(scores, target, weight, reduction, ignored, smoothing)[0]
    if smoothing > 0:
        target = widened(target) * (1 - smoothing) + smoothing / x.size(axis)
    if weight is not None:
        scores = scores * along(weight, axis, x.dim())
    return reduced_loss(-(scores * target).sum([axis]), reduction)


@decomposes("mse_loss")
def mse_loss(x: Tensor, target: Tensor, reduction: int):
    return reduced_loss((widened(x) - target).square(), reduction)


@decomposes("l1_loss")
def l1_loss(x: Tensor, target: Tensor, reduction: int):
    return reduced_loss((x - target).abs(), reduction)


@decomposes("smooth_l1_loss")
def smooth_l1_loss(x: Tensor, target: Tensor, reduction: int, beta: float):
    gap = (widened(x) - target).abs()
    if beta == 0:
        return reduced_loss(gap, reduction)
    return reduced_loss(torch.where(gap < beta, 0.5 * gap * gap / beta, gap - beta / 2), reduction)


@decomposes("huber_loss")
def huber_loss(x: Tensor, target: Tensor, reduction: int, delta: float):
    gap = (widened(x) - target).abs()
    losses = torch.where(gap < delta, 0.5 * gap * gap, delta * (gap - delta / 2))
    return reduced_loss(losses, reduction)


@decomposes("kl_div")
def kl_div(x: Tensor, target: Tensor, reduction: int, is_log: bool):
    target = widened(target)
    if is_log:
        return reduced_loss(target.exp() * (target - x), reduction)
    return reduced_loss(log_product(target, target) - target * x, reduction)


@decomposes("binary_cross_entropy")
def binary_cross_entropy(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int):
    x = widened(x)
    target = widened(target).reshape(x.size())
    losses = (target - 1) * torch.log1p(-x).clamp_min(-100) - target * x.log().clamp_min(-100)
    return reduced_loss(losses if weight is None else losses * weight, reduction)


@decomposes("binary_cross_entropy_with_logits")
def binary_cross_entropy_with_logits(
    x: Tensor, target: Tensor, weight: Tensor | None, positive_weight: Tensor | None, reduction: int
):
    x = widened(x)
    positive = target if positive_weight is None else target * positive_weight
    losses = (target - 1) * torch.log_sigmoid(-x) - positive * torch.log_sigmoid(x)
    return reduced_loss(losses if weight is None else losses * weight, reduction)


@decomposes("soft_margin_loss")
def soft_margin_loss(x: Tensor, target: Tensor, reduction: int):
    return reduced_loss(torch.log1p((-widened(x) * target).exp()), reduction)


@decomposes("hinge_embedding_loss")
def hinge_embedding_loss(x: Tensor, target: Tensor, margin: float, reduction: int):
    apart = torch.where(target != 1, (margin - x).clamp_min(0), 0)
    return reduced_loss(apart + torch.where(target != -1, x, 0), reduction)


@decomposes("margin_ranking_loss")
def margin_ranking_loss(a: Tensor, b: Tensor, target: Tensor, margin: float, reduction: int):
    return reduced_loss((margin - target * (a - b)).clamp_min(0), reduction)


@decomposes("cosine_embedding_loss")
def cosine_embedding_loss(a: Tensor, b: Tensor, target: Tensor, margin: float, reduction: int):
    a, b = widened(a), widened(b)
    squares = ((a * a).sum([-1]) + 1e-12) * ((b * b).sum([-1]) + 1e-12)
    cosine = (a * b).sum([-1]) / squares.sqrt()
    apart = torch.where(target == -1, (cosine - margin).clamp_min(0), 0)
    return reduced_loss(apart + torch.where(target == 1, 1 - cosine, 0), reduction)


@decomposes("triplet_margin_loss")
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float,
    p: float,
    eps: float,
    swap: bool,
    reduction: int,
):
    near = torch.pairwise_distance(anchor, positive, p, eps)
    far = torch.pairwise_distance(anchor, negative, p, eps)
    if swap:
        far = torch.minimum(far, torch.pairwise_distance(positive, negative, p, eps))
    return reduced_loss((margin + near - far).clamp_min(0), reduction)


@decomposes("poisson_nll_loss")
def poisson_nll_loss(
    x: Tensor, target: Tensor, is_log: bool, full: bool, eps: float, reduction: int
):
    x, target = widened(x), widened(target)
    losses = x.exp() - target * x if is_log else x - target * (x + eps).log()
    if full:
        count = target.clamp_min(1)
        stirling = count * count.log() - count + 0.5 * (2 * math.pi * count).log()
        losses = losses + stirling.masked_fill(target <= 1, 0)
    return reduced_loss(losses, reduction)


@decomposes("multi_margin_loss")
def multi_margin_loss(
    x: Tensor, target: Tensor, p: float, margin: float, weight: Tensor | None, reduction: int
):
    rows = torch.atleast_2d(widened(x))
    classes = target.reshape([rows.size(0), 1])
    excess = margin - rows.gather(1, classes) + rows
    excess = torch.where((excess > 0) & (torch.arange(rows.size(1)) != classes), excess, 0)
    if p == 2:
        excess = excess * excess
    if weight is not None:
        excess = excess * flat(weight)[classes]
    return reduced_loss(excess.mean([1]).reshape(target.size()), reduction)


@decomposes("multilabel_margin_loss")
def multilabel_margin_loss(x: Tensor, target: Tensor, reduction: int):
    x, target = torch.atleast_1d(widened(x)), torch.atleast_1d(target)
    # The labels end at the first negative one.
    listed = ((target < 0).cumsum(-1) == 0).unsqueeze(-1)
    is_label = (listed & (target.unsqueeze(-1) == torch.arange(x.size(-1)))).any(-2, True)
    excess = 1 - x.gather(-1, target.clamp_min(0)).unsqueeze(-1) + x.unsqueeze(-2)
    losses = torch.where(listed & is_label.logical_not() & (excess > 0), excess, 0).sum([-2, -1])
    return reduced_loss(losses / x.size(-1), reduction)


def ctc_states(targets: Tensor, lengths: Tensor, blank: int):
    """Each row's labels with a blank around each, and blanks after its end."""
    starts = lengths.cumsum(0) - lengths
    if targets.dim() == 2:
        starts = torch.arange(lengths.size(0)) * targets.size(1)
    states = torch.arange(2 * max(int(lengths.max()), 0) + 1)
    is_label = (states % 2 == 1) & (states < 2 * lengths.unsqueeze(1))
    labels = torch.cat([flat(targets).to(torch.int64), torch.full([1], blank, dtype=torch.int64)])
    return labels[torch.where(is_label, starts.unsqueeze(1) + states // 2, targets.numel())]


def ctc_shifted(x: Tensor, steps: int, fill: Number):
    return torch.constant_pad_nd(x, [steps, 0], fill).narrow(1, 0, x.size(1))


@decomposes("ctc_loss.Tensor")
def ctc_loss(
    scores: Tensor,
    targets: Tensor,
    frames: Tensor,
    lengths: Tensor,
    blank: int,
    reduction: int,
    zero_infinity: bool,
):
    batch = widened(scores if scores.dim() == 3 else scores.unsqueeze(1))
    frames = frames.reshape([batch.size(1), 1])
    lengths = lengths.reshape([batch.size(1)]).to(torch.int64)
    labels = ctc_states(targets, lengths, blank)
    repeats = labels == ctc_shifted(labels, 2, -1)
    states = torch.arange(labels.size(1))
    paths = torch.zeros_like(labels, dtype=batch.dtype).masked_fill(states > 0, -math.inf)
    for frame in range(batch.size(0)):
        skipping = ctc_shifted(paths, 2, -math.inf).masked_fill(repeats, -math.inf)
        arriving = torch.stack([paths, ctc_shifted(paths, 1, -math.inf), skipping]).logsumexp([0])
        paths = torch.where(frames > frame, arriving + batch[frame].gather(1, labels), paths)
    left = 2 * lengths.unsqueeze(1) - states
    losses = -paths.masked_fill((left < 0) | (left > 1), -math.inf).logsumexp([1])
    if zero_infinity:
        losses = losses.masked_fill(losses == math.inf, 0)
    if reduction == 1:
        losses = losses / lengths.clamp_min(1)
    return reduced_loss(losses if scores.dim() == 3 else losses[0], reduction)


@decomposes("ctc_loss.IntList")
def ctc_loss_of_lists(
    scores: Tensor,
    targets: Tensor,
    frames: list[int],
    lengths: list[int],
    blank: int,
    reduction: int,
    zero_infinity: bool,
):
    counts, sizes = torch.tensor(frames), torch.tensor(lengths)
    return ctc_loss(scores, targets, counts, sizes, blank, reduction, zero_infinity)
