#include "runner/agents/layers.h"

#include "ipc/engine.h"
#include "plan/names.h"
#include "plan/own_layers.h"
#include "runner/agents/own_files.h"
#include "runner/background.h"

namespace hutch::runner {
namespace {

using LayerWork = ipc::TendLayer::Work;

void tend_layer(const Service& service, LayerWork work, const sys::Path& from, const sys::Path& to) {
  ipc::Engine(sys::Path(service.host.executable), "/").ask(ipc::TendLayer{work, from, to});
}

// A fleet's layers have the same names on all its runners.
std::string new_layer_name() { return plan::generate_name(plan::generate_name("layer")); }

// Lets go of what was made if that fails.
template <class Work>
auto collecting_on_failure(Layers& layers, const Work& work) try {
  return work();
} catch (const std::exception&) {
  layers.collect();
  throw;
}

}  // namespace

Layers::Layers(Service& service) : service_(service) {
  for (const auto& folder : {layer_files_of(service, "."), own_files_of(service, ".")}) sys::make_directories(folder);
}

Layers::Held Layers::reserve(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  const auto place = held_.insert(name);
  return {&*place, [this, place](const std::string*) {
            const std::scoped_lock letting_go(mutex_);
            held_.erase(place);
          }};
}

Layers::Held Layers::reserve_new() { return reserve(new_layer_name()); }

Layers::Held Layers::hold(const std::string& name) {
  Held layer = reserve(name);
  return !name.empty() && sys::try_lstat(layer_files_of(service_, name)) ? layer : nullptr;
}

Layers::Held Layers::take(const sys::Path& state) {
  return collecting_on_failure(*this, [&] {
    Held layer = reserve_new();
    const sys::Path latest = plan::linked_layer(state / plan::latest_link);
    const Held earlier = latest.empty() ? nullptr : hold(latest.name());
    tend_layer(service_, LayerWork::take, state, layer_files_of(service_, *layer));
    plan::link_layer(state / plan::latest_link, layer_files_of(service_, *layer));
    return layer;
  });
}

Layers::Held Layers::take_roots(const sys::Path& state) {
  return collecting_on_failure(*this, [&] {
    Held layer = reserve_new();
    tend_layer(service_, LayerWork::take_roots, state, layer_files_of(service_, *layer));
    return layer;
  });
}

void Layers::make_durable() const {
  sys::must("store a snapshot", ::syncfs, sys::open_file(layer_files_of(service_, "."), O_RDONLY).get());
}

Strings Layers::chain_of(const std::string& name) const {
  Strings names{name};
  for (const auto& layer : plan::layers_below(layer_files_of(service_, name))) names.push_back(layer.name());
  std::ranges::reverse(names);
  return names;
}

void Layers::start_state(const std::string& sandbox, const Held& layer) const {
  const sys::Path files = layer_files_of(service_, *layer);
  const sys::Path state = own_files_of(service_, sandbox);
  plan::is_plain_to_start_on(files) ? plan::start_on_layer(files, state)
                                    : tend_layer(service_, LayerWork::start_on, files, state);
}

void Layers::remove_state(const std::string& sandbox) {
  const sys::Path state = own_files_of(service_, sandbox);
  const sys::Path layer = plan::linked_layer(state / plan::below_link);
  ::unlink((state / plan::below_link).c_str());
  remove_files(service_, state);
  // A guest's state is its project too, of which hutch keeps a record.
  sys::remove_tree(plan::project_state_directory(service_.caller.state_directory, state));
  if (layer.empty()) return;
  // Most lie on a snapshot that is still there, and then no create need wait for a collection.
  const int64_t snapshots = service_.store.read([&](Database& database) {
    return database.number("SELECT 1 FROM snapshots WHERE json_extract(record, '$.files') = ?", {layer.name()});
  });
  if (snapshots == 0) collect();
}

std::set<std::string> Layers::needed() const {
  std::set<std::string> names;
  const auto add = [&](sys::Path layer) {
    while (!layer.empty() && names.insert(layer.name()).second) layer = plan::linked_layer(layer / plan::below_link);
  };
  for (const auto& name : held_) add(layer_files_of(service_, name));
  service_.store.read([&](Database& database) {
    database.run("SELECT json_extract(record, '$.files') FROM snapshots", {}, [&](Database::Row row) {
      add(layer_files_of(service_, row.text(0)));
      return true;
    });
  });
  for (const auto& entry : sys::list_directory(own_files_of(service_, ".")))
    add(plan::linked_layer(own_files_of(service_, entry.name) / plan::below_link));
  return names;
}

void Layers::collect() noexcept {
  log_failure_of([&] {
    // Under other names, so that none is ever held or found in part.
    std::vector<std::multiset<std::string>::iterator> leaving;
    std::unique_lock lock(mutex_);
    const std::set<std::string> kept = needed();
    for (const auto& entry : sys::list_directory(layer_files_of(service_, "."))) {
      if (kept.contains(entry.name)) continue;
      const sys::Path aside = layer_files_of(service_, new_layer_name());
      if (::rename(layer_files_of(service_, entry.name).c_str(), aside.c_str()) == -1) continue;
      ::unlink((aside / plan::below_link).c_str());
      leaving.push_back(held_.insert(aside.name()));
    }
    lock.unlock();
    for (const auto& name : leaving) log_failure_of([&] { remove_files(service_, layer_files_of(service_, *name)); });
    lock.lock();
    for (const auto& name : leaving) held_.erase(name);
  });
}

void Layers::pack(const std::string& name, const FileWork& read) {
  const sys::Fd file = collecting_on_failure(*this, [&] {
    const Held scratch = reserve_new();
    const sys::Path path = layer_files_of(service_, *scratch);
    tend_layer(service_, LayerWork::pack, layer_files_of(service_, name), path);
    sys::Fd opened = sys::open_exact(path, O_RDONLY);
    ::unlink(path.c_str());
    return opened;
  });
  read(file.get());
}

Layers::Held Layers::unpack(const std::string& name, const Held& below, const FileWork& write) {
  const KeyedLocks::Hold turn(unpacking_, name);
  if (Held present = hold(name)) return present;
  return collecting_on_failure(*this, [&] {
    const Held scratch = reserve_new();
    const Held unfinished = reserve_new();
    const sys::Path file = layer_files_of(service_, *scratch);
    const sys::Path files = layer_files_of(service_, *unfinished);
    write(sys::open_exact(file, O_RDWR | O_CREAT | O_EXCL, 0600).get());
    tend_layer(service_, LayerWork::unpack, file, files);
    ::unlink(file.c_str());
    if (below) plan::link_layer(files / plan::below_link, layer_files_of(service_, *below));
    make_durable();
    Held layer = reserve(name);
    sys::must("store a snapshot", ::rename, files.c_str(), layer_files_of(service_, name).c_str());
    return layer;
  });
}

}  // namespace hutch::runner
