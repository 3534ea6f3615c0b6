#include "csrc/shape/fact.h"

#include <algorithm>
#include <ostream>

#include "csrc/shape/kernels/axes.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;

template <typename T>
std::shared_ptr<const void> box(T value) {
  return std::make_shared<const T>(std::move(value));
}

template <typename Items, typename Print>
std::string joined(const Items& items, const char* separator, const Print& print) {
  std::string text;
  for (const auto& item : items) text += (&item == &items.front() ? "" : separator) + print(item);
  return text;
}

std::string describe(const Facts& items) { return joined(items, ", ", std::mem_fn(&Fact::str)); }

std::string describe(const RecordFact& dict) {
  if (!dict.known) return "dict";
  const auto entry = [&](const Fact& key) {
    return key.str() + ": " + dict.values[static_cast<size_t>(&key - dict.keys.data())].str();
  };
  return "{" + joined(dict.keys, ", ", entry) + "}";
}

/// The images of `items`, or nothing if they are all unchanged.
std::optional<Facts> changedItems(const Facts& items,
                                  const std::function<Fact(const Fact&)>& image) {
  std::optional<Facts> result;
  for (size_t i = 0; i < items.size(); ++i) {
    Fact mapped = image(items[i]);
    if (mapped.sharesData(items[i])) continue;
    if (!result) result = items;
    (*result)[i] = std::move(mapped);
  }
  return result;
}

TensorFact mapTensor(TensorFact tensor, const std::function<Expr(Expr)>& image) {
  for (std::optional<Dims>* dims : {&tensor.shape, &tensor.layout.strides}) {
    if (*dims) std::ranges::transform(**dims, (*dims)->begin(), image);
  }
  if (tensor.layout.offset) tensor.layout.offset = image(*tensor.layout.offset);
  if (tensor.extremes) {
    tensor.extremes = Extremes{image(tensor.extremes->least), image(tensor.extremes->greatest)};
  }
  if (tensor.contents) {
    for (Fact& element : *tensor.contents) element = mapExprs(element, image);
  }
  return tensor;
}

}  // namespace

Fact::Fact(const Cond& value) : Fact(Kind::Bool, box(value)) {}
Fact::Fact(const Real& value) : Fact(Kind::Float, box(value)) {}
Fact::Fact(TensorFact tensor) : Fact(Kind::Tensor, box(std::move(tensor))) {}
Fact::Fact(ListFact list) : Fact(Kind::List, box(std::move(list))) {}

Fact Fact::string(std::string text) { return {Kind::Str, box(std::move(text))}; }
Fact Fact::device(std::string name) { return {Kind::Device, box(std::move(name))}; }
Fact Fact::tuple(Facts items) { return {Kind::Tuple, box(std::move(items))}; }
Fact Fact::dict(RecordFact entries) { return {Kind::Dict, box(std::move(entries))}; }
Fact Fact::object(RecordFact fields) { return {Kind::Object, box(std::move(fields))}; }
Fact Fact::intList(const Dims& items) { return list(Facts(items.begin(), items.end())); }

Fact Fact::list(Facts items) {
  const Expr length = std::ssize(items);
  return ListFact{std::move(items), length, {}};
}

Fact Fact::optional(Fact inner) {
  if (inner.is(Kind::Never)) return none();
  if (inner.isNone() || inner.isUnknown() || inner.is(Kind::Optional)) return inner;
  return {Kind::Optional, box(std::move(inner))};
}

template <typename T>
const T& Fact::get(bool kindMatches) const {
  if (!kindMatches) throw Undecidable("an argument is not known");
  return *static_cast<const T*>(std::get<std::shared_ptr<const void>>(data_).get());
}

Expr Fact::integer() const {
  if (!is(Kind::Int)) throw Undecidable("an integer argument is not known");
  return std::get<Expr>(data_);
}

const Real& Fact::real() const { return get<Real>(is(Kind::Float)); }
const Cond& Fact::truth() const { return get<Cond>(is(Kind::Bool)); }
const std::string& Fact::text() const {
  return get<std::string>(is(Kind::Str) || is(Kind::Device));
}
const TensorFact& Fact::tensor() const { return get<TensorFact>(isTensor()); }
const ListFact& Fact::asList() const { return get<ListFact>(is(Kind::List)); }
const RecordFact& Fact::record() const {
  return get<RecordFact>(is(Kind::Dict) || is(Kind::Object));
}
const Fact& Fact::inner() const { return get<Fact>(is(Kind::Optional)); }

bool Fact::hasItems() const { return is(Kind::Tuple) || (is(Kind::List) && asList().items); }

const Facts& Fact::items() const {
  if (is(Kind::Tuple)) return get<Facts>(true);
  const auto& items = asList().items;
  if (!items) throw Undecidable("the elements of a list are not known");
  return *items;
}

Fact Fact::withId(ObjectId id) const {
  Fact copy = *this;
  copy.id_ = id;
  return copy;
}

bool Fact::sharesData(const Fact& other) const {
  return kind_ == other.kind_ && id_ == other.id_ && data_ == other.data_;
}

