#pragma once

#include "calls/call.hpp"
#include "calls/late.hpp"

namespace hads::detail {

/// One run of a call's work, on one connection. It lives on the stack of the thread that runs it.
class Attempt : public CallScope, private ServerCheck {
 public:
  Attempt(Call& owner, Connection& lent, Pool& pool);
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt() override;

  /// Before it throws, it fills in what it knows of the failure.
  void run(event::Failed& failure);

  Session& session() { return ConnectionAccess::sessionOf(connection); }

  Call& call;
  Connection& connection;
  /// The connection's pool, which lives while that is lent.
  Pool* lender;

 protected:
  /// That of a borrow makes the connection ready.
  virtual void runWork();
  /// Adds to what is known of a failure, while the connection is still lent.
  virtual void explain(event::Failed& failure);

  /// Makes sure that the server has the call's writes: at once, or along with the first statement.
  void checkWrites(bool mayWait);

  /// Gives the session the call's settings, or takes them away for hads's own statements.
  void useSettings(bool on = true);
  /// Fills in whether the node is silent, and whether another could serve.
  void noteSilence(LateWait& wait, const Node& node, TimePoint now) const;
  Advice advise(TimePoint now) noexcept override;

  /// Whether the link broke while the work was using it, and not before.
  bool workBrokeLink() const noexcept { return progress.linkBroke && !linkWasDead_; }

 private:
  bool mayRisk(StatementKey statement) override;
  void judge(std::optional<ServerStatus> answer, Link& link) override;

  std::optional<FreshnessCheck> check_;
  bool linkWasDead_ = false;
  bool behind_ = false;
  /// If its time runs out now, the cause is still that nodes were behind.
  bool asksAgain_ = false;
};

// Each is `Attempt::run` for its kind of call, in a file of its own.
void attemptRead(Call& call, Connection& connection, Pool& lender, event::Failed& failure);
void attemptWrite(Call& call, Connection& connection, Pool& lender, event::Failed& failure);

}  // namespace hads::detail
