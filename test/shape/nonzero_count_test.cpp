#include <gtest/gtest.h>

#include "csrc/shape/loop.h"
#include "csrc/shape/symbol_map.h"

namespace shapeprop {
namespace {

class NonzeroCount : public ::testing::Test {
 protected:
  ObjectId newMask() { return heap.adopt(TensorFact(DType::Bool, Dims{5})).id(); }

  SymbolMap::Guard guard;
  Heap& heap = guard.map()->heap();
  ObjectId mask = newMask();
  Expr count = freshSize(5);
};

TEST_F(NonzeroCount, LastsUntilAnAliasIsWritten) {
  const ObjectId other = newMask();
  const ObjectId view = newMask();
  heap.mayShareStorage(mask, view);
  heap.setNonzeroCount(mask, count);
  heap.writeContents(other, {});
  EXPECT_EQ(heap.nonzeroCount(mask), count);
  EXPECT_FALSE(heap.nonzeroCount(view));
  heap.writeContents(view, {});
  EXPECT_FALSE(heap.nonzeroCount(mask));
}

TEST_F(NonzeroCount, DoesNotOutliveItsBranch) {
  const Heap::Checkpoint checkpoint = heap.checkpoint();
  heap.setNonzeroCount(mask, count);
  heap.rollBack(checkpoint);
  EXPECT_FALSE(heap.nonzeroCount(mask));
}

TEST_F(NonzeroCount, IsNotCarriedIntoALoop) {
  heap.setNonzeroCount(mask, count);
  int walks = 0;
  Loop loop;
  loop.maxTrips = freshSize();
  loop.body = [&](Expr, const Facts&) {
    ++walks;
    EXPECT_FALSE(heap.nonzeroCount(mask));
    return Iteration{Cond(true), {}};
  };
  walkLoop(loop);
  EXPECT_GT(walks, 0);
}

}  // namespace
}  // namespace shapeprop
