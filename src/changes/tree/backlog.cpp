#include "changes/tree/backlog.h"

#include <algorithm>
#include <span>
#include <thread>

namespace hutch::changes {

// One thread's share of the work.
class Backlog::Reader {
 public:
  Reader(Backlog& backlog, const std::vector<sys::DirectoryEntry>& loose)
      : backlog_(backlog), objects_(backlog.store_.objects), packs_(objects_.packs()), loose_(loose) {}

  // `goes_on` is asked between files.
  void work(bool starts_with_large, const std::function<bool()>& goes_on) {
    if (starts_with_large) store_large(goes_on);
    store_small(goes_on);
    store_large(goes_on);
  }

 private:
  using Share = std::span<Files::value_type* const>;

  static Share take(Queue& queue, size_t count) {
    const size_t first = std::min(queue.next.fetch_add(count), queue.files.size());
    return Share(queue.files).subspan(first, std::min(count, queue.files.size() - first));
  }

  // Empty unless it is still the file that the walk found, and any later write will show.
  sys::Fd open(const std::string& place, const Version& version) {
    const size_t name = place.rfind('/') + 1;
    if (const std::string_view folder(place.data(), name); folder != folder_path_) {
      folder_path_ = folder;
      folder_ = sys::try_open_exact(folder_path_, O_PATH | O_DIRECTORY);
    }
    const int64_t tick = sys::now_nanoseconds(CLOCK_REALTIME_COARSE);
    sys::Fd file = sys::try_open_exact(place.substr(name), O_RDONLY | O_NONBLOCK | O_NOCTTY, folder_.get());
    const sys::Stat status = file ? sys::stat_of(file.get()) : sys::Stat{};
    const bool is_as_found = S_ISREG(status.st_mode) && Version::of(Entry::of(status)) == version;
    return is_as_found && !is_too_fresh(status, tick) ? std::move(file) : sys::Fd();
  }

  void store_large(const std::function<bool()>& goes_on) {
    for (Share share; goes_on() && !(share = take(backlog_.large_, 1)).empty(); ++backlog_.done_) {
      succeeds([&] {
        auto& [place, file] = *share[0];
        const sys::Fd opened = open(place, file.version);
        const Hashed added = opened ? objects_.add_file(opened.get(), file.version.size) : Hashed{};
        if (added.size == file.version.size) file.content = digest_in(added.id);
      });
    }
  }

  void store_small(const std::function<bool()>& goes_on) {
    constexpr size_t files_of_a_share = 64;
    PackWriter writer(packs_);
    std::vector<Share> taken;
    bool is_whole = true;
    while (is_whole && goes_on() && !taken.emplace_back(take(backlog_.small_, files_of_a_share)).empty()) {
      is_whole = succeeds([&] {
        for (auto* named : taken.back()) pack(writer, named->first, named->second);
      });
      backlog_.done_ += taken.back().size();
      objects_.added_bytes += std::exchange(writer.finished_bytes, 0);
    }
    is_whole = is_whole && succeeds([&] { writer.finish(); });
    objects_.added_bytes += writer.finished_bytes;
    if (is_whole) return;
    for (const Share share : taken) {
      for (auto* named : share) named->second.content.reset();
    }
  }

  void pack(PackWriter& writer, const std::string& place, File& file) {
    const sys::Fd opened = open(place, file.version);
    if (!opened) return;
    const std::string bytes = read_at(opened.get(), 0, file.version.size);
    if (std::ssize(bytes) != file.version.size) return;
    const Digest digest = digest_of(bytes);
    const auto is_loose = [&](const ObjectId& id) {
      return sys::has_entry(loose_, id) && objects_.has(id, file.version.size);
    };
    if (!packs_.size_of(digest) && (loose_.empty() || !is_loose(id_of(digest)))) writer.add(digest, bytes);
    file.content = digest;
  }

  // The walk meets the same failure, and knows what to make of it.
  static bool succeeds(const std::function<void()>& step) try {
    step();
    return true;
  } catch (const std::exception&) {
    return false;
  }

  Backlog& backlog_;
  Objects& objects_;
  const Packs& packs_;
  const std::vector<sys::DirectoryEntry>& loose_;
  std::string folder_path_;
  sys::Fd folder_;
};

void Backlog::add(std::string place, const Entry& entry) {
  const auto [named, is_new] = files_.try_emplace(std::move(place), File{.version = Version::of(entry)});
  if (is_new) (entry.size <= most_packed_bytes ? small_ : large_).files.push_back(&*named);
}

void Backlog::remember(std::string place, const Entry& entry) {
  if (entry.changed != 0) files_[std::move(place)] = {Version::of(entry), digest_in(entry.content)};
}

void Backlog::store_all(const OnProgress& on_progress) {
  constexpr size_t least_files_for_two_cores = 1000;
  if (!is_worth_a_pack()) small_.files.clear();
  const size_t total = small_.files.size() + large_.files.size();
  if (total == 0) return;
  // So that no core is left alone with the largest at the end.
  std::ranges::sort(large_.files, std::greater<>(), [](const auto* named) { return named->second.version.size; });
  const auto loose =
      small_.files.empty() ? std::vector<sys::DirectoryEntry>{} : sys::list_directory(store_.objects.directory());
  Reader own(*this, loose);
  Reader other(*this, loose);
  std::jthread helper;
  try {
    if (large_.files.size() > 1 || small_.files.size() >= least_files_for_two_cores) {
      helper = std::jthread(
          [&other](const std::stop_token& stop) { other.work(true, [&] { return !stop.stop_requested(); }); });
    }
  } catch (const std::system_error&) {
    helper = {};  // At the limit of processes, one thread does it all.
  }
  own.work(false, [&] {
    store_.note_much_usage();
    if (on_progress) on_progress({Progress::Stage::storing, done_, total});
    return true;
  });
  if (helper.joinable()) helper.join();
  store_.objects.packs().refresh();
}

ObjectId Backlog::content_of(const std::string& place, const Entry& now) const {
  const auto found = files_.find(place);
  if (found == files_.end() || !found->second.content || found->second.version != Version::of(now)) return "";
  return id_of(*found->second.content);
}

bool is_too_fresh(const sys::Stat& status, int64_t tick) {
  return sys::nanoseconds(status.st_ctim) + (status.st_ctim.tv_nsec == 0 ? 2'000'000'000 : 0) >= tick;
}

}  // namespace hutch::changes
