#pragma once

#include "drivers/sqlite/database.hpp"
#include "endpoint/native_access.hpp"

namespace hads::detail::sqlite {

/// The part of a connection that lends its `sqlite3`.
class NativeSupport : public NativeAccess {
 public:
  NativeLibrary library() const noexcept override { return NativeLibrary::sqlite; }
  void prepareHandle(Waiter& waiter) override;
  void lendHandle(const std::function<void(void*)>& use, Waiter& waiter) override;
  bool takeHandleBack(Waiter& waiter) override;

 protected:
  explicit NativeSupport(Database& database) noexcept : nativeDatabase_{database} {}
  ~NativeSupport() = default;

 private:
  /// Returns the pragma's value, if it gives one.
  int runPragma(std::string_view sql, Waiter& waiter);

  Database& nativeDatabase_;
};

}  // namespace hads::detail::sqlite
