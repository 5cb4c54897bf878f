#include "worker/cache/shelf.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include <absl/strings/str_join.h>
#include <c10/util/safe_numerics.h>
#include <nlohmann/json.hpp>

#include "common/status.h"
#include "common/text.h"
#include "worker/cache/digest.h"

namespace vtrain::cache {
namespace {

constexpr const char* kFormat = "1";
constexpr const char* kLabel = "/origin";
constexpr std::array kTypes{at::kDouble, at::kFloat, at::kHalf, at::kBFloat16, at::kLong,
                            at::kInt,    at::kShort, at::kChar, at::kByte,     at::kBool};

std::string Fingerprint(const Origin& origin) {
  std::string digest = Digest({kFormat});
  for (const auto& [name, value] : origin.settings) digest = Digest({digest, name, value});
  for (const auto& [content, name] : origin.files) digest = Digest({digest, content});
  return digest;
}

std::optional<at::Tensor> ParseTensor(std::string_view record) try {
  const size_t line = record.find('\n');
  if (line == std::string_view::npos) return std::nullopt;
  const nlohmann::json header = nlohmann::json::parse(record.substr(0, line));
  const std::string_view values = record.substr(line + 1);
  const auto* type = std::ranges::find(kTypes, header.at("type").get<std::string>(),
                                       [](at::ScalarType one) { return c10::toString(one); });
  if (type == kTypes.end()) return std::nullopt;
  const std::vector<int64_t> shape = header.at("shape");
  uint64_t count = 0;
  if (c10::safe_multiplies_u64(shape, &count) || count > values.size() ||
      count * at::elementSize(*type) != values.size()) {
    return std::nullopt;
  }
  at::Tensor tensor = at::empty(shape, at::device(at::kCPU).dtype(*type));
  std::ranges::copy(values, static_cast<char*>(tensor.data_ptr()));
  return tensor;
} catch (const std::exception&) {
  return std::nullopt;
}

std::optional<Origin> ParseOrigin(std::string_view record) try {
  const nlohmann::json json = nlohmann::json::parse(record);
  using Texts = std::map<std::string, std::string>;
  return Origin{json.at("field").get<std::string>(), json.at("settings").get<Texts>(),
                json.at("files").get<Texts>()};
} catch (const nlohmann::json::exception&) {
  return std::nullopt;
}

// A setting that is a JSON object, such as a model's config, counts key by key.
std::map<std::string, std::string> SingleSettings(const Origin& origin) {
  std::map<std::string, std::string> settings;
  for (const auto& [name, value] : origin.settings) {
    const nlohmann::json object = nlohmann::json::parse(value, nullptr, /*allow_exceptions=*/false);
    if (!object.is_object()) {
      settings[name] = value;
      continue;
    }
    for (const auto& [key, member] : object.items()) {
      settings[absl::StrCat(name, ".", key)] = member.dump();
    }
  }
  return settings;
}

std::vector<std::string> Differences(const Origin& before, const Origin& now) {
  constexpr size_t kLongestValue = 80;
  std::map<std::string, std::array<std::string, 2>> settings;
  for (const auto& [name, value] : SingleSettings(before)) settings[name][0] = value;
  for (const auto& [name, value] : SingleSettings(now)) settings[name][1] = value;
  const auto shown = [](const std::string& value) { return value.empty() ? "unset" : value; };
  std::vector<std::string> differences;
  for (const auto& [name, values] : settings) {
    if (values[0] == values[1]) continue;
    differences.push_back(
        std::max(values[0].size(), values[1].size()) > kLongestValue
            ? name + " differs"
            : absl::StrCat(name, " was ", shown(values[0]), " and is ", shown(values[1])));
  }
  std::vector<std::string> files;
  for (const auto& [content, name] : now.files) {
    if (!before.files.contains(content)) files.push_back(name);
  }
  std::ranges::sort(files);
  if (!files.empty()) {
    differences.push_back("the encoder's files differ (" + absl::StrJoin(files, ", ") + ")");
  } else if (before.files.size() > now.files.size()) {
    differences.emplace_back("the encoder had more files");
  }
  return differences;
}

}  // namespace

Shelf::Shelf(const Store& store, Origin origin)
    : store_(store),
      origin_(std::move(origin)),
      name_(absl::StrCat(origin_.field, "-", Fingerprint(origin_))) {}

bool Shelf::Has(const std::string& entry) const {
  return Exists(store_.root() / Spread(name_, entry));
}

absl::StatusOr<at::Tensor> Shelf::Read(const std::string& entry) const {
  const std::string name = Spread(name_, entry);
  VT_ASSIGN_OR_RETURN(const std::string record, store_.Read(name));
  if (std::optional<at::Tensor> tensor = ParseTensor(record)) return *std::move(tensor);
  return Damaged((store_.root() / name).string(), " holds no tensor");
}

absl::Status Shelf::Write(const std::string& entry, const at::Tensor& value) const {
  const nlohmann::json header{{"type", c10::toString(value.scalar_type())},
                              {"shape", value.sizes().vec()}};
  const std::string_view values(static_cast<const char*>(value.const_data_ptr()), value.nbytes());
  return store_.Write(Spread(name_, entry), absl::StrCat(header.dump(), "\n", values));
}

absl::StatusOr<std::string> Shelf::Label() const {
  if (store_.Read(name_ + kLabel).ok()) return "";
  VT_ASSIGN_OR_RETURN(const auto folders, ListFolder(store_.root()));
  std::vector<std::string> fewest;
  std::filesystem::path nearest;
  for (const std::filesystem::path& other : folders) {
    const std::optional<Origin> origin =
        ParseOrigin(store_.Read(other.filename().string() + kLabel).value_or(""));
    if (!origin || origin->field != origin_.field) continue;
    std::vector<std::string> differences = Differences(*origin, origin_);
    if (differences.empty() || (!fewest.empty() && differences.size() >= fewest.size())) continue;
    fewest = std::move(differences);
    nearest = other;
  }
  const nlohmann::json label{
      {"field", origin_.field}, {"settings", origin_.settings}, {"files", origin_.files}};
  VT_RETURN_IF_ERROR(store_.Write(
      name_ + kLabel, label.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + "\n"));
  if (fewest.empty()) return "";
  return absl::StrCat("its '", origin_.field, "' entries are stale and are not used: ",
                      Printable(absl::StrJoin(fewest, "; ")), ". Unless another job needs it, ",
                      nearest.string(), " may be deleted");
}

}  // namespace vtrain::cache
