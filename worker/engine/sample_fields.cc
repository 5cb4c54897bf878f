#include "worker/engine/sample_fields.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <nlohmann/json.hpp>

#include "common/progress.h"
#include "common/status.h"
#include "common/text.h"

namespace vtrain::engine {
namespace {

bool IsBlank(const std::string& text) { return absl::StripAsciiWhitespace(text).empty(); }

// Collects a value's numbers. Whole ones are kept apart, since a double cannot hold them all.
struct Numbers {
  bool AddOne(std::string_view text) {
    double real = 0;
    if (absl::EqualsIgnoreCase(text, "true")) {
      real = 1;
    } else if (!absl::EqualsIgnoreCase(text, "false") && !absl::SimpleAtod(text, &real)) {
      return false;
    }
    reals.push_back(real);
    if (!integral) return true;
    if (absl::SimpleAtoi(text, &wholes.emplace_back())) return true;
    if (std::trunc(real) != real || std::abs(real) > 0x1p53) return false;
    wholes.back() = static_cast<int64_t>(real);
    return true;
  }

  // Manifests give lists as JSON, whose members may be text in turn.
  bool AddText(const std::string& text, at::IntArrayRef shape) {
    if (!text.starts_with('[')) return c10::multiply_integers(shape) == 1 && AddOne(text);
    return AddList(nlohmann::json::parse(text, nullptr, /*allow_exceptions=*/false), shape);
  }

  bool AddList(const nlohmann::json& list, at::IntArrayRef shape) {
    if (!list.is_array() || shape.empty() || std::ssize(list) != shape.front()) return false;
    return std::ranges::all_of(list, [&](const nlohmann::json& one) {
      if (one.is_structured()) return AddList(one, shape.slice(1));
      return AddText(one.is_string() ? one.get<std::string>() : one.dump(), shape.slice(1));
    });
  }

  bool integral;
  std::vector<double> reals;
  std::vector<int64_t> wholes;
};

std::optional<at::Tensor> Parse(const std::string& text, const Column& column) {
  Numbers numbers{.integral = at::isIntegralType(column.type, /*includeBool=*/true)};
  if (!numbers.AddText(text, column.shape)) return std::nullopt;
  const at::Tensor exact = numbers.integral
                               ? at::tensor(numbers.wholes, at::device(at::kCPU).dtype(at::kLong))
                               : at::tensor(numbers.reals, at::device(at::kCPU).dtype(at::kDouble));
  const at::Tensor value = exact.to(column.type);
  const bool fits =
      numbers.integral ? value.to(at::kLong).equal(exact) : value.isfinite().all().item<bool>();
  return fits ? std::optional(value.view(column.shape)) : std::nullopt;
}

}  // namespace

bool AnyReads(const Inputs& inputs, Encoder::Reads reads) {
  return std::ranges::count(inputs.encoders, reads, &Encoder::reads) > 0;
}

bool ReadsCaptions(const Inputs& inputs) {
  return AnyReads(inputs, Encoder::Reads::kCaption) ||
         AnyReads(inputs, Encoder::Reads::kFrameCaptions);
}

std::string CaptionOf(const dataset::Sample& sample, const Inputs& inputs,
                      std::optional<RandomKey> key) {
  std::vector<std::string> captions = sample.captions;
  std::erase_if(captions, IsBlank);
  if (captions.empty()) return inputs.default_caption;
  return captions[key ? key->Below(std::ssize(captions)) : 0];
}

std::vector<std::string> FrameCaptionsOf(const dataset::Sample& sample, const media::Info& info,
                                         const media::Window& window, const Inputs& inputs) {
  std::vector<std::string> captions;
  for (int64_t i = 0; i < window.frames; ++i) {
    __int128 frame = window.first_frame + i * window.stride;
    if (window.fps.numerator > 0 && info.duration.numerator > 0) {
      frame = frame * window.fps.denominator * info.frames * info.duration.denominator /
              (static_cast<__int128>(window.fps.numerator) * info.duration.numerator);
    }
    const bool has = frame < std::ssize(sample.captions) && !IsBlank(sample.captions[frame]);
    captions.push_back(has ? sample.captions[frame] : inputs.default_caption);
  }
  return captions;
}

absl::StatusOr<at::Tensor> ColumnOf(const dataset::Sample& sample, const Column& column) {
  constexpr size_t kShown = 60;
  const auto field = std::ranges::find_if(sample.fields, [&](const auto& one) {
    return absl::EqualsIgnoreCase(one.first, column.name);
  });
  if (field == sample.fields.end()) {
    return Invalid("data: ", dataset::Describe(sample), " has no value in the column '",
                   column.name, "', which the recipe reads; give it one in the manifest");
  }
  if (std::optional<at::Tensor> value = Parse(field->second, column)) return *std::move(value);
  return Invalid("data: ", dataset::Describe(sample), " has '",
                 Printable(field->second.substr(0, kShown)),
                 field->second.size() > kShown ? "..." : "", "' in the column '", column.name,
                 "', which needs ",
                 column.shape.empty()
                     ? "a number"
                     : absl::StrCat("a list of ", absl::StrJoin(column.shape, " x "), " numbers"),
                 " of the type ", absl::AsciiStrToLower(c10::toString(column.type)));
}

absl::StatusOr<std::string> CheckSamples(const Inputs& inputs, const dataset::Catalog& train,
                                         const dataset::Catalog& validation) {
  constexpr int64_t kNamed = 3;
  const bool reads_captions = ReadsCaptions(inputs);
  if (!reads_captions && inputs.columns.empty()) return "";
  int64_t files = 0, missing = 0;
  std::vector<std::string> names;
  for (const dataset::Catalog* catalog : {&train, &validation}) {
    for (int64_t i = 0; i < std::ssize(catalog->items()); ++i, ++files, progress::Tick()) {
      const dataset::Sample sample = catalog->sample(i);
      for (const Column& column : inputs.columns) {
        VT_RETURN_IF_ERROR(ColumnOf(sample, column).status());
      }
      if (!reads_captions || !std::ranges::all_of(sample.captions, IsBlank)) continue;
      if (++missing <= kNamed) names.push_back(dataset::Describe(sample));
    }
    if (catalog == &train && missing == files && inputs.default_caption.empty()) {
      return Invalid("data.train: none of its ", Counted(files, "file"),
                     " has a caption; put a .txt file of the same name beside each, name a "
                     "manifest's caption_column, or set ",
                     inputs.key, ".default_caption");
    }
  }
  if (missing == 0) return "";
  return absl::StrCat(
      missing, " of ", Counted(files, "file"), missing == 1 ? " has" : " have", " no caption (",
      absl::StrJoin(names, ", "), missing > kNamed ? ", ..." : "", "); ",
      inputs.default_caption.empty() ? absl::StrCat("the empty prompt is used, since ", inputs.key,
                                                    ".default_caption is not set")
                                     : absl::StrCat(inputs.key, ".default_caption is used"));
}

}  // namespace vtrain::engine
