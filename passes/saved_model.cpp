#include "passes/saved_model.h"

#include <caffe2/serialize/inline_container.h>
#include <torch/csrc/jit/serialization/import.h>
#include <torch/csrc/jit/serialization/import_read.h>

#include <filesystem>

#include "passes/signature.h"

namespace shapeprop {
namespace {

template <typename Read>
auto reading(const std::string& path, const Read& read) {
  const auto refuse = [&](std::string_view cause) {
    cause.remove_prefix(std::min(cause.find_first_not_of(" \n"), cause.size()));
    return UsageError("cannot load " + path + ": " +
                      std::string(cause.substr(0, cause.find('\n'))));
  };
  std::error_code failure;
  if (!std::filesystem::is_regular_file(path, failure))
    throw refuse(failure ? failure.message() : "it is not a file");
  try {
    return read();
  } catch (const c10::Error& error) {
    throw refuse(error.what_without_backtrace());
  } catch (const std::exception& error) {
    throw refuse(error.what());
  }
}

std::vector<std::string> readTracedInputs(const std::string& path, const std::string& method) {
  const std::string record = "traced_inputs";
  caffe2::serialize::PyTorchStreamReader archive(path);
  std::vector<std::string> specs;
  if (!archive.hasRecord(record + ".pkl")) return specs;
  const c10::Dict<c10::IValue, c10::IValue> byMethod =
      jit::readArchiveAndTensors(record, "", record + "/", std::nullopt, std::nullopt, c10::kCPU,
                                 archive)
          .toGenericDict();
  if (byMethod.contains(method))
    std::ranges::transform(byMethod.at(method).toListRef(), std::back_inserter(specs), specOf);
  return specs;
}

}  // namespace

jit::Module loadModule(const std::string& path) {
  return reading(path, [&] { return jit::load(path, c10::kCPU); });
}

std::vector<std::string> tracedInputs(const std::string& path, const std::string& method) {
  return reading(path, [&] { return readTracedInputs(path, method); });
}

std::vector<std::string> specsOrSignature(const jit::Module& module, const std::string& path,
                                          const std::vector<std::string>& given,
                                          const std::string& method) {
  if (!given.empty()) return given;
  const std::vector<std::string> example = tracedInputs(path, method);
  return example.empty() ? example : signatureOf(Program::of(module, method), example);
}

}  // namespace shapeprop
