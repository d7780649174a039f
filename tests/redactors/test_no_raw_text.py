"""No built-in redactor, alone or chained, leaves raw text in any content field.

The records are made from the dataclasses' own fields, so a field that is added later is filled too.
"""

import dataclasses
import json
from typing import Any

from hypothesis import given
from hypothesis import strategies as st

from agent_capture import CaptureRecord, default_redactor
from agent_capture.core import fields
from agent_capture.pipeline.decision import redact
from agent_capture.redactors import Mask, chain, keep_all, keep_only, map_strings, mask

RAW = "ann@example.com"
texts = st.sampled_from(["{}", "write to {} today", '{{"to": "{}"}}']).map(lambda text: text.format(RAW))
values = st.recursive(texts, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner), max_leaves=3)
STRUCTURE = {fields.TEXT.types: "name", fields.TEXTS.types: (), fields.SCALARS.types: {}, fields.BOOLEAN.types: False}


@dataclasses.dataclass(frozen=True)
class LaterRecord(CaptureRecord):
    summary: str | None = fields.content(fields.TEXT, None)
    attachments: Any = fields.content(fields.ANY, None)


def filled(part):
    return st.builds(part, **{field.name: value_of(field) for field in fields.table(part)})


def value_of(field):
    shape = field.shape
    if shape.part is None and not field.is_content:
        return st.just("redacted" if field.name == "content" else STRUCTURE.get(shape.types, 1))
    one = filled(shape.part) if shape.part else values if shape is fields.ANY else texts
    return st.lists(one, min_size=1, max_size=2).map(tuple) if shape.is_list else one


removing = st.sampled_from(
    [mask, Mask(skip="IP"), map_strings(lambda text: text.replace(RAW, "")), default_redactor, keep_only(tools=[])]
)
keeping = st.sampled_from([keep_all, keep_only("input_text", "result", "conversation"), map_strings(str.strip)])
chains = st.tuples(st.lists(keeping, max_size=2), removing, st.lists(keeping | removing, max_size=1))
redactors = removing | chains.map(lambda parts: chain(*parts[0], parts[1], *parts[2]))


@given(filled(CaptureRecord) | filled(LaterRecord), redactors)
def test_no_raw_text_is_left(record, redactor):
    assert RAW in json.dumps(record.to_json())
    for redacted in (redactor(record), redact(record, redactor)):
        assert RAW not in str(dataclasses.asdict(redacted)) + str(redacted.to_json()) + str(redacted.to_log_body())
