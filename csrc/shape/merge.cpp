#include "csrc/shape/merge.h"

#include <algorithm>

#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

using Kind = Fact::Kind;

Fact withoutNone(const Fact& fact) {
  if (fact.isNone()) return Fact::never();
  return fact.is(Kind::Optional) ? fact.inner() : fact;
}

bool isModule(const Fact& fact) { return fact.is(Kind::Object) && fact.record().isModule; }

Fact giveUp(const Fact& a, const Fact& b) {
  currentHeap().escape(a);
  currentHeap().escape(b);
  return {};
}

/// Makes the wildcards of one element fresh. Those of lists nested in it stay wildcards.
Fact instantiate(const Fact& element) {
  const auto freshen = [](Expr expr) {
    return substitute(expr, [](Expr symbol) {
      return isWildcard(symbol) ? freshInt(symbol.node()->symbol.range) : symbol;
    });
  };
  if (element.is(Kind::List) && !element.hasItems()) {
    const ListFact& list = element.asList();
    return Fact(ListFact::summary(freshen(list.length), list.element)).withId(element.id());
  }
  if (element.isTensor() || element.isNumber()) return mapExprs(element, freshen);
  return isModule(element) ? element : mapChildren(element, instantiate);
}

}  // namespace

bool isWildcard(Expr expr) {
  return expr.isSymbol() && expr.node()->symbol.kind == SymbolKind::Wildcard;
}

Expr Merger::integers(Expr a, Expr b) { return a == b ? a : freshInt(a.bounds().hull(b.bounds())); }

Expr Merger::number(Expr a, Expr b) {
  const bool ofElements = summaryDepth_ > 0 || isWildcard(a) || isWildcard(b);
  return ofElements ? elementIntegers(a, b) : integers(a, b);
}

Fact Merger::unpaired(const Fact& fact) {
  // The element of a summary stands for many objects, so it never shares an identity with one.
  return summaryDepth_ > 0 ? possibleAliasOf(fact) : fact;
}

Cond Merger::truths(const Cond& a, const Cond& b) {
  if (a == b && a.allExprs([&](Expr expr) { return isStable(expr); })) return a;
  return ge(number(indicator(a), indicator(b)), 1);
}

Expr Merger::elementIntegers(Expr a, Expr b) {
  if (eq(a, b).isTrue()) return a;
  return SymbolMap::instance().pool().wildcard(a.bounds().hull(b.bounds()));
}

Fact Merger::identify(const Fact& merged, ObjectId a, ObjectId b) {
  if (a == b) return merged.withId(a);
  Fact either = currentHeap().adopt(merged);
  currentHeap().mayBeSame(either.id(), a);
  currentHeap().mayBeSame(either.id(), b);
  return either;
}

bool Merger::isStable(const Fact& fact) const {
  bool stable = true;
  mapExprs(fact, [&](Expr expr) {
    stable &= isStable(expr);
    return expr;
  });
  return stable;
}

Fact Merger::merge(const Fact& a, const Fact& b) {
  if (a.sharesData(b) && trustsEqualForms()) return a;
  if (a.is(Kind::Never)) return unpaired(b);
  if (b.is(Kind::Never)) return a;
  if (a.isUnknown() || b.isUnknown()) return giveUp(a, b);
  if (a.isNone() || b.isNone() || a.is(Kind::Optional) || b.is(Kind::Optional)) {
    return Fact::optional(merge(withoutNone(a), withoutNone(b)));
  }
  return a.is(b.kind()) ? mergeAlike(a, b) : giveUp(a, b);
}

Fact Merger::mergeElements(const Fact& a, const Fact& b) {
  ++summaryDepth_;
  Fact merged = merge(a, b);
  --summaryDepth_;
  return merged;
}

Fact Merger::mergeAlike(const Fact& a, const Fact& b) {
  switch (a.kind()) {
    case Kind::Int:
      return number(a.integer(), b.integer());
    case Kind::Bool:
      return summaryDepth_ > 0 ? Merger::truths(a.truth(), b.truth())
                               : truths(a.truth(), b.truth());
    case Kind::Float:
      return Fact(a.real() == b.real() && isStable(a) ? a.real() : Real())
          .withId(a.id() == b.id() && trustsEqualForms() ? a.id() : 0);
    case Kind::Tensor:
      return identify(mergeTensors(a.tensor(), b.tensor()), a.id(), b.id());
    case Kind::List:
      return identify(mergeLists(a, b), a.id(), b.id());
    case Kind::Tuple:
      if (a.items().size() != b.items().size()) return giveUp(a, b);
      return Fact::tuple(mergeAll(a.items(), b.items()));
    case Kind::Dict:
      return identify(Fact::dict(mergeRecords(a, b)), a.id(), b.id());
    case Kind::Object:
      if (isModule(a) && a.id() != b.id()) return giveUp(a, b);
      return identify(Fact::object(mergeRecords(a, b)), a.id(), b.id());
    default:
      return a == b ? a : Fact();
  }
}

