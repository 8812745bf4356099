#include "server/api/routes/model_routes.h"

#include <string>
#include <utility>

#include "base/status_macros.h"
#include "server/api/json/errors.h"
#include "server/api/json/fields.h"

namespace iskra {
namespace {

// Clients of llama-server, whose models are processes, look for an exit code.
void AddFailure(const std::string& error, Json& status) {
  if (!error.empty()) status.update({{"failed", true}, {"exit_code", 1}, {"error", error}});
}

Json ModelJson(const ModelInfo& model) {
  Json status = {{"value", StateName(model.state)}, {"args", model.args}, {"preset", model.preset}};
  AddFailure(model.error, status);
  if (!model.warnings.empty()) status["warnings"] = model.warnings;
  const Json text = Json::array({"text"});
  Json entry = {{"id", model.id},
                {"object", "model"},
                {"created", model.created},
                {"owned_by", "iskra"},
                {"aliases", model.settings.aliases},
                {"tags", model.settings.tags},
                {"source", model.source},
                {"status", std::move(status)},
                {"architecture", {{"input_modalities", text}, {"output_modalities", text}}}};
  if (const std::optional<ModelMeta>& meta = model.meta) {
    entry["meta"] = {{"n_ctx", meta->context},       {"n_ctx_train", meta->trained_context},
                     {"n_vocab", meta->vocab},       {"n_embd", meta->hidden},
                     {"n_params", meta->parameters}, {"size", meta->bytes}};
  }
  if (model.stats) {
    entry["stats"] = {{"memory_bytes", model.memory_bytes},
                      {"tokens_predicted_total", model.stats->generated_tokens},
                      {"requests_processing", model.stats->running}};
  }
  return entry;
}

Json EventJson(const RouterEvent& event) {
  constexpr std::string_view kNames[] = {"model_status", "model_remove", "models_reload"};
  Json data = Json::object();
  if (event.kind == RouterEvent::Kind::kModelStatus) {
    data["status"] = StateName(event.state);
    if (event.progress) {
      data["progress"] = {
          {"stages", Json::array({"text_model"})}, {"current", "text_model"}, {"value", *event.progress}};
    }
    AddFailure(event.error, data);
  }
  return {{"model", event.model}, {"event", kNames[static_cast<int>(event.kind)]}, {"data", std::move(data)}};
}

absl::StatusOr<std::string> ReadModelName(const Call& call) {
  ASSIGN_OR_RETURN(RequestFields fields, ReadFields(call));
  std::string name = fields.String("model").value_or("");
  if (name.empty()) fields.Fail("model", "is required");
  RETURN_IF_ERROR(fields.status());
  return name;
}

}  // namespace

RouteResult GetModels(const Call& call) {
  ASSIGN_OR_RETURN(const std::optional<bool> reload, QuerySwitch(call.http, "reload"));
  if (reload.value_or(false)) RETURN_IF_ERROR(call.router.Reload());
  Json data = Json::array();
  for (const ModelInfo& model : call.router.List()) {
    if (!model.hidden) data.push_back(ModelJson(model));
  }
  return JsonResponse({{"object", "list"}, {"data", std::move(data)}});
}

RouteResult GetModel(const Call& call) {
  ASSIGN_OR_RETURN(const ModelInfo model, call.router.Find(call.path_rest));
  return JsonResponse(ModelJson(model));
}

RouteResult GetModelEvents(const Call& call) {
  return HttpResponse{
      .events = [events = call.router.Subscribe(), client = call.http.client](std::string& out) {
        for (const RouterEvent& event : events->Read(kClientCheckInterval))
          out += DataEvent(EventJson(event));
        return !client->draining();
      }};
}

RouteResult PostLoadModel(const Call& call) {
  ASSIGN_OR_RETURN(const std::string name, ReadModelName(call));
  RETURN_IF_ERROR(call.router.Load(name));
  return JsonResponse({{"success", true}});
}

RouteResult PostUnloadModel(const Call& call) {
  ASSIGN_OR_RETURN(const std::string name, ReadModelName(call));
  RETURN_IF_ERROR(UnknownAsInvalid(call.router.Unload(name)));
  return JsonResponse({{"success", true}});
}

}  // namespace iskra
