#include "csrc/shape/interruption.h"

#include <atomic>
#include <chrono>

namespace shapeprop {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kInterval = std::chrono::milliseconds(50);
/// Reading the clock is a system call on some machines.
constexpr unsigned kChecksPerReading = 16;

std::atomic<InterruptHook> interruptHook = nullptr;

}  // namespace

void setInterruptHook(InterruptHook hook) { interruptHook = hook; }

void checkInterrupt() {
  thread_local unsigned checks = 0;
  thread_local Clock::time_point due;
  const InterruptHook hook = interruptHook;
  if (hook == nullptr || ++checks % kChecksPerReading != 0 || Clock::now() < due) return;
  hook();
  due = Clock::now() + kInterval;
}

}  // namespace shapeprop
