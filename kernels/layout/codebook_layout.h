// Vector quantization (GGUF's IQ1, IQ2 and IQ3). Runs of four or eight weights are entries of a codebook:
// value = scale * sign * entry, or else scale * (entry + sign / 8) with one sign for a run.
//
// A tile holds the indices, the signs and then the scales. A StoredWeight's code is 2 * index + 1 if
// negative. Where a codebook joins those of two formats, the header ends with the offset of the one in use,
// whose first entry a StoredWeight gives as its header_bias.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/layout/codebooks.h"
#include "kernels/layout/scales.h"

namespace iskra {

// kCount bit-packed indices for each of kOwners: their whole words, and apart from them the rest.
template <int kBits, int kCount, int kOwners>
struct PackedIndices {
  static constexpr int kWords = kBits * kCount / 32;
  static constexpr int kRestBits = kBits * kCount % 32;
  static constexpr int kRestOffset = Words<kWords, kOwners>::kBytes;
  static constexpr int kBytes = kRestOffset + kRestBits * kOwners / 8;
  static_assert(kRestBits % 4 == 0 && kRestBits <= 16);

  Words<kWords, kOwners> whole;
  uint32_t rest;

  ISKRA_HD void Load(const uint8_t* base, int owner) {
    whole.Load(base, owner);
    const uint8_t* bytes = base + kRestOffset + owner * kRestBits / 8;
    rest = kRestBits == 0 ? 0 : (bytes[0] | (kRestBits > 8 ? bytes[1] << 8 : 0)) >> owner * kRestBits % 8;
    if (kRestBits == 16) rest = LoadWord(base + kRestOffset, owner / 2) >> owner % 2 * 16;  // One load less.
  }

  // `others` with an index placed at `bit`.
  ISKRA_HD uint32_t Merge(int slot, int bit, uint32_t others) const {
    const int first = slot * kBits;
    const int word = first / 32;
    const uint64_t high = first % 32 + kBits <= 32 ? 0 : word + 1 < kWords ? whole.word[word + 1] : rest;
    const uint64_t both = high << 32 | (word < kWords ? whole.word[word] : rest);
    const int shift = first % 32 - bit;
    return MaskInto(shift >= 0 ? both >> shift : both << -shift, ((1U << kBits) - 1) << bit, others);
  }

  // Writes the indices of an even owner and the next, which can share a byte.
  template <typename IndexOf>
  static ISKRA_HD void PackTwo(const IndexOf& index_of, uint8_t* base, int even_owner) {
    uint32_t rests = 0;
    for (int owner = even_owner; owner < even_owner + 2; ++owner) {
      Words<kWords, kOwners> whole{};
      uint64_t pending = 0;
      ISKRA_UNROLL
      for (int slot = 0; slot < kCount; ++slot) {
        pending |= uint64_t{index_of(owner, slot)} << slot * kBits % 32;
        if (slot * kBits % 32 + kBits < 32) continue;
        whole.word[slot * kBits / 32] = pending;
        pending >>= 32;
      }
      whole.Store(base, owner);
      rests |= pending << owner % 2 * kRestBits;
    }
    for (int i = 0; i < kRestBits / 4; ++i)
      base[kRestOffset + even_owner * kRestBits / 8 + i] = rests >> 8 * i;
  }
};

template <typename Table, int kIndexBits, int kGroup, bool kSignsRuns = false>
struct CodebookLayout {
  using Book = Table;
  using TileScales = Scales<ScaleCoding{ScaleType::kOddNibble, kGroup}>;
  static constexpr bool kJoined = Book::kBytes > Book::kEntryBytes << kIndexBits;

  // Runs of eight: owner 4r + i has the indices of pairs i, i + 4, i + 8 and i + 12 of lanes 4r to 4r + 3.
  // Runs of four: owner o has all those of lanes 2o and 2o + 1.
  using Indices = std::conditional_t<Book::kRun == 8, PackedIndices<kIndexBits, 4, kLanes>,
                                     PackedIndices<kIndexBits, kLanePairs, kLanes / 2>>;
  using Signs = std::conditional_t<kSignsRuns, Plane<1, kLanePairs / 2, 8>, Plane<1, kLanePairs, kLanes>>;

