#include "export/driver/weights.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/zeros_like.h>

#include "csrc/shape/kernels/axes.h"
#include "export/driver/evaluation.h"
#include "export/simplify/block.h"
#include "export/simplify/simplify.h"

namespace shapeprop {
namespace {

using namespace onnx_side;

/// A result may be larger than the weights that it comes from, up to this many elements.
constexpr int64_t kMaxGrownElements = 1 << 12;

/// How to compute a weight. Nothing is kept of the result, so one weight at a time is in memory.
class Recipe final : public Weight {
 public:
  using Ptr = std::shared_ptr<const Recipe>;

  Recipe(Evaluation evaluate, std::vector<Ptr> operands)
      : evaluate_(std::move(evaluate)), operands_(std::move(operands)) {}
  static Ptr of(const at::Tensor& tensor) {
    return std::make_shared<Recipe>([tensor](const auto&) { return tensor.detach().cpu(); },
                                    std::vector<Ptr>());
  }

  void write(const ByteSink& sink) const override {
    std::unordered_map<const Recipe*, at::Tensor> done;
    const at::Tensor packed = compute(done).resolve_neg().contiguous();
    sink({static_cast<const char*>(packed.const_data_ptr()), packed.nbytes()});
  }

 private:
  at::Tensor compute(std::unordered_map<const Recipe*, at::Tensor>& done) const {
    if (done.contains(this)) return done.at(this);
    std::vector<at::Tensor> values;
    for (const Ptr& operand : operands_)
      values.push_back(operand ? operand->compute(done) : at::Tensor());
    return done[this] = evaluate_(values);
  }

  Evaluation evaluate_;
  std::vector<Ptr> operands_;
};

class Folder {
 public:
  Folder(Model& model, bool thoroughly, const std::set<std::string>& kept)
      : model_(model), uses_(model.values.size()) {
    for (size_t order = 0; const Initializer& weight : model.main().initializers) {
      const std::string name(model[weight.value].name);
      if (thoroughly && !kept.contains(name)) {
        known_[weight.value] = {std::dynamic_pointer_cast<const Recipe>(weight.weight), name, order,
                                elementsOf(weight.value)};
      }
      order_[weight.value] = order++;
    }
    countUses(model.main());
  }

  void run() {
    fold(model_.main());
    removeDeadCode(model_);
    std::ranges::stable_sort(model_.main().initializers, {},
                             [&](const Initializer& weight) { return order_.at(weight.value); });
  }

 private:
  /// A value that follows from weights and constants.
  struct Known {
    /// Null for a `Constant` that nothing has needed yet.
    Recipe::Ptr recipe;
    /// The name and the position of the first weight that it comes from.
    std::string stem;
    size_t order = SIZE_MAX;
    int64_t sourceElements = 0;
    bool isFolded = false;
  };

  void countUses(const Graph& graph) {
    // An output keeps its node.
    for (const ValueId output : graph.outputs) outputs_.insert(output);
    for (const GraphNode& node : graph.nodes) {
      for (const ValueId input : node.inputs) {
        if (input != kAbsent) ++uses_[static_cast<size_t>(input)];
      }
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph != nullptr) countUses(*attribute.graph);
      }
    }
  }

  int64_t elementsOf(ValueId id) const {
    return product(model_[id].fact.tensor().dims()).constant().value();
  }
  bool isKnown(ValueId id) const { return id == kAbsent || known_.contains(id); }
  bool isShared(ValueId id) const {
    return uses_[static_cast<size_t>(id)] > 1 || outputs_.contains(id);
  }

  Known combine(Evaluation evaluate, const ValueIds& operands) {
    Known result{nullptr, "", SIZE_MAX, 0, true};
    std::vector<Recipe::Ptr> recipes;
    for (const ValueId id : operands) {
      if (id == kAbsent) {
        recipes.emplace_back();
        continue;
      }
      Known& operand = known_.at(id);
      if (!operand.recipe) operand.recipe = Recipe::of(tensorOf(model_[id].fact.tensor()));
      recipes.push_back(operand.recipe);
      result.sourceElements += operand.sourceElements;
      if (result.stem.empty())
        std::tie(result.stem, result.order) = std::tie(operand.stem, operand.order);
    }
    result.recipe = std::make_shared<Recipe>(std::move(evaluate), std::move(recipes));
    return result;
  }

