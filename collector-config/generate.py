"""Write snippets/strip-payloads.yaml from the key lists that the guard itself uses.

Usage: python collector-config/generate.py
"""

import re
import textwrap
from pathlib import Path

from agent_capture.core.names import NAME_PATTERN
from agent_capture.core.record import RECORD_EVENT_NAME
from agent_capture.guard import names
from agent_capture.guard.edits import NUMBER_PATTERN, OTHER_TYPE, TYPE_PATTERN
from agent_capture.guard.keys import GUARDED_KEY, MEASURE_PATTERN, SCORE_PATTERN
from agent_capture.readers.registry import registered
from agent_capture.readers.vocabularies.standard import ERROR_TEXT_KEYS, ERROR_TYPE_KEYS

TARGET = Path(__file__).parent / "snippets" / "strip-payloads.yaml"

# It lasts from one group of statements to the next, and goes with the other unknown attributes.
MARK = 'span.attributes["otelcol.is_ai_span"]'
# The end of a key whose last word is not `id`. Applications put ids on ordinary telemetry too.
NO_ID = r"(?:\S*(?:[^d\s]|[^i\s]d|[^._\s]id))?(?:\s|$)"

TEMPLATE = """\
# Written by collector-config/generate.py: do not edit.
# A second line of defence, for services that have no guard, such as those in other languages:
#   otelcol-contrib --config yours.yaml --config collector-config/snippets/strip-payloads.yaml
# Then add transform/strip_payloads and transform/strip_error_text to your traces and logs pipelines.
processors:
  transform/strip_payloads:
    error_mode: ignore
    trace_statements:
      # An AI span is known by an event's name, by its scope, or by an attribute.
      - statements:
          - {mark_by_event}
      - statements:
          - {mark_by_span}
      - conditions: ['{mark} == true']
        statements:
{strip_event}
          - {rename_event}
      - conditions: ['{mark} == true']
        statements:
          - set(span.status.message, "")
{strip_span}
          - {rename_span}
    log_statements:
      - conditions:
          - {is_ai_log}
        statements:
          - set(log.body, "")
{strip_log}
          - {rename_log}

  # A provider's error quotes the prompt, and passes through spans that a Collector cannot tell from any others.
  # So this removes error text from every span and every log record's attributes.
  transform/strip_error_text:
    error_mode: ignore
    trace_statements:
      - statements:
          - set(span.status.message, "")
          - {span_errors}
      - statements:
          - {event_errors}
    log_statements:
      - statements:
          - {log_errors}
"""


def render() -> str:
    ai_scope = pattern("^", any_of(listed("scopes") | listed("loggers")), r"(?:[.\s]|$)")
    scope_is_ai = f"IsMatch(scope.name, {ai_scope})"
    ai_name = pattern("^", any_of(listed("key_prefixes")))
    return TEMPLATE.format(
        mark=MARK,
        mark_by_event=block(f"set({MARK}, true) where IsMatch(spanevent.name, {ai_name})"),
        mark_by_span=block(f"set({MARK}, true) where {scope_is_ai} or {has_ai_key('span')}"),
        strip_event=items(keep("spanevent", {"exception.escaped"})),
        rename_event=block(rename_event("spanevent.name")),
        strip_span=strip("span"),
        rename_span=block(rename_span()),
        is_ai_log=block(
            f'log.event_name != "{RECORD_EVENT_NAME}" and '
            f"({scope_is_ai} or IsMatch(log.event_name, {ai_name}) or {has_ai_key('log')} "
            f'or IsMatch(log.attributes["event.name"], {ai_name}))'
        ),
        strip_log=strip("log"),
        rename_log=block(rename_event("log.event_name")),
        span_errors=block(drop_error_text("span")),
        event_errors=block(drop_error_text("spanevent")),
        log_errors=block(drop_error_text("log")),
    )


