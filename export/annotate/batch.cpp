// Follows the rows of a batch through a graph. The shapes tell where the batch axis goes, so a rule
// only has to say whether its operator keeps the rows apart.

#include "export/annotate/batch.h"

#include <algorithm>
#include <format>
#include <numeric>

#include "csrc/shape/kernels/contents.h"
#include "export/annotate/inputs.h"
#include "export/annotate/walker.h"

namespace shapeprop::onnx_side {
namespace {

enum class Spread : uint8_t { None, Rows, Mixed };

/// How a value depends on the batch.
struct Dependence {
  Spread kind = Spread::None;
  /// For rows: this axis runs over `[outer, batch, inner]`, and an element depends on its row only.
  int64_t axis = 0;
  Expr length = 0;
  Expr outer = 1;
  /// For a mixture: the first node that made one.
  const GraphNode* culprit = nullptr;
};

bool isAmong(std::string_view op, std::string_view words) {
  return words.find(std::format(" {} ", op)) != std::string_view::npos;
}

/// Any operand may have rows. Where one is summed over or dropped, the result's shape shows it.
constexpr std::string_view kBroadcasting =
    " Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr "
    "BitwiseXor Cast Ceil Celu Clip Concat Cos Cosh Div Elu Equal Erf Exp Floor Gelu Gemm Greater "
    "GreaterOrEqual HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log "
    "MatMul Max Mean Min Mish Mod Mul Neg Not Or PRelu Pow Reciprocal Relu Round Selu Shrink "
    "Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Sub Sum Tan Tanh ThresholdedRelu Where Xor ";
/// The same for the first operand alone.
constexpr std::string_view kRearranging =
    " ArgMax ArgMin DequantizeLinear Expand OneHot QuantizeLinear ReduceL1 ReduceL2 ReduceLogSum "
    "ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Split "
    "Squeeze Tile Transpose Unsqueeze ";
/// These work on each entry of the first axis of their first operand.
constexpr std::string_view kPerImage =
    " AveragePool Col2Im Conv ConvInteger ConvTranspose DepthToSpace GlobalAveragePool "
    "GlobalLpPool GlobalMaxPool GroupNormalization InstanceNormalization LRN LpPool QLinearConv "
    "STFT SpaceToDepth ";

class RowTracker {
 public:
  RowTracker(const Model& model, Expr batch)
      : model_(model), batch_(batch), found_(model.values.size()) {
    for (const ValueId id : requiredInputs(model.main())) found_[id] = {Spread::Rows, 0, batch};
    follow(model.main());
  }

  const Dependence& operator[](ValueId id) const {
    static const Dependence kLeftOut;
    return id == kAbsent ? kLeftOut : found_[id];
  }

