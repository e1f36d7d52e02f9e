#!/usr/bin/env python3
"""Puts chdb, today's ClickHouse engine, behind as much of its HTTP interface as stepwatch uses.

    scripts/chdb_server.py COMMAND...

The command finds it in STEPWATCH_STORE. Tables sent with a query become temporary tables.
"""

import email.message
import http.server
import os
import subprocess
import sys
import tempfile
import threading
import urllib.parse
from pathlib import Path

from chdb.session import Session

OF_HTTP = ("query", "database", "default_format", "wait_end_of_query", "buffer_size")


def parts_of(body: bytes, content_type: str) -> dict[str, bytes]:
    header = email.message.Message()
    header["Content-Type"] = content_type
    boundary = f"\r\n--{header.get_boundary()}".encode()
    pairs = [part.split(b"\r\n\r\n", 1) for part in (b"\r\n" + body).split(boundary)[1:-1]]
    return {head.split(b'"')[1].decode(): content for head, content in pairs}


class Engine:
    def __init__(self, folder: Path) -> None:
        self.upload = folder / "upload"
        self.session = Session(str(folder / "data"))
        self.lock = threading.Lock()

    def insert(self, statement: str, rows: bytes) -> None:
        self.upload.write_bytes(rows)
        self.session.query(statement.replace(" FORMAT ", f" FROM INFILE '{self.upload}' FORMAT "))

    def answer(self, parameters: dict[str, str], body: bytes, tables: dict[str, bytes]) -> bytes:
        if "query" in parameters:
            self.insert(parameters["query"], body)
            return b""
        statement = tables.pop("query", body).decode()
        # A session cannot leave read-only mode, so that one setting is not tried here.
        settings = {
            name: value
            for name, value in parameters.items()
            if name not in (*OF_HTTP, "readonly") and name.rsplit("_", 1)[0] not in tables
        } or {"skip_unavailable_shards": "0"}
        try:
            self.session.query(f"USE `{parameters.get('database', 'default')}`")
            for name, rows in tables.items():
                structure = parameters[f"{name}_structure"]
                self.session.query(f"CREATE TEMPORARY TABLE {name} ({structure})")
                if rows:
                    self.insert(f"INSERT INTO {name} FORMAT RowBinary", rows)
            self.session.query("SET " + ", ".join(f"{k} = '{v}'" for k, v in settings.items()))
            return bytes(self.session.query(statement, parameters["default_format"]).bytes())
        finally:
            self.session.query("SET " + ", ".join(f"{name} = DEFAULT" for name in settings))
            for name in tables:
                self.session.query(f"DROP TEMPORARY TABLE IF EXISTS {name}")


def handler_for(engine: Engine) -> type[http.server.BaseHTTPRequestHandler]:
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            parameters = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
            body = self.rfile.read(int(self.headers["Content-Length"]))
            kind = self.headers["Content-Type"]
            tables = parts_of(body, kind) if kind.startswith("multipart") else {}
            try:
                with engine.lock:
                    status, reply = 200, engine.answer(parameters, body, tables)
            except RuntimeError as error:
                status, reply = 500, str(error).encode()
            self.send_response_only(status)
            self.send_header("Content-Length", str(len(reply)))
            self.end_headers()
            self.wfile.write(reply)

    return Handler


def main(command: list[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="chdb-") as folder:
        engine = Engine(Path(folder))
        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler_for(engine)) as server:
            threading.Thread(target=server.serve_forever, daemon=True).start()
            store = {"STEPWATCH_STORE": f"clickhouse://127.0.0.1:{server.server_port}/stepwatch"}
            status = subprocess.call(command, env={**os.environ, **store})
            server.shutdown()
        engine.session.close()
        return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
