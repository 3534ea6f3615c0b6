"""torchvision's pooling of regions. Each trip of a loop reads one point of every bin."""


def greatest_count(counts: Tensor):
    return int(torch.constant_pad_nd(flat(counts).to(torch.int64), [0, 1]).max())


def region_pixels(x: Tensor, rois: Tensor, height: int, width: int, by_position: bool):
    """A row of channels for each pixel, and the plane of rows that each bin reads."""
    images = rois.select(1, 0).to(torch.int64).reshape([rois.size(0), 1, 1])
    if not by_position:
        return widened(x).permute([0, 2, 3, 1]).flatten(0, 2), images
    bins = height * width
    pixels = widened(x).unflatten(1, [x.size(1) // bins, bins]).permute([0, 2, 3, 4, 1])
    return pixels.flatten(0, 3), images * bins + torch.arange(bins).reshape([height, width])


def region_taps(start: Tensor, extent: Tensor, bins: int, sample: int, samples: Tensor, size: int):
    """Along one axis: the two pixels around each bin's sample, their weights, and if it counts."""
    step = extent / bins
    places = start + torch.arange(bins) * step + (sample + 0.5) * step / samples.clamp_min(1)
    counts = (places >= -1) & (places <= size) & (samples > sample)
    places = torch.where(counts, places, 0).clamp(0, size - 1).unsqueeze(2)
    share = places - places.floor()
    pixels = (places.to(torch.int64) + torch.arange(2)).clamp_max(size - 1)
    return pixels, torch.cat([1 - share, share], 2), counts


def aligned_sums(
    x: Tensor,
    rois: Tensor,
    scale: float,
    height: int,
    width: int,
    ratio: int,
    aligned: bool,
    by_position: bool,
):
    """The sum of the samples of each bin, and their number."""
    pixels, planes = region_pixels(x, rois, height, width, by_position)
    corners = widened(rois).narrow(1, 1, 4) * scale - (0.5 if aligned else 0.0)
    left, top = corners.narrow(1, 0, 1), corners.narrow(1, 1, 1)
    wide, tall = corners.narrow(1, 2, 1) - left, corners.narrow(1, 3, 1) - top
    if not aligned:
        wide, tall = wide.clamp_min(1), tall.clamp_min(1)
    if ratio > 0:
        down, across = torch.full_like(tall, ratio), torch.full_like(wide, ratio)
        most_down, most_across = ratio, ratio
    else:
        down, across = (tall / height).ceil(), (wide / width).ceil()
        most_down, most_across = greatest_count(down), max(greatest_count(across), 1)
    sums = pixels.new_zeros([rois.size(0), height, width, pixels.size(1)])
    for i in range(most_down * most_across):
        ys, by_y, has_y = region_taps(top, tall, height, i // most_across, down, x.size(2))
        xs, by_x, has_x = region_taps(left, wide, width, i % most_across, across, x.size(3))
        lines = (planes.unsqueeze(3) * x.size(2) + ys.unsqueeze(2)) * x.size(3)
        rows = (lines.unsqueeze(4) + xs.unsqueeze(1).unsqueeze(3)).flatten(3)
        weights = (by_y.unsqueeze(2).unsqueeze(4) * by_x.unsqueeze(1).unsqueeze(3)).flatten(3)
        values = (weights.unsqueeze(3) @ pixels[rows]).squeeze(3)
        sums = sums + torch.where((has_y.unsqueeze(2) & has_x.unsqueeze(1)).unsqueeze(3), values, 0)
    return sums.permute([0, 3, 1, 2]), (down * across).unsqueeze(2).unsqueeze(3)


@decomposes("torchvision::roi_align")
def roi_align(
    x: Tensor, rois: Tensor, scale: float, height: int, width: int, ratio: int, aligned: bool
):
    sums, counts = aligned_sums(x, rois, scale, height, width, ratio, aligned, False)
    return sums / counts.clamp_min(1)


@decomposes("torchvision::ps_roi_align")
def ps_roi_align(x: Tensor, rois: Tensor, scale: float, height: int, width: int, ratio: int):
    sums, counts = aligned_sums(x, rois, scale, height, width, ratio, True, True)
    return sums / counts


def region_bins(ends: Tensor, bins: int, size: int, by_position: bool):
    """Along one axis: the first pixel of each bin, and how many it has."""
    start = ends.narrow(1, 0, 1)
    extent = (ends.narrow(1, 1, 1) - start + (0 if by_position else 1)).clamp_min(1)
    edges = torch.arange(bins + 1) * (extent / bins)
    limit = size - 1 if by_position else size
    first = (edges.narrow(1, 0, bins).floor() + start).clamp(0, limit).to(torch.int64)
    return first, (edges.narrow(1, 1, bins).ceil() + start).clamp(0, limit).to(torch.int64) - first


def pooled_regions(
    x: Tensor, rois: Tensor, scale: float, height: int, width: int, by_position: bool
):
    """The mean of each bin if the channels go by position, else its maximum."""
    pixels, planes = region_pixels(x, rois, height, width, by_position)
    corners = widened(rois).narrow(1, 1, 4) * scale
    # Halves are rounded away from 0.
    corners = (corners.trunc() + (2 * corners.frac()).trunc()).unflatten(1, [2, 2])
    top, tall = region_bins(corners.select(2, 1), height, x.size(2), by_position)
    left, wide = region_bins(corners.select(2, 0), width, x.size(3), by_position)
    first = (planes * x.size(2) + top.unsqueeze(2)) * x.size(3) + left.unsqueeze(1)
    areas = (tall.unsqueeze(2) * wide.unsqueeze(1)).unsqueeze(3)
    start = 0.0 if by_position else -3.4028234663852886e38
    pooled = pixels.new_full([rois.size(0), height, width, pixels.size(1)], start)
    across = max(greatest_count(wide), 1)
    for i in range(greatest_count(tall) * across):
        inside = (tall > i // across).unsqueeze(2) & (wide > i % across).unsqueeze(1)
        values = pixels[torch.where(inside, first + (i // across * x.size(3) + i % across), 0)]
        if by_position:
            pooled = pooled + torch.where(inside.unsqueeze(3), values, 0)
        else:
            pooled = torch.where(inside.unsqueeze(3) & (values > pooled), values, pooled)
    pooled = pooled / areas.clamp_min(1) if by_position else pooled.masked_fill(areas == 0, 0)
    return pooled.permute([0, 3, 1, 2])


@decomposes("torchvision::roi_pool")
def roi_pool(x: Tensor, rois: Tensor, scale: float, height: int, width: int):
    return pooled_regions(x, rois, scale, height, width, False)


@decomposes("torchvision::ps_roi_pool")
def ps_roi_pool(x: Tensor, rois: Tensor, scale: float, height: int, width: int):
    return pooled_regions(x, rois, scale, height, width, True)
