"""What normal telemetry may keep. It knows no SDK type: each front end applies the edits to its own objects.

`guard.Guard` is the way in. `keys` sorts attributes by row, `attributes` and `values` judge their values, `names` and
`tool_names` judge names, and `run_errors` and `quotes` follow error text.
"""
