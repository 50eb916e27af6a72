#include "drivers/mariadb/catalog.hpp"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "base/ascii.hpp"

namespace hads::detail::mariadb {
namespace {

/// How often what is in use is asked for again. A large schema is listed less often.
constexpr Duration kRenewalPeriod = std::chrono::seconds{2};
constexpr Duration kPeriodPerObject = std::chrono::milliseconds{1};
constexpr std::size_t kMostEntries = 200'000;

/// Whether the case of a name matters depends on the server.
ObjectName inLowerCase(const ObjectName& name) {
  return {ascii::lower(name.schema), name.routine, ascii::lower(name.name)};
}

std::map<ObjectName, Definition> mergedByCase(const std::map<ObjectName, Definition>& found) {
  std::map<ObjectName, Definition> merged;
  for (const auto& [name, one] : found) {
    Definition& all = merged[inLowerCase(name)];
    all.exists = true;
    all.nonTransactional |= one.nonTransactional;
    all.bodies.insert(all.bodies.end(), one.bodies.begin(), one.bodies.end());
    all.triggers.insert(all.triggers.end(), one.triggers.begin(), one.triggers.end());
  }
  return merged;
}

bool hasOnlyServerTables(std::string_view schema) noexcept {
  return ascii::sameIgnoringCase(schema, "information_schema") ||
         ascii::sameIgnoringCase(schema, "performance_schema");
}

}  // namespace

/// Visits all that a statement reaches. It needs the lock.
class Catalog::Walk {
 public:
  Walk(Catalog& catalog, bool strict, bool wantsListing, TimePoint now)
      : catalog_{catalog}, strict_{strict}, wantsListing_{wantsListing}, now_{now} {}

  Finding from(const Mentions& statement, const std::string& database) && {
    add(statement, database, statement.changesRows, false);
    while (!waiting_.empty()) {
      const Stop stop = std::move(waiting_.back());
      waiting_.pop_back();
      if (seen_.insert(stop).second) visit(stop);
    }
    return std::move(finding_);
  }

 private:
  struct Stop {
    ObjectName name;
    bool written = false;
    /// If the user cannot see it, it exists all the same.
    bool mustExist = false;

    auto operator<=>(const Stop&) const = default;
  };

  /// A table that a statement names and the catalog lacks is temporary, or there is none. A stored
  /// program may have rights that the user has not.
  void add(const Mentions& mentions, const std::string& schema, bool written, bool stored) {
    for (const auto& [name, sure] : mentions.objects) {
      Stop stop{name, written, sure && (stored || name.routine)};
      if (name.schema.empty()) stop.name.schema = schema;
      if (!stop.name.schema.empty() && !hasOnlyServerTables(stop.name.schema))
        waiting_.push_back(std::move(stop));
    }
  }

  void visit(const Stop& stop) {
    const std::string& schema = stop.name.schema;
    const Entry& entry = catalog_.entries_[stop.name];
    if (CatalogQuery* query = catalog_.renewal(entry.age, strict_, now_, finding_))
      query->objects.insert(stop.name);
    if (wantsListing_) catalog_.listings_[schema].wanted = true;

    const Definition& object = entry.definition;
    finding_.effects.mayRunTrigger |= stop.written && (!object.exists || !object.triggers.empty());
    if (!object.exists) {
      const auto listing = catalog_.listings_.find(schema);
      const bool listed = listing != catalog_.listings_.end() && listing->second.age.known();
      if (stop.mustExist || !(entry.age.known() || (stop.name.routine && listed))) assumeAnything();
      return;
    }
    HiddenEffects& effects = finding_.effects;
    effects.runsRoutine |= stop.name.routine;
    effects.storesForGood |= stop.written && object.nonTransactional;
    for (const Body& body : object.bodies) {
      effects.changesSession |= body.mentions.assigns;
      enter(body, schema, stop.name.routine ? body.mentions.changesRows : stop.written);
    }
    if (!stop.written) return;
    for (const Body& body : object.triggers) {
      effects.assigns |= body.mentions.assigns;
      enter(body, schema, body.mentions.changesRows);
    }
  }

  void enter(const Body& body, const std::string& schema, bool written) {
    if (body.hidden) assumeAnything();
    finding_.effects.changesSession |= body.namesState || body.mentions.drawsFromSequence;
    finding_.effects.recallsKey |= body.mentions.recalls.key;
    finding_.effects.recallsSequences |= body.mentions.recalls.sequences;
    add(body.mentions, schema, written, true);
  }

