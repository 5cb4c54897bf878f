// Bearer tokens. They are random, so a plain hash is enough to store them by.
#pragma once

#include <string>
#include <string_view>

namespace vtrain::server {

std::string NewToken();
// SHA-256, in hexadecimal.
std::string HashOf(std::string_view token);

}  // namespace vtrain::server
