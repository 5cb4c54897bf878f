#pragma once

namespace vtrain {

// For work that nothing can stop, where a function asks whether it should.
inline bool Never() { return false; }

}  // namespace vtrain
