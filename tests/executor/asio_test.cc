// With Boost's Asio. examples/library/asio.cc runs the same adapter with the standalone one.
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_future.hpp>
#include <future>
#include <utility>

#include "tests/executor/pool_fixture.h"
#include "threadmill/boost_asio.h"

namespace threadmill::test {
namespace {

namespace asio = boost::asio;

using AsioTest = PoolFixture;

TEST_F(AsioTest, PostRunsAHandlerOnThePool) {
  Start({.core_size = 1});
  BoostAsioContext context(*pool_);
  EXPECT_TRUE(
      asio::post(context, asio::use_future([this] { return pool_->OwnsCurrentThread(); })).get());
}

TEST_F(AsioTest, AStrandKeepsItsHandlersApart) {
  Start({.core_size = 4});
  BoostAsioContext context(*pool_);
  const auto strand = asio::make_strand(context);
  int count = 0;
  for (int i = 0; i < 1000; ++i) asio::post(strand, [&] { ++count; });
  EXPECT_EQ(asio::post(strand, asio::use_future([&] { return count; })).get(), 1000);
}

TEST_F(AsioTest, ATimersHandlerRunsOnThePool) {
  Start({.core_size = 1});
  BoostAsioContext context(*pool_);
  asio::steady_timer timer(context, 1ms);
  timer.async_wait(
      [this](const auto&) { journal_.Add(pool_->OwnsCurrentThread() ? "pool" : "other"); });
  ASSERT_TRUE(journal_.AwaitSize(1));
  EXPECT_THAT(journal_.events(), ElementsAre("pool"));
}

TEST_F(AsioTest, AHandlerWaitsForRoomWhateverThePolicy) {
  StartBusy({.core_size = 1, .queue_capacity = 0, .rejection = RejectionPolicy::kCallerRuns});
  BoostAsioContext context(*pool_);
  asio::post(context, [this] { journal_.Add("ran"); });
  EXPECT_THAT(journal_.events(), IsEmpty());
  gate_.Open();
  EXPECT_TRUE(journal_.AwaitSize(1));
}

TEST_F(AsioTest, AHandlerThatCannotRunIsDestroyed) {
  Start({.core_size = 1});
  BoostAsioContext context(*pool_);
  pool_->Shutdown();
  EXPECT_THROW(asio::post(context, asio::use_future(DoNothing)).get(), std::future_error);
}

TEST_F(AsioTest, TheContextWaitsForItsHandlers) {
  Start({.core_size = 1});
  {
    BoostAsioContext context(*pool_);
    for (int i = 0; i < 100; ++i) asio::post(context, [this] { journal_.Add("ran"); });
  }
  EXPECT_EQ(journal_.events().size(), 100);
}

}  // namespace
}  // namespace threadmill::test
