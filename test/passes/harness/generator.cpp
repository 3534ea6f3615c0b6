#include "test/passes/harness/generator.h"

#include <map>
#include <random>
#include <set>

namespace shapeprop::testing {
namespace {

/// A type of the grammar. In a form, `$t` is a variable of type t, and `#t` any expression of it.
struct Type {
  std::string annotation;
  /// The first value of each variable. Types without variables only have forms.
  std::vector<std::string> variables;
  std::vector<std::string> forms;
};

// Most tensors keep rank 2 and most forms suit any size, so that most programs run.
// clang-format off
const std::map<char, Type> kTypes{
  {'c', {"", {}, {"0", "1", "1", "2", "2", "3", "-1", "-2"}}},
  {'p', {"", {}, {"1", "2", "2", "3"}}},
  {'a', {"", {}, {"0", "-1"}}},
  {'z', {"", {}, {"#p", "0", "$t.size(#a)", "$t.size(#a)", "max(#n, 0)", "len($l)", "(#n % 3)"}}},
  {'n', {"int", {"x.size(0)", "0", "n"}, {
    "#c", "#c", "#t.size(#a)", "$t.size(#a)", "(#n + #n)", "($n + #c)", "(#n - #n)", "(#n * #c)",
    "($n * $n)", "(#n // #p)", "(#n % #p)", "(#p // $n)", "($n // max($n, 1))", "($n % max($n, 1))",
    "min(#n, #n)", "max(#n, #n)", "abs(#n)", "len(#s)", "len(#l)", "$s[#a]", "$s[$n]", "$t.numel()",
    "$t.dim()", "int(#k.sum())", "int($k[#a])", "(#n if #b else #n)", "int(#f)", "sum(#s)",
    "max($s + [#n])", "int(#b)", "len($d)", "$t.stride(#a)", "$v.count", "$u[1]"}}},
  {'f', {"float", {"0.5"}, {"float(#n)", "(#n / #p)", "($f + #n)", "($f * #p)", "(-$f)"}}},
  {'b', {"bool", {"flag"}, {
    "(#n < #n)", "($n < #n)", "(#n == #n)", "($n != #c)", "($t.size(#a) > #p)", "(#n >= #c)",
    "($n % 2 == 0)", "(not #b)", "(#b and #b)", "(#b or #b)", "bool($t.sum() > #p)",
    "bool($t.sum() > 4)", "(#s == #s)", "($t is $t)", "($s is $s)", "(#n in #s)", "('b' in $d)",
    "(len($l) > #p)", "($f < #n)", "$t.is_contiguous()", "($t.dim() == 2)"}}},
  {'s', {"List[int]", {"x.size()", "[n, 2]"}, {
    "#t.size()", "[#n, #n]", "[#z, #z]", "[#n]", "(#s + #s)", "#s[#c:]", "$s[:#n]", "$s[::-1]",
    "list($s)", "([#n] * #z)", "[e + #c for e in $s]", "[$n for _ in range(#z)]", "sorted($s)",
    "(#s if #b else #s)", "annotate(List[int], $k.tolist())", "annotate(List[int], [])",
    "$v.sizes", "$w[#a]"}}},
  {'w', {"List[List[int]]", {"[y.size()]"}, {"[#s, #s]", "([$s] * #p)", "($w + [#s])"}}},
  {'t', {"Tensor", {"x", "y", "x + 1"}, {
    "#t.t()", "(#t + 1)", "($t + $t)", "($t * $t[:1])", "#t.clone()", "#t.contiguous()",
    "#t[#c:]", "$t[:#n]", "$t[#n:#n]", "$t[..., :#n]", "$t[::#p]", "$t[#n].unsqueeze(0)",
    "torch.cat([$t, $t], #a)", "torch.cat([$t.reshape(1, -1), $t.reshape(1, -1)], 1)",
    "torch.cat(#l, #a)", "torch.stack($l).sum(1)", "#t.reshape(-1, #z)", "$t.reshape(#n, #n)",
    "$t.reshape(#s)", "$t.view(#p, -1)", "$t.reshape(-1, 1)", "$t.flatten()", "$t.unsqueeze(#a)",
    "$t.squeeze(#a)", "$t.sum(#a, keepdim=True)", "torch.zeros(#z, #z)", "torch.ones(#s[:2])",
    "$t[:1].expand(#z, -1)", "$t.repeat(#z, 1)", "$t.mm($t.t())", "$t[$t.sum(-1) > 1]",
    "$t.nonzero().float()", "$t[#k]", "$l[#a]", "$l[$n]", "(#t if #b else #t)", "$t.float()",
    "$t.double()", "$t.detach()", "torch.dropout($t, 0.5, False)", "$t.narrow(0, 0, #z)",
    "torch.constant_pad_nd($t, [#z, #c])", "$d['a']", "$d.get('b', $t)", "$v.data", "$u[0]",
    "grow(#t, #s)", "torch.wait(fork(grow, $t, $s))", "#k.unsqueeze(0).float()"}}},
  {'k', {"Tensor", {"torch.tensor([0, 1])", "torch.arange(x.size(0))"}, {
    "torch.tensor([#n, #n])", "torch.arange(#z)", "torch.tensor(#s, dtype=4)", "($k + #n)",
    "($k * #c)", "$k[#c:]", "$k[:#p]", "$k.view(-1)", "$k.clone()", "$k.long()", "$k.flip(0)",
    "torch.cat([#k, #k])", "(#k if #b else #k)", "torch._shape_as_tensor($t)", "$k[$k > 0]",
    "torch.zeros(#z, dtype=4)", "$m[#a]"}}},
  {'m', {"List[Tensor]", {"[torch.tensor([1, 0])]"}, {"[#k, #k]", "($m + [$k])", "$k.split(1)"}}},
  {'l', {"List[Tensor]", {"[x]", "[]"}, {
    "[#t]", "[$t, $t]", "(#l + #l)", "$l[#c:]", "$l[:#n]", "([$t] * #z)", "$t.split(#p, #a)",
    "$t.chunk(#p, #a)", "$t.unsqueeze(1).unbind(0)", "[e.t() for e in $l]", "(#l if #b else #l)",
    "[$t[:e] for e in range(#z)]", "list($l)", "$d.values()"}}},
  {'o', {"Optional[Tensor]", {"None"}, {
    "$d.get('b')", "{'a': #t}.get('a')", "{'a': x}.get('b')", "(#t if #b else None)"}}},
  {'q', {"Optional[int]", {"None"}, {"{'a': #n}.get('a')", "(#n if #b else None)"}}},
  {'d', {"Dict[str, Tensor]", {"{'a': y}"}, {"{'a': #t, 'b': $t}", "{'a': #t}", "$d.copy()"}}},
  {'u', {"Tuple[Tensor, int]", {"(x, 1)"}, {"(#t, #n)"}}},
  {'v', {"Box", {"Box(y, [1])", "Box(x, x.size())"}, {"Box(#t, #s)", "($v if #b else $v)"}}},
};

/// Each program draws on some of these families, so that its statements meet each other.
const std::vector<std::vector<std::string>> kStatements{
  {"$t = #t", "$t = #t", "$n = #n", "$n += #c", "$b = #b"},
  {"$n = #n", "$n += #n", "$n += 1", "$n = $n", "$f = #f", "$b = #b", "$n, $t = #n, #t"},
  {"$s = #s", "$s = $s", "$s.append(#n)", "$s.extend(#s[:2])", "$s[#a] = #n", "$s.insert(#n, #n)",
   "$n = $s.pop()", "$s.reverse()", "$s += [#n]", "$s.clear()", "$s.sort()", "$n, $n = $s",
   "$w.append($s)", "$w[#a].append(#n)", "$w = #w", "$s = $w[#a]", "$t = grow($t, $s)"},
  {"$l = #l", "$l = $l", "$l.append(#t)", "$l.append($t)", "$l[#a] = #t", "$t = $l.pop()",
   "$l.insert(#c, $t)", "$l += [$t]", "$t = $l[#a]", "$t = torch.cat($l + [$t], #a)"},
  {"$t = $t", "$t.t_()", "$t.unsqueeze_(#a)", "$t.squeeze_(#a)", "$t.resize_(#z, #z).zero_()",
   "$t.add_(1)", "$t += $t.sum()", "$t.mul_($t[:1].clone())", "torch.add($t.clone(), 1, out=$t)",
   "$l[#a].t_()", "$l.append($t)", "$t[#n] = 1", "$t = #t", "$t.set_($t.float())"},
  {"$k = #k", "$k = $k", "$k.add_(#n)", "$k[#a] = #n", "$k[#c:].zero_()", "$k.fill_(#n)",
   "$k.copy_($k.flip(0))", "$n = int($k[#a])", "$m.append($k)", "$m[#a].add_(1)", "$m = #m",
   "torch.add($k.clone(), 1, out=$k)", "$t = $t[$k]", "$k.resize_(#z).fill_(1)"},
  {"$o = #o", "$o = #o", "maybe = $o\nif maybe is not None:\n  $t = maybe", "$b = $o is None",
   "maybe = $o\n$o = {'a': #t if maybe is None else torch.cat([maybe, $t])}.get('a')",
   "$q = #q", "late = $q\nif late is not None:\n  $n = late"},
  {"$d['b'] = #t", "$d['a'] = $t", "$d = #d", "$d = $d", "$t = $d.pop('b', $t)", "$u = #u",
   "$t, $n = $u", "$d['a'].t_()", "$t = $d.setdefault('b', $t)"},
  {"$v = #v", "$v = $v", "$v.data = #t", "$v.count += #c", "$v.push(#t)", "$v.sizes = $s",
   "$v.sizes.append(#n)", "$t = $v.data", "$v.data.t_()"},
};

const std::vector<std::string> kModuleStatements{
  "self.cache = #t", "self.cache = torch.cat([self.cache, $t.reshape(-1, 1).float()])",
  "$t = self.cache", "$t = self.weight", "self.cache.t_()", "self.steps += 1", "$n = self.steps",
  "self.steps = #n", "self.history.append(#n)", "$s = self.history", "self.history = $s",
  "$k = self.table", "self.table.add_(1)", "$n = int(self.table[#a])"};

const std::vector<std::pair<std::string, std::string>> kAttributes{
  {"cache", "torch.zeros(2, 1)"}, {"weight", "torch.ones(2, 3)"}, {"steps", "0"},
  {"history", "[2, 1]"}, {"table", "torch.tensor([0, 1])"}};
// clang-format on

constexpr const char* kBox = R"(
class Box:
  data : Tensor
  sizes : List[int]
  count : int
  def __init__(self: __torch__.Box, data: Tensor, sizes: List[int]) -> NoneType:
    self.data = data
    self.sizes = sizes
    self.count = 0
    return None
  def push(self: __torch__.Box, more: Tensor) -> NoneType:
    self.data = torch.cat([self.data, more])
    self.count = torch.add(self.count, 1)
    return None
)";

constexpr const char* kGrow = R"(
def grow(t: Tensor, s: List[int]):
  s.append(t.size(0))
  if len(s) > 3:
    return t
  return t.repeat(2, 1)
)";

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed), isModule_(below(6) == 0) {
    for (size_t families = 1 + below(3); families > 0; --families) {
      const auto& family = pick(kStatements);
      statements_.insert(statements_.end(), family.begin(), family.end());
    }
    if (!isModule_) return;
    statements_.insert(statements_.end(), kModuleStatements.begin(), kModuleStatements.end());
  }

  RandomProgram program() {
    const std::string body = block(3 + below(4), 0);
    std::string prologue;
    std::string results;
    const bool returnsAll = below(4) > 0;
    for (const std::string& name : used_) {
      const Type& type = kTypes.at(name[0]);
      prologue += name + ": " + type.annotation + " = " + type.variables[name[1] - '0'] + "\n";
      if (name[0] != 'v' && (returnsAll || below(2) == 0)) results += name + ", ";
    }
    const std::string source =
        replaced(prologue + body + "return RESULTS\n", "RESULTS", "(" + results + "n)");
    const bool callsGrow = source.find("grow") != std::string::npos;
    Script script((callsGrow ? kGrow : "") +
                  std::string(isModule_ ? "def forward(self, " : "def f(") +
                  "x, y, n: int, flag: bool):\n" + indented(source));
    script.classes = kBox;
    if (isModule_) script.attributes = kAttributes;

    static const std::vector<std::string> kSecond{"f32[A,B]", "f32[C,B]", "f32[A,C]", "f32[2,3]"};
    RandomProgram program{script, {"f32[A,B]", pick(kSecond), "int", "bool"}, {}};
    if (below(2) == 0) program.domain.ranges["A"] = {0, 64};
    if (below(4) == 0) program.domain.ranges["B"] = {0, 64};
    if (below(4) == 0) program.domain.ranges["n"] = {-2, 64};
    return program;
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }

  template <typename Item>
  const Item& pick(const std::vector<Item>& items) {
    return items[below(items.size())];
  }

  static std::string indented(const std::string& lines) {
    std::string text;
    for (const char character : lines) {
      if (text.empty() || text.back() == '\n') text += "  ";
      text += character;
    }
    return text;
  }

  std::string variable(char type) {
    return *used_.insert(type + std::to_string(below(kTypes.at(type).variables.size()))).first;
  }

  std::string expression(char letter, int depth) {
    const Type& type = kTypes.at(letter);
    if (letter == 'n' && !indices_.empty() && below(3) == 0) return pick(indices_);
    const bool stops = !type.variables.empty() && depth > 0 && (depth > 2 || below(3) > 0);
    return stops ? variable(letter) : expand(type.forms, depth + 1);
  }

  std::string expand(const std::vector<std::string>& forms, int depth = 0) {
    std::string form = pick(forms);
    // A module has only methods.
    while (isModule_ && form.find("grow") != std::string::npos) form = pick(forms);
    std::string text;
    for (size_t at = 0; at < form.size(); ++at) {
      if (form[at] == '$') {
        text += variable(form[++at]);
      } else if (form[at] == '#') {
        text += expression(form[++at], depth);
      } else {
        text += form[at];
      }
    }
    return text;
  }

  std::string block(size_t length, int depth) {
    std::string text;
    for (size_t i = 0; i < length; ++i) text += statement(depth);
    return text;
  }

  std::string inner(int depth) { return indented(block(1 + below(3), depth + 1)); }

  std::string statement(int depth) {
    const size_t choice = below(10 + 8 * static_cast<size_t>(depth));
    if (depth >= 3 || choice > 4) return expand(statements_) + "\n";
    if (choice < 2) return loop(depth);
    std::string text = expand({"if #b:\n"});
    if (choice == 2) {
      std::vector<std::string> exits{"raise RuntimeError('no')", "return RESULTS"};
      if (!indices_.empty()) exits.insert(exits.end(), {"break", "continue", "break", "continue"});
      return text + "  " + pick(exits) + "\n";
    }
    text += inner(depth);
    return below(2) == 0 ? text : text + "else:\n" + inner(depth);
  }

  std::string loop(int depth) {
    const std::string index = "i" + std::to_string(loops_++);
    std::string text = expand(
        {"for @ in range(#n):\n", "for @ in range($t.size(#a)):\n", "for @ in range(x.size(#a)):\n",
         "for @ in range(#p):\n", "for @ in range(#n, #n, #p):\n", "for @ in list(#s):\n",
         "@ = #c\nwhile @ < #n:\n  @ += #p\n", "@ = 0\nwhile #b and @ < 4:\n  @ += 1\n",
         "@ = #n\nwhile @ > 0:\n  @ = @ // 2\n",
         "@ = 0\nwhile True:\n  @ += 1\n  if @ > #n:\n    break\n"});
    text = replaced(text, "@", index);
    indices_.push_back(index);
    text += inner(depth);
    indices_.pop_back();
    return text;
  }

  std::mt19937_64 random_;
  bool isModule_;
  std::vector<std::string> statements_;
  std::set<std::string> used_;
  /// The counters of the loops that are open.
  std::vector<std::string> indices_;
  int loops_ = 0;
};

}  // namespace

RandomProgram generateProgram(uint64_t seed) { return Generator(seed).program(); }

}  // namespace shapeprop::testing
