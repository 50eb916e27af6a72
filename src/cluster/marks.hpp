#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <source_location>
#include <string>
#include <vector>

#include "cluster/read_index.hpp"
#include "hads/driver.hpp"
#include "platform/waiting.hpp"
#include "session/server_progress.hpp"
#include "session/traffic_observer.hpp"

namespace hads::detail {

Ticket newTicket() noexcept;

/// What the clusters of one data source share about the freshness of reads. Safe from any thread.
struct Freshness {
  /// For a read that begins now.
  Demand demand(std::optional<Consistency> asked = {}) const noexcept {
    const Consistency level = asked.value_or(consistency);
    if (level == Consistency::ownWrites) [[likely]]
      return {lastWrite};
    return level == Consistency::latest ? Demand{newTicket(), true} : Demand{};
  }

  std::atomic<Consistency> consistency{Consistency::ownWrites};
  std::atomic<Ticket> lastWrite{0};
  std::atomic<std::uint64_t> lostWrites{0};
};

/// The writes that a data source has made on one cluster, and which servers have them.
///
/// Each write leaves a *mark*: a ticket, and the log position of its commit. A server has the
/// writes up to a ticket once it has reached every mark until then. Marks are kept apart, because
/// not every database orders its positions. A *cut* is the primary's position at some ticket. It
/// serves `Consistency::latest`, and stands in for marks that have no position or are forgotten.
///
/// Safe from any thread. A driver compares positions under no lock.
class Marks : public std::enable_shared_from_this<Marks> {
 public:
  /// What the topology knows of the cluster.
  struct Circumstances {
    /// As in `Term`.
    std::uint64_t term = 0;
    /// There is one primary at a time, and what it lacks when it takes over is lost.
    bool losesWrites = false;
    bool hasCopies = false;
    /// Why the primary reports no position. Empty if it does.
    std::string whyNoPosition{};
  };

  /// An answer of a server, on a connection that was open from `connectedAt` on.
  struct Evidence {
    const ServerStatus& server;
    const Driver& driver;
    TimePoint askedAt{};
    TimePoint connectedAt{};
    bool isCopy = false;
  };

  /// Why a server is not known to meet a demand.
  struct Shortfall {
    /// When the oldest position that it may lack became known. `kNever` if there is none yet.
    TimePoint since = kNever;
    /// When it was last asked, and when the newest write was made.
    TimePoint askedAt = TimePoint::min();
    TimePoint newestWrite = TimePoint::min();
    /// No answer can show that it has them before the primary has given a cut.
    bool needsCut = false;
    bool unprovable = false;
    /// The oldest that it may lack, if any are known.
    std::shared_ptr<const std::vector<std::string>> positions{};
  };

  Marks(std::shared_ptr<Runtime> runtime, std::shared_ptr<Freshness> freshness);

  ReadIndex& readIndex() noexcept { return readIndex_; }
  void setCircumstances(Circumstances circumstances);
  std::uint64_t term() const;

  /// `asynchronous`: the commit is known to have waited for no replica.
  void add(const CommitReport& commit, bool onPrimary, bool asynchronous);
  /// The primaries of that term gave `positions` after `ticket` was drawn.
  void addCut(Ticket ticket, std::uint64_t term, std::vector<std::string> positions);

  /// Sets `known` for a connection to that server, if something is known of the server's run.
  void attach(std::shared_ptr<ServerProgress>& known, const DriverConnection& connection,
              TimePoint connectedAt);
  /// `known` belongs to the connection that gave the evidence, and is set if it is null.
  void learn(std::shared_ptr<ServerProgress>& known, const Evidence& evidence);
  /// Goes over its last answer again, as after a cut.
  void review(ServerProgress& server, const Driver& driver);
  std::shared_ptr<const ServerProgress::Place> placeOf(const ServerProgress& server) const;
  /// Nothing if the server, which may be null, meets the demand.
  std::optional<Shortfall> shortfall(ServerProgress* server, const Demand& demand);

  /// True if the caller is to ask the server, and must then call `endAsking`. Otherwise another
  /// read was asking, and this has waited for its answer or for `until`.
  bool startAsking(ServerProgress& server, TimePoint until);
  void endAsking(ServerProgress& server) noexcept;

  /// After each probe of any node: learns from it, and forgets the marks that nobody needs.
  void probed(const Evidence& evidence);
  /// After each probe of that term's primary: reports the writes that it has lost.
  void judgeWrites(const Evidence& primary, const std::string& name, std::uint64_t term);
  /// Once: says that reads go to the primary for want of positions.
  void warnOfNoPosition(const std::string& node, const std::string& whyOfNode);

 private:
  using Positions = std::shared_ptr<const std::vector<std::string>>;
  struct Mark {
    Ticket ticket = 0;
    /// Null until they are known. A server must reach all of them.
    Positions positions{};
    TimePoint at{};
    /// Zero if it was not made on the term's primary.
    std::uint64_t term = 0;
    /// Nothing unless the application has been told that the write succeeded.
    std::optional<std::source_location> acknowledged{};
    /// When `positions` became known.
    TimePoint placedAt{};
    /// A replica may have confirmed the write, and yet lack what followed it up to `positions`. So
    /// only the lack of a position that was known by this time proves its loss.
    TimePoint sentAt = kNever;
  };

  static bool reaches(const Driver& driver, const std::string& position, const Positions& wanted);
  /// Under the lock: the first that has a higher ticket.
  static std::deque<Mark>::iterator firstAfter(std::deque<Mark>& marks, Ticket ticket);
  void advance(ServerProgress& server, const std::string& position, const Driver& driver);
  void forgetFirst();
  /// The lines of the acknowledged writes that it lacks. Empty unless one of them is surely lost.
  static std::vector<std::source_location> lostAmong(const std::vector<Mark>& marks,
                                                     const Evidence& primary);

  const std::shared_ptr<Runtime> runtime_;
  const std::shared_ptr<Freshness> freshness_;
  const std::uint64_t id_;
  ReadIndex readIndex_;

  mutable std::mutex mutex_;
  Condition answered_;
  Circumstances circumstances_;
  /// Both by ticket.
  std::deque<Mark> marks_;
  std::deque<Mark> cuts_;
  Ticket lastMark_ = 0;
  /// Only a cut can show that a server has the writes up to this one.
  Ticket forgotten_ = 0;
  /// The primary has been found to have the writes up to this one, in the present term.
  Ticket judged_ = 0;
  /// By identity.
  std::map<std::string, std::shared_ptr<ServerProgress>> servers_;
  TimePoint tidiedAt_{};
  bool warned_ = false;
};

}  // namespace hads::detail
