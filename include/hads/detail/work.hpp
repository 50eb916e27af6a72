#pragma once

#include <concepts>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "hads/connection.hpp"
#include "hads/detail/callback.hpp"
#include "hads/detail/work_result.hpp"
#include "hads/options.hpp"
#include "hads/sql.hpp"

// How the work of a `read` or `write` is handed to the library. None of this is for applications.

namespace hads::detail {

/// A reference to the caller's work, which costs no allocation.
struct Work {
  void* callable = nullptr;
  void (*run)(void* callable, Connection& connection) = nullptr;
};

/// Work that is statements, with a place for the result of each.
struct Statements {
  std::span<const Sql> list{};
  ResultSet* results = nullptr;
  bool isList = false;
};

template <class T>
concept SqlList = std::convertible_to<const T&, std::span<const Sql>>;
/// What `read` and `write` take for a function.
template <class T>
concept NotSql = !std::same_as<std::remove_cvref_t<T>, Sql> && !SqlList<std::remove_cvref_t<T>> &&
                 !std::convertible_to<T, std::string_view>;

template <class T>
struct ResultOfWork {
  using Type =
      std::remove_cvref_t<decltype(invokeWork(std::declval<T&>(), std::declval<Connection&>()))>;
};
template <>
struct ResultOfWork<Sql> {
  using Type = ResultSet;
};
template <SqlList T>
struct ResultOfWork<T> {
  using Type = std::vector<ResultSet>;
};
template <class T>
using ResultOf = typename ResultOfWork<T>::Type;

/// The work in a form that owns its statements.
template <class T>
auto owning(T work) {
  if constexpr (SqlList<T> && !std::same_as<T, std::vector<Sql>>) {
    const std::span<const Sql> list = work;
    return std::vector<Sql>(list.begin(), list.end());
  } else {
    return work;
  }
}

/// A copy of options that owns what they point to, except for `Options::token`. `target` serves
/// if they name none.
class KeptOptions {
 public:
  KeptOptions(const Options& options, std::string_view target)
      : kept_{std::make_unique<Kept>(options)} {
    if (options.target.empty()) kept_->options.target = target;
  }
  KeptOptions(const KeptOptions& other) : KeptOptions{other.kept_->options, {}} {}
  KeptOptions(KeptOptions&&) noexcept = default;
  KeptOptions& operator=(KeptOptions other) noexcept {
    kept_ = std::move(other.kept_);
    return *this;
  }
  ~KeptOptions() = default;

  Options& get() noexcept { return kept_->options; }

 private:
  /// On the heap, since Asio moves an operation's arguments several times.
  struct Kept {
    explicit Kept(const Options& given) : options{given} {
      if (given.after != nullptr) options.after = &after.emplace(*given.after);
    }

    Options options;
    std::optional<WriteToken> after;
  };

  std::unique_ptr<Kept> kept_;
};

/// The work of an asynchronous call, and what follows it.
class AsyncTask {
 public:
  AsyncTask() = default;
  AsyncTask(const AsyncTask&) = delete;
  AsyncTask& operator=(const AsyncTask&) = delete;
  virtual ~AsyncTask() = default;

  /// `error` is null on success.
  virtual void complete(std::exception_ptr error) = 0;

  /// If it is null, the work is `statements`.
  Work function{};
  Statements statements{};
};

template <class Held, class Done>
class AsyncTaskFor final : public AsyncTask {
 public:
  AsyncTaskFor(Held work, Done done) : work_{std::move(work)}, done_{std::move(done)} {
    if constexpr (std::same_as<Held, Sql>) {
      statements = {{&*work_, 1}, &result_.emplace(), false};
    } else if constexpr (SqlList<Held>) {
      statements = {*work_, result_.emplace(work_->size()).data(), true};
    } else {
      checkResultOfWork<Result>();
      function = {this, [](void* self, Connection& connection) {
                    static_cast<AsyncTaskFor*>(self)->run(connection);
                  }};
    }
  }

  void complete(std::exception_ptr error) override {
    // What the work captured is gone before the application hears of the end.
    work_.reset();
    if constexpr (std::is_void_v<Result>) {
      checkCallback<Done, std::exception_ptr>();
      std::invoke(std::move(done_), std::move(error));
    } else {
      checkCallback<Done, std::exception_ptr, std::optional<Result>>();
      if (error) result_.reset();
      std::invoke(std::move(done_), std::move(error), std::move(result_));
    }
  }

 private:
  using Result = ResultOf<Held>;

  void run(Connection& connection) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only `complete` empties it.
    Held& work = *work_;
    if constexpr (std::is_void_v<Result>) {
      invokeWork(work, connection);
    } else {
      result_.emplace(invokeWork(work, connection));
    }
  }

  std::optional<Held> work_;
  Done done_;
  std::optional<std::conditional_t<std::is_void_v<Result>, bool, Result>> result_;
};

template <class Work, class Done>
std::unique_ptr<AsyncTask> taskOf(Work work, Done done) {
  auto held = owning(std::move(work));
  auto checked = checkedDone<ResultOf<decltype(held)>>(std::move(done));
  using Task = AsyncTaskFor<decltype(held), decltype(checked)>;
  return std::make_unique<Task>(std::move(held), std::move(checked));
}

}  // namespace hads::detail
