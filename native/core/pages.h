// Memory that returns to the operating system as soon as it is freed, which malloc's may not.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <new>
#include <vector>

namespace fleetfeed {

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
    void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
    madvise(pages, size, MADV_HUGEPAGE);  // With huge pages, shuffled reads miss the TLB less.
#endif
    return static_cast<T*>(pages);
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
