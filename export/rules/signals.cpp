// Fourier transforms and their windows.

#include "csrc/shape/kernels/window.h"
#include "export/rules/call.h"

namespace shapeprop::onnx_side {
namespace {

Expr oneSided(Expr length) { return floorDiv(length, 2) + 1; }

Fact dft(const Call& call) {
  // An inverse one-sided transform is specified to give the whole real signal, and ONNX Runtime
  // gives half of a complex one.
  const bool isDisputed = call.flag("inverse") && call.flag("onesided");
  const Dims dims = withDim(call.dims(0), -1, isDisputed ? freshSize(2) : 2);
  const auto axis = call.opset() < 20 ? call.number("axis", 1)
                    : call.given(2)   ? call.integer(2).constant()
                                      : -2;
  if (!axis) return call.shaped(freshSizes(std::ssize(dims) - 1) + Dims{dims.back()});
  if (isDisputed) return call.shaped(withDim(dims, *axis, freshSize()));
  const Expr length = call.given(1) ? call.integer(1) : call.tensor(0).dim(*axis);
  return call.shaped(
      asSizes(withDim(dims, *axis, call.flag("onesided") ? oneSided(length) : length)));
}

Fact stft(const Call& call) {
  // ONNX Runtime also takes a real signal without its last axis.
  const TensorFact& signal = call.tensor(0);
  if (!call.given(2) && !call.given(3)) return call.shaped(freshSizes(3) + Dims{2});
  const Expr length = call.given(3) ? call.integer(3) : call.dims(2, 1)[0];
  const Expr frames = windowCount(signal.dim(1), {length, call.integer(1)});
  return call.shaped(
      Dims{signal.dim(0), frames, call.flag("onesided", true) ? oneSided(length) : length, 2});
}

Fact generated(const Call& call, const Dims& dims) {
  return TensorFact(call.dtype("output_datatype", DType::Float32), asSizes(dims));
}

const Rules signalsRules{
    {"DFT", dft},
    {"STFT", stft},
    {"BlackmanWindow HammingWindow HannWindow",
     [](const Call& call) { return generated(call, {call.integer(0)}); }},
    {"MelWeightMatrix",
     [](const Call& call) {
       return generated(call, {oneSided(call.integer(1)), call.integer(0)});
     }},
};

}  // namespace
}  // namespace shapeprop::onnx_side
