#include "worker/media/skeleton.h"

#include <algorithm>
#include <climits>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include <nlohmann/json.hpp>

#include "common/status.h"

namespace vtrain::media {
namespace {

constexpr int kRadius = 4;  // Of a joint, and half a limb's width.
constexpr double kDegree = std::numbers::pi / 180;

// The joint of OpenPose that each of COCO's keypoints is. COCO has no neck.
constexpr std::array kJointOfKeypoint{0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10};
constexpr int kNeck = 1, kRightShoulder = 2, kLeftShoulder = 5;
// Limb i leads from joint kLimbStarts[i] to joint kLimbEnds[i].
constexpr std::array kLimbStarts{1, 1, 2, 3, 5, 6, 1, 8, 9, 1, 11, 12, 1, 0, 14, 0, 15};
constexpr std::array kLimbEnds{2, 5, 3, 4, 6, 7, 8, 9, 10, 11, 12, 13, 0, 14, 16, 15, 17};

bool IsShown(const Joint& joint) { return joint.x >= 0 && joint.y >= 0; }

// Joint or limb i has the i-th of 18 pure hues, from red by way of green.
int Level(int number, int plane) {
  const int hue = (number + 18 - 6 * plane) % 18;
  return 85 * std::clamp(std::abs(hue - 9) - 3, 0, 3);
}

void PaintRow(const Canvas& canvas, int y, int left, int right, int number, double opacity) {
  if (y < 0 || y >= canvas.size.height) return;
  for (int plane = 0; plane < 3; ++plane) {
    uint8_t* row = canvas.planes[plane] + y * canvas.row_bytes;
    const double paint = opacity * Level(number, plane);
    for (int x = std::max(left, 0); x <= std::min(right, canvas.size.width - 1); ++x) {
      row[x] = static_cast<uint8_t>(std::lrint((1 - opacity) * row[x] + paint));
    }
  }
}

void DrawJoint(const Joint& joint, int number, const Canvas& canvas) {
  const int x = static_cast<int>(joint.x), y = static_cast<int>(joint.y);
  for (int down = -kRadius; down <= kRadius; ++down) {
    const int reach = static_cast<int>(std::sqrt(kRadius * kRadius - down * down));
    PaintRow(canvas, y + down, x - reach, x + reach, number, 1);
  }
}

struct Pixel {
  int x, y;
};

// A corner for each degree. The ellipse's centre, length and angle are cut to whole numbers.
std::vector<Pixel> Outline(const Joint& a, const Joint& b) {
  const double centre_x = std::trunc((a.x + b.x) / 2), centre_y = std::trunc((a.y + b.y) / 2);
  const double dx = a.x - b.x, dy = a.y - b.y;
  const double reach = std::trunc(std::sqrt(dx * dx + dy * dy) / 2);
  const double turn = std::trunc(std::atan2(dy, dx) * (180 / std::numbers::pi)) * kDegree;
  const double cosine = std::cos(turn), sine = std::sin(turn);
  std::vector<Pixel> corners(361);
  for (int degrees = 0; Pixel& corner : corners) {
    const double angle = degrees++ * kDegree;
    const double along = reach * std::cos(angle), across = kRadius * std::sin(angle);
    corner = {static_cast<int>(std::lrint(centre_x + along * cosine - across * sine)),
              static_cast<int>(std::lrint(centre_y + along * sine + across * cosine))};
  }
  return corners;
}

void DrawLimb(const Joint& a, const Joint& b, int number, const Canvas& canvas) {
  constexpr double kOpacity = 0.6;
  const std::vector<Pixel> corners = Outline(a, b);
  const auto [top, bottom] = std::ranges::minmax(corners, {}, &Pixel::y);
  std::vector<std::pair<int, int>> rows(bottom.y - top.y + 1, {INT_MAX, INT_MIN});
  for (size_t i = 1; i < corners.size(); ++i) {
    Pixel from = corners[i - 1], to = corners[i];
    if (to.x < from.x) std::swap(from, to);
    const int dx = to.x - from.x, dy = to.y - from.y;
    const int steps = std::max({dx, std::abs(dy), 1});
    // To the nearest pixel, and at a tie to the one nearer the left end.
    const auto moved = [&](int distance, int step) {
      return (2 * distance * step + (distance < 0 ? 1 - steps : steps - 1)) / (2 * steps);
    };
    for (int step = 0; step <= steps; ++step) {
      auto& [left, right] = rows[from.y + moved(dy, step) - top.y];
      left = std::min(left, from.x + moved(dx, step));
      right = std::max(right, from.x + moved(dx, step));
    }
  }
  for (int y = top.y; const auto& [left, right] : rows) {
    PaintRow(canvas, y++, left, right, number, kOpacity);
  }
}

}  // namespace

absl::StatusOr<Skeleton> ParseSkeleton(std::string_view json) {
  constexpr double kFarthest = 1e5;
  const auto people = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (people.is_discarded()) return Damaged("it is not valid JSON");
  if (!people.is_array()) return Damaged("it is not a list of people");
  Skeleton skeleton;
  if (people.empty()) return skeleton;
  const auto keypoints = people[0].find("keypoints");
  if (keypoints == people[0].end() || !keypoints->is_array() ||
      keypoints->size() < kJointOfKeypoint.size()) {
    return Damaged("its first person does not have 17 keypoints");
  }
  for (size_t i = 0; i < kJointOfKeypoint.size(); ++i) {
    const nlohmann::json& point = (*keypoints)[i];
    const auto is_coordinate = [&](size_t axis) {
      return point[axis].is_number() && std::abs(point[axis].get<double>()) <= kFarthest;
    };
    if (!point.is_array() || point.size() < 2 || !is_coordinate(0) || !is_coordinate(1)) {
      return Damaged("its keypoint ", i, " is not [x, y, score] in pixels");
    }
    skeleton[kJointOfKeypoint[i]] = {point[0].get<double>(), point[1].get<double>()};
  }
  // Even if a shoulder is missing, since that is what DisCo's weights have seen.
  const Joint right = skeleton[kRightShoulder], left = skeleton[kLeftShoulder];
  skeleton[kNeck] = {(right.x + left.x) / 2, (right.y + left.y) / 2};
  return skeleton;
}

void DrawSkeleton(const Skeleton& skeleton, const Canvas& canvas) {
  for (int i = 0; i < std::ssize(skeleton); ++i) {
    if (IsShown(skeleton[i])) DrawJoint(skeleton[i], i, canvas);
  }
  for (int i = 0; i < std::ssize(kLimbStarts); ++i) {
    const Joint &a = skeleton[kLimbStarts[i]], &b = skeleton[kLimbEnds[i]];
    if (IsShown(a) && IsShown(b)) DrawLimb(a, b, i, canvas);
  }
}

}  // namespace vtrain::media
