"""Outside services on loopback. Cloud Monitoring's enforces its published rules."""

import http.server
import json
import re
import threading
import time
import urllib.parse
from collections import defaultdict

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.api import metric_pb2
from google.cloud import monitoring_v3
from google.protobuf import json_format
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2


class Service:
    """`faults` answer the next requests: a status, or one with a reply. None lets one through."""

    def __init__(self):
        self.faults = []
        self.refusals = 0
        self.retry_after = None
        self.lock = threading.Lock()
        service = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                with service.lock:
                    fault = service.faults.pop(0) if service.faults else None
                    service.refusals += bool(fault)
                    if isinstance(fault, int):
                        fault = (fault, b"{}")
                    status, reply = fault or service.answer(self.path, self.headers, body)
                self.send_response(status)
                if fault and service.retry_after:
                    self.send_header("Retry-After", service.retry_after)
                self.end_headers()
                self.wfile.write(reply if isinstance(reply, bytes) else json.dumps(reply).encode())

            do_GET = do_POST  # noqa: N815

            def log_message(self, *_):
                pass

        self.server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"

    def __enter__(self):
        threading.Thread(target=self.server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()


class Webhook(Service):
    def __init__(self):
        super().__init__()
        self.calls = defaultdict(list)

    def answer(self, path, headers, body):
        self.calls[path].append(json.loads(body))
        return 200, b"ok"


class Collector(Service):
    NAME = re.compile(r"[A-Za-z][A-Za-z0-9_./-]{0,254}")

    def __init__(self, path="/v1/metrics", most_bytes=20 << 20):
        super().__init__()
        self.path = path
        self.most_bytes = most_bytes
        self.points = defaultdict(list)
        self.metrics = {}
        self.rejects = 0

    def answer(self, path, headers, body):
        assert (path, headers["Content-Type"]) == (self.path, "application/x-protobuf")
        if len(body) > self.most_bytes:
            return 413, b""
        self.headers = headers
        for resource in metrics_service_pb2.ExportMetricsServiceRequest.FromString(
            body
        ).resource_metrics:
            self.resource = {a.key: a.value.string_value for a in resource.resource.attributes}
            for metric in resource.scope_metrics[0].metrics:
                assert self.NAME.fullmatch(metric.name), metric.name
                self.metrics[metric.name] = metric
                for point in metric.gauge.data_points:
                    labels = {
                        a.key: getattr(a.value, a.value.WhichOneof("value"))
                        for a in point.attributes
                    }
                    self.points[metric.name].append(
                        {**labels, "value": point.as_double, "time": point.time_unix_nano / 1e9}
                    )
        reply = metrics_service_pb2.ExportMetricsServiceResponse()
        if self.rejects:
            reply.partial_success.rejected_data_points, self.rejects = self.rejects, 0
            reply.partial_success.error_message = "too old"
        return 200, reply.SerializeToString()


def google_error(status, message, **more):
    return status, {"error": {"code": status, "message": message, **more}}


RATE_QUOTA = google_error(
    429,
    "Quota exceeded for quota metric 'Time series ingestion requests' and limit 'Time series "
    "ingestion requests per minute' of service 'monitoring.googleapis.com'",
)
SERIES_QUOTA = google_error(429, "Monitored resource has too many time series (custom metrics).")
DESCRIPTOR_QUOTA = google_error(429, "Your metric descriptor quota has been exhausted")
CONCURRENT_EDITS = google_error(409, "Too many concurrent edits to the project configuration.")
OTHER_KIND = google_error(409, "The metric exists with another kind")
INTERNAL = google_error(500, "Internal error encountered. Please retry after a few seconds.")


class CloudMonitoring(Service):
    TYPE = re.compile(r"custom\.googleapis\.com(/[A-Za-z0-9][\w.:-]*)+", re.ASCII)
    UNIT = re.compile(r"|((1|%|\{\w+\}|[kMGTmun]?i?(By|bit|s|min|h|d))/?)+")
    RESOURCES = (
        ("global", {"project_id"}),
        ("generic_task", {"project_id", "location", "namespace", "job", "task_id"}),
    )

    def __init__(self):
        super().__init__()
        self.key = rsa.generate_private_key(65537, 2048)
        self.registrations = []
        self.descriptors = {}
        self.series = defaultdict(list)
        self.rejected = []
        self.unwelcome = None
        self.resources = set()
        self.exchanges = []

    def service_account(self):
        pem = self.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        return {
            "type": "service_account",
            "client_email": "a@p.example",
            "private_key_id": "k1",
            "private_key": pem.decode(),
        }

    def user(self):
        return {
            "type": "authorized_user",
            "client_id": "c",
            "client_secret": "s&",
            "refresh_token": "1//r",
            "token_uri": f"{self.url}/token",
        }

    def impersonated(self, source):
        return {
            "type": "impersonated_service_account",
            "service_account_impersonation_url": self.impersonation_url(),
            "source_credentials": source,
        }

    def impersonation_url(self):
        return f"{self.url}/v1/projects/-/serviceAccounts/b@p.example:generateAccessToken"

    def external(self, source, **more):
        return {
            "type": "external_account",
            "audience": "//iam.googleapis.com/projects/1/locations/global/workloadIdentityPools/w/providers/p",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": f"{self.url}/v1/exchange",
            "credential_source": source,
            **more,
        }

    def answer_about_identity(self, path, headers, body):
        if path == "/subject":
            return (200, {"id": "outside"}) if headers["Metadata"] == "True" else (400, {})
        if path == "/v1/exchange":
            self.exchanges.append(urllib.parse.parse_qs(body.decode()))
            is_known = self.exchanges[-1]["subject_token"] == ["outside"]
            return (200, {"access_token": "granted", "expires_in": 3599}) if is_known else (400, {})
        self.check_token(headers["Authorization"][7:], "https://iamcredentials.googleapis.com/")
        assert json.loads(body)["scope"] == ["https://www.googleapis.com/auth/monitoring.write"]
        self.exchanges.append("impersonation")
        return 200, {"accessToken": "granted", "expireTime": "2100-01-01T00:00:00Z"}

    def values(self, name, **labels):
        wanted = {"type": f"custom.googleapis.com/stepwatch/{name}", **labels}.items()
        with self.lock:
            return [
                value
                for key, points in self.series.items()
                if wanted <= set(key)
                for _, value in points
            ]

    def answer(self, path, headers, body):
        if path.endswith("/token"):
            form = urllib.parse.parse_qs(body.decode())
            is_known = headers["Metadata-Flavor"] == "Google" or (
                form["client_secret"],
                form["refresh_token"],
            ) == (["s&"], ["1//r"])
            return (200, {"access_token": "granted", "expires_in": 3599}) if is_known else (400, {})
        if not path.startswith("/v3/"):
            return self.answer_about_identity(path, headers, body)
        try:
            self.check_token(headers["Authorization"].removeprefix("Bearer "))
            return {
                "/v3/projects/p/metricDescriptors": self.register,
                "/v3/projects/p/timeSeries": self.store,
            }[path](body)
        except Exception as error:
            self.rejected.append(repr(error))
            return 400, {"error": {"code": 400, "message": repr(error)}}

    def check_token(self, token, audience="https://monitoring.googleapis.com/"):
        if token != "granted":
            claims = jwt.decode(
                token,
                jwt.Key.load(self.key.public_key(), "RS256"),
                ["RS256"],
                audience=audience,
            )
            assert claims["iss"] == claims["sub"] == "a@p.example"
            assert (claims["exp"] - claims["iat"], jwt.get_unverified_header(token)["kid"]) == (
                3600,
                "k1",
            )

    def register(self, body):
        descriptor = json_format.Parse(body, metric_pb2.MetricDescriptor())
        assert self.TYPE.fullmatch(descriptor.type), descriptor.type
        assert len(descriptor.type) <= 200
        assert self.UNIT.fullmatch(descriptor.unit), descriptor.unit
        assert len(descriptor.labels) <= 30
        assert all(re.fullmatch("[a-z][a-z0-9_]{0,99}", label.key) for label in descriptor.labels)
        self.registrations.append(descriptor.type)
        self.descriptors[descriptor.type] = descriptor
        return 200, {}

    def store(self, body):
        request = json_format.Parse(body, monitoring_v3.CreateTimeSeriesRequest.pb()())
        keys = [
            (("type", one.metric.type), *sorted(one.metric.labels.items()))
            for one in request.time_series
        ]
        assert 1 <= len(keys) == len(set(keys)) <= 200
        stored = 0
        for key, one in zip(keys, request.time_series, strict=True):
            descriptor = self.descriptors[one.metric.type]
            [point] = one.points
            end = point.interval.end_time.ToNanoseconds() / 1e9
            assert (one.metric_kind, one.value_type) == (
                descriptor.metric_kind,
                descriptor.value_type,
            )
            assert set(one.metric.labels) <= {label.key for label in descriptor.labels}
            assert all(len(value) <= 1024 for value in one.metric.labels.values())
            assert (one.resource.type, set(one.resource.labels)) in self.RESOURCES
            self.resources.add((one.resource.type, one.resource.labels.get("task_id")))
            assert not point.interval.HasField("start_time")
            assert -24 * 3600 < end - time.time() < 300
            assert not self.series[key] or end >= self.series[key][-1][0] + 5, key
            if not (self.unwelcome and one.metric.type.endswith(self.unwelcome)):
                self.series[key].append(
                    (end, getattr(point.value, point.value.WhichOneof("value")))
                )
                stored += 1
        if stored == len(keys):
            return 200, {}
        summary = {
            "@type": "type.googleapis.com/google.monitoring.v3.CreateTimeSeriesSummary",
            "totalPointCount": len(keys),
            "successPointCount": stored,
        }
        return 400, {
            "error": {
                "code": 400,
                "message": "One or more TimeSeries could not be written",
                "details": [summary],
            }
        }
