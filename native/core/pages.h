// Memory that returns to the operating system as soon as it is freed, which malloc's may not.
#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <new>
#include <vector>

namespace fleetfeed {

constexpr size_t kHugePage = 2 << 20;

inline size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

inline size_t whole_pages(size_t size) { return round_up(size, getpagesize()); }

// New zeroed pages, for munmap to free. If a huge page fits, they begin at one.
inline uint8_t* map_pages(size_t size, int protection = PROT_READ | PROT_WRITE) {
  const size_t spare = size < kHugePage ? 0 : kHugePage;
  size = whole_pages(size);
  void* const mapped = mmap(nullptr, size + spare, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapped == MAP_FAILED) throw std::bad_alloc();
  if (!spare) return static_cast<uint8_t*>(mapped);
  const size_t skipped = -reinterpret_cast<uintptr_t>(mapped) % kHugePage;
  uint8_t* const pages = static_cast<uint8_t*>(mapped) + skipped;
  if (skipped) munmap(mapped, skipped);
  munmap(pages + size, spare - skipped);
  madvise(pages, size, MADV_HUGEPAGE);  // With huge pages, shuffled reads miss the TLB less.
  return pages;
}

#ifdef FLEETFEED_SANITIZE
constexpr size_t kSmallestMapping = SIZE_MAX;  // AddressSanitizer guards only the heap.
#else
constexpr size_t kSmallestMapping = 64 << 10;
#endif

template <class T>
struct PageAllocator {
  using value_type = T;

  PageAllocator() = default;
  template <class U>
  PageAllocator(const PageAllocator<U>&) {}

  T* allocate(size_t count) {
    const size_t size = count * sizeof(T);
    if (size < kSmallestMapping) return static_cast<T*>(::operator new(size));
    return reinterpret_cast<T*>(map_pages(size));
  }

  void deallocate(T* pages, size_t count) {
    if (count * sizeof(T) < kSmallestMapping) return ::operator delete(pages);
    munmap(pages, count * sizeof(T));
  }

  bool operator==(const PageAllocator&) const { return true; }
  bool operator!=(const PageAllocator&) const { return false; }
};

template <class T>
using PageVector = std::vector<T, PageAllocator<T>>;

}  // namespace fleetfeed
