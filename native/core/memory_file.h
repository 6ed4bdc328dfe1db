// A file that exists only in memory and has no name, so that a killed process leaves nothing
// behind.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <memory>
#include <system_error>

#include "core/pages.h"
#include "core/row.h"

namespace fleetfeed {

// The result of a system call, unless that failed.
template <class Result>
Result checked(Result result) {
  if (result == Result(-1)) throw std::system_error(errno, std::generic_category());
  return result;
}

// It is written, sealed, and only then handed to other processes.
class MemoryFile {
 public:
  static std::shared_ptr<MemoryFile> create(size_t size) {
    const auto file = own(memfd_create("fleetfeed-rows", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    file->size_ = size;
    checked(ftruncate(file->descriptor_, size));
    return file;
  }

  // Without the seals, its maker could change a row after it was checked, or cut the file short.
  static std::shared_ptr<MemoryFile> adopt(int descriptor) {
    const auto file = own(fcntl(descriptor, F_DUPFD_CLOEXEC, 0));
    const int seals = fcntl(descriptor, F_GET_SEALS);
    if (seals == -1 || (seals & kSeals) != kSeals) throw InvalidRows("a file is not sealed");
    struct stat status;
    checked(fstat(descriptor, &status));
    file->size_ = status.st_size;
    if (file->size_ < kPadding) throw InvalidRows("a file is too short");
    return file;
  }

  MemoryFile(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  int descriptor() const { return descriptor_; }
  size_t size() const { return size_; }

  // Gives huge pages to a range that is about to be written, which must begin at one. Linux from
  // 6.1 on does so whatever its settings for shared memory are. A failure only costs speed.
  void prefer_huge_pages(size_t offset, size_t size) {
    constexpr int kCollapse = 25;  // MADV_COLLAPSE, which older headers lack.
    size = size / kHugePage * kHugePage;
    if (size == 0) return;
    // A range without any page would be skipped.
    for (size_t at = 0; at < size; at += kHugePage) write(offset + at, "", 1);
    uint8_t* const pages = map_pages(size, PROT_NONE);
    if (map_at(pages, offset, size)) madvise(pages, size, kCollapse);
    munmap(pages, size);
  }

  void write(size_t offset, const void* data, size_t size) {
    for (size_t done = 0; done < size;) {
      const auto* rest = static_cast<const uint8_t*>(data) + done;
      const ssize_t count = pwrite(descriptor_, rest, size - done, offset + done);
      if (count != -1 || errno != EINTR) done += checked(count);
    }
  }

  void seal() { checked(fcntl(descriptor_, F_ADD_SEALS, kSeals)); }

  // Replaces whatever is mapped there. A private mapping that is only read shares the file's pages
  // too, and unlike a shared one it does not keep older kernels from sealing the file.
  bool map_at(uint8_t* address, size_t offset, size_t size) const {
    const int flags = MAP_PRIVATE | MAP_FIXED;
    return mmap(address, size, PROT_READ, flags, descriptor_, offset) != MAP_FAILED;
  }

 private:
  static constexpr int kSeals = F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW;

  explicit MemoryFile(int descriptor) : descriptor_(descriptor) {}

  static std::shared_ptr<MemoryFile> own(int descriptor) {
    return std::shared_ptr<MemoryFile>(new MemoryFile(checked(descriptor)));
  }

  const int descriptor_;
  size_t size_ = 0;
};

using MemoryFiles = std::vector<std::shared_ptr<MemoryFile>>;

}  // namespace fleetfeed
