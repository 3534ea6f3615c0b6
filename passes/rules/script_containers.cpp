// TorchScript's operators on lists and dicts. Those that write update the heap themselves.

#include <algorithm>

#include "csrc/shape/kernels/slice.h"
#include "csrc/shape/merge.h"
#include "passes/rules/script.h"

namespace shapeprop::aten {
namespace {

using Kind = Fact::Kind;

constexpr auto kMaxItems = static_cast<int64_t>(ListFact::kMaxAppended);

/// Replaces the members of the first argument, and returns it.
Fact update(const Call& call, const Fact& contents) {
  currentHeap().writeStructure(call[0].id(), contents);
  return currentHeap().current(call[0]);
}

/// A list of `length` whose elements come from either side.
Fact mixture(Expr length, const ListFact& a, const Fact& element) {
  return ListFact::summary(length, Merger().mergeElements(summarize(a), element));
}

/// The position that an index names in a list whose elements are known.
std::optional<ptrdiff_t> positionOf(const ListFact& list, Expr index) {
  const Expr position = wrapIndex(index, list.length);
  return list.items ? position.constant() : std::nullopt;
}

Fact getItem(const Call& call) {
  const ListFact& list = call[0].asList();
  const auto position = positionOf(list, call.integer(1));
  return position ? (*list.items)[*position] : sample(list);
}

Fact setItem(const Call& call) {
  const ListFact& list = call[0].asList();
  const auto position = positionOf(list, call.integer(1));
  if (!position) return update(call, mixture(list.length, list, call[2]));
  Facts items = *list.items;
  items[*position] = call[2];
  return update(call, Fact::list(std::move(items)));
}

Fact joined(const ListFact& a, const ListFact& b) {
  if (!a.items || !b.items || std::ssize(*a.items) + std::ssize(*b.items) > kMaxItems) {
    return mixture(a.length + b.length, a, summarize(b));
  }
  Facts items = *a.items;
  items.insert(items.end(), b.items->begin(), b.items->end());
  return Fact::list(std::move(items));
}

Fact repeated(const ListFact& list, Expr times) {
  times = max(times, 0);
  const auto length = (list.length * times).constant();
  if (!list.items || !length || *length > kMaxItems) {
    return ListFact::summary(list.length * times, summarize(list));
  }
  Facts items;
  while (std::ssize(items) < *length)
    items.insert(items.end(), list.items->begin(), list.items->end());
  return Fact::list(std::move(items));
}

Fact insert(const Call& call) {
  const ListFact& list = call[0].asList();
  const auto index = call.integer(1).constant();
  if (!list.items || !index) return update(call, mixture(list.length + 1, list, call[2]));
  Facts items = *list.items;
  const int64_t size = std::ssize(items);
  items.insert(items.begin() + std::clamp<int64_t>(*index < 0 ? *index + size : *index, 0, size),
               call[2]);
  return update(call, Fact::list(std::move(items)));
}

Fact pop(const Call& call) {
  const ListFact& list = call[0].asList();
  const auto position = positionOf(list, call.integer(1));
  if (!position) {
    update(call, ListFact::summary(list.length - 1, summarize(list)));
    return sample(list);
  }
  Facts items = *list.items;
  items.erase(items.begin() + *position);
  update(call, Fact::list(std::move(items)));
  return (*list.items)[*position];
}

Fact removeFirst(const Call& call) {
  Facts items = call[0].items();
  const auto mayBeIt = [&](const Fact& item) { return !areEqual(item, call[1]).isFalse(); };
  const auto found = std::ranges::find_if(items, mayBeIt);
  if (found == items.end() || !areEqual(*found, call[1]).isTrue())
    throw Undecidable("the member to remove is not known");
  items.erase(found);
  return update(call, Fact::list(std::move(items)));
}

Fact reverse(const Call& call) {
  if (!call[0].hasItems()) return update(call, call[0]);
  return update(call, Fact::list({call[0].items().rbegin(), call[0].items().rend()}));
}

Fact sliceList(const Call& call) {
  const ListFact& list = call[0].asList();
  const Expr step = call.integer(3);
  const auto [start, length] =
      slice(list.length, call.optionalInteger(1), call.optionalInteger(2), step);
  const auto known = constantsOf({start, length, step});
  if (!list.items || !known) return ListFact::summary(length, summarize(list));
  Facts items;
  for (int64_t i = 0; i < (*known)[1]; ++i)
    items.push_back((*list.items)[(*known)[0] + i * (*known)[2]]);
  return Fact::list(std::move(items));
}

Fact shuffled(const ListFact& list) { return ListFact::summary(list.length, summarize(list)); }

Fact contains(const Call& call) {
  if (!call[0].hasItems()) return freshBool();
  Cond found(false);
  for (const Fact& item : call[0].items()) found = found || areEqual(item, call[1]);
  return found;
}

Fact length(const Call& call) {
  if (call[0].is(Kind::List)) return call[0].asList().length;
  if (call[0].is(Kind::Str)) return Expr(std::ssize(call.text(0)));
  const bool known = call[0].is(Kind::Dict) && call[0].record().known;
  return known ? Expr(std::ssize(call[0].record().keys)) : freshSize();
}

const RecordFact& entriesOf(const Fact& dict) {
  if (!dict.record().known) throw Undecidable("the keys of a dict are not known");
  return dict.record();
}

Fact keyOf(const Fact& key) {
  if (key.is(Kind::Str)) return key;
  if (const auto value = key.integer().constant()) return Expr(*value);
  throw Undecidable("a key is not a constant");
}

void put(RecordFact& entries, const Fact& key, const Fact& value) {
  if (const auto position = entries.find(keyOf(key))) {
    entries.values[*position] = value;
  } else {
    entries.keys.push_back(keyOf(key));
    entries.values.push_back(value);
  }
}

Fact lookUp(const Call& call) {
  const RecordFact& entries = entriesOf(call[0]);
  if (const auto position = entries.find(keyOf(call[1]))) return entries.values[*position];
  demand(call.name() == "aten::get" || call.size() > 2, "the dict has no key " + call[1].str());
  return call[2];
}

Fact setEntry(const Call& call) {
  RecordFact entries = entriesOf(call[0]);
  put(entries, call[1], call[2]);
  return update(call, Fact::dict(std::move(entries)));
}

Fact setDefault(const Call& call) {
  if (!entriesOf(call[0]).find(keyOf(call[1]))) setEntry(call);
  return lookUp(call);
}

Fact popEntry(const Call& call) {
  Fact value = lookUp(call);
  RecordFact entries = entriesOf(call[0]);
  if (const auto position = entries.find(keyOf(call[1]))) {
    entries.keys.erase(entries.keys.begin() + static_cast<ptrdiff_t>(*position));
    entries.values.erase(entries.values.begin() + static_cast<ptrdiff_t>(*position));
    update(call, Fact::dict(std::move(entries)));
  }
  return value;
}

Fact items(const Call& call) {
  const RecordFact& entries = entriesOf(call[0]);
  Facts pairs;
  for (size_t i = 0; i < entries.keys.size(); ++i) {
    pairs.push_back(Fact::tuple({entries.keys[i], entries.values[i]}));
  }
  return Fact::list(std::move(pairs));
}

Fact makeDict(const Call& call) {
  if (call[0].is(Kind::Dict)) return Fact::dict(entriesOf(call[0]));
  RecordFact entries;
  for (const Fact& pair : call.size() == 0 ? Facts() : call[0].items()) {
    put(entries, pair.items()[0], pair.items()[1]);
  }
  return Fact::dict(std::move(entries));
}

Fact updateDict(const Call& call) {
  RecordFact entries = entriesOf(call[0]);
  const RecordFact& more = entriesOf(call[1]);
  for (size_t i = 0; i < more.keys.size(); ++i) put(entries, more.keys[i], more.values[i]);
  return update(call, Fact::dict(std::move(entries)));
}

Fact hasKey(const Call& call) { return Cond(entriesOf(call[0]).find(keyOf(call[1])).has_value()); }

/// Lists and dicts share the names of their operators.
Rule byContainer(Rule ofList, Rule ofDict) {
  return [ofList = std::move(ofList), ofDict = std::move(ofDict)](const Call& call) {
    return call[0].is(Kind::Dict) ? ofDict(call) : ofList(call);
  };
}

const Rules kRules(
    Operands::Script,
    {
        {"__getitem__ select", byContainer(getItem, lookUp)},
        {"_set_item", byContainer(setItem, setEntry)},
        {"pop Delete", byContainer(pop, popEntry)},
        {"__contains__", byContainer(contains, hasKey)},
        {"len", length},
        {"append",
         [](const Call& call) {
           return update(call, joined(call[0].asList(), Fact::list({call[1]}).asList()));
         }},
        {"extend add_",
         [](const Call& call) { return update(call, joined(call[0].asList(), call[1].asList())); }},
        {"add.t", [](const Call& call) { return joined(call[0].asList(), call[1].asList()); }},
        {"mul.left_t",
         [](const Call& call) { return repeated(call[0].asList(), call.integer(1)); }},
        {"mul.right_",
         [](const Call& call) { return repeated(call[1].asList(), call.integer(0)); }},
        {"mul_",
         [](const Call& call) {
           return update(call, repeated(call[0].asList(), call.integer(1)));
         }},
        {"insert", insert},
        {"remove", removeFirst},
        {"reverse", reverse},
        {"slice.t", sliceList},
        {"sort", [](const Call& call) { return update(call, shuffled(call[0].asList())); }},
        {"sorted", [](const Call& call) { return shuffled(call[0].asList()); }},
        {"list copy Size",
         byContainer([](const Call& call) { return call[0].asList(); }, makeDict)},
        {"clear",
         [](const Call& call) {
           return update(call, call[0].is(Kind::Dict) ? Fact::dict({}) : Fact::list({}));
         }},
        {"dict", makeDict},
        {"get", lookUp},
        {"setdefault", setDefault},
        {"update", updateDict},
        {"items", items},
        {"keys", [](const Call& call) { return Fact::list(entriesOf(call[0]).keys); }},
        {"values", [](const Call& call) { return Fact::list(entriesOf(call[0]).values); }},
    });

}  // namespace
}  // namespace shapeprop::aten
