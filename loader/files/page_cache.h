// Bounds the page cache that the process's reads and downloads leave behind. Thread-safe.
#pragma once

#include <cstdint>

namespace iskra {

// 0, as at the start, is no limit, and then the rest does nothing.
void LimitPageCache(int64_t bytes);

// For readers. All files that were read are dropped from the cache whenever the reads add up to a share of
// the limit. DropPageCache must be called before a descriptor that was counted is closed.
void CountCachedRead(int descriptor, int64_t bytes);

// For writers: whether it is time to sync a file and drop it, `bytes` after the last time.
bool ExceedsWritersShare(int64_t bytes);

// Pages that are not on the disk yet stay.
void DropPageCache(int descriptor);

}  // namespace iskra
