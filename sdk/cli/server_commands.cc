// `smelt describe` and `smelt reload`.

#include <memory>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "sdk/cli/commands.h"
#include "sdk/cli/report.h"
#include "sdk/cli/server_flags.h"

namespace smelt::cli {
namespace {

template <typename T>
using List = google::protobuf::RepeatedPtrField<T>;

constexpr size_t kLineWidth = 100;

std::string Plugins(const List<v1::PluginInfo>& plugins) {
  Table table = {"lll"};
  for (const v1::PluginInfo& plugin : plugins) {
    table.rows.push_back({plugin.name(), plugin.version(), plugin.path()});
  }
  return FormatTable(table);
}

void AddOptions(const List<v1::OptionInfo>& options, Table& table) {
  for (const v1::OptionInfo& option : options) {
    table.rows.push_back({absl::StrCat("  .", option.name(), "=", option.default_value()), "",
                          option.description()});
  }
}

std::string Passes(const v1::Catalog& catalog, v1::PassInfo::Kind kind) {
  Table table = {"lll"};
  for (const v1::PassInfo& pass : catalog.passes()) {
    if (pass.kind() != kind) continue;
    table.rows.push_back({pass.name(), v1::Level_Name(pass.level()), pass.description()});
    AddOptions(pass.options(), table);
  }
  return FormatTable(table);
}

std::string Backends(const v1::Catalog& catalog) {
  Table table = {"lll"};
  for (const v1::BackendInfo& backend : catalog.backends()) {
    table.rows.push_back({backend.name(), "", backend.description()});
    table.rows.push_back(
        {"", "", "Architectures: " + absl::StrJoin(backend.architectures(), ", ")});
    AddOptions(backend.options(), table);
  }
  return FormatTable(table);
}

std::string Pipelines(const v1::Catalog& catalog) {
  Table table = {"ll"};
  for (const v1::Pipeline& pipeline : catalog.pipelines()) {
    table.rows.push_back({pipeline.name(), pipeline.description()});
  }
  return FormatTable(table);
}

std::string Operators(const v1::Catalog& catalog) {
  std::string text;
  std::string line;
  for (const v1::OperatorInfo& op : catalog.operators()) {
    if (op.domain() == "smelt") continue;
    const std::string name = op.domain().empty() ? op.name() : op.domain() + "." + op.name();
    if (line.size() + name.size() + 2 > kLineWidth) text += " " + std::exchange(line, "") + "\n";
    line += " " + name;
  }
  return line.empty() ? text : text + " " + line + "\n";
}

std::string Limits(const v1::Limits& limits) {
  Table table = {"lr"};
  for (int i = 0; i < v1::Limits::descriptor()->field_count(); ++i) {
    const auto* field = v1::Limits::descriptor()->field(i);
    const int64_t limit = v1::Limits::GetReflection()->GetInt64(limits, field);
    const bool in_bytes = field->name().find("bytes") != std::string_view::npos;
    table.rows.push_back(
        {absl::StrReplaceAll(field->name(), {{"_", " "}}), limit == 0 ? "none"
                                                           : in_bytes ? FormatBytes(limit)
                                                                      : absl::StrCat(limit)});
  }
  return FormatTable(table);
}

absl::Status Describe(Client& client, bool as_json) {
  ABSL_ASSIGN_OR_RETURN(const v1::DescribeResponse server, client.Describe());
  if (as_json) return PrintJson(server);
  const v1::Catalog& catalog = server.catalog();
  Print(absl::StrCat(
      "Smelt ", server.version(), ", which knows you as ", server.identity(), "\n",
      Section("Plugins", Plugins(catalog.plugins())), Section("Backends", Backends(catalog)),
      Section("Pipelines", Pipelines(catalog)),
      Section("IR passes", Passes(catalog, v1::PassInfo::IR)),
      Section("Backend passes", Passes(catalog, v1::PassInfo::BACKEND)),
      Section("Operators", Operators(catalog)), Section("Limits", Limits(server.limits()))));
  return absl::OkStatus();
}

absl::Status Reload(Client& client) {
  ABSL_ASSIGN_OR_RETURN(const v1::ReloadResponse response, client.Reload());
  Print("Reloaded\n" + Plugins(response.plugins()));
  return absl::OkStatus();
}

}  // namespace

Command DescribeCommand() {
  auto server = std::make_shared<ServerFlags>();
  auto as_json = std::make_shared<bool>();
  Command command = {
      .name = "describe",
      .summary = "List a server's plugins, backends, pipelines, passes and limits",
      .examples = "  smelt describe\n  smelt describe --server 127.0.0.1:7433 --json",
      .flags = {{"--json", "", as_json.get(), "Print it all as JSON"}},
      .run = [server, as_json] {
        return server->WithClient([&](Client& client) { return Describe(client, *as_json); });
      }};
  server->AddTo(command.flags);
  return command;
}

Command ReloadCommand() {
  auto server = std::make_shared<ServerFlags>();
  Command command = {
      .name = "reload",
      .summary = "Make a server read its plugins, pipelines and tokens again; for its admins",
      .examples = "  smelt reload --server 127.0.0.1:7433 --token-file admin.token",
      .run = [server] {
        return server->is_remote() ? server->WithClient(Reload)
                                   : UsageError("--server is required");
      }};
  server->AddTo(command.flags);
  return command;
}

}  // namespace smelt::cli
