#include "server/assets.h"

#include <string_view>

// C++23 has no #embed.
#define EMBED(name, path)                                                                \
  asm(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n.byte 0\n.popsection\n"); \
  extern "C" __attribute__((visibility("hidden")))                                       \
  const char name[]  // NOLINT(bugprone-macro-parentheses)

EMBED(kIndexHtml, STEPWATCH_DASHBOARD "/index.html");
EMBED(kAppScript, STEPWATCH_DASHBOARD "/app.js");
EMBED(kAppStyles, STEPWATCH_DASHBOARD "/app.css");
EMBED(kOpenApi, STEPWATCH_OPENAPI);

namespace stepwatch::server {
namespace {

struct Asset {
  std::string_view bytes;
  const char* type;
  std::string tag = fmt::format("\"{:x}\"", std::hash<std::string_view>()(bytes));
};

const std::map<std::string, Asset>& assets() {
  static const std::map<std::string, Asset> kAssets{
      {"/", {kIndexHtml, "text/html; charset=utf-8"}},
      {"/app.js", {kAppScript, "text/javascript; charset=utf-8"}},
      {"/app.css", {kAppStyles, "text/css; charset=utf-8"}}};
  return kAssets;
}

}  // namespace

bool is_dashboard_file(const std::string& path) { return assets().contains(path); }

Response dashboard_file(const std::string& path, const Request& request) {
  const Asset& asset = assets().at(path);
  const bool is_known = request.header("if-none-match") == asset.tag;
  return {is_known ? 304 : 200,
          std::string(is_known ? "" : asset.bytes),
          asset.type,
          {{"ETag", asset.tag},
           {"Cache-Control", "no-cache"},
           {"Referrer-Policy", "no-referrer"},
           {"Content-Security-Policy",
            "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; "
            "frame-ancestors 'none'"}}};
}

Response openapi_file() { return {200, kOpenApi}; }

}  // namespace stepwatch::server
