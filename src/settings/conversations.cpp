#include "settings/conversations.h"

#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <map>
#include <ranges>

#include "ipc/readers.h"
#include "plan/json.h"
#include "plan/state_paths.h"
#include "settings/document.h"
#include "settings/guarded_io.h"
#include "settings/shapes.h"

namespace hutch::settings {
namespace {

constexpr uint64_t most_conversation_bytes = 256 * sys::mebibyte;

struct Transcript {
  std::string path;  // Relative to its side's folder.
  uint64_t size = 0;
  timespec changed{};
};

// How long a file was on each side when they last said the same. Agents only ever add to one.
struct InStep {
  uint64_t original = 0;
  uint64_t copy = 0;
  bool has_parted = false;  // And the user was told.
};

std::string bytes_of(const sys::Path& file, uint64_t from, uint64_t to) {
  const sys::Fd opened = sys::open_exact(file, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  std::string bytes(to - from, '\0');
  bytes.resize(
      sys::must("read " + file.text(), ::pread, opened.get(), bytes.data(), bytes.size(), static_cast<off_t>(from)));
  return bytes;
}

// Its first `cwd` is where it began. Folders with names that differ only in punctuation share one place.
bool began_in(const sys::Path& project, const sys::Path& file, uint64_t size) try {
  constexpr std::string_view key = "\"cwd\":";
  std::string start = boost::json::serialize(boost::json::string(project.text()));
  start.pop_back();
  for (const uint64_t length : {uint64_t{8192}, uint64_t{4 * sys::mebibyte}}) {
    const std::string head = bytes_of(file, 0, std::min(length, size));
    const size_t at = head.find(key);
    const std::string_view value =
        at == std::string::npos ? "" : sys::trim(std::string_view(head).substr(at + key.size()));
    if (value.size() > start.size()) return value.starts_with(start) && holds("\"/", value.substr(start.size(), 1));
  }
  return false;
} catch (const sys::Error&) {
  return false;
}

// Codex resumes a conversation only with the provider that began it, and inside, the relay is one of its own.
std::string with_provider(std::string lines, std::string_view from, std::string_view to) {
  for (const char* key : {"model_provider", "model_provider_id"})
    lines = sys::replace_all(lines, sys::format(R"("{}":"{}")", key, from), sys::format(R"("{}":"{}")", key, to));
  return lines;
}

bool has_relay_as_provider(const plan::Plan& plan) {
  return std::ranges::any_of(plan.imports, [](const plan::Import& import) {
    return import.target.name() == "config.toml" && import.files.size() == 1 &&
           value_at(parse_document(import.files[0].content.value_or(""), Format::toml).value_or(Document()),
                    {"model_provider"}) == "hutch";
  });
}

class ConversationFolders {
 public:
  ConversationFolders(const plan::Plan& plan, const plan::Conversations& places)
      : plan_(plan),
        places_(places),
        record_(plan.kept_state / "@conversations" / plan::encode_as_path(places.original) / "record.json") {
    load();
  }

  void bring(Strings& notices) {
    const bool is_first = steps_.empty();
    uint64_t room = most_conversation_bytes;
    for (const auto& one : list(places_.original)) {
      if (one.size > room && one.size <= most_conversation_bytes) {
        if (!std::exchange(record_of(one.path).has_parted, true)) {
          notices.push_back(sys::format(
              "only the newest 256 MiB of conversations are inside, and not {} or those before it", shown(one)));
        }
        break;
      }
      try {
        if (one.size > room) throw sys::Error("it is over 256 MiB");
        room -= one.size;
        bring(one, notices);
      } catch (const sys::Error& error) {
        if (!std::exchange(record_of(one.path).has_parted, true))
          notices.push_back(sys::format("the conversation {} can't be resumed inside: {}", shown(one), error.what()));
      }
    }
    if (is_first && !steps_.empty()) {
      notices.push_back(sys::format(
          "{} of this project can be resumed inside, without what tools answered; to bring no more: --no-conversations",
          sys::counted(steps_.size(), "conversation")));
    }
    save();
  }

  [[nodiscard]] std::vector<Transcript> own() const {
    std::vector<Transcript> found = list(places_.store);
    std::erase_if(found, [&](const Transcript& one) { return one.size <= step_of(one.path).copy; });
    return found;
  }

  void give(const Transcript& one, Exported& result) try {
    const sys::Path original = places_.original / one.path;
    const auto present = inspect_exactly(original);
    const InStep was = present ? step_of(one.path) : InStep{};
    if (present && static_cast<uint64_t>(present->st_size) != was.original)
      throw sys::Error("it went on on the host too; each side keeps its own");
    if (one.size > most_conversation_bytes) throw sys::Error("it is over 256 MiB");
    const std::string lines = whole_lines(bytes_of(places_.store / one.path, was.copy, one.size));
    const auto disarm = [&](std::string part) { return readers_.ask(ipc::DisarmConversation{std::move(part)}); };
    const std::string added = with_provider(by_parts(lines, disarm), "hutch", "openai");
    sys::make_directories(original.parent());
    const sys::Fd file =
        sys::open_exact(original, O_WRONLY | O_APPEND | (present ? 0 : O_CREAT | O_EXCL), present ? 0 : 0600);
    sys::write_all(file.get(), added);
    mark_as_newest(file.get());
    record_of(one.path) = {was.original + added.size(), was.copy + lines.size()};
    save();
    result.files.push_back(original);
  } catch (const sys::Error& error) {
    result.problems.push_back(sys::format("{} was not exported: {}", shown(one), error.what()));
  }

 private:
  // An agent continues the newest, and the kernel's clock for files is too coarse to keep their order.
  void mark_as_newest(int file) {
    constexpr int64_t second = 1'000'000'000;
    last_given_ = std::max(sys::now_nanoseconds(), last_given_ + (second / 1000));
    const timespec time{.tv_sec = last_given_ / second, .tv_nsec = last_given_ % second};
    ::futimens(file, std::array{time, time}.data());
  }

  static std::string whole_lines(std::string bytes) {
    bytes.resize(bytes.rfind('\n') + 1);
    return bytes;
  }

  static std::string by_parts(std::string_view lines, const std::function<ipc::Rewritten(std::string)>& rewrite) {
    std::string result;
    while (!lines.empty()) {
      const size_t size = lines.find('\n', std::min(lines.size() - 1, 2 * sys::mebibyte)) + 1;
      if (size > max_asked_bytes) throw sys::Error("one of its messages is over 10 MiB");
      result += rewrite(std::string(lines.substr(0, size))).text.value_or("");
      lines.remove_prefix(size);
    }
    return result;
  }

  [[nodiscard]] std::string shown(const Transcript& one) const {
    return sys::shell_path(places_.original / one.path, plan_.home);
  }

  [[nodiscard]] InStep step_of(const std::string& path) const {
    return steps_.contains(path) ? steps_.at(path) : InStep{};
  }

  InStep& record_of(const std::string& path) {
    has_changed_ = true;
    return steps_[path];
  }

  // The project's, the newest first.
  [[nodiscard]] std::vector<Transcript> list(const sys::Path& folder) const {
    const bool is_shared = sys::has_glob(sys::parent_path(places_.pattern));
    std::vector<Transcript> found;
    for (const auto& file :
         sys::expand_glob(sys::HostFiles(), sys::escape_glob(folder.text()) + "/" + places_.pattern)) {
      const auto status = inspect_exactly(file);
      const std::string path = sys::relative_path(file, folder);
      if (status && S_ISREG(status->st_mode) && sys::is_plain_text(path) &&
          (!is_shared || steps_.contains(path) || began_in(plan_.project, file, status->st_size)))
        found.push_back({path, static_cast<uint64_t>(status->st_size), status->st_mtim});
    }
    std::ranges::sort(found, std::greater(), [](const Transcript& one) { return sys::nanoseconds(one.changed); });
    return found;
  }

  void bring(const Transcript& one, Strings& notices) {
    const sys::Path copy = places_.store / one.path;
    if (one.size == step_of(one.path).original) return;
    const auto present = inspect_exactly(copy);
    const InStep was = present ? step_of(one.path) : InStep{};
    if (present && (static_cast<uint64_t>(present->st_size) != was.copy || !S_ISREG(present->st_mode) ||
                    one.size < was.original)) {
      if (!std::exchange(record_of(one.path).has_parted, true)) {
        notices.push_back(sys::format(
            "the conversation {} went on both on the host and inside, and each side keeps its own", shown(one)));
      }
      return;
    }
    if (Clock::now() - began_ > std::chrono::seconds(1) && !std::exchange(has_told_, true))
      sys::tell("copying your conversations; later launches copy only what is new");
    const std::string lines = whole_lines(bytes_of(places_.original / one.path, was.original, one.size));
    const auto mask_part = [&](std::string part) {
      return readers_.ask(ipc::MaskConversation{std::move(part), secrets()});
    };
    std::string added = by_parts(lines, mask_part);
    // No reader gets these.
    for (const auto& relay : plan_.network.relays) {
      const auto key = relay.secret.variable.empty() ? std::nullopt : sys::get_env(relay.secret.variable);
      if (key && key->size() >= 8) added = sys::replace_all(std::move(added), *key, mask);
    }
    if (has_relay_as_provider(plan_)) added = with_provider(std::move(added), "openai", "hutch");
    const sys::Fd file =
        sys::open_exact(copy.name(), O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK, 0600, make_parent_of(copy).get());
    sys::write_all(file.get(), added);
    // By this an agent knows which to continue.
    ::futimens(file.get(), std::array{one.changed, one.changed}.data());
    record_of(one.path) = {was.original + lines.size(), was.copy + added.size()};
  }

  // The agent on the host could read what is hidden here, and may have quoted it.
  const Strings& secrets() {
    constexpr size_t most_secrets = 500;
    if (secrets_) return *secrets_;
    Strings found;
    for (const auto& step : plan_.view.steps) {
      const auto text = conceals(step) && holds(step.target.name(), "env") ? read_exactly(step.target) : std::nullopt;
      if (text && text->size() < sys::mebibyte && found.size() < most_secrets)
        std::ranges::move(readers_.ask(ipc::FindDotenvSecrets{*text}).values, std::back_inserter(found));
    }
    std::erase(found, "");
    found.resize(std::min(found.size(), most_secrets));
    return secrets_.emplace(std::move(found));
  }

  // Without a record, each file that both sides have counts as parted.
  void load() try {
    const auto text = sys::try_read_file(record_, max_settings_bytes);
    if (!text) return;
    const boost::json::value stored = boost::json::parse(*text);
    for (const auto& row : stored.at("files").as_array()) {
      steps_[std::string(row.at(0).as_string())] = {row.at(1).to_number<uint64_t>(), row.at(2).to_number<uint64_t>(),
                                                    row.at(3).as_bool()};
    }
  } catch (const std::exception&) {
    steps_.clear();
  }

  void save() {
    if (!std::exchange(has_changed_, false)) return;
    boost::json::array rows;
    for (const auto& [path, step] : steps_)
      rows.emplace_back(boost::json::array{path, step.original, step.copy, step.has_parted});
    sys::make_directories(record_.parent());
    sys::replace_file(record_, plan::json_line({{"version", 1}, {"files", rows}}), false);
  }

  const plan::Plan& plan_;
  const plan::Conversations& places_;
  sys::Path record_;
  std::map<std::string, InStep> steps_;
  int64_t last_given_ = 0;
  bool has_changed_ = false;
  bool has_told_ = false;
  Clock::time_point began_ = Clock::now();
  std::optional<Strings> secrets_;
  ipc::Readers readers_ = ipc::Readers::confined();
};

sys::Fd take_conversations_turn(const plan::Plan& plan) {
  sys::make_directories(plan.kept_state / "@conversations");
  return sys::lock_directory(plan.kept_state / "@conversations");
}

}  // namespace

Strings bring_conversations(const plan::Plan& plan) {
  Strings notices;
  if (plan.conversations.empty()) return notices;
  const sys::Fd turn = take_conversations_turn(plan);
  for (const auto& places : plan.conversations) {
    try {
      ConversationFolders(plan, places).bring(notices);
    } catch (const sys::Error& error) {
      notices.push_back(sys::format("your conversations can't be resumed inside: {}", error.what()));
    }
  }
  return notices;
}

bool has_first_own_conversation(const plan::Plan& plan) try {
  const sys::Path told = plan.state_directory / "told-of-export";
  const auto has_own = [&](const plan::Conversations& places) {
    return sys::try_lstat(places.original) && !ConversationFolders(plan, places).own().empty();
  };
  if (plan.conversations.empty() || sys::try_lstat(told) || std::ranges::none_of(plan.conversations, has_own))
    return false;
  sys::replace_file(told, "", false);
  return true;
} catch (const sys::Error&) {
  return false;
}

Exported export_conversations(const plan::Plan& plan, const Strings& ids) {
  Exported result;
  const sys::Fd turn = take_conversations_turn(plan);
  for (const auto& places : plan.conversations) {
    ConversationFolders folders(plan, places);
    // The newest last, so that it is the one to continue.
    for (const auto all = folders.own(); const auto& one : std::views::reverse(all)) {
      const auto is_named = [&](const std::string& id) { return holds(sys::base_name(one.path), id); };
      if (ids.empty() || std::ranges::any_of(ids, is_named)) folders.give(one, result);
    }
  }
  return result;
}

}  // namespace hutch::settings
