#include "test/passes/harness/expect.h"

namespace shapeprop::testing {
namespace {

TEST(Lists, ChangeThroughAliases) {
  EXPECT_EQ(proved(R"(
    sizes = [x.size(0)]
    holder = {'sizes': [sizes]}
    holder['sizes'][0].append(3)
    return x.new_zeros(sizes))"),
            "f32[A,3]");
  EXPECT_EQ(proved(R"(
    a = [1]
    b = [2]
    either = a if n > 1 else b
    either.append(3)
    return x.new_zeros(a))"),
            "f32[...]");
}

TEST(Lists, InASummaryMayEachChangeLength) {
  EXPECT_EQ(proved(R"(
    rows = [[1, 2] for _ in range(x.size(0))]
    rows[0].append(3)
    return len(rows[0]) - len(rows[-1]))"),
            "u0 - u1");
}

TEST(Lists, OfUnknownElementsStillReverseTheirAliases) {
  EXPECT_EQ(proved(R"(
    a = [1, 2]
    either = a if n > 1 else [3]
    either.reverse()
    return a[0])"),
            "u0 if u1 >= 1");
}

TEST(Lists, ThatAreCopiedDoNotChange) {
  EXPECT_EQ(proved(R"(
    sizes = x.size()
    copy = list(sizes)
    part = sizes[:]
    sizes[0] = 5
    return sizes, copy, part, x.size())"),
            "([5, B], [A, B], [A, B], [A, B])");
}

TEST(Tensors, ChangeShapeInPlace) {
  EXPECT_EQ(proved(R"(
    y = x.clone()
    held = [y]
    view = y.view(-1)
    y.t_().unsqueeze_(0)
    return held[0], view)"),
            "(f32[1,B,A], f32[A*B])");
  EXPECT_EQ(proved("y = x.clone()\n    y.resize_(n, 2)\n    return y"), "f32[n,2]");
  EXPECT_EQ(proved("y = torch.empty(0)\n    torch.cat([x, x], out=y)\n    return y"), "f32[2*A,B]");
}

TEST(Tensors, MayBeTheResultOfAnOperatorThatNeedNotCopy) {
  EXPECT_EQ(proved("y = x.clone()\n    y.contiguous().t_()\n    return y"), "f32[...]");
}

TEST(Tensors, MayBePassedTwice) {
  constexpr const char* kSource = "def f(x, y):\n    x.unsqueeze_(0)\n    return x, y\n";
  EXPECT_EQ(proved(kSource, {"f32[A]", "f32[A]"}), "(f32[1,A], f32[...])");
}

TEST(Tensors, ChangeShapeInBranchesAndLoops) {
  EXPECT_EQ(proved(R"(
    y = x.clone()
    if x.size(0) > x.size(1):
        y.t_()
    return y)"),
            "f32[Min(A, B),Max(A, B)]");
  EXPECT_EQ(proved(R"(
    y = x.clone()
    for i in range(n):
        y.resize_(y.size(0) + 1, 2)
    return y.size(0))"),
            "A + n");
}

TEST(Tensors, ChangeInsideAListThatOnlyTheOtherBranchWrites) {
  EXPECT_EQ(proved(R"(
    held = [x.new_zeros(2, 3)]
    if n > 0:
        held[0] = x.new_zeros(3, 2)
    else:
        held[0].t_()
    return held)"),
            "[f32[3,2]]");
}

TEST(Contents, FollowWrites) {
  EXPECT_EQ(proved(R"(
    sizes = torch.tensor(x.size())
    sizes += 1
    return int(sizes[0]))"),
            "A + 1");
}

TEST(Contents, AreForgottenAfterAWriteThroughAView) {
  EXPECT_EQ(proved(R"(
    sizes = torch.tensor(x.size())
    first = sizes[0]
    sizes[:1].add_(1)
    return int(first), int(sizes[0]))"),
            "(u0, u1)");
}

Script statefulScript(const std::string& body) {
  Script model("def forward(self, x):\n    " + body.substr(body.find_first_not_of("\n ")) + "\n");
  model.attributes = {{"cache", "torch.zeros(1, 3)"},
                      {"steps", "2"},
                      {"sizes", "[2, 3]"},
                      {"count", "torch.tensor(2)"}};
  return model;
}

TEST(Attributes, AreConstantsUnlessWritten) {
  const Script model = statefulScript("return self.cache, self.steps, self.sizes, int(self.count)");
  EXPECT_EQ(proved(model, {"f32[A,3]"}), "(f32[1,3], 2, [2, 3], 2)");
}

TEST(Attributes, ThatAreWrittenDifferOnTheNextCall) {
  const auto result = [](const std::string& body) {
    return proved(statefulScript(body), {"f32[A,3]"});
  };
  EXPECT_EQ(result("self.cache = torch.cat([self.cache, x])\n    return self.cache"),
            "f32[u0 + A,3]");
  EXPECT_EQ(result("self.steps += 1\n    return self.steps, self.sizes"), "(u0 + 1, [2, 3])");
  EXPECT_EQ(result("self.sizes.append(1)\n    return len(self.sizes)"), "u0 + 1");
  EXPECT_EQ(result("self.count.add_(1)\n    return int(self.count), self.count"), "(u0, i64[])");
  EXPECT_EQ(result("self.cache.t_()\n    return self.cache"), "f32[...]");
}

TEST(Attributes, AreKnownOnceAssigned) {
  EXPECT_EQ(proved(statefulScript("self.cache = x.t()\n    return self.cache"), {"f32[A,3]"}),
            "f32[3,A]");
}

TEST(Attributes, OfSubmodulesAreFollowed) {
  Script model("def forward(self, x):\n    return self.inner.forward(x), self.inner.steps\n");
  model.submodules = {
      {"inner", statefulScript("self.steps = x.size(0)\n    return x + self.cache")}};
  EXPECT_EQ(proved(model, {"f32[A,3]"}), "(f32[A,3], A)");
}

TEST(Attributes, ThatAnEarlierCallSetsDoNotFailTheModel) {
  const Script model = statefulScript(R"(
    self.steps += 1
    if self.steps < 5:
        raise RuntimeError('warming up')
    return x)");
  EXPECT_EQ(checked(model, {"f32[A,3]"}).result, "f32[A,3]");
}

}  // namespace
}  // namespace shapeprop::testing
