#include "passes/state/lift.h"

#include <format>

#include "passes/specialize/members.h"
#include "passes/specialize/pipeline.h"
#include "passes/state/state_form.h"

namespace shapeprop {
namespace {

/// Whether the model has been called, for state whose first value has another form than the rest.
constexpr const char* kStarted = "started";

[[noreturn]] void refuse(const Slot& slot, const std::string& reason) {
  throw ModelError("cannot lift the attribute '" + slot.path + "': " + reason);
}

Facts lastValues(const Analysis& analysis, const Slots& slots) {
  return {analysis.outputs.end() - std::ssize(slots), analysis.outputs.end()};
}

/// Knows as much as the export will: a branch that resets the state need not hide its rank.
Analysis analyzeClosely(const Program& program, const Request& request) {
  Pipeline pipeline({program.graph->copy(), program.self, program.schema}, request);
  pipeline.fold();
  pipeline.sharpenBranches();
  return pipeline.take();
}

void addArgument(Program& program, Request& request, const std::string& name,
                 const c10::TypePtr& type, const std::string& spec) {
  std::vector<c10::Argument> arguments = program.schema.value().arguments();
  arguments.emplace_back(std::string(kStatePrefix) + name, type);
  request.inputs.push_back(arguments.back().name() + ":" + spec);
  program.schema = program.schema->cloneWithArguments(std::move(arguments));
}

/// The inputs of an ONNX file are separate, so no write may reach two attributes.
void refuseSharing(const Analysis& analysis, const Slots& slots) {
  const Heap& heap = analysis.map->heap();
  std::set<ObjectId> written;
  for (const auto* writes : {&heap.contentWrites(), &heap.structureWrites()}) {
    for (const ObjectId id : *writes) written.insert(heap.aliasClass(id));
  }
  struct Holder {
    std::string path;
    bool isWritten;
  };
  std::map<ObjectId, Holder> holders;
  // A piece that is assigned another attribute would pass the next call's write on to that.
  for (ObjectId id = 0; id < heap.nextId(); ++id) {
    const ModelState::Entry* entry = analysis.state.find(id);
    if (entry != nullptr && entry->value.isTensor() && !entry->path.empty())
      holders.try_emplace(heap.aliasClass(id), entry->path, false);
  }
  const auto visit = [&](auto& self, const Slot& slot, const Fact& given,
                         const Fact& left) -> void {
    const Facts members = membersOf(given);
    const Facts lasts = membersOf(left);
    for (size_t i = 0; i < members.size(); ++i) {
      self(self, slot, members[i], i < lasts.size() ? lasts[i] : left);
    }
    if (given.id() == 0) return;
    const bool isWritten = written.contains(heap.aliasClass(given.id()));
    const auto [other, isNew] =
        holders.try_emplace(heap.aliasClass(left.id()), slot.path, isWritten);
    if (!isNew && (isWritten || other->second.isWritten)) {
      refuse(slot, "it may share memory with '" + other->second.path +
                       "', and is written in place; assign a .clone()");
    }
  };
  const Facts left = lastValues(analysis, slots);
  const auto given = analysis.inputs.end() - std::ssize(slots);
  for (int64_t i = 0; i < std::ssize(slots); ++i) visit(visit, slots[i], given[i].fact, left[i]);
}

/// Adds the slots as arguments, with the narrowest forms that each call keeps.
void addSteadyState(Program& program, Request& request, const Slots& slots,
                    std::vector<StateForm>& forms) {
  const Program threaded{threadSlots(*program.graph, slots), program.self, program.schema};
  const Request given = request;
  for (bool widened = true; widened;) {
    program = threaded;
    request = withoutStateSizes(given);
    for (size_t i = 0; i < slots.size(); ++i) {
      const std::string spec = forms[i].spec(slots[i].path, request.domain);
      addArgument(program, request, slots[i].path, slots[i].type, spec);
    }
    const Analysis analysis = analyzeClosely(program, request);
    const SymbolMap::Guard guard(analysis.map);
    const Facts left = lastValues(analysis, slots);
    widened = false;
    for (size_t i = 0; i < slots.size(); ++i) {
      if (!forms[i].fits(left[i])) {
        refuse(slots[i], std::format("a call that finds {} there leaves {}; keep it in tensors of "
                                     "fixed dtype and rank",
                                     analysis.inputs.rbegin()[std::ssize(slots) - 1 - i].fact.str(),
                                     left[i].str()));
      }
      widened |= forms[i].widen(left[i]);
    }
  }
  // Folding drops the writes that only the next call would see.
  refuseSharing(analyze(program, request), slots);
  for (const auto& [name, range] : given.domain.ranges) request.domain.ranges[name] = range;
  request.domain.assumptions = given.domain.assumptions;
}

/// `if started: steady(..., state) else: steady(..., first values)`. Each side is then specialized.
std::shared_ptr<jit::Graph> withFirstCallApart(jit::Graph& steady, const Slots& slots) {
  auto graph = std::make_shared<jit::Graph>();
  std::vector<jit::Value*> arguments;
  for (jit::Value* input : steady.inputs())
    arguments.push_back(graph->addInput()->copyMetadata(input));
  jit::Value* started = graph->addInput()->setType(c10::BoolType::get());
  jit::Node* branch = graph->insertNode(graph->create(prim::If, {started}, 0));
  for (const bool isFirst : {false, true}) {
    jit::Block* side = branch->addBlock();
    const jit::WithInsertPoint inside(side);
    for (size_t i = 0; isFirst && i < slots.size(); ++i) {
      arguments[arguments.size() - slots.size() + i] = insertValue(*graph, slots[i].first, true);
    }
    for (jit::Value* result : jit::insertGraph(*graph, steady, arguments))
      side->registerOutput(result);
  }
  for (const jit::Value* result : steady.outputs()) {
    graph->registerOutput(branch->addOutput()->setType(c10::unshapedType(result->type())));
  }
  graph->registerOutput(graph->insertConstant(true));
  return graph;
}

}  // namespace

Request withoutStateSizes(Request request) {
  std::erase_if(request.domain.ranges,
                [](const auto& entry) { return entry.first.starts_with(StateForm::kSizePrefix); });
  std::erase_if(request.domain.assumptions, [](const std::string& condition) {
    return condition.find(StateForm::kSizePrefix) != std::string::npos;
  });
  return request;
}

std::vector<LiftedState> liftState(Program& program, Request& request, const Slots& slots) {
  std::vector<StateForm> forms;
  bool firstCallDiffers = false;
  {
    const Analysis first = analyzeClosely(
        {startFromFirstValues(*program.graph, slots, true), program.self, program.schema},
        withoutStateSizes(request));
    const SymbolMap::Guard guard(first.map);
    const Facts left = lastValues(first, slots);
    for (size_t i = 0; i < slots.size(); ++i) {
      std::optional<StateForm> form = StateForm(slots[i].first);
      if (!form->fits(left[i])) {
        firstCallDiffers = true;
        form = StateForm::of(left[i], slots[i].type);
      }
      if (!form) {
        refuse(slots[i], "the first call leaves " + left[i].str() +
                             " there; keep it in tensors of fixed dtype and rank");
      }
      form->widen(left[i]);
      forms.push_back(*std::move(form));
    }
  }
  addSteadyState(program, request, slots, forms);

  std::vector<LiftedState> lifted;
  for (size_t i = 0; i < slots.size(); ++i) lifted.push_back({slots[i].path, forms[i].first()});
  if (firstCallDiffers) {
    std::string flag = kStarted;
    while (std::ranges::count(slots, flag, &Slot::path) > 0) flag += "_";
    program.graph = withFirstCallApart(*program.graph, slots);
    addArgument(program, request, flag, c10::BoolType::get(), "bool");
    lifted.push_back({flag, false});
  }
  return lifted;
}

}  // namespace shapeprop
