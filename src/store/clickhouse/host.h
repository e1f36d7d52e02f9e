#pragma once

#include <map>

#include "net/http_client.h"
#include "store/clickhouse/address.h"
#include "store/clickhouse/formats.h"
#include "store/store.h"

namespace stepwatch::store::clickhouse {

// ClickHouse understood a statement, and would not or could not carry it out.
class Refused : public Failure {
 public:
  Refused(int code, const std::string& message) : Failure(message), code_(code) {}

  int code() const { return code_; }
  bool is_about_missing_table() const { return code_ == 60 || code_ == 81; }

 private:
  int code_;
};

// A table that is sent along with one query.
struct Attachment {
  std::string name;
  std::string structure;  // "name Type, ..."
  std::string rows;       // RowBinary
};

struct Statement {
  std::string text;
  std::vector<Attachment> attachments{};
  std::map<std::string, std::string> settings{};
  std::chrono::seconds deadline{300};
  std::function<bool()> interrupted{};
};

// One server's HTTP interface. Throws Unavailable if it or a shard behind it does not answer,
// Refused, or Error for wrong credentials or a wrong port.
class Host {
 public:
  Host(const Address& address, const std::string& name);

  const std::string& name() const { return name_; }

  // Settings that go with every statement from now on.
  void set(const std::string& setting, const std::string& value) { settings_[setting] = value; }

  // The whole result, in RowBinary unless `default_format` is set.
  std::string run(const Statement& statement);
  RowReader select(std::string text) { return RowReader(run({std::move(text)})); }

  void insert(const std::string& table, const char* format, std::string rows);

 private:
  std::string send(net::Call call, std::map<std::string, std::string> parameters);

  std::string name_;
  std::string url_;
  std::vector<std::string> headers_;
  std::map<std::string, std::string> settings_;
  net::HttpClient client_;
};

}  // namespace stepwatch::store::clickhouse
