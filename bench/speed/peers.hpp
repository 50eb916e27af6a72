#pragma once

#include <string>
#include <vector>

#include "common/java_program.hpp"
#include "common/measure.hpp"

// The other pools, with idle connections to an SQLite file.

namespace hads::bench {

/// How long the borrowers of a crowded pool waited, in nanoseconds.
struct Waits {
  double median = 0;
  double rare = 0;  ///< The 99.9th percentile.
  double longest = 0;
  double timeouts = 0;
};

/// HikariPeer.java in a JVM of its own, which works only while a call here waits for it.
class Hikari {
 public:
  Hikari(const std::string& file, int poolSize);

  /// As `cycles`.
  double borrowAndReturn(int threads, Duration length);
  /// Each thread borrows, holds the connection for a millisecond and returns it, over and over.
  Waits crowd(int threads, Duration length);

 private:
  std::vector<double> ask(const std::string& work, int threads, Duration length);

  JavaProgram java_;
};

/// The bare `lease` and `give_back` of a pool of 8. They never look at a session, so none is
/// opened.
Round sociRound(int threads, Duration length);
/// A `SessionPool` throws rather than waits, so it gets a session for each thread.
Round pocoRound(const std::string& file, int threads, Duration length);

}  // namespace hads::bench
