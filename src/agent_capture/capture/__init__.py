"""From spans to records: run tracking, the worker, rule and redactor, and delivery."""