 private:
  void follow(const Graph& graph) {
    for (const GraphNode& node : graph.nodes) {
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph != nullptr && node.is("If")) follow(*attribute.graph);
      }
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        if (node.outputs[i] != kAbsent) found_[node.outputs[i]] = resultOf(node, i);
      }
    }
  }

  Dependence resultOf(const GraphNode& node, size_t index) const {
    const ValueId result = node.outputs[index];
    if (isKnown(result, false)) return {};
    if (node.is("If")) return joined(node, index);
    const Dependence mixed{Spread::Mixed, 0, 0, 1, &node};
    if (std::ranges::any_of(node.attributes, &Attribute::graph)) return mixed;
    std::vector<size_t> carriers;
    bool isSized = false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const Dependence& input = (*this)[node.inputs[i]];
      if (input.kind == Spread::None) continue;
      if (isShapeOperand(node, i) && isKnown(node.inputs[i], true)) {
        isSized = true;
      } else if (input.kind == Spread::Mixed) {
        return input;
      } else {
        carriers.push_back(i);
      }
    }
    if (carriers.empty() && !isSized) return {};
    if (!node.is(node.op)) return mixed;
    auto rows = rowsOf(result);
    if (!rows) return mixed;
    // Copies of one tensor are the same for every row.
    if (carriers.empty()) return isAmong(node.op, " ConstantOfShape Expand Tile ") ? *rows : mixed;
    const Dependence& first = (*this)[node.inputs[carriers[0]]];
    if (node.is("Reshape") || node.is("Flatten")) {
      return carriers == std::vector<size_t>{0} && regroup(node.inputs[0], result, *rows) ? *rows
                                                                                          : mixed;
    }
    rows->outer = first.outer;
    const auto isAligned = [&](size_t i) { return areAlike((*this)[node.inputs[i]], *rows); };
    return std::ranges::all_of(carriers, isAligned) && keepsApart(node, carriers) ? *rows : mixed;
  }

  Dependence joined(const GraphNode& branch, size_t index) const {
    const Dependence mixed{Spread::Mixed, 0, 0, 1, &branch};
    std::optional<Dependence> common;
    for (const Attribute& side : branch.attributes) {
      if (side.graph == nullptr || side.graph->reach == Reach::Unknown) return mixed;
      if (side.graph->reach != Reach::Runs) continue;
      const Dependence& own = (*this)[side.graph->outputs.at(index)];
      if (own.kind == Spread::Mixed) return own;
      if (common && (!areAlike(*common, own) || common->axis != own.axis ||
                     (*this)[branch.inputs.at(0)].kind != Spread::None)) {
        return mixed;
      }
      common = own;
    }
    return common.value_or(mixed);
  }

  static bool areAlike(const Dependence& a, const Dependence& b) {
    return a.kind == b.kind && a.length == b.length && a.outer == b.outer;
  }

  static bool isShapeOperand(const GraphNode& node, size_t position) {
    return (position == 0 && node.is("ConstantOfShape")) || (position == 3 && node.is("Resize")) ||
           (position == 1 && isAmong(node.op, " Expand Reshape Tile "));
  }

  /// Whether the input sizes alone determine every element.
  bool isKnown(ValueId id, bool withBatch) const {
    const Fact& fact = model_[id].fact;
    const auto isFixed = [&](Expr size) {
      size = size.simplified();
      return size.dependsOnlyOnInputs() && (withBatch || !size.mentions(batch_));
    };
    return fact.isTensor() && fact.tensor().contents &&
           std::ranges::all_of(*fact.tensor().contents, [&](const Fact& element) {
             return (element.is(Fact::Kind::Int) && isFixed(element.integer())) ||
                    (element.is(Fact::Kind::Bool) && element.truth().allExprs(isFixed));
           });
  }

  /// Rows along the one axis that is a multiple of the batch, if no other axis may depend on it.
  std::optional<Dependence> rowsOf(ValueId id) const {
    const Fact& fact = model_[id].fact;
    if (!fact.isTensor() || !fact.tensor().shape) return std::nullopt;
    std::optional<Dependence> rows;
    for (int64_t axis = 0; axis < fact.tensor().rank(); ++axis) {
      const Expr dim = fact.tensor().dim(axis).simplified();
      if (!dim.dependsOnlyOnInputs()) return std::nullopt;
      if (!dim.mentions(batch_)) continue;
      if (rows || dim != batch_ * substitute(dim, batch_, 1)) return std::nullopt;
      rows = {Spread::Rows, axis, dim};
    }
    return rows;
  }

  /// Sets `rows.outer` so that as many runs of the batch lie in `to` as in `from`.
  bool regroup(ValueId from, ValueId to, Dependence& rows) const {
    const auto before = [&](ValueId id, int64_t axis) {
      const Dims& dims = model_[id].fact.tensor().dims();
      return std::accumulate(dims.begin(), dims.begin() + axis, Expr(1), std::multiplies<>());
    };
    const Expr runs = (before(from, found_[from].axis) * found_[from].outer).simplified();
    const Expr earlier = before(to, rows.axis).simplified();
    if (!ge(earlier, 1).isTrue() || !ge(runs, 1).isTrue()) return false;
    rows.outer = runs == earlier ? 1 : floorDiv(runs, earlier);
    const Expr perRow = substitute(rows.length, batch_, 1);
    return rows.outer * earlier == runs && ge(rows.outer, 1).isTrue() &&
           (perRow == rows.outer || floorDiv(perRow, rows.outer) * rows.outer == perRow);
  }

  /// The elements of an operand, which are `otherwise` if it is left out. Empty if unknown.
  std::optional<Dims> operand(const GraphNode& node, size_t position, Dims otherwise) const {
    if (position >= node.inputs.size() || node.inputs[position] == kAbsent) return otherwise;
    if (!isKnown(node.inputs[position], false)) return std::nullopt;
    return integersOf(model_[node.inputs[position]].fact.tensor());
  }

  /// For a node whose `carriers` have rows of the same length as its result.
  bool keepsApart(const GraphNode& node, const std::vector<size_t>& carriers) const {
    const std::string_view op = node.op;
    const auto axisOf = [&](size_t i) { return (*this)[node.inputs[i]].axis; };
    const int64_t axis = axisOf(carriers[0]);
    const int64_t rank = model_[node.inputs[carriers[0]]].fact.tensor().rank();
    const auto attribute = [&](std::string_view name, int64_t otherwise) {
      return node.find(name) != nullptr ? node.find(name)->integer : otherwise;
    };
    const auto positive = [&](int64_t named) { return named < 0 ? named + rank : named; };
    const bool onlyFirst = carriers == std::vector<size_t>{0};
    const bool firstTwo = carriers == std::vector<size_t>{0, 1} && axisOf(1) == axis;

    if (isAmong(op, kBroadcasting)) return true;
    if (op == "Gather") return carriers.size() == 1;
    if (op == "GridSample") return firstTwo && axis == 0;
    if (op == "GatherElements") return firstTwo && axis != positive(attribute("axis", 0));
    if (op == "Einsum") return sharesLabel(node, carriers);
    if (isAmong(op, " GRU LSTM RNN ")) {
      // The operands are X, W, R, B, the lengths, the first states, and peepholes.
      return attribute("layout", 0) == 0 && std::ranges::all_of(carriers, [&](size_t i) {
               return i == 4 || ((i == 0 || i == 5 || i == 6) && axisOf(i) == 1);
             });
    }
    if (!onlyFirst) return false;
    if (isAmong(op, " DequantizeLinear QuantizeLinear ") && attribute("block_size", 0) != 0)
      return false;
    if (isAmong(op, kRearranging)) return true;
    if (isAmong(op, kPerImage)) return axis == 0;
    // The indices of a pooling count through the whole batch.
    if (isAmong(op, " BatchNormalization MaxPool ")) {
      return axis == 0 && node.outputs.size() == 1 && attribute("training_mode", 0) == 0;
    }
    if (op == "Dropout") return node.inputs.size() < 3;
    if (op == "Trilu") return axis < rank - 2;
    if (isAmong(op, " LayerNormalization RMSNormalization "))
      return axis < positive(attribute("axis", -1));
    if (isAmong(op, " Hardmax LogSoftmax Softmax ") && node.opset < 13)
      return axis < positive(attribute("axis", 1));
    if (isAmong(op, " Hardmax LogSoftmax LpNormalization Softmax TopK "))
      return axis != positive(attribute("axis", -1));
    if (op == "Resize") {
      const Attribute* mode = node.find("coordinate_transformation_mode");
      return mode == nullptr || !mode->text.starts_with("tf_");
    }
    const auto spares = [&](const std::optional<Dims>& axes) {
      return axes && std::ranges::all_of(*axes, [&](Expr named) {
               return named.isConstant() && positive(named.value()) != axis;
             });
    };
    if (op == "CumSum") return spares(operand(node, 1, {axis}));
    if (op == "Slice") {
      const auto steps = operand(node, 4, {});
      const auto isOne = [](Expr step) { return step == Expr(1); };
      return spares(operand(node, 3, {axis})) || (steps && std::ranges::all_of(*steps, isOne));
    }
    if (op == "Pad") {
      if (node.inputs.size() > 3) return spares(operand(node, 3, {axis}));
      const auto pads = operand(node, 1, {});
      return pads && std::ssize(*pads) == 2 * rank && (*pads)[axis] == Expr(0);
    }
    return false;
  }

  /// Whether one label of the equation stands for the rows of every operand.
  bool sharesLabel(const GraphNode& einsum, const std::vector<size_t>& carriers) const {
    std::string equation(einsum.find("equation")->text);
    std::erase(equation, ' ');
    if (equation.find('.') != std::string::npos) return carriers.size() == 1;
    std::set<char> labels;
    for (const size_t operand : carriers) {
      size_t start = 0;
      for (size_t i = 0; i < operand; ++i) start = equation.find(',', start) + 1;
      labels.insert(equation.at(start + (*this)[einsum.inputs[operand]].axis));
    }
    return labels.size() == 1;
  }

  const Model& model_;
  Expr batch_;
  std::vector<Dependence> found_;
};

