#include "common/measure.hpp"

#include <malloc.h>
#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <ctime>
#include <latch>
#include <stdexcept>
#include <string>
#include <thread>

#include "support/temp_dir.hpp"

namespace hads::bench {
namespace {

double readClock(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

}  // namespace

std::vector<double> interleave(int rounds, const std::vector<Round>& contenders) {
  for (const Round& contender : contenders) contender();
  std::vector<std::vector<double>> figures(contenders.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t turn = 0; turn < contenders.size(); ++turn) {
      const std::size_t next = (static_cast<std::size_t>(round) + turn) % contenders.size();
      figures[next].push_back(contenders[next]());
    }
  }
  std::vector<double> medians(figures.size());
  std::ranges::transform(figures, medians.begin(), median);
  return medians;
}

double percentile(std::vector<double> values, double share) {
  std::ranges::sort(values);
  const auto place = static_cast<std::size_t>(share * static_cast<double>(values.size()));
  return values.at(std::min(place, values.size() - 1));
}

double median(std::vector<double> values) { return percentile(std::move(values), 0.5); }

double nanoseconds(Duration duration) { return static_cast<double>(duration.count()); }

bool countsProcessorTime() { return secure_getenv("HADS_BENCH_CPU_TIME") != nullptr; }

double processTime() { return readClock(CLOCK_PROCESS_CPUTIME_ID); }

double processStatus(const std::string& field) {
  const std::string status = test::readFile("/proc/self/status");
  return std::stod(status.substr(status.find(field + ':') + field.size() + 1));
}

double peakDuring(const std::function<void()>& work) {
  malloc_trim(0);
  test::writeFile("/proc/self/clear_refs", "5");
  work();
  return 1024 * processStatus("VmHWM");
}

double timeOnce(const std::function<void()>& work) {
  const clockid_t clock = countsProcessorTime() ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC;
  const double start = readClock(clock);
  work();
  return readClock(clock) - start;
}

double timeBatches(int threads, Duration length, const std::function<void()>& batch) {
  std::atomic<bool> over{false};
  std::atomic<double> batches{0};
  std::atomic<double> threadTime{0};
  std::latch ready{threads + 1};
  const auto repeat = [&] {
    double count = 0;
    do {
      batch();
      ++count;
    } while (!over);
    batches += count;
  };

  std::vector<std::jthread> workers(static_cast<std::size_t>(threads));
  for (std::jthread& worker : workers) {
    worker = std::jthread{[&] {
      ready.arrive_and_wait();
      threadTime += timeOnce(repeat);
    }};
  }
  const Clock::time_point start = Clock::now();
  ready.count_down();
  std::this_thread::sleep_until(start + length);
  over = true;
  workers.clear();
  return (countsProcessorTime() ? threadTime.load() : nanoseconds(Clock::now() - start)) / batches;
}

void require(bool holds, const char* what) {
  if (!holds) throw std::runtime_error{std::string{"the benchmark expected "} + what};
}

}  // namespace hads::bench
