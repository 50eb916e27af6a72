#include <doctest/doctest.h>

#include <filesystem>
#include <fstream>
#include <mutex>

#include "config/node_check.hpp"
#include "hads/file_node_listener.hpp"
#include "listeners/file/change_hints.hpp"
#include "support/process.hpp"
#include "unit/config/reading.hpp"

namespace hads::test {
namespace {

namespace fs = std::filesystem;

std::string nodeLine(const std::string& name) { return name + ".url=sqlite:x.db\n"; }

/// A file, a listener, and an updater that notes all that it is told.
class WatchedFile : public PoolUpdater {
 public:
  WatchedFile() = default;
  WatchedFile(const WatchedFile&) = delete;
  WatchedFile& operator=(const WatchedFile&) = delete;
  ~WatchedFile() override { listener.reset(); }

  void follow() {
    listener = Config::fromFile(path).listener;
    listener->start(*this);
  }
  void save(const std::string& text) const { dir.replace("conf/db.properties", text); }

  /// Every list of nodes so far, separated by commas.
  std::string history() const {
    const std::lock_guard lock{mutex_};
    return history_;
  }
  std::string reports() const {
    const std::lock_guard lock{mutex_};
    return linesOf(reports_);
  }
  std::vector<NodeConfig> nodes() const {
    const std::lock_guard lock{mutex_};
    return nodes_;
  }
  bool comesToList(const std::string& names) const {
    return eventually([&] { return namesOf(nodes()) == names; });
  }
  bool comesToReport(const std::string& part) const {
    return eventually([&] { return reports() == Holds{part}; });
  }

  void apply(const std::vector<NodeEvent>&) override { FAIL_CHECK("a file is a whole list"); }
  void replaceAll(const std::vector<NodeConfig>& nodes) override {
    const std::lock_guard lock{mutex_};
    nodes_ = nodes;
    history_.append(history_.empty() ? "" : ",").append(namesOf(nodes));
  }
  void report(Severity, std::string message) override {
    const std::lock_guard lock{mutex_};
    reports_.push_back(std::move(message));
  }
  bool answers(std::string_view) const override { return true; }
  bool allowsEmpty() const noexcept override { return emptyAllowed; }

  TempDir dir;
  std::string path = dir.write("conf/db.properties", nodeLine("a"));
  bool emptyAllowed = false;
  std::shared_ptr<NodeListener> listener;

