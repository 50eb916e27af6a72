#pragma once

#include <atomic>

namespace hads::detail {

/// Marks this thread as waiting for a server or a connection, for as long as it lives. On a worker,
/// that is the sign that other jobs need another thread.
class Blocking {
 public:
  /// A worker's flag. Relaxed: it is only a hint.
  static constinit inline thread_local std::atomic<bool>* flag = nullptr;

  Blocking() noexcept { set(true); }
  Blocking(const Blocking&) = delete;
  Blocking& operator=(const Blocking&) = delete;
  ~Blocking() { set(false); }

 private:
  static void set(bool blocking) noexcept {
    if (flag != nullptr) flag->store(blocking, std::memory_order_relaxed);
  }
};

}  // namespace hads::detail