/// Why `batch` is not just the first dim of this input or output.
std::string misfit(const Value& port, Expr batch) {
  if (!port.fact.isTensor() || !port.fact.tensor().shape || port.fact.tensor().rank() == 0)
    return std::format("'{}' has no first dim", port.name);
  const Dims& dims = port.fact.tensor().dims();
  if (dims[0].simplified() != batch) {
    return std::format("the first dim of '{}' is {}, not {}", port.name, dims[0].simplified().str(),
                       batch.str());
  }
  const auto mentions = [&](Expr dim) { return dim.simplified().mentions(batch); };
  if (std::none_of(dims.begin() + 1, dims.end(), mentions)) return "";
  return std::format("another dim of '{}' depends on {}", port.name, batch.str());
}

}  // namespace

Batch findBatch(const Model& model) {
  ValueIds ports = requiredInputs(model.main());
  if (ports.empty()) return {"", "the model has no input"};
  const Value& first = model[ports[0]];
  const bool hasDims = first.fact.isTensor() && !first.fact.tensor().shape.value_or(Dims()).empty();
  const Expr batch = hasDims ? first.fact.tensor().dim(0).simplified() : 0;
  if (!batch.isSymbol() || batch.node()->symbol.kind != SymbolKind::Input)
    return {"", std::format("the first dim of '{}' cannot vary freely", first.name)};
  const ValueIds& outputs = model.main().outputs;
  ports.insert(ports.end(), outputs.begin(), outputs.end());
  for (const ValueId id : ports) {
    if (std::string why = misfit(model[id], batch); !why.empty()) return {"", std::move(why)};
  }
  try {
    const RowTracker rows(model, batch);
    for (const ValueId id : outputs) {
      if (rows[id].kind == Spread::Rows) continue;
      const GraphNode* culprit = rows[id].culprit;
      return {batch.str(),
              std::format("{} is not proved to keep the rows of a batch apart",
                          culprit != nullptr ? siteOf(model, *culprit).str() : "the graph")};
    }
  } catch (const Undecidable& error) {
    return {batch.str(), error.what()};
  }
  return {batch.str(), ""};
}

}  // namespace shapeprop::onnx_side
