# local.yaml with the second line of defence in its pipelines.
service:
  pipelines:
    traces:
      processors: [transform/strip_payloads, transform/strip_error_text]
    logs:
      processors: [filter/no_records, transform/strip_payloads, transform/strip_error_text]
    logs/records:
      processors: [filter/only_records, transform/strip_payloads, transform/strip_error_text]
