// A block's top-k and top-p without sorting: a radix select, which finds the key at the cutoff 11 bits at a
// time, from the top. Weights are integers, so the order of the atomic additions changes nothing.
#pragma once

#include <cstdint>

namespace iskra::cuda {

// Lives in shared memory. Weight is int or uint64_t.
template <typename Weight, int kThreads>
class RadixSelect {
 public:
  struct Cutoff {
    uint32_t key;
    Weight ties;  // How much of the wanted weight is left to the items that have this very key.
  };

  // The greatest key such that the items from it up weigh at least `wanted`, which is from 1 to their total.
  // With weights of 1 that is the wanted-th greatest.
  //
  // The whole block calls it. items.ForEach(visit) calls visit(item...) for a thread's own, and key_of and
  // weight_of take the same arguments. exclusive_sum(weight) is the block's prefix sum.
  template <typename Items, typename KeyOf, typename WeightOf, typename ExclusiveSum>
  __device__ Cutoff Find(Weight wanted, const Items& items, const KeyOf& key_of, const WeightOf& weight_of,
                         const ExclusiveSum& exclusive_sum) {
    Cutoff cutoff{0, wanted};
    uint32_t known_bits = 0;
    // The last digit overlaps the one before it.
#pragma unroll 1
    for (int low_bit = 32 - kDigitBits; known_bits != ~0U; low_bit = max(low_bit - kDigitBits, 0)) {
      OwnBins() = {};
      __syncthreads();
      items.ForEach([&](auto... item) {
        const uint32_t key = key_of(item...);
        if ((key & known_bits) == cutoff.key) Add(histogram_[(~key >> low_bit) % kBins], weight_of(item...));
      });
      __syncthreads();

      Weight total = 0;
#pragma unroll
      for (const Weight weight : OwnBins().weights) total += weight;
      // Past the cutoff an unsigned difference wraps around, to more than any bin holds.
      Weight left = cutoff.ties - exclusive_sum(total);
      const ThreadBins own = OwnBins();  // Read again, to spare registers during the scan.
#pragma unroll
      for (int i = 0; i < kThreadBins; left -= own.weights[i++]) {
        if (left > 0 && left <= own.weights[i])
          found_ = {cutoff.key | (kBins - 1 - kThreadBins * threadIdx.x - i) << low_bit, left};
      }
      __syncthreads();
      cutoff = found_;
      known_bits |= (kBins - 1U) << low_bit;
    }
    return cutoff;
  }

 private:
  static constexpr int kDigitBits = 11;
  static constexpr int kBins = 1 << kDigitBits;
  static constexpr int kThreadBins = kBins / kThreads;

  struct alignas(16) ThreadBins {
    Weight weights[kThreadBins];
  };
  static_assert(sizeof(ThreadBins) * kThreads == sizeof(Weight) * kBins);

  __device__ ThreadBins& OwnBins() { return reinterpret_cast<ThreadBins*>(histogram_)[threadIdx.x]; }

  static __device__ void Add(int& bin, int weight) { atomicAdd(&bin, weight); }

  // In halves, as only 32-bit atomics are fast in shared memory.
  static __device__ void Add(uint64_t& bin, uint64_t weight) {
    auto* halves = reinterpret_cast<uint32_t*>(&bin);
    const auto low = static_cast<uint32_t>(weight);
    const uint32_t high = (weight >> 32) + (low != 0 && atomicAdd(halves, low) + low < low ? 1 : 0);
    if (high != 0) atomicAdd(halves + 1, high);
  }

  alignas(ThreadBins) Weight histogram_[kBins];  // The greatest digit first.
  Cutoff found_;
};

}  // namespace iskra::cuda
