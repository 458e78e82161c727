#include "service/config/params.h"

#include <string>

#include <gtest/gtest.h>

#include "tests/support/status.h"

namespace threadmill::service {
namespace {

auto IsRefused(const char* text) {
  return test::FailsWith(absl::StatusCode::kInvalidArgument, text);
}

absl::StatusOr<std::string> Argument(const char* pattern, const std::string& a,
                                     const std::string& dashed = "") {
  const Params params({{"a", {}}, {"dashed", {.allow_leading_dash = true}}});
  return params.ExpandArgument(pattern, {{"a", a}, {"dashed", dashed}});
}

TEST(ParamsTest, OnlyDeclaredNamesAreReplacedAndValuesAreNotSearched) {
  EXPECT_EQ(test::Must(Argument("{a}x{a}", "1")), "1x1");
  EXPECT_EQ(test::Must(Argument("{print $1} {} {b} {a", "1")), "{print $1} {} {b} {a");
  EXPECT_EQ(test::Must(Argument("{{a}} {{b}}", "1")), "{a} {{b}}");
  EXPECT_EQ(test::Must(Argument(R"({"k":{"n":{a}}})", "1")), R"({"k":{"n":1}})");
  EXPECT_EQ(test::Must(Argument("{a}", "{dashed}", "x")), "{dashed}");
}

TEST(ParamsTest, AValueMakesAnOptionOnlyWhereAllowed) {
  EXPECT_THAT(Argument("{a}", "-f"), IsRefused("\"a\" would make an argument begin with -"));
  EXPECT_THAT(Argument("{a}-f", ""), IsRefused("\"a\""));
  EXPECT_THAT(Argument("{dashed}{a}", "-f"), IsRefused("\"a\""));
  EXPECT_EQ(test::Must(Argument("--n={a}", "-1")), "--n=-1");
  EXPECT_EQ(test::Must(Argument("{a}{dashed}", "", "-1")), "-1");
}

TEST(ParamsTest, AValueThatNoArgumentCanHoldIsRefused) {
  EXPECT_THAT(Argument("{a}", {"a\0b", 3}), IsRefused("NUL"));
  EXPECT_THAT(Argument("{a}{a}", std::string(Params::kMaxValueSize, 'x')), IsRefused("128 KiB"));
}

TEST(ParamsTest, AValueCannotLeadAFileOutOfItsFolder) {
  EXPECT_EQ(test::Must(Params::ExpandFileName("out/{a}.pdf", {{"a", ".."}})), "out/...pdf");
  const std::string too_long(256, 'x');
  for (const char* value : {"", ".", "..", "x/y", too_long.c_str()}) {
    EXPECT_THAT(Params::ExpandFileName("{a}", {{"a", value}}), IsRefused("\"a\""));
  }
  EXPECT_THAT(Params::ExpandFileName(".{a}/x", {{"a", "."}}), IsRefused("\"a\""));
  EXPECT_THAT(Params::ExpandFileName("{a}/x", {{"a", ""}}), IsRefused("\"a\""));
}

}  // namespace
}  // namespace threadmill::service
