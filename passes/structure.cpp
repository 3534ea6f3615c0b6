// The nodes that build and take apart containers and objects. They have no schema, so no rule.

#include "csrc/shape/merge.h"
#include "passes/interpreter.h"
#include "passes/program.h"
#include "passes/types.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;

Facts unpackList(const Fact& list, size_t count) {
  if (!list.is(Kind::List)) return Facts(count);
  unify(list.asList().length, static_cast<int64_t>(count),
        "the length of a list and the number of names that it is unpacked into");
  if (list.hasItems()) return list.items();
  Facts items;
  for (size_t i = 0; i < count; ++i) items.push_back(sample(list.asList()));
  return items;
}

Fact indexTuple(const Fact& tuple, const Fact& index) {
  if (!tuple.is(Kind::Tuple)) return {};
  const Facts& items = tuple.items();
  if (const auto position = index.integer().constant()) {
    return items[normalizeAxis(*position, std::ssize(items))];
  }
  return sample(Fact::list(items).asList());
}

Fact constructDict(const Facts& arguments) {
  RecordFact entries;
  for (size_t i = 0; i < arguments.size(); i += 2) {
    const Fact& key = arguments[i];
    if (!key.is(Kind::Str) && !(key.is(Kind::Int) && key.integer().isConstant())) {
      currentHeap().escape(Fact::tuple(arguments));
      return Fact::dict({false, false, {}, {}});
    }
    if (const auto position = entries.find(key)) {
      entries.values[*position] = arguments[i + 1];
    } else {
      entries.keys.push_back(key);
      entries.values.push_back(arguments[i + 1]);
    }
  }
  return Fact::dict(std::move(entries));
}

Fact createObject(const c10::ClassType& type) {
  RecordFact fields{true, false, {}, Facts(type.numAttributes(), Fact::never())};
  for (size_t slot = 0; slot < type.numAttributes(); ++slot) {
    fields.keys.push_back(Fact::string(type.getAttributeName(slot)));
  }
  return Fact::object(std::move(fields));
}

std::optional<size_t> slotOf(const Fact& object, std::string_view name) {
  if (!object.is(Kind::Object) || !object.record().known) return std::nullopt;
  const Facts& keys = object.record().keys;
  const auto found = std::ranges::find(keys, name, &Fact::text);
  return found == keys.end() ? std::nullopt : std::optional<size_t>(found - keys.begin());
}

Fact attributeOf(const Fact& object, std::string_view name) {
  const auto slot = slotOf(object, name);
  return slot ? object.record().values[*slot] : Fact();
}

/// `self.layers[i]`, where the container's modules are its attributes "0", "1", ...
Fact moduleAt(const Fact& container, const Fact& key) {
  std::optional<size_t> slot;
  if (key.is(Kind::Str)) slot = slotOf(container, key.text());
  if (key.is(Kind::Int) && key.integer().constant()) slot = slotOf(container, key.str());
  if (slot) return container.record().values[*slot];
  currentHeap().escape(container);
  return {};
}

Fact checkInstance(const jit::Node* node, const Fact& value) {
  const c10::TypePtr& stated = node->input()->type();
  bool open = false;
  for (const c10::TypePtr& type : node->tys(c10::attr::types)) {
    std::optional<bool> answer = isInstance(value, *type);
    if (!answer && !value.isUnknown() && !value.is(Kind::Optional)) {
      // The fact may leave one member of the static union.
      std::vector<c10::TypePtr> members{stated};
      if (stated->isUnionType()) members = stated->containedTypes().vec();
      std::erase_if(members, [&](auto& member) { return isInstance(value, *member) == false; });
      if (members.size() == 1 && members[0]->isSubtypeOf(*type)) answer = true;
    }
    if (answer == true) return Cond(true);
    open |= !answer;
  }
  return open ? freshBool() : Cond(false);
}

/// Whether `value` is computed from a sparse tensor: one that an operator makes, or that
/// `isSparse`.
bool mayComeFromSparse(const jit::Value* value,
                       const std::function<bool(const jit::Value*)>& isSparse) {
  std::unordered_set<const jit::Node*> seen;
  for (std::vector pending{value}; !pending.empty();) {
    const jit::Node* node = pending.back()->node();
    const std::string_view name = node->kind().toUnqualString();
    const bool isProduct = name == "_sparse_mm" || name == "to_dense";
    if (isSparse(pending.back()) || (!isProduct && name.find("sparse") != std::string_view::npos))
      return true;
    pending.pop_back();
    if (node->kind() == prim::Param) node = node->owningBlock()->owningNode();
    if (node == nullptr || isProduct || !seen.insert(node).second) continue;
    std::ranges::copy(node->inputs(), std::back_inserter(pending));
    for (const jit::Block* block : node->blocks())
      std::ranges::copy(block->outputs(), std::back_inserter(pending));
  }
  return false;
}

