// Numbers in arithmetic, and tensor constants: what a size became before the tracer saw it.

#include "csrc/shape/kernels/axes.h"
#include "passes/generalize/literals.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;

constexpr int kMaxCountDistance = 8;
constexpr int64_t kMaxListed = 8;
constexpr size_t kMaxShapes = 24;

const Dims* dimsOf(const Fact& fact) {
  return fact.isTensor() && fact.tensor().shape ? &fact.tensor().dims() : nullptr;
}

bool isWeight(std::string_view argument) {
  return among(argument, {"weight", "bias", "running_mean", "running_var"});
}

/// The counts on the way to the node's operands, as far as arithmetic alone lies between.
void collectCounts(const jit::Node* node, const Counts& counts, int distance, Dims& found) {
  for (const jit::Value* input : node->inputs()) {
    const jit::Node* source = input->node();
    const std::string_view op = source->kind().toUnqualString();
    if (const auto known = counts.find(source); known != counts.end()) {
      for (const Expr count : known->second) {
        if (std::ranges::find(found, count) == found.end()) found.push_back(count);
      }
    }
    if (distance < kMaxCountDistance && source->inputs().size() <= kMaxListed &&
        !among(op, {"linear", "_convolution", "softmax", "embedding", "layer_norm", "mean", "div",
                    "matmul", "bmm", "mm", "einsum", "index", "gather", "size"})) {
      collectCounts(source, counts, distance + 1, found);
    }
  }
}

Usage usageOf(const Step& step, size_t argument, const Counts& counts) {
  Usage usage;
  collectCounts(step.node, counts, 0, usage.counts);
  if (step.nameOf(argument) == "alpha") usage.counts = usage.counts + countsOf(step);
  if (const Dims* dims = argument > 0 ? dimsOf(step.arguments[0]) : nullptr) usage.dims = *dims;
  usage.divides =
      argument == 1 && among(step.op, {"div", "true_divide", "floor_divide", "remainder", "fmod"});
  usage.compares = among(step.op, {"lt", "le", "gt", "ge", "eq", "ne"});
  usage.combines = among(step.op, {"add", "sub", "rsub", "mul", "clamp", "masked_fill", "where"});
  return usage;
}

/// `x.size(1) * 5`, whose result may yet meet a constraint.
bool isSizeArithmetic(const Step& step, size_t argument) {
  const Fact& other = step.arguments[0];
  return argument == 1 && other.isTensor() && other.tensor().shape == Dims() &&
         other.tensor().contents && other.tensor().contents->front().is(Kind::Int);
}

void addNumber(const Step& step, Literal literal, const Samples& samples, const Usage& usage,
               std::vector<Literal>& found) {
  literal.number = samples[0];
  if (isSizeArithmetic(step, literal.argument) && isSteady(samples) && std::abs(samples[0]) < 1e9 &&
      samples[0] == std::round(samples[0])) {
    literal.readings = step.reader.ofSetting(static_cast<int64_t>(samples[0]));
    std::erase_if(literal.readings, [&](const Reading& each) {
      return each.cost >= SizeReader::kFarFetched || !step.reader.fits(each.sizes[0], samples);
    });
    for (Reading& each : literal.readings)
      each.sizes[0] = each.sizes[0].isConstant() ? 0 : each.sizes[0];
  } else {
    literal.readings = step.reader.ofNumber(samples, usage);
  }
  // In a list of frequencies, a 0.1 is no evidence of `1/(T - 1)`.
  if (literal.firstElement > 0 && literal.firstElement != Literal::kEveryElement &&
      isSteady(samples)) {
    std::erase_if(literal.readings, [](const Reading& each) {
      return each.formula.power != 1 && each.cost >= SizeReader::kSizeMet &&
             !each.sizes[0].isSymbol();
    });
  }
  if (literal.readings.size() == 1 && literal.keeps(0)) {
    step.reader.noticeNumber(samples[0]);
    return;
  }
  if (literal.readings.empty()) literal.stated.clear();
  found.push_back(std::move(literal));
}

std::vector<at::Tensor> tensorsOf(const Step& step, size_t argument) {
  std::vector<at::Tensor> tensors;
  for (const jit::Value* value : step.traces.twins.of(step.node, argument)) {
    const auto tensor = tensorOf(value);
    if (!tensor || (!tensors.empty() && tensor->dim() != tensors[0].dim())) return {};
    tensors.push_back(*tensor);
  }
  return tensors;
}

