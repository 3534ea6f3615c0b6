"""Operators whose gradient is that of their decomposition."""


# `differentiate` knows this function by name, and decomposes these operators first.
@differentiates(
    "addbmm bilinear block_diag cartesian_prod column_stack combinations corrcoef cov",
    "cumulative_trapezoid trapezoid trapz deg2rad rad2deg diag diagflat diff gradient dist dstack",
    "hsplit vsplit dsplit fliplr flipud rot90 float_power inner kron tensordot ldexp",
    "masked_scatter take_along_dim sum_to_size unfold pairwise_distance",
    "linalg_vecdot linalg_multi_dot linalg_diagonal",
    "l1_loss mse_loss smooth_l1_loss huber_loss margin_ranking_loss triplet_margin_loss",
    "hinge_embedding_loss soft_margin_loss cosine_embedding_loss cross_entropy_loss nll_loss",
    "nll_loss_nd poisson_nll_loss max_pool1d max_pool3d channel_shuffle __interpolate",
    "upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d",
    "_upsample_nearest_exact2d _upsample_nearest_exact3d",
)
def by_its_decomposition():
    pass
