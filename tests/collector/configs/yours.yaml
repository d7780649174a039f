# A Collector that a team already runs, with the two names that route-records.yaml asks for.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_ADDRESS:-127.0.0.1:4317}
      http:
        endpoint: ${env:OTLP_HTTP_ADDRESS:-127.0.0.1:4318}

exporters:
  file:
    path: collector-output/telemetry.jsonl
    append: true
    create_directory: true

service:
  extensions: [file_storage/agent_capture]
  pipelines:
    logs: {receivers: [otlp], processors: [filter/no_records], exporters: [file]}
    traces: {receivers: [otlp], exporters: [file]}