bool Fact::operator==(const Fact& other) const {
  if (sharesData(other)) return true;
  if (kind_ != other.kind_ || id_ != other.id_) return false;
  switch (kind_) {
    case Kind::Float:
      return real() == other.real();
    case Kind::Bool:
      return truth() == other.truth();
    case Kind::Str:
    case Kind::Device:
      return text() == other.text();
    case Kind::Tensor:
      return tensor() == other.tensor();
    case Kind::List:
      return asList() == other.asList();
    case Kind::Tuple:
      return items() == other.items();
    case Kind::Optional:
      return inner() == other.inner();
    case Kind::Dict:
    case Kind::Object:
      return record() == other.record();
    default:
      return false;
  }
}

std::string Fact::str() const {
  switch (kind_) {
    case Kind::Unknown:
    case Kind::Never:
      break;
    case Kind::None:
      return "None";
    case Kind::Int:
      return integer().simplified().str();
    case Kind::Float:
      return real().str();
    case Kind::Bool:
      return truth().simplified().str();
    case Kind::Str:
    case Kind::Device:
      return "'" + text() + "'";
    case Kind::Tensor:
      return std::string(shortName(tensor().dtype)) +
             (tensor().shape ? describe(tensor().dims()) : "[...]");
    case Kind::List:
      if (hasItems()) return "[" + describe(items()) + "]";
      return "[" + asList().element.str() + "] * (" + asList().length.simplified().str() + ")";
    case Kind::Tuple:
      return "(" + describe(items()) + (items().size() == 1 ? ",)" : ")");
    case Kind::Optional:
      return inner().str() + " or None";
    case Kind::Dict:
      return describe(record());
    case Kind::Object:
      return record().isModule ? "module" : "object";
  }
  return "?";
}

const Dims& TensorFact::dims() const {
  if (!shape) throw Undecidable("the rank of an operand is not known");
  return *shape;
}

Expr TensorFact::dim(int64_t axis) const { return dims()[normalizeAxis(axis, rank())]; }

std::optional<size_t> RecordFact::find(const Fact& key) const {
  const auto found = std::ranges::find(keys, key);
  return found == keys.end() ? std::nullopt : std::optional<size_t>(found - keys.begin());
}

Fact mapChildren(const Fact& fact, const std::function<Fact(const Fact&)>& image) {
  if (fact.hasItems()) {
    auto items = changedItems(fact.items(), image);
    if (!items) return fact;
    if (fact.is(Kind::Tuple)) return Fact::tuple(std::move(*items));
    return Fact::list(std::move(*items)).withId(fact.id());
  }
  if (fact.is(Kind::List)) {
    Fact element = image(fact.asList().element);
    if (element.sharesData(fact.asList().element)) return fact;
    return Fact(ListFact::summary(fact.asList().length, std::move(element))).withId(fact.id());
  }
  if (fact.is(Kind::Optional)) {
    Fact inner = image(fact.inner());
    return inner.sharesData(fact.inner()) ? fact : Fact::optional(std::move(inner));
  }
  if (fact.is(Kind::Dict) || fact.is(Kind::Object)) {
    auto values = changedItems(fact.record().values, image);
    if (!values) return fact;
    RecordFact record = fact.record();
    record.values = std::move(*values);
    return (fact.is(Kind::Dict) ? Fact::dict(std::move(record)) : Fact::object(std::move(record)))
        .withId(fact.id());
  }
  return fact;
}

Fact mapExprs(const Fact& fact, const std::function<Expr(Expr)>& image) {
  if (fact.is(Kind::Int)) return image(fact.integer());
  if (fact.is(Kind::Bool)) return fact.truth().map(image);
  if (fact.is(Kind::Float)) return Fact(fact.real().map(image)).withId(fact.id());
  if (fact.isTensor()) return Fact(mapTensor(fact.tensor(), image)).withId(fact.id());
  if (fact.is(Kind::List) && !fact.hasItems()) {
    const ListFact& list = fact.asList();
    const Expr length = image(list.length);
    return Fact(ListFact::summary(length, mapExprs(list.element, image))).withId(fact.id());
  }
  return mapChildren(fact, [&](const Fact& child) {
    const bool isModule = child.is(Kind::Object) && child.record().isModule;
    return isModule ? child : mapExprs(child, image);
  });
}

Facts flatten(const Fact& fact) {
  if (fact.isNone()) return {};
  const bool isKnownDict = fact.is(Kind::Dict) && fact.record().known;
  if (!fact.hasItems() && !isKnownDict) return {fact};
  Facts leaves;
  for (const Fact& item : isKnownDict ? fact.record().values : fact.items()) {
    std::ranges::move(flatten(item), std::back_inserter(leaves));
  }
  return leaves;
}

std::string describe(const Dims& dims) {
  return "[" + joined(dims, ",", [](const Expr& dim) { return dim.simplified().str(); }) + "]";
}

std::ostream& operator<<(std::ostream& out, const Fact& fact) { return out << fact.str(); }

}  // namespace shapeprop
