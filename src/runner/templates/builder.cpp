#include "runner/templates/builder.h"

#include "plan/image_pin.h"
#include "runner/agents/own_files.h"
#include "runner/policy/permitted.h"
#include "runner/templates/offers.h"
#include "runner/templates/scripts.h"
#include "runner/templates/start.h"

namespace hutch::runner::templates {
namespace {

using Level = Build::Level;

constexpr const char* usual_user = "user";
constexpr uint64_t most_unpacked_bytes = uint64_t{16} << 30;

AgentSpec spec_of(const Source& source) {
  return {.project = "/", .profiles = source.profiles, .policy = source.policy};
}

// E2B keeps a template's variables out of its sandboxes, and people count on that for the tokens that a build needs.
bool looks_secret(const std::string& name, const std::string& value) {
  const auto is_telling = [](const std::string& word) {
    return sys::is_one_of(word, {"key", "pat", "pass", "auth", "credentials", "apikey"}) || word.ends_with("token") ||
           word.ends_with("secret") || word.ends_with("password") || word.ends_with("passwd");
  };
  const size_t host = value.find("://");
  return std::ranges::any_of(sys::split(sys::lowercase(name), '_'), is_telling) ||
         (host != std::string::npos && value.find('@', host) < value.find('/', host + 3));
}

// A word for the shell, in which only $NAME and ${...} mean anything.
std::string with_live_variables(const std::string& text) {
  std::string word = "\"";
  for (size_t at = 0; at < text.size(); ++at) {
    const char next = text[at + 1];
    const bool is_variable = next == '{' || next == '_' || std::isalpha(static_cast<unsigned char>(next)) != 0;
    if (text[at] == '$' ? !is_variable : std::string_view("\\\"`").find(text[at]) != std::string_view::npos)
      word += '\\';
    word += text[at];
  }
  return word + '"';
}

class Builder {
 public:
  Builder(Workshop& workshop, Build& build, const Recipe& recipe, Source source)
      : workshop_(workshop), build_(build), recipe_(recipe), source_(std::move(source)) {}

  void run() {
    attempt("base", sys::format("FROM {}{}", recipe_.image, recipe_.parent), [&] { begin(); });
    for (size_t i = 0; i < recipe_.steps.size(); ++i) {
      const Instruction& step = recipe_.steps[i];
      attempt(std::to_string(i + 1), sys::format("[{}/{}] {}", i + 1, recipe_.steps.size(), step.summary()),
              [&] { follow(step); });
    }
    attempt("finalize", "the template's start", [&] { finish(); });
  }

 private:
  void attempt(const std::string& step, const std::string& title, const std::function<void()>& work) try {
    if (build_.has_ended()) return;
    build_.enter(step);
    if (step != "finalize") build_.log(Level::info, title);
    work();
  } catch (const std::exception& error) {
    build_.fail(service_.is_draining ? "the runner stopped during the build; build again"
                                     : sys::format("{} failed: {}", title, error.what()));
  }

  void begin() {
    add_containers(service_, source_.policy);
    apply_order();
    if (!source_.snapshot) {
      begin_with_new_files();
      return;
    }
    // The parent may be replaced or deleted while this runs.
    const StepCache::Key key{hex_digest(boost::json::serialize(*source_.snapshot)), build_.template_id};
    StepCache::Step copy = workshop_.cache.find(key);
    if (!copy) {
      copy =
          workshop_.cache.add(workshop_.snapshots.derive(*source_.snapshot, StepCache::options_for(key, 0, "")), false);
    }
    stand_on(std::move(copy));
  }

  void apply_order() {
    const Order& order = build_.order;
    AgentSpec spec = spec_of(source_);
    const auto tell = [&](const char* name, int64_t amount, const std::optional<std::string>& why) {
      if (why) build_.log(Level::warn, sys::format("{} {} is not enforced: {}", name, amount, *why));
    };
    if (order.cpus != 0) tell("cpuCount", order.cpus, limit_processors(service_, spec, order.cpus));
    if (order.memory_mb != 0) tell("memoryMB", order.memory_mb, limit_memory(service_, spec, order.memory_mb));
    if (order.free_disk_mb != 0) tell("minFreeDiskMb", order.free_disk_mb, "sandboxes share the runner's disk");
    source_.policy = spec.policy;
  }

