#include <filesystem>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "service/config/sandbox/grants.h"
#include "tests/config/config_fixture.h"

namespace threadmill::service {
namespace {

class SandboxConfigTest : public ConfigTest {
 protected:
  // Makes these files, which are executable, and their folders.
  static void Make(const std::vector<std::string>& paths, const std::string& content = "secret") {
    for (const std::string& path : paths) {
      std::filesystem::create_directories(std::filesystem::absolute(path).parent_path());
      Write(path, content);
      std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    }
  }

  static std::string Here(const std::string& path) { return std::filesystem::absolute(path); }

  // What the handler can read in the test's folder.
  static std::vector<std::string> ReadableBy(const std::string& handler) {
    const Config config = Load("handlers: {a: {sandbox: true, " + handler + "}}").value();
    const std::vector<OpenGrant> grants = OpenGrants(*config.handlers.at("a").program()).value();
    std::vector<std::string> paths;
    for (const OpenGrant& open : grants) {
      const std::string path = std::filesystem::relative(open.grant.path);
      if (open.grant.right != Grant::Right::kList && !path.starts_with("..")) paths.push_back(path);
    }
    return paths;
  }

  static void ExpectRefusal(const std::string& keys, const std::string& sandbox,
                            const std::string& message) {
    EXPECT_THAT(Load(absl::StrCat(keys, "\nhandlers: {a: {command: cat, sandbox: ", sandbox, "}}")),
                test::FailsWith(absl::StatusCode::kInvalidArgument, message));
  }
};

TEST_F(SandboxConfigTest, TheKeyIsASwitchOrAMap) {
  Make({"fonts/a"});
  const Config config = Load(R"(
handlers:
  absent: {command: cat}
  disabled: {command: cat, sandbox: false}
  enabled: {command: cat, sandbox: true}
  wide: {worker: cat, sandbox: {Read: fonts, write: [/dev/zero], network: yes, signals: true}}
)")
                            .value();
  const auto sandbox = [&](const char* name) {
    return config.handlers.at(name).program()->sandbox;
  };
  EXPECT_EQ(sandbox("absent"), std::nullopt);
  EXPECT_EQ(sandbox("disabled"), std::nullopt);
  EXPECT_EQ(sandbox("enabled"), SandboxConfig());
  EXPECT_EQ(sandbox("wide"), (SandboxConfig{{Here("fonts")}, {"/dev/zero"}, true, true}));
}

TEST_F(SandboxConfigTest, ACommandThatANamedClientMayCallIsSandboxedUnlessItSaysOtherwise) {
  Make({"acme"});
  const auto sandboxed = [](const std::string& client_keys) {
    const Config config = Load("auth: {clients: {acme: {token_file: acme" + client_keys + R"(}}}
handlers:
  listed: {command: cat}
  unlisted: {command: cat}
  exempt: {command: cat, sandbox: false}
  warm: {worker: cat}
  outer: {steps: [inner]}
  inner: {steps: [step]}
  step: {command: cat}
)")
                              .value();
    std::vector<std::string> names;
    for (const auto& [name, handler] : config.handlers) {
      if (handler.runs_programs() && handler.program()->sandbox) names.push_back(name);
    }
    return names;
  };
  EXPECT_THAT(sandboxed(""), testing::ElementsAre("listed", "step", "unlisted"));
  EXPECT_THAT(sandboxed(", handlers: [listed, exempt, warm, outer]"),
              testing::ElementsAre("listed", "step"));
}

TEST_F(SandboxConfigTest, ASandboxThatIncludesANamedClientsTokensIsRefused) {
  Make({"keys/acme"});
  const std::string auth = "auth: {clients: {acme: {token_file: keys/acme}}}";
  ExpectRefusal(auth, "{read: keys}", "the secrets in " + Here("keys/acme"));
  EXPECT_THAT(Load(auth + "\nhandlers: {a: {command: [cat, keys/acme]}}"),
              test::FailsWith(absl::StatusCode::kInvalidArgument, "a named client may call"));
}

TEST_F(SandboxConfigTest, AMistakeIsNamed) {
  ExpectRefusal("", "{read: [gone]}", R"(t.yaml:2: handlers.a.sandbox.read[0] is "gone", which)");
  ExpectRefusal("", "{net: true}", "the keys are read, write, network, signals");
  ExpectRefusal("", "strict", "it must be true or false");
  ExpectRefusal("apps: {b: {remote: true, sandbox: true}}", "true", "cannot go with remote");
}

TEST_F(SandboxConfigTest, ASandboxThatIncludesASecretIsRefused) {
  Make({"keys/inner/tokens"});
  std::filesystem::create_directory_symlink("keys", "alias");
  std::filesystem::create_hard_link("keys/inner/tokens", "same");
  const std::string exposed = "the secrets in " + Here("keys/inner/tokens");
  for (const char* path : {"keys", "keys/inner/tokens", "alias", "same"}) {
    ExpectRefusal("auth: {token_file: keys/inner/tokens}", absl::StrCat("{read: ", path, "}"),
                  exposed);
  }
  ExpectRefusal("tracing: {endpoint: 'http://a', headers: {b: {file: keys/inner/tokens}}}",
                "{write: keys}", exposed);
  ExpectRefusal("postgres: {url: passfile=keys/inner/tokens}", "{read: keys}", exposed);
  ExpectRefusal("", "{read: .}", "the secrets in " + Here("t.yaml"));
}

TEST_F(SandboxConfigTest, ALinkToASecretMayBeReadButNotReplaced) {
  Make({"keys/tokens", "links/other"});
  std::filesystem::create_symlink("../keys/tokens", "links/tokens");
  const std::string auth = "auth: {token_file: links/tokens}";
  ExpectRefusal(auth, "{write: links}", "could write " + Here("links"));
  ExpectRefusal(auth, "{read: keys}", "could read " + Here("keys"));
  EXPECT_TRUE(Load(auth + "\nhandlers: {a: {command: cat, sandbox: {read: links}}}").ok());
}

TEST_F(SandboxConfigTest, ASandboxThatIncludesOtherTasksIsRefused) {
  Make({"var/data/journal", "var/spool/a"});
  ExpectRefusal("data_dir: var/not/yet/made", "{read: var}", "the stored tasks in");
  ExpectRefusal("data_dir: var/data", "{read: var/data/journal}", "the stored tasks in");
  ExpectRefusal("spool_dir: var/spool", "{write: var}", "other tasks' scratch folders in");
}

TEST_F(SandboxConfigTest, AProgramThatNeedsASecretIsRefused) {
  Make({"tokens"});
  EXPECT_THAT(
      Load("{auth: {token_file: tokens}, handlers: {a: {command: [cat, tokens], sandbox: on}}}"),
      test::FailsWith(absl::StatusCode::kInvalidArgument, "tokens, which its program needs"));
}

TEST_F(SandboxConfigTest, ASecretVariableIsPassedOnlyOnPurpose) {
  setenv("SANDBOX_TEST_URL", "host=a", 1);
  const std::string start =
      "postgres: {url: {env: SANDBOX_TEST_URL}}\n"
      "handlers: {a: {command: cat, sandbox: true, pass_env: 'SANDBOX_*'";
  EXPECT_THAT(Load(start + "}}"),
              test::FailsWith(absl::StatusCode::kInvalidArgument, "inherit SANDBOX_TEST_URL"));
  EXPECT_TRUE(Load(start + ", env: {SANDBOX_TEST_URL: {env: SANDBOX_TEST_URL}}}}").ok());
  unsetenv("SANDBOX_TEST_URL");
}

TEST_F(SandboxConfigTest, APythonWorkerReadsItsCodeAndEnvironmentButNotItsWholeProject) {
  Make({"tasks.py", "shop/__init__.py", "tokens", ".env", "uploads/a.py", "editable/a.py",
        "pythons/bin/python3", "pythons/lib/os.py", "pythons/etc/a", ".venv/bin/python3"});
  Make({".venv/pyvenv.cfg"}, "home = " + Here("pythons/bin") + "\r\nversion = 3\r\n");
  Make({".venv/lib/python3.12/site-packages/a.pth"}, Here("editable") + "\nimport b\n");
  EXPECT_THAT(ReadableBy("worker: [.venv/bin/python3, -m, threadmill.worker, 'tasks:app']"),
              testing::UnorderedElementsAre("tasks.py", "shop", "editable", "pythons/bin",
                                            "pythons/lib", ".venv/bin", ".venv/bin/python3",
                                            ".venv/lib", ".venv/pyvenv.cfg"));
}

TEST_F(SandboxConfigTest, ANodeWorkerReadsItsCodeAndThePackagesAboveIt) {
  Make({"app/main.mjs"}, "#!/usr/bin/env -S node --no-warnings\n");
  Make({"nvm/bin/node", "node_modules/a/index.js", "package.json", "app/lib/a.js", "app/key.json",
        "app/other/package.json", "app/other/a.js"});
  EXPECT_THAT(ReadableBy("worker: app/main.mjs, env: {PATH: nvm/bin}"),
              testing::UnorderedElementsAre("app/main.mjs", "app/lib", "node_modules",
                                            "package.json", "nvm/bin", "nvm/bin/node"));
}

TEST_F(SandboxConfigTest, AShellScriptReadsOnlyTheFilesThatItsCommandLineNames) {
  Make({"run.sh", "logo.png", "other.py"}, "#!/bin/sh\n");
  EXPECT_THAT(ReadableBy("command: [./run.sh, logo.png, .]"),
              testing::UnorderedElementsAre("run.sh", "logo.png"));
}

}  // namespace
}  // namespace threadmill::service
