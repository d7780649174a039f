"""What normal telemetry may keep. It knows no SDK type: each front end applies the edits to its own objects.

`guard.Guard` is the way in, and `ai_spans` does its work for AI spans. `keys` sorts attributes by row, `edits` and
`values` judge their values, and `names` judges names. `run_errors`, `quotes` and `remembered` follow error text.
"""
