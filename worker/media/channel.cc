#include "worker/media/channel.h"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <string_view>
#include <type_traits>

namespace vtrain::media {
namespace {

constexpr size_t kMaxTextBytes = 8192;  // Twice the longest path.

// The path, the column and the status's message follow it.
struct Header {
  Message::Type type;
  Location::Kind kind;
  absl::StatusCode code;
  int64_t offset, size;
  double frames_fps;
  Window window;
  Info info;
  size_t path_bytes, column_bytes;
};
static_assert(std::is_trivially_copyable_v<Header>);

}  // namespace

bool Send(int socket, const Message& message) {
  const auto cut = [](std::string_view text) { return text.substr(0, kMaxTextBytes); };
  const Location& location = message.location;
  const std::string_view path = cut(location.path), column = cut(location.column);
  const Header header{message.type,  location.kind,       message.status.code(), location.offset,
                      location.size, location.frames_fps, message.window,        message.info,
                      path.size(),   column.size()};
  std::string bytes(reinterpret_cast<const char*>(&header), sizeof(header));
  bytes.append(path).append(column).append(cut(message.status.message()));
  return TEMP_FAILURE_RETRY(send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL)) >= 0;
}

std::optional<Message> Receive(int socket) {
  std::array<char, sizeof(Header) + 3 * kMaxTextBytes> bytes;
  const ssize_t size = TEMP_FAILURE_RETRY(recv(socket, bytes.data(), bytes.size(), 0));
  Header header{};
  if (size < static_cast<ssize_t>(sizeof(header))) return std::nullopt;
  std::memcpy(&header, bytes.data(), sizeof(header));
  const std::string_view text(bytes.data() + sizeof(header), size - sizeof(header));
  if (header.path_bytes > text.size() || header.column_bytes > text.size() - header.path_bytes) {
    return std::nullopt;
  }
  return Message{
      .type = header.type,
      .location = {.kind = header.kind,
                   .path = std::string(text.substr(0, header.path_bytes)),
                   .offset = header.offset,
                   .size = header.size,
                   .column = std::string(text.substr(header.path_bytes, header.column_bytes)),
                   .frames_fps = header.frames_fps},
      .window = header.window,
      .info = header.info,
      .status = {header.code, text.substr(header.path_bytes + header.column_bytes)}};
}

}  // namespace vtrain::media
