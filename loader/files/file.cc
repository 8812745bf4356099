#include "loader/files/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status_macros.h"
#include "loader/files/page_cache.h"

namespace iskra {
namespace {

constexpr int64_t kMaxTextBytes = int64_t{256} << 20;

// What files that are often mistaken for a model begin with.
std::string_view GuessKind(std::string_view head) {
  if (head.empty()) return "it is empty";
  if (head.starts_with("version https://git-lfs")) {
    return "it is a Git LFS pointer; run 'git lfs pull' to get the file itself";
  }
  const std::string_view text = absl::StripLeadingAsciiWhitespace(head);
  if (absl::StartsWithIgnoreCase(text, "<!doctype") || absl::StartsWithIgnoreCase(text, "<html")) {
    return "it is an HTML page, probably from a failed download";
  }
  if (head.starts_with("PK\3\4")) return "it is a zip archive, such as a PyTorch checkpoint";
  if (head.starts_with("lmgg") || head.starts_with("fmgg") || head.starts_with("tjgg")) {
    return "it is in the GGML format that came before GGUF";
  }
  return "";
}

}  // namespace

absl::StatusOr<std::shared_ptr<const File>> File::Open(const std::filesystem::path& path) {
  // O_NONBLOCK keeps a named pipe from stalling the open, and means nothing for a regular file.
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return absl::ErrnoToStatus(errno, path.string());
  std::shared_ptr<File> file(new File(path, descriptor));
  struct stat info = {};
  if (fstat(descriptor, &info) != 0) return absl::ErrnoToStatus(errno, path.string());
  if (!S_ISREG(info.st_mode)) return FileError(path, "not a regular file");
  file->identity_ = {.device = info.st_dev,
                     .inode = info.st_ino,
                     .size = info.st_size,
                     .modified_ns = info.st_mtim.tv_sec * 1'000'000'000 + info.st_mtim.tv_nsec};
  DropPageCache(descriptor);  // What a copy or another program left would be in the way of the weights.
  return file;
}

File::~File() {
  DropPageCache(descriptor_);
  close(descriptor_);
}

absl::Status File::Read(int64_t offset, std::span<uint8_t> out) const {
  while (!out.empty()) {
    const ssize_t count = pread(descriptor_, out.data(), out.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) return absl::ErrnoToStatus(errno, path_.string());
    if (count == 0)
      return FileError(path_, absl::StrCat("the file is truncated: byte ", offset, " is missing"));
    CountCachedRead(descriptor_, count);
    offset += count;
    out = out.subspan(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> File::ReadString(int64_t offset, int64_t bytes) const {
  std::string text(bytes, '\0');
  RETURN_IF_ERROR(Read(offset, {reinterpret_cast<uint8_t*>(text.data()), text.size()}));
  return text;
}

absl::Status File::WrongKindError(std::string_view expected) const {
  ASSIGN_OR_RETURN(const std::string head, ReadString(0, std::min<int64_t>(size(), 64)));
  std::string kind(GuessKind(head));
  if (kind.empty()) kind = absl::StrCat("it begins with ", Quoted(head.substr(0, 24)));
  return FileError(path_, absl::StrCat("not ", expected, ": ", kind));
}

bool FileExists(const std::filesystem::path& path) {
  std::error_code error;
  return std::filesystem::exists(path, error);
}

absl::StatusOr<std::string> ReadTextFile(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::shared_ptr<const File> file, File::Open(path));
  if (file->size() > kMaxTextBytes) {
    return FileError(path, absl::StrCat("too large for a text file: ", ReadableBytes(file->size())));
  }
  ASSIGN_OR_RETURN(std::string text, file->ReadString(0, file->size()));
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    return FileError(path, "the file is UTF-16; save it as UTF-8");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

absl::Status FileError(const std::filesystem::path& path, std::string_view message) {
  return InFile(path, absl::InvalidArgumentError(message));
}

absl::Status InFile(const std::filesystem::path& path, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), absl::StrCat(path.string(), ": ", status.message())};
}

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 100;
  return absl::StrCat("'", absl::CHexEscape(text.substr(0, kLongest)), text.size() > kLongest ? "...'" : "'");
}

std::string ReadableBytes(int64_t bytes) {
  if (bytes < 1024) return absl::StrCat(bytes, " B");
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double amount = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; amount >= 1024 && unit + 1 < kUnits.size(); ++unit) amount /= 1024;
  return absl::StrFormat("%.2f %s", amount, kUnits[unit]);
}

}  // namespace iskra
