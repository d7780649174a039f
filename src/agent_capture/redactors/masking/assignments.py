"""Secrets that show by what stands before them: `password=...`, `"token": "..."`, `my PIN is ...`."""

import re
from collections.abc import Callable, Iterator

from agent_capture.redactors.masking.keys import MAYBE_SECRET, PASSWORD_WORDS, can_be_secret, looks_like_a_token
from agent_capture.redactors.masking.patterns import matched
from agent_capture.redactors.masks import Find

KindOf = Callable[[str], str | None]

SCHEME = r"(?i:(?:bearer|basic|token|digest|apikey) +)"

_key_reversed = re.compile(r""":[ \t]{0,40}(?:[\]*]{0,2}["'`]?\\{0,7})([\w.-]{2,64}(?: [^\W\d]{1,16}){0,2})""")
_name_before_value = re.compile(r"""(?i:name|key)[\\"']*: ?[\\"']*([\w.-]+)[\\"',\s]+\Z""")
_lead = re.compile(
    r"(?:[=>]|\*\*(?= ))?[ \t]*(?:[|>]-?(?=\r?\n))?(?:\r?\n[ \t]*(?![ \t]|[\w-]{1,64}:))?"
    r"(?:(?:SecretStr\(|[bu])(?=['\"]))?"
)
_QUOTED = (
    r""""(?P<double>(?:[^"\\\0\n]|\\[^\0])*)"?|'(?P<single>(?:[^'\\\0\n]|\\[^\0])*)'?"""
    r"""|(?P<escape>\\{1,7}["'])(?P<escaped>(?:(?!(?<!\\)(?P=escape))[^\0\n])*)(?P=escape)?"""
    r"|[`“‘«](?P<marked>[^`”’»\0\n]*)"
)
# Punctuation is part of a bare value, unless the next field or the end of an enclosing string follows.
_BARE = (
    r"""(?P<bare>(?:[^\s\0&;,"'\\<，。]|[&;,](?!["'\\]{0,8}[\w.-]{1,64}["'\\]{0,8}[=:])"""
    r"""|["'](?=\w)|\\(?!\\{0,6}["'nr])|<(?!/))+)"""
)
_element = re.compile(r"\s*(?P<element>[^<\0\s](?:[^<\0]*[^<\0\s])?)")
_value = re.compile(rf"{_QUOTED}|{SCHEME}?{_BARE}")
_scheme = re.compile(SCHEME)
_rest_of_line = re.compile(r"""(?:[^\r\n\0"'\\]|["'](?=\w)|(?<=\w)["'](?=[;,] \w))*""")
_token_value = re.compile(r"""[ \t>]{0,8}[\\"']{0,8}([\w+/%-]{16,512}={0,2})(?![\w+/%-]|\.\w)""")
_nested_part = re.compile(
    rf"{_QUOTED}|(?P<open>[\[{{])|(?P<close>[\]}}])|(?P<end>\0)|(?P<bare>[^\s\0,:\[\]{{}}\"'\\]+)"
)
_then_colon = re.compile(r"\s{0,8}:")
_line_start = re.compile(r"(?:\A|[\n\0])[ \t-]*\Z")
_one_word_then_more = re.compile(r" *[^\W\d]+ ")
_holds_spaces = re.compile(r"(?i:cookies?|phrase|mnemonic)$")

_FOR = r"(?: (?:for|of|on|to) (?:(?:my|the|our|this) )?[^\s\0]{1,64})?"
_after_keyword = re.compile(
    rf"(?P<keyword>{PASSWORD_WORDS}|key|token|secret|pin|cv[vc]2?|otp|pwd?|code|bearer|basic)"
    rf"(?:(?P<tag>>)|{_FOR}(?P<verb> (?:is|was|to|ist|lautet|est|es|é)(?: now)?:? +"
    r"| ?[是为は]|[는은] |\((?=['\"]))| +(?:- )?)",
    re.IGNORECASE,
)
# For lower-case text. Each starts at one rare letter, and the group is the keyword's start.
_KEYWORDS = (
    re.compile(rb"p(?:ass(?<=(p)ass)|in[ >](?<=(p)in.)|w(?<=(p)w)| (?<=(o)tp ))"),
    re.compile(rb"k(?:ey[ >](?<=(k)ey.)|en[ >](?<=(t)oken.))"),
    re.compile(rb"c(?:ret[ >](?<=(s)ecret.)|v[vc](?<=(c)v.)|ode (?<=(c)ode ))"),
    re.compile(rb"b(?:earer (?<=(b)earer )|asic (?<=(b)asic ))"),
)
_OTHER_KEYWORDS = ("contraseña", "Contraseña", "пароль", "Пароль", "密码", "密碼", "パスワード", "비밀번호")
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
# Base64, and no word: it has a capital or a digit after a small letter.
_basic_credentials = re.compile(r"(?=.{0,64}?[a-z][A-Z0-9=])[A-Za-z0-9+/]{6,}={0,2}")
_user_option = re.compile(r"""-(?:u|-user)(?<![^ ]-u) ["']?[^\s:\0]{0,128}:(?![0-9]{1,5}\s|//)([^\s\0"']+)""")