  void assumeAnything() noexcept {
    finding_.effects = {true, true, true, true, true, finding_.effects.recallsSequences, true};
  }

  Catalog& catalog_;
  bool strict_;
  bool wantsListing_;
  TimePoint now_;
  std::vector<Stop> waiting_;
  std::set<Stop> seen_;
  Finding finding_;
};

std::shared_ptr<Catalog> Catalog::shared(const std::string& name) {
  struct Registry {
    std::mutex mutex;
    std::map<std::string, std::weak_ptr<Catalog>> catalogs;
  };
  // Never destroyed: a pool may still connect while the process exits.
  static Registry& registry = *std::make_unique<Registry>().release();
  const std::scoped_lock lock{registry.mutex};
  std::erase_if(registry.catalogs, [](const auto& item) { return item.second.expired(); });
  std::shared_ptr<Catalog> catalog = registry.catalogs[name].lock();
  if (!catalog) registry.catalogs[name] = catalog = std::make_shared<Catalog>();
  return catalog;
}

CatalogQuery* Catalog::renewal(const Age& age, bool strict, TimePoint now, Finding& finding) const {
  const TimePoint due = age.asked + age.period;
  const TimePoint end = strict ? age.answered + 2 * age.period : kNever;
  finding.validUntil = std::min({finding.validUntil, due, end});
  if (age.answered > expiredAt_ && now < end) return now < due ? nullptr : &finding.due;
  finding.validUntil = TimePoint::min();
  return &finding.needed;
}

Catalog::Finding Catalog::examine(const Mentions& statement, const std::string& database,
                                  bool mayWrite, bool wantsListing, TimePoint now) {
  const std::scoped_lock lock{mutex_};
  if (entries_.size() > kMostEntries) {
    entries_.clear();
    listings_.clear();
  }
  return Walk{*this, mayWrite, wantsListing, now}.from(statement, database);
}

Catalog::Finding Catalog::listing(const std::string& database, TimePoint now) {
  const std::scoped_lock lock{mutex_};
  if (!database.empty()) listings_[database].wanted = true;
  Finding finding;
  for (const auto& [schema, listing] : listings_) {
    if (!listing.wanted) continue;
    if (CatalogQuery* query = renewal(listing.age, true, now, finding))
      query->schemas.insert(schema);
  }
  return finding;
}

void Catalog::noteAsked(const CatalogQuery& query, TimePoint now) {
  const std::scoped_lock lock{mutex_};
  for (const ObjectName& name : query.objects) entries_[name].age.asked = now;
  for (const std::string& schema : query.schemas) listings_[schema].age.asked = now;
}

void Catalog::learn(const CatalogQuery& query, const std::map<ObjectName, Definition>* found,
                    TimePoint askedAt) {
  const std::map<ObjectName, Definition> none;
  const std::map<ObjectName, Definition>& listed = found != nullptr ? *found : none;
  const auto merged = mergedByCase(listed);
  Definition otherwise;
  if (found == nullptr) otherwise = {true, false, {Body{{}, true, false}}, {}};
  const auto definitionOf = [&](const ObjectName& name) -> const Definition& {
    const auto match = merged.find(inLowerCase(name));
    return match != merged.end() ? match->second : otherwise;
  };
  const Age age{askedAt, askedAt, kRenewalPeriod};

  const std::scoped_lock lock{mutex_};
  for (const ObjectName& name : query.objects) store(entries_[name], definitionOf(name), age);
  for (const std::string& schema : query.schemas) {
    listings_[schema] = {
        {askedAt, askedAt, kRenewalPeriod + kPeriodPerObject * std::ssize(listed)}};
    for (const auto& [name, definition] : listed) {
      if (ascii::sameIgnoringCase(name.schema, schema))
        entries_.try_emplace({schema, name.routine, name.name});
    }
    for (auto at = entries_.lower_bound({schema, false, {}});
         at != entries_.end() && at->first.schema == schema; ++at)
      store(at->second, definitionOf(at->first), age);
  }
  ++version_;
}

void Catalog::store(Entry& entry, const Definition& definition, const Age& age) {
  if (age.answered < entry.age.answered) return;
  const bool hasProgram = !definition.bodies.empty() || !definition.triggers.empty();
  if (entry.age.known() && hasProgram && definition != entry.definition) ++surprises_;
  if (definition.nonTransactional) hasNonTransactional_ = true;
  entry = {age, definition};
}

void Catalog::expire(TimePoint now) {
  const std::scoped_lock lock{mutex_};
  expiredAt_ = std::max(expiredAt_, now);
  ++version_;
}

}  // namespace hads::detail::mariadb
