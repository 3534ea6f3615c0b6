#pragma once

namespace shapeprop {

/// Throws to stop the calling thread's job. The passes catch none but our own errors.
using InterruptHook = void (*)();

/// For all threads. Null, the default, lets every job run to its end.
void setInterruptHook(InterruptHook hook);

/// Calls the hook, at most a few dozen times a second. Cheap enough to call for each node.
void checkInterrupt();

}  // namespace shapeprop
