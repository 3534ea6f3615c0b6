#pragma once

#include "export/lower/operation.h"

/// The operator table: what export does with each operator.
namespace shapeprop::onnx_side {

/// Throws `Refusal`, or `Undecidable` if it needs to know more of an argument.
using Lowering = std::function<Results(const Operation&)>;
/// Decides from the facts of the arguments. If it throws `Undecidable`, the answer is yes.
using Predicate = bool (*)(const aten::Call&);

inline bool always(const aten::Call& /*call*/) { return true; }

struct TableEntry {
  /// Space-separated, as for shape rules: "view", "max.dim", "torchvision::nms".
  std::string_view names;
  /// Empty for an operator that is only ever decomposed.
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

/// The entry of this overload, else that of the name, else null.
const TableEntry* findEntry(aten::Operands operands, const aten::Signature& signature);

/// The query that the JIT half makes.
bool wantsDecomposition(aten::Operands operands, const aten::Call& call);

/// For each name in the table of tensor operators: "lowered", "decomposed" or "refused".
std::map<std::string, std::string> operatorTable();

}  // namespace shapeprop::onnx_side
