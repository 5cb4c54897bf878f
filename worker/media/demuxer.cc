#include "worker/media/demuxer.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>

#include "common/progress.h"
#include "common/status.h"
#include "worker/media/diagnosis.h"

namespace vtrain::media {
namespace {

// Playlists are left out: a dataset's file must not make us open other files or addresses.
constexpr const char* kFormats =
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,gif,ogg,mxf,h264,hevc,m4v,ivf,yuv4mpegpipe,"
    "apng,jpeg_pipe,png_pipe,webp_pipe,bmp_pipe,tiff_pipe";

// The higher, the likelier that a player shows it.
auto Rank(const AVStream& stream) {
  return std::tuple(stream.nb_frames != 1, (stream.disposition & AV_DISPOSITION_DEFAULT) != 0,
                    int64_t{stream.codecpar->width} * stream.codecpar->height);
}

bool IsVideo(const AVStream& stream) {
  return stream.codecpar->codec_type == AVMEDIA_TYPE_VIDEO &&
         (stream.disposition & AV_DISPOSITION_ATTACHED_PIC) == 0;
}

// An MP4 announces new parameters only once, but a decoder that starts later needs them too.
void KeepNewParameters(const AVPacket& packet, AVCodecParameters& parameters) {
  size_t size = 0;
  const uint8_t* data = av_packet_get_side_data(&packet, AV_PKT_DATA_NEW_EXTRADATA, &size);
  if (data == nullptr) return;
  av_free(parameters.extradata);
  // Side data is padded as extradata must be.
  parameters.extradata =
      static_cast<uint8_t*>(av_memdup(data, size + AV_INPUT_BUFFER_PADDING_SIZE));
  parameters.extradata_size = static_cast<int>(size);
}

}  // namespace

int Demuxer::ReadInput(void* self, uint8_t* to, int count) {
  Demuxer& demuxer = *static_cast<Demuxer*>(self);
  const bool skip = demuxer.position_ == demuxer.unread_.position && count == demuxer.unread_.size;
  const int64_t got = skip ? count : demuxer.input_.Read(demuxer.position_, to, count);
  if (got > 0) demuxer.position_ += got;
  return got == 0 ? AVERROR_EOF : static_cast<int>(got);
}

int64_t Demuxer::SeekInput(void* self, int64_t offset, int whence) {
  Demuxer& demuxer = *static_cast<Demuxer*>(self);
  if (whence == AVSEEK_SIZE) return demuxer.input_.size();
  if (whence != SEEK_SET || offset < 0) return AVERROR(EINVAL);
  return demuxer.position_ = offset;
}

absl::Status Demuxer::OpenContainer() {
  constexpr int kBufferBytes = 1 << 16;
  static std::once_flag quiet;
  std::call_once(quiet, av_log_set_level, AV_LOG_QUIET);
  stream_ = nullptr;
  file_.reset();
  position_ = packets_read_ = 0;
  io_.reset(avio_alloc_context(static_cast<uint8_t*>(av_malloc(kBufferBytes)), kBufferBytes, 0,
                               this, ReadInput, nullptr, SeekInput));
  AVFormatContext* file = avformat_alloc_context();
  file->pb = io_.get();
  file->format_whitelist = av_strdup(kFormats);
  file->protocol_whitelist = av_strdup("none");
  // Guessing would take a photograph with much metadata for something else.
  const bool jpeg = input_.Peek(0, 3) == "\xFF\xD8\xFF";
  const int opened =
      avformat_open_input(&file, "", jpeg ? av_find_input_format("jpeg_pipe") : nullptr, nullptr);
  file_.reset(file);
  if (opened == AVERROR(EINVAL) || opened == AVERROR_INVALIDDATA) {
    return Damaged("not a video or an image in a supported format, or its header is damaged");
  }
  return Check(opened, "open it as a video or an image");
}

absl::Status Demuxer::Open() {
  VT_RETURN_IF_ERROR(Diagnose(input_));
  VT_RETURN_IF_ERROR(OpenContainer());
  const std::string_view format = file_->iformat->name;
  is_mp4_ = format.starts_with("mov");
  is_still_ = format.ends_with("_pipe");
  // An MP4's tables say all, and Skim leaves nothing to parse.
  if (is_mp4_) file_->flags |= AVFMT_FLAG_NOPARSE | AVFMT_FLAG_NOFILLIN;
  // This decodes some frames, only to drop them.
  if (!is_still_ && !is_mp4_) {
    VT_RETURN_IF_ERROR(Check(avformat_find_stream_info(file_.get(), nullptr), "read its streams"));
  }
  VT_RETURN_IF_ERROR(ChooseStream());
  // Only where at most one frame is held back do decoding times give the missing display times.
  const AVCodecID codec = stream_->codecpar->codec_id;
  if (!is_mp4_ && codec != AV_CODEC_ID_H264 && codec != AV_CODEC_ID_HEVC) {
    file_->flags |= AVFMT_FLAG_GENPTS;
  }
  if (!is_mp4_) return absl::OkStatus();
  int64_t end = 0;
  for (int i = 0; const AVIndexEntry* entry = avformat_index_get_entry(stream_, i); ++i) {
    end = std::max(end, entry->pos + entry->size);
  }
  return CheckComplete(input_, end);
}

absl::Status Demuxer::ChooseStream() {
  for (AVStream* stream : std::span(file_->streams, file_->nb_streams)) {
    stream->discard = AVDISCARD_ALL;
    if (IsVideo(*stream) && (stream_ == nullptr || Rank(*stream) > Rank(*stream_))) {
      stream_ = stream;
    }
  }
  if (stream_ == nullptr) return Damaged("no video stream");
  stream_->discard = AVDISCARD_DEFAULT;
  for (const AVStreamGroup* group : std::span(file_->stream_groups, file_->nb_stream_groups)) {
    if (group->type == AV_STREAM_GROUP_PARAMS_TILE_GRID) {
      return Damaged("an image made of tiles, which is not supported; convert it to PNG or JPEG");
    }
  }
  return absl::OkStatus();
}

bool Demuxer::holds_pictures() const {
  const std::string_view format = file_->iformat->name;
  const AVDictionaryEntry* brands = av_dict_get(file_->metadata, "compatible_brands", nullptr, 0);
  return is_still_ || format == "gif" || format == "apng" ||
         (brands != nullptr && std::strstr(brands->value, "mif1") != nullptr);
}

Rational Demuxer::StatedRate() const {
  const AVRational of_codec = is_raw() ? stream_->codecpar->framerate : AVRational{};
  for (const AVRational fps : {of_codec, stream_->avg_frame_rate, stream_->r_frame_rate}) {
    if (fps.num > 0 && fps.den > 0) return {fps.num, fps.den};
  }
  return {25, 1};
}

absl::StatusOr<AVPacket*> Demuxer::Next() {
  // Cameras append previews and depth maps to a photograph.
  if (is_still_ && packets_read_ > 0) return nullptr;
  for (;;) {
    av_packet_unref(packet_.get());
    const int read = av_read_frame(file_.get(), packet_.get());
    progress::Tick();
    if (read == AVERROR(EAGAIN)) continue;
    if (read < 0) {
      VT_RETURN_IF_ERROR(Check(io_->error, "read it"));
      if (read == AVERROR_EOF || avio_feof(io_.get()) != 0) return nullptr;
      return Check(read, "read it");
    }
    if (packet_->stream_index != stream_->index || packet_->size == 0) continue;
    KeepNewParameters(*packet_, *stream_->codecpar);
    ++packets_read_;
    return packet_.get();
  }
}

// FFmpeg gives out an MP4's display times only with packets, so the packets are left hollow.
absl::StatusOr<AVPacket*> Demuxer::Skim() {
  const AVIndexEntry* entry = is_mp4_ ? avformat_index_get_entry(stream_, packets_read_) : nullptr;
  if (entry == nullptr) return Next();
  unread_ = {.position = entry->pos, .size = entry->size};
  io_->direct = 1;
  absl::StatusOr<AVPacket*> packet = Next();
  io_->direct = 0;
  unread_ = {};
  return packet;
}

// Containers seek only roughly, so this lands before the packet and reads up to it.
bool Demuxer::Jump(std::span<const PacketPlace> places, int number) {
  const PacketPlace& goal = places[number];
  if (is_still_ || (goal.position < 0 && goal.timestamp == AV_NOPTS_VALUE)) return false;
  const bool by_bytes = is_broadcast() || is_raw();
  int earlier = number - 2;  // A parser needs a run-up to find the start of a frame.
  while (earlier >= 0 && places[earlier].position < 0) --earlier;
  const int64_t target = !by_bytes ? goal.timestamp : earlier < 0 ? 0 : places[earlier].position;
  if (av_seek_frame(file_.get(), stream_->index, target,
                    by_bytes ? AVSEEK_FLAG_BYTE : AVSEEK_FLAG_BACKWARD) < 0) {
    return false;
  }
  while (const AVPacket* packet = Next().value_or(nullptr)) {
    const PacketPlace place = PacketPlace::Of(*packet);
    // An edit list can use the same bytes twice.
    const bool timed = is_mp4_ || goal.position < 0;
    if (place.position == goal.position && place.size == goal.size &&
        (!timed || place.timestamp == goal.timestamp)) {
      return true;
    }
    if (timed ? place.timestamp > goal.timestamp : place.position > goal.position) break;
  }
  return false;
}

absl::StatusOr<AVPacket*> Demuxer::Seek(std::span<const PacketPlace> places, int number) {
  if (stream_ != nullptr && Jump(places, number)) return packet_.get();
  VT_RETURN_IF_ERROR(Open());
  while (packets_read_ <= number) {
    VT_ASSIGN_OR_RETURN(const AVPacket* packet, Next());
    if (packet == nullptr) return Damaged("it changed while it was being read");
  }
  return packet_.get();
}

}  // namespace vtrain::media
