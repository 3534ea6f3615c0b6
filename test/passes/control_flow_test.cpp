#include <random>

#include "test/passes/harness/expect.h"

namespace shapeprop::testing {
namespace {

TEST(Branches, AreDecidedWhereTheyCanBe) {
  EXPECT_EQ(proved("return x.t() if x.dim() == 2 else x.flatten()"), "f32[B,A]");
  EXPECT_EQ(proved("return x.view(7) if x.size(0) < 1 else x"), "f32[A,B]");
}

TEST(Branches, AreJoined) {
  EXPECT_EQ(proved("return x[:3] if x.size(0) > 3 else x"), "f32[Min(3, A),B]");
  EXPECT_EQ(proved("return x if x.size(0) > x.size(1) else x.t()"), "f32[Max(A, B),Min(A, B)]");
  EXPECT_EQ(proved("return x if n > 0 else x.flatten()"), "f32[...]");
  EXPECT_EQ(proved("return x if bool(x.sum() > 3) else x[:1]"), "f32[u0,B]");
  EXPECT_EQ(proved(R"(
    if x.size(1) % 4 != 0:
        x = torch.constant_pad_nd(x, [0, 4 - x.size(1) % 4])
    return x)"),
            "f32[A,4*((B + 3)//4)]");
}

TEST(Branches, ThatRaiseGiveConstraints) {
  EXPECT_EQ(proved("assert x.size(0) == n\n    return x.new_zeros(n)"), "f32[A] if A == n");
  EXPECT_EQ(proved(R"(
    if n > 2:
        if x.size(0) > 3:
            raise RuntimeError('too long')
    return x)"),
            "f32[A,B] if n <= 2 or A <= 3");
  EXPECT_EQ(proved("assert x.dim() == 3\n    return x"), "fails");
}

TEST(Branches, KeepTheirConstraintsToThemselves) {
  EXPECT_EQ(proved("return x.view(-1, 2).sum() if n > 1 else x.sum(), x.size()"),
            "(f32[], [A, B]) if n <= 1 or (A*B) % 2 == 0");
}

TEST(Branches, KeepADivisionThatTheyGuardToThemselves) {
  EXPECT_EQ(proved("return int(n > 0 and x.size(0) // n > 1)"), "u0");
}

TEST(Loops, GiveClosedForms) {
  EXPECT_EQ(proved(R"(
    total = 1
    for i in range(x.size(0)):
        total += x.size(1)
    return total)"),
            "A*B + 1");
  EXPECT_EQ(proved(R"(
    for i in range(3):
        x = torch.cat([x, x])
    return x)"),
            "f32[8*A,B]");
}

TEST(Loops, MayRunZeroTimes) {
  EXPECT_EQ(proved(R"(
    for i in range(n):
        x = x.flatten()
    return x)"),
            "f32[...]");
  EXPECT_EQ(proved(R"(
    for i in range(n):
        x = x + torch.ones(2, 3).mm(x).sum()
    return x)"),
            "f32[A,B] if n <= 0 or A == 3");
  EXPECT_EQ(proved(R"(
    for i in range(n - 2):
        x = torch.cat([x, x[:1]])
    return x)"),
            "f32[A + Max(0, n - 2),B]");
}

TEST(Loops, GrowListsAndCaches) {
  EXPECT_EQ(proved(R"(
    rows: List[Tensor] = []
    cache = x[:0]
    for i in range(x.size(0)):
        cache = torch.cat([cache, x[i].unsqueeze(0)])
        rows.append(cache.sum(0))
    return torch.stack(rows, 1), cache)"),
            "(f32[B,A], f32[A,B])");
  EXPECT_EQ(proved(R"(
    caches = [x, x.t()]
    for step in range(n):
        for layer in range(2):
            caches[layer] = torch.cat([caches[layer], caches[layer][-1:]])
    return caches)"),
            "[f32[A + n,B], f32[B + n,A]]");
}

TEST(Loops, Nest) {
  EXPECT_EQ(proved(R"(
    items: List[Tensor] = []
    for i in range(x.size(0)):
        for j in range(x.size(1)):
            for k in range(n):
                items.append(x[i, j])
    return items)"),
            "[f32[]] * (A*B*n)");
}

TEST(Loops, NestDeeply) {
  const auto nest = [](const std::vector<std::string>& statements) {
    std::string source = "def f(x):\n  y, k, items = x, 0, [x]\n";
    std::string indent = "  ";
    for (size_t depth = 0; depth < 7; ++depth) {
      source += indent + "for _ in range(x.size(" + std::to_string(depth % 2) + ") % 3):\n";
      indent += "  ";
      source += indent + statements[depth % statements.size()] + "\n";
    }
    return checked(source + "  return y, x.new_zeros(k), torch.cat(items)\n", {"f32[A,B]"}).result;
  };
  EXPECT_EQ(nest({"k += 1"}), "(f32[A,B], f32[u0], f32[A,B])");
  EXPECT_EQ(nest({"y = torch.cat([y, x[:1]])", "k = y.size(0)", "items.append(y)"}),
            "(f32[u0,B], f32[u1], f32[u2,B])");
  EXPECT_EQ(nest({"y = y.t()", "items = [x, x]", "items.append(x[:k])"}),
            "(f32[u0,u1], f32[0], f32[u2,B])");
  EXPECT_EQ(nest({"y = y.clone()", "y.unsqueeze_(0)", "y = y.flatten()"}),
            "(f32[...], f32[0], f32[...])");
}

TEST(Loops, SettleTogetherInADeepNest) {
  // A change passes from one variable to the next, inwards and outwards.
  const std::vector<std::string> statements = {"a = b",
                                               "b = c",
                                               "c = a.t()",
                                               "c = c[1:]",
                                               "k += 1",
                                               "k = a.size(0)",
                                               "b = x.new_zeros(k % 5, 2)",
                                               "a, b = b, a",
                                               "items.append(c)",
                                               "items = [b]",
                                               "a = items[-1]",
                                               "items[0] = a",
                                               "c = c[:, :k]",
                                               "k = len(items)"};
  for (uint32_t seed = 0; seed < 40; ++seed) {
    std::mt19937 random(seed);
    const auto line = [&](size_t depth) {
      return std::string(2 * depth, ' ') + statements[random() % statements.size()] + "\n";
    };
    std::string source = "def f(x):\n  a, b, c, k, items = x, x, x, 0, [x]\n";
    for (size_t depth = 1; depth <= 6; ++depth) {
      source += std::string(2 * depth, ' ') + "for _ in range(1 + x.size(" +
                std::to_string(depth % 2) + ") % 2):\n" + line(depth + 1);
    }
    for (size_t depth = 6; depth > 1; --depth) source += line(depth);
    checked(source + "  return a, b, c, k, items\n", {"f32[A,B]"});
  }
}

TEST(Loops, DemandWhatTheirLastTripNeeds) {
  EXPECT_EQ(proved(R"(
    total = x[0]
    for i in range(n):
        total = total + x[i]
    return total)"),
            "f32[B] if A >= n");
}

TEST(Loops, MakeNewSymbolsOnEachTrip) {
  EXPECT_EQ(proved(R"(
    picked: List[Tensor] = []
    for i in range(x.size(0)):
        picked.append(x[i][x[i] > 0])
    return picked[0], picked[-1])"),
            "(f32[u0], f32[u1])");
}

TEST(Loops, CountTheTripsOfAWhile) {
  EXPECT_EQ(proved(R"(
    i = 0
    parts: List[Tensor] = []
    while i < x.size(0):
        parts.append(x[i])
        i += 2
    return torch.stack(parts))"),
            "f32[(A + 1)//2,B]");
  EXPECT_EQ(proved(R"(
    while x.size(0) < n:
        x = torch.cat([x, x[:1]])
    return x)"),
            "f32[A + Max(0, n - A),B]");
  EXPECT_EQ(proved(R"(
    while x.size(0) > 1:
        x = x[::2]
    return x)"),
            "f32[u0,B]");
}

TEST(Loops, ExitEarly) {
  EXPECT_EQ(proved(R"(
    out = x[:0]
    for i in range(x.size(0)):
        out = torch.cat([out, x[:1]])
        if bool(x[i].sum() > 2):
            break
    return out)"),
            "f32[u0 + 1,B]");
  EXPECT_EQ(proved(R"(
    out = x[:0]
    for i in range(x.size(0)):
        if i >= n:
            break
        out = torch.cat([out, x[:1]])
    return out)"),
            "f32[u0,B]");
  EXPECT_EQ(proved(R"(
    out = x[:0]
    for i in range(x.size(0)):
        if i == 0:
            continue
        out = torch.cat([out, x[:1]])
    return out)"),
            "f32[A - 1,B]");
  EXPECT_EQ(proved(R"(
    for i in range(x.size(0)):
        if bool(x[i].sum() > 2):
            return x[i]
    return x[0])"),
            "f32[B]");
}

TEST(Loops, DoNotDivideByAnIndexThatIsGuarded) {
  EXPECT_EQ(checked(R"(
def f(x, n: int):
    for i in range(n):
        if i > 0:
            assert x.size(0) // i < 5
    return x
)",
                    {"f32[A,B]", "int"})
                .result,
            "f32[A,B]");
}

TEST(Loops, KeepALateValueApartFromTheOneThatItCopied) {
  EXPECT_EQ(proved(R"(
    size = 1
    last: Optional[int] = None
    same = 0
    for i in range(n):
        if last is not None:
            same = last - size
        last = size + 1
        size = 2 * size
    return x)"),
            "f32[A,B]");
}

TEST(Optionals, AreRefined) {
  constexpr const char* kSource = R"(
def f(x, past: Optional[Tensor] = None):
    if past is not None:
        x = torch.cat([past, x])
    return x
)";
  EXPECT_EQ(proved(kSource, {"f32[T,D]"}), "f32[T,D]");
  EXPECT_EQ(proved(kSource, {"f32[T,D]", "f32[P,D]"}), "f32[P + T,D]");
  EXPECT_EQ(proved(R"(
    mask: Optional[Tensor] = None
    if n > 1:
        mask = x[0]
    if mask is not None:
        x = x * mask
    return x, mask)"),
            "(f32[A,B], f32[B] or None)");
}

