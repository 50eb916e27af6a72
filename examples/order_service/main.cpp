// An order service on PostgreSQL, configured by one URL that lists the primary and its replicas.
// Run several at once, and kill the primary: with a synchronous replica to promote, no order is
// lost, placed twice or charged twice.
//
//     schema.hpp   migrations under an advisory lock
//     catalog.hpp  a bulk import, and a cache that notifications keep fresh
//     orders.hpp   uuid keys, jsonb, arrays, money and row-level security
//     billing.hpp  a SKIP LOCKED queue
//
//     scripts/build && meson configure build -Dexamples=enabled
//     ninja -C build examples/order_service/order_service
//     build/examples/order_service/order_service postgresql://app@db1.example,db2.example/shop
//
// It answers each line of its standard input with one line:
//
//     import FILE                     adds products, from lines such as `tea 4.50 drink,organic`
//     price tea 4.80                  changes a price
//     quote tea                       shows a product
//     order ada tea,mug {"gift":true} places an order
//     find ada {"gift":true}          shows her newest order with those details

#include <boost/uuid/uuid_io.hpp>
#include <fstream>
#include <hads/hads.hpp>
#include <iostream>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#include "billing.hpp"
#include "catalog.hpp"
#include "orders.hpp"
#include "schema.hpp"

namespace {

std::string nextWord(std::istream& line) {
  std::string word;
  if (!(line >> word)) throw std::invalid_argument{"a word is missing"};
  return word;
}

std::vector<std::string> nextList(std::istream& line) {
  std::istringstream list{nextWord(line)};
  std::vector<std::string> items;
  for (std::string item; std::getline(list, item, ',');) items.push_back(item);
  return items;
}

nlohmann::json restOf(std::istream& line) {
  return (line >> std::ws).eof() ? nlohmann::json::object() : nlohmann::json::parse(line);
}

std::string joined(const std::vector<std::string>& items) {
  std::string text;
  for (const std::string& item : items) text += (text.empty() ? "" : ",") + item;
  return text;
}

std::string describe(const shop::Order& order) {
  return "order " + to_string(order.id) + " " + order.customer + " " + joined(order.skus) + " " +
         order.total.text() + " " + order.details.dump();
}

std::string importFile(shop::Catalog& catalog, const std::string& path) {
  std::ifstream file{path};
  if (!file) throw std::invalid_argument{"cannot read " + path};
  std::vector<shop::Product> products;
  for (std::string text; std::getline(file, text);) {
    std::istringstream line{text};
    products.push_back({nextWord(line), hads::Decimal{nextWord(line)}, nextList(line)});
  }
  try {
    return "imported " + std::to_string(catalog.add(products));
  } catch (const hads::SqlError& error) {
    const auto row = error.details().row;
    if (!row || error.constraint().empty()) throw;
    return "error: line " + std::to_string(*row + 1) + " violates " + error.constraint();
  }
}

std::string answer(std::istream& line, shop::Catalog& catalog, shop::Orders& orders) {
  const std::string command = nextWord(line);
  if (command == "import") return importFile(catalog, nextWord(line));
  if (command == "price") {
    const std::string sku = nextWord(line);
    return catalog.setPrice(sku, hads::Decimal{nextWord(line)}) ? "changed" : "no such product";
  }
  if (command == "quote") {
    const auto product = catalog.find(nextWord(line));
    return product ? product->price.text() + " " + joined(product->tags) : "no such product";
  }
  if (command == "order") {
    const auto order = orders.place({nextWord(line), nextList(line), restOf(line)});
    return order ? describe(*order) : "no such product";
  }
  if (command == "find") {
    const std::string customer = nextWord(line);
    const auto order = orders.newestWith(customer, restOf(line));
    return order ? describe(*order) : "no such order";
  }
  throw std::invalid_argument{"the commands are import, price, quote, order and find"};
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 2) {
    std::cerr << "usage: order_service URL\n";
    return 2;
  }
  hads::Config config = hads::Config::fromUrl(argv[1]);
  config.commitTable = "hads_commits";  // a write whose COMMIT is lost still runs exactly once
  hads::HighAvailableDataSource db{config};

  shop::migrate(db);
  shop::Catalog catalog{db};
  shop::Orders orders{db};
  const shop::Billing billing{db};

  for (std::string text; std::getline(std::cin, text);) {
    std::istringstream line{text};
    try {
      std::cout << answer(line, catalog, orders) << '\n' << std::flush;
    } catch (const std::exception& error) {
      const std::string message = error.what();
      std::cout << "error: " << message.substr(0, message.find('\n')) << '\n' << std::flush;
    }
  }
} catch (const std::exception& error) {
  std::cerr << "order_service: " << error.what() << '\n';
  return 1;
}
