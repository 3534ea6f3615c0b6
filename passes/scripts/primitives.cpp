// Operators that scripts use and aten lacks. They exist only on the way to ONNX, and have no
// kernel.

#include <torch/library.h>

TORCH_LIBRARY_FRAGMENT(shapeprop, library) {
  // The first `bins` of the transform of `points` points along the last dim, which may be shorter.
  library.def("fourier(Tensor re, Tensor? im, int points, int bins) -> (Tensor, Tensor)");
  library.def("integer_matmul(Tensor a, Tensor b, Tensor a_zero, Tensor b_zero) -> Tensor");
  // The integers have the dtype of `zero`. It and the scale are 0-d, or run along the axis.
  library.def("quantize(Tensor x, Tensor scale, Tensor zero, int axis) -> Tensor");
  library.def("dequantize(Tensor integers, Tensor scale, Tensor zero, int axis) -> Tensor");
  // Whether the size is proved to be a constant, for a choice between equivalent forms.
  library.def("is_static(int size) -> bool");
  // Stops the export, unless it stands in a branch that is never taken.
  library.def(torch::schema("refuse(str reason) -> ()", c10::AliasAnalysisKind::CONSERVATIVE));
}
