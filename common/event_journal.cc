#include "common/event_journal.h"

#include <fcntl.h>
#include <unistd.h>

#include <string>

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/util/delimited_message_util.h>

#include "common/status.h"

namespace vtrain {

absl::StatusOr<EventJournal> EventJournal::Create(const std::filesystem::path& path) {
  VT_ASSIGN_OR_RETURN(FileDescriptor file,
                      FileDescriptor::Open(path, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND));
  return EventJournal(std::move(file));
}

std::vector<v1::Event> EventJournal::Read(const std::filesystem::path& path) {
  const std::string bytes = ReadFile(path).value_or("");
  google::protobuf::io::ArrayInputStream input(bytes.data(), static_cast<int>(bytes.size()));
  std::vector<v1::Event> events;
  for (v1::Event event;
       google::protobuf::util::ParseDelimitedFromZeroCopyStream(&event, &input, nullptr);
       event.Clear()) {
    events.push_back(event);
  }
  return events;
}

void EventJournal::Append(const v1::Event& event) {
  std::string record;
  {
    google::protobuf::io::StringOutputStream stream(&record);
    complete_ &= google::protobuf::util::SerializeDelimitedToZeroCopyStream(event, &stream);
  }
  complete_ = complete_ && file_.Write(record).ok();
  bytes_ += record.size();
}

void EventJournal::NoteAllAcknowledged() {
  constexpr size_t kBytesWorthDropping = 1 << 16;
  if (complete_ && bytes_ < kBytesWorthDropping) return;
  complete_ = ftruncate(file_.number(), 0) == 0;
  bytes_ = 0;
}

}  // namespace vtrain
