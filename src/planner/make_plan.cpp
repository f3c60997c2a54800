#include "planner/make_plan.h"

#include <algorithm>

#include "plan/json.h"
#include "plan/names.h"
#include "plan/stack_paths.h"
#include "planner/credentials/lending.h"
#include "planner/credentials/logins.h"
#include "planner/credentials/trust.h"
#include "planner/editor/desktop.h"
#include "planner/editor/editor.h"
#include "planner/files/base_view.h"
#include "planner/files/conversations.h"
#include "planner/files/generated.h"
#include "planner/files/git_mounts.h"
#include "planner/files/git_settings.h"
#include "planner/files/grants.h"
#include "planner/files/guest.h"
#include "planner/files/holding.h"
#include "planner/files/host_side.h"
#include "planner/files/masks.h"
#include "planner/files/project.h"
#include "planner/files/protections.h"
#include "planner/files/referrals.h"
#include "planner/files/repository.h"
#include "planner/files/root_caller.h"
#include "planner/files/shared_files.h"
#include "planner/image/image.h"
#include "planner/image/image_setup.h"
#include "planner/image/root_changes.h"
#include "planner/live/asking.h"
#include "planner/live/limits_note.h"
#include "planner/mcp/servers.h"
#include "planner/mcp/sharing.h"
#include "planner/network/certificates.h"
#include "planner/network/network.h"
#include "planner/network/relays.h"
#include "planner/packages/registries.h"
#include "planner/process/confinement.h"
#include "planner/process/containers.h"
#include "planner/process/environment.h"
#include "planner/process/gpu.h"
#include "planner/process/inner_bwrap.h"
#include "planner/process/limits.h"
#include "planner/programs/programs.h"
#include "planner/programs/python_environments.h"
#include "sys/glob.h"

