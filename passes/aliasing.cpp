#include "passes/aliasing.h"

#include <algorithm>
#include <initializer_list>

namespace shapeprop {
namespace {

bool isAmong(std::string_view name, std::initializer_list<std::string_view> names) {
  constexpr std::string_view kAten = "aten::";
  return name.starts_with(kAten) &&
         std::ranges::find(names, name.substr(kAten.size())) != names.end();
}

}  // namespace

bool aliasesUnannotated(std::string_view name) {
  return name.starts_with("aten::_cast_") || isAmong(name, {"dropout",
                                                            "feature_dropout",
                                                            "alpha_dropout",
                                                            "feature_alpha_dropout",
                                                            "type_as",
                                                            "as_tensor",
                                                            "atleast_1d",
                                                            "atleast_2d",
                                                            "atleast_3d",
                                                            "broadcast_tensors",
                                                            "meshgrid",
                                                            "einsum",
                                                            "cartesian_prod",
                                                            "sum_to_size",
                                                            "conj_physical",
                                                            "dequantize",
                                                            "to_dense",
                                                            "to_sparse",
                                                            "to_sparse_csr",
                                                            "lift",
                                                            "_unsafe_view",
                                                            "unsafe_split",
                                                            "unsafe_chunk",
                                                            "unsafe_split_with_sizes",
                                                            "data",
                                                            "histogramdd",
                                                            "flatten_dense_tensors",
                                                            "unflatten_dense_tensors",
                                                            "_reshape_from_tensor"});
}

bool makesNewView(std::string_view name) {
  return isAmong(name, {"view",      "unsafe_chunk", "unsafe_split",     "unsafe_split_with_sizes",
                        "view_as",   "reshape",      "select",           "slice",
                        "narrow",    "permute",      "transpose",        "t",
                        "unsqueeze", "squeeze",      "expand",           "expand_as",
                        "unbind",    "split",        "split_with_sizes", "chunk",
                        "unfold",    "as_strided",   "diagonal"});
}

bool changesShapeInPlace(std::string_view name) {
  return isAmong(
      name, {"resize_", "resize_as_", "_resize_output_", "set_", "squeeze_", "unsqueeze_", "t_",
             "transpose_", "swapaxes_", "swapdims_", "as_strided_", "set_data"});
}

}  // namespace shapeprop
