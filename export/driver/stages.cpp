#include "export/driver/stages.h"

#include <filesystem>
#include <format>
#include <fstream>

#include "csrc/expr/errors.h"

namespace shapeprop {

void StageRunner::run(std::initializer_list<Stage> stages,
                      const std::function<std::string()>& print) {
  for (const Stage& stage : stages) {
    stage.run();
    if (folder_.empty()) continue;
    std::error_code ignored;
    std::filesystem::create_directories(folder_, ignored);
    const std::string path = std::format("{}/{:02}-{}.txt", folder_, ++count_, stage.name);
    if (!(std::ofstream(path) << print() << std::flush)) throw UsageError("cannot write " + path);
  }
}

}  // namespace shapeprop
