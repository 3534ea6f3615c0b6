#include "passes/model_state.h"

#include <span>

#include "csrc/shape/kernels/axes.h"
#include "passes/types.h"

namespace shapeprop {
namespace {

/// The least and greatest element are looked for in index tables up to this size.
constexpr int64_t kMaxScanned = 1 << 20;

std::string childPath(const std::string& path, const std::string& name) {
  return path.empty() ? name : path + "." + name;
}

Facts elementsOf(const at::Tensor& tensor) {
  const bool floating = tensor.is_floating_point();
  const at::Tensor flat =
      tensor.detach().to(at::kCPU, floating ? at::kDouble : at::kLong).contiguous();
  Facts elements;
  for (int64_t i = 0; i < flat.numel(); ++i) {
    if (floating) {
      elements.emplace_back(Real(flat.const_data_ptr<double>()[i]));
    } else if (const int64_t value = flat.const_data_ptr<int64_t>()[i];
               tensor.scalar_type() == at::kBool) {
      elements.push_back(Fact::boolean(value != 0));
    } else {
      elements.emplace_back(Expr(value));
    }
  }
  return elements;
}

Layout layoutOf(const at::Tensor& tensor) {
  Layout layout{tensor.is_contiguous(), true, std::nullopt, Expr(tensor.storage_offset())};
  int64_t stride = 1;
  for (int64_t axis = tensor.dim(); axis-- > 0; stride *= tensor.size(axis)) {
    layout.defaultStrides &= tensor.stride(axis) == stride;
  }
  if (!layout.defaultStrides)
    layout.strides.emplace(tensor.strides().begin(), tensor.strides().end());
  return layout;
}

Volatility::Kept keptOf(const Fact& fact) {
  Volatility::Kept kept;
  if (fact.isTensor()) kept.dtype = fact.tensor().dtype;
  for (const Fact& item : fact.hasItems() ? fact.items() : Facts())
    kept.items.push_back(keptOf(item));
  if (fact.isTensor() && fact.tensor().shape) {
    kept.shape.emplace();
    for (const Expr dim : fact.tensor().dims()) kept.shape->push_back(dim.constant());
  }
  return kept;
}

void narrow(Volatility::Kept& kept, const Volatility::Kept& other) {
  if (kept.dtype != other.dtype) kept.dtype = DType::Unknown;
  if (kept.items.size() != other.items.size()) kept.items.clear();
  for (size_t i = 0; i < kept.items.size(); ++i) narrow(kept.items[i], other.items[i]);
  if (!kept.shape || !other.shape || kept.shape->size() != other.shape->size()) {
    kept.shape.reset();
    return;
  }
  for (size_t axis = 0; axis < kept.shape->size(); ++axis) {
    if ((*kept.shape)[axis] != (*other.shape)[axis]) (*kept.shape)[axis].reset();
  }
}

/// A call that fails may leave an object in any form that it passes through.
void forgetChanging(Volatility::Kept& kept, const Fact& value,
                    const std::function<bool(ObjectId)>& mayChange) {
  if (value.id() != 0 && mayChange(value.id())) kept = {kept.dtype, std::nullopt, {}};
  for (size_t i = 0; i < kept.items.size(); ++i)
    forgetChanging(kept.items[i], value.items()[i], mayChange);
}

/// What an earlier call may have left in an attribute. It may be an alias of anything.
Fact leftBehind(const Volatility::Kept& kept, const c10::Type& type) {
  Fact fact = unknownOfType(type);
  if (!kept.items.empty() && (fact.is(Fact::Kind::List) || fact.is(Fact::Kind::Tuple))) {
    const bool isList = fact.is(Fact::Kind::List);
    Facts items;
    for (const Volatility::Kept& item : kept.items) {
      items.push_back(leftBehind(item, *type.containedType(isList ? 0 : items.size())));
    }
    fact = isList ? Fact::list(std::move(items)) : Fact::tuple(std::move(items));
  } else if (fact.isTensor()) {
    TensorFact tensor(kept.dtype, std::nullopt);
    if (kept.shape) {
      tensor.shape.emplace();
      for (const auto& dim : *kept.shape) tensor.shape->push_back(dim ? Expr(*dim) : freshSize());
    }
    fact = std::move(tensor);
  }
  fact = currentHeap().adopt(fact);
  currentHeap().escape(fact);
  return fact;
}

}  // namespace

TensorFact ModelState::importTensor(const at::Tensor& tensor) const {
  const DType dtype = dtypeOf(tensor.scalar_type());
  const void* key = tensor.unsafeGetTensorImpl();
  if (tensor.is_nested() || volatility_.structure.contains(key)) return {dtype, std::nullopt};
  TensorFact fact(dtype, Dims(tensor.sizes().begin(), tensor.sizes().end()));
  fact.wrappedNumber = tensor.unsafeGetTensorImpl()->is_wrapped_number();
  if (tensor.layout() != at::kStrided) return fact;
  fact.layout = layoutOf(tensor);
  if (tensor.is_meta() || volatility_.contents.contains(key)) return fact;
  const bool integral = (isInteger(dtype) && dtype != DType::UInt64) || dtype == DType::Bool;
  // Of floats only single numbers take part in size arithmetic; the rest are weights.
  const bool single = (dtype == DType::Float32 || dtype == DType::Float64) && tensor.numel() == 1;
  if (single || (integral && tensor.numel() <= TensorFact::kMaxContents)) {
    fact.contents = elementsOf(tensor);
  } else if ((dtype == DType::Int64 || dtype == DType::Int32) && tensor.numel() <= kMaxScanned) {
    const auto [least, greatest] = tensor.aminmax();
    fact.extremes = Extremes{least.item<int64_t>(), greatest.item<int64_t>()};
  }
  return fact;
}

Volatility::Kept ModelState::keptOfSaved(const c10::IValue& value) const {
  if (value.isTensor() && value.toTensor().defined()) {
    return keptOf(importTensor(value.toTensor()));
  }
  Volatility::Kept kept;
  const bool isSteadyList =
      value.isList() && !volatility_.structure.contains(value.internalToPointer());
  if (!isSteadyList && !value.isTuple()) return kept;
  for (const c10::IValue& item :
       isSteadyList ? value.toListRef() : value.toTupleRef().elements().asArrayRef()) {
    kept.items.push_back(keptOfSaved(item));
  }
  return kept;
}

Fact ModelState::importFields(const c10::ivalue::Object& object, const std::string& path) {
  const c10::ClassType& type = *object.type();
  RecordFact fields{true, type.is_module(), {}, {}};
  for (size_t slot = 0; slot < type.numAttributes(); ++slot) {
    const std::string& name = type.getAttributeName(slot);
    fields.keys.push_back(Fact::string(name));
    Fact value = import(object.getSlot(slot), childPath(path, name));
    const auto assigned = volatility_.attributes.find({&object, name});
    if (assigned != volatility_.attributes.end()) {
      currentHeap().escape(value);
      value = leftBehind(assigned->second, *type.getAttribute(slot));
    }
    fields.values.push_back(std::move(value));
  }
  // Packed parameters hide their weights in C++, and show them only to be saved.
  jit::Function* save = type.findMethod("__getstate__");
  if (save != nullptr && type.name() && type.name()->prefix().ends_with("classes.quantized")) {
    fields.keys.push_back(Fact::string("state"));
    const c10::IValue self = c10::intrusive_ptr<c10::ivalue::Object>::reclaim_copy(
        const_cast<c10::ivalue::Object*>(&object));
    fields.values.push_back(import((*save)({self}), childPath(path, "state")));
  }
  return Fact::object(std::move(fields));
}

Fact ModelState::importObject(const c10::IValue& value, const std::string& path) {
  if (value.isTensor()) return importTensor(value.toTensor());
  Fact fact;
  if (value.isObject()) {
    fact = importFields(value.toObjectRef(), path);
  } else if (value.isList()) {
    Facts items;
    for (const c10::IValue& item : value.toListRef()) {
      items.push_back(import(item, childPath(path, std::to_string(items.size()))));
    }
    fact = Fact::list(std::move(items));
  } else {
    RecordFact entries;
    for (const auto& entry : value.toGenericDict()) {
      const Fact& key = entries.keys.emplace_back(import(entry.key()));
      const std::string name = key.is(Fact::Kind::Str) ? key.text() : key.str();
      entries.values.push_back(import(entry.value(), childPath(path, name)));
      entries.known &= key.is(Fact::Kind::Str) || key.is(Fact::Kind::Int);
    }
    fact = Fact::dict(std::move(entries));
  }
  const bool known = value.isList() || fact.record().known;
  if (known && !volatility_.structure.contains(value.internalToPointer())) return fact;
  currentHeap().escape(fact);
  fact = currentHeap().adopt(unknownOfType(*value.type()));
  currentHeap().escape(fact);
  return fact;
}

Fact ModelState::import(const c10::IValue& value, const std::string& path) {
  if (value.isInt()) return Expr(value.toInt());
  if (value.isNone() || (value.isTensor() && !value.toTensor().defined())) return Fact::none();
  if (value.isBool()) return Fact::boolean(value.toBool());
  if (value.isDouble()) return Real(value.toDouble());
  if (value.isString()) return Fact::string(value.toStringRef());
  if (value.isDevice()) return Fact::device(value.toDevice().str());
  if (value.isEnum()) {
    const auto member = value.toEnumHolder();
    return Fact::object({true,
                         false,
                         {Fact::string("name"), Fact::string("value")},
                         {Fact::string(member->name()), import(member->value())}});
  }
  if (value.isTuple()) {
    Facts items;
    for (const c10::IValue& item : value.toTupleRef().elements()) {
      items.push_back(import(item, childPath(path, std::to_string(items.size()))));
    }
    return Fact::tuple(std::move(items));
  }
  if (!value.isTensor() && !value.isList() && !value.isGenericDict() && !value.isObject())
    return {};

  const void* key = value.isTensor() ? value.unsafeToTensorImpl() : value.internalToPointer();
  if (const auto known = imported_.find(key); known != imported_.end()) return known->second;
  const Fact fact = currentHeap().adopt(importObject(value, path));
  if (value.isTensor() && value.toTensor().has_storage()) {
    const void* storage = value.toTensor().storage().unsafeGetStorageImpl();
    currentHeap().mayShareStorage(fact.id(),
                                  imported_.try_emplace(storage, fact).first->second.id());
  }
  entries_[fact.id()] = {value, path};
  return imported_[key] = fact;
}

const ModelState::Entry* ModelState::find(ObjectId id) const {
  const auto found = entries_.find(id);
  return found == entries_.end() ? nullptr : &found->second;
}

void ModelState::noteAssignment(ObjectId object, const std::string& name, const Fact& value) {
  assignments_.push_back(
      {object, name, value, keptOf(value), currentHeap().structureWrites().size()});
}

Volatility ModelState::volatilityAfterWalk() const {
  Volatility found = volatility_;
  std::set<ObjectId> storages;
  for (const ObjectId id : currentHeap().contentWrites())
    storages.insert(currentHeap().aliasClass(id));
  std::map<ObjectId, std::set<ObjectId>> byAliasClass;
  for (const ObjectId id : currentHeap().structureWrites()) {
    // Assigning to a known object changes one attribute, which is noted apart.
    if (!currentHeap().cell(id).is(Fact::Kind::Object) || find(id) == nullptr) {
      byAliasClass[currentHeap().aliasClass(id)].insert(id);
    }
  }
  const auto mayChange = [&](ObjectId written, ObjectId id) {
    return currentHeap().mayBeSameObject(written, id) &&
           (written == Heap::kEscaped ||
            currentHeap().cell(written).is(currentHeap().cell(id).kind()));
  };
  const auto mayBeReshaped = [&](ObjectId id) {
    return std::ranges::any_of(byAliasClass[currentHeap().aliasClass(id)],
                               [&](ObjectId written) { return mayChange(written, id); });
  };
  for (const auto& [id, entry] : entries_) {
    const c10::IValue& value = entry.value;
    const void* key = value.isTensor() ? value.unsafeToTensorImpl() : value.internalToPointer();
    if (value.isTensor() && storages.contains(currentHeap().aliasClass(id)))
      found.contents.insert(key);
    if (mayBeReshaped(id)) found.structure.insert(key);
  }
  for (const auto& [id, name, value, kept, earlierWrites] : assignments_) {
    const Entry* entry = find(id);
    if (entry == nullptr) continue;
    const Volatility::Kept saved = keptOfSaved(entry->value.toObjectRef().getAttr(name));
    const std::pair key(entry->value.internalToPointer(), name);
    Volatility::Kept& always = found.attributes.try_emplace(key, saved).first->second;
    narrow(always, saved);
    narrow(always, kept);
    // The appends that built a list do not count.
    const auto later = std::span(currentHeap().structureWrites()).subspan(earlierWrites);
    forgetChanging(always, value, [&](ObjectId part) {
      const auto reaches = [&](ObjectId written) { return mayChange(written, part); };
      return currentHeap().cell(part).isTensor() ? mayBeReshaped(part)
                                                 : std::ranges::any_of(later, reaches);
    });
  }
  return found;
}

}  // namespace shapeprop
