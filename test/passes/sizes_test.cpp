// Size lists, operators without a rule, and the ways in.

#include "csrc/expr/errors.h"
#include "test/passes/harness/expect.h"
#include "test/passes/harness/witness.h"

namespace shapeprop::testing {
namespace {

using Texts = std::vector<std::string>;

TEST(Sizes, AreShiftedByConstants) {
  EXPECT_EQ(proved("return x.new_zeros(x.size(0) << 2, x.size(1) >> 1, 1 << 3)"),
            "f32[4*A,B//2,8]");
}

TEST(SizeLists, ComeFromArithmetic) {
  EXPECT_EQ(proved("return x.view([x.size(1), 1, x.size(0)])"), "f32[B,1,A]");
  EXPECT_EQ(proved("return x.new_zeros([2 * x.size(0) + n, (x.size(1) + 1) // 2])"),
            "f32[2*A + n,(B + 1)//2]");
  EXPECT_EQ(proved("return x.new_zeros([torch.ceil(x.size(0) / 2), min(n, 4)])"),
            "f32[(A + 1)//2,Min(4, n)]");
  EXPECT_EQ(proved("return x.as_strided([x.numel(), 2], [1, 0])"), "f32[A*B,2]");
}

TEST(SizeLists, ComeFromTracedScalarTensors) {
  EXPECT_EQ(proved(R"(
    rows = torch._shape_as_tensor(x)[0]
    half = torch.div(torch.tensor(x.size(1)), torch.tensor(2), rounding_mode='trunc')
    return x.view([int(rows * 2), int(half)]))"),
            "f32[2*A,B//2] if B % 2 == 0");
}

TEST(SizeLists, AreSlicedJoinedUnpackedAndAppendedTo) {
  EXPECT_EQ(proved("return x.view(x.size()[:-1] + [1] + x.size()[-1:])"), "f32[A,1,B]");
  EXPECT_EQ(proved("return x.view(x.size()[::-1] + [1] * 2)"), "f32[B,A,1,1]");
  EXPECT_EQ(proved(R"(
    a, b = x.size()
    sizes = [b]
    sizes.append(a)
    sizes.insert(0, 3)
    return x.t().expand(sizes))"),
            "f32[3,B,A]");
}

TEST(SizeLists, SolveMinusOne) {
  EXPECT_EQ(proved("return x.view(-1)"), "f32[A*B]");
  EXPECT_EQ(proved("return x.view(x.size(0), 2, -1)"), "f32[A,2,B//2] if B % 2 == 0");
  EXPECT_EQ(proved("return x.view(x.size(0), n - 1)"), "f32[A,B] if n == 0 or B == n - 1");
}

TEST(SizeLists, GiveTheRankWhereElementsAreUnknown) {
  EXPECT_EQ(proved("return x.new_zeros([int(x[0, 0]), x.size(1)])"), "f32[u0,B] if u0 >= 0");
}

TEST(SizeLists, ThatCannotFitFailTheModel) {
  EXPECT_EQ(proved("return x.view(x.numel() + 1)"), "fails");
  EXPECT_EQ(proved("a, b, c = x.size()\n    return a"), "fails");
}

TEST(DeadCode, DemandsNothing) {
  EXPECT_EQ(proved("y = x.view(7)\n    return x"), "f32[A,B]");
  EXPECT_EQ(proved(R"(
    y = x.clone() if n > 1 else x + 1
    y.add_(torch.ones(3))
    return x)"),
            "f32[A,B]");
  EXPECT_EQ(proved(R"(
    y = x.clone()
    z = y.t() + 1
    y.add_(torch.ones(3))
    return z)"),
            "f32[B,A]");
  EXPECT_EQ(proved(R"(
    y = x.clone()
    if n > 1:
        y.add_(torch.ones(3))
    else:
        x = y + 1
    return x)"),
            "f32[A,B]");
}

TEST(DeadCode, DoesNotIncludeAWriteToAListUnderItsOldName) {
  constexpr const char* kSource = R"(
def put(items: List[int], n: int):
    items[n] = 3

def f(n: int):
    old = [1]
    new = old
    new += [2]
    put(old, n)
    return len(new)
)";
  EXPECT_EQ(proved(kSource, {"int"}), "2 if n <= 1");
}

TEST(MissingRules, AreNamedAndDoNotStopThePass) {
  const Trial trial = checked(R"(
def f(x):
    parts = str(x.size(1)).split('0')
    return x.new_zeros(len(parts), x.size(0)), x.t()
)",
                              {"f32[A,B]"});
  EXPECT_EQ(trial.result, "(f32[u0,A], f32[B,A])");
  EXPECT_EQ(trial.missingRules, Texts{"aten::split"});
}

TEST(MissingRules, ForgetWhatTheOperatorWrites) {
  EXPECT_EQ(proved(R"(
    sizes = {2: 3, 4: x.size(0)}
    sizes.popitem()
    return len(sizes), x.size())"),
            "(u0, [A, B])");
}

