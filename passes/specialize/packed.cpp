// The exporter lets the padded tensor stand for the packed one. That loses the longest length and
// the padding value, and fails once anything but a recurrent layer reads the packed data.

#include <torch/library.h>

#include "passes/specialize/substitutes.h"

namespace shapeprop {
namespace {

// `active` is [steps, batch], and says where a sequence has not ended.
constexpr const char* kSource = R"python(
def pack(x: Tensor, lengths: Tensor, batch_first: bool):
    steps = max(int(lengths[0]), 1)
    active = torch.arange(steps).unsqueeze(1) < lengths
    return torch.index((x.transpose(0, 1) if batch_first else x).narrow(0, 0, steps), [active]), active.to(4).sum([1])

def activity(counts: Tensor, batch: int):
    return torch.arange(batch) < counts.unsqueeze(1)

def spread(data: Tensor, active: Tensor):
    return data.index_select(0, active.flatten().to(4).cumsum(0) - 1).reshape(active.size() + data.size()[1:])

def pad(data: Tensor, counts: Tensor, batch_first: bool, value: number, total: int, known_batch: int):
    if total > 0:
        counts = torch.constant_pad_nd(counts, [0, total - counts.size(0)])
    active = activity(counts, int(counts[0]) if known_batch < 0 else known_batch)
    padded = spread(data, active).masked_fill(~active.reshape(active.size() + [1] * (data.dim() - 1)), value)
    return padded.transpose(0, 1) if batch_first else padded, active.to(4).sum([0])

def with_lengths(data: Tensor, active: Tensor):
    return shapeprop.with_lengths(spread(data, active), active.to(4).sum([0]).to(3))

def lstm(data: Tensor, counts: Tensor, states: List[Tensor], weights: List[Tensor], biased: bool, layers: int,
         dropout: float, train: bool, both_ways: bool):
    active = activity(counts, states[0].size(1))
    y, h, c = torch.lstm(with_lengths(data, active), states, weights, biased, layers, dropout, train, both_ways, False)
    return torch.index(y, [active]), h, c

def gru(data: Tensor, counts: Tensor, state: Tensor, weights: List[Tensor], biased: bool, layers: int,
        dropout: float, train: bool, both_ways: bool):
    active = activity(counts, state.size(1))
    y, h = torch.gru(with_lengths(data, active), state, weights, biased, layers, dropout, train, both_ways, False)
    return torch.index(y, [active]), h

def rnn_tanh(data: Tensor, counts: Tensor, state: Tensor, weights: List[Tensor], biased: bool, layers: int,
             dropout: float, train: bool, both_ways: bool):
    active = activity(counts, state.size(1))
    y, h = torch.rnn_tanh(with_lengths(data, active), state, weights, biased, layers, dropout, train, both_ways, False)
    return torch.index(y, [active]), h

def rnn_relu(data: Tensor, counts: Tensor, state: Tensor, weights: List[Tensor], biased: bool, layers: int,
             dropout: float, train: bool, both_ways: bool):
    active = activity(counts, state.size(1))
    y, h = torch.rnn_relu(with_lengths(data, active), state, weights, biased, layers, dropout, train, both_ways, False)
    return torch.index(y, [active]), h
)python";

/// The batch size is in the data, but the facts know where else it can be read.
Values pad(const Rewrite& rewrite) {
  static Templates templates(kSource);
  const Expr size = rewrite.result().tensor().dim(rewrite.call.flag("batch_first") ? 0 : 1);
  jit::Value* batch = rewrite.builder.build(size, c10::IntType::get());
  Values arguments = rewrite.node->inputs().vec();
  arguments.push_back(batch != nullptr ? batch : rewrite.builder.constant(-1));
  return templates.insert(rewrite.graph(), "pad", arguments);
}

}  // namespace

Values substitutePacked(const Rewrite& rewrite) {
  static Substitutes table(
      kSource, {{"_pack_padded_sequence", "pack"},
                {"lstm.data", nullptr, [](const aten::Call& call) { return !projects(call); }},
                {"gru.data rnn_tanh.data rnn_relu.data"}});
  return rewrite.call.name() == "aten::_pad_packed_sequence" ? pad(rewrite) : table(rewrite);
}

// It carries the lengths to the lowering of the recurrent layer, so it has no kernel.
TORCH_LIBRARY_FRAGMENT(shapeprop, library) {
  library.def("with_lengths(Tensor padded, Tensor lengths) -> Tensor");
}

}  // namespace shapeprop
