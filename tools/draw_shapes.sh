#!/usr/bin/env bash
# draw_shapes.sh DESTINATION: draws captioned clips of a square that moves left or right.
set -euo pipefail

destination=$1
[[ ! -d $destination ]] || exit 0
mkdir -p "$destination.part"

for colour in red:0xff4040 green:0x40ff40 blue:0x4080ff; do
  for top in 2 5 8 11 14 17 20; do
    for start in 0 2 4 6; do
      for motion in "right:$start+2*round(8*t)" "left:22-$start-2*round(8*t)"; do
        name=$destination.part/${colour%:*}-${motion%:*}-$top-$start
        ffmpeg -nostdin -v error -y -filter_complex "color=black:32x32:8[ground];
          color=${colour#*:}:10x10:8[square];
          [ground][square]overlay=x=${motion#*:}:y=$top:format=rgb" \
          -frames:v 9 -c:v libx264rgb -qp 0 "$name.mp4"
        echo "a ${colour%:*} square moves ${motion%:*}" >"$name.txt"
      done
    done
  done
done
mv "$destination.part" "$destination"
