#include "loader/files/page_cache.h"

#include <fcntl.h>

#include <atomic>
#include <mutex>
#include <set>

#include "absl/base/no_destructor.h"

namespace iskra {
namespace {

// Of the limit. The rest is for the kernel's readahead, and for several downloads at once.
constexpr int kReadersDivisor = 4;
constexpr int kWritersDivisor = 16;

constinit std::atomic<int64_t> page_cache_limit = 0;

// Since the last drop.
struct CachedReads {
  std::mutex mutex;
  std::set<int> descriptors;
  int64_t bytes = 0;
};

CachedReads& TheCachedReads() {
  static absl::NoDestructor<CachedReads> reads;
  return *reads;
}

// Given a range, the kernel keeps each large folio that reaches beyond it, which can be nearly all of them.
void DropWholeFile(int descriptor) { posix_fadvise(descriptor, 0, 0, POSIX_FADV_DONTNEED); }

}  // namespace

void LimitPageCache(int64_t bytes) { page_cache_limit = bytes; }

void CountCachedRead(int descriptor, int64_t bytes) {
  if (page_cache_limit == 0) return;
  CachedReads& reads = TheCachedReads();
  const std::scoped_lock lock(reads.mutex);
  reads.descriptors.insert(descriptor);
  reads.bytes += bytes;
  if (reads.bytes < page_cache_limit / kReadersDivisor) return;
  for (const int read : reads.descriptors) DropWholeFile(read);
  reads.descriptors.clear();
  reads.bytes = 0;
}

bool ExceedsWritersShare(int64_t bytes) {
  return page_cache_limit > 0 && bytes >= page_cache_limit / kWritersDivisor;
}

void DropPageCache(int descriptor) {
  if (page_cache_limit == 0) return;
  DropWholeFile(descriptor);
  CachedReads& reads = TheCachedReads();
  const std::scoped_lock lock(reads.mutex);
  reads.descriptors.erase(descriptor);
}

}  // namespace iskra
