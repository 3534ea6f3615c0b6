#include "export/files/replacement.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstring>
#include <format>
#include <fstream>
#include <random>
#include <utility>

#include "csrc/expr/errors.h"
#include "export/files/temporaries.h"

namespace shapeprop {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

/// Follows links, also to a file that is not there yet.
fs::path resolved(const fs::path& path) {
  constexpr int kMaxLinks = 40;
  fs::path result = fs::weakly_canonical(fs::absolute(path));
  for (int links = 0; links < kMaxLinks && fs::is_symlink(result); ++links) {
    result = fs::weakly_canonical(result.parent_path() / fs::read_symlink(result));
  }
  return result;
}

bool isStream(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored) && !fs::is_regular_file(path, ignored);
}

/// By its first bytes: what torch saves, and safetensors.
bool isOtherModel(std::string_view start) {
  return start.starts_with("PK") || start.substr(4).starts_with("PTMF") ||
         start.substr(4).starts_with("\0\0\0\0{\""sv) ||
         (start[0] == '\x80' && start[1] >= 2 && start[1] <= 5);
}

}  // namespace

void checkOnnxTarget(const std::string& path) {
  const auto refuse = [&](std::string_view reason) {
    throw UsageError(std::format("cannot write {}: {}", path, reason));
  };
  std::error_code ignored;
  if (path.empty() || path.find('\0') != std::string::npos) refuse("it is not a valid name");
  if (fs::is_directory(path, ignored)) refuse("it is a folder");
  if (const fs::path name = fs::path(path).filename();
      name.empty() || name == "." || name == "..") {
    refuse("it names a folder, not a file");
  }
  if (fs::exists(path, ignored) && access(path.c_str(), W_OK) != 0) refuse("it is write-protected");
  if (!fs::is_regular_file(path, ignored) || fs::is_empty(path, ignored)) return;
  std::string start(16, '\xff');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  // Every producer writes the field `ir_version` first.
  const bool isOurs = start[0] == '\x08' || path.ends_with(".onnx") || path.ends_with(".onnx.data");
  if (isOtherModel(start) || !isOurs) {
    throw UsageError(std::format("will not replace {}, which is {}: name another file", path,
                                 isOtherModel(start) ? "a model of another kind" : "no ONNX file"));
  }
}

Replacement::Replacement(std::string target) : target_(std::move(target)) {
  try {
    if (!isStream(target_)) {
      std::random_device random;
      const fs::path folder = resolved(target_).parent_path() /
                              std::format(".shapeprop-{:08x}{:08x}", random(), random());
      makeTemporaryFolder(folder);
      folder_ = folder;
    }
  } catch (const std::system_error& error) {
    fail(error.code().value());
  }
  file_ = std::fopen(folder_.empty() ? target_.c_str() : (folder_ / "file").c_str(), "wbe");
  if (file_ != nullptr) return;
  const int error = errno;
  if (!folder_.empty()) removeTemporaryFolder(folder_);
  fail(error);
}

Replacement::~Replacement() {
  if (file_ != nullptr) std::ignore = std::fclose(file_);
  if (!folder_.empty()) removeTemporaryFolder(folder_);
}

void Replacement::fail(int error) const {
  throw UsageError(
      std::format("cannot write {}: {}", target_, std::generic_category().message(error)));
}

void Replacement::write(std::string_view bytes) {
  if (std::fwrite(bytes.data(), 1, bytes.size(), file_) != bytes.size()) fail(errno);
}

void Replacement::close() {
  // Some file systems report a full disk only now.
  if (std::fflush(file_) != 0 || (!folder_.empty() && fsync(fileno(file_)) != 0)) fail(errno);
  struct stat old{};
  if (!folder_.empty() && stat(target_.c_str(), &old) == 0) {
    // Only root may give a file away.
    std::ignore = fchown(fileno(file_), static_cast<uid_t>(-1), old.st_gid);
    std::ignore = fchown(fileno(file_), old.st_uid, static_cast<gid_t>(-1));
    if (fchmod(fileno(file_), old.st_mode) != 0) fail(errno);
  }
  if (std::fclose(std::exchange(file_, nullptr)) != 0) fail(errno);
}

void Replacement::commit(std::initializer_list<Replacement*> files) {
  std::vector<std::pair<std::string, std::string>> moves;
  try {
    for (Replacement* file : files) {
      file->close();
      if (!file->folder_.empty())
        moves.emplace_back(file->folder_ / "file", resolved(file->target_));
    }
    moveAll(moves);
  } catch (const std::system_error& error) {
    std::rbegin(files)[0]->fail(error.code().value());
  }
}

}  // namespace shapeprop