  void tryToFold(const GraphNode& node) {
    const ValueId result = node.outputs.at(0);
    if (node.is("Constant") && isConstant(model_[result].fact.tensor())) known_[result] = {};
    if (outputs_.contains(result) ||
        !std::ranges::all_of(node.inputs, [&](ValueId id) { return isKnown(id); }))
      return;
    Evaluation evaluate = evaluationOf(model_, node);
    if (!evaluate) return;
    // A tied weight is written once, and a runtime folds what is made of it.
    const auto wouldBeCopied = [&](ValueId id) {
      return id != kAbsent && !known_.at(id).stem.empty() && isShared(id) && elementsOf(id) > 1 &&
             elementsOf(result) >= elementsOf(id);
    };
    if (std::ranges::any_of(node.inputs, wouldBeCopied)) return;
    Known folded = combine(std::move(evaluate), node.inputs);
    if (elementsOf(result) <= std::max(folded.sourceElements, kMaxGrownElements))
      known_[result] = std::move(folded);
  }

  /// Turns a batch norm into the convolution before it, with other weights.
  void absorbConvolution(GraphNode& norm, const GraphNode& convolution) {
    ValueIds operands(norm.inputs.begin() + 1, norm.inputs.end());
    const ValueId weight = convolution.inputs[1];
    const ValueId bias = convolution.inputs.size() > 2 ? convolution.inputs[2] : kAbsent;
    const auto known = [&](ValueId id) { return isKnown(id); };
    if (isShared(norm.inputs[0]) || !known(weight) || !known(bias) ||
        !std::ranges::all_of(operands, known))
      return;
    const auto gain = [epsilon = norm.find("epsilon")->real](const std::vector<at::Tensor>& x) {
      const at::ScalarType wide = c10::promoteTypes(x[1].scalar_type(), at::kFloat);
      return x[1].to(wide) / (x[4].to(wide) + epsilon).sqrt();
    };
    const auto add = [&](ValueId first, ValueId like, const Evaluation& evaluate) {
      ValueIds all = operands;
      all.insert(all.begin(), first);
      const ValueId id = model_.add("");
      model_[id].fact = model_[like].fact;
      known_[id] = combine(evaluate, all);
      return id;
    };
    const ValueId scaled = add(weight, weight, [=](const auto& x) {
      return (x[0].transpose(0, -1) * gain(x)).transpose(0, -1).to(x[0].scalar_type());
    });
    const ValueId shifted = add(bias, norm.inputs[2], [=](const auto& x) {
      const at::Tensor offset = x[0].defined() ? x[0] : at::zeros_like(x[3]);
      return ((offset - x[3]) * gain(x) + x[2]).to(x[2].scalar_type());
    });
    if (bias == kAbsent && known_.contains(norm.inputs[2]))
      known_[shifted].stem = known_[norm.inputs[2]].stem;
    const ValueIds outputs = norm.outputs;
    norm = convolution;
    norm.inputs = {convolution.inputs[0], scaled, shifted};
    norm.outputs = outputs;
  }

  /// A value of its own, since the one that it replaces may belong to a subgraph.
  ValueId initializerFor(ValueId folded) {
    const auto [entry, isNew] = initializers_.try_emplace(folded);
    if (!isNew) return entry->second;
    const Known& known = known_.at(folded);
    const TensorFact& tensor = model_[folded].fact.tensor();
    const Axes dims = constantsOf(tensor.dims()).value();
    Initializer weight;
    weight.value = model_.add(known.stem.empty() ? "/constant" : known.stem + "_folded");
    weight.fact = model_[weight.value].fact =
        TensorFact(tensor.dtype, Dims(dims.begin(), dims.end()));
    weight.weight = known.recipe;
    order_[weight.value] = known.order;
    return entry->second = model_.main().initializers.emplace_back(std::move(weight)).value;
  }

  void fold(Graph& graph) {
    std::unordered_map<ValueId, const GraphNode*> convolutions;
    for (GraphNode& node : graph.nodes) {
      for (const Attribute& attribute : node.attributes) {
        if (attribute.graph != nullptr) fold(*attribute.graph);
      }
      tryToFold(node);
      if (node.is("Conv")) convolutions[node.outputs[0]] = &node;
      if (node.is("BatchNormalization") && convolutions.contains(node.inputs[0])) {
        absorbConvolution(node, *convolutions.at(node.inputs[0]));
      }
    }
    for (GraphNode& node : graph.nodes) {
      for (ValueId& input : node.inputs) {
        const auto found = known_.find(input);
        if (found != known_.end() && found->second.isFolded) input = initializerFor(input);
      }
    }
  }

  Model& model_;
  std::vector<int> uses_;
  std::set<ValueId> outputs_;
  std::unordered_map<ValueId, Known> known_;
  std::unordered_map<ValueId, ValueId> initializers_;
  std::unordered_map<ValueId, size_t> order_;
};

}  // namespace

std::shared_ptr<const Weight> weightOf(const at::Tensor& tensor) { return Recipe::of(tensor); }

void foldWeights(Model& model, bool thoroughly, const std::set<std::string>& kept) {
  Folder(model, thoroughly, kept).run();
}

}  // namespace shapeprop
