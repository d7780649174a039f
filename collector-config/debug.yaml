# A Collector of its own for debug capture, whose bodies are raw prompts and answers:
#   otelcol-contrib --config collector-config/debug.yaml
#   OTEL_AGENT_CAPTURE_DEBUG_EXPORTER=otlp OTEL_AGENT_CAPTURE_DEBUG_ENDPOINT=http://127.0.0.1:14318
# Only the ports can be changed: it listens on loopback, and sends nothing on.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 127.0.0.1:${env:DEBUG_GRPC_PORT:-14317}
      http:
        endpoint: 127.0.0.1:${env:DEBUG_HTTP_PORT:-14318}

exporters:
  file:
    path: ${env:DEBUG_DIRECTORY:-collector-debug}/debug.jsonl
    create_directory: true
    directory_permissions: "0700"
    rotation: {max_megabytes: 200, max_backups: 2}

service:
  telemetry:
    metrics: {level: none}  # Leaves port 8888 to the machine's main Collector.
  pipelines:
    logs: {receivers: [otlp], exporters: [file]}
