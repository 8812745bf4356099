#include "loader/hub/download.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <memory>
#include <string_view>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/log/check.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "loader/files/file.h"
#include "loader/files/page_cache.h"
#include "loader/hub/progress.h"
#include "loader/hub/repo_cache.h"
#include "spdlog/spdlog.h"

namespace iskra {
namespace {

namespace fs = std::filesystem;

constexpr int kTries = 6;

absl::Status WriteError(const fs::path& path) {
  return absl::ErrnoToStatus(errno, absl::StrCat("cannot write ", path.string()));
}

bool HasSize(const fs::path& path, int64_t size) {
  std::error_code error;
  return std::cmp_equal(fs::file_size(path, error), size);
}

absl::StatusOr<int> OpenForWriting(const fs::path& path) {
  RETURN_IF_ERROR(CreateParentFolders(path));
  const int descriptor = open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor < 0) return WriteError(path);
  return descriptor;
}

// The start of a blob on disk, and its hash so far.
class PartialBlob {
 public:
  PartialBlob(const RemoteFile& file, fs::path path, int descriptor)
      : file_(file), path_(std::move(path)), descriptor_(descriptor) {
    StartHash();
  }

  int64_t size() const { return size_; }

  // Takes up what an earlier download left.
  absl::Status Resume(const HubClient& client) {
    ASSIGN_OR_RETURN(const std::shared_ptr<const File> earlier, File::Open(path_));
    if (earlier->size() > file_.size) return Clear();
    while (size_ < earlier->size()) {
      RETURN_IF_ERROR(client.CheckCancelled());
      ASSIGN_OR_RETURN(const std::string bytes,
                       earlier->ReadString(size_, std::min<int64_t>(4 << 20, earlier->size() - size_)));
      Count(bytes);
    }
    return absl::OkStatus();
  }

  absl::Status Clear() {
    StartHash();
    return ftruncate(descriptor_, 0) == 0 ? absl::OkStatus() : WriteError(path_);
  }

  absl::Status Write(int64_t position, std::string_view bytes) {
    if (position == 0 && size_ > 0) RETURN_IF_ERROR(Clear());  // The server does not serve ranges.
    if (position != size_)
      return absl::FailedPreconditionError("the server sent another range than was asked for");
    if (std::ssize(bytes) > file_.size - size_) {
      RETURN_IF_ERROR(Clear());
      return absl::DataLossError(absl::StrCat("the server sent more than the listed ", file_.size, " bytes"));
    }
    while (!bytes.empty()) {
      const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
      if (written < 0 && errno == EINTR) continue;
      if (written < 0) return WriteError(path_);
      Count(bytes.substr(0, written));
      bytes.remove_prefix(written);
      unsynced_ += written;
    }
    return ExceedsWritersShare(unsynced_) ? Sync() : absl::OkStatus();
  }

  absl::Status Sync() {
    if (fsync(descriptor_) != 0) return WriteError(path_);
    DropPageCache(descriptor_);
    unsynced_ = 0;
    return absl::OkStatus();
  }

  // Discards the bytes if they are wrong.
  absl::Status Verify() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest = {};
    unsigned int length = 0;
    CHECK(EVP_DigestFinal_ex(hash_.get(), digest.data(), &length) == 1);
    const std::string hash = absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), length});
    if (hash == file_.hash) return absl::OkStatus();
    RETURN_IF_ERROR(Clear());
    return absl::DataLossError(absl::StrCat("the download has the hash ", hash, " instead of ", file_.hash));
  }

 private:
  void StartHash() {
    const bool git_blob = file_.hash.size() == kSha1Digits;
    CHECK(EVP_DigestInit_ex(hash_.get(), git_blob ? EVP_sha1() : EVP_sha256(), nullptr) == 1);
    if (git_blob) Count(absl::StrCat("blob ", file_.size, std::string(1, '\0')));
    size_ = 0;
  }

  void Count(std::string_view bytes) {
    CHECK(EVP_DigestUpdate(hash_.get(), bytes.data(), bytes.size()) == 1);
    size_ += std::ssize(bytes);
  }

  const RemoteFile& file_;
  fs::path path_;
  int descriptor_;
  int64_t size_ = 0;
  int64_t unsynced_ = 0;
  std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

