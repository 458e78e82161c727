// The `tracing` section, and OpenTelemetry's variables. Those may be meant for another program, so
// a bad one is only a warning.
#include <algorithm>
#include <cstdlib>

#include <curl/curl.h>
#include <re2/re2.h>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "service/base/fd.h"
#include "service/base/text.h"
#include "service/config/sections.h"

namespace threadmill::service {
namespace {

// It leaves `ratio` as it is, unless `text` is a number from 0 to 1.
bool ReadRatio(const std::string& text, double& ratio) {
  double value = 0;
  const bool is_valid = absl::SimpleAtod(text, &value) && value >= 0 && value <= 1;
  if (is_valid) ratio = value;
  return is_valid;
}

class OtelVariables {
 public:
  explicit OtelVariables(std::vector<std::string>& warnings) : warnings_(warnings) {}

  static std::string Text(const std::string& name) {
    const char* const value = std::getenv(("OTEL_" + name).c_str());
    return std::string(absl::StripAsciiWhitespace(value != nullptr ? value : ""));
  }
  // The name of an exporter's variable: the one for traces, if that is set.
  static std::string Exporter(const std::string& name) {
    const std::string own = "EXPORTER_OTLP_TRACES_" + name;
    return Text(own).empty() ? "EXPORTER_OTLP_" + name : own;
  }

  std::int64_t Count(const std::string& name, std::int64_t otherwise, std::int64_t least = 1) {
    constexpr std::int64_t kMost = 10'000'000;
    std::int64_t value = 0;
    if (absl::SimpleAtoi(Text(name), &value) && value >= least && value <= kMost) return value;
    if (!Text(name).empty())
      Ignore(name, absl::StrCat("is not a number from ", least, " to ", kMost));
    return otherwise;
  }

  // The variable's value in lower case, if it is one of `choices`, and otherwise empty.
  std::string Choice(const std::string& name, const std::vector<std::string>& choices) {
    std::string value = absl::AsciiStrToLower(Text(name));
    if (value.empty() || std::ranges::count(choices, value) > 0) return value;
    Ignore(name, "is not " + JoinWords(choices, "or"));
    return "";
  }

  // As in "a=1,b=two%20words". If one item is not valid, none is added.
  void AddPairs(const std::string& name, StringMap& pairs) {
    static const RE2 kPair(R"(\s*([\w./-]+)\s*=\s*(.*?)\s*)");
    StringMap all = pairs;
    for (const std::string& item :
         std::vector<std::string>(absl::StrSplit(Text(name), ',', absl::SkipWhitespace()))) {
      std::string key;
      std::string value;
      if (!RE2::FullMatch(item, kPair, &key, &value))
        return Ignore(name, "has an item that is not NAME=VALUE");
      value = Owned<char, curl_free>(curl_easy_unescape(nullptr, value.c_str(), 0, nullptr)).get();
      if (std::ranges::any_of(value, absl::ascii_iscntrl))
        return Ignore(name, "has a control character");
      all[key] = value;
    }
    pairs = std::move(all);
  }

  void ReadSampler(TracingConfig& config) {
    const std::string name = absl::AsciiStrToLower(Text("TRACES_SAMPLER"));
    absl::string_view rule = name;
    const bool follows_caller = absl::ConsumePrefix(&rule, "parentbased_");
    if (name.empty()) return;
    if (rule != "always_on" && rule != "always_off" && rule != "traceidratio")
      return Ignore("TRACES_SAMPLER", "names a sampler that is not built in");
    config.follows_caller = follows_caller;
    if (rule == "always_off") config.sample_ratio = 0;
    if (rule != "traceidratio" || Text("TRACES_SAMPLER_ARG").empty()) return;
    if (!ReadRatio(Text("TRACES_SAMPLER_ARG"), config.sample_ratio))
      Ignore("TRACES_SAMPLER_ARG", "is not a number from 0 to 1");
  }

