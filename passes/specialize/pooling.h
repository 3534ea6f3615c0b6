#pragma once

#include "passes/specialize/decompose.h"

/// ONNX takes the sizes of a pool as attributes, so one that follows its input needs rewriting.
namespace shapeprop {

Values decomposePool(const Rewrite& rewrite);

/// torchvision's. A scale that is not constant goes into the regions.
Values decomposeRegionPool(const Rewrite& rewrite);

bool lacksAdaptiveLowering(const aten::Call& call);

}  // namespace shapeprop