def strip(item: str) -> str:
    """Statements that keep the allow-list, the team's own keys, and the numbers that measure something."""
    yours, numbers, scores, lines = (f'{item}.cache["{name}"]' for name in ("yours", "numbers", "scores", "lines"))
    measure = pattern("^", any_of(listed("numeric_prefixes")), "|", MEASURE_PATTERN)
    statements = [
        f"set({yours}, {item}.attributes)",
        f"set({numbers}, {item}.attributes)",
        f"set({scores}, {item}.attributes)",
        *keep(item, {*listed("safe_keys"), GUARDED_KEY}),
        f'keep_matching_keys({yours}, "^(?:${{env:KEEP_ATTRIBUTES:-}})$$")',
        f'merge_maps({item}.attributes, {yours}, "insert")',
        f"keep_matching_keys({numbers}, {measure})",
        f"delete_matching_keys({numbers}, {pattern('^', any_of(listed('content_prefixes')))})",
        f"keep_matching_keys({scores}, {pattern(SCORE_PATTERN)})",
        f'merge_maps({numbers}, {scores}, "insert")',
        f"keep_matching_keys({numbers}, {pattern('^', NAME_PATTERN, '$')})",
        # Stable OTTL cannot filter a map by type. So empty the texts that are no digits, list the pairs, and cut the
        # values that are numbers off their lines: only those lines are keys then.
        f'replace_all_patterns({numbers}, "value", {pattern("(?s)^(?:(", NUMBER_PATTERN, ")|.*)$")}, "$$1")',
        f'set({lines}, ToKeyValueString({numbers}, "=", "\\n"))',
        f'replace_pattern({lines}, {pattern("(?m)=(?:-?[0-9][0-9.e+-]*|true|false)$")}, "")',
        f'keep_keys({numbers}, Split({lines}, "\\n"))',
        f'merge_maps({item}.attributes, {numbers}, "insert")',
    ]
    return items(statements)


def keep(item: str, keys: set[str]) -> list[str]:
    """Statements that keep `keys`, and an error's type where it is spelt like one."""
    # A literal list is indexed once. One that is worked out for each span costs ten times as much.
    statements = [f"keep_keys({item}.attributes, {strings(keys.union(ERROR_TYPE_KEYS))})"]
    type_name = pattern("^(?:", TYPE_PATTERN, ")?$")
    for key in ERROR_TYPE_KEYS:
        value = f'{item}.attributes["{key}"]'
        is_prose = f"{value} != nil and not IsDouble({value}) and not IsMatch({value}, {type_name})"
        statements.append(f'set({value}, "{OTHER_TYPE}") where {is_prose}')
    return statements


def rename_span() -> str:
    """A name may be operation words and one identifier. Any other is rebuilt from the attributes that were kept."""
    word = f"(?i:{any_of(names._OPERATION_WORDS)})"
    plain = pattern(f"^(?:{word} )*{NAME_PATTERN}(?: {word})?$")
    operation, target = first_of(names._OPERATION_KEYS, "span"), first_of(names._TARGET_KEYS, "")
    return f'set(span.name, Trim(Concat([{operation}, {target}], " "))) where not IsMatch(span.name, {plain})'


def rename_event(path: str) -> str:
    return f'set({path}, "event") where not IsMatch({path}, {pattern(f"^(?:{NAME_PATTERN})?$")})'


def has_ai_key(item: str) -> str:
    ai_key = pattern(r"(?:^|\s)", any_of(listed("key_prefixes")), NO_ID)
    return f'IsMatch(Concat(Keys({item}.attributes), " "), {ai_key})'


def drop_error_text(item: str) -> str:
    return f"delete_matching_keys({item}.attributes, {pattern('^', any_of(ERROR_TEXT_KEYS), '$')})"


def first_of(keys, default: str) -> str:
    return "Coalesce([" + "".join(f'span.attributes["{key}"], ' for key in keys) + f'"{default}"])'


def listed(field: str) -> set[str]:
    return {value for reader in registered().readers for value in getattr(reader, field)}


def any_of(texts) -> str:
    """A regular expression for any of `texts`. Of none, it matches nothing."""
    return "(?:" + ("|".join(re.sub(r"([^\w /-])", r"[\1]", text) for text in sorted(texts)) or r"[^\s\S]") + ")"


def pattern(*parts: str) -> str:
    """A regular expression as an OTTL string, escaped against the Collector's expansion of variables too."""
    return '"' + "".join(parts).replace("\\", "\\\\").replace("$", "$$") + '"'


def strings(texts) -> str:
    return "[" + ", ".join(f'"{text}"' for text in sorted(texts)) + "]"


def items(statements: list[str]) -> str:
    return "\n".join(f"          - {block(statement)}" for statement in statements)


def block(statement: str) -> str:
    """A statement as YAML: plain if it is short, else folded, where each line break reads as one space."""
    lines = textwrap.wrap(statement, 108, break_long_words=False, break_on_hyphens=False)
    return statement if len(lines) == 1 else "\n            ".join([">-", *lines])


if __name__ == "__main__":
    TARGET.write_text(render())
