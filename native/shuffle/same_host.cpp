// A directory comes from another process, so nothing in it is trusted before it is checked.
#include "shuffle/same_host.h"

namespace fleetfeed {

namespace {

constexpr size_t kWord = sizeof(uint64_t);

// Rows that several trainers share keep the numbers that each one's load gave them. So each segment
// has the piece starts of the trainer that filled it.
class SharedNumbering : public Numbering {
 public:
  SharedNumbering(const Segments& segments, std::vector<PieceStarts> piece_starts)
      : finder_(segments), piece_starts_(std::move(piece_starts)) {}

  uint64_t find(Row row) const override {
    return instance_number(row.number(), piece_starts_[finder_.index_of(row.data())]);
  }

 private:
  const SegmentFinder finder_;
  const std::vector<PieceStarts> piece_starts_;
};

class Directory {
 public:
  Directory(std::shared_ptr<MemoryFile> file, uint32_t world_size)
      : segment_(std::move(file)), world_size_(world_size) {}

  PieceStarts piece_starts() const {
    const uint64_t count = word(world_size_);
    const uint8_t* const first = words(world_size_ + 1, count);
    PieceStarts starts(count);
    append(reinterpret_cast<uint8_t*>(starts.data()), first, count * kWord);
    return starts;
  }

  const uint8_t* references(uint32_t rank, uint64_t count) const {
    return words(word(rank) - count, count);
  }

 private:
  uint64_t word(uint64_t at) const { return load<uint64_t>(words(at, 1)); }

  const uint8_t* words(uint64_t first, uint64_t count) const {
    const uint64_t size = segment_.size() / kWord;
    if (first > size || count > size - first) throw InvalidRows("a directory is cut short");
    return segment_.data() + first * kWord;
  }

  const Segment segment_;
  const uint32_t world_size_;
};

}  // namespace

std::shared_ptr<MemoryFile> pack_into_file(Packer& packer) {
  constexpr size_t kCachedBytes = 256 << 10, kRowsLikeOneChunk = 1 << 10;
  const auto file = MemoryFile::create(packer.tally().bytes + kPadding);
  std::vector<uint8_t> chunk(kCachedBytes);
  InterruptPoller poller;
  size_t offset = 0, huge_end = 0;
  while (const size_t size = packer.pack(chunk.data(), SIZE_MAX, kCachedBytes)) {
    if (offset + size > huge_end) {
      file->prefer_huge_pages(huge_end, std::min(kHugePage, file->size() - huge_end));
      huge_end += kHugePage;
    }
    file->write(offset, chunk.data(), size);
    offset += size;
    poller.advance(kRowsLikeOneChunk);
  }
  file->seal();
  return file;
}

MemoryFiles share_rows(const Outbox& outbox) {
  const Storage& storage = outbox.store().storage;
  if (storage.is_view) throw std::invalid_argument("only this process can number a view");
  const PieceStarts& piece_starts = outbox.piece_starts();
  const std::vector<Tally> tallies = outbox.tallies();
  const size_t world_size = tallies.size();
  std::vector<uint64_t> head;
  uint64_t end = world_size + 1 + piece_starts.size();
  for (const Tally& tally : tallies) head.push_back(end += tally.rows);
  head.push_back(piece_starts.size());
  head.insert(head.end(), piece_starts.begin(), piece_starts.end());

  const auto directory = MemoryFile::create(end * kWord + kPadding);
  size_t offset = head.size() * kWord;
  directory->prefer_huge_pages(0, directory->size());
  directory->write(0, head.data(), offset);
  const References references(storage.segments);
  for (uint32_t rank = 0; rank < world_size; ++rank) {
    offset = references.write(outbox.stream(rank).begin(), tallies[rank].rows, *directory, offset);
  }
  directory->seal();
  MemoryFiles files = storage.numbering ? MemoryFiles() : references.files();
  files.insert(files.begin(), directory);
  return files;
}

SharedInbox::SharedInbox(const Store& old, const Permutation& permutation, uint32_t rank,
                         const std::vector<Tally>& expected, KeyColumn key)
    : index_(old.schema, permutation, rank, expected, key),
      rank_(rank),
      world_size_(expected.size()),
      storage_(old.storage.numbering ? old.storage : Storage()) {}

void SharedInbox::add(uint32_t sender, const MemoryFiles& files) {
  if (files.empty()) throw InvalidRows("the directory is missing");
  const Directory directory(files[0], world_size_);
  const uint8_t* const references = directory.references(rank_, index_.expected(sender).rows);
  if (storage_.numbering) {
    if (files.size() > 1) throw InvalidRows("its rows are not those that the others share");
    const auto number_of = [this](Row row) { return storage_.number_of(row); };
    return index_rows(sender, references, storage_.segments, number_of);
  }
  const PieceStarts piece_starts = directory.piece_starts();
  Segments mapped;
  for (size_t i = 1; i < files.size(); ++i) {
    mapped.push_back(std::make_shared<Segment>(files[i]));
    storage_.segments.push_back(mapped.back());
    piece_starts_.push_back(piece_starts);
  }
  const auto number_of = [&](Row row) { return instance_number(row.number(), piece_starts); };
  index_rows(sender, references, mapped, number_of);
}

Store SharedInbox::finish() {
  if (!storage_.numbering) {
    storage_.numbering = std::make_shared<SharedNumbering>(storage_.segments, piece_starts_);
  }
  return index_.finish(storage_);
}

// Each group's headers are fetched while the group before it is checked.
template <class NumberOf>
void SharedInbox::index_rows(uint32_t sender, const uint8_t* references, const Segments& files,
                             NumberOf number_of) {
  constexpr size_t kGroupSize = Permutation::kGroupSize;
  const uint64_t total = index_.expected(sender).rows;
  std::pair<Row, size_t> coming[kGroupSize];  // Each with its room.
  const auto look_ahead = [&](size_t i) {
    if (i >= total) return;
    coming[i % kGroupSize] = resolve(load<uint64_t>(references + i * kWord), files);
    prefetch_header(coming[i % kGroupSize].first);
  };
  for (size_t i = 0; i < kGroupSize; ++i) look_ahead(i);
  InterruptPoller poller;
  Row rows[kGroupSize];
  for (size_t first = 0; first < total; first += kGroupSize) {
    const size_t count = std::min(kGroupSize, total - first);
    for (size_t i = 0; i < count; ++i) {
      const auto [row, room] = coming[i];
      look_ahead(first + kGroupSize + i);
      if (!index_.admit(sender, row, room)) throw InvalidRows("a row lies outside the files");
      rows[i] = row;
    }
    index_.place(sender, rows, count, number_of);
    poller.advance(count);
  }
}

}  // namespace fleetfeed
