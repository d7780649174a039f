-- The last week's records, one JSON object a line. FINAL hides the repeats that have not been merged yet.
SELECT Body
FROM agent_capture.records FINAL
WHERE Timestamp >= now() - INTERVAL 7 DAY
ORDER BY Timestamp
FORMAT TSVRaw
