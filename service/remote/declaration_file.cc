#include <fcntl.h>

#include <algorithm>
#include <cstdio>
#include <map>

#include <nlohmann/json.hpp>

#include "service/base/fd.h"
#include "service/base/log.h"
#include "service/config/access.h"
#include "service/remote/declaration_store.h"

namespace threadmill::service {
namespace {

// The file is a JSON object that has, for each app, the list of its declarations as strings.
class DeclarationFile final : public DeclarationStore {
 public:
  DeclarationFile(const std::string& data_dir, const ServiceClock& clock)
      : path_(data_dir.empty() ? "" : data_dir + "/apps.json"), clock_(clock) {
    const absl::StatusOr<std::string> text = ReadFile(path_, kGiB);
    if (!text.ok()) return;
    try {
      for (const auto& [app, texts] : nlohmann::json::parse(*text).get<Texts>()) {
        for (const std::string& each : texts)
          apps_[app].push_back({Sha256(each), each, clock.Now()});
      }
    } catch (const nlohmann::json::exception& error) {
      Log(Level::kWarning, "remote apps are unknown until their workers connect",
          {{"file", path_}, {"error", error.what()}});
    }
  }

  absl::Status Save(const std::string& app, const std::string& digest,
                    const std::string& text) override {
    std::vector<Version>& versions = apps_[app];
    if (const auto found = std::ranges::find(versions, digest, &Version::digest);
        found != versions.end()) {
      found->saved_at = clock_.Now();
    } else {
      versions.push_back({digest, text, clock_.Now()});
      is_unwritten_ = true;
    }
    return Write();
  }

  absl::Status Delete(const std::string& app, const std::string& digest) override {
    std::erase_if(apps_[app], [&digest](const Version& each) { return each.digest == digest; });
    is_unwritten_ = true;
    return Write();
  }

  absl::StatusOr<std::vector<StoredDeclaration>> Read(const std::string& app,
                                                      std::span<const std::string> known) override {
    std::vector<StoredDeclaration> stored;
    for (const auto& [digest, text, saved_at] : apps_[app]) {
      const bool is_known = std::ranges::count(known, digest) > 0;
      stored.push_back({digest, is_known ? "" : text, clock_.Now() - saved_at});
    }
    return stored;
  }

 private:
  using Texts = std::map<std::string, std::vector<std::string>>;

  struct Version {
    std::string digest;
    std::string text;
    Deadline saved_at;
  };

  // If a power cut undoes the renaming, the workers declare the same again as they come back.
  absl::Status Write() {
    if (!is_unwritten_ || path_.empty()) return absl::OkStatus();
    Texts texts;
    for (const auto& [app, versions] : apps_) {
      for (const Version& version : versions) texts[app].push_back(version.text);
    }
    const std::string draft = path_ + ".new";
    ASSIGN_OR_RETURN(const Fd file, Fd::Open(draft, O_WRONLY | O_CREAT | O_TRUNC));
    RETURN_IF_ERROR(WriteAll(file.get(), draft, nlohmann::json(texts).dump()));
    if (fsync(file.get()) != 0 || std::rename(draft.c_str(), path_.c_str()) != 0)
      return SystemError(path_);
    is_unwritten_ = false;
    return absl::OkStatus();
  }

  const std::string path_;
  const ServiceClock& clock_;
  std::map<std::string, std::vector<Version>> apps_;
  bool is_unwritten_ = false;
};

}  // namespace

std::unique_ptr<DeclarationStore> OpenDeclarationFile(const std::string& data_dir,
                                                      const ServiceClock& clock) {
  return std::make_unique<DeclarationFile>(data_dir, clock);
}

}  // namespace threadmill::service
