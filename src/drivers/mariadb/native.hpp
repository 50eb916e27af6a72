#pragma once

#include "drivers/mariadb/channel.hpp"
#include "endpoint/native_access.hpp"

namespace hads::detail::mariadb {

/// The part of a connection that lends its `MYSQL`.
class NativeSupport : public NativeAccess {
 public:
  NativeLibrary library() const noexcept override { return NativeLibrary::connectorC; }
  void prepareHandle(Waiter& waiter) override;
  void lendHandle(const std::function<void(void*)>& use, Waiter& waiter) override;
  bool takeHandleBack(Waiter& waiter) override;

 protected:
  explicit NativeSupport(Channel& channel) noexcept : nativeChannel_{channel} {}
  ~NativeSupport() = default;

 private:
  Channel& nativeChannel_;
  unsigned long lentId_ = 0;
};

}  // namespace hads::detail::mariadb
