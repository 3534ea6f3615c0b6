// Convolution and pooling.

#include <algorithm>

#include "csrc/shape/kernels/window.h"
#include "export/lower/provenance.h"
#include "export/lower/table.h"

namespace shapeprop::onnx_side {
namespace {

using Op = const Operation&;

/// ONNX's windows need a batch axis.
Tensor batched(const Tensor& x, int64_t spatialAxes,
               const std::function<Tensor(const Tensor&)>& apply) {
  const bool lacksBatch = x.fact().shape && x.rank() == spatialAxes + 1;
  return lacksBatch ? apply(x.unsqueeze({0})).squeeze({0}) : apply(x);
}

Axes joined(Axes first, const Axes& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Tensor padSpatially(const Tensor& x, const Dims& before, const Dims& after, double value) {
  const Dims none{0, 0};
  return x.emitter().op("Pad", {x, x.emitter().shape(none + before + none + after), x.like(value)});
}

Results convolution(Op op) {
  const Tensor weight = op.promoted("weight");
  const int64_t count = weight.rank() - 2;
  const bool isTransposed = op.name().starts_with("aten::conv_transpose") || op.flag("transposed");
  const Axes dilations = op.perAxis("dilation", count);
  Dims before(static_cast<size_t>(count), 0);
  Dims after = before;
  if (!op["padding"].is(Fact::Kind::Str)) {
    before = op.integers("padding");
    if (before.size() == 1) before.assign(static_cast<size_t>(count), before[0]);
    after = before;
  }
  for (int64_t i = 0; op["padding"] == Fact::string("same") && i < count; ++i) {
    const Expr total = dilations[i] * (weight.dim(2 + i) - 1);
    before[i] = floorDiv(total, 2);
    after[i] = total - before[i];
  }
  const auto pads = constantsOf(before + after);
  if (isTransposed && !pads) throw Undecidable("its padding is not a constant");
  Settings settings{{"dilations", dilations},
                    {"group", op.constant("groups")},
                    {"strides", op.perAxis("stride", count)}};
  if (const auto kernel = constantsOf(subDims(weight.dims(), 2)))
    settings.emplace_back("kernel_shape", *kernel);
  const Axes extra = isTransposed ? op.perAxis("output_padding", count) : Axes();
  // ONNX needs an output_padding below the stride. Any other is cut from the whole result.
  const bool fits =
      !isTransposed || std::ranges::equal(extra, op.perAxis("stride", count), std::less());
  if (pads && fits) settings.emplace_back("pads", *pads);
  if (isTransposed && fits) settings.emplace_back("output_padding", extra);
  return batched(op.promoted(0), count, [&](const Tensor& x) {
    const Tensor bias = op.promoted("bias");
    if (fits)
      return op.emit.op(isTransposed ? "ConvTranspose" : "Conv",
                        {pads ? x : padSpatially(x, before, after, 0), weight, bias}, settings);
    for (int64_t i = 0; i < count; ++i)
      std::tie(before[i], after[i]) = std::pair(-before[i], extra[i] - after[i]);
    const Tensor cut =
        padSpatially(op.emit.op("ConvTranspose", {x, weight}, settings), before, after, 0);
    return bias ? cut + bias.reshape(bias.dims() + Dims(static_cast<size_t>(count), 1)) : cut;
  });
}

bool hasOpenSettings(const aten::Call& call) {
  return !constantsOf(call.integers("groups") + call.integers("stride") +
                      call.integers("dilation"));
}

int64_t spatialAxesOf(const aten::Call& call) {
  return call.name()[call.name().find_first_of("123")] - '0';
}

struct Pooling {
  explicit Pooling(Op op) : count(spatialAxesOf(op)), kernel(op.perAxis("kernel_size", count)) {
    strides = op.axes("stride").empty() ? kernel : op.perAxis("stride", count);
    padding = op.perAxis("padding", count);
    dilations = op.takes("dilation") ? op.perAxis("dilation", count) : Axes(kernel.size(), 1);
    // Runtimes disagree on `ceil_mode`. It is the same as padding the end with all that a last
    // window may overhang, short of starting in the padding.
    for (size_t i = 0; i < kernel.size(); ++i) {
      const int64_t room = dilations[i] * (kernel[i] - 1) + 1 - padding[i];
      ends.push_back(padding[i] + (op.flag("ceil_mode") ? std::min(strides[i], room) - 1 : 0));
    }
  }

  Settings settings(const Axes& before, const Axes& after) const {
    return {{"kernel_shape", kernel}, {"strides", strides}, {"pads", joined(before, after)}};
  }

  int64_t count;
  Axes kernel, strides, padding, dilations, ends;
};

/// ONNX Runtime finds no index in a window that holds only the lowest value of its dtype.
Tensor aboveLowest(const Tensor& x) {
  const bool isNarrow = bitWidth(x.dtype()) < 32 || x.dtype() == DType::Float32;
  const Tensor wide = x.to(isNarrow ? DType::Float32 : DType::Float64);
  return isFloating(x.dtype()) ? binary("Max", wide, wide.like(isNarrow ? -3.4e38 : -1.79e308))
                               : wide;
}

/// ONNX Runtime's pools pass over a NaN, and may give a finite number for a window of -inf. A
/// second pool finds both, where the operand may hold them.
Tensor exactMaxima(const Tensor& x, const std::function<Tensor(const Tensor&)>& pool) {
  if (!carriesRawValues(x)) return pool(x);
  constexpr double kLowest = -std::numeric_limits<double>::infinity();
  const Tensor kinds = pool(where(x.apply("IsNaN"), 2, (x > kLowest).to(DType::Float32)));
  return where(kinds > 1, std::numeric_limits<double>::quiet_NaN(),
               where(kinds < 1, kLowest, pool(x)));
}

Results maxPool(Op op) {
  const Pooling pool(op);
  const bool needsIndices = op.resultCount() > 1 && op.isUsed(1);
  // ONNX Runtime takes no padding that is as wide as the kernel.
  const bool fits = std::ranges::equal(pool.ends, pool.kernel, std::less());
  if (needsIndices && !fits)
    throw Refusal("ONNX cannot give its indices; leave out ceil_mode or the dilation");
  const Axes none(pool.kernel.size(), 0);
  Settings settings = fits ? pool.settings(pool.padding, pool.ends) : pool.settings(none, none);
  if (std::ranges::count(pool.dilations, 1) < pool.count)
    settings.emplace_back("dilations", pool.dilations);
  const auto maxima = [&](const Tensor& x) {
    const Tensor padded = fits ? x
                               : padSpatially(x, {pool.padding.begin(), pool.padding.end()},
                                              {pool.ends.begin(), pool.ends.end()},
                                              -std::numeric_limits<double>::infinity());
    return op.emit.op("MaxPool", {padded}, settings);
  };
  const auto result = [&](size_t position) {
    return batched(op.input(0), pool.count, [&](const Tensor& x) {
      if (position == 0) return exactMaxima(x, maxima);
      const Tensor places = op.emit.emit({"MaxPool", {aboveLowest(x)}, settings, 2})[1];
      // ONNX counts through the whole batch, and torch within a plane.
      return binary("Mod", places, op.emit.size(product(subDims(x.dims(), 2))));
    });
  };
  return Tensors{result(0), needsIndices ? result(1) : Tensor()};
}

Results averagePool(Op op) {
  const Pooling pool(op);
  const bool overhangs = pool.ends != pool.padding;
  const bool overrides = op.given("divisor_override");
  const bool countsPadding =
      op.flag("count_include_pad") && std::ranges::count(pool.padding, 0) < pool.count;
  return batched(op.input(0), pool.count, [&](Tensor x) {
    Settings settings = pool.settings(pool.padding, pool.ends);
    if (countsPadding && overhangs && !overrides) {
      // The padding counts and the overhang does not, so ONNX can only be told of one.
      const Dims margins(pool.padding.begin(), pool.padding.end());
      const Tensor covered =
          padSpatially(op.emit.full(op.emit.shape(Dims{1, 1} + subDims(x.dims(), 2)), x.like(1)),
                       margins, margins, 1);
      Axes overhang;
      std::ranges::transform(pool.ends, pool.padding, std::back_inserter(overhang), std::minus());
      Settings whole = pool.settings(Axes(pool.kernel.size(), 0), overhang);
      whole.emplace_back("count_include_pad", 1);
      settings.emplace_back("count_include_pad", 1);
      return op.emit.op("AveragePool", {x}, settings) / op.emit.op("AveragePool", {covered}, whole);
    }
    settings.emplace_back("count_include_pad", countsPadding || overrides);
    const Tensor average = op.emit.op("AveragePool", {x}, settings);
    if (!overrides) return average;
    const Expr area = product({pool.kernel.begin(), pool.kernel.end()});
    return average * (static_cast<double>(area.value()) / op.number("divisor_override"));
  });
}

bool hasOpenWindow(const aten::Call& call) {
  return !constantsOf(call.integers("kernel_size") + call.integers("stride") +
                      call.integers("padding"));
}

/// The window of an adaptive pooling, if that is the same for every result.
std::optional<Axes> evenWindow(const aten::Call& call) {
  const Dims wanted = call.integers(1);
  const Dims sizes = subDims(call.dims(0), -std::ssize(wanted));
  Dims window;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (!ge(wanted[i], 1).isTrue() || !eq(mod(sizes[i], wanted[i]), 0).isTrue())
      return std::nullopt;
    window.push_back(floorDiv(sizes[i], wanted[i]));
  }
  return constantsOf(window);
}

bool isGlobal(const aten::Call& call) { return product(call.integers(1)) == 1; }
bool hasUnevenWindows(const aten::Call& call) { return !isGlobal(call) && !evenWindow(call); }

Lowering adaptivePool(std::string_view global, std::string_view windowed) {
  return [=](Op op) {
    const auto pool = [&](const Tensor& x) {
      if (isGlobal(op)) return x.apply(global);
      const auto window = evenWindow(op);
      if (!window) throw Undecidable("its windows are not known");
      if (std::ranges::count(*window, 1) == std::ssize(*window)) return x;
      return op.emit.op(windowed, {x}, {{"kernel_shape", *window}, {"strides", *window}});
    };
    const Tensor pooled = batched(op.input(0), spatialAxesOf(op), [&](const Tensor& x) {
      return windowed == "MaxPool" ? exactMaxima(x, pool) : pool(x);
    });
    if (op.resultCount() == 1 || !op.isUsed(1)) return Tensors{pooled};
    const Tensor x = op.input(0);
    const Dims planes = subDims(x.dims(), 0, -spatialAxesOf(op));
    const Expr area = product(subDims(x.dims(), -spatialAxesOf(op)));
    if (isGlobal(op)) {
      const Tensor first =
          op.emit.op("ArgMax", {x.reshape(planes + Dims{area})}, {{"axis", planes.size()}});
      return Tensors{pooled, first.reshape(pooled.dims())};
    }
    return Tensors{
        pooled, batched(x, spatialAxesOf(op), [&](const Tensor& all) {
          const Axes window = evenWindow(op).value();
          return binary(
              "Mod",
              op.emit.emit(
                  {"MaxPool", {all}, {{"kernel_shape", window}, {"strides", window}}, 2})[1],
              op.emit.size(area));
        })};
  };
}

/// Each column holds one window.
Results unfoldImage(Op op) {
  return batched(op.input(0), 2, [&](const Tensor& image) {
    const Axes padding = op.perAxis("padding", 2);
    const Dims margins(padding.begin(), padding.end());
    const Axes kernel = op.perAxis("kernel_size", 2);
    Tensor x = padSpatially(image, margins, margins, 0);
    for (const int64_t i : {1, 0}) {
      const Window window{kernel[i], op.perAxis("stride", 2)[i], 0, 0,
                          op.perAxis("dilation", 2)[i]};
      const Tensor offsets = op.emit.range(window.kernel) * op.emit.size(window.dilation);
      const Tensor starts =
          op.emit.range(windowCount(x.dim(2 + i), window)) * op.emit.size(window.stride);
      x = x.gather(2 + i, offsets.unsqueeze({1}) + starts);
    }
    return x.permute({0, 1, 2, 4, 3, 5})
        .reshape({x.dim(0), x.dim(1) * kernel[0] * kernel[1], x.dim(3) * x.dim(5)});
  });
}

Results foldImage(Op op) {
  const Axes padding = op.perAxis("padding", 2);
  return batched(op.input(0), 1, [&](const Tensor& x) {
    return op.emit.op("Col2Im",
                      {x, op.input("output_size"), op.emit.integers(op.perAxis("kernel_size", 2))},
                      {{"dilations", op.perAxis("dilation", 2)},
                       {"pads", joined(padding, padding)},
                       {"strides", op.perAxis("stride", 2)}});
  });
}

const Lowerings kWindows{
    aten::Operands::Tensors,
    {
        {"conv1d conv2d conv3d convolution _convolution _convolution_mode conv_transpose1d "
         "conv_transpose2d conv_transpose3d",
         convolution, hasOpenSettings},
        {"max_pool1d max_pool2d max_pool3d max_pool1d_with_indices max_pool2d_with_indices "
         "max_pool3d_with_indices",
         maxPool, hasOpenWindow},
        {"avg_pool1d avg_pool2d avg_pool3d", averagePool, hasOpenWindow},
        {"adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d "
         "_adaptive_avg_pool3d",
         adaptivePool("GlobalAveragePool", "AveragePool"), hasUnevenWindows},
        {"adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d",
         adaptivePool("GlobalMaxPool", "MaxPool"), hasUnevenWindows},
        {"im2col", unfoldImage},
        {"col2im", foldImage,
         [](const Query& call) { return call.opset < 18 || !constantsOf(call.integers(1)); }},
    }};

}  // namespace
}  // namespace shapeprop::onnx_side