absl::Status ReceiveAndVerify(const HubClient& client, const Url& url, const RemoteFile& file,
                              PartialBlob& blob) {
  Progress progress(client.options().terminal, file.name, blob.size(), file.size);
  HubRequest request = {.url = url};
  request.receive = [&](int64_t position, std::string_view bytes) {
    RETURN_IF_ERROR(blob.Write(position, bytes));
    progress.Update(blob.size());
    return absl::OkStatus();
  };
  int64_t furthest = blob.size();
  RETURN_IF_ERROR(client.Retry(kTries, [&](bool& advanced) {
    request.from = blob.size();
    const absl::Status status = blob.size() < file.size ? client.Get(request).status() : absl::OkStatus();
    advanced = blob.size() > furthest;
    furthest = std::max(furthest, blob.size());
    if (blob.size() == file.size) return absl::OkStatus();
    return status.ok() ? absl::UnavailableError(
                             absl::StrCat("the download ended at byte ", blob.size(), " of ", file.size))
                       : status;
  }));
  return blob.Verify();
}

absl::Status CheckFreeSpace(const fs::path& folder, int64_t needed) {
  std::error_code error;
  const fs::space_info space = fs::space(folder, error);
  if (error || space.capacity == 0 || std::cmp_greater_equal(space.available, needed))
    return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "it needs ", ReadableBytes(needed), ", but ", folder.string(), " has ",
      ReadableBytes(static_cast<int64_t>(space.available)), " free; HF_HUB_CACHE moves the cache"));
}

absl::Status DownloadBlob(const HubClient& client, const Url& url, const RemoteFile& file,
                          const fs::path& path) {
  const fs::path partial = path.string() + ".incomplete";
  ASSIGN_OR_RETURN(const int descriptor, OpenForWriting(partial));
  const absl::Cleanup closer = [descriptor] { close(descriptor); };
  PartialBlob blob(file, partial, descriptor);
  RETURN_IF_ERROR(blob.Resume(client));
  RETURN_IF_ERROR(CheckFreeSpace(path.parent_path(), file.size - blob.size()));
  const bool resumed = blob.size() > 0;
  absl::Status status = ReceiveAndVerify(client, url, file, blob);
  if (absl::IsDataLoss(status) && resumed)
    status = ReceiveAndVerify(client, url, file, blob);  // The old bytes may be at fault.
  RETURN_IF_ERROR(status);
  RETURN_IF_ERROR(blob.Sync());
  return rename(partial.c_str(), path.c_str()) == 0 ? absl::OkStatus() : WriteError(path);
}

absl::Status WaitForLock(const HubClient& client, int descriptor, const std::string& name) {
  for (bool first = true; flock(descriptor, LOCK_EX | LOCK_NB) != 0; first = false) {
    if (errno != EWOULDBLOCK) return absl::ErrnoToStatus(errno, "cannot lock a file in the cache");
    if (first) spdlog::info("waiting for another download of {}", name);
    RETURN_IF_ERROR(client.Sleep(std::chrono::milliseconds(100)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status DownloadFile(const HubClient& client, const std::string& repo, const std::string& commit,
                          const RemoteFile& file) {
  const RepoCache cache(client.options().cache, repo);
  if (HasSize(cache.Snapshot(commit) / file.name, file.size)) return absl::OkStatus();
  if (file.hash.empty()) {
    return absl::PermissionDeniedError(
        "the hub gives no valid hash for it; a gated repository needs an HF_TOKEN with access");
  }
  ASSIGN_OR_RETURN(const int lock, OpenForWriting(cache.Lock(file.hash)));
  const absl::Cleanup unlock = [lock] { close(lock); };
  RETURN_IF_ERROR(WaitForLock(client, lock, file.name));
  if (!HasSize(cache.Blob(file.hash), file.size)) {
    const Url url = client.At(absl::StrCat(repo, "/resolve/", commit, "/", file.name));
    RETURN_IF_ERROR(DownloadBlob(client, url, file, cache.Blob(file.hash)));
  }
  return cache.Link(commit, file.name, file.hash);
}

}  // namespace iskra
