#include "export/lower/table.h"

#include <mutex>
#include <ranges>

namespace shapeprop::onnx_side {
namespace {

using Entries = std::unordered_map<std::string, TableEntry>;

/// Written only while the library loads.
Entries& entriesFor(aten::Operands operands) {
  static std::array<Entries, 2> entries;
  return entries.at(static_cast<size_t>(operands));
}

struct Registered {
  std::mutex mutex;
  std::map<std::string, Lowering> lowerings;
};

Registered& registered() {
  static Registered instance;
  return instance;
}

}  // namespace

Lowerings::Lowerings(aten::Operands operands, std::initializer_list<TableEntry> entries) {
  for (const TableEntry& entry : entries) {
    for (const auto word : std::views::split(entry.names, ' ')) {
      const std::string name(word.begin(), word.end());
      const bool isQualified = name.find("::") != std::string::npos;
      if (!entriesFor(operands).emplace(isQualified ? name : "aten::" + name, entry).second) {
        throw std::logic_error("the operator table has two entries for " + name);
      }
    }
  }
}

const TableEntry* findEntry(aten::Operands operands, const aten::Signature& signature) {
  const Entries& entries = entriesFor(operands);
  auto found = entries.find(signature.name + "." + signature.overload);
  if (found == entries.end()) found = entries.find(signature.name);
  return found == entries.end() ? nullptr : &found->second;
}

void registerLowering(const std::string& name, Lowering lowering) {
  const std::scoped_lock lock(registered().mutex);
  registered().lowerings[name] = std::move(lowering);
}

Lowering findRegisteredLowering(const std::string& name) {
  const std::scoped_lock lock(registered().mutex);
  const auto found = registered().lowerings.find(name);
  return found == registered().lowerings.end() ? Lowering() : found->second;
}

bool wantsDecomposition(aten::Operands operands, const Query& query) {
  const TableEntry* entry = findEntry(operands, {query.name(), query.overload(), {}});
  try {
    return entry == nullptr || (entry->decomposeIf && entry->decomposeIf(query));
  } catch (const Undecidable&) {
    return true;
  }
}

std::map<std::string, std::string> operatorTable() {
  std::map<std::string, std::string> table;
  for (const auto& [name, entry] : entriesFor(aten::Operands::Tensors)) {
    const bool refuses = entry.lowering.target<Refuse>() != nullptr;
    table[name] = refuses ? "refused" : entry.lowering ? "lowered" : "decomposed";
  }
  return table;
}

}  // namespace shapeprop::onnx_side
