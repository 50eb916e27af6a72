#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "hads/options.hpp"

namespace hads::bench {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Measures once and gives its figure.
using Round = std::function<double()>;

/// Runs the contenders in turn, `rounds` times after one round to warm up, so that a change in the
/// machine's speed touches all alike. Gives the median of each.
std::vector<double> interleave(int rounds, const std::vector<Round>& contenders);

/// The value that `share` of them do not exceed.
double percentile(std::vector<double> values, double share);
double median(std::vector<double> values);
double nanoseconds(Duration duration);

/// Whether `timeOnce` and `cycles` count their threads' processor time in place of wall time.
bool countsProcessorTime();
/// What all threads of this process have used, in nanoseconds.
double processTime();
/// A number from /proc/self/status, such as "Threads" or "VmRSS". Sizes there are in KiB.
double processStatus(const std::string& field);

/// The most resident memory that this process held during `work`, in bytes.
double peakDuring(const std::function<void()>& work);

/// The nanoseconds that `work` takes.
double timeOnce(const std::function<void()>& work);
/// Calls `batch` over and over on each thread. Gives the nanoseconds per call, over all threads.
double timeBatches(int threads, Duration length, const std::function<void()>& batch);

/// A round that gives the nanoseconds per `cycle`, which is inlined into its loop.
template <int Batch = 256, class Cycle>
Round cycles(int threads, Duration length, Cycle cycle) {
  return [=] {
    const auto batch = [&cycle] {
      for (int i = 0; i < Batch; ++i) cycle();
    };
    return timeBatches(threads, length, batch) / Batch;
  };
}

/// Throws unless it holds: a benchmark whose work went wrong has no figure.
void require(bool holds, const char* what);

}  // namespace hads::bench