  // Only a sandbox tells which image a name means by now.
  void begin_with_new_files() {
    if (is_forced_) fetch_image_again();
    Bench bench(workshop_, build_, source_);
    const auto pin = plan::read_image_pin(own_files_of(service_, bench.inside().spec.sandbox));
    const StepCache::Key key = key_for({pin ? pin->digest : ""});
    StepCache::Step made = is_forced_ ? nullptr : workshop_.cache.find(key);
    if (!made) {
      if (has_root_) bench.ask(script(scripts::open_local_folders, {}));
      made = workshop_.cache.add(bench.save(key, ""), is_forced_);
    }
    stand_on(std::move(made));
  }

  void fetch_image_again() const {
    const std::string image = Fields(source_.policy).part("image").text("source");
    if (!is_image_reference(image)) return;
    const sys::Fd errors = sys::memory_file();
    sys::Child pull = sys::spawn({.arguments = {service_.host.executable, "images", "pull", image},
                                  .environment = sys::whole_environment(),
                                  .descriptors = {-1, -1, errors.get()}});
    std::optional<int> status;
    while (!status && !build_.has_ended()) status = pull.wait_for(Milliseconds(100));
    if (status == 0) return;
    // One that was built here is in no registry.
    const Strings lines = sys::split(sys::read_from_start(errors, 16 * sys::mebibyte), '\n');
    build_.log(Level::warn,
               "the image was not fetched again, so a stored one is used: " + (lines.empty() ? "" : lines.back()));
  }

  void follow(const Instruction& step) {
    using enum Instruction::Kind;
    is_forced_ = is_forced_ || step.is_forced;
    const Strings words = step.kind == run ? step.arguments : expanded(step);
    // clang-format off
    switch (step.kind) {
      case run: run_command(words[0], words[1]); break;
      case copy: copy_files(words, step.files_hash); break;
      case env: set_variables(words); break;
      case workdir: set_workdir(words[0]); break;
      case user: set_user(words[0]); break;
    }
    // clang-format on
  }

  // The SDKs leave variables to the builder, which alone knows the image's.
  Strings expanded(const Instruction& step) {
    Strings words = step.arguments;
    std::string line = "printf '%s\\0' ''";  // The shell may print a warning first.
    std::vector<std::string*> open;
    for (size_t i = step.kind == Instruction::Kind::copy ? 1 : 0; i < words.size(); ++i) {
      if (words[i].find('$') == std::string::npos || (step.kind == Instruction::Kind::env && i % 2 == 0)) continue;
      line += " " + with_live_variables(words[i]);
      open.push_back(&words[i]);
    }
    if (open.empty()) return words;
    const std::string values = Bench(workshop_, build_, source_).ask(command_for({"/bin/sh", "-c", line}, ""));
    size_t start = values.find('\0') + 1;
    for (std::string* word : open) {
      const size_t end = values.find('\0', start);
      if (end == std::string::npos) throw sys::Error("the image's /bin/sh did not fill in the variables");
      *word = values.substr(start, end - start);
      start = end + 1;
    }
    return words;
  }

  void run_command(const std::string& line, const std::string& given_user) {
    const bool wants_root = !has_root_ && (given_user.empty() ? pretends_root_ : is_root(given_user));
    if (wants_root) build_.log(Level::warn, "this template has no root, so the step runs as user");
    try {
      cached({"RUN", line, given_user}, [&](Bench& bench) {
        bench.run(command_for(shell_arguments(line), wants_root ? "" : given_user));
        return "";
      });
    } catch (const sys::Error& error) {
      const std::string text = sys::lowercase(error.what());
      const auto tells = [&](const char* words) { return text.find(words) != std::string::npos; };
      if (has_root_ || !(wants_root || tells("read-only") || tells("permission denied") || tells("sudo"))) throw;
      throw sys::Error(sys::format("{}\n{}", error.what(), way_to_root()));
    }
  }

