// The sandbox's decisions. tests/e2e/test_sandbox.py tries what the kernel enforces.
#include "service/handlers/process/sandbox.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "service/base/text.h"
#include "tests/support/status.h"

namespace threadmill::service {
namespace {

TEST(SandboxTest, AKernelThatLacksWhatIsAskedIsRefused) {
  const auto needs = [](const char* what) {
    return test::FailsWith(absl::StatusCode::kInvalidArgument, what);
  };
  const SandboxConfig widest = {.network = true, .signals = true};
  EXPECT_THAT(CheckLandlockVersion(widest, 0), needs("needs Landlock"));
  EXPECT_THAT(CheckLandlockVersion(widest, 2), needs("Linux 6.2"));
  EXPECT_TRUE(CheckLandlockVersion({.signals = true}, 3).ok());
  EXPECT_THAT(CheckLandlockVersion({.network = true}, 5), needs("Linux 6.12"));
  EXPECT_TRUE(CheckLandlockVersion({}, 6).ok());
}

TEST(SandboxTest, TheNoteSurvivesTheShorteningOfALongMessage) {
  EXPECT_EQ(WithSandboxNote({}, "failed"), "failed");
  EXPECT_THAT(Shortened(WithSandboxNote({.sandbox = SandboxConfig()}, std::string(5000, 'x'))),
              testing::EndsWith("widen what it may do)"));
}

}  // namespace
}  // namespace threadmill::service