// Each step takes what it reads and returns what it decides. Only this file puts them together.
namespace hutch::planner {
namespace {

using plan::ProjectMode;

template <class Item, class... More>
std::vector<Item> joined(std::vector<Item> first, const More&... more) {
  (first.insert(first.end(), more.begin(), more.end()), ...);
  return first;
}

template <class Item>
std::vector<Item> sorted(std::vector<Item> items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
  return items;
}

// All that the command is given, before anything is hidden or protected.
struct GrantedView {
  Layout layout;
  Path home;
  Path directory;
  ExecHelpers helpers;
  plan::NetworkPlan network;
  std::optional<plan::ContainersPlan> containers;
  std::optional<plan::DraftedState> own_store;
  std::vector<plan::Import> imports;
  std::vector<std::pair<Path, Path>> import_patterns;
  Variables environment;
  Strings program_variables;
  sys::Paths packages;
  GuardFiles guard_files;
  std::vector<Trusted> trusted;
  plan::Undo undo;
  Lent lent;
  std::vector<plan::TrustStore> trust_stores;
  std::vector<plan::LoginFile> login_files;
  std::string missing_login;
  Servers servers;
};

bool drafts_projects_state(const Policy& policy) {
  return policy.files.project_mode.value == ProjectMode::draft && policy.own_state.empty();
}

// Empty unless it is a draft. A sandbox with state of its own shares no root or store to begin with.
Path own_stack(const Policy& policy, const Site& site, const std::string& name) {
  return drafts_projects_state(policy) ? plan::stack_directory(site.state_directory, name) : Path();
}

// A step that looks at the layout comes after those whose mounts it must know of.
GrantedView plan_granted(const Policy& policy, const Site& site, const Project& project, const Checkout& checkout,
                         const std::optional<ImageRoot>& image, const std::string& name, Notes& notes) {
  const BaseView base =
      with_guest_folders(plan_base_view(policy, site.facts, image ? &image->step : nullptr), policy, site);
  Layout layout(joined(base.steps, plan_project(policy, site, project, name), checkout.steps));
  layout.add(plan_grants(policy, site, layout, notes));
  layout.add(plan_state(policy, site, layout, notes));

  plan::NetworkPlan network = plan_network(policy, site.facts, notes);
  PlannedLogins logins = plan_logins(policy, site, network, layout, notes);
  Relays relays = plan_relays(policy, site, checkout, logins, network, layout, notes);
  Lent lent = plan_lending(policy, site, checkout, network, layout, notes);
  if (policy.files.project_mode.value == ProjectMode::draft) {
    // A draft's files have the host's sizes and times, but other inodes. Git would read them all again.
    lent.git_settings.push_back({.key = "core.checkstat", .value = "minimal"});
    lent.git_settings.push_back({.key = "core.trustctime", .value = "false"});
  }
  network.relays = std::move(relays.relays);
  network.lending = lent.lending;
  network.listeners = joined(network.listeners, relays.listeners, lent.listeners);
  plan_packages(policy, site, network, notes);
  const bool intercepts = network.needs_authority();
  if (intercepts) open_to_names(network);
  std::ranges::stable_partition(network.listeners, [](const auto& listener) { return !listener.on_host(); });

  ExecHelpers helpers = plan_exec_helpers(policy, site);
  const Containers containers = plan_containers(policy, site, layout, own_stack(policy, site, name), notes);
  const Certificates certificates = plan_certificates(site, layout, network.leads_out(), notes);
  const Gpus gpus = plan_gpus(policy, site, notes);
  layout.add(joined(helpers.steps, containers.steps, certificates.steps, gpus.steps));
  if (image) layout.add(plan_image_files(*image, policy, site, base.home));

  Trust trust = intercepts       ? plan_trust(site, layout, certificates.variables)
                : network.asks() ? plan_later_trust(policy, site, layout, certificates.variables)
                                 : Trust{};
  if (intercepts) add_package_trust(trust, policy, site);
  const plan::Undo undo = plan_undo(policy, notes);
  IdeBridge editor = plan_ide(policy, site, layout, network, notes);
  layout.add(editor.steps);
  network.ide = std::move(editor.ide);
  if (network.ide) network.listen_inside(plan::Listener::Role::ide, plan::ide_port);
  const Variables provided =
      joined(image ? image->variables : Variables{}, certificates.variables, trust.variables, proxy_variables(network),
             package_variables(policy, site, network), relays.variables, logins.variables, lent.variables,
             containers.variables, checkpoint_variables(undo), editor.variables);
  Variables environment =
      with_gpu_paths(plan_environment(policy, site, base.home, provided, relays.secret_variables, notes), gpus);
  Imports imports = plan_imports(policy, site, layout, environment, relays.edits, notes);
  layout.add(imports.steps);
  Servers servers = plan_servers(policy, site, layout, network, imports, notes);
  network.servers = std::move(servers.remote);
  if (!network.servers.empty()) network.listen_inside(plan::Listener::Role::mcp, plan::mcp_port);
  Programs programs = plan_programs(policy, site, layout, imports, notes);
  layout.add(programs.steps);
  if (intercepts) add_java_trust(trust, site, layout);
  layout.add(
      joined(std::move(trust.steps), lent.steps, relays.steps, plan_maven_settings(policy, site, layout, base.home)));
  note_server_needs(imports, environment, network, site, notes);

  std::vector<Trusted> trusted =
      joined(own_files(policy, site), helpers.trusted, relays.trusted, lent.trusted, containers.trusted);
  return {.layout = std::move(layout),
          .home = base.home,
          .directory = policy.files.project_mode.value == ProjectMode::none ? base.home : project.start,
          .helpers = std::move(helpers),
          .network = std::move(network),
          .containers = containers.engine,
          .own_store = containers.own_store,
          .imports = std::move(imports.imports),
          .import_patterns = std::move(imports.patterns),
          .environment = std::move(environment),
          .program_variables = std::move(programs.variables),
          .packages = std::move(programs.packages),
          .guard_files = std::move(programs.guard_files),
          .trusted = std::move(trusted),
          .undo = undo,
          .lent = std::move(lent),
          .trust_stores = std::move(trust.stores),
          .login_files = std::move(logins.files),
          .missing_login = std::move(relays.missing_login),
          .servers = std::move(servers)};
}

bool is_guarded(const plan::Plan& plan) {
  return !(plan.guards.empty() && plan.survey.folders.empty()) && plan.project_mode != ProjectMode::draft;
}

void note_windows(const plan::Plan& plan, const Layout& granted, Notes& notes) {
  if (is_guarded(plan)) {
    notes.unenforced.push_back({"new-protected-paths",
                                "a protected path or nested repository that the command creates can take effect on the "
                                "host for about 50 ms, until hutch holds it",
                                "--draft"});
  }
  const auto can_be_replaced = [&](const MountStep& step) {
    const MountStep& holder = granted.cover(step.target.parent());
    const bool is_users = granted.shows_host(step.target.parent()) && holder.purpose != Purpose::system &&
                          !granted.is_drafted(step.target.parent());
    return can_be_dropped(step) && step.purpose != Purpose::pin && is_users && (conceals(step) || !holder.read_only);
  };
  if (std::ranges::any_of(plan.view.steps, can_be_replaced)) {
    notes.unenforced.push_back({"replaced-files",
                                "when the host replaces a hidden or protected file, the new one is open to the command "
                                "for about a millisecond, and so is the host's temporary file",
                                "--draft, or hide or protect the whole directory"});
  }
}

// What the supervisor must create or record on the host before the launch.
void add_host_preparations(plan::Plan& plan, const Site& site) {
  for (const auto& step : plan.view.steps) {
    if (step.purpose == Purpose::state)
      (S_ISREG(step.mode) ? plan.host_files : plan.host_directories).push_back(step.source);
    if (step.purpose == Purpose::images && step.source.is_within(site.kept))
      plan.host_directories.push_back(step.source);
    // What a draft holds can land later.
    const bool is_writable = !step.read_only && (step.purpose == Purpose::project || step.purpose == Purpose::path);
    const auto holds_it = [&](const Path& known) { return step.target.is_within(known); };
    if (is_writable && (step.origin.kind != Origin::Kind::hutch || std::ranges::none_of(plan.writable, holds_it)))
      plan.writable.push_back(step.target);
  }
  if (!plan.imports.empty() || std::ranges::count(plan.view.steps, Purpose::state, &MountStep::purpose) > 0)
    plan.kept_state = plan::base_state_directory(site.kept, plan.base);
  plan.placeholders = find_placeholders(plan.view.steps, site.files);
}

Path outside_git_directory(const Checkout& checkout, const Site& site, const Layout& layout) {
  if (!checkout.repository || checkout.repository->common.is_within(site.project)) return {};
  const Path& common = checkout.repository->common;
  return layout.can_write_host(common) || layout.is_drafted(common) ? common : Path();
}

// A draft lacks what a build has left in the project, and there is nothing to cover then.
void loosen_drafted_covers(Steps& steps, const Layout& granted) {
  const bool has_draft = std::ranges::count(steps, MountStep::Kind::overlay, &MountStep::kind) > 0;
  for (auto& step : steps) {
    const bool is_cover = conceals(step) || step.kind == MountStep::Kind::rebind;
    step.optional |= has_draft && is_cover && granted.is_drafted(step.target);
  }
}

// So that `mkdir` can make one that is there only as a mount point.
void mark_absent_folders(plan::Plan& plan) {
  for (auto& step : plan.view.steps) {
    if (step.purpose == Purpose::hold && S_ISDIR(step.mode) && !step.is_loose &&
        std::ranges::count(plan.holding.placeholders, step.target, &plan::Placeholder::path) > 0)
      step.mode |= plan::absent_mode;
  }
}

void number_copies(plan::View& view, bool may_get_more) {
  uint32_t copies = 0;
  for (auto& step : view.steps) {
    if (step.kind == MountStep::Kind::copy) step.slot = ++copies;
  }
  if (copies > 0 || may_get_more) view.copies_size = plan::Holding::max_bytes;
}

// Who needs hutch's own program inside, even if nothing is asked.
std::optional<Origin> user_of_helpers(const plan::Plan& plan, const Lent& lent) {
  if (plan.undo.is_on) return Origin::hutch("--undo");
  if (plan.speaks_acp) return Origin::hutch("--acp");
  return plan.servers.empty() ? lent.helper_asker : Origin::hutch("your MCP servers");
}

// hutch's own files under /run, which describe the finished plan or let the command ask for more.
void add_ways_to_ask(plan::Plan& plan, const AskingPlan& asking, const Layout& layout) {
  plan.asking = asking.asking;
  Steps steps = asking.steps;
  if (!steps.empty()) {
    plan.process.sockets.emplace_back(plan::Asking::folder);
    std::ranges::find(plan.process.environment, "PATH", &plan::Variable::name)->value +=
        sys::format(":{}", plan::Asking::programs);
  }
  if (const Path file(plan::limits_file); layout.cover(file).kind == MountStep::Kind::tmpfs)
    steps.push_back(generated_step(file, describe_limits(plan), Origin::hutch()));
  for (auto& step : steps) insert_step(plan.view.steps, std::move(step));
}

void add_inner_bwrap(plan::Plan& plan, InnerBwrap inner) {
  if (inner.steps.empty()) return;
  std::ranges::find(plan.process.environment, "PATH", &plan::Variable::name)
      ->value.insert(0, sys::parent_path(plan::inner_bwrap) + ":");
  for (auto& step : inner.steps) insert_step(plan.view.steps, std::move(step));
  plan.memos = joined(plan.memos, inner.memos);
}

void put_on_image(plan::Plan& plan, const ImageRoot& root, const Policy& policy, const Site& site) {
  plan.image = root.image;
  if (root.own_changes) plan.drafted_state.push_back(*root.own_changes);
  fit_to_image(plan.view, site, plan.home);
  if (!policy.process.root) return;
  // To git, one that it tracks must stay a file.
  for (auto& step : plan.view.steps) {
    step.defies_root = step.kind == MountStep::Kind::hide && !S_ISDIR(step.mode) &&
                       std::ranges::count(plan.git_help.hidden, step.target) == 0;
  }
  plan.process.is_root = true;
  plan.process.other_ids = root.other_ids;
  plan.process.uid = plan.process.gid = 0;
}

Strings scratch_patterns(const Policy& policy, const Site& site, const Path& home) {
  Strings patterns;
  for (const auto& spec : policy.files.scratch) {
    const auto start = spec.anchor == PathSpec::Anchor::home
                           ? home.text()
                           : site.locate({.anchor = spec.anchor, .variable = spec.variable});
    if (start) patterns.push_back(sys::join_path(sys::escape_glob(*start), spec.rest));
  }
  return patterns;
}

bool is_file(const Trusted& output) { return !output.path.empty() && !plan::is_stream_path(output.path); }

// The watch for new hazards starts from the folders that the search for secrets has listed.
void add_watch(plan::Plan& plan, const Site& site, const Layout& layout, Masks& masks) {
  if (!(plan.holds_settings || plan.protects_git) || !layout.can_write_host(site.project)) return;
  plan.survey = std::move(masks.found.survey);
  if (!plan.survey.folders.empty()) plan.shared_files = plan_shared_files(site, masks.found.dependencies);
}

void add_notes(plan::Plan& plan, Notes notes, const config::Caller& caller) {
  plan.lacks = sorted(std::move(notes.lacks));
  if (const auto guard = std::ranges::find_if(plan.lacks, &plan::Lack::stops_launch); guard != plan.lacks.end())
    throw MissingGuard("cannot start without a guard, since " + plan::text_of(*guard, caller.home), plan.lacks);
  plan.skipped = sorted(std::move(notes.skipped));
  plan.unenforced = std::move(notes.unenforced);
  plan.warnings = sorted(std::move(notes.warnings));
  plan.dangers = sorted(std::move(notes.dangers));
  plan.hints = sorted(std::move(notes.hints));
}

}  // namespace

plan::Plan make_plan(const Policy& policy, const Facts& facts) {
  Notes notes;
  const ProjectMode mode = policy.files.project_mode.value;
  const Project project = find_project(policy, facts);
  Site site = make_site(policy, facts, project.top.path);
  const std::string name =
      policy.name.empty() && mode == ProjectMode::draft ? plan::generate_name(site.project) : policy.name;
  const Checkout checkout = find_checkout(policy, site, name, notes);
  for (const auto& step : checkout.steps) site.writable.push_back(step.target);
  const std::optional<ImageRoot> image = plan_image(policy, site, own_stack(policy, site, name), notes);
  if (image) site.image = image->files.get();
  GrantedView granted = plan_granted(policy, site, project, checkout, image, name, notes);

  // Protections come after every grant, because they beat them all.
  const Trusted report = plan_output(policy.report, site, notes);
  const Trusted log = plan_output(policy.network.log, site, notes);
  const Trusted learned = plan_learning(policy, site, notes);
  const GitProtections git = plan_git_protections(policy, site, checkout, granted.layout, notes);
  Masks masks = plan_masks(policy, site, checkout, git.configs, granted.packages, granted.layout, notes);
  granted.layout.add(plan_python_environments(policy, site, granted.layout, masks.found.dependencies, notes));
  AlsoProtected also{git.paths,
                     git.programs,
                     checkout.repository ? checkout.repository->common : Path(),
                     granted.trusted,
                     {granted.directory, granted.helpers.wrapper, granted.helpers.killer},
                     masks.lifted,
                     masks.found.hazards,
                     git.hooked_work_trees};
  std::ranges::copy_if(std::array{report, log, learned}, std::back_inserter(also.trusted), is_file);
  PlannedProtections protections = plan_protections(policy, site, granted.layout, granted.imports, also, notes);
  protections.restrictions.hidden = joined(protections.restrictions.hidden, masks.hidden);
  drop_idle_covers(protections.restrictions.hidden, policy, site, granted.layout);
  for (const auto& step : masks.steps) {
    if (!sys::contains(sys::split(step.target, '/'), ".git")) protections.hidden.push_back(step.target);
  }
  protections.restrictions.masks = std::move(masks.steps);
  Layout layout = granted.layout.restricted(protections.restrictions);
  note_masks(masks, site, layout, notes);
  note_overruled_grants(policy, site, layout, notes);
  note_hidden_programs(granted.layout, layout, site, notes);
  note_hidden_guards(granted.guard_files, layout, site, notes);

  // Generated files show nothing of the host's, and describe the view as it has turned out.
  const Variables environment = complete_environment(granted.environment, granted.program_variables, policy, site,
                                                     layout, granted.imports, notes);
  const bool has_own_gitconfig =
      policy.is_guest || layout.shows_host(granted.home / ".gitconfig") ||
      std::ranges::count(granted.imports, granted.home / ".gitconfig", &plan::Import::target) > 0;
  const sys::Paths unwanted = sorted(joined(protections.hidden, sys::Paths{report.path, log.path, learned.path}));
  const GitSettings git_settings = has_own_gitconfig ? GitSettings{}
                                                     : plan_git_settings(site, checkout, layout, granted.home, unwanted,
                                                                         granted.lent.git_settings, notes);
  layout.add(joined(plan_system_files(policy, site, layout, granted.network, granted.home),
                    plan_generated_files(policy, site, layout, environment, notes), git_settings.steps, git.stand_ins));

  const bool reviews_git =
      policy.files.protects_git && checkout.repository && granted.layout.can_write_host(checkout.repository->directory);
  plan::Plan plan{.name = name,
                  .project = site.project,
                  .project_mode = mode,
                  .base = policy.base,
                  .profiles = policy.profiles,

                  .network = std::move(granted.network),
                  .containers = granted.containers,
                  .guards = protections.guards,
                  .unguarded = protections.unguarded,
                  .holds_settings = policy.files.holds_settings && mode != ProjectMode::none,
                  .protects_git = policy.files.protects_git && mode != ProjectMode::none,
                  .git_directory = reviews_git ? checkout.repository->directory : Path(),
                  .git_common_directory = reviews_git ? checkout.repository->common : Path(),

                  .git_repositories = git.repositories,
                  .outside_git_directory = outside_git_directory(checkout, site, granted.layout),
                  .undo = granted.undo,
                  .holding = HoldPlanner::finish(protections.holding, layout),
                  .commit_notices = sorted(joined(git_settings.commit_notices, git.commit_notices)),
                  .imports = std::move(granted.imports),
                  .trust_stores = std::move(granted.trust_stores),
                  .login_files = std::move(granted.login_files),
                  .missing_login = std::move(granted.missing_login),
                  .memos = std::move(masks.memos),
                  .home = granted.home,
                  .unkept = find_unkept(policy, site, layout, granted.home),
                  .scratch = scratch_patterns(policy, site, granted.home),
                  .runtime_directory = facts.caller.runtime_directory,
                  .state_directory = site.state_directory,
                  .host_directories = protections.own_directories,
                  .deep_matches = protections.deep_matches,
                  .report_file = report.path,
                  .learn_file = learned.path};
  // Not above: g++ 12 frees a nested initializer twice if a later one throws.
  plan.view.steps = facts.caller.uid == 0 ? steps_for_root(site, layout, notes) : layout.steps();
  finish_guest_view(plan.view.steps, policy, site);
  plan.may_set_clipboard = policy.process.may_set_clipboard;

  plan.limits = plan_limits(policy, facts, plan.view.steps, notes);
  plan.view.worktree_lists = git.worktree_lists;
  plan.network.log = log.path;
  plan.import_patterns = std::move(granted.import_patterns);
  plan.import_sources = plan_import_sources(policy, site);
  plan.conversations = plan_conversations(policy, site, layout);
  add_watch(plan, site, layout, masks);
  note_windows(plan, granted.layout, notes);
  plan.process = plan_confinement(policy, facts, plan.view.steps, is_guarded(plan), notes);
  plan.git_configs =
      add_config_copies(plan.view.steps, git, site, granted.layout, protections.restrictions, masks.lifted,
                        plan.process.filter != plan::SyscallFilter::nested && !plan.containers);
  plan.git_help = plan_git_help(plan.view.steps, site, checkout, git, granted.layout);
  plan.git_help.excludes = git_settings.excludes;
  plan.process.traps =
      learned.path.empty() ? traps_for(plan.view.steps, plan.git_help, !plan.survey.folders.empty()) : sys::Traps::all;
  if (!plan.containers) defer_mounts(plan.view.steps, plan.holding, site);
  if (reviews_git && plan.holds_settings)
    cover_fetch_head(plan.view.steps, plan.holding, site, plan.git_directory, git.has_remotes);
  number_copies(plan.view, is_guarded(plan));
  mark_absent_folders(plan);
  loosen_drafted_covers(plan.view.steps, granted.layout);
  plan.process.environment =
      has_own_gitconfig ? joined(environment, as_git_variables(granted.lent.git_settings)) : environment;
  if (mode != ProjectMode::ro) plan.memos = joined(plan.memos, plan_first_remotes(site, checkout));
  plan.process.guest = guest_kind(policy, site);
  plan.process.directory = granted.directory;
  plan.process.wrapper = granted.helpers.wrapper;
  plan.process.killer = granted.helpers.killer;
  if (plan.containers) plan.process.sockets.push_back(plan.containers->socket);
  if (granted.own_store) plan.drafted_state.push_back(*granted.own_store);
  add_host_preparations(plan, site);
  plan.servers = std::move(granted.servers.local);
  plan.judges_servers = granted.servers.are_judged;
  plan.speaks_acp = policy.process.speaks_acp;
  if (plan.network.ide) bound_ide(plan);
  if (policy.role) fit_to_agent(plan, *policy.role, site, notes);
  add_ways_to_ask(plan, plan_asking(policy, site, layout, user_of_helpers(plan, granted.lent), notes), layout);
  add_desktop(plan, policy, site, layout, notes);
  add_inner_bwrap(plan, plan_inner_bwrap(policy, site, layout, plan.process.filter, notes));

  if (image) put_on_image(plan, *image, policy, site);
  if (drafts_projects_state(policy)) draft_state(plan);
  stack_own_state(plan, policy, site);
  if (auto memo = site.readings->memo()) plan.memos.push_back(*std::move(memo));
  notes.warnings = joined(std::move(notes.warnings), policy.remarks);
  add_notes(plan, std::move(notes), facts.caller);
  return plan;
}

plan::Plan make_plan(const std::vector<config::Setting>& flags, const config::Caller& caller) {
  const sys::HostFiles files;
  return make_plan(config::make_policy(flags, caller), Facts::of_host(files, caller));
}

}  // namespace hutch::planner
