// Any text is refused with a UsageError, or else prints as text of the same meaning.

#include "csrc/expr/parser.h"
#include "csrc/expr/pool.h"
#include "test/fuzz/require.h"

namespace shapeprop::fuzz {
namespace {

constexpr int64_t kSamples = 4;

/// Capitals are sizes; other names may be zero or negative.
Range rangeOf(const std::string& name) {
  return name[0] < 'a' ? Pool::kDefaultRange : Range{-1000, 1000};
}

Valuation sample(int64_t number) {
  return [number](Expr symbol) -> std::optional<int64_t> {
    if (!symbol.dependsOnlyOnInputs()) return std::nullopt;
    const std::string name = symbol.str();
    const int64_t value = number * (static_cast<unsigned char>(name[0]) % 13);
    return rangeOf(name).lo > 0 ? value + 1 : value - 3 * number;
  };
}

/// Nothing if a number in it is too large to move to the other side.
std::optional<std::string> printedForm(const auto& parsed) {
  try {
    return parsed.str();
  } catch (const Overflow&) {
    return std::nullopt;
  }
}

template <typename Parse>
void checkRoundTrip(std::string_view text, const Parse& parse) {
  Pool pool;
  const NameResolver resolve = [&](const std::string& name) {
    return pool.input(name, rangeOf(name));
  };
  try {
    const auto first = parse(text, resolve);
    const auto printed = printedForm(first);
    // A fresh symbol, which stands for too large an expression, would be read as an input.
    if (!printed || pool.symbolCount() > std::ssize(pool.inputs())) return;
    const auto second = parse(*printed, resolve);
    for (int64_t number = 0; number < kSamples; ++number) {
      const auto before = evaluate(first, sample(number));
      const auto after = evaluate(second, sample(number));
      require(!before || !after || before == after, *printed + " is read as something else");
    }
  } catch (const UsageError&) {  // NOLINT(bugprone-empty-catch): the one way to refuse.
  }
}

}  // namespace
}  // namespace shapeprop::fuzz

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  shapeprop::fuzz::checkRoundTrip({data, size}, shapeprop::parseExpr);
  shapeprop::fuzz::checkRoundTrip({data, size}, shapeprop::parseCond);
  return 0;
}
