#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "drivers/mariadb/catalog_query.hpp"
#include "platform/clock.hpp"

namespace hads::detail::mariadb {

/// What a statement may do through the tables, views, triggers and routines that it names.
struct HiddenEffects {
  bool runsRoutine = false;
  /// It may change the session in a way that the server does not report.
  bool changesSession = false;
  /// A trigger may set a variable. The server reports that, but only along with a count of rows.
  bool assigns = false;
  /// It may write to a table that no rollback restores.
  bool storesForGood = false;
  /// It may call `LAST_INSERT_ID()`, or `LASTVAL()`.
  bool recallsKey = false;
  bool recallsSequences = false;
  /// It writes to a table that has a trigger, or that the catalog lacks.
  bool mayRunTrigger = false;
};

/// What one user has seen of one server's objects, and when. That user's connections share it, and
/// do the asking. Safe from any thread.
class Catalog {
 public:
  struct Finding {
    /// Whatever is not known counts as able to do anything.
    HiddenEffects effects;
    /// To be answered before the statement runs.
    CatalogQuery needed;
    /// To be asked along with it.
    CatalogQuery due;
    /// It holds until then, unless `version` changes.
    TimePoint validUntil = kNever;
  };

  /// The one of that name. It lasts while a connection holds it.
  static std::shared_ptr<Catalog> shared(const std::string& name);

  /// For a statement that `mayWrite`, old knowledge does not do: its link may break before the
  /// answer comes. With `wantsListing`, the next `listing` includes the schemas that it reaches.
  Finding examine(const Mentions& statement, const std::string& database, bool mayWrite,
                  bool wantsListing, TimePoint now);
  /// The schemas to list ahead of a transaction in which nothing can be asked.
  Finding listing(const std::string& database, TimePoint now);

  /// Keeps other connections from asking the same for a while.
  void noteAsked(const CatalogQuery& query, TimePoint now);
  /// Without `found`, the server refused to answer.
  void learn(const CatalogQuery& query, const std::map<ObjectName, Definition>* found,
             TimePoint askedAt);
  /// Has everything asked again, as after DDL.
  void expire(TimePoint now);

  // Relaxed: these only say when to look again, which takes the lock.

  std::uint64_t version() const noexcept { return version_.load(std::memory_order_relaxed); }
  /// Counts the programs that were found changed. Any session may have run one unawares.
  std::uint64_t surprises() const noexcept { return surprises_.load(std::memory_order_relaxed); }
  bool hasNonTransactional() const noexcept {
    return hasNonTransactional_.load(std::memory_order_relaxed);
  }

 private:
  struct Age {
    TimePoint asked = TimePoint::min();
    /// When the question was sent whose answer is kept.
    TimePoint answered = TimePoint::min();
    Duration period{};

    bool known() const noexcept { return answered != TimePoint::min(); }
  };
  struct Entry {
    Age age;
    Definition definition;
  };
  struct Listing {
    Age age;
    bool wanted = false;
  };
  class Walk;

  /// The query of `finding` that should ask again, if any.
  CatalogQuery* renewal(const Age& age, bool strict, TimePoint now, Finding& finding) const;
  void store(Entry& entry, const Definition& definition, const Age& age);

  std::mutex mutex_;
  std::map<ObjectName, Entry> entries_;
  std::map<std::string, Listing> listings_;
  TimePoint expiredAt_ = TimePoint::min();
  std::atomic<std::uint64_t> version_{1};
  std::atomic<std::uint64_t> surprises_{0};
  std::atomic<bool> hasNonTransactional_{false};
};

}  // namespace hads::detail::mariadb