std::string messageOf(const Fact& message) {
  return "the model raises an error" + (message.is(Kind::Str) ? ": " + message.text() : "");
}

}  // namespace

void Interpreter::assignAttribute(const Fact& object, const std::string& name, const Fact& value) {
  const auto slot = slotOf(object, name);
  if (!slot) {
    currentHeap().escape(value);
    currentHeap().clobber(object);
    return;
  }
  RecordFact fields = object.record();
  fields.values[*slot] = value;
  currentHeap().writeStructure(object.id(), Fact::object(std::move(fields)));
  state_.noteAssignment(object.id(), name, value);
}

std::optional<Facts> Interpreter::evaluateStructure(jit::Node* node, const Facts& arguments) {
  const size_t count = node->outputs().size();
  switch (node->kind()) {
    case prim::Constant: {
      const auto value = jit::toIValue(node->output());
      return Facts{value ? state_.import(*value) : Fact()};
    }
    case prim::ListConstruct:
      return Facts{Fact::list(arguments)};
    case prim::ListUnpack:
      return unpackList(arguments[0], count);
    case prim::TupleConstruct:
      return Facts{Fact::tuple(arguments)};
    case prim::TupleUnpack:
      return arguments[0].is(Kind::Tuple) ? arguments[0].items() : Facts(count);
    case prim::TupleIndex:
      return Facts{indexTuple(arguments[0], arguments[1])};
    case prim::TupleSlice: {
      const auto first = arguments[0].items().begin();
      return Facts{Fact::tuple({first + node->i(c10::attr::beg), first + node->i(c10::attr::end)})};
    }
    case prim::DictConstruct:
      return Facts{constructDict(arguments)};
    case prim::CreateObject:
      return Facts{createObject(node->output()->type()->expectRef<c10::ClassType>())};
    case prim::GetAttr:
      return Facts{attributeOf(arguments[0], node->s(c10::attr::name))};
    case prim::SetAttr:
      assignAttribute(arguments[0], node->s(c10::attr::name), arguments[1]);
      return Facts();
    case prim::ModuleContainerIndex:
      return Facts{moduleAt(arguments[0], arguments[1])};
    case prim::Uninitialized:
      return Facts{Fact::never()};
    case prim::unchecked_cast:
      return Facts{arguments[0].isNone() ? Fact::never() : arguments[0]};
    case prim::isinstance:
      return Facts{checkInstance(node, arguments[0])};
    case prim::RaiseException:
      throw Contradiction(messageOf(arguments[0]));
    case prim::Enter:
      if (!isAutocast(node->input()->type())) return std::nullopt;
      autocasts_.push_back(!(attributeOf(arguments[0], "_enabled") == Fact::boolean(false)));
      return Facts(count);
    case prim::Exit:
      if (!isAutocast(node->input()->type()) || autocasts_.empty()) return std::nullopt;
      autocasts_.pop_back();
      return Facts(count);
    default:
      return std::nullopt;
  }
}

std::optional<Fact> Interpreter::evaluateForExport(const jit::Node* node,
                                                   const Facts& arguments) const {
  // An ONNX file has no devices and no autograd. Export answers as a plain call on the CPU would.
  static const c10::Symbol kGradEnabled = c10::Symbol::aten("is_grad_enabled");
  static const c10::Symbol kIsCpu = c10::Symbol::prim("is_cpu");
  static const c10::Symbol kIsMeta = c10::Symbol::prim("is_meta");
  static const c10::Symbol kIsSparse = c10::Symbol::prim("is_sparse");
  const c10::Symbol kind = node->kind();
  if (kind == prim::device) return Fact::device("cpu");
  if (kind == kIsCpu || kind == kGradEnabled) return Fact::boolean(true);
  if (kind == prim::is_cuda || kind == kIsMeta) return Fact::boolean(false);
  if (kind == prim::layout || kind == kIsSparse) {
    const auto isSparse = [&](const jit::Value* value) {
      const ModelState::Entry* held = value->unique() < environment_.size()
                                          ? state_.find(environment_[value->unique()].id())
                                          : nullptr;
      return held != nullptr && held->value.isTensor() &&
             held->value.toTensor().layout() != at::kStrided;
    };
    const bool isDense = arguments[0].isTensor() && arguments[0].tensor().layout.contiguous;
    if (!isDense && mayComeFromSparse(node->input(), isSparse)) return std::nullopt;
    return kind == kIsSparse ? Fact::boolean(false)
                             : Fact(Expr(static_cast<int64_t>(at::kStrided)));
  }
  if (kind != prim::requires_grad) return std::nullopt;
  const ModelState::Entry* entry = state_.find(arguments[0].id());
  return Fact::boolean(entry != nullptr && entry->value.toTensor().requires_grad());
}

}  // namespace shapeprop
