#include "exporters/cloud_refusals.h"

namespace stepwatch::exporters {
namespace {

// Of a request for points, how many were stored. Nothing if the reply does not say.
std::optional<uint64_t> stored_points(const Json& error, uint64_t points) {
  for (const Json& detail : error.value("details", Json::array())) {
    if (!detail.contains("totalPointCount")) continue;
    const double stored = number_in(detail.value("successPointCount", Json())).value_or(0);
    return static_cast<uint64_t>(std::fmin(std::fmax(stored, 0), static_cast<double>(points)));
  }
  return std::nullopt;
}

// A quota on a rate renews itself. One on the number of series or descriptors does not, and has the
// same status, so only the words tell them apart.
Cure cure_for_quota(const Json& error) {
  const std::string words = lower(to_text(error));
  if (words.contains("per minute") || words.contains("rate_limit_exceeded")) return Cure::kWaiting;
  return words.contains("series") || words.contains("descriptor") ? Cure::kNone : Cure::kLuck;
}

}  // namespace

Refusal refusal_in(const net::Reply& reply, uint64_t points) {
  const Json body = parse_json(reply.body);
  const Json error =
      body.contains("error") && body["error"].is_object() ? body["error"] : Json::object();
  const std::string message = text_field(error, "message");
  const std::optional<uint64_t> stored = stored_points(error, points);
  Refusal refusal{
      .loss = {points - stored.value_or(0),
               fmt::format("HTTP {} {}", reply.status, valid_utf8(message.substr(0, 250)))}};
  // Sending again what was partly stored would have that part refused.
  if (stored > 0) return refusal;
  if (reply.status == 503) refusal.cure = Cure::kWaiting;
  if (reply.status == 429) refusal.cure = cure_for_quota(error);
  // Any other conflict is with a descriptor of another kind, which stays.
  if (reply.status == 409 && message.contains("concurrent")) refusal.cure = Cure::kLuck;
  // A descriptor can be sent twice. Points can only if none was stored, which happens while their
  // descriptor is new.
  if (reply.status == 500 && (points == 0 || stored == 0)) refusal.cure = Cure::kLuck;
  return refusal;
}

}  // namespace stepwatch::exporters
