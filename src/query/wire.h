// Tables and histories as the server's API carries them. Decoding throws Json::exception.
#pragma once

#include "base/json.h"
#include "query/across_ranks.h"

namespace stepwatch::query {

// The fields of a JSON object, without its braces. Text, as a Json of a million rows is too large.
std::string wire_fields(const Table& table);
std::string wire_fields(const History& history, const std::vector<std::string>& keys);

Table table_from(const Json& reply);
History history_from(const Json& reply);

// As JSON, with a point or an exponent, so that it reads back as a real.
std::string real_text(double value);

Json json_of(const Cell& cell);
Cell cell_of(const Json& value);

}  // namespace stepwatch::query
