#pragma once

#include <functional>
#include <span>
#include <string>

namespace shapeprop {

struct Stage {
  std::string_view name;
  std::function<void()> run;
};

/// Runs the stages of one export, and writes the graph after each into `folder`, if there is one.
class StageRunner {
 public:
  explicit StageRunner(std::string folder) : folder_(std::move(folder)) {}

  /// Throws `UsageError` if it cannot write there.
  void run(std::initializer_list<Stage> stages, const std::function<std::string()>& print);

 private:
  std::string folder_;
  int count_ = 0;
};

}  // namespace shapeprop
