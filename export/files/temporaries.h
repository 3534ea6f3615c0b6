#pragma once

#include <string>
#include <vector>

/// Temporary folders that no signal leaves behind. While there are any, SIGINT, SIGTERM and SIGHUP
/// remove them before they end the process, unless the program handles those signals itself. Each
/// function throws `std::system_error`.
namespace shapeprop {

void makeTemporaryFolder(const std::string& folder);
void removeTemporaryFolder(const std::string& folder);
/// Renames each file, with no signal between the moves.
void moveAll(const std::vector<std::pair<std::string, std::string>>& moves);

/// From now on Ctrl-C ends the process with status 130, and not by the signal.
void exitOnInterrupt();

}  // namespace shapeprop