/// Every shape of which the tensors could be instances.
Readings shapesOf(const std::vector<at::Tensor>& tensors, const SizeReader& reader) {
  Readings shapes{{}};
  for (int64_t axis = 0; axis < tensors[0].dim(); ++axis) {
    Samples samples;
    for (const at::Tensor& tensor : tensors)
      samples.push_back(static_cast<double>(tensor.size(axis)));
    Readings dims = reader.ofStoredDim(tensors[0].size(axis));
    std::erase_if(dims, [&](const Reading& dim) { return !reader.fits(dim.sizes[0], samples); });
    if (dims.empty()) dims = reader.ofVarying(samples);
    Readings longer;
    for (const Reading& start : shapes) {
      for (const Reading& dim : dims)
        longer.push_back({start.sizes + dim.sizes, start.cost + dim.cost});
    }
    shapes = ranked(std::move(longer));
    shapes.resize(std::min(shapes.size(), kMaxShapes));
  }
  return shapes;
}

bool isFill(const at::Tensor& tensor) {
  return tensor.numel() > 0 && tensor.min().equal(tensor.max());
}

/// As a mask does whose ones were divided by the length.
bool holdsSize(const Pattern& pattern, const SizeReader& reader) {
  const at::Tensor table = pattern.tables.front().flatten();
  for (int64_t i = 0; table.numel() <= 3 && i < table.numel(); ++i) {
    if (reader.ofNumber({table[i].item<double>()}, {}).size() > 1) return true;
  }
  return false;
}

bool findPattern(const Step& step, size_t argument, const std::vector<at::Tensor>& tensors,
                 bool differs, std::vector<Literal>& found) {
  Literal literal{argument,
                  0,
                  Dims(tensors[0].sizes().begin(), tensors[0].sizes().end()),
                  {},
                  Literal::Kind::Tensor};
  const Readings shapes = shapesOf(tensors, step.reader);
  for (const Reading& shape : shapes) {
    std::vector<bool> growing;
    for (const Expr dim : shape.sizes) growing.push_back(!dim.isConstant());
    const Pattern* pattern = nullptr;
    if (shape.sizes != literal.stated) {
      const auto [entry, isNew] =
          step.traces.patterns.try_emplace({step.node->inputs()[argument], growing});
      if (isNew) entry->second = patternOf(tensors, growing);
      if (!entry->second) continue;
      pattern = &*entry->second;
      if (!differs && !isFill(tensors[0]) && holdsSize(*pattern, step.reader)) continue;
    } else if (differs) {
      continue;
    }
    literal.readings.push_back(shape);
    literal.patterns.push_back(pattern);
  }
  if (literal.readings.empty()) return false;
  if (literal.readings.size() == 1 && literal.keeps(0)) {
    // Indices of no known pattern need not make any operator fail at another size.
    const Dims& likeliest = shapes.front().sizes;
    if (likeliest == literal.stated || tensors[0].is_floating_point()) return false;
    found.push_back({argument, 0, likeliest, {}, Literal::Kind::Tensor});
    return true;
  }
  found.push_back(std::move(literal));
  return true;
}

}  // namespace

Dims countsOf(const Step& step) {
  const auto integer = [](const Fact* fact) { return fact != nullptr && fact->is(Kind::Int); };
  if (step.op == "arange")
    return integer(step.find("end")) ? Dims{step.find("end")->integer()} : Dims();
  if (step.op == "einsum" && step.arguments[1].hasItems()) {
    // Its equation would tell more, but any of these is a fair guess.
    const Dims* dims = dimsOf(step.arguments[1].items().front());
    return dims != nullptr ? *dims : Dims();
  }
  const Dims* dims =
      step.arguments.empty() ? nullptr : dimsOf(step.arguments[step.op == "baddbmm" ? 1 : 0]);
  if (dims == nullptr || dims->empty()) return {};
  if (among(step.op, {"matmul", "bmm", "mm", "mv", "dot", "baddbmm"})) return {dims->back()};
  if (!among(step.op, {"sum", "nansum", "cumsum", "norm", "linalg_vector_norm", "linalg_norm",
                       "frobenius_norm", "logsumexp", "count_nonzero", "trace"}) &&
      !step.op.starts_with("fft_")) {
    return {};
  }
  const Fact* axes = step.find("dim");
  if (axes == nullptr || (!integer(axes) && (!axes->hasItems() || axes->items().empty())))
    return *dims;
  Dims counts;
  for (const Fact& axis : axes->hasItems() ? axes->items() : Facts{*axes}) {
    if (const auto index = axis.integer().constant())
      counts.push_back((*dims)[normalizeAxis(*index, *dims)]);
  }
  return counts;
}

