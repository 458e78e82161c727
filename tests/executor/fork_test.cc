#include <sys/wait.h>
#include <unistd.h>

#include "tests/executor/pool_fixture.h"
#include "threadmill/promise.h"
#include "threadmill/timeout.h"

namespace threadmill::test {
namespace {

bool TimesOut() {
  const Promise<void> silent;
  const Future<void> limited = WithTimeout(silent.future(), 1ms);
  return limited.WaitFor(kPatience) && absl::IsDeadlineExceeded(limited.Get());
}

TEST(ForkTest, WithTimeoutFiresInAChildOfAProcessThatHasUsedIt) {
  ASSERT_TRUE(TimesOut());
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) _exit(TimesOut() ? 0 : 1);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
  EXPECT_TRUE(TimesOut());
}

}  // namespace
}  // namespace threadmill::test
