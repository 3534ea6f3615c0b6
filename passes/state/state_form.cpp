#include "passes/state/state_form.h"

#include <ATen/ops/zeros.h>
#include <c10/util/StringUtil.h>

#include "csrc/expr/pool.h"
#include "passes/specialize/members.h"
#include "passes/state/slots.h"
#include "passes/types.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;

/// A counter runs for as long as its stream does, so it gets more room than a size.
constexpr int64_t kMaxCounter = int64_t{1} << 62;

std::optional<c10::IValue> zerosLike(const Fact& fact, c10::TypePtr type) {
  if (fact.isNone()) return c10::IValue();
  if (fact.is(Kind::Int)) return 0;
  if (fact.is(Kind::Float)) return 0.0;
  if (fact.is(Kind::Bool)) return false;
  if (fact.is(Kind::Str)) return fact.text();
  if (fact.isTensor()) {
    const TensorFact& tensor = fact.tensor();
    if (!tensor.shape || tensor.dtype == DType::Unknown) return std::nullopt;
    std::vector<int64_t> sizes;
    for (const Expr dim : tensor.dims()) sizes.push_back(std::max<int64_t>(dim.bounds().lo, 0));
    return at::zeros(sizes, static_cast<at::ScalarType>(tensor.dtype));
  }
  if (type->kind() == c10::TypeKind::OptionalType) type = type->containedType(0);
  const bool isDict = fact.is(Kind::Dict) && fact.record().known;
  if ((!fact.hasItems() && !isDict) || type->containedTypes().empty() || type->isUnionType()) {
    return std::nullopt;
  }
  std::vector<c10::IValue> members;
  for (const Fact& item : membersOf(fact)) {
    const size_t part = fact.is(Kind::Tuple) ? members.size() : type->containedTypeSize() - 1;
    const auto member = zerosLike(item, type->containedType(part));
    if (!member) return std::nullopt;
    members.push_back(*member);
  }
  if (fact.is(Kind::Tuple)) return c10::ivalue::Tuple::create(std::move(members));
  if (isDict) {
    c10::impl::GenericDict dict(type->containedType(0), type->containedType(1));
    for (const Fact& key : fact.record().keys) {
      dict.insert(key.is(Kind::Str) ? c10::IValue(key.text()) : c10::IValue(key.integer().value()),
                  members[dict.size()]);
    }
    return dict;
  }
  c10::impl::GenericList list(type->containedType(0));
  for (const c10::IValue& member : members) list.push_back(member);
  return list;
}

std::string quoted(const std::string& text) {
  std::string result = "'";
  for (const char character : text) {
    if (character == '\'' || character == '\\') result += '\\';
    result += character;
  }
  return result + "'";
}

std::string newSymbol(std::string path, Range range, Domain& domain) {
  std::ranges::replace_if(path, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
  std::string name = std::string(StateForm::kSizePrefix) + path;
  while (!domain.ranges.try_emplace(name, range).second) name += "_";
  return name;
}

}  // namespace

StateForm::StateForm(c10::IValue first) : first_(std::move(first)) {
  if (first_.isInt()) sizes_.push_back(Range::point(first_.toInt()));
  if (first_.isTensor()) {
    for (const int64_t size : first_.toTensor().sizes()) sizes_.push_back(Range::point(size));
  }
  for (const c10::IValue& member : membersOf(first_)) members_.emplace_back(member);
}

std::optional<StateForm> StateForm::of(const Fact& fact, const c10::TypePtr& type) {
  const auto zeros = zerosLike(fact, type);
  return zeros ? std::optional(StateForm(*zeros)) : std::nullopt;
}

bool StateForm::fits(const Fact& fact) const {
  if (!hasFormOf(fact, first_)) return false;
  if (!fact.isTensor()) return std::ranges::equal(members_, membersOf(fact), &StateForm::fits);
  const TensorFact& tensor = fact.tensor();
  return tensor.dtype == dtypeOf(first_.toTensor().scalar_type()) && tensor.shape &&
         tensor.shape->size() == sizes_.size();
}

bool StateForm::widen(const Fact& fact) {
  const std::vector<Range> before = sizes_;
  for (size_t i = 0; i < sizes_.size(); ++i) {
    const Expr size = fact.isTensor() ? fact.tensor().dims()[i] : fact.integer();
    const Range both = sizes_[i].hull(size.simplified().bounds());
    if (both.isPoint() && fact.isTensor()) continue;
    const Range asSize{std::clamp<int64_t>(both.lo, 0, 1), Pool::kDefaultRange.hi};
    sizes_[i] = sizes_[i].hull(
        fact.isTensor() ? asSize : Range{both.lo < 0 ? -kMaxCounter : 0, kMaxCounter});
  }
  bool widened = sizes_ != before;
  const Facts members = membersOf(fact);
  for (size_t i = 0; i < members_.size(); ++i) widened |= members_[i].widen(members[i]);
  return widened;
}

std::string StateForm::spec(const std::string& path, Domain& domain) const {
  if (first_.isInt()) return newSymbol(path, sizes_[0], domain);
  if (first_.isDouble()) return "float";
  if (first_.isBool()) return "bool";
  if (first_.isString()) return quoted(first_.toStringRef());
  if (first_.isNone()) return "None";
  std::vector<std::string> parts;
  for (const Range size : sizes_) {
    const std::string dim = path + "_" + std::to_string(parts.size());
    parts.push_back(size.isPoint() ? std::to_string(size.lo) : newSymbol(dim, size, domain));
  }
  for (const StateForm& member : members_) {
    parts.push_back(member.spec(path + "_" + std::to_string(parts.size()), domain));
  }
  if (!first_.isGenericDict()) {
    const auto dtype = first_.isTensor() ? shortName(dtypeOf(first_.toTensor().scalar_type())) : "";
    return std::string(dtype) + "[" + c10::Join(",", parts) + "]";
  }
  auto part = parts.begin();
  for (const auto& entry : first_.toGenericDict()) {
    const c10::IValue& key = entry.key();
    (part++)->insert(0,
                     (key.isInt() ? std::to_string(key.toInt()) : quoted(key.toStringRef())) + ":");
  }
  return "{" + c10::Join(",", parts) + "}";
}

}  // namespace shapeprop
