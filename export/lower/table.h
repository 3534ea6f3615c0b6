#pragma once

#include "export/lower/operation.h"

/// The operator table: what export does with each operator.
namespace shapeprop::onnx_side {

/// Throws `Refusal`, or `Undecidable` if it needs to know more of an argument.
using Lowering = std::function<Results(const Operation&)>;
/// A call that the JIT half could decompose.
struct Query : aten::Call {
  const Fact& result;
  int64_t opset;
};
/// If it throws `Undecidable`, the answer is yes.
using Predicate = std::function<bool(const Query&)>;

inline bool always(const Query& /*query*/) { return true; }
inline Predicate below(int64_t opset) {
  return [=](const Query& query) { return query.opset < opset; };
}

/// An operator that has no entry is decomposed, if passes/scripts/ has a function for it.
struct TableEntry {
  /// Space-separated, as for shape rules: "view", "max.dim", "torchvision::nms".
  std::string_view names;
  /// Empty for an overload that is decomposed, though its name has a lowering.
  Lowering lowering;
  /// Where this holds, the JIT half first tries to decompose the operator into others.
  Predicate decomposeIf = nullptr;
};

/// Enters its entries when it is constructed: each family has one at namespace scope.
struct Lowerings {
  Lowerings(aten::Operands operands, std::initializer_list<TableEntry> entries);
};

/// A lowering that refuses, for this reason and with this cure.
struct Refuse {
  Results operator()(const Operation& /*op*/) const { throw Refusal(reason); }
  const char* reason;
};

/// Gives an operator such as "mylib::fold" a lowering, which wins over the table's. Safe to call at
/// any time, from any thread.
void registerLowering(const std::string& name, Lowering lowering);
/// Empty if there is none.
Lowering findRegisteredLowering(const std::string& name);

/// The entry of this overload, else that of the name, else null.
const TableEntry* findEntry(aten::Operands operands, const aten::Signature& signature);

/// The query that the JIT half makes.
bool wantsDecomposition(aten::Operands operands, const Query& query);

/// For each name in the table of tensor operators: "lowered", "decomposed" or "refused".
std::map<std::string, std::string> operatorTable();

}  // namespace shapeprop::onnx_side
