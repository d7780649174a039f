# kafka-to-clickhouse.yaml with a file where ClickHouse would be.
exporters:
  file:
    path: collector-output/records.jsonl
    append: true
    create_directory: true
    flush_interval: 100ms

service:
  pipelines:
    logs:
      exporters: [file]
