// A router over a scripted engine, for tests.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "loader/tokenizer/test_tokenizer.h"
#include "server/chat/chat_template.h"
#include "server/reply/scripted_engine.h"
#include "server/router/router.h"

namespace iskra {

// Routes to one model, "tiny", with TestTokenizer and ChatML.
class FakeRouter final : public Router {
 public:
  FakeRouter() {
    model->id = "tiny";
    model->engine = &engine;
    model->engine_options.context = 200;
    model->tokenizer = std::make_shared<Tokenizer>(TestTokenizer());
    model->chat_template = std::make_shared<ChatTemplate>(*ChatTemplate::Parse("chatml"));
  }

  const Settings& settings() const override { return all_settings; }
  bool single_model() const override { return false; }
  bool ready() const override { return true; }
  std::vector<ModelInfo> List() override { return {info}; }
  std::shared_ptr<EventStream> Subscribe() override { return events; }
  absl::Status Load(std::string_view name) override { return Find(name).status(); }
  absl::Status Unload(std::string_view name) override { return Find(name).status(); }
  absl::Status Reload() override { return absl::InvalidArgumentError("models.ini:3: broken"); }
  void Close() override {}

  absl::StatusOr<ModelInfo> Find(std::string_view name) override {
    if (name != "tiny" && name != "org/tiny:Q4") return absl::NotFoundError("the model is unknown");
    return info;
  }

  // The models whose names begin with "loading" never become ready.
  absl::StatusOr<std::unique_ptr<ModelTicket>> Request(std::string_view name,
                                                       std::optional<bool> autoload) override {
    ++acquired;
    if (autoload == false) return absl::FailedPreconditionError("the model is not loaded");
    if (name.starts_with("loading")) return std::make_unique<Ticket>(*this, name, nullptr);
    if (name.empty() || name == "tiny") return std::make_unique<Ticket>(*this, model->id, model);
    return Find(name).status();
  }

  int64_t leases() const { return model.use_count() - 1; }

  Settings all_settings;
  ScriptedEngine engine;
  std::shared_ptr<ServedModel> model = std::make_shared<ServedModel>();
  ModelInfo info{.id = "tiny"};
  std::shared_ptr<EventStream> events = std::make_shared<EventStream>();
  std::atomic<int> acquired = 0;
  std::atomic<int> abandoned = 0;

 private:
  class Ticket final : public ModelTicket {
   public:
    Ticket(FakeRouter& router, std::string_view id, ModelLease lease)
        : router_(router), id_(id), ready_(lease != nullptr), lease_(std::move(lease)) {}
    Ticket(const Ticket&) = delete;
    Ticket& operator=(const Ticket&) = delete;
    ~Ticket() override { router_.abandoned += ready_ ? 0 : 1; }

    const std::string& model_id() const override { return id_; }
    absl::StatusOr<ModelLease> Wait(std::chrono::milliseconds timeout) override {
      if (!ready_) std::this_thread::sleep_for(timeout);
      return std::move(lease_);
    }

   private:
    FakeRouter& router_;
    std::string id_;
    bool ready_;
    ModelLease lease_;
  };
};

}  // namespace iskra
