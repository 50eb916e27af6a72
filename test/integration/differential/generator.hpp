#pragma once

#include <cstddef>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "hads/value.hpp"

namespace hads::test {

enum class Family { sqlite, postgres, mysql };

/// A value for one placeholder, and the same value as an SQL literal.
struct Argument {
  std::string literal;
  /// Unless it is text, which a `Value` does not own.
  Value plain{};
  bool isText = false;
  std::string text{};
};
using Arguments = std::vector<Argument>;

/// The result refers to `arguments`.
std::vector<Value> valuesOf(const Arguments& arguments);

struct GeneratedSql {
  std::string text;
  /// For each placeholder, the letter of the kind of value that it takes.
  std::string kinds;

  /// The text with literals in place of its placeholders.
  std::string with(const Arguments& arguments) const;
};

/// Makes random statements over the tables of a `Subject`, and random arguments for them. One seed
/// gives the same ones with every standard library.
class Generator {
 public:
  Generator(Family family, unsigned seed) : family_{family}, random_{seed} {}

  /// A SELECT whose rows are in a fixed order.
  GeneratedSql query();
  /// An INSERT, UPDATE or DELETE on the table `pet`.
  GeneratedSql write();
  /// A statement that changes the session, most often in a way that queries can show.
  std::string sessionChange();
  Arguments argumentsFor(const GeneratedSql& sql);

 private:
  GeneratedSql generate(char symbol);
  void expand(char symbol, int depth, GeneratedSql& sql);
  Argument argument(char kind);
  std::size_t below(std::size_t limit) { return random_() % limit; }
  template <class List>
  auto oneOf(const List& list) {
    return list[below(list.size())];
  }

  Family family_;
  std::mt19937 random_;
  int nextKey_ = 100;
};

}  // namespace hads::test