  void copy_files(const Strings& words, const std::string& hash) {
    const std::string owner = !has_root_ && is_root(words[2]) ? "" : words[2];
    cached({"COPY", hash, words[0], words[1], owner, words[3]}, [&](Bench& bench) {
      const sys::Fd archive = workshop_.uploads.open(hash);
      if (!archive) throw sys::Error("its files have not been uploaded to this runner; build again");
      std::array<char, 2> magic{};
      sys::must("read the upload", ::pread, archive.get(), magic.data(), magic.size(), 0);
      const std::string reader = std::string_view(magic.data(), magic.size()) == "\x1f\x8b" ? "gzip -dc" : "cat";
      const std::string size =
          bench.ask(script(scripts::measure_archive, {reader, std::to_string(most_unpacked_bytes + 1)}), archive.get());
      const auto bytes = sys::parse_number<uint64_t>(sys::trim(size));
      if (!bytes) throw sys::Error("the upload is damaged; send it again with forceUpload: " + size);
      if (*bytes > most_unpacked_bytes) {
        throw sys::Error(
            sys::format("its files are over {}; copy them in several steps", sys::size_text(most_unpacked_bytes)));
      }
      const std::string from = sys::normal_path("/" + words[0]);
      bench.ask(script(scripts::copy, {reader, user(), workdir(), from, words[1], owner, words[3]}), archive.get());
      return "";
    });
  }

  void set_variables(const Strings& words) {
    ipc::Labels variables = Fields(source_.settings).pairs("envs");
    for (size_t i = 0; i < words.size(); i += 2) {
      const bool is_secret = looks_secret(words[i], words[i + 1]);
      (is_secret ? variables : secrets_).erase(words[i]);
      (is_secret ? secrets_ : variables)[words[i]] = words[i + 1];
      if (is_secret) {
        build_.log(Level::warn, words[i] +
                                    " looks like a secret, so only the build and the start command get it; for "
                                    "other commands, give it to Sandbox.create in envs");
      }
    }
    source_.settings["envs"] = json_of(variables);
  }

  void set_workdir(const std::string& folder) {
    const bool is_there = folder == "/" || folder == "/home/user";
    source_.settings["workdir"] = is_there ? folder : cached({"WORKDIR", folder}, [&](Bench& bench) {
      return bench.ask(script(scripts::workdir, {user(), workdir(), folder}));
    });
  }

  void set_user(const std::string& wanted) {
    const std::string name = wanted.substr(0, wanted.find(':'));
    pretends_root_ = !has_root_ && is_root(name);
    if (!has_root_ && !pretends_root_ && name != usual_user) throw sys::Error("it has only one user. " + way_to_root());
    if (!is_root(name) && name != usual_user)
      cached({"USER", name}, [&](Bench& bench) { return bench.ask(script(scripts::user, {name})); });
    source_.settings["user"] = has_root_ ? wanted : usual_user;
  }

  void finish() {
    Start start = Start::of(source_.settings);
    if (!recipe_.start_command.empty() || !recipe_.ready_command.empty()) {
      start = {recipe_.start_command, recipe_.ready_command, user(), workdir(), secrets_};
      source_.settings["start"] = start.stored();
    }
    if (!start.is_empty()) {
      // What it writes is not kept, since it runs again in each sandbox.
      build_.log(Level::info, "trying the start and ready commands, which run again at each create");
      const Bench bench(workshop_, build_, source_);
      start_and_wait(workshop_.sandboxes, bench.inside(), start, build_.stop_token());
    }
    workshop_.catalog.publish(source_, build_);
  }

