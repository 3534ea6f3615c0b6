// The handlers are native, since Python's would wait for torch or a runtime to give up the GIL.

#include "export/files/temporaries.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <mutex>
#include <set>
#include <thread>

namespace shapeprop {
namespace {

using Handler = void (*)(int);

constexpr std::array kStoppingSignals{SIGINT, SIGTERM, SIGHUP};

/// The temporary folders of one process. It is never freed, since a signal may come during exit.
struct Temporaries {
  Temporaries() { sem_init(&wakeUp, 0, 0); }

  /// Held while the file system changes, so that a signal acts before or after.
  std::mutex mutex;
  std::set<std::string> folders;
  sem_t wakeUp{};
  std::atomic<int> caught = 0;
  bool isWatched = false;
  /// Whether Ctrl-C ends the process with a status, and not by the signal.
  bool exitsOnInterrupt = false;
};

Temporaries* temporaries = new Temporaries;

void onSignal(int number) {
  temporaries->caught = number;
  sem_post(&temporaries->wakeUp);
}

/// Leaves a signal alone that the program handles or ignores.
void swapHandler(int number, Handler from, Handler to) {
  struct sigaction action{};
  sigaction(number, nullptr, &action);
  if (action.sa_handler != from) return;
  action.sa_handler = to;
  action.sa_flags = SA_RESTART;
  sigaction(number, &action, nullptr);
}

void removeTree(const std::string& folder) {
  // Another thread may still be adding files.
  std::error_code error;
  do {
    std::filesystem::remove_all(folder, error);
  } while (error == std::errc::directory_not_empty && temporaries->caught != 0);
}

/// Does not return once a signal has come.
std::unique_lock<std::mutex> lockOrStop() {
  std::unique_lock lock(temporaries->mutex);
  const int number = temporaries->caught;
  if (number == 0) return lock;
  for (const std::string& folder : temporaries->folders) removeTree(folder);
  if (number != SIGINT || !temporaries->exitsOnInterrupt) {
    swapHandler(number, onSignal, SIG_DFL);
    // This thread may have inherited a mask that blocks it.
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_UNBLOCK, &all, nullptr);
    std::ignore = std::raise(number);
  }
  _exit(128 + number);
}

void watch(int number) {
  if (!temporaries->isWatched) {
    std::thread([] {
      while (sem_wait(&temporaries->wakeUp) != 0) continue;
      lockOrStop();
    }).detach();
    temporaries->isWatched = true;
  }
  swapHandler(number, SIG_DFL, onSignal);
}

/// A forked child has neither the thread nor any claim to the folders.
void startAfresh() {
  for (const int number : kStoppingSignals) swapHandler(number, onSignal, SIG_DFL);
  temporaries = new Temporaries;
}

[[maybe_unused]] const int kAtFork = pthread_atfork(nullptr, nullptr, startAfresh);

}  // namespace

void exitOnInterrupt() {
  const auto lock = lockOrStop();
  temporaries->exitsOnInterrupt = true;
  watch(SIGINT);
}

void makeTemporaryFolder(const std::string& folder) {
  const auto lock = lockOrStop();
  for (const int number : kStoppingSignals) watch(number);
  if (mkdir(folder.c_str(), S_IRWXU) != 0) throw std::system_error(errno, std::generic_category());
  temporaries->folders.insert(folder);
}

void removeTemporaryFolder(const std::string& folder) {
  const auto lock = lockOrStop();
  if (temporaries->folders.erase(folder) > 0) removeTree(folder);
  if (!temporaries->folders.empty()) return;
  for (const int number : kStoppingSignals) {
    if (number != SIGINT || !temporaries->exitsOnInterrupt) swapHandler(number, onSignal, SIG_DFL);
  }
}

void moveAll(const std::vector<std::pair<std::string, std::string>>& moves) {
  const auto lock = lockOrStop();
  for (const auto& [from, to] : moves) {
    std::filesystem::create_directories(std::filesystem::path(to).parent_path());
  }
  for (const auto& [from, to] : moves) std::filesystem::rename(from, to);
}

}  // namespace shapeprop