  // How to call the collector, apart from its URL.
  void ReadExporter(TracingConfig& config) {
    AddPairs(Exporter("HEADERS"), config.headers);
    if (Choice(Exporter("PROTOCOL"), {"http/protobuf", "http/json", "grpc"}) == "http/protobuf")
      config.encoding = OtlpEncoding::kProtobuf;
    config.uses_gzip = Choice(Exporter("COMPRESSION"), {"gzip", "none"}) == "gzip";
    config.timeout =
        std::chrono::milliseconds(Count(Exporter("TIMEOUT"), config.timeout.count(), /*least=*/0));
    config.ca_file = Text(Exporter("CERTIFICATE"));
    config.client_cert_file = Text(Exporter("CLIENT_CERTIFICATE"));
    config.client_key_file = Text(Exporter("CLIENT_KEY"));
    if (config.client_cert_file.empty() && !config.client_key_file.empty())
      Ignore(Exporter("CLIENT_KEY"), "is set without OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE");
  }

  std::string Url() {
    const std::string name = Exporter("ENDPOINT");
    const std::string url = Text(name);
    const std::string exporters = absl::AsciiStrToLower(Text("TRACES_EXPORTER"));
    if (url.empty() || (!exporters.empty() && !absl::StrContains(exporters, "otlp"))) return "";
    if (absl::EqualsIgnoreCase(Text(Exporter("PROTOCOL")), "grpc")) {
      Ignore(name, "is for gRPC, and spans go only over HTTP");
    } else if (!absl::StartsWithIgnoreCase(url, "http://") &&
               !absl::StartsWithIgnoreCase(url, "https://")) {
      Ignore(name, "does not begin with http:// or https://");
    } else {
      return absl::StrContains(name, "TRACES") ? url : WithPath(url);
    }
    return "";
  }

  static std::string WithPath(const std::string& base) {
    return absl::StrCat(absl::StripSuffix(absl::StripSuffix(base, "/"), "/v1/traces"),
                        "/v1/traces");
  }

 private:
  void Ignore(const std::string& name, const std::string& why) {
    warnings_.push_back(absl::StrCat("OTEL_", name, " ", why, ", so it is ignored"));
  }

  std::vector<std::string>& warnings_;
};

}  // namespace

TracingConfig ReadTracing(const Node* node, Sources& sources, std::vector<std::string>& warnings) {
  OtelVariables otel(warnings);
  TracingConfig config;
  otel.ReadSampler(config);
  otel.ReadExporter(config);
  otel.AddPairs("RESOURCE_ATTRIBUTES", config.resource);
  if (const std::string name = OtelVariables::Text("SERVICE_NAME"); !name.empty())
    config.resource["service.name"] = name;
  config.delay = std::chrono::milliseconds(otel.Count("BSP_SCHEDULE_DELAY", config.delay.count()));
  config.queue_size = otel.Count("BSP_MAX_QUEUE_SIZE", config.queue_size);
  config.batch_size =
      std::min(otel.Count("BSP_MAX_EXPORT_BATCH_SIZE", config.batch_size), config.queue_size);
  if (node != nullptr) {
    const Section section(*node, {"endpoint", "protocol", "headers", "sample_ratio"});
    if (const Node* value = section["endpoint"])
      config.url = OtelVariables::WithPath(ReadUrl(*value));
    if (const Node* value = section["protocol"])
      config.encoding = value->AsEnum<OtlpEncoding>({"http/json", "http/protobuf"});
    if (const Node* value = section["headers"]) config.headers = ReadHeaders(*value, sources);
    if (const Node* value = section["sample_ratio"];
        value != nullptr && !ReadRatio(value->AsText(), config.sample_ratio))
      value->Fail("is ", Quoted(value->text), "; write a number from 0 to 1");
  }
  if (config.url.empty()) config.url = otel.Url();
  const bool is_disabled = otel.Choice("SDK_DISABLED", {"true", "false"}) == "true";
  return is_disabled || config.url.empty() ? TracingConfig() : config;
}

}  // namespace threadmill::service
