#include "changes/land/journal.h"

// It is a list of entries, as a stored folder is. The first is a header. Each step then has two: the first has its path
// for a name, and the second the file that its bytes are in. An entry with no name ends each list of steps.
namespace hutch::changes {

void write_journal(const ContentStore& store, const std::string& git_directory, const std::string& temporary,
                   const Landing& landing) {
  with_spare_room(store.directory, [&] {
    const sys::Fd file = sys::open_file(store.journal() + ".new", O_WRONLY | O_CREAT | O_TRUNC, 0600);
    std::string text = encode_tree({{.name = landing.kept, .content = temporary}, {.name = git_directory}});
    for (const ChangeSet* steps : {&landing.objects, &landing.files, &landing.git_state}) {
      for (auto [path, before, after] : *steps) {
        before.name = path;
        after.name = after.file;
        text += encode_tree({before, after});
        if (text.size() > sys::mebibyte) sys::write_all(file.get(), std::exchange(text, {}));
      }
      text += encode_tree({{}, {}});
    }
    sys::write_all(file.get(), text);
    sys::must("save the journal", ::fsync, file.get());
    sys::must("save the journal", ::rename, (store.journal() + ".new").c_str(), store.journal().c_str());
  });
}

void note_landed_hazards(ContentStore& store, const Scope& scope, const Landing& landing) {
  constexpr int64_t minute = 60'000'000'000;
  Tree landed = landed_hazards(store, sys::now_nanoseconds() - minute);
  const size_t earlier = landed.size();
  for (const ChangeSet* steps : {&landing.files, &landing.git_state}) {
    for (const auto& step : *steps) {
      const std::string& path = step.path;
      const Entry& after = step.after;
      if (!after.is_file() || store.is_lost(after) ||
          !scope.is_hazard(path, false, [&](const auto& other) { return other == path ? after : scope.host()(other); }))
        continue;
      landed.push_back(store.add(after));
      landed.back().name = scope.host_of(path);
    }
  }
  if (landed.size() > earlier) sys::replace_file(store.directory + "/landed", encode_tree(landed), false);
}

Tree landed_hazards(const ContentStore& store, int64_t since) {
  const std::string file = store.directory + "/landed";
  const auto status = sys::try_lstat(file);
  return status && sys::nanoseconds(status->st_ctim) >= since ? decode_tree(sys::read_file(file, SIZE_MAX)) : Tree{};
}

std::optional<Journal> read_journal(const ContentStore& store) {
  if (!sys::try_lstat(store.journal())) return std::nullopt;
  Tree entries = decode_tree(sys::read_file(store.journal(), SIZE_MAX));
  Journal journal{
      .git_directory = entries.at(1).name, .temporary = entries[0].content, .landing = {.kept = entries[0].name}};
  size_t at = 2;
  for (ChangeSet* steps : {&journal.landing.objects, &journal.landing.files, &journal.landing.git_state}) {
    for (; !entries.at(at).name.empty(); at += 2) {
      Entry& after = entries.at(at + 1);
      after.file = std::exchange(after.name, {});
      steps->push_back({entries[at].name, std::move(entries[at]), std::move(after)});
    }
    at += 2;
  }
  return journal;
}

}  // namespace hutch::changes
