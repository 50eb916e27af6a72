#include "runtime/runtime.hpp"

#include <dlfcn.h>

namespace hads::detail {
namespace {

/// On its first use OpenSSL registers an exit handler that frees its state. That would run before
/// the destructor of a static data source, and crash a thread that is connecting. It is there only
/// if a client library has loaded it, so it is not linked.
void keepOpenSslAtExit() noexcept {
  constexpr std::uint64_t kNoAtExit = 0x80000;  // OPENSSL_INIT_NO_ATEXIT
  using Init = int (*)(std::uint64_t options, const void* settings);
  if (const auto init = reinterpret_cast<Init>(dlsym(RTLD_DEFAULT, "OPENSSL_init_crypto"))) {
    init(kNoAtExit, nullptr);
  }
}

}  // namespace

Runtime::Runtime(const Hooks& hooks)
    : events_{std::make_shared<EventLog>(std::vector{hooks.onEvent, hooks.log})} {}

std::shared_ptr<Runtime> Runtime::start(const Hooks& hooks) {
  keepOpenSslAtExit();
  auto runtime = std::make_shared<Runtime>(hooks);
  runtime->workers_ = std::make_shared<Workers>(
      runtime->reactor_, [weak = runtime->weak_from_this()](std::string problem) {
        if (const auto self = weak.lock()) {
          self->raise(Severity::error, EventKind::internalError, {}, std::move(problem));
        }
      });
  runtime->workers_->start();
  return runtime;
}

void Runtime::stop() noexcept {
  if (!stopping_.request_stop()) return;
  reactor_.stop();
  if (workers_) workers_->stop();
  events_->silence();
}

void Runtime::raise(Severity severity, EventKind kind, std::string node, std::string message) {
  raise(
      {.severity = severity, .kind = kind, .node = std::move(node), .message = std::move(message)});
}

void Runtime::raise(Event event) {
  if (events_->add(std::move(event), Clock::now())) {
    post([events = events_] { events->deliver(); });
  }
}

}  // namespace hads::detail
