// Uses the kernels from several threads at once, as the Python code does, for ThreadSanitizer.
#include <cstdio>
#include <cstdlib>
#include <functional>

#include "batch/lookahead.h"
#include "parse/multislot.h"
#include "shuffle/checksum.h"
#include "shuffle/inbox.h"
#include "shuffle/join.h"
#include "shuffle/same_host.h"

using namespace fleetfeed;

namespace {

constexpr uint32_t kRanks = 3;
constexpr size_t kRowsPerRank = 600, kBatchSize = 50;

// Rows end in a narrow id, which is read as a whole word, and so together with what follows the
// row.
const auto schema = std::make_shared<Schema>(std::vector<Column>{{kId, 0}, {kId, 1}});

void require(bool condition, const char* claim) {
  if (condition) return;
  std::fprintf(stderr, "failed: %s\n", claim);
  std::abort();
}

void run_together(const std::vector<std::function<void()>>& jobs) {
  std::vector<std::thread> threads(jobs.begin(), jobs.end());
  for (std::thread& thread : threads) thread.join();
}

std::shared_ptr<Store> parse_rows(std::shared_ptr<RowWriter> writer, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) {
    const std::string id = std::to_string(writer->next_number + i);
    text += "2 7 " + id + " 1 " + id + "\n";
  }
  text.append(kPadding, '\0');
  const Input ragged{kId, 0, 0, true, 0, false}, dense{kId, 1, 0, true, 0, false};
  MultiSlotParser(writer, {ragged, dense}, false).parse({text.data(), text.size() - kPadding});
  return std::make_shared<Store>(writer->take());
}

std::shared_ptr<Store> load_shard(uint32_t rank) {
  const auto writer = std::make_shared<RowWriter>(schema);
  writer->next_number = rank * kRowsPerRank;
  return parse_rows(writer, kRowsPerRank);
}

// A streaming pass makes batches of a writer's rows while the writer goes on filling their block.
void test_batches_beside_the_writer() {
  const auto writer = std::make_shared<RowWriter>(schema);
  Lookahead lookahead({schema, 0, nullptr}, 1);
  auto rows = parse_rows(writer, kBatchSize);
  for (size_t first = 0; first < kRowsPerRank; first += kBatchSize) {
    lookahead.order({{rows, 0, kBatchSize}});
    rows = parse_rows(writer, kBatchSize);
    require(lookahead.take().ids.items[1] == int64_t(first), "batches come in order");
  }
}

// Several passes read one store, and each is abandoned with batches still on order.
void test_passes_over_one_store() {
  const auto store = load_shard(0);
  const auto pass = [&] {
    Lookahead lookahead({schema, 2 * kBatchSize, nullptr}, 2);
    for (size_t first = 0; first < kRowsPerRank; first += kBatchSize) {
      lookahead.order({{store, first, first + kBatchSize}});
    }
    while (!lookahead.is_ready()) std::this_thread::yield();
    require(lookahead.take().ids.items[1] == 0, "the first batch comes first");
  };
  const Permutation order(kRowsPerRank, 1, 0, Purpose::kLocalShuffle);
  run_together({pass, pass, [&] { permute(*store, order, PieceStarts{0}); }});
}

void send(std::shared_ptr<Outbox> outbox, uint32_t sender, Inbox& inbox, uint32_t receiver) {
  Packer packer(outbox, receiver, 0);
  for (uint64_t offset = 0;;) {
    std::vector<uint8_t> chunk(1000);
    chunk.resize(packer.pack(chunk.data(), 20, chunk.size()));
    if (chunk.empty()) return;
    inbox.accept(sender, offset, chunk.data(), chunk.size());
    offset += chunk.size();
    require(inbox.received(sender) >= offset, "an accepted chunk is counted");
  }
}

// Every stream is sent twice at once, as it is when a sender retries after a broken connection.
void test_shuffle(KeyColumn key) {
  const Permutation order(kRanks * kRowsPerRank, 1, 0, Purpose::kGlobalShuffle);
  std::vector<std::shared_ptr<Store>> shards(kRanks);
  std::vector<std::shared_ptr<Outbox>> outboxes(kRanks);
  std::vector<std::function<void()>> loads;
  for (uint32_t rank = 0; rank < kRanks; ++rank) {
    loads.push_back([&, rank] {
      shards[rank] = load_shard(rank);
      outboxes[rank] =
          std::make_shared<Outbox>(shards[rank], PieceStarts{0}, Router{order, kRanks, key});
    });
  }
  run_together(loads);

  uint64_t before = 0, after = 0;
  for (uint32_t rank = 0; rank < kRanks; ++rank) {
    std::vector<Tally> expected;
    for (const auto& outbox : outboxes) expected.push_back(outbox->tallies()[rank]);
    Inbox inbox(schema, order, rank, expected, key);
    std::vector<std::function<void()>> jobs;
    jobs.push_back([&] { before += checksum(*shards[rank], {0}); });
    jobs.push_back([&] {
      Packer packer(outboxes[rank], rank, 0);
      while (inbox.keep(packer, 1000)) std::this_thread::yield();
    });
    for (uint32_t sender = 0; sender < kRanks; ++sender) {
      if (sender == rank) continue;
      jobs.insert(jobs.end(), 2, [&, sender] { send(outboxes[sender], sender, inbox, rank); });
    }
    run_together(jobs);
    after += checksum(inbox.finish(), {0});
  }
  require(before == after, "a shuffle keeps every row");
}

// A prepared shuffle shares the rows that a pass is reading.
void test_sharing_beside_a_pass() {
  const auto store = load_shard(0);
  const Permutation order(kRowsPerRank, 1, 0, Purpose::kGlobalShuffle);
  const uint64_t before = checksum(*store, {0});
  const auto share = [&] {
    const Outbox outbox(store, {0}, Router{order, 1, {}});
    SharedInbox inbox(*store, order, 0, outbox.tallies(), {});
    inbox.add(0, share_rows(outbox));
    require(checksum(inbox.finish(), {0}) == before, "sharing keeps every row");
  };
  seal(store->storage);
  run_together({share, share, [&] { transpose(*schema, {{store, 0, kRowsPerRank}}, 0); }});
}

// Threads join parts of one store by one table. Here each row finds itself, and gains its own list.
void test_join() {
  const auto store = load_shard(0);
  const auto schema_of = [](std::vector<Column> columns) {
    return std::make_shared<Schema>(columns);
  };
  const auto of_entries = schema_of({{kId, 0}, {kText, 0}});
  const auto of_joined = schema_of({{kId, 0}, {kId, 1}, {kId, 0}});
  const JoinKey key(schema, {{1, {}, false}});
  constexpr size_t kRoom = 1 << 16, kHalf = kRowsPerRank / 2;
  Made entries = make_entries({store, 0, kRowsPerRank, kRoom}, key, {0}, {0}, of_entries);
  const JoinTable table(std::make_shared<Store>(std::move(entries.first)), Keep::kNeither);
  const auto join_from = [&](size_t first) {
    const Made made =
        join({store, first, first + kHalf, kRoom}, key, table, {of_entries, {}, {}}, of_joined);
    require(find_field(*of_joined, made.first.rows[0], 2).id(1) == first, "a row finds its match");
  };
  run_together({[&] { join_from(0); }, [&] { join_from(kHalf); }});
}

}  // namespace

int main() {
  // Which races show depends on how the threads happen to interleave.
  for (int round = 0; round < 20; ++round) {
    test_batches_beside_the_writer();
    test_passes_over_one_store();
    test_shuffle(std::nullopt);
    test_shuffle(1);
    test_sharing_beside_a_pass();
    test_join();
  }
}
