# A complete Collector that sends each trace, with its log records, to one replica of the gateway:
#   GATEWAY_REPLICAS='[gateway-0:4317, gateway-1:4317]' otelcol-contrib --config collector-config/gateway-load-balancer.yaml
# It sees telemetry before the guard does. Give it no other exporter for traces or logs, and no queue on disk.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_ADDRESS:-127.0.0.1:4317}
      http:
        endpoint: ${env:OTLP_HTTP_ADDRESS:-127.0.0.1:4318}

processors:
  # With `routing_key: traceID` the exporter hashes a span's trace id as bytes and a log record's as text, and so sends
  # them to different replicas. An attribute is hashed alike for both.
  transform/trace_id:
    trace_statements: ['set(span.attributes["otelcol.trace_id"], span.trace_id.string)']
    log_statements: ['set(log.attributes["otelcol.trace_id"], log.trace_id.string)']

exporters:
  load_balancing:
    routing_key: attributes
    routing_attributes: [otelcol.trace_id]
    resolver:
      static:  # Or dns: {hostname: a-headless-service}
        hostnames: ${env:GATEWAY_REPLICAS:-[127.0.0.1:5317, 127.0.0.1:6317]}
    protocol:
      otlp:
        timeout: 15s  # A gateway waits up to 10 s for its next hop.
        headers:
          authorization: Bearer ${env:AGENT_CAPTURE_TOKEN:-none}
        tls:
          insecure: ${env:GATEWAY_WITHOUT_TLS:-true}
        sending_queue:
          block_on_overflow: true
  otlp_http/metrics:  # Metrics have no trace, and the gateway would only pass them on.
    endpoint: ${env:METRICS_ENDPOINT:-http://127.0.0.1:14318}

service:
  pipelines:
    traces: {receivers: [otlp], processors: [transform/trace_id], exporters: [load_balancing]}
    logs: {receivers: [otlp], processors: [transform/trace_id], exporters: [load_balancing]}
    metrics: {receivers: [otlp], exporters: [otlp_http/metrics]}