  // Returns the step's answer.
  std::string cached(const Strings& step, const std::function<std::string(Bench&)>& work) {
    const StepCache::Key key = key_for(step);
    const KeyedLocks::Hold held(workshop_.cache.running, key.hash);
    StepCache::Step made = is_forced_ ? nullptr : workshop_.cache.find(key);
    if (made) {
      build_.log(Level::info, "CACHED");
    } else {
      Bench bench(workshop_, build_, source_);
      const std::string answer = work(bench);
      made = workshop_.cache.add(bench.save(key, answer), true);
    }
    stand_on(std::move(made));
    return last_->answer();
  }

  // All that decides what a step makes, but for the network and the limits.
  [[nodiscard]] StepCache::Key key_for(const Strings& step) const {
    boost::json::object policy = source_.policy;
    policy.erase("limits");
    boost::json::array inputs{last_ ? last_->id() : "", json_of(step), policy, user(), workdir(), json_of(secrets_)};
    inputs.emplace_back(Fields(source_.settings).object("envs"));
    const Bounds bounds = bounds_of(service_, spec_of(source_));
    for (const auto& setting : bounds.profiles().settings)
      inputs.push_back({config::option_for(setting.key).profile_key, setting.entry, setting.value});
    return {hex_digest(boost::json::serialize(inputs)), build_.template_id};
  }

  void stand_on(StepCache::Step step) {
    source_.snapshot = step->snapshot;
    last_ = std::move(step);
  }

  [[nodiscard]] e2b::GuestCommand command_for(Strings arguments, const std::string& as_user) const {
    return {.arguments = std::move(arguments), .user = as_user, .envs = secrets_};
  }

  [[nodiscard]] e2b::GuestCommand script(const char* text, const Strings& arguments) const {
    e2b::GuestCommand command{.arguments = {"/bin/sh", "-c", std::string(scripts::prelude) + text, "sh"},
                              .user = has_root_ ? "root" : usual_user,
                              .directory = "/",
                              .envs = {{"LC_ALL", "C"}}};
    command.arguments.insert(command.arguments.end(), arguments.begin(), arguments.end());
    return command;
  }

  [[nodiscard]] std::string user() const {
    const std::string name = Fields(source_.settings).text("user");
    return name.empty() ? usual_user : name;
  }
  [[nodiscard]] std::string workdir() const { return Fields(source_.settings).text("workdir"); }

  static bool is_root(const std::string& name) { return sys::is_one_of(name.substr(0, name.find(':')), {"root", "0"}); }
  static std::string way_to_root() {
    return "This template has no root, and its system is read-only. To change that, build from an image such as "
           "debian:12: " +
           fix_for_image("debian:12");
  }

  Workshop& workshop_;
  const Service& service_ = workshop_.sandboxes.service;
  Build& build_;
  const Recipe& recipe_;
  Source source_;  // As the steps so far have left it.
  StepCache::Step last_;
  ipc::Labels secrets_;
  bool has_root_ = has_root(service_, spec_of(source_));
  bool pretends_root_ = false;
  bool is_forced_ = recipe_.is_forced;
};

}  // namespace

Source source_for(const Workshop& workshop, const Recipe& recipe, Build& build) {
  const Service& service = workshop.sandboxes.service;
  if (recipe.image.empty()) return workshop.catalog.get(recipe.parent);
  // It is what the SDKs send if nothing is named, and what E2B makes its `base` from.
  if (sys::is_one_of(recipe.image, {"e2bdev/base", "e2bdev/base:latest"}) && !is_image_offered(service, recipe.image)) {
    build.log(Level::warn,
              "this runner does not offer the image e2bdev/base, so the build starts from the template base");
    return workshop.catalog.get("base");
  }
  Source source{.policy = policy_for_image(service, recipe.image)};
  if (!has_root(service, spec_of(source))) {
    throw ApiError(403, "beyond_ceiling",
                   "a build from an image needs root; have the operator put `process.root = true` in the profile of "
                   "--ceiling");
  }
  return source;
}

void carry_out(Workshop& workshop, Build& build, const Recipe& recipe, Source source) try {
  Builder(workshop, build, recipe, std::move(source)).run();
} catch (const std::exception& error) {
  build.fail(error.what());
}

}  // namespace hutch::runner::templates
