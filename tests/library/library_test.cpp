#include <gtest/gtest.h>
#include <hutch/hutch.h>
#include <poll.h>
#include <pty.h>
#include <sys/wait.h>
#include <unistd.h>
#include <utmp.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <thread>

namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

hutch::Command shell(const std::string& script) { return {.arguments = {"sh", "-c", script}}; }

bool becomes_readable(int fd) {
  pollfd entry{.fd = fd, .events = POLLIN, .revents = 0};
  return ::poll(&entry, 1, 90'000) == 1;
}

class Library : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = fs::temp_directory_path() / "library-XXXXXX";
    root = ::mkdtemp(name.data());
    fs::create_directory(root / "project");
    policy.project = root / "project";
    ::setenv("HUTCH_RUNTIME_DIR", (root / "run").c_str(), 1);
    ::unsetenv("HUTCH_EXEC_WRAPPER");
  }

  void TearDown() override { fs::remove_all(root); }

  [[nodiscard]] std::string script(const std::string& name, const std::string& body) const {
    std::ofstream(root / name) << "#!/bin/sh\n" << body << '\n';
    fs::permissions(root / name, fs::perms::owner_all);
    return root / name;
  }

  // Prints its name and the argv that it got, then runs that.
  [[nodiscard]] std::string wrapper(const std::string& name) const {
    return script(name, "echo " + name + R"( "$@"; exec "$@")");
  }

  fs::path root;
  hutch::Policy policy;
  const hutch::Command nothing{.arguments = {"/bin/true", "x"}};
};

TEST_F(Library, RunsCommandsInOneSandbox) {
  hutch::Sandbox sandbox = hutch::Host().create(policy);
  EXPECT_EQ(sandbox.project(), policy.project);
  EXPECT_EQ(sandbox.run(shell("cat > /tmp/note; exit 3"), {.input = "typed"}).exit.code, 3);
  EXPECT_EQ(
      sandbox.run({.arguments = {"sh", "-c", "cat note; echo $A"}, .environment = {"A=b"}, .directory = "/tmp"}).output,
      "typedb\n");
  EXPECT_EQ(sandbox.run({.arguments = {"missing"}}).exit.code, 127);
  EXPECT_TRUE(sandbox.run(shell("seq 10000"), {.max_output = 10}).truncated);
  EXPECT_TRUE(sandbox.stop().teardown_verified);
  EXPECT_THROW((void)hutch::Host().create({.project = policy.project, .options = {"--nonsense"}}), hutch::Error);
}

TEST_F(Library, TwoHostsKeepTheirWrappersWhateverTheEnvironmentSays) {
  ::setenv("HUTCH_EXEC_WRAPPER", wrapper("B").c_str(), 1);
  const hutch::Host a{.exec = hutch::ExecHelpers{.wrapper = wrapper("A")}};
  const hutch::Host c{.exec = hutch::ExecHelpers{.wrapper = wrapper("C")}};
  for (const auto& [host, expected] : {std::pair(a, "A /bin/true x\n"), std::pair(c, "C /bin/true x\n")}) {
    EXPECT_EQ(host.run(policy, nothing).result.output, expected);
    const hutch::Sandbox sandbox = host.create(policy);
    EXPECT_EQ(sandbox.run(nothing).output, expected);
    EXPECT_EQ(sandbox.run(nothing).output, expected);
    EXPECT_EQ(sandbox.probe(nothing).output, expected);
  }
}

TEST_F(Library, EmptyHelpersAreFinalAndOmittedOnesAreReadAtEachCreate) {
  ::setenv("HUTCH_EXEC_WRAPPER", wrapper("B").c_str(), 1);
  const hutch::Result plain = hutch::Host{.exec = hutch::ExecHelpers{}}.run(policy, shell("echo plain")).result;
  EXPECT_EQ(plain.output, "plain\n");
  const hutch::Host host;
  const hutch::Sandbox earlier = host.create(policy);
  ::setenv("HUTCH_EXEC_WRAPPER", wrapper("C").c_str(), 1);
  EXPECT_EQ(host.run(policy, nothing).result.output, "C /bin/true x\n");
  EXPECT_EQ(earlier.run(nothing).output, "B /bin/true x\n");
}

