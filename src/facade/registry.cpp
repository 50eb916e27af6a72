#include <fmt/format.h>

#include "base/text.hpp"
#include "hads/error.hpp"
#include "hads/factory.hpp"

namespace hads {

// A source is never released under the lock, because closing one runs the application's hooks.

void DataSourceRegistry::add(const std::string& name, std::shared_ptr<DataSource> source) {
  if (!source)
    throw UsageError{fmt::format("the data source '{}' is null", detail::printable(name))};
  const std::lock_guard lock{mutex_};
  std::shared_ptr<DataSource>& place = sources_[name];
  if (place)
    throw UsageError{fmt::format("a data source is called '{}' already", detail::printable(name))};
  place = std::move(source);
}

std::shared_ptr<DataSource> DataSourceRegistry::remove(std::string_view name) {
  const std::lock_guard lock{mutex_};
  const auto found = sources_.find(name);
  if (found == sources_.end()) return nullptr;
  return std::move(sources_.extract(found).mapped());
}

std::vector<std::string> DataSourceRegistry::names() const {
  const std::lock_guard lock{mutex_};
  std::vector<std::string> names;
  names.reserve(sources_.size());
  for (const auto& [name, source] : sources_) names.push_back(name);
  return names;
}

std::shared_ptr<DataSource> DataSourceRegistry::lookUp(std::string_view name) const {
  const std::lock_guard lock{mutex_};
  if (const auto found = sources_.find(name); found != sources_.end()) return found->second;
  std::string known;
  for (const auto& [each, source] : sources_) known.append(known.empty() ? "" : ", ").append(each);
  throw UsageError{detail::printable(fmt::format(
      "no data source is called '{}'; the registry has {}", name, known.empty() ? "none" : known))};
}

void DataSourceRegistry::refuseType(std::string_view name) {
  throw UsageError{
      fmt::format("the data source '{}' is not of the type asked for", detail::printable(name))};
}

}  // namespace hads
