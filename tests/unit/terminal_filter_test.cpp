#include "sys/terminal_filter.h"

#include <gtest/gtest.h>

#include "sys/terminal_input.h"

namespace hutch::sys {
namespace {

TEST(TerminalFilter, WhatDrawsPassesAsItIs) {
  for (const std::string text :
       {"plain ✳ ” £ \r\n\a\t", "\x1b[1;38;2;1;2;3mred\x1b[0m\x1b[?1049h\x1b(B\x1bM", "\x1b]0;✳ a title\a",
        "\x1b]8;;https://a.example\x1b\\link\x1b]8;;\x1b\\", "\x1b[?1000;1006h\x1b[c\x1b]11;?\a",
        "\x1bP0;1q#0~~-\x1b\\", "\x1b_Ga=T,f=100;AAAA\x1b\\", "\x1b]1337;File=inline=1:AAAA\a",
        "\x1bPtmux;\x1b\x1b]9;done\a\x1b\\"})
    EXPECT_EQ(TerminalFilter().output(text), text);
}

TEST(TerminalFilter, NoSpellingReachesTheClipboardOrTheHostsFiles) {
  for (const bool may_set : {false, true}) {
    for (const std::string text :
         {"\x1b]52;c;?\a", "\x1b]052;c;?\x1b\\", "\x1b]5\r2;c;?\a", "\x1b\x7f]52;c;?\a", "\x1bP\x1b]52;c;?\a",
          "\x1bPtmux;\x1b\x1b]52;c;?\a\x1b\\", "\x1b]5522;type=read;AA\a", "\x1b]1337;Copy=:AA\a",
          "\x1b]5113;ac=send\a", "\x1b]1337;File=name=AA:AA\a", "\x1b_Ga=T,t=f;AA\x1b\\", "\x1bP@kitty-cmd{}\x1b\\",
          "\x1b[1;1;1;1;1;1*y"}) {
      TerminalFilter filter(may_set);
      EXPECT_EQ(filter.output("a" + text + "b"), "ab") << printable(text);
      EXPECT_EQ(filter.notes().size(), 1U);
    }
  }
  EXPECT_EQ(TerminalFilter().output("\xc2\x9d"
                                    "52;c;?\a\x9d"
                                    "52;c;?\a"),
            "52;c;?\a52;c;?\a");
  EXPECT_EQ(TerminalFilter().output("\x1b]0;a\xc2\x9c\xc2\x9d"
                                    "52;c;?\a"),
            "\x1b]0;a52;c;?\a");
}

TEST(TerminalFilter, AWriteNeedsThePermission) {
  const std::string write = "\x1b]52;c;aGk=\a";
  EXPECT_EQ(TerminalFilter(false).output(write), "");
  EXPECT_EQ(TerminalFilter(true).output(write), write);
}

TEST(TerminalFilter, AnAnswerAboutTheClipboardLosesItsContent) {
  TerminalInput input;
  EXPECT_EQ(input.filter("a\x1b]5"), "a\x1b]5");
  EXPECT_EQ(input.filter("2;c;aGk=\ab"), "2\ab");
}

TEST(TerminalFilter, ABackgroundJobAsksNothing) {
  EXPECT_EQ(TerminalFilter().output("\x1b[>q\x1b[6n\x1b]11;?\a\x1b[1m", false), "\x1b[1m");
}

}  // namespace
}  // namespace hutch::sys