TEST_F(Library, CancelCallsTheKillerAndReportsItsFailure) {
  const hutch::Host host{.exec = hutch::ExecHelpers{.killer = script("killer", R"(echo "$@" > /tmp/called; exit 1)")}};
  const hutch::Sandbox sandbox = host.create(policy);
  hutch::Process process = sandbox.exec({.arguments = {"sleep", "1000"}});
  const hutch::Exit exit = process.cancel(20s);
  EXPECT_EQ(exit.signal, SIGTERM);
  EXPECT_EQ(exit.warnings.size(), 1U);
  EXPECT_EQ(sandbox.run(shell("cat /tmp/called")).output, std::to_string(process.pid()) + " TERM\n");
}

TEST_F(Library, NothingOfAProbeRemains) {
  const hutch::Sandbox sandbox = hutch::Host().create(policy);
  const hutch::Result quick = sandbox.probe(shell("setsid sleep 4321 & echo 1.0"), 90s);
  EXPECT_EQ(quick.output, "1.0\n");
  EXPECT_FALSE(quick.timed_out);
  EXPECT_TRUE(sandbox.probe(shell("setsid sleep 4321 & sleep 4321"), 100ms).timed_out);
  const hutch::Command look = shell("cat /proc/*/comm | grep -c sleep");
  EXPECT_EQ(sandbox.run(look).output, "0\n");
  const hutch::Process control = sandbox.exec({.arguments = {"sleep", "4321"}});
  ASSERT_EQ(sandbox.run(shell("until grep -qsx sleep /proc/*/comm; do :; done"), {.deadline = 90s}).exit.code, 0);
  EXPECT_EQ(sandbox.run(look).output, "1\n");
}

TEST_F(Library, AnEventLoopCanPollForDenialsAndExits) {
  hutch::Sandbox sandbox = hutch::Host().create(policy);
  hutch::Process process = sandbox.exec(shell("getent hosts other.test; exit 4"));
  ASSERT_TRUE(becomes_readable(process.fd()));
  EXPECT_EQ(process.try_wait().value_or(hutch::Exit{}).code, 4);
  ASSERT_TRUE(becomes_readable(sandbox.fd()));
  EXPECT_EQ(sandbox.take_denials().at(0).fix, "--allow other.test");
  EXPECT_FALSE(sandbox.has_ended());
}

TEST_F(Library, ThreadsShareItAndTheProcessIsLeftAsItWas) {
  const auto state = [] {
    std::string text = fs::current_path();
    for (char** entry = environ; *entry != nullptr; ++entry) text += *entry;
    for (int number = 1; number < SIGSYS; ++number) {
      struct sigaction action{};
      ::sigaction(number, nullptr, &action);
      text += action.sa_handler == SIG_DFL ? '-' : 'x';
    }
    return text + std::to_string(std::distance(fs::directory_iterator("/proc/self/fd"), {}));
  };
  const std::string before = state();
  {
    const hutch::Sandbox shared = std::async(std::launch::async, [&] { return hutch::Host().create(policy); }).get();
    std::vector<std::jthread> threads(8);
    for (size_t i = 0; i < threads.size(); ++i) {
      threads[i] = std::jthread([&, word = std::to_string(i)] {
        for (int round = 0; round < 20; ++round) EXPECT_EQ(shared.run(shell("printf " + word)).output, word);
        EXPECT_TRUE(hutch::Host().run(policy, nothing).report.teardown_verified);
      });
    }
  }
  EXPECT_EQ(state(), before);
}

TEST_F(Library, OneThreadCancelsWhileAnotherWaits) {
  const hutch::Sandbox sandbox = hutch::Host().create(policy);
  for (int round = 0; round < 200; ++round) {
    hutch::Process process = sandbox.exec({.arguments = {"sleep", "100"}});
    auto waited = std::async(std::launch::async, [&] { return process.wait(); });
    ASSERT_EQ(process.cancel().signal, SIGTERM);
    ASSERT_EQ(waited.get().signal, SIGTERM);
  }
}

TEST_F(Library, UnreadDenialsAreBoundedAndStillCounted) {
  hutch::Sandbox sandbox = hutch::Host().create(policy);
  const hutch::Command look_up{
      .arguments = {
          "/usr/bin/python3", "-c",
          "import socket\nfor _ in range(50):\n try: socket.gethostbyname('no.example')\n except OSError: pass"}};
  for (int round = 0; round < 30; ++round) {
    ASSERT_EQ(sandbox.run(look_up).exit.code, 0);
    ASSERT_FALSE(sandbox.has_ended());
  }
  EXPECT_EQ(sandbox.take_denials().size(), 1000U);
  EXPECT_GE(sandbox.stop().denied.at(0).count, 1500U);
}

