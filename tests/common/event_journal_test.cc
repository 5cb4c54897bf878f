#include "common/event_journal.h"

#include "tests/support/must.h"
#include "tests/support/temporary_folder.h"

namespace vtrain {
namespace {

TEST(EventJournal, StaysSmallAndIsReadUpToATornEnd) {
  const test::TemporaryFolder folder;
  const std::filesystem::path path = folder.path() / "journal";
  EventJournal journal = test::Must(EventJournal::Create(path));
  v1::Event event;
  event.mutable_notice()->set_message(std::string(1000, 'x'));
  for (int sequence = 1; sequence <= 1003; ++sequence) {
    event.set_sequence(sequence);
    journal.Append(event);
    if (sequence <= 1000) journal.NoteAllAcknowledged();
  }
  const uintmax_t size = std::filesystem::file_size(path);
  EXPECT_LT(size, 100'000);
  std::filesystem::resize_file(path, size - 1);
  const std::vector<v1::Event> events = EventJournal::Read(path);
  EXPECT_LE(events.front().sequence(), 1001);
  EXPECT_EQ(events.back().sequence(), 1002);
}

}  // namespace
}  // namespace vtrain