def assignments(text: str, kind_of: KindOf) -> Iterator[Find]:
    """Values after `key:` and `key=`."""
    done = 0
    for key, key_start, position, kind in reversed(list(_keys_backwards(text, kind_of))):
        if position <= done:
            continue
        if kind == MAYBE_SECRET:
            if (value := _token_value.match(text, position)) and looks_like_a_token(value[1]):
                yield (*value.span(1), "SECRET")
                done = value.end()
        elif kind == "SECRET" and not text.startswith(":", position):
            whole_line = bool(_holds_spaces.search(key)) or _fills_its_line(text, key_start, position)
            spans, done = _values_at(text, position, whole_line)
            yield from ((start, end, "SECRET") for start, end in spans if can_be_secret(text[start:end]))


def phrases(text: str, kind_of: KindOf) -> Iterator[Find]:
    """Values after a secret's name in a sentence, a command line or an XML tag."""
    lower = text.encode("ascii", "replace").lower()
    starts = [match.start(match.lastindex or 0) for pattern in _KEYWORDS for match in pattern.finditer(lower)]
    if not text.isascii():
        starts += [match.start() for word in _OTHER_KEYWORDS if word in text for match in re.finditer(word, text)]
    done = 0
    for start in sorted(starts):
        lead = start >= done and _after_keyword.match(text, start)
        name = lead and _name_at(text, lead, kind_of)
        if lead and name and (value := (_element if lead["tag"] else _value).match(text, lead.end())):
            first, last = _span_of(text, value)
            is_secret = _is_told_secret(text[first:last], name, lead, quoted=value.lastgroup != "bare")
            if is_secret:
                yield first, last, "SECRET"
            # A short word may be a keyword itself. A long one is never read twice.
            done = last if is_secret or last - first > 16 else 0
    if "-" in text:
        yield from ((*match.span(1), "SECRET") for match in _user_option.finditer(text))


def _keys_backwards(text: str, kind_of: KindOf) -> Iterator[tuple[str, int, int, str]]:
    """Each telling key, where it starts, where its value starts, and its kind."""
    # Read backwards, a key follows its colon, which `re` finds quickly.
    for match in _key_reversed.finditer(text.replace("=", ":")[::-1]):
        key, start = match[1][::-1], len(text) - match.end()
        if key in ("value", "Value") and (name := _name_before_value.search(text, max(0, start - 100), start)):
            key = name[1]
        if kind := kind_of(key):
            yield key, start, len(text) - match.start(), kind


def _values_at(text: str, position: int, whole_line: bool) -> tuple[list[tuple[int, int]], int]:
    """The spans of the value, or of each one inside brackets, and how far the text was read."""
    position += len(matched(_lead, text, position))
    if text.startswith(("[", "{"), position):
        return _nested_values(text, position)
    value = _value.match(text, position)
    if value is None:
        return [], position
    start, end = _span_of(text, value)
    if whole_line and value.lastgroup == "bare" and can_be_secret(text[start:end]):
        end += len(matched(_rest_of_line, text, end).rstrip())
    return [(start, end)], max(end, value.end())


def _nested_values(text: str, position: int) -> tuple[list[tuple[int, int]], int]:
    spans: list[tuple[int, int]] = []
    depth = 0
    for part in _nested_part.finditer(text, position):
        depth += (part.lastgroup == "open") - (part.lastgroup == "close")
        if part.lastgroup == "end":
            return spans, part.start()
        if depth == 0:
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


def _fills_its_line(text: str, key_start: int, position: int) -> bool:
    """As in YAML or an HTTP header. In a one-line message, only a passphrase of plain words goes on."""
    start = text[position - 1] == ":" and _line_start.search(text, max(0, key_start - 40), key_start)
    if not start or _scheme.match(text, position + 1):
        return False
    return start[0].startswith("\n") or bool(_one_word_then_more.match(text, position))


def _name_at(text: str, lead: re.Match[str], kind_of: KindOf) -> str | None:
    """The whole name that ends in the keyword, if it is a secret's."""
    keyword, start = lead["keyword"].lower(), lead.start()
    if keyword in ("bearer", "basic"):
        return keyword
    name = matched(_word_reversed, text[max(0, start - 60) : start][::-1])[::-1] + lead["keyword"]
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