TEST_F(Library, ALiveSandboxIsWidenedAskedAndExplained) {
  const std::string tool = script("tool", "echo ran");
  policy.options = {"--ask"};
  hutch::Sandbox sandbox = hutch::Host().create(policy);
  EXPECT_EQ(sandbox.run(shell(tool)).exit.code, 127);
  EXPECT_EQ(sandbox.why(tool).fix, "--ro ~/" + root.filename().string() + "/tool");
  EXPECT_THROW(sandbox.grant({"--ro", tool, "--hide", "x"}), hutch::Error);

  hutch::Process asker = sandbox.exec(shell("hutch request --reason tests --ro " + tool));
  ASSERT_TRUE(becomes_readable(sandbox.fd()));
  const hutch::Request request = sandbox.requests().at(0);
  EXPECT_EQ(request.reason, "tests");
  EXPECT_TRUE(sandbox.grant(request.options).empty());
  EXPECT_EQ(asker.wait().code, 0);
  EXPECT_EQ(sandbox.run(shell(tool)).output, "ran\n");

  asker = sandbox.exec(shell("hutch request --allow a.example"));
  ASSERT_TRUE(becomes_readable(sandbox.fd()));
  sandbox.refuse(sandbox.requests().at(0).id);
  EXPECT_EQ(asker.wait().code, 1);
  sandbox.grant({"--allow=a.example"});
  EXPECT_TRUE(sandbox.why("a.example").reachable);
  sandbox.revoke({"--allow", "a.example"});
  EXPECT_FALSE(sandbox.why("a.example").reachable);
  EXPECT_NE(sandbox.stop().json.find(R"("revoked":true)"), std::string::npos);
  EXPECT_THROW(sandbox.requests(), hutch::Error);
}

TEST_F(Library, ALiveSandboxTakesCheckpoints) {
  EXPECT_THROW(hutch::Host().create(policy).checkpoint(), hutch::Error);
  for (const std::string mode : {"--undo", "--draft"}) {
    policy.options = {mode};
    hutch::Sandbox sandbox = hutch::Host().create(policy);
    ASSERT_EQ(sandbox.run(shell("echo first > file")).exit.code, 0);
    EXPECT_EQ(sandbox.checkpoint("first"), "first");
    EXPECT_THROW(sandbox.checkpoint("first"), hutch::Error);
    ASSERT_EQ(sandbox.run(shell("echo second > file")).exit.code, 0);
    EXPECT_EQ(sandbox.checkpoint(), "saved-1");
    const std::string check =
        hutch::Host::installed_executable() + " diff --from first " + sandbox.name() + " | grep -qx -- -first";
    EXPECT_EQ(std::system(check.c_str()), 0);  // NOLINT(cert-env33-c): it is a pipeline.
  }
}

TEST_F(Library, ASandboxEndsWithTheProcess) {
  std::array<int, 2> pipe{};
  ASSERT_EQ(::pipe(pipe.data()), 0);
  const pid_t owner = ::fork();
  if (owner == 0) {
    const hutch::Sandbox sandbox = hutch::Host().create(policy);
    hutch::Process process = sandbox.exec(shell("setsid sleep 4321 & echo; wait"), {.output = pipe[1]});
    ::_exit(process.wait().code);
  }
  ::close(pipe[1]);
  char byte = 0;
  ASSERT_EQ(::read(pipe[0], &byte, 1), 1);
  ::kill(owner, SIGKILL);
  ::waitpid(owner, nullptr, 0);
  ASSERT_TRUE(becomes_readable(pipe[0]));
  EXPECT_EQ(::read(pipe[0], &byte, 1), 0);
  ::close(pipe[0]);
  while (!fs::is_empty(root / "run")) std::this_thread::sleep_for(10ms);
}

hutch::ErrorCode code_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const hutch::Error& error) {
    return error.code();
  }
  return hutch::ErrorCode::other;
}

