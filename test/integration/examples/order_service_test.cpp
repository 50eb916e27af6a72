#include <doctest/doctest.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <sstream>

#include "integration/examples/doomed_primary.hpp"
#include "support/descriptor.hpp"
#include "support/paths.hpp"

namespace hads::test {
namespace {

/// One running order service, which reads its commands from a named pipe.
class OrderService {
 public:
  explicit OrderService(const std::string& url)
      : input_{openPipe(folder_.file("input"))},
        process_{{"sh", "-c", R"(exec "$0" "$1" <"$2")",
                  buildDir() + "/examples/order_service/order_service", url,
                  folder_.file("input")}} {}

  void send(const std::string& command) {
    const std::string line = command + "\n";
    REQUIRE(::write(input_.get(), line.data(), line.size()) == std::ssize(line));
    ++sent_;
  }

  /// Waits until every command has its answer, and gives those that were not given before.
  std::vector<std::string> answers() {
    const bool answered =
        eventually([this] { return std::ranges::count(process_.out(), '\n') == sent_; });
    REQUIRE_MESSAGE(answered, process_.err());
    std::istringstream unread{process_.out().substr(read_)};
    read_ += unread.view().size();
    std::vector<std::string> lines;
    for (std::string line; std::getline(unread, line);) lines.push_back(line);
    return lines;
  }

  std::string ask(const std::string& command) {
    send(command);
    return answers().back();
  }

  [[nodiscard]] bool comesToQuote(const std::string& sku, const std::string& price) {
    return eventually([&] { return ask("quote " + sku).starts_with(price + " "); });
  }

  void checkCleanExit() {
    input_ = {};
    CHECK(process_.wait() == 0);
    CHECK_MESSAGE(process_.err().find("billing failed") == std::string::npos, process_.err());
  }

 private:
  static Descriptor openPipe(const std::string& path) {
    REQUIRE(::mkfifo(path.c_str(), 0600) == 0);
    return {::open(path.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK), "open"};
  }

  TempDir folder_;
  Descriptor input_;
  Process process_;
  int sent_ = 0;
  std::size_t read_ = 0;
};

void importProducts(OrderService& service) {
  std::string products = "tea 4.50 drink,\"loose\"\nmug 10.10 kitchen\njam 3.00 food\n";
  for (int n = 0; n < 5000; ++n) products += "item" + std::to_string(n) + " 1.00 bulk\n";
  const TempDir folder;
  CHECK(service.ask("import " + folder.write("bad", products + "gift -1 free\n")) ==
        "error: line 5004 violates price_not_negative");
  CHECK(service.ask("import " + folder.write("good", products)) == "imported 5003");
}

void sendOrders(OrderService& service, const std::string& customer, int count) {
  for (int n = 0; n < count; ++n) service.send("order " + customer + " tea,tea,mug");
}

/// Waits for the answers to orders, and adds their ids.
void collectOrders(OrderService& service, Rows& ids) {
  for (const std::string& answer : service.answers()) {
    REQUIRE_MESSAGE(answer.ends_with(" tea,tea,mug 19.10 {}"), answer);
    ids.push_back({answer.substr(std::string_view{"order "}.size(), 36)});
  }
}

bool queueEmpties(const DatabaseServer& server) {
  return eventually([&] { return server.value("SELECT count(*) FROM billing_queue") == "0"; });
}

TEST_CASE("two order services lose nothing and repeat nothing in a failover") {
  DoomedPrimary cluster;
  OrderService east{cluster.url()};
  OrderService west{cluster.url()};
  CHECK(east.ask("quote tea") == "no such product");
  CHECK(west.ask("find ada {}") == "no such order");
  CHECK(cluster.primary->sql("SELECT version FROM migrations ORDER BY 1") ==
        Rows{{"1"}, {"2"}, {"3"}});

  importProducts(east);
  CHECK(west.ask("quote tea") == "4.50 drink,\"loose\"");
  CHECK(west.ask("order ada tea,nothing") == "no such product");
  CHECK(west.ask("order ada tea {").starts_with("error: "));

  CHECK(west.ask("quote jam") == "3.00 food");
  CHECK(east.ask("price jam 3.20") == "changed");
  CHECK(west.comesToQuote("jam", "3.20"));
  // A change that is not announced, like one whose notification is lost with the primary.
  CHECK(west.ask("quote item1") == "1.00 bulk");
  cluster.primary->sql(
      "SET session_replication_role = replica; UPDATE products SET price = 2 WHERE sku = 'item1'");
  CHECK(west.ask("quote item1") == "1.00 bulk");

  Rows placed;
  sendOrders(east, "ada", 20);
  sendOrders(west, "bob", 20);
  collectOrders(east, placed);
  collectOrders(west, placed);
  cluster.withholdCommitAnswers();
  sendOrders(east, "ada", 80);
  sendOrders(west, "bob", 80);
  const DatabaseServer& survivor = *cluster.replica;
  // An order is stored, and its service cannot know that.
  REQUIRE(
      eventually([&] { return std::stoi(survivor.value("SELECT count(*) FROM orders")) > 40; }));
  cluster.failOver();
  collectOrders(east, placed);
  collectOrders(west, placed);

  std::ranges::sort(placed);
  CHECK(placed.size() == 200);
  CHECK(survivor.sql("SELECT id FROM orders ORDER BY id") == placed);
  CHECK(queueEmpties(survivor));
  CHECK(survivor.sql("SELECT customer, owed FROM accounts ORDER BY customer") ==
        Rows{{"ada", "1910.00"}, {"bob", "1910.00"}});
  CHECK(cluster.commitWasConfirmed());

  CHECK(west.comesToQuote("item1", "2.00"));
  CHECK(west.ask("quote jam") == "3.20 food");
  CHECK(east.ask("price jam 3.40") == "changed");
  CHECK(west.comesToQuote("jam", "3.40"));

  const std::string gift = west.ask(R"(order eve jam {"gift": true, "note": "it's $1?"})");
  CHECK(gift.ends_with(R"( eve jam 3.40 {"gift":true,"note":"it's $1?"})"));
  CHECK(west.ask(R"(find eve {"gift": true})") == gift);
  CHECK(west.ask(R"(find ada {"gift": true})") == "no such order");
  east.checkCleanExit();
  west.checkCleanExit();
}

}  // namespace
}  // namespace hads::test
