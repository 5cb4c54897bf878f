// Which pieces of a row an encoder reads.
#pragma once

#include "worker/data/row.h"
#include "worker/engine/inputs.h"

namespace vtrain::engine {

// The row's own clip, or its first frame.
bool ReadsClip(const Encoder& encoder);
// That, or views.
bool ReadsPixels(const Encoder& encoder);

// Whether the row has what the encoder reads. A prompt may lack an image, and never has a clip.
bool Applies(const Encoder& encoder, const data::Row& row);
// Whether it applies, and the row does not have its field yet.
bool Lacks(const data::Row& row, const Encoder& encoder);

// That of its first view, or else the row's own.
const media::Window& WindowOf(const Encoder& encoder, const data::Row& row);

// Marks what must be decoded for an encoder that applies.
void AskForPixels(const Encoder& encoder, data::Row& row);

}  // namespace vtrain::engine
