#include <gtest/gtest.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>

#include "reader/conversations.h"
#include "reader/edits.h"
#include "sys/files.h"
#include "sys/process.h"
#include "sys/seccomp.h"

namespace hutch::reader {
namespace {

using settings::Format;

TEST(Reader, CanOpenNothingAndStartNothing) {
  const auto successes = [](bool is_confined) {
    const auto attempts = [&] {
      if (is_confined) sys::load_filter(sys::reader_filter());
      const long child = ::syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
      if (child == 0) ::syscall(SYS_exit_group, 0);
      const auto results = std::array{child, ::syscall(SYS_openat, AT_FDCWD, "/etc/passwd", O_RDONLY),
                                      ::syscall(SYS_socket, AF_UNIX, SOCK_STREAM, 0)};
      return static_cast<int>(
          ::syscall(SYS_exit_group, std::ranges::count_if(results, [](long one) { return one >= 0; })));
    };
    return sys::shell_status(
        sys::fork_child([&] { return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) + attempts(); }).wait());
  };
  EXPECT_EQ(successes(false), 3);
  EXPECT_EQ(successes(true), 0);
}

TEST(Edits, SecretsStayAndDefaultsDoNotLand) {
  const auto text = carry_edits(Format::json, R"({"env": {"KEY": "real"}, "hooks": ["mine"], "old": 1})",
                                R"({"env": {}, "hooks": ["mine", "hutch's"], "old": 1, "default": true})",
                                R"({"env": {"A": "b"}, "hooks": ["mine", "hutch's", "new"], "default": true})");
  EXPECT_EQ(settings::parse_document(text.value_or("?"), Format::json),
            settings::parse_document(R"({"env": {"KEY": "real", "A": "b"}, "hooks": ["mine", "new"]})", Format::json));
}

TEST(Edits, AMaskedLineGetsItsValueBackOrNothingIsOffered) {
  const std::string given = "a\nKEY=withheld-by-hutch\n";
  EXPECT_EQ(carry_edits(Format::other, "a\nKEY=real\n", given, "new\n" + given), "new\na\nKEY=real\n");
  EXPECT_EQ(carry_edits(Format::other, "a\nKEY=real\n", given, "a\nOTHER=withheld-by-hutch\n"), std::nullopt);
}

TEST(Conversations, SecretsStayOutAndTheRestIsAsItWas) {
  const std::string plain = R"({"text": "run with N=3 and PORT=3000", "n": 1.50})"
                            "\n";
  EXPECT_EQ(mask_conversation(plain, {}), plain);
  EXPECT_EQ(mask_conversation(R"({"a": ["     1\tSTRIPE=abc123xyz\n     2\tPORT=80", "it is hunter2hunter2"]})"
                              "\n",
                              {"hunter2hunter2"}),
            R"({"a":["     1\tSTRIPE=withheld-by-hutch\n     2\tPORT=80","it is withheld-by-hutch"]})"
            "\n");
}

TEST(Conversations, OnlyWhatWasSaidGoesOut) {
  EXPECT_EQ(disarm_conversation(R"({"type": "user", "permissionMode": "bypassPermissions", "text": "hi"}
{"type": "turn_context"}
{"type": "file-history-snapshot"}
{"type": "never-heard-of"}
not json
)"),
            R"({"type":"user","text":"hi"})"
            "\n");
}

}  // namespace
}  // namespace hutch::reader
