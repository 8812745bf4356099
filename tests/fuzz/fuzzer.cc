// libFuzzer's entry point. One program serves all targets, and ISKRA_FUZZ_TARGET picks one.
#include <cstdint>
#include <cstdlib>
#include <map>

#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const auto target = [] {
    const std::map<std::string_view, void (*)(std::string_view)> targets = {
        {"gguf", iskra::FuzzGguf},   {"safetensors", iskra::FuzzSafetensors},
        {"ini", iskra::FuzzIni},     {"jinja", iskra::FuzzJinja},
        {"reply", iskra::FuzzReply}, {"types", iskra::FuzzToolTypes},
        {"wait", iskra::FuzzWait},   {"schema", iskra::FuzzSchema},
    };
    const char* name = std::getenv("ISKRA_FUZZ_TARGET");
    return targets.at(name == nullptr ? "" : name);
  }();
  target({reinterpret_cast<const char*>(data), size});
  return 0;
}
