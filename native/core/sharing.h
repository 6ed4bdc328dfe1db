// Lets another process read a store's rows where they lie: it gets the files of the segments, and a
// reference to each row in place of a pointer.
#pragma once

#include "core/store.h"

namespace fleetfeed {

// A reference is `the file's place in a list << kOffsetBits | the row's offset in that file`.
constexpr unsigned kOffsetBits = 48;

// Moves those of the segments that are not in a file yet into one, and seals it. Stores have
// segments in common, so only one thread of a process may do this at a time.
inline void seal(const Storage& storage) {
  const Segments& segments = storage.segments;
  std::vector<size_t> used(segments.size(), kPadding), offsets(segments.size());
  const SegmentFinder finder(segments);
  for (const auto [first, last] : storage.extents) {
    const size_t i = finder.index_of(first);
    used[i] = std::max<size_t>(used[i], last - segments[i]->data() + kPadding);
  }
  size_t size = 0;
  for (size_t i = 0; i < segments.size(); ++i) {
    if (segments[i]->file()) continue;
    offsets[i] = used[i] < kHugePage ? size : round_up(size, kHugePage);
    size = whole_pages(offsets[i] + used[i]);
  }
  if (size == 0) return;
  const auto file = MemoryFile::create(size);
  for (size_t i = 0; i < segments.size(); ++i) {
    if (!segments[i]->file()) segments[i]->move_into(*file, offsets[i], used[i]);
  }
  file->seal();
  for (size_t i = 0; i < segments.size(); ++i) {
    if (!segments[i]->file()) segments[i]->note_sealed(file, offsets[i]);
  }
}

// Turns the rows of sealed segments into references.
class References {
 public:
  explicit References(const Segments& segments) : finder_(segments) {
    for (const auto& segment : segments) {
      if (!segment->file()) throw std::invalid_argument("the rows are not sealed");
      const uint64_t place =
          std::find(files_.begin(), files_.end(), segment->file()) - files_.begin();
      if (place == files_.size()) files_.push_back(segment->file());
      shifts_.push_back((place << kOffsetBits) + segment->offset() - uintptr_t(segment->data()));
    }
  }

  const MemoryFiles& files() const { return files_; }

  // Returns the offset after the last reference.
  size_t write(const Row* rows, size_t total, MemoryFile& file, size_t offset) const {
    constexpr size_t kAtOnce = 8 << 10;
    std::vector<uint64_t> references(std::min(kAtOnce, total));
    InterruptPoller poller;
    for (size_t first = 0; first < total; first += kAtOnce) {
      const size_t count = std::min(kAtOnce, total - first);
      for (size_t i = 0; i < count; ++i) {
        const uint8_t* const row = rows[first + i].data();
        references[i] = uintptr_t(row) + shifts_[finder_.index_of(row)];
      }
      file.write(offset, references.data(), count * sizeof(uint64_t));
      offset += count * sizeof(uint64_t);
      poller.advance(count);
    }
    return offset;
  }

 private:
  const SegmentFinder finder_;
  MemoryFiles files_;
  std::vector<uint64_t> shifts_;  // By segment: what turns an address in it into a reference.
};

// The row that a reference names, and how many bytes it has room for. `files` are mapped whole.
inline std::pair<Row, size_t> resolve(uint64_t reference, const Segments& files) {
  const uint64_t place = reference >> kOffsetBits, offset = reference - (place << kOffsetBits);
  if (place >= files.size() || offset + kHeaderSize + kPadding > files[place]->size()) {
    throw InvalidRows("a row lies outside the files");
  }
  return {Row(files[place]->data() + offset), files[place]->size() - kPadding - offset};
}

// For a worker process: a file with the store's index, and then the files of its rows.
inline MemoryFiles export_store(const Store& store) {
  const References references(store.storage.segments);
  MemoryFiles files{MemoryFile::create(store.rows.size() * sizeof(uint64_t) + kPadding)};
  references.write(store.rows.data(), store.rows.size(), *files[0], 0);
  files[0]->seal();
  files.insert(files.end(), references.files().begin(), references.files().end());
  return files;
}

// The store can only be read in batches. Its rows are not validated, since they are the parent's.
inline Store import_store(std::shared_ptr<Schema> schema, const MemoryFiles& files) {
  const Segment index(files.at(0));
  Store store{std::move(schema), {}, PageVector<Row>((index.size() - kPadding) / sizeof(uint64_t))};
  Segments& segments = store.storage.segments;
  for (size_t i = 1; i < files.size(); ++i) segments.push_back(std::make_shared<Segment>(files[i]));
  for (size_t i = 0; i < store.rows.size(); ++i) {
    store.rows[i] = resolve(load<uint64_t>(index.data() + i * sizeof(uint64_t)), segments).first;
  }
  return store;
}

}  // namespace fleetfeed
