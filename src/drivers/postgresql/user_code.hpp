#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "drivers/postgresql/wire.hpp"

namespace hads::detail::pg {

/// Knows which statements can run the application's own code on the server: a function that the
/// text names, or one behind a view, a policy, a trigger, a default or a constraint. Such code can
/// change the session without a word from the server. So a statement counts as running it until
/// the catalog has shown that none of the names in its text leads to any.
class UserCode {
 public:
  struct Verdict {
    bool mayRun = true;
    /// The catalog's answer to some question, or to the quick one, may yet clear it.
    bool isOpen = false;
    bool needsOnlyQuickAnswer = false;
    /// It calls `currval` or `lastval`, which tell of the session's earlier statements.
    bool readsSequenceState = false;
    /// It has a word without which only user code draws from a sequence, such as INSERT.
    bool mayDraw = false;
  };

  /// By the last answer. Names that are new are kept for the next `question`.
  Verdict judge(std::string_view sql, bool writes, bool backslashEscapes);

  /// There are two questions. The quick one settles the names of nothing, and plain tables that are
  /// read. The deep one settles all, but takes 3 ms, and 20 ms in a new session.
  bool wantsQuickAnswer() const noexcept { return wantsQuick_; }
  bool wantsDeepAnswer() const noexcept { return wantsDeep_; }
  /// Whether only the deep question can confirm all that is known.
  bool knowsDeeply() const noexcept { return knowsDeeply_; }
  /// Whether a sequence has a CACHE, whose values are lost when a session forgets its sequences.
  bool cachesSequences() const noexcept { return cachesSequences_; }

  /// The commands that ask about the names that are open, or about all. They belong at the end of a
  /// transaction, whose settings they may change. The last one gives the answer.
  std::vector<std::string> question(bool deep, bool aboutAll);
  /// True if a name that led to no user code now does.
  bool learn(const PGresult* answer);
  void forget() noexcept;

 private:
  enum class Answer : std::uint8_t { notAsked, needsDeep, safe, runs };
  struct Name {
    Answer onRead = Answer::notAsked;
    Answer onWrite = Answer::notAsked;
  };
  struct Statement {
    std::vector<const Name*> names{};
    /// Its text alone forbids trusting it.
    bool opaque = false;
    /// Holds for the answer with the number `judgedBy`.
    Verdict verdict{};
    std::uint64_t judgedBy = 0;
  };
  struct TextHash {
    using is_transparent = void;  // NOLINT(readability-identifier-naming): the library's name.
    std::size_t operator()(std::string_view text) const noexcept {
      return std::hash<std::string_view>{}(text);
    }
  };

  Statement read(std::string_view sql, bool backslashEscapes);
  Verdict judge(Statement& statement, bool writes) noexcept;

  /// The empty name stands for the operators and casts, which every statement may use.
  std::map<std::string, Name, std::less<>> names_;
  std::unordered_map<std::string, Statement, TextHash, std::equal_to<>> statements_;
  /// The names of the last question, in its order.
  std::vector<Name*> asked_;
  std::uint64_t answers_ = 1;
  bool askedDeeply_ = false;
  bool wantsQuick_ = false;
  bool wantsDeep_ = false;
  bool knowsDeeply_ = false;
  bool cachesSequences_ = false;
};

}  // namespace hads::detail::pg
