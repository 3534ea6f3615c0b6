#include "csrc/shape/spec_syntax.h"

#include <algorithm>
#include <format>

#include "csrc/expr/parser.h"
#include "csrc/shape/dtype.h"

namespace shapeprop {
namespace {

constexpr std::string_view kSpace = " \t\r\n";

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(kSpace), text.size()));
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

bool isQuote(char character) { return character == '"' || character == '\''; }

/// Calls `visit(position)` for each character outside brackets and quotes. An outermost bracket
/// or quote is itself visited when it opens.
template <typename Visit>
void forEachTopLevel(std::string_view text, const Visit& visit) {
  constexpr std::string_view kOpening = "([{";
  constexpr std::string_view kClosing = ")]}";
  std::string expected;
  for (size_t at = 0; at < text.size(); ++at) {
    const char character = text[at];
    if (expected.empty()) visit(at);
    if (isQuote(character)) {
      while (++at < text.size() && text[at] != character) at += text[at] == '\\' ? 1 : 0;
      if (at >= text.size()) throw UsageError("a quote is not closed");
    } else if (const size_t kind = kOpening.find(character); kind != std::string_view::npos) {
      expected += kClosing[kind];
      if (std::ssize(expected) > kMaxNesting) {
        throw UsageError(std::format("it is nested more than {} deep", kMaxNesting));
      }
    } else if (kClosing.find(character) != std::string_view::npos) {
      if (!expected.ends_with(character))
        throw UsageError(std::format("unexpected '{}'", character));
      expected.pop_back();
    }
  }
  if (!expected.empty()) throw UsageError(std::format("expected '{}'", expected.back()));
}

std::vector<std::string_view> split(std::string_view text, std::string_view separators) {
  std::vector<std::string_view> parts;
  size_t start = 0;
  forEachTopLevel(text, [&](size_t at) {
    if (separators.find(text[at]) == std::string_view::npos) return;
    parts.push_back(trimmed(text.substr(start, at - start)));
    start = at + 1;
  });
  parts.push_back(trimmed(text.substr(start)));
  return parts;
}

std::string unquoted(std::string_view text) {
  std::string result;
  for (size_t at = 1; at + 1 < text.size(); ++at)
    result += text[at] == '\\' ? text[++at] : text[at];
  return result;
}

Spec parseValue(std::string_view text) {
  if (text.empty()) throw UsageError("a value is missing");
  size_t last = 0;
  forEachTopLevel(text, [&](size_t at) { last = at; });
  const char opening = text[last];
  const std::string_view prefix = trimmed(text.substr(0, last));
  if (isQuote(opening) && prefix.empty()) return {Spec::Form::Quoted, unquoted(text), {}};
  // `Min(a, b)` and `2*(H + 1)` are arithmetic; `f32(B, 3)` is a shape.
  const bool isGroup = opening == '[' || (opening == '{' && prefix.empty()) ||
                       (opening == '(' && (prefix.empty() || parseDType(prefix)));
  if (!isGroup) return {Spec::Form::Bare, std::string(text), {}};

  Spec spec{opening == '{' ? Spec::Form::Braces : Spec::Form::Group, std::string(prefix), {}};
  auto parts = split(text.substr(last + 1, text.size() - last - 2), ",");
  if (parts.back().empty()) parts.pop_back();
  for (const std::string_view part : parts) {
    const auto entry = opening == '{' ? split(part, ":") : std::vector{part};
    if (opening == '{' && entry.size() != 2) throw UsageError("expected {KEY: VALUE, ...}");
    std::ranges::transform(entry, std::back_inserter(spec.items), parseValue);
  }
  return spec;
}

}  // namespace

NamedSpec parseSpec(std::string_view text) {
  if (text.size() > kMaxTextLength) {
    throw UsageError(std::format("it is longer than {} bytes", kMaxTextLength));
  }
  const auto parts = split(text, ":=");
  const std::string_view value = parts.back();
  // A name may hold a separator itself, as `input:0` and `onnx::Conv_0` do.
  std::string_view name = trimmed(text.substr(0, static_cast<size_t>(value.data() - text.data())));
  if (!name.empty()) name = trimmed(name.substr(0, name.size() - 1));
  const bool lacksBrackets = split(value, ",").size() > 1;
  return {std::string(name),
          parseValue(lacksBrackets ? "(" + std::string(value) + ")" : std::string(value))};
}

}  // namespace shapeprop
