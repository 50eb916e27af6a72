#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "hads/driver_features.hpp"
#include "platform/waiting.hpp"
#include "routing/router.hpp"

namespace hads::detail {

/// Keeps one connection listening to a channel on whichever node is the primary. It runs on one
/// thread, which it blocks.
class ChannelFollower final : private Wakeable {
 public:
  /// Hears what happens, on the follower's thread.
  class Observer {
   public:
    virtual void listeningBegan() = 0;
    virtual void listeningEnded() = 0;
    virtual void notified(const Notification& notification) = 0;
    /// The target or its database cannot serve. True if a caller has been told.
    virtual bool refused(const std::exception_ptr& error) = 0;

   protected:
    ~Observer() = default;
  };

  /// Throws `UsageError` for a name that no channel can have.
  ChannelFollower(std::shared_ptr<const Router> router, std::shared_ptr<Runtime> runtime,
                  std::string channel, std::string target);

  /// Returns once `stop` fires or the data source has closed.
  void run(Observer& observer, const std::stop_token& stop);

 private:
  class ExchangeWaiter;
  class IdleWaiter;

  void wake() noexcept override;
  /// Waits for a wake-up, for `until`, or for input on `socket` unless that is -1.
  void sleep(int socket, TimePoint until) const noexcept;

  /// Null while there is none.
  std::shared_ptr<Node> findPrimary(const Snapshot& snapshot) const;
  bool shouldLeave(const Node& node, TimePoint connectedAt) const noexcept;
  std::unique_ptr<DriverConnection> connect(Node& node, TimePoint connectedAt,
                                            const std::stop_token& stop) const;
  /// For a connection through a pooler. Throws `UsageError` unless it would hear notifications.
  void requireHearing(Node& node, Notifying& listener, TimePoint connectedAt,
                      const std::stop_token& stop) const;
  void listenOn(Node& node, Observer& observer, const std::stop_token& stop);
  void deliver(DriverConnection& link, Node& node, TimePoint connectedAt, Observer& observer,
               const std::stop_token& stop);
  /// Call it from a handler.
  void reportFailure(const Node* node, Observer& observer);

  const std::shared_ptr<const Router> router_;
  const std::shared_ptr<Runtime> runtime_;
  const std::string channel_;
  const std::string target_;
  const Signal wakeUps_;
  bool listening_ = false;
  /// A failure to listen has been reported, and those that follow it are not.
  bool reported_ = false;
};

}  // namespace hads::detail
