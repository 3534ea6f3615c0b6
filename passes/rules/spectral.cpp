// Fourier transforms.

#include "passes/rules/operands.h"
#include "passes/rules/results.h"

namespace shapeprop::aten {
namespace {

/// Which side of a transform holds only half of a Hermitian signal along its last axis.
enum class Halved : uint8_t { Neither, Output, Input };

/// The axes of a transform, which default to the last ones.
Axes transformedAxes(const Call& call) {
  if (call.given("dim")) return call.axes("dim");
  const int64_t rank = call.tensor(0).rank();
  const int64_t count = call.given("s") ? std::ssize(call.integers("s")) : rank;
  demand(count <= rank, "there are more lengths than dims");
  Axes axes = allAxes(count);
  for (int64_t& axis : axes) axis += rank - count;
  return axes;
}

template <Halved Side>
Dims transform(const Call& call) {
  Dims shape = call.dims(0);
  const Axes axes = transformedAxes(call);
  axisMask(axes, std::ssize(shape));
  demand(Side == Halved::Neither || !axes.empty(), "there is no axis to transform");
  const Dims lengths = call.given(1) ? call.integers(1) : Dims();
  demand(!call.given(1) || lengths.size() == axes.size(), "each axis needs one length");
  for (size_t i = 0; i < axes.size(); ++i) {
    Expr& size = shape[normalizeAxis(axes[i], shape)];
    const bool last = i + 1 == axes.size();
    Expr points = last && Side == Halved::Input ? 2 * (size - 1) : size;
    // In a list of lengths, -1 asks for the default.
    if (!lengths.empty()) {
      points = call.takes("s") ? select(eq(lengths[i], -1), points, lengths[i]) : lengths[i];
    }
    demand(ge(points, 1), "a transform needs at least one point");
    size = last && Side == Halved::Output ? floorDiv(points, 2) + 1 : points;
  }
  // Whether an empty batch is refused depends on the library underneath.
  if (!isEmpty(shape).isFalse()) SymbolMap::instance().markIncomplete();
  return shape;
}

Dims shift(const Call& call) {
  if (!call.given("dim")) return dimsOfLeastRank(call, 0, 1);
  for (const int64_t axis : call.axes("dim")) normalizeAxis(axis, call.dims(0));
  return call.dims(0);
}

Dims realFrequencies(const Call& call) { return {floorDiv(sizesOf(call, "n").front(), 2) + 1}; }

/// Checks the window of a short-time transform, and gives the step between frames.
Expr hopOf(const Call& call) {
  const Expr points = call.integer("n_fft");
  const Expr hop = call.optionalInteger("hop_length").value_or(floorDiv(points, 4));
  const Expr window = call.optionalInteger("win_length").value_or(points);
  demand(ge(hop, 1), "the hop must be positive");
  demand(ge(window, 1) && le(window, points), "the window must fit in a frame");
  demandShape(call, "window", {window}, "the window and win_length");
  return hop;
}

bool hasComplexOperand(const Call& call) {
  const DType window = call.given("window") ? typeOf(call["window"]) : selfType(call);
  if (selfType(call) == DType::Unknown || window == DType::Unknown) {
    throw Undecidable("a signal may be complex");
  }
  return isComplex(selfType(call)) || isComplex(window);
}

bool returnsComplex(const Call& call) {
  return call.given("return_complex") ? call.flag("return_complex") : hasComplexOperand(call);
}

DType stftType(const Call& call) {
  const DType product = resultType(Facts{call[0], call["window"]});
  return returnsComplex(call) ? complexOf(product) : realOf(product);
}

Dims stft(const Call& call) {
  const Dims& signal = dimsOfRank(call, 0, 1, 2);
  const Expr points = call.integer("n_fft");
  const Expr hop = hopOf(call);
  if (call.flag("align_to_window")) throw Undecidable("frames are aligned to the window");
  Expr length = signal.back();
  if (call.flag("center")) {
    const Expr padding = floorDiv(points, 2);
    const std::string& mode = call.text("pad_mode");
    if (mode == "reflect")
      demand(lt(padding, length), "a reflection must be shorter than the signal");
    if (mode == "circular") demand(le(padding, length), "the padding wraps around more than once");
    length = length + 2 * padding;
  }
  if (!isEmpty(signal).isFalse()) SymbolMap::instance().markIncomplete();
  demand(le(points, length), "the signal is shorter than a frame");
  const bool half = call.given("onesided") ? call.flag("onesided") : !hasComplexOperand(call);
  const Dims spectrogram = {half ? floorDiv(points, 2) + 1 : points,
                            floorDiv(length - points, hop) + 1};
  return subDims(signal, 0, -1) + spectrogram + (returnsComplex(call) ? Dims() : Dims{2});
}

DType istftType(const Call& call) {
  const DType product = resultType(Facts{call[0], call["window"]});
  return call.flag("return_complex") ? product : realOf(product);
}

Dims istft(const Call& call) {
  const Dims& input = dimsOfRank(call, 0, 2, 3);
  demandNonEmpty(input, "the spectrogram is empty");
  const Expr points = call.integer("n_fft");
  const Expr bins = input[input.size() - 2];
  const Cond half = eq(bins, floorDiv(points, 2) + 1);
  const Cond full = eq(bins, points);
  demand(!call.given("onesided") ? half || full
         : call.flag("onesided") ? half
                                 : full,
         "the frequencies do not match n_fft");
  const Expr covered = points + hopOf(call) * (input.back() - 1);
  const Expr natural = covered - (call.flag("center") ? 2 * floorDiv(points, 2) : 0);
  const Expr length = call.optionalInteger("length").value_or(natural);
  if (!ge(length, 0).isTrue()) throw Undecidable("the length may count from the end");
  demand(ge(length, 1), "the signal is empty");
  return subDims(input, 0, -2) + Dims{length};
}

const Rules kRules(Operands::Tensors,
                   {
                       {"fft_fft fft_ifft fft_fft2 fft_ifft2 fft_fftn fft_ifftn",
                        returns(selfComplex, transform<Halved::Neither>)},
                       {"fft_rfft fft_ihfft fft_rfft2 fft_ihfft2 fft_rfftn fft_ihfftn",
                        returns(selfComplex, transform<Halved::Output>)},
                       {"fft_irfft fft_hfft fft_irfft2 fft_hfft2 fft_irfftn fft_hfftn",
                        returns(selfReal, transform<Halved::Input>)},
                       {"fft_fftshift fft_ifftshift", returns(selfType, shift)},
                       {"fft_rfftfreq", returns(askedOrFloat, realFrequencies)},
                       {"stft", returns(stftType, stft)},
                       {"istft", returns(istftType, istft)},
                   });

}  // namespace
}  // namespace shapeprop::aten
