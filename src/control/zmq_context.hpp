#pragma once

#include <memory>
#include <mutex>
#include <zmq.hpp>

namespace hads::detail {

/// A ZeroMQ context that is made and ended while no other of hads's is. libzmq starts libpgm with a
/// process's first context and shuts it down with the last, and the two must not overlap. The
/// sockets must have been closed without lingering, so that the end does not wait.
class ZmqContext {
 public:
  ZmqContext() {
    const std::lock_guard lock{mutex()};
    context_ = std::make_unique<zmq::context_t>();
  }
  ZmqContext(const ZmqContext&) = delete;
  ZmqContext& operator=(const ZmqContext&) = delete;
  ~ZmqContext() {
    const std::lock_guard lock{mutex()};
    context_.reset();
  }

  zmq::context_t& operator*() const noexcept { return *context_; }

 private:
  static std::mutex& mutex() noexcept {
    static std::mutex instance;
    return instance;
  }

  std::unique_ptr<zmq::context_t> context_;
};

}  // namespace hads::detail
