// The lines that a worker sends. The fuzzer compares any line with the JSON library's reading.
#include <gtest/gtest.h>

#include "service/handlers/worker/protocol.h"
#include "tests/service/service_fixture.h"

namespace threadmill::service {
namespace {

TEST(WorkerProtocolTest, AnOutputIsTheSameHoweverItsLineIsWritten) {
  for (const char* text : {
           R"({"id":"t-1","output":"Pz8/"})",
           R"({"id": "t-1", "output": "Pz8/"})",
           R"({"output":"Pz8/","id":"t-1"})",
           R"({"id":"t-1","output":"Pz8\/"})",
           R"({"id":"t\u002d1","output":"Pz8/"})",
           R"({"id":"t-1","output":"Pz8/","note":"AAAA"})",
           R"({"id":"t-1","output":"AAAA","output":"Pz8/"})",
           "{ \"id\" : \"t-1\", \"output\" : \"Pz8/\" }\r",
       }) {
    const WorkerLine line = Must(ParseLine(text));
    EXPECT_TRUE(line.is_final && line.fault.ok() && !line.result.failure) << text;
    EXPECT_EQ(std::pair(line.id, line.result.output),
              std::pair(std::string("t-1"), std::string("???")))
        << text;
  }
}

TEST(WorkerProtocolTest, ALineThatIsCutShortIsNoOutput) {
  for (const char* text : {R"({"})", R"({"id"})", R"({"id":"})", R"({"output":"})",
                           R"({"id":"t","output":"})", R"({"output":"Pz8/")"}) {
    EXPECT_FALSE(ParseLine(text).ok()) << text;
  }
}

}  // namespace
}  // namespace threadmill::service
