#include "worker/media/frame_folder.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/strings/ascii.h>

#include "common/progress.h"
#include "common/status.h"
#include "worker/media/ffmpeg.h"
#include "worker/media/frame_times.h"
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

class FrameFolder final : public Footage {
 public:
  FrameFolder(fs::path path, std::vector<std::string> names, Rational fps, AccessCheck may_read)
      : path_(std::move(path)),
        names_(std::move(names)),
        times_(FrameTimes::Steady(std::ssize(names_), fps)),
        may_read_(std::move(may_read)) {}

  absl::StatusOr<Info> Probe() override {
    VT_ASSIGN_OR_RETURN(const std::unique_ptr<Footage> image, About(names_[0], Open(0)));
    VT_ASSIGN_OR_RETURN(const Info first, About(names_[0], image->Probe()));
    Info info = times_.Describe();
    info.width = first.width;
    info.height = first.height;
    info.hdr = first.hdr;
    return info;
  }

  absl::Status Decode(const Window& window, uint8_t* rgb) override {
    VT_ASSIGN_OR_RETURN(const std::vector<int> frames, times_.Select(window));
    const Window one{.size = window.size, .crop_x = window.crop_x, .crop_y = window.crop_y};
    for (size_t i = 0; i < frames.size(); ++i, rgb += one.bytes()) {
      if (i > 0 && frames[i] == frames[i - 1]) {
        std::memcpy(rgb, rgb - one.bytes(), one.bytes());
        continue;
      }
      const std::string& name = names_[frames[i]];
      VT_ASSIGN_OR_RETURN(const std::unique_ptr<Footage> image, About(name, Open(frames[i])));
      VT_RETURN_IF_ERROR(About(name, image->Decode(one, rgb)));
    }
    return absl::OkStatus();
  }

  int64_t Rest() override {
    constexpr int64_t kBytesPerName = 80;
    return kBytesPerName * std::ssize(names_);
  }

 private:
  absl::StatusOr<std::unique_ptr<Footage>> Open(int frame) const {
    const std::string path = path_ / names_[frame];
    VT_RETURN_IF_ERROR(may_read_(path));
    VT_ASSIGN_OR_RETURN(Input input, Input::OfFile(path));
    return OpenVideo(std::move(input));
  }

  fs::path path_;
  std::vector<std::string> names_;
  FrameTimes times_;
  AccessCheck may_read_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Footage>> OpenFrameFolder(const std::string& path, double fps,
                                                         AccessCheck may_read) {
  const AVRational rate = av_d2q(fps, 1'000'000);
  if (rate.num <= 0 || rate.den <= 0) return Damaged("its frames cannot be shown at ", fps, " fps");
  std::vector<std::pair<std::string, std::string>> keyed;
  std::error_code error, ignored;
  for (fs::directory_iterator entry(path, error), end; !error && entry != end;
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
  std::vector<std::string> names;
  names.reserve(keyed.size());
  for (auto& [key, name] : keyed) names.push_back(std::move(name));
  return std::make_unique<FrameFolder>(path, std::move(names), Rational{rate.num, rate.den},
                                       std::move(may_read));
}

}  // namespace vtrain::media