constexpr const char* kSteppedLstm = R"(
def cell(gates_in, h, c, w_hh):
    i, f, g, o = (gates_in + h.mm(w_hh.t())).chunk(4, 1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c

def f(x, h, c, w_ih, w_hh):
    flat = x.view(-1, x.size(2)).mm(w_ih.t())
    gates = flat.view(x.size(0), x.size(1), flat.size(1))
    outputs: List[Tensor] = []
    for step in range(gates.size(0)):
        h, c = cell(gates[step], h, c, w_hh)
        outputs.append(h)
    return torch.stack(outputs), c
)";
const Texts kLstmInputs{"f32[T,B,3]", "f32[B,2]", "f32[B,2]", "f32[8,3]", "f32[8,2]"};

TEST(PropagateShapes, TypesTheValuesBehindAView) {
  EXPECT_EQ(proved(kSteppedLstm, kLstmInputs), "(f32[T,B,2], f32[B,2])");
  const auto types = [](const char* op) { return propagatedTypes(kSteppedLstm, kLstmInputs, op); };
  EXPECT_EQ(types("aten::view"), (Texts{"Float a 3", "Float b c 8"}));
  EXPECT_EQ(types("aten::mm"), (Texts{"Float a 8", "Float b 8"}));
  EXPECT_EQ(types("aten::tanh"), (Texts{"Float a 2", "Float a 2"}));
}

TEST(PropagateShapes, GivesNoShapeToATensorThatIsReshapedInPlace) {
  constexpr const char* kSource = R"(
def f(x):
    y = x.clone()
    z = x.clone()
    y.unsqueeze_(0)
    return y, z
)";
  EXPECT_EQ(propagatedTypes(kSource, {"f32[A,3]"}, "aten::clone"), (Texts{"Float", "Float a 3"}));
}

TEST(Publish, EntersValuesUnderTheirNames) {
  const auto map = publishedMap(R"(
def f(x):
    sizes = [x.size(1), -1]
    flat = x.view(sizes)
    return flat
)",
                                {"f32[A,B]"});
  EXPECT_EQ(describe(map->shape("flat.1").value()), "[B,A]");
  EXPECT_EQ(describe(map->shapeValue("sizes.1").value()), "[B,-1]");
  EXPECT_TRUE(map->isProved("x.1"));
  EXPECT_FALSE(map->allInputsStatic());
}

TEST(Dispatcher, InfersASavedModule) {
  Script model("def forward(self, x):\n  return x.mm(self.weight)\n");
  model.attributes = {{"weight", "torch.ones(3, 5)"}};
  const std::string json = inferThroughDispatcher(model, {"f32[A,B]"});
  EXPECT_NE(json.find(R"("outputs":[{"kind":"tensor","dtype":"float32","shape":["A",5])"),
            std::string::npos);
  EXPECT_NE(json.find(R"("condition":"B == 3")"), std::string::npos);
  EXPECT_THROW(inferThroughDispatcher(model, {"f32[A,4]"}), ModelError);
  EXPECT_THROW(inferThroughDispatcher(model, {}), UsageError);
}

// The other tests mean nothing unless the witness objects to what is false.
TEST(Witness, FindsFalseFacts) {
  const SymbolMap::Guard guard;
  const Expr size = SymbolMap::instance().pool().input("A");
  const Expr count = freshSize(size);
  const Sizes sizes{{"A", 3}};
  const auto faults = [&](const Fact& stated, const Fact& real) {
    Witness witness(sizes);
    witness.check("value", stated, real);
    witness.finish({});
    return witness.faults().size();
  };
  EXPECT_EQ(faults(Fact::intList({size, count + 1, count}), Fact::intList({3, 3, 2})), 0);
  EXPECT_EQ(faults(size, Expr(4)), 1);
  EXPECT_EQ(faults(count, Expr(4)), 1);
  EXPECT_EQ(faults(Fact::intList({count, count}), Fact::intList({1, 2})), 1);
  EXPECT_EQ(faults(Fact::intList({floorDiv(count, 2), count}), Fact::intList({0, 2})), 1);
  EXPECT_EQ(faults(ListFact::summary(size, size), Fact::intList({3, 3, 2})), 1);
  EXPECT_EQ(faults(gt(size, 3), Cond(true)), 1);
  EXPECT_EQ(faults(Fact::never(), Expr(0)), 1);

  const TensorFact transposed(DType::Float32, Dims{3, 2}, {false, false, Dims{1, 3}, Expr(0)});
  EXPECT_EQ(faults(TensorFact(DType::Float32, Dims{size, 2}), transposed), 0);
  EXPECT_EQ(faults(TensorFact(DType::Float64, Dims{size, 2}), transposed), 1);
  EXPECT_EQ(faults(TensorFact(DType::Float32, Dims{size, 2}, Layout::packed()), transposed), 1);
}

}  // namespace
}  // namespace shapeprop::testing
