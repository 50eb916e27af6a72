#pragma once

#include <memory>
#include <optional>
#include <string>

#include "calls/token_check.hpp"
#include "cluster/marks.hpp"

namespace hads::detail {

class CallContext;

/// The writes that a call must see. It never changes.
struct Needs {
  Demand demand{};
  Positions tokens{};

  bool areMetBy(const Session& session) const noexcept {
    return tokens.empty() && session.meets(demand);
  }
};

enum class Proof {
  fresh,
  lacksToken,
  behind,
  /// The servers report no positions.
  impossible,
};

/// Finds out whether the server of a lent connection has the writes that calls need. One answer
/// serves all the calls that had begun when this was made. For one thread.
class FreshnessCheck {
 public:
  /// It waits for nothing after `limit`. The calls have been queueing from `since` on.
  FreshnessCheck(CallContext& context, const Pool& lender, Link& link, TimePoint since,
                 TimePoint limit);

  /// Whether the server is known to have them. No I/O.
  bool knows(const Needs& needs);
  /// After `knows`: whether one question will probably show that it has them.
  bool expects(const Needs& needs);
  /// Takes the answer to a question that went with a statement. Nothing more can be asked for that.
  Proof judge(const Needs& needs, ServerStatus answer);
  /// Asks, and waits briefly for a replica that is about to have them. Throws `WriteLost`.
  Proof prove(const Needs& needs);

  /// The server's last known position.
  std::string position() const;

 private:
  bool knowsTokens(const Positions& tokens) const;
  bool hasTokens(const Positions& tokens);
  const ServerStatus& ask();
  void learn(ServerStatus answer, TimePoint askedAt);
  Proof awaitWrites(const Demand& demand);
  /// Warns if so.
  bool isUnprovable(const Marks::Shortfall& gap);
  bool isHopeless(const Marks::Shortfall& gap) const;
  bool shouldCatchUp(const Marks::Shortfall& gap) const;
  bool awaitCut();
  /// Polls while other reads wait for it, or waits for one that does. True if that took a pause.
  bool keepAsking(const Demand& demand, Marks::Shortfall gap);
  TimePoint endOfPatience(const Marks::Shortfall& gap) const noexcept;

  CallContext& context_;
  const Pool& lender_;
  Link& link_;
  const std::shared_ptr<Node> node_;
  /// Null once the node has left its data source.
  const std::shared_ptr<Marks> marks_;
  const TimePoint started_ = Clock::now();
  const TimePoint giveUpAt_;
  /// How old a write may be for the replica to be waited for.
  const Duration patience_;
  mutable std::optional<TokenFacts> facts_;
  std::optional<ServerStatus> answer_;
  /// Set once the primary has been asked.
  std::optional<bool> hasCut_;
  bool caughtUp_ = false;
};

}  // namespace hads::detail
