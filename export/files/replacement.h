#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <string_view>

/// Files that appear whole or not at all. Each function throws `UsageError`.
namespace shapeprop {

/// Refuses a path whose file would be lost: a model of another kind, or one that is protected.
void checkOnnxTarget(const std::string& path);

/// A file that is written aside, and that takes the place of its target on `commit`. A device or a
/// pipe is written directly.
class Replacement {
 public:
  explicit Replacement(std::string target);
  Replacement(const Replacement&) = delete;
  Replacement& operator=(const Replacement&) = delete;
  ~Replacement();

  bool isDevice() const { return folder_.empty(); }
  void write(std::string_view bytes);
  /// Moves them all, with no signal between the moves.
  static void commit(std::initializer_list<Replacement*> files);

 private:
  [[noreturn]] void fail(int error) const;
  void close();

  std::string target_;
  /// Empty for a device.
  std::filesystem::path folder_;
  std::FILE* file_ = nullptr;
};

}  // namespace shapeprop
