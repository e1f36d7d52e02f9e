#include "net/http_client.h"

#include <curl/curl.h>

#include "base/text.h"

namespace stepwatch::net {
namespace {

constexpr size_t kMaxReplyBytes = size_t{1} << 30;
constexpr long kConnectSeconds = 5;

size_t append_to_body(char* bytes, size_t /*one*/, size_t size, void* data) {
  auto& body = *static_cast<std::string*>(data);
  if (body.size() + size > kMaxReplyBytes) return 0;
  body.append(bytes, size);
  return size;
}

int poll_interruption(void* data, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return static_cast<const Call*>(data)->interrupted() ? 1 : 0;
}

}  // namespace

HttpClient::HttpClient() : handle_(curl_easy_init(), curl_easy_cleanup) {
  if (!handle_) fail("libcurl could not start");
}

Reply HttpClient::send(const Call& call) {
  CURL* const curl = handle_.get();
  curl_easy_reset(curl);
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(curl_slist_append(nullptr, "Expect:"),
                                                             curl_slist_free_all);
  for (const std::string& header : call.headers) {
    if (header.find_first_of("\r\n") != std::string::npos)
      fail("a header or token has a line break");
    curl_slist_append(headers.get(), header.c_str());
  }
  Reply reply;
  char reason[CURL_ERROR_SIZE] = {};
  curl_easy_setopt(curl, CURLOPT_URL, call.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, call.method.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "stepwatch/" STEPWATCH_VERSION);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  // Otherwise a call that is past its deadline still waits for a name lookup that hangs.
  curl_easy_setopt(curl, CURLOPT_QUICK_EXIT, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_TIMEOUT, static_cast<long>(call.deadline.count()));
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, append_to_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &reply.body);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason);
  const std::unique_ptr<curl_mime, void (*)(curl_mime*)> form(curl_mime_init(curl), curl_mime_free);
  for (const FormPart& given : call.form) {
    curl_mimepart* const part = curl_mime_addpart(form.get());
    curl_mime_name(part, given.name.c_str());
    curl_mime_data(part, given.content.data(), given.content.size());
    if (given.is_file) curl_mime_filename(part, given.name.c_str());
  }
  if (!call.form.empty()) {
    curl_easy_setopt(curl, CURLOPT_MIMEPOST, form.get());
  } else if (call.method == "POST") {
    curl_easy_setopt(curl, CURLOPT_POSTFIELDS, call.body.data());
    curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(call.body.size()));
  }
  if (call.interrupted) {
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, poll_interruption);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &call);
  }
  if (const auto authorities = environment("SSL_CERT_FILE"))
    curl_easy_setopt(curl, CURLOPT_CAINFO, authorities->c_str());
  const auto set_if_given = [&](CURLoption option, const std::string& text) {
    if (!text.empty()) curl_easy_setopt(curl, option, text.c_str());
  };
  set_if_given(CURLOPT_CAINFO, call.certificates.authority);
  set_if_given(CURLOPT_SSLCERT, call.certificates.own);
  set_if_given(CURLOPT_SSLKEY, call.certificates.own_key);
  set_if_given(CURLOPT_USERPWD, call.login);
  if (!environment("no_proxy") && !environment("NO_PROXY"))
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "localhost,127.0.0.1,::1");

  const CURLcode result = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);
  if (result != CURLE_OK)
    throw Unreachable(reason[0] != '\0' ? reason : curl_easy_strerror(result));
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
  curl_off_t retry_after = 0;
  curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &retry_after);
  if (retry_after > 0) reply.retry_after_seconds = static_cast<double>(retry_after);
  return reply;
}

}  // namespace stepwatch::net
