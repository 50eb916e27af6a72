#include "runtime/thread.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <memory>
#include <mutex>
#include <string_view>

#include "base/descriptor.hpp"
#include "base/fork.hpp"

namespace hads::detail {
namespace {

/// A new thread inherits the mask of the one that starts it.
class BlockedSignals {
 public:
  BlockedSignals() noexcept {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

struct Straggler {
  std::thread thread;
  std::function<bool()> ended;
};

struct Stragglers {
  ForkGuard fork;
  std::mutex mutex;
  std::list<Straggler> all;
};

/// Never destroyed: a thread may still be stuck when the process exits. A forked child has none of
/// its parent's threads, and starts a list of its own.
Stragglers& stragglers() {
  static std::atomic<Stragglers*> instance{nullptr};
  Stragglers* seen = instance;
  if (seen != nullptr && !seen->fork.inChild()) return *seen;
  keepForever(seen);
  auto fresh = std::make_unique<Stragglers>();
  return instance.compare_exchange_strong(seen, fresh.get()) ? *fresh.release() : *seen;
}

}  // namespace

std::thread startThread(const char* name, std::function<void()> body) {
  const BlockedSignals blocked;
  return std::thread{[name, body = std::move(body)] {
    pthread_setname_np(pthread_self(), name);
    body();
  }};
}

bool isRunnable(pid_t thread) noexcept {
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "/proc/self/task/%d/stat", thread);
  const Descriptor file{open(text.data(), O_RDONLY | O_CLOEXEC)};
  const ssize_t length = file ? read(file.get(), text.data(), text.size()) : 0;
  // The line begins "ID (NAME) STATE", and the name may hold any character.
  const std::string_view line{text.data(), static_cast<std::size_t>(std::max<ssize_t>(length, 0))};
  const std::size_t nameEnd = line.rfind(')');
  return nameEnd != std::string_view::npos && line.substr(nameEnd).starts_with(") R");
}

void adoptStraggler(std::thread thread, std::function<bool()> ended) {
  // There may be no later data source to join it.
  [[maybe_unused]] static const int registered = std::atexit(joinStragglers);
  const std::lock_guard lock{stragglers().mutex};
  stragglers().all.push_back({std::move(thread), std::move(ended)});
}

void joinStragglers() {
  std::list<Straggler> taken;
  {
    const std::lock_guard lock{stragglers().mutex};
    taken.swap(stragglers().all);
  }
  for (Straggler& straggler : taken) {
    if (straggler.thread.get_id() != std::this_thread::get_id() && straggler.ended()) {
      straggler.thread.join();
    } else {
      adoptStraggler(std::move(straggler.thread), std::move(straggler.ended));
    }
  }
}

}  // namespace hads::detail
