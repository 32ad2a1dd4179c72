"""A server on loopback that keeps what it is sent: OTLP, or the requests of a vendor's client."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import urlsplit

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


class Receiver(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.replies = {}
        """For each (method, path) that needs one: a status and a JSON body."""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def bodies(self, path):
        return [request.body for request in self.requests if request.method == "POST" and request.path.endswith(path)]

    def posted(self, path):
        return [json.loads(body) for body in self.bodies(path)]

    def spans(self):
        batches = map(ExportTraceServiceRequest.FromString, self.bodies("/v1/traces"))
        spans = [s for b in batches for r in b.resource_spans for scope in r.scope_spans for s in scope.spans]
        return [_plain(span) for span in sorted(spans, key=lambda span: span.end_time_unix_nano)]

    def events(self):
        batches = map(ExportLogsServiceRequest.FromString, self.bodies("/v1/logs"))
        return [
            _plain(e) for b in batches for r in b.resource_logs for scope in r.scope_logs for e in scope.log_records
        ]

    def points(self, name):
        """The latest data points of one metric."""
        batch = ExportMetricsServiceRequest.FromString(self.bodies("/v1/metrics")[-1])
        metrics = [m for r in batch.resource_metrics for scope in r.scope_metrics for m in scope.metrics]
        return [_plain(p) for m in metrics if m.name == name for p in getattr(m, m.WhichOneof("data")).data_points]


def _plain(message):
    fields = {field.name: getattr(message, field.name) for field in message.DESCRIPTOR.fields}
    fields["attributes"] = {
        each.key: getattr(each.value, each.value.WhichOneof("value")) for each in message.attributes
    }
    return SimpleNamespace(**{name: each.hex() if isinstance(each, bytes) else each for name, each in fields.items()})


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body
        path = urlsplit(self.path).path
        self.server.requests.append(SimpleNamespace(method=self.command, path=path, headers=self.headers, body=body))
        status, reply = self.server.replies.get((self.command, path), (200, {}))
        payload = b"" if "protobuf" in self.headers.get("Content-Type", "") else json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_GET = do_POST = do_PATCH = answer  # noqa: N815

    def log_message(self, *args):
        pass
