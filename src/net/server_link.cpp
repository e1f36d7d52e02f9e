#include "net/server_link.h"

#include <zstd.h>

#include "base/text.h"

namespace stepwatch::net {

Json ServerLink::call(const std::string& method, const std::string& route,
                      const std::map<std::string, std::string>& parameters, const Json& body,
                      const std::function<bool()>& interrupted) {
  constexpr std::chrono::minutes kDeadline{10};
  std::string url = route;
  for (char separator = '?'; const auto& [name, value] : parameters)
    url += std::exchange(separator, '&') + name + "=" + percent_encode(value);
  return send({.method = method,
               .url = url,
               .headers = {"Content-Type: application/json"},
               .body = to_text(body),
               .deadline = kDeadline,
               .interrupted = interrupted});
}

std::set<std::string> ServerLink::ship(const journal::Shipment& shipment) {
  const std::string plain = encode(shipment);
  std::string packed(ZSTD_compressBound(plain.size()), '\0');
  packed.resize(ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), 1));
  const Json reply =
      send({.method = "POST",
            .url = "ingest",
            .headers = {"Content-Type: application/octet-stream", "Content-Encoding: zstd"},
            .body = std::move(packed)});
  // Only this proves that it was a stepwatch server that said yes.
  if (!reply.contains("resend")) throw Refused(address_ + " is not a stepwatch server");
  return reply["resend"];
}

Json ServerLink::send(Call call) {
  call.url.insert(0, address_ + "/api/v1/");
  if (const auto token = environment("STEPWATCH_TOKEN"))
    call.headers.push_back(fmt::format("Authorization: Bearer {}", trim(*token)));
  Reply reply;
  try {
    reply = client_.send(call);
  } catch (const Unreachable& error) {
    throw Unreachable(fmt::format("cannot reach {}: {}", address_, error.what()));
  }
  Json answer = parse_json(reply.body);
  if (reply.ok() && answer.is_object()) return answer;
  const bool is_explained = answer.contains("error") && answer["error"].is_string();
  const std::string message =
      is_explained ? answer["error"].get<std::string>()
                   : fmt::format("{} answered HTTP {}, and not as a stepwatch server does",
                                 address_, reply.status);
  if (reply.status < 500 && reply.status != 408 && reply.status != 429) throw Refused(message);
  throw Error(message);
}

}  // namespace stepwatch::net
