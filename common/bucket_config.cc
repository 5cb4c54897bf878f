#include "common/bucket_config.h"

#include <algorithm>
#include <map>
#include <utility>

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <google/protobuf/struct.pb.h>

#include "common/spec_fields.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::spec {
namespace {

using google::protobuf::Struct;
using google::protobuf::Value;

constexpr int kMaxSide = 16384;
constexpr int kMaxCount = 65536;
// YAML splits an unquoted tuple at its comma when it stands inside braces.
constexpr std::string_view kTupleHint = "; inside {...}, write a tuple as [1.0, 8] or in quotes";

std::map<std::string, Value> Sorted(const Struct& map) {
  return {map.fields().begin(), map.fields().end()};
}

// Lists and Python's tuples alike become "((0.5,0.1),8)".
std::string AsTuple(const Value& value) {
  if (value.has_number_value()) return ShortestDecimal(value.number_value());
  if (value.has_null_value()) return "None";
  if (value.has_string_value()) {
    return absl::StrReplaceAll(value.string_value(),
                               {{", ", ","}, {"[", "("}, {"]", ")"}, {"null", "None"}});
  }
  if (!value.has_list_value()) return "";
  const auto append = [](std::string* out, const Value& inner) { *out += AsTuple(inner); };
  return absl::StrCat("(", absl::StrJoin(value.list_value().values(), ",", append), ")");
}

// Takes the brackets off, if there are any.
bool Unwrap(std::string_view& text) {
  text = absl::StripAsciiWhitespace(text);
  if (!text.starts_with('(') || !text.ends_with(')')) return false;
  text = text.substr(1, text.size() - 2);
  return true;
}

absl::StatusOr<double> ParseProbability(std::string_view text) {
  if (double chance = 0; absl::SimpleAtod(text, &chance) && chance >= 0 && chance <= 1) {
    return chance;
  }
  return Invalid("expected a probability from 0 to 1, not '", text, "'");
}

absl::StatusOr<int32_t> ParseBatchSize(std::string_view text) {
  if (absl::StripAsciiWhitespace(text) == "None") return 0;
  if (int32_t size = 0; absl::SimpleAtoi(text, &size) && size >= 0 && size <= kMaxCount) {
    return size;
  }
  return Invalid("expected a batch size from 0 to ", kMaxCount, ", or None, not '", text, "'");
}

absl::StatusOr<BucketLength> ParseLength(const std::string& name, const Value& value) {
  BucketLength length;
  if (!absl::SimpleAtoi(name, &length.frames) || length.frames < 1 || length.frames > kMaxCount) {
    return Invalid("is not a number of frames from 1 to ", kMaxCount,
                   name.ends_with(')') ? kTupleHint : "");
  }
  const std::string tuple = AsTuple(value);
  if (tuple == "None") return length;
  std::string_view text = tuple;
  if (!Unwrap(text) || text.find(',') == std::string_view::npos) {
    return Invalid("expected [keep probability, batch size] or [[keep, skip], batch size]",
                   text.starts_with('(') ? kTupleHint : "");
  }
  const size_t comma = text.rfind(',');
  std::string_view keep = text.substr(0, comma);
  if (Unwrap(keep)) {
    const std::pair<std::string_view, std::string_view> pair =
        absl::StrSplit(keep, absl::MaxSplits(',', 1));
    keep = pair.first;
    VT_ASSIGN_OR_RETURN(length.skip, ParseProbability(pair.second));
  }
  VT_ASSIGN_OR_RETURN(length.keep, ParseProbability(keep));
  VT_ASSIGN_OR_RETURN(length.batch_size, ParseBatchSize(text.substr(comma + 1)));
  if (length.batch_size == 0) length.keep = 0;
  return length;
}

absl::StatusOr<std::vector<BucketLength>> ParseLengths(const std::string& key, const Value& value) {
  if (value.struct_value().fields().empty()) {
    return Invalid(key, ": expected lengths, such as {17: [1.0, 8]}");
  }
  std::vector<BucketLength> lengths;
  for (const auto& [name, entry] : Sorted(value.struct_value())) {
    VT_ASSIGN_OR_RETURN(const BucketLength length,
                        About(JoinKey(key, name), ParseLength(name, entry)));
    lengths.push_back(length);
  }
  std::ranges::sort(lengths, std::greater(), &BucketLength::frames);
  const auto twice = std::ranges::adjacent_find(lengths, {}, &BucketLength::frames);
  if (twice != lengths.end()) return Invalid(key, ".", twice->frames, ": is set twice");
  return lengths;
}

absl::StatusOr<std::vector<Aspect>> ParseSuffix(std::string_view suffix, int64_t pixels, int grid) {
  if (suffix.empty()) return UsualAspects(pixels, grid);
  if (suffix == "_max") {
    const std::vector<Aspect> usual = UsualAspects(pixels, grid);
    return std::vector{*std::ranges::max_element(usual, {}, &Aspect::pixels)};
  }
  if (absl::ConsumePrefix(&suffix, "_ar")) {
    if (const auto aspect = NamedAspect(suffix, pixels, grid)) return std::vector{*aspect};
  }
  return Invalid("the suffix must be _max, or a ratio from _ar1:16 to _ar16:1");
}

absl::StatusOr<BucketResolution> ParseName(std::string_view name, int grid) {
  const std::string_view base = name.substr(0, name.find('_'));
  std::string_view digits = base;
  const bool square = absl::ConsumeSuffix(&digits, "px");
  int64_t side = 0;
  if ((!square && !absl::ConsumeSuffix(&digits, "p")) || !absl::SimpleAtoi(digits, &side) ||
      side < 1 || side > kMaxSide) {
    return Invalid("is not a resolution, such as 256px, 360p, 256px_ar16:9 or 720p_max");
  }
  BucketResolution resolution{std::string(base), square ? side * side : side * side * 16 / 9};
  if (resolution.pixels < int64_t{grid} * grid) {
    return Invalid("is smaller than data.bucket_grid, ", grid);
  }
  VT_ASSIGN_OR_RETURN(resolution.aspects,
                      ParseSuffix(name.substr(base.size()), resolution.pixels, grid));
  for (const Aspect& aspect : resolution.aspects) {
    if (std::max(aspect.height, aspect.width) > kMaxSide) {
      return Invalid("at ", aspect.name, ", a side would be over ", kMaxSide, " pixels");
    }
  }
  return resolution;
}

}  // namespace

absl::StatusOr<std::vector<BucketResolution>> ParseBucketConfig(const v1::Data& data) {
  std::vector<BucketResolution> resolutions;
  bool takes_files = false;
  for (const auto& [name, lengths] : Sorted(data.bucket_config())) {
    const std::string key = JoinKey("data.bucket_config", name);
    VT_ASSIGN_OR_RETURN(BucketResolution resolution,
                        About(key, ParseName(name, data.bucket_grid())));
    VT_ASSIGN_OR_RETURN(resolution.lengths, ParseLengths(key, lengths));
    takes_files |= std::ranges::any_of(resolution.lengths, &BucketLength::takes_files);
    resolutions.push_back(std::move(resolution));
  }
  if (!takes_files) {
    return Invalid("data.bucket_config: keeps nothing; a bucket needs a keep probability and a ",
                   "batch size above 0");
  }
  std::ranges::stable_sort(resolutions, std::greater(), &BucketResolution::pixels);
  return resolutions;
}

}  // namespace vtrain::spec