 private:
  mutable std::mutex mutex_;
  std::string history_;
  std::vector<NodeConfig> nodes_;
  std::vector<std::string> reports_;
};

TEST_CASE_FIXTURE(WatchedFile, "every way of saving a file is noticed, time after time") {
  std::function<void(const std::string&)> write;
  SUBCASE("renaming over it") {
    write = [&](const std::string& name) { save(nodeLine(name)); };
  }
  SUBCASE("deleting and creating it") {
    write = [&](const std::string& name) {
      fs::remove(path);
      writeFile(path, nodeLine(name));
    };
  }
  SUBCASE("in place, with the same size and time") {
    write = [&](const std::string& name) {
      const auto time = fs::last_write_time(path);
      writeFile(path, nodeLine(name));
      fs::last_write_time(path, time);
    };
  }
  SUBCASE("swapping a link to its folder, as Kubernetes does") {
    write = [&](const std::string& name) {
      dir.write("conf/.." + name + "/db.properties", nodeLine(name));
      fs::create_directory_symlink(".." + name, dir.file("conf/..next"));
      fs::rename(dir.file("conf/..next"), dir.file("conf/..data"));
    };
    write("a");
    fs::remove(path);
    fs::create_symlink("..data/db.properties", path);
  }
  SUBCASE("replacing the target of a link, in another folder") {
    write = [&](const std::string& name) { dir.replace("elsewhere/file", nodeLine(name)); };
    fs::remove(path);
    fs::create_symlink(dir.write("elsewhere/file", nodeLine("a")), path);
  }
  SUBCASE("replacing its folder") {
    write = [&](const std::string& name) {
      dir.write("next/db.properties", nodeLine(name));
      fs::rename(dir.file("conf"), dir.file("before-" + name));
      fs::rename(dir.file("next"), dir.file("conf"));
    };
  }
  follow();
  for (const char* name : {"b", "c", "d"}) {
    write(name);
    REQUIRE(comesToList(name));
  }
  CHECK(history() == "a,b,c,d");
  CHECK(nodes().at(0).directory == dir.file("conf"));
}

TEST_CASE_FIXTURE(WatchedFile, "an empty, invalid or missing file keeps the nodes and says why") {
  follow();
  for (const auto& [text, cause] :
       Properties{{"", "the file is empty"},
                  {"# nothing", "no node"},
                  {R"({"b": {"url": "sqlite:x.db"})", "db.properties:1: not valid JSON"},
                  {nodeLine("b") + "b.weight=x", "db.properties:2: b.weight"}}) {
    save(text);
    REQUIRE(comesToReport(cause));
  }
  fs::remove(path);
  REQUIRE(comesToReport("keeping the last good nodes: cannot read"));
  CHECK(history() == "a");

  save(nodeLine("c"));
  REQUIRE(comesToReport("is valid again"));
  CHECK(history() == "a,c");
}

TEST_CASE_FIXTURE(WatchedFile, "a file is known to be unfinished until its writer closes it") {
  detail::ChangeHints hints{path};
  const auto unfinished = [&hints] { return hints.pause({}) && hints.beingWritten(); };
  SUBCASE("in place") {}
  SUBCASE("newly created") { fs::remove(path); }
  std::ofstream file{path};
  file << nodeLine("b") << std::flush;
  CHECK(unfinished());
  dir.write("conf/other", "closed");
  CHECK(unfinished());
  file.close();
  CHECK_FALSE(unfinished());

  fs::remove(path);
  fs::create_symlink("other", path);
  CHECK_FALSE(unfinished());
}

TEST_CASE_FIXTURE(WatchedFile, "with an end marker, a file that is cut anywhere keeps the nodes") {
  const std::string head = "hads.requireEnd=true\n";
  save(head + nodeLine("a") + "hads.end=true");
  follow();
  // The cut has taken the request for the marker too.
  writeFile(path, nodeLine("b"));
  REQUIRE(comesToReport("the file is incomplete"));
  std::ofstream{path, std::ios::app} << nodeLine("c") << head << "hads.end=true";
  REQUIRE(comesToList("b c"));
  CHECK(history() == "a,b c");
}

TEST_CASE_FIXTURE(WatchedFile, "the last node goes only if allowed, and never for an empty file") {
  emptyAllowed = true;
  follow();
  save("");
  REQUIRE(comesToReport("the file is empty"));
  CHECK(history() == "a");
  save("# closed for maintenance");
  CHECK(comesToList(""));
}

TEST_CASE_FIXTURE(WatchedFile, "a change that waits for a secret's file is applied with it") {
  follow();
  save(nodeLine("b") + "b.password=${file:secret}");
  REQUIRE(comesToReport("secret: No such file"));
  dir.write("conf/secret", "pw");
  CHECK(comesToList("b"));
}

TEST_CASE_FIXTURE(WatchedFile, "pool settings and credentials follow the file; others say no") {
  save(nodeLine("a") + "hads.maxActive=2\nhads.minIdle=1\nhads.password=old");
  follow();
  CHECK(nodes().at(0).pool.empty());
  save(nodeLine("b") + "hads.maxActive=5\nhads.password=new\nhads.selector=byName");
  REQUIRE(comesToList("b"));
  CHECK((nodes().at(0).pool == Properties{{"maxActive", "5"}, {"minIdle", "0"}}));
  CHECK(detail::resolveEndpoint(nodes().at(0)).password == "new");
  CHECK(reports() == path + ": a change to hads.selector needs a restart");
}

TEST_CASE_FIXTURE(WatchedFile, "a change between reading the file and starting is not lost") {
  listener = Config::fromFile(path).listener;
  save(nodeLine("b"));
  listener->start(*this);
  CHECK(comesToList("b"));
}

TEST_CASE_FIXTURE(WatchedFile,
                  "a listener made in code passes on what it can, and names the rest") {
  save(nodeLine("ha.a") + nodeLine("hb.a") + "hads.maxActive=8\nhads.password=pw\nhads.rampUp=1s");
  listener = std::make_shared<FileNodeListener>(path, "ha");
  listener->start(*this);
  REQUIRE(history() == "ha.a");
  CHECK((nodes().at(0).pool == Properties{{"maxActive", "8"}}));
  CHECK(detail::resolveEndpoint(nodes().at(0)).password == "pw");
  CHECK(reports() == Holds{"hads.rampUp would need Config::fromFile"});
}

TEST_CASE_FIXTURE(WatchedFile, "a listener serves one source at a time and leaves nothing behind") {
  const std::size_t descriptors = descriptorCount();
  fs::remove(path);
  listener = std::make_shared<FileNodeListener>(path);
  CHECK(faultOf([&] { listener->start(*this); }) == Holds{"No such file"});
  CHECK(descriptorCount() == descriptors);

  save(nodeLine("a"));
  listener->start(*this);
  CHECK_THROWS_AS(listener->start(*this), UsageError);
  listener->stop();
  CHECK(descriptorCount() == descriptors);

  save(nodeLine("b"));
  listener->start(*this);
  CHECK(comesToList("b"));
}

}  // namespace
}  // namespace hads::test