  struct Lane {
    Indices
        indices;  // Those that this lane looks up for the tensor cores: a run of eight is a row of ldmatrix.
    Signs signs;
    TileScales scales;
    uint32_t book_offset;
    const uint8_t* tile;
    int lane;
  };

  static constexpr int kScalesOffset = Indices::kBytes + Signs::kBytes;
  static constexpr int kBookWord = TileScales::BytesAfter(0).header / 4;

  static ISKRA_HD constexpr TileBytes Bytes() {
    TileBytes bytes = TileScales::BytesAfter(kScalesOffset);
    bytes.header += kJoined ? 16 : 0;
    bytes.codebook = Book::kBytes;
    return bytes;
  }

  static ISKRA_HD Lane Load(const uint8_t* header, const uint8_t* tile, int lane) {
    Lane held{.book_offset = kJoined ? LoadWord(header, kBookWord) : 0, .tile = tile, .lane = lane};
    held.indices.Load(tile, Book::kRun == 8 ? lane % 8 * 4 + lane / 8 : lane / 2);
    held.signs.Load(tile + Indices::kBytes, kSignsRuns ? lane / 4 : lane);
    held.scales.Load(header, tile + kScalesOffset, lane);
    return held;
  }

  // In the codebook, of byte `byte` of an entry.
  static ISKRA_HD uint32_t Offset(const Lane& held, const Indices& indices, int slot, int byte) {
    return indices.Merge(slot, Book::kRun == 8 ? 4 : 5, held.book_offset | byte);
  }

  // The weights of a pair, given its two numbers from the codebook.
  template <typename Pair>
  static ISKRA_HD Pair Finish(const Lane& held, int pair, uint32_t entry) {
    const Pair scale = held.scales.template Of<Pair>(pair);
    if constexpr (kSignsRuns) {
      const Pair eighths =
          Pair::FromHalves(MaskInto(held.signs.Moved(pair / 2, 15), kHalvesSigns, 0x30003000));
      return Pair::FromHalves(entry).TimesPlus(PowerOfTwo<Pair>(0), eighths.Spread(pair % 2)).Times(scale);
    } else {
      return Pair::FromHalves(MaskInto<true>(held.signs.Moved(pair, 15), kHalvesSigns, entry)).Times(scale);
    }
  }

  template <typename Pair>
  static ISKRA_HD Pair Decode(const Lane& held, int pair) {
    Indices indices = held.indices;
    if (Book::kRun == 8) indices.Load(held.tile, held.lane / 4 * 4 + pair % 4);
    const int byte = 4 * held.lane % Book::kEntryBytes;
    return Finish<Pair>(held, pair,
                        Book::Pairs()[Offset(held, indices, Book::kRun == 8 ? pair / 4 : pair, byte) / 4]);
  }

  template <typename Get>
  static ISKRA_HD void Pack(const Get& get, int lane, uint8_t* header, uint8_t* tile) {
    const auto index_of = [&](int owner, int slot) {
      const int reader = Book::kRun == 8 ? owner / 4 * 4 : 2 * owner;
      const int pair = Book::kRun == 8 ? 4 * slot + owner % 4 : slot;
      return get(PairRow(reader, pair), PairColumn(reader, pair)).code / 2;
    };
    constexpr int kOwnerLanes = 8 / Book::kRun;
    if (lane % (2 * kOwnerLanes) == 0) Indices::PackTwo(index_of, tile, lane / kOwnerLanes);

    Signs signs{};
    ForEachCode(get, lane, [&](int pair, int side, uint32_t code) {
      if (!kSignsRuns) signs.Put(pair, side, code);
      if (kSignsRuns && side == 0) signs.Put(pair / 2, pair % 2, code);
    });
    if (!kSignsRuns || lane % 4 == 0) signs.Store(tile + Indices::kBytes, kSignsRuns ? lane / 4 : lane);

    TileScales::Pack(get, lane, header, tile + kScalesOffset);
    if (kJoined && header != nullptr && lane == 0) {
      const uint32_t offset = get(0, 0).header_bias * Book::kEntryBytes;
      Words<4, 1>{offset}.Store(header + sizeof(uint32_t) * kBookWord, 0);
    }
  }
};

}  // namespace iskra