bool findNumbers(const Step& step, size_t argument, const Counts& counts,
                 std::vector<Literal>& found) {
  const std::string_view name = step.nameOf(argument);
  const jit::Value* value = step.node->inputs()[argument];
  if (value->node()->kind() != prim::Constant || isWeight(name)) return false;
  const Literal blank{argument, 0, {0}, {}, Literal::Kind::Number};
  if (const Fact& fact = step.arguments[argument]; fact.is(Kind::Int) || fact.is(Kind::Float)) {
    const bool isOperand =
        among(name, {"other", "min", "max", "value", "fill_value", "s", "start", "end"}) ||
        (name == "scale" && step.op == "scaled_dot_product_attention") ||
        (name == "alpha" && step.op == "baddbmm");
    if (!isOperand && (fact.is(Kind::Int) || !step.traces.twins.differ(step.node, argument)))
      return false;
    Samples samples;
    for (const jit::Value* twin : step.traces.twins.of(step.node, argument)) {
      if (!numbersOf(twin).front()) return false;
      samples.push_back(*numbersOf(twin).front());
    }
    addNumber(step, blank, samples, usageOf(step, argument, counts), found);
    return true;
  }
  const std::vector<at::Tensor> tensors = tensorsOf(step, argument);
  const auto isAlike = [&](const at::Tensor& each) { return each.sizes() == tensors[0].sizes(); };
  if (tensors.empty() || tensors[0].numel() > kMaxListed || tensors[0].scalar_type() == at::kBool ||
      !std::ranges::all_of(tensors, isAlike)) {
    return false;
  }
  std::vector<Samples> elements(tensors[0].numel());
  for (const at::Tensor& tensor : tensors) {
    for (size_t i = 0; i < elements.size(); ++i) {
      elements[i].push_back(
          (tensor.dim() == 0 ? tensor : tensor.flatten()[static_cast<int64_t>(i)]).item<double>());
    }
  }
  Usage usage = usageOf(step, argument, counts);
  // In `[w, h, w, h]`, each size vouches for the other.
  Dims listed = step.reader.sizesMet();
  std::erase_if(listed, [&](Expr size) {
    return step.reader.valueOf(size) <= SizeReader::kSmall ||
           std::ranges::none_of(elements,
                                [&](const Samples& each) { return step.reader.fits(size, each); });
  });
  const auto isOther = [&](Expr size) { return !sharesSymbol(size, listed.front()); };
  if (elements.size() > 1)
    usage = {std::ranges::any_of(listed, isOther) ? listed : Dims(), {}, false, false, true};
  for (size_t i = 0; i < elements.size(); ++i) {
    Literal literal = blank;
    literal.firstElement = i;
    addNumber(step, std::move(literal), elements[i], usage, found);
  }
  return true;
}

bool findTensor(const Step& step, size_t argument, std::vector<Literal>& found) {
  const jit::Value* value = step.node->inputs()[argument];
  if (value->node()->kind() != prim::Constant || !step.arguments[argument].isTensor()) return false;
  std::vector<at::Tensor> tensors = tensorsOf(step, argument);
  if (tensors.empty() || tensors[0].dim() == 0) return false;
  const bool differs = step.traces.twins.differ(step.node, argument);
  if (isWeight(step.nameOf(argument)) && !differs) return false;
  if (tensors[0].numel() < 2 || !std::ranges::all_of(tensors, isFill)) {
    return findPattern(step, argument, tensors, differs, found);
  }
  // The shape and the number of a fill are read apart, as in `[length] * batch`.
  Samples samples;
  bool grows = false;
  const at::Tensor first = tensors[0].flatten()[0];
  for (at::Tensor& tensor : tensors) {
    samples.push_back(tensor.flatten()[0].item<double>());
    grows = grows || tensor.sizes() != tensors[0].sizes();
    tensor = first.expand(tensor.sizes());
  }
  if (!findPattern(step, argument, tensors, grows, found) && grows) return false;
  addNumber(step, {argument, Literal::kEveryElement, {0}, {}, Literal::Kind::Number}, samples, {},
            found);
  return true;
}

}  // namespace shapeprop
