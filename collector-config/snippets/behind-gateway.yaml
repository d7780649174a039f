# For a Collector that you already run, with the gateway as a sidecar in front of it:
#   otelcol-contrib --config yours.yaml --config collector-config/snippets/behind-gateway.yaml
#   agent-capture serve --listen 127.0.0.1:4318 --grpc-listen 127.0.0.1:4317 --forward http://127.0.0.1:14318
# The gateway takes over the usual ports, so applications change nothing, and none reaches the Collector by mistake.
receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:GUARDED_GRPC_ADDRESS:-127.0.0.1:14317}
      http:
        endpoint: ${env:GUARDED_HTTP_ADDRESS:-127.0.0.1:14318}
