#include "worker/media/frame_folder.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>

#include "common/progress.h"
#include "common/status.h"
#include "worker/media/picture_sequence.h"
#include "worker/media/video.h"

namespace vtrain::media {
namespace {

namespace fs = std::filesystem;

bool IsFrame(const fs::path& name) {
  constexpr std::array<std::string_view, 8> kExtensions{".jpg", ".jpeg", ".png",  ".webp",
                                                        ".bmp", ".tif",  ".tiff", ".avif"};
  return !name.native().starts_with('.') &&
         std::ranges::count(kExtensions, absl::AsciiStrToLower(name.extension().native())) > 0;
}

// Sorts as people count, 2 before 10: each number loses its leading zeros and gains its length.
std::string NaturalKey(std::string_view name) {
  std::string key;
  while (!name.empty()) {
    const size_t digits = std::min(name.find_first_not_of("0123456789"), name.size());
    if (digits == 0) {
      key += absl::ascii_tolower(name[0]);
    } else {
      const size_t zeros = std::min(name.find_first_not_of('0'), digits);
      key.append({'0', static_cast<char>(digits - zeros)}).append(name, zeros, digits - zeros);
    }
    name.remove_prefix(std::max<size_t>(digits, 1));
  }
  return key;
}

class FrameFolder final : public PictureSequence {
 public:
  FrameFolder(FrameFiles files, FrameTimes times)
      : PictureSequence(std::move(times)), files_(std::move(files)) {}

  int64_t Rest() override { return files_.memory_bytes(); }

 private:
  absl::StatusOr<std::unique_ptr<Footage>> Open(int frame) const {
    VT_ASSIGN_OR_RETURN(Input input, files_.Open(files_.names[frame]));
    return OpenVideo(std::move(input));
  }

  absl::StatusOr<Info> ProbeFirst() override {
    const std::string& name = files_.names[0];
    VT_ASSIGN_OR_RETURN(const std::unique_ptr<Footage> image, About(name, Open(0)));
    return About(name, image->Probe());
  }

  absl::Status DecodeOne(int frame, const Window& window, uint8_t* rgb) override {
    const std::string& name = files_.names[frame];
    VT_ASSIGN_OR_RETURN(const std::unique_ptr<Footage> image, About(name, Open(frame)));
    return About(name, image->Decode(window, rgb));
  }

  FrameFiles files_;
};

}  // namespace

absl::StatusOr<FrameFiles> FrameFiles::List(const std::string& folder, AccessCheck may_read) {
  std::vector<std::pair<std::string, std::string>> keyed;
  std::error_code error, ignored;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    progress::Tick();
    const fs::path name = entry->path().filename();
    if (IsFrame(name) && !entry->is_directory(ignored)) {
      keyed.emplace_back(NaturalKey(name.native()), name);
    }
  }
  if (error) return OpenError(error.value());
  if (keyed.empty()) return Damaged("the folder has no images");
  std::ranges::sort(keyed);
  FrameFiles files{.folder = folder, .may_read = std::move(may_read)};
  files.names.reserve(keyed.size());
  for (auto& [key, name] : keyed) files.names.push_back(std::move(name));
  return files;
}

absl::StatusOr<Input> FrameFiles::Open(const std::string& name) const {
  const std::string path = fs::path(folder) / name;
  VT_RETURN_IF_ERROR(may_read(path));
  return Input::OfFile(path);
}

absl::StatusOr<std::unique_ptr<Footage>> OpenFrameFolder(const std::string& path, double fps,
                                                         AccessCheck may_read) {
  VT_ASSIGN_OR_RETURN(FrameFiles files, FrameFiles::List(path, std::move(may_read)));
  VT_ASSIGN_OR_RETURN(FrameTimes times, FrameTimes::OfPictures(std::ssize(files.names), fps));
  return std::make_unique<FrameFolder>(std::move(files), std::move(times));
}

}  // namespace vtrain::media
