// The lines that a worker sends. The fuzzer compares any line with the JSON library's reading.
#include <gtest/gtest.h>

#include "service/handlers/worker/protocol.h"
#include "tests/support/status.h"

namespace threadmill::service {
namespace {

using test::Must;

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
           "\xef\xbb\xbf{\"id\":\"t-1\",\"output\":\"Pz8/\"}",
           R"({"id":"t-1","o\u0075tput":"Pz8/","error":null })",
           R"({"id":"t-1","output":"Pz8/","took":{"output":[1,{"id":2}]}})",
           R"({"id":"t-1","seed":123456789012345678901234567890,"output":"Pz8/"})",
           R"({"id":"t-1","caf\udce9":"caf\udce9","output":"Pz8/"})",
       }) {
    const WorkerMessage line = Must(ParseLine(text));
    EXPECT_TRUE(line.is_final && line.fault.ok() && !line.result.failure) << text;
    EXPECT_EQ(std::pair(line.id, line.result.output),
              std::pair(std::string("t-1"), std::string("???")))
        << text;
  }
}

TEST(WorkerProtocolTest, AForkIsAFinalLineUnlessItIsNull) {
  const auto result = [](const char* text) { return Must(ParseLine(text)).result; };
  EXPECT_EQ(result(R"({"fork":{"tasks":[{"output":1}]},"output":"","error":""})").fork,
            R"({"tasks":[{"output":1}]})");
  EXPECT_EQ(result(R"({"fork":null,"output":"Pz8/"})").output, "???");
  EXPECT_EQ(result(R"({"fork":{},"error":"no"})").failure->reason, FailureReason::kWorkerError);
}

TEST(WorkerProtocolTest, AnErrorMayBlameTheInputOrChooseTheNextAttemptsDelay) {
  const auto failure = [](const std::string& fields) {
    return *Must(ParseLine(R"({"error":"no",)" + fields + "}")).result.failure;
  };
  EXPECT_EQ(failure(R"("invalid":true)").reason, FailureReason::kInvalidInput);
  EXPECT_FALSE(failure(R"("invalid":true,"retryable":true)").retryable);
  EXPECT_EQ(failure(R"("invalid":false)").reason, FailureReason::kWorkerError);
  EXPECT_EQ(failure(R"("retry_after":1.5)").retry_after, std::chrono::milliseconds(1500));
  EXPECT_EQ(failure(R"("retry_after":0)").retry_after, std::chrono::microseconds(1));
  EXPECT_EQ(failure(R"("retry_after":1e300)").retry_after, kLongestDuration);
  EXPECT_EQ(failure(R"("retry_after":null)").retry_after, Duration());
  for (const char* text :
       {R"({"error":"no","retry_after":-1})", R"({"error":"no","retry_after":"1"})"})
    EXPECT_FALSE(Must(ParseLine(text)).fault.ok()) << text;
}

TEST(WorkerProtocolTest, ALineThatIsCutShortIsNoOutput) {
  for (const char* text : {R"({"})", R"({"id"})", R"({"id":"})", R"({"output":"})",
                           R"({"id":"t","output":"})", R"({"output":"Pz8/")"}) {
    EXPECT_FALSE(ParseLine(text).ok()) << text;
  }
}

TEST(WorkerProtocolTest, ALineMustBeOneObject) {
  for (const char* text : {"", "[]", "3", R"({"output":""}{"output":""})", R"({"output":""} x)",
                           R"({"output" ""})", R"({"output":"",})", R"({"a":[[,"output":""})"}) {
    EXPECT_FALSE(ParseLine(text).ok()) << text;
  }
}

TEST(WorkerProtocolTest, TextThatIsNotValidIsMended) {
  for (const char* text :
       {"{\"error\":\"caf\xe9!\"}", R"({"error":"caf\udce9!"})", R"({"error":"caf\ud83d!"})"}) {
    EXPECT_EQ(Must(ParseLine(text)).result.failure.value().message, "caf\ufffd!") << text;
  }
}

TEST(WorkerProtocolTest, ProgressIsANumberFromZeroToOne) {
  EXPECT_EQ(Must(ParseLine(R"({"progress": 2.5e-1 , "message": "m"})")).progress,
            (Progress{0.25, "m"}));
  for (const char* value : {"1.5", "-1", "NaN", "true", "[0]", R"("0.5")"}) {
    EXPECT_FALSE(Must(ParseLine(absl::StrCat(R"({"progress":)", value, "}"))).fault.ok()) << value;
  }
}

TEST(WorkerProtocolTest, ALineTooLongForTheKeptParserIsReadLikeAnyOther) {
  for (const std::size_t groups : {1, 1 << 18, 2}) {
    const std::string line = R"({"output":")" + std::string(4 * groups, 'A') + R"("})";
    EXPECT_TRUE(Must(ParseLine(line)).result.output == std::string(3 * groups, '\0')) << groups;
  }
}

}  // namespace
}  // namespace threadmill::service
