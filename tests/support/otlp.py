"""OpenTelemetry's own code at both ends: `decode SIGNAL FILE...` prints requests as JSON, `send URL` uses the SDK."""

import gzip
import json
import logging
import sys

from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def plain(value):
    kind = value.WhichOneof("value")
    return [plain(each) for each in value.array_value.values] if kind == "array_value" else getattr(value, kind)


def attributes_of(message):
    pairs = {pair.key: plain(pair.value) for pair in message.attributes}
    assert len(pairs) == len(message.attributes), "a key is there twice"
    return pairs


def told(message, **more):
    return {**MessageToDict(message, preserving_proto_field_name=True), "attributes": attributes_of(message), **more}


def points_of(metric, **more):
    kind = metric.WhichOneof("data")
    data = getattr(metric, kind)
    about = {key: getattr(data, key, None) for key in ("is_monotonic", "aggregation_temporality")}
    return [told(point, name=metric.name, unit=metric.unit, kind=kind, **about, **more) for point in data.data_points]


def decode(signal, paths):
    request_type, nesting, items = {
        "logs": (ExportLogsServiceRequest, "logs", "log_records"),
        "metrics": (ExportMetricsServiceRequest, "metrics", "metrics"),
        "traces": (ExportTraceServiceRequest, "spans", "spans"),
    }[signal]
    for path in paths:
        with open(path, "rb") as file:
            body = file.read()
        request = request_type.FromString(gzip.decompress(body) if body[:2] == b"\x1f\x8b" else body)
        size = request.ByteSize()
        request.DiscardUnknownFields()
        assert request.ByteSize() == size, "it has a field that OTLP lacks"
        for resource in getattr(request, "resource_" + nesting):
            for scope in getattr(resource, "scope_" + nesting):
                more = {"resource": attributes_of(resource.resource), "scope": scope.scope.name}
                for item in getattr(scope, items):
                    yield from points_of(item, **more) if signal == "metrics" else [told(item, **more)]


def send(url):
    from opentelemetry.exporter.otlp.proto.http import Compression
    from opentelemetry.exporter.otlp.proto.http._log_exporter import OTLPLogExporter
    from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk._logs import LoggerProvider, LoggingHandler
    from opentelemetry.sdk._logs.export import SimpleLogRecordProcessor
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
    from opentelemetry.sdk.metrics.view import ExponentialBucketHistogramAggregation, View
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import SimpleSpanProcessor

    meters = MeterProvider(
        [PeriodicExportingMetricReader(OTLPMetricExporter(url + "/v1/metrics", compression=Compression.Gzip))],
        views=[View(instrument_name="spread", aggregation=ExponentialBucketHistogramAggregation())],
    )
    meter = meters.get_meter("trainer")
    gauge = meter.create_gauge("load")
    for gpu in range(8):
        gauge.set(gpu, {"gpu": str(gpu), "UUID": f"GPU-{gpu}", "job_id": "forged"})
    meter.create_counter("steps").add(3)
    meter.create_histogram("latency").record(2, {"gpu": "0"})
    meter.create_histogram("spread").record(2, {"gpu": "0"})
    meters.shutdown()

    logs = LoggerProvider()
    logs.add_log_record_processor(SimpleLogRecordProcessor(OTLPLogExporter(url + "/v1/logs")))
    logger = logging.getLogger("trainer")
    logger.addHandler(LoggingHandler(logger_provider=logs))
    logger.error("loss is nan", extra={"gpu": "0"})
    logs.shutdown()

    traces = TracerProvider()
    traces.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(url + "/v1/traces")))
    traces.get_tracer("trainer").start_span("step", attributes={"gpu": "0"}).end()
    traces.shutdown()


if sys.argv[1] == "decode":
    print(json.dumps(list(decode(sys.argv[2], sys.argv[3:]))))
else:
    send(sys.argv[2])