Facts Merger::mergeAll(const Facts& a, const Facts& b) {
  Facts merged;
  merged.reserve(a.size());
  for (size_t i = 0; i < a.size(); ++i) {
    // A module that changed is merged as an object of the heap, not where it is referred to.
    const bool sameModule = isModule(a[i]) && a[i].id() == b[i].id();
    merged.push_back(sameModule ? a[i] : merge(a[i], b[i]));
  }
  return merged;
}

TensorFact Merger::mergeTensors(const TensorFact& a, const TensorFact& b) {
  TensorFact merged(a.dtype == b.dtype ? a.dtype : DType::Unknown, std::nullopt);
  // A wrapped number promotes differently, so its dtype would mislead.
  if (a.wrappedNumber != b.wrappedNumber) return merged;
  merged.wrappedNumber = a.wrappedNumber;
  if (a.shape && b.shape && a.rank() == b.rank()) {
    merged.shape.emplace();
    std::ranges::transform(*a.shape, *b.shape, std::back_inserter(*merged.shape),
                           [&](Expr x, Expr y) { return number(x, y); });
    if (a.contents && b.contents && a.dtype == b.dtype && *a.shape == *b.shape &&
        std::ranges::all_of(*a.shape, &Expr::isConstant)) {
      merged.contents = mergeAll(*a.contents, *b.contents);
    }
  }
  const auto stable = [&](Expr expr) { return isStable(expr); };
  merged.layout.contiguous = a.layout.contiguous && b.layout.contiguous;
  merged.layout.defaultStrides = a.layout.defaultStrides && b.layout.defaultStrides;
  merged.layout.fillsStorage = a.layout.fillsStorage && b.layout.fillsStorage;
  if (a.layout.offset && a.layout.offset == b.layout.offset && stable(*a.layout.offset)) {
    merged.layout.offset = a.layout.offset;
  }
  if (a.layout.strides && a.layout.strides == b.layout.strides &&
      std::ranges::all_of(*a.layout.strides, stable)) {
    merged.layout.strides = a.layout.strides;
  }
  if (a.extremes && a.extremes == b.extremes && stable(a.extremes->least) &&
      stable(a.extremes->greatest)) {
    merged.extremes = a.extremes;
  }
  return merged;
}

Fact Merger::mergeLists(const Fact& a, const Fact& b) {
  if (a.hasItems() && b.hasItems() && a.items().size() == b.items().size()) {
    return Fact::list(mergeAll(a.items(), b.items()));
  }
  const Expr length = number(a.asList().length, b.asList().length);
  return ListFact::summary(length, mergeElements(summarize(a.asList()), summarize(b.asList())));
}

RecordFact Merger::mergeRecords(const Fact& a, const Fact& b) {
  RecordFact merged = a.record();
  if (merged.known && b.record().known && merged.keys == b.record().keys) {
    merged.values = mergeAll(merged.values, b.record().values);
    return merged;
  }
  giveUp(Fact::tuple(merged.values), Fact::tuple(b.record().values));
  return {false, merged.isModule, {}, {}};
}

Fact summarize(const ListFact& list) {
  if (!list.items) return list.element;
  Merger merger;
  Fact element = Fact::never();
  for (const Fact& item : *list.items) element = merger.mergeElements(element, item);
  return element;
}

Fact sample(const ListFact& list) { return possibleAliasOf(instantiate(summarize(list))); }

Facts elementsOf(const Fact& sequence) {
  if (sequence.hasItems()) return sequence.items();
  const auto length = sequence.asList().length.constant();
  if (!length || *length > static_cast<int64_t>(ListFact::kMaxAppended)) {
    throw Undecidable("the length of a list is not known");
  }
  Facts elements;
  for (int64_t i = 0; i < *length; ++i) elements.push_back(sample(sequence.asList()));
  return elements;
}

Fact stateOf(ObjectId id) {
  const Fact cell = currentHeap().cell(id);
  if (!isModule(cell)) return currentHeap().current(cell);
  return mapChildren(cell, [](const Fact& field) { return currentHeap().current(field); });
}

Fact possibleAliasOf(const Fact& fact) {
  if (isModule(fact)) return fact;
  Fact inner = mapChildren(fact, possibleAliasOf);
  if (fact.id() == 0) return inner;
  Fact alias = currentHeap().adopt(inner.withId(0));
  currentHeap().mayBeSame(alias.id(), fact.id());
  return alias;
}

}  // namespace shapeprop
