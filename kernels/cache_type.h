// How keys or values are held in the KV cache. Attention always reads them as they are held.
#pragma once

#include <cstdint>

namespace iskra {

enum class CacheType : uint8_t {
  kF16,
  kFp8,   // E4M3, with an FP16 scale per token and head.
  kInt8,  // With an FP16 scale per 32 values.
};

struct CacheTypes {
  CacheType keys = CacheType::kF16;
  CacheType values = CacheType::kF16;

  bool operator==(const CacheTypes&) const = default;
};

}  // namespace iskra
