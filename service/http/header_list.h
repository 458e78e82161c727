// Headers that are lists, and choosing a media type by Accept, as in RFC 9110.
#pragma once

#include <string_view>

namespace threadmill::service {

// Whether a header that is a list has that item, whatever parameters follow it. `item` is in lower
// case.
bool Lists(std::string_view header, std::string_view item);

// Whether `accept` ranks an event stream above the plain answer, which is an output of
// `output_type` or else an error in JSON. In a tie, and if neither is acceptable, it is false.
bool PrefersEvents(std::string_view accept, std::string_view output_type);

}  // namespace threadmill::service
