#pragma once

#include <string>
#include <vector>

namespace vtrain::vtctl {

// The loss of a run of any length, in bounded memory, drawn in Braille dots.
class LossCurve {
 public:
  // A step that is not after the last one undoes those from it on, as a restart does.
  void Add(int step, double loss);
  // `rows` lines of at most `columns` characters, labelled with the highest and lowest loss. None
  // while there is too little to draw, or no room.
  std::vector<std::string> Lines(int columns, int rows) const;

 private:
  struct Bucket {
    double sum = 0;
    int count = 0;
  };

  void HalveResolution();
  // At most `most` means, over equal shares of the buckets that hold a loss.
  std::vector<double> Means(int most) const;

  std::vector<Bucket> buckets_;
  int steps_per_bucket_ = 1;
  int first_step_ = 0;
  int last_step_ = 0;
};

}  // namespace vtrain::vtctl
