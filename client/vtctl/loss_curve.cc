#include "client/vtctl/loss_curve.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <iterator>

#include <absl/strings/str_format.h>

namespace vtrain::vtctl {
namespace {

constexpr int kMostBuckets = 1024;
constexpr int kLabelColumns = 11;
// The bit for each of a Braille character's dots, by row and column.
constexpr std::array<std::array<uint8_t, 2>, 4> kDots{{{1, 8}, {2, 16}, {4, 32}, {64, 128}}};

std::string Braille(uint8_t dots) {
  if (dots == 0) return " ";
  return {'\xe2', static_cast<char>(0xa0 | dots >> 6), static_cast<char>(0x80 | (dots & 0x3f))};
}

// From 0 at `low` to 1 at `high`. A loss falls by orders of magnitude, so where it can be, the
// scale is logarithmic.
double Height(double value, double low, double high) {
  const double height =
      low > 0 ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
  return std::isfinite(height) ? std::clamp(height, 0.0, 1.0) : 0.5;
}

}  // namespace

void LossCurve::Add(int step, double loss) {
  if (step < 1) return;
  if (buckets_.empty() || step <= first_step_) {
    *this = LossCurve();
    first_step_ = step;
  }
  while ((step - first_step_) / steps_per_bucket_ >= kMostBuckets) HalveResolution();
  buckets_.resize((step - first_step_) / steps_per_bucket_ + 1);
  Bucket& bucket = buckets_.back();
  if (step <= last_step_) bucket = {};
  last_step_ = step;
  if (std::isfinite(loss)) bucket = {bucket.sum + loss, bucket.count + 1};
}

void LossCurve::HalveResolution() {
  std::vector<Bucket> merged((buckets_.size() + 1) / 2);
  for (size_t i = 0; i < buckets_.size(); ++i) {
    merged[i / 2].sum += buckets_[i].sum;
    merged[i / 2].count += buckets_[i].count;
  }
  buckets_ = std::move(merged);
  steps_per_bucket_ *= 2;
}

std::vector<double> LossCurve::Means(int most) const {
  std::vector<Bucket> filled;
  std::ranges::copy_if(buckets_, std::back_inserter(filled), &Bucket::count);
  std::vector<double> means(std::min<size_t>(most, filled.size()));
  for (size_t i = 0; i < means.size(); ++i) {
    const size_t first = i * filled.size() / means.size();
    const size_t end = (i + 1) * filled.size() / means.size();
    for (size_t j = first; j < end; ++j) means[i] += filled[j].sum / filled[j].count;
    means[i] /= static_cast<double>(end - first);
  }
  return means;
}

std::vector<std::string> LossCurve::Lines(int columns, int rows) const {
  const int width = columns - kLabelColumns;
  if (width < 10 || rows < 2) return {};
  const std::vector<double> means = Means(2 * width);
  if (means.size() < 2) return {};
  const auto [low, high] = std::ranges::minmax(means);
  std::vector<std::vector<uint8_t>> cells(rows, std::vector<uint8_t>((means.size() + 1) / 2));
  int previous = 0;
  for (size_t x = 0; x < means.size(); ++x) {
    const int y = static_cast<int>(std::lround((1 - Height(means[x], low, high)) * (4 * rows - 1)));
    // The dots in between join a steep stretch up.
    const int from = x == 0 ? y : previous + std::clamp(y - previous, -1, 1);
    for (int dot = std::min(from, y); dot <= std::max(from, y); ++dot) {
      cells[dot / 4][x / 2] |= kDots[dot % 4][x % 2];
    }
    previous = y;
  }
  std::vector<std::string> lines(rows, std::string(kLabelColumns - 1, ' ') + "│");
  lines.front() = absl::StrFormat("%9.4g ┤", high);
  lines.back() = absl::StrFormat("%9.4g ┤", low);
  for (int row = 0; row < rows; ++row) {
    for (const uint8_t dots : cells[row]) lines[row] += Braille(dots);
  }
  return lines;
}

}  // namespace vtrain::vtctl