TEST(Optionals, AreFilledOnTheFirstTrip) {
  EXPECT_EQ(proved(R"(
    cache: Optional[Tensor] = None
    for i in range(x.size(0)):
        if cache is None:
            cache = x[:1]
        else:
            cache = torch.cat([cache, x[:1]])
    assert cache is not None
    return cache)"),
            "f32[A,B]");
}

TEST(Classes, CarryFactsInTheirFields) {
  Script script(R"(
def f(x, n: int):
    cache = Cache(x)
    for i in range(n):
        cache.push(x[:1])
    return cache.rows
)");
  script.classes = R"(
class Cache:
  rows : Tensor
  def __init__(self: __torch__.Cache, rows: Tensor) -> NoneType:
    self.rows = rows
    return None
  def push(self: __torch__.Cache, row: Tensor) -> NoneType:
    self.rows = torch.cat([self.rows, row])
    return None
)";
  EXPECT_EQ(proved(script, {"f32[A,B]", "int"}), "f32[A + n,B]");
}

TEST(Forks, AreFollowedToTheirWaits) {
  const std::string twice = "def twice(x):\n    return torch.cat([x, x])\n";
  EXPECT_EQ(proved(twice + "def f(x):\n    return torch.wait(fork(twice, x))\n", {"f32[A,B]"}),
            "f32[2*A,B]");
  EXPECT_EQ(proved(twice + R"(
def f(x):
    futures: List[Future[Tensor]] = []
    for i in range(x.size(0)):
        futures.append(fork(twice, x[i]))
    return torch.stack([torch.wait(future) for future in futures])
)",
                   {"f32[A,B]"}),
            "f32[A,2*B]");
}

}  // namespace
}  // namespace shapeprop::testing