// Types `keys`, and reads until `awaited` has come.
bool type(int terminal, const std::string& keys, const std::string& awaited) {
  std::string screen;
  if (::write(terminal, keys.data(), keys.size()) == -1) return false;
  for (char c = 0; screen.find(awaited) == std::string::npos; screen += c) {
    if (!becomes_readable(terminal) || ::read(terminal, &c, 1) != 1) return false;
  }
  return true;
}

bool has_job_control(int terminal) {
  return type(terminal, "sh -c 'echo go$?; exec sleep 1000'\n", "go0") && type(terminal, "\x1a", "Stopped") &&
         type(terminal, "kill -9 %1; sh -c 'echo go$?; exec sleep 1000'\n", "go0") && type(terminal, "\x03", "^C") &&
         type(terminal, "echo status$?\n", "status130") && type(terminal, "exit 5\n", "exit");
}

TEST_F(Library, ANewTerminalHasJobControlAndCanBeResized) {
  const hutch::Host host;
  const hutch::Sandbox sandbox = host.create(policy);
  hutch::Process bash = sandbox.exec_in_terminal({.arguments = {"bash", "--norc"}}, {.rows = 30, .columns = 100});
  EXPECT_TRUE(type(bash.terminal(), "stty size\n", "30 100"));
  bash.resize({.rows = 20, .columns = 150});
  EXPECT_TRUE(type(bash.terminal(), "stty size\n", "20 150"));
  EXPECT_TRUE(has_job_control(bash.terminal()));
  EXPECT_EQ(bash.wait().code, 5);
  EXPECT_EQ(code_of([&] { sandbox.exec(shell("true")).resize({}); }), hutch::ErrorCode::bad_argument);
}

TEST_F(Library, ATerminalThatIsPassedHasJobControlEvenIfItIsTheCallersOwn) {
  const hutch::Host host;
  for (const bool is_own : {false, true}) {
    int master = -1;
    int slave = -1;
    ASSERT_EQ(::openpty(&master, &slave, nullptr, nullptr, nullptr), 0);
    const pid_t caller = ::fork();
    if (caller == 0) {
      if (is_own) ::login_tty(::dup(slave));
      int code = host.create(policy).exec({.arguments = {"bash", "--norc"}}, {slave, slave, slave}).wait().code;
      termios modes{};
      if (is_own && (::tcgetattr(slave, &modes) != 0 || (modes.c_lflag & ICANON) == 0)) code = 1;
      ::_exit(code);
    }
    EXPECT_TRUE(type(master, "", "$ ") && has_job_control(master)) << is_own;
    int status = 0;
    ::waitpid(caller, &status, 0);
    EXPECT_EQ(status, W_EXITCODE(5, 0));
  }
}

TEST_F(Library, PlansDraftsAndErrorCodes) {
  using enum hutch::ErrorCode;
  const hutch::Host host;
  policy.options = {"--draft", "--name", root.filename()};
  EXPECT_NE(host.plan(policy).find(R"("draft")"), std::string::npos);
  EXPECT_FALSE(fs::exists(root / "run"));
  hutch::Sandbox sandbox = host.create(policy);
  const std::string name = sandbox.name();
  EXPECT_EQ(sandbox.run(shell("echo one > file")).exit.code, 0);
  EXPECT_EQ(host.checkpoint(name, "first"), "first");
  EXPECT_EQ(sandbox.run(shell("echo two > file")).exit.code, 0);
  EXPECT_EQ(code_of([&] { sandbox.grant({"--nested"}); }), bad_argument);
  EXPECT_EQ(code_of([&] { sandbox.refuse(7); }), not_found);
  sandbox.stop();
  EXPECT_EQ(code_of([&] { sandbox.why("/"); }), sandbox_ended);
  host.fork(name, name + "-b", "first");
  EXPECT_EQ(host.checkpoints(name).back().label, "first");
  EXPECT_NE(host.diff(name, {.from = "first"}).patch.find("-one\n+two\n"), std::string::npos);
  EXPECT_EQ(host.apply(name + "-b").files, 1U);
  EXPECT_EQ(code_of([&] { host.apply(name); }), conflict);
  EXPECT_EQ(std::ranges::count(host.drafts(), sandbox.project(), &hutch::Draft::project), 2);
  host.discard(name);
  EXPECT_EQ(code_of([&] { host.discard(name); }), not_found);
  policy.options = {"--ro", "/missing"};
  EXPECT_EQ(code_of([&] { static_cast<void>(host.create(policy)); }), refused);
}

}  // namespace
