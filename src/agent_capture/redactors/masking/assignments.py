"""Secrets that show by what stands before them: `password=...`, `"token": "..."`, `my PIN is ...`."""

import re
from collections.abc import Callable, Iterator

from agent_capture.redactors.masking.keys import MAYBE_SECRET, PASSWORD_WORDS, can_be_secret, looks_like_a_token
from agent_capture.redactors.masks import Find

KindOf = Callable[[str], str | None]

SCHEME = r"(?i:(?:bearer|basic|token|digest|apikey) +)"

_key_reversed = re.compile(r""":[ \t]{0,40}(?:[\]*]{0,2}["'`]?\\{0,7})([\w.-]{2,64}(?: [^\W\d]{1,16}){0,2})""")
_name_before_value = re.compile(r"""(?i:name|key)[\\"']*: ?[\\"']*([\w.-]+)[\\"',\s]+\Z""")
_lead = re.compile(
    r"(?:[=>]|\*\*(?= ))?[ \t]*(?:[|>]-?(?=\r?\n))?(?:\r?\n[ \t]*(?![ \t]|[\w-]{1,64}:))?(?:(?:SecretStr\(|[bu])(?=['\"]))?"
)
_QUOTED = (
    r""""(?P<double>(?:[^"\\\0\n]|\\[^\0])*)"?|'(?P<single>(?:[^'\\\0\n]|\\[^\0])*)'?"""
    r"""|(?P<escape>\\{1,7}["'])(?P<escaped>(?:(?!(?<!\\)(?P=escape))[^\0\n])*)(?P=escape)?"""
    r"|[`“‘«](?P<marked>[^`”’»\0\n]*)"
)
# Punctuation is part of a bare value, unless the next field or the end of an enclosing string follows.
_BARE = r"""(?P<bare>(?:[^\s\0&;,"'\\<，。]|[&;,](?!["'\\]{0,8}[\w.-]{1,64}["'\\]{0,8}[=:])|["'](?=\w)|\\(?!\\{0,6}["'nr])|<(?!/))+)"""
_value = re.compile(rf"{_QUOTED}|{SCHEME}?{_BARE}")
_scheme = re.compile(SCHEME)
_rest_of_line = re.compile(r"""(?:[^\r\n\0"'\\]|["'](?=\w)|(?<=\w)["'](?=[;,] \w))*""")
_token_value = re.compile(r"""[ \t>]{0,8}[\\"']{0,8}([\w+/%-]{16,512}={0,2})(?![\w+/%-]|\.\w)""")
_nested_part = re.compile(
    rf"{_QUOTED}|(?P<open>[\[{{])|(?P<close>[\]}}])|(?P<end>\0)|(?P<bare>[^\s\0,:\[\]{{}}\"'\\]+)"
)
_then_colon = re.compile(r"\s{0,8}:")
_line_start = re.compile(r"(?:\A|[\n\0])[ \t-]*\Z")
_holds_spaces = re.compile(r"(?i:cookies?|phrase|mnemonic)$")

_FOR = r"(?: (?:for|of|on|to) (?:(?:my|the|our|this) )?[^\s\0]{1,64})?"
_after_keyword = re.compile(
    rf"(?P<keyword>{PASSWORD_WORDS}|key|token|secret|pin|cv[vc]2?|otp|code|bearer|basic)"
    rf"(?:(?P<tag>>)|{_FOR}(?P<verb> (?:is|was|to|ist|lautet|est|es|é)(?: now)?:? +| ?[是为は]|[는은] )| +(?:- )?)",
    re.IGNORECASE,
)
_KEYWORDS = (b"pass", b"key", b"token", b"secret", b"pin ", b"cv", b"otp", b"code ", b"bearer ", b"basic ")
_foreign_keyword = re.compile(r"[Cc]ontraseña|[Пп]ароль|密码|密碼|パスワード|비밀번호")
_word_reversed = re.compile(r"[\w-]{0,40}(?: [^\W\d]{1,16})?")
_password = re.compile(PASSWORD_WORDS, re.IGNORECASE)
_plain_word = re.compile(
    r"\(?[^\W\d_][^\W\d_A-Z]*(?:['’/-][^\W\d_]+)*:?|[A-Z]{2,8}|[0-9]{1,2}|[0-9]+(?:-[a-z]+|st|nd|rd|th)"
)
_says_something = re.compile(
    r"[a-z]{1,3}|[0-9]{1,2}|[a-z]+(?:ed|ing|ly|ble|ive|ory|ent|ant)|wrong|(?:in)?correct|(?:in)?valid|weak|strong|short|long|empty|blank"
    r"|still|also|just|very|never|always|safe|(?:in)?secure|reset|lost|stolen|about|fine|good|same|that|this|what|your"
    r"|their|from|with|only|case\S*|something|hidden|shown|unknown|here|there|below|above|ready|okay|less|more|unique"
    r"|forgotten|necessary|optional|temporary|like|being|under|both|either|falsch|ungültig|\w+n['’]t",
    re.IGNORECASE,
)
_basic_credentials = re.compile(r"(?=.*[a-z].*[A-Z0-9=])(?:[A-Za-z0-9+/]{4}){2,256}(?:[A-Za-z0-9+/]{2,3}={1,2})?")
_user_option = re.compile(r"""-(?:u|-user)(?<![^ ]-u) ["']?[^\s:\0]{0,128}:(?![0-9]{1,5}\s|//)([^\s\0"']+)""")


