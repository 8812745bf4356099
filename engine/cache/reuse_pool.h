// Numbered pieces of cache, such as pages or states: which are in use, and what the others still hold.
#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace iskra {

// A piece that has a key keeps its contents after its last user has left, until it is needed. Those that were
// marked with Keep are needed last: the others get a quarter of the room. Within each kind the least recently
// used goes first.
template <typename Key>
class ReusePool {
 public:
  explicit ReusePool(int size) : pieces_(size) {
    for (int32_t id = 0; id < size; ++id) Shelve(id);
  }

  int size() const { return static_cast<int>(pieces_.size()); }
  int available() const { return static_cast<int>(blank_.size() + passing_.size() + kept_.size()); }
  bool idle(int32_t id) const { return pieces_[id].users == 0; }
  int64_t lookups() const { return lookups_; }

  // -1 if no piece has the key.
  int32_t Find(const Key& key) const {
    ++lookups_;
    const auto found = index_.find(key);
    return found == index_.end() ? -1 : found->second;
  }

  // One must be available.
  int32_t Take() {
    const int32_t id = (!blank_.empty()                      ? blank_
                        : 3 * passing_.size() > kept_.size() ? passing_
                                                             : kept_)
                           .front();
    Hold(id);
    Erase(id);
    return id;
  }

  void Hold(int32_t id) {
    if (pieces_[id].users++ == 0) ShelfOf(id).erase(pieces_[id].place);
  }

  void Drop(int32_t id) {
    if (--pieces_[id].users == 0) Shelve(id);
  }

  // Gives the key to a held piece, unless another has it already. Returns whether it did.
  bool Name(int32_t id, const Key& key) {
    const bool added = index_.try_emplace(key, id).second;
    if (added) pieces_[id].key = key;
    return added;
  }

  // Also counts as a use. Returns whether a piece has the key.
  bool Keep(const Key& key) {
    const int32_t id = Find(key);
    if (id < 0) return false;
    Hold(id);
    pieces_[id].kept = true;
    Drop(id);
    return true;
  }

  // Gives up the contents under a key, unless they are in use or kept.
  void Forget(const Key& key) {
    const int32_t id = Find(key);
    if (id >= 0 && idle(id) && !pieces_[id].kept) Discard(key);
  }

  // Nothing is found under the key any more.
  void Discard(const Key& key) {
    const int32_t id = Find(key);
    if (id < 0) return;
    Hold(id);
    Erase(id);
    Drop(id);
  }

 private:
  using Shelf = std::list<int32_t>;

  struct Piece {
    int users = 0;
    bool kept = false;
    std::optional<Key> key;
    Shelf::iterator place;  // While it has no users.
  };

  Shelf& ShelfOf(int32_t id) { return !pieces_[id].key ? blank_ : pieces_[id].kept ? kept_ : passing_; }

  // Blank pieces are used again at once, so that the CPU device touches no more memory than it must.
  void Shelve(int32_t id) {
    Shelf& shelf = ShelfOf(id);
    pieces_[id].place = shelf.insert(pieces_[id].key ? shelf.end() : shelf.begin(), id);
  }

  void Erase(int32_t id) {
    if (const std::optional<Key> key = std::exchange(pieces_[id].key, std::nullopt)) index_.erase(*key);
    pieces_[id].kept = false;
  }

  std::vector<Piece> pieces_;
  Shelf blank_;
  Shelf passing_;
  Shelf kept_;
  absl::flat_hash_map<Key, int32_t> index_;
  mutable int64_t lookups_ = 0;
};

}  // namespace iskra
