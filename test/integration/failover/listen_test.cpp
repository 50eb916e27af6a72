#include <doctest/doctest.h>

#include <future>
#include <stdexcept>

#include "integration/failover/pair.hpp"
#include "support/postgres_server.hpp"

namespace hads::test {
namespace {

using namespace std::chrono_literals;
using Payloads = std::vector<std::string>;

/// What a callback was given. A gap reads as "(gap)".
class Inbox {
 public:
  NotificationCallback callback() {
    return [this](const Notification& notification) {
      const std::lock_guard lock{mutex_};
      payloads_.push_back(notification.gap ? "(gap)" : notification.payload);
      channel_ = notification.channel;
    };
  }

  /// All that has come since the last call, once that is `count` or more.
  Payloads take(std::size_t count) {
    std::ignore = eventually([&] {
      const std::lock_guard lock{mutex_};
      return payloads_.size() >= count;
    });
    const std::lock_guard lock{mutex_};
    return std::exchange(payloads_, {});
  }

  std::string channel() {
    const std::lock_guard lock{mutex_};
    return channel_;
  }

 private:
  std::mutex mutex_;
  Payloads payloads_;
  std::string channel_;
};

void sendNotification(HighAvailableDataSource& db, const std::string& payload,
                      const std::string& channel = "news", std::string_view target = {}) {
  db.write([&](Connection& c) { c.query("SELECT pg_notify(?, ?)", channel, payload); },
           {.target = target});
}

Config listeningConfig() { return Pair::shared(ServerKind::postgres).config(); }

TEST_CASE("listen gives one channel's notifications in order, whatever its name") {
  for (const ServerKind kind : postgresKinds()) {
    CAPTURE(kindName(kind));
    HighAvailableDataSource db{Pair::shared(kind).config()};
    const std::string channel = "Né\"; LISTEN news; --";
    Inbox inbox;
    Subscription subscription = db.listen(channel, inbox.callback());
    CHECK(subscription.listening());
    sendNotification(db, "for others");
    const Payloads sent{"", "it's\n\\", std::string(7999, 'p')};
    for (const std::string& payload : sent) sendNotification(db, payload, channel);
    CHECK(inbox.take(3) == sent);
    CHECK(inbox.channel() == channel);

    subscription.close();
    CHECK_FALSE(subscription.listening());
    CHECK(eventually([&] {
      return Pair::shared(kind).a->value(
                 "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'LISTEN%'") == "0";
    }));
  }
}

TEST_CASE("listen refuses what can never work") {
  const auto ignore = [](const Notification&) {};
  HighAvailableDataSource db{listeningConfig()};
  for (const std::string& name : {std::string{}, std::string(64, 'n'), std::string{"a\0b", 3}}) {
    CHECK_THROWS_AS(std::ignore = db.listen(name, ignore), UsageError);
  }
  CHECK_THROWS_AS(std::ignore = db.listen("news", nullptr), UsageError);
  CHECK_THROWS_AS(std::ignore = db.listen("news", ignore, {.target = "nobody"}), UsageError);
  const WriteToken token;
  CHECK_THROWS_AS(std::ignore = db.listen("news", ignore, {.after = &token}), UsageError);
  db.close();
  CHECK_THROWS_AS(std::ignore = db.listen("news", ignore), Unavailable);

  const TempDir folder;
  for (const NodeConfig& node :
       {nodeAt("a", *Pair::shared(ServerKind::mariadb).a),
        NodeConfig{.name = "a", .url = "sqlite:" + folder.file("a.db") + "?mode=rwc"}}) {
    HighAvailableDataSource other{patientConfigOf({node})};
    CHECK(contains(messageOf<UsageError>([&] { std::ignore = other.listen("news", ignore); }),
                   "needs PostgreSQL"));
  }

  const PgBouncer bouncer{*Pair::shared(ServerKind::postgres).a};
  Config bySetting = patientConfigOf({nodeAt("a", bouncer.url())});
  bySetting.pool.statementCacheSize = 0;
  const Config byUrl = patientConfigOf({nodeAt("a", bouncer.url() + "?prepareThreshold=0")});
  for (const Config& config : {bySetting, byUrl}) {
    HighAvailableDataSource pooled{config};
    CHECK(contains(messageOf<UsageError>([&] { std::ignore = pooled.listen("news", ignore); }),
                   "pooler"));
  }
}

TEST_CASE("listen goes to the cluster that its target names") {
  Config config = listeningConfig();
  config.nodes.push_back(nodeAt("u", sharedServer(ServerKind::postgres)));
  for (NodeConfig& node : config.nodes) node.cluster = node.name == "u" ? "users" : "orders";
  HighAvailableDataSource db{config};
  Inbox inbox;
  CHECK_THROWS_AS(std::ignore = db.listen("news", inbox.callback()), UsageError);
  const Subscription subscription = db.listen("news", inbox.callback(), {.target = "users"});
  sendNotification(db, "an order", "news", "orders");
  sendNotification(db, "a user", "news", "users");
  CHECK(inbox.take(1) == Payloads{"a user"});
}

TEST_CASE("listen reports one gap for a late start, a cut link and a silent link") {
  const DatabaseServer& server = *Pair::shared(ServerKind::postgres).a;
  Relay relay{server.port()};
  Config config = patientConfigOf({nodeAt("a", server, relay)});
  config.pool.validationTimeout = 1s;
  relay.refuse();
  HighAvailableDataSource db{config};
  Inbox inbox;
  const std::stop_source stop;
  stop.request_stop();
  CHECK_THROWS_AS(std::ignore = db.listen("news", inbox.callback(), {.stop = stop.get_token()}),
                  Cancelled);
  const Subscription subscription = db.listen("news", inbox.callback(), {.timeout = 50ms});
  CHECK_FALSE(subscription.listening());
  const auto checkRecovery = [&] {
    CHECK(inbox.take(1) == Payloads{"(gap)"});
    CHECK(subscription.listening());
    server.sql("NOTIFY news, 'back'");
    CHECK(inbox.take(1) == Payloads{"back"});
  };
  relay.resume();
  checkRecovery();
  relay.cutAll();
  checkRecovery();
  CHECK(raised(db, EventKind::connectionDropped, "not listening to 'news'"));
  relay.inflictOnExisting(Relay::Fault::discard);
  checkRecovery();
}

TEST_CASE("listen follows the primary when the old one crashes, freezes or runs on") {
  for (const std::string fate : {"crashes", "freezes", "runs on"}) {
    CAPTURE(fate);
    const Pair pair{ServerKind::postgres};
    Config config = configOf({nodeAt("a", *pair.a), nodeAt("b", *pair.b)});
    config.pool.validationTimeout = 1h;
    config.health.probeInterval = 100ms;
    HighAvailableDataSource db{config};
    Inbox inbox;
    const Subscription subscription = db.listen("news", inbox.callback());
    if (fate == "crashes") pair.a->crash();
    if (fate == "freezes") pair.a->freeze();
    pair.b->promote();
    CHECK(inbox.take(1) == Payloads{"(gap)"});
    pair.b->sql("NOTIFY news, 'moved'");
    CHECK(inbox.take(1) == Payloads{"moved"});
  }
}

TEST_CASE("a callback of listen that throws becomes an event, and is called again") {
  HighAvailableDataSource db{listeningConfig()};
  Inbox inbox;
  const Subscription subscription = db.listen("news", [&](const Notification& notification) {
    inbox.callback()(notification);
    throw std::runtime_error{"no room"};
  });
  sendNotification(db, "one");
  sendNotification(db, "two");
  CHECK(inbox.take(2) == Payloads{"one", "two"});
  CHECK(raised(db, EventKind::internalError, "no room"));
}

TEST_CASE("a callback of listen may drop its subscription and its data source, in either order") {
  for (const bool sourceFirst : {false, true}) {
    CAPTURE(sourceFirst);
    auto db = std::make_unique<HighAvailableDataSource>(listeningConfig());
    std::optional<Subscription> subscription;
    std::promise<void> assigned;
    auto calls = std::make_shared<int>(0);
    const std::weak_ptr<int> callbackLives = calls;
    std::atomic<int> counted{0};
    subscription = db->listen("news", [&, calls = std::move(calls)](const Notification&) {
      assigned.get_future().wait();
      if (sourceFirst) db.reset();
      subscription.reset();
      db.reset();
      counted = ++*calls;
    });
    assigned.set_value();
    Pair::shared(ServerKind::postgres).a->sql("NOTIFY news, 'one'; NOTIFY news, 'two'");
    REQUIRE(eventually([&] { return callbackLives.expired() && counted > 0; }));
    CHECK(counted == 1);
  }
}

TEST_CASE("closing waits for a callback of listen, and a subscription may outlive its source") {
  auto db = std::make_unique<HighAvailableDataSource>(listeningConfig());
  std::atomic<bool> entered{false};
  std::atomic<bool> left{false};
  Subscription slow;
  std::promise<void> assigned;
  slow = db->listen("news", [&](const Notification&) {
    assigned.get_future().wait();
    entered = true;
    left = eventually([&] { return !slow.listening(); });
  });
  assigned.set_value();
  const Subscription outliving = db->listen("other", [](const Notification&) {});
  sendNotification(*db, "one");
  REQUIRE(eventually([&] { return entered.load(); }));
  slow.close();
  CHECK(left);
  db.reset();
  CHECK_FALSE(outliving.listening());
}

}  // namespace
}  // namespace hads::test