def assignments(text: str, kind_of: KindOf) -> Iterator[Find]:
    """Values after `key:` and `key=`."""
    backwards = text.replace("=", ":")[::-1]
    done = 0
    for match in reversed(list(_key_reversed.finditer(backwards))):
        key, position = match[1][::-1], len(text) - match.start()
        if position <= done:
            continue
        key_start = len(text) - match.end()
        if key in ("value", "Value") and (name := _name_before_value.search(text, max(0, key_start - 100), key_start)):
            key = name[1]
        kind = kind_of(key)
        if kind == MAYBE_SECRET:
            if (value := _token_value.match(text, position)) and looks_like_a_token(value[1]):
                yield (*value.span(1), "SECRET")
                done = value.end()
        elif kind == "SECRET" and not text.startswith(":", position):
            whole_line = bool(_holds_spaces.search(key)) or _is_a_line_of_its_own(text, key_start, position)
            spans, done = _values_at(text, position, whole_line)
            yield from ((start, end, "SECRET") for start, end in spans if can_be_secret(text[start:end]))


def phrases(text: str, ascii_text: bytes, kind_of: KindOf) -> Iterator[Find]:
    """Values after a secret's name in a sentence, a command line or an XML tag."""
    lower = ascii_text.lower()
    starts = [] if text.isascii() else [match.start() for match in _foreign_keyword.finditer(text)]
    for keyword in _KEYWORDS:
        start = -1
        while (start := lower.find(keyword, start + 1)) >= 0:
            starts.append(start)
    done = 0
    for start in sorted(starts):
        if start >= done and (lead := _after_keyword.match(text, start)) and (name := _name_at(text, lead, kind_of)):
            if value := _value.match(text, lead.end()):
                first, done = _span_of(text, value)
                if _is_told_secret(text[first:done], name, lead, quoted=value.lastgroup != "bare"):
                    yield first, done, "SECRET"
                elif done - first < 16:
                    done = 0
    if "-u" in text:
        yield from ((*match.span(1), "SECRET") for match in _user_option.finditer(text))


def _values_at(text: str, position: int, whole_line: bool) -> tuple[list[tuple[int, int]], int]:
    """The spans of the value, or of each one inside brackets, and how far the text was read."""
    position = _lead.match(text, position).end()  # type: ignore[union-attr]
    if text.startswith(("[", "{"), position):
        return _nested_values(text, position)
    value = _value.match(text, position)
    if value is None:
        return [], position
    start, end = _span_of(text, value)
    if whole_line and value.lastgroup == "bare" and can_be_secret(text[start:end]):
        end = start + len(text[start : _rest_of_line.match(text, end).end()].rstrip())  # type: ignore[union-attr]
    return [(start, end)], max(end, value.end())


def _nested_values(text: str, position: int) -> tuple[list[tuple[int, int]], int]:
    spans, depth = [], 0
    for part in _nested_part.finditer(text, position):
        depth += (part.lastgroup == "open") - (part.lastgroup == "close")
        if depth == 0 or part.lastgroup == "end":
            # Brackets can also open a password.
            if (rest := _value.match(text, part.end())) and rest.lastgroup == "bare" and rest[0][0].isalnum():
                return [(position, rest.end())], rest.end()
            return spans, part.end()
        if part.lastgroup not in ("open", "close") and not _then_colon.match(text, part.end()):
            spans.append(_span_of(text, part))
    return spans, len(text)


def _span_of(text: str, value: re.Match[str]) -> tuple[int, int]:
    start, end = value.span(value.lastgroup or 0)
    if value.lastgroup == "bare":
        return start, start + len(text[start:end].rstrip(".,;)]}"))
    scheme = _scheme.match(text, start, end)
    return scheme.end() if scheme else start, end


def _is_a_line_of_its_own(text: str, key_start: int, position: int) -> bool:
    """As in YAML or an HTTP header, where a value runs to the end of the line."""
    return text[position - 1] == ":" and bool(_line_start.search(text, max(0, key_start - 40), key_start))


def _name_at(text: str, lead: re.Match[str], kind_of: KindOf) -> str | None:
    """The whole name that ends in the keyword, if it is a secret's."""
    keyword, start = lead["keyword"].lower(), lead.start()
    if keyword in ("bearer", "basic"):
        return keyword
    before = _word_reversed.match(text[max(0, start - 60) : start][::-1])
    name = (before[0][::-1] if before else "") + lead["keyword"]
    return (
        name
        if kind_of(name) == "SECRET" and not (lead["tag"] and text.endswith("/" + name, 0, lead.start("tag")))
        else None
    )


def _is_told_secret(value: str, name: str, lead: re.Match[str], quoted: bool) -> bool:
    """In a sentence, the next word is more often just a word."""
    if not can_be_secret(value):
        return False
    if name == "basic":
        return bool(_basic_credentials.fullmatch(value))
    if lead["tag"] or name.startswith("--") or " --" in name or (quoted and lead["verb"]):
        return not value.startswith("-")
    word = value.rstrip("!?")
    if lead["verb"] and _password.search(name):
        return not _says_something.fullmatch(word)
    return len(word) >= 3 and not _plain_word.fullmatch(word)
