"""Values that a key or a phrase gives away in text: `password=...`, `"first_name": "..."`, `my PIN is ...`."""

import re
from collections.abc import Iterator

from agent_capture.redactors.masking import (
    MAYBE_LOCATION,
    MAYBE_PERSON,
    MAYBE_SECRET,
    SECRET_KINDS,
    Find,
    KindOf,
)
from agent_capture.redactors.masking.words import (
    PASSWORD_WORDS,
    is_blank,
    is_predicate,
    is_status_word,
    looks_like_a_token,
    personal_kind,
)

# Where a value starts and ends.

_SCHEME = r"(?i:(?:bearer|basic|token|digest|apikey) +)"
# These repeat single characters up to an end, as `re` keeps memory for each repeat of a group.
_CUT_OFF = r"(?![^\0\n])"
_AFTER_WHOLE_ESCAPES = r"(?<!\\)(?:\\\\){0,8}"
# In double or single quotes, in quotes that are escaped themselves, or in other marks.
_QUOTED = (
    rf'"(?P<double>[^\0\n]*?(?:{_AFTER_WHOLE_ESCAPES}(?=")|{_CUT_OFF}))"?'
    rf"|'(?P<single>[^\0\n]*?(?:{_AFTER_WHOLE_ESCAPES}(?=')|{_CUT_OFF}))'?"
    rf"""|(?P<escape>\\{{1,7}}["'])(?P<escaped>[^\0\n]*?)(?:(?<!\\)(?P=escape)|{_CUT_OFF})"""
    r"|[`“‘«](?P<marked>[^`”’»\0\n]*)"
)
# Punctuation is part of a bare value, unless the next field or the end of an enclosing string follows.
_BARE_END = r"""[\s\0，。]|[&;,]["'\\]{0,8}[\w.-]{1,64}["'\\]{0,8}[=:]|["'](?!\w)|\\{1,7}["'nr]|</|\Z"""
_BARE = rf"(?!{_BARE_END})(?P<bare>.+?)(?={_BARE_END})"
_VALUE = re.compile(rf"{_QUOTED}|{_SCHEME}?{_BARE}")
_QUOTED_VALUE = re.compile(_QUOTED)
_LONGEST_PERSONAL = 300
AUTH_SCHEME = re.compile(_SCHEME)
# Chinese, Japanese and Korean put no space around a password, which is typed in another script.
_UNSPACED = "\u2e80-\u9fff\uac00-\ud7af\uff00-\uffef"
_HAS_UNSPACED = re.compile(f"[{_UNSPACED}]")
_SPACED_PART = re.compile(rf"(?:(?![、！？])[{_UNSPACED}]){{0,20}}([^{_UNSPACED}]+?)[,;.]?(?=[{_UNSPACED}]|\Z)")
_CAPITALISED = r"[^\W\d_a-z][^\W\d_]*(?:['’-][^\W\d_]+)?"
_NEXT_FIELD = r"(?![ ][\w.-]{1,64}[=:])"
# A personal value with no quotes ends where its kind says, and never takes the next `key=` with it.
_BARE_NAME = re.compile(
    rf"[^\W\d_][\w'’/-]{{0,40}}(?:{_NEXT_FIELD}(?: (?:van|von|der?|la|da|di))* {_CAPITALISED}){{0,4}}"
)
_BARE_LOCATION = re.compile(rf"(?:{_NEXT_FIELD}(?!\. )[^,;&|\n\r\0\"\\<>()\[\]{{}}]){{0,100}}(?<=\w)")
_BARE_PERSONAL = {
    "PERSON": _BARE_NAME,
    MAYBE_PERSON: _BARE_NAME,
    "LOCATION": _BARE_LOCATION,
    MAYBE_LOCATION: _BARE_LOCATION,
    "BIRTHDATE": re.compile(
        r"(?:\d{1,2}(?:st|nd|rd|th|\.)? (?:de |of )?)?[^\W\d]{3,10}\.? (?:\d{1,2}(?:st|nd|rd|th)?,? |de )?\d{4}"
        r"|(?:datetime\.)?date\([\d, ]{8,14}\)|\d[\d./年月-]{2,9}\d"
    ),
    "ID": re.compile(r"[A-Za-z0-9-]{1,34}(?: [A-Z0-9-]{1,12}\b){0,5}"),
}

# Keys.

# For the reversed text: a colon, the end of a quote, and a key of up to three words.
_KEY_REVERSED = re.compile(r""":[ \t]{0,40}(?:[\]*]{0,2}["'`]?\\{0,7})([\w.-]{2,64}(?: [^\W\d]{1,16}){0,2})""")
_NAME_BEFORE_VALUE = re.compile(r"""(?i:name|key)[\\"']*: ?[\\"']*([\w.-]+)[\\"',\s]+\Z""")
# What may stand between a key's colon and its value, in code, Markdown and YAML.
_LEAD = re.compile(
    r"(?:[=>]|\*\*(?= ))?[ \t]*(?:[|>]-?(?=\r?\n))?(?:\r?\n[ \t]*(?![ \t]|[\w-]{1,64}:))?"
    r"(?:(?:SecretStr\(|[bu])(?=['\"]))?"
)
_REST_OF_LINE = re.compile(r""".*?(?=[\r\n\0\\]|["'](?!\w|[;,] \w)|\Z)""")
_TOKEN_VALUE = re.compile(r"""[ \t>]{0,8}[\\"']{0,8}([\w+/%-]{16,512}={0,2})(?![\w+/%-]|\.\w)""")
_NESTED_PART = re.compile(
    rf"{_QUOTED}|(?P<open>[\[{{])|(?P<close>[\]}}])|(?P<end>\0)|(?P<bare>[^\s\0,:\[\]{{}}\"'\\]+)"
)
_THEN_COLON = re.compile(r"\s{0,8}:")
_LINE_START = re.compile(r"(?:\A|[\n\0])[ \t-]*\Z")
_ONE_WORD_THEN_MORE = re.compile(r" *[^\W\d]+ ")
_HOLDS_SPACES = re.compile(r"(?i:cookies?|phrase|mnemonic)$")
# As in `[["x-api-key", "..."]]` or `("x-api-key", "...")`. It is found by its middle, and the name is read backwards.
_PAIR_MIDDLE = re.compile(r""",(?<=["'],)\s{0,16}b?(?=\\{0,7}["'])""")
_PAIR_NAME_REVERSED = re.compile(r"""["']\\{0,7}([\w.-]{2,64})["']\\{0,7}b?\s{0,16}(?:\(|\[\s{0,16}(?:[\[(]|,[\])]))""")
_PAIR_END = re.compile(r"\s{0,16}[\])]")
_ELEMENT_WITH_TEXT = re.compile(r"<([\w:.-]{2,64})>([^<\0]{1,200})</")

# Phrases.

_ELEMENT = re.compile(r"\s*(?P<element>[^<\0\s](?:[^<\0]*[^<\0\s])?)")

_FOR = r"(?: (?:for|of|on|to) (?:(?:my|the|our|this) )?[^\s\0]{1,64})?"
# As in `<password>`, `password for my bank is` or `--password `.
_AFTER_KEYWORD = re.compile(
    rf"(?P<keyword>{PASSWORD_WORDS}|key|token|secret|pin|cv[vc]2?|otp|pwd?|code|bearer|basic)"
    rf"(?:(?P<tag>>)|{_FOR}(?P<verb> (?:is|was|to|ist|lautet|est|es|é)(?: now)?:? +"
    r"| ?[是为は]|[는은] |\((?=['\"]))| +(?:- )?)",
    re.IGNORECASE,
)
# For lower-case text. Each starts at one rare letter, and the group is the keyword's start.
_KEYWORDS = (
    re.compile(rb"p(?:asse(?<=(m)ot de passe)|ass(?<=(p)ass)|in[ >](?<=(p)in.)|w(?<=(p)w)| (?<=(o)tp ))"),
    re.compile(rb"k(?:ey[ >](?<=(k)ey.)|en[ >](?<=(t)oken.)|ennwort(?<=(k)ennwort))"),
    re.compile(rb"c(?:ret[ >](?<=(s)ecret.)|v[vc](?<=(c)v.)|ode (?<=(c)ode )|htwoord(?<=(w)achtwoord))"),
    re.compile(rb"nha(?<=(s)enha)"),
    re.compile(rb"b(?:earer (?<=(b)earer )|asic (?<=(b)asic ))"),
)
_OTHER_KEYWORDS = "contraseña Contraseña hasło Hasło пароль Пароль 密码 密碼 パスワード 비밀번호".split()  # noqa: SIM905
_WORD_REVERSED = re.compile(r"[\w-]{0,40}(?: [^\W\d]{1,16})?")
_PASSWORD = re.compile(PASSWORD_WORDS, re.IGNORECASE)
_PLAIN_WORD = re.compile(
    r"\(?[^\W\d_][^\W\d_A-Z]*(?:['’/-][^\W\d_]+){0,4}:?|[A-Z]{2,8}|[0-9]{1,2}|[0-9]+(?:-[a-z]+|st|nd|rd|th)"
)
# Base64, and no word: it has a capital or a digit after a small letter.
_BASIC_CREDENTIALS = re.compile(r"(?=.{0,64}?[a-z][A-Z0-9=])[A-Za-z0-9+/]{6,}={0,2}")
_REST_OF_SENTENCE = re.compile(r"(?:['’]s)?(?: [^\s\0]{1,64}(?<![.?])){0,7}(?: [^\s\0]{1,64})?")
_AS_THE = re.compile(r" as (?:(?:the|my|your|a|new|temporary) ){0,3}\Z")
# It has a small letter, a digit, and a capital or a symbol.
_STRONG_WORD = re.compile(
    r"(?<![^\s\0])(?=\S{0,40}[a-z])(?=\S{0,40}[0-9])(?=\S{0,40}[A-Z!$%^*#])[A-Za-z0-9!$%^*#&]{6,40}(?![^\s\0.,;?])"
)
# As in `curl -u name:password`.
_USER_OPTION = re.compile(r"""-(?:u|-user)(?<![^ ]-u) ["']?[^\s:\0]{0,128}:(?![0-9]{1,5}\s|//)([^\s\0"']+)""")


def _matched(pattern: re.Pattern[str], text: str, position: int = 0) -> str:
    match = pattern.match(text, position)
    return match[0] if match else ""


def _span_of(text: str, value: re.Match[str]) -> tuple[int, int]:
    """Return a matched value's span, without its quotes, a scheme such as `Bearer`, and the punctuation after it."""
    start, end = value.span(value.lastgroup or 0)
    if value.lastgroup == "bare":
        return start, start + len(text[start:end].rstrip(".,;)]}"))
    scheme = AUTH_SCHEME.match(text, start, end)
    if scheme:
        start = scheme.end()
    return start, end


def _can_be_secret(text: str, start: int, end: int, kind: str) -> bool:
    """Return whether what follows a secret's name is more than a type, a small count or a status."""
    value = text[start:end]
    is_count = len(value) <= 2 and value.isdigit()
    if is_count or is_blank(value):
        return False
    is_quoted = text[start - 1] in "\"'"
    return not is_status_word(value) or (is_quoted and kind == "SECRET")


def _without_unspaced_words(text: str, start: int, end: int) -> tuple[int, int]:
    """Return a bare value's span without the Chinese, Japanese or Korean around it. It may be empty."""
    if not _HAS_UNSPACED.search(text, start, end):
        return start, end
    part = _SPACED_PART.match(text, start, end)
    return part.span(1) if part else (start, start)


def assignments(text: str, kind_of: KindOf) -> Iterator[Find]:
    """Yield the values after a key and a colon or an equals sign."""
    done = 0
    for key, key_start, position, kind in reversed(list(_keys_backwards(text, kind_of))):
        if position <= done or text.startswith(":", position):
            continue
        if kind == MAYBE_SECRET:
            value = _TOKEN_VALUE.match(text, position)
            if value and looks_like_a_token(value[1]):
                yield (*value.span(1), "SECRET")
                done = value.end()
        elif kind in SECRET_KINDS:
            spans, done = _secrets_at(text, key, key_start, position)
            yield from ((start, end, kind) for start, end in spans if _can_be_secret(text, start, end, kind))
        elif kind in _BARE_PERSONAL:
            yield from _personal_value_at(text, position, kind)


def _keys_backwards(text: str, kind_of: KindOf) -> Iterator[tuple[str, int, int, str]]:
    """Yield each key of a known kind, last first, with its start, its value's start and that kind."""
    # Read backwards, a key follows its colon, which `re` finds quickly.
    for match in _KEY_REVERSED.finditer(text.replace("=", ":")[::-1]):
        key, start = match[1][::-1], len(text) - match.end()
        if key in ("value", "Value"):
            name = _NAME_BEFORE_VALUE.search(text, max(0, start - 100), start)
            key = name[1] if name else key
        kind = kind_of(key)
        if kind:
            yield key, start, len(text) - match.start(), kind


def _secrets_at(text: str, key: str, key_start: int, after_key: int) -> tuple[list[tuple[int, int]], int]:
    """Return the span of a key's value, or of each value inside its brackets, and how far the text was read."""
    position = after_key + len(_matched(_LEAD, text, after_key))
    if text.startswith(("[", "{"), position):
        return _nested_values(text, position)
    value = _VALUE.match(text, position)
    if value is None:
        return [], position
    start, end = _span_of(text, value)
    if value.lastgroup == "bare":
        if _HAS_UNSPACED.search(key) and text[after_key - 1] == ":":
            start, end = _without_unspaced_words(text, start, end)
        elif not is_blank(text[start:end]) and _fills_its_line(text, key, key_start, after_key, text[start:end]):
            end += len(_matched(_REST_OF_LINE, text, end).rstrip())
    return [(start, end)], max(end, value.end())


def _nested_values(text: str, position: int) -> tuple[list[tuple[int, int]], int]:
    """Return the spans of the values inside the brackets that open at `position`, and how far the text was read."""
    spans: list[tuple[int, int]] = []
    depth = 0
    for part in _NESTED_PART.finditer(text, position):
        if part.lastgroup == "end":
            return spans, part.start()
        if part.lastgroup == "open":
            depth += 1
        elif part.lastgroup == "close":
            depth -= 1
        elif not _THEN_COLON.match(text, part.end()):
            spans.append(_span_of(text, part))
        if depth == 0:
            # Brackets can also open a password.
            rest = _VALUE.match(text, part.end())
            if rest and rest.lastgroup == "bare" and rest[0][0].isalnum():
                return [(position, rest.end())], rest.end()
            return spans, part.end()
    return spans, len(text)


def _fills_its_line(text: str, key: str, key_start: int, after_key: int, first_word: str) -> bool:
    """Return whether a bare value goes on to the end of its line, as in YAML or an HTTP header."""
    if _HOLDS_SPACES.search(key):
        return not is_status_word(first_word)
    line_start = text[after_key - 1] == ":" and _LINE_START.search(text, max(0, key_start - 40), key_start)
    if not line_start or AUTH_SCHEME.match(text, after_key + 1):
        return False
    if line_start[0].startswith("\n"):
        return True
    # In a one-line message, only a passphrase of plain words goes on.
    return not is_status_word(first_word) and _ONE_WORD_THEN_MORE.match(text, after_key) is not None


def _personal_value_at(text: str, after_key: int, key_kind: str) -> Iterator[Find]:
    position = after_key + len(_matched(_LEAD, text, after_key))
    value = _QUOTED_VALUE.match(text, position, position + _LONGEST_PERSONAL)
    value = value or _BARE_PERSONAL[key_kind].match(text, position)
    if value:
        yield from _personal(text, *value.span(value.lastgroup or 0), key_kind)


def _personal(text: str, start: int, end: int, key_kind: str | None) -> Iterator[Find]:
    """Yield the span as a find, if it can be the personal value that its key says."""
    kind = key_kind and personal_kind(text[start:end], key_kind)
    if kind:
        yield start, end, kind


def pairs(text: str, kind_of: KindOf) -> Iterator[Find]:
    """Yield secrets and personal values in pairs of name and value, as headers come."""
    for middle in _PAIR_MIDDLE.finditer(text):
        name = _PAIR_NAME_REVERSED.match(text[max(0, middle.start() - 120) : middle.start()][::-1])
        kind = kind_of(name[1][::-1]) if name else None
        if not kind:
            continue
        value = _QUOTED_VALUE.match(text, middle.end())
        if not value or not _PAIR_END.match(text, value.end()):
            continue
        start, end = _span_of(text, value)
        if kind in SECRET_KINDS and _can_be_secret(text, start, end, kind):
            yield start, end, kind
        elif kind == MAYBE_SECRET and looks_like_a_token(text[start:end]):
            yield start, end, "SECRET"
        else:
            yield from _personal(text, start, end, kind)


def personal_elements(text: str, kind_of: KindOf) -> Iterator[Find]:
    """Yield personal values in XML, such as `<firstName>...</firstName>`."""
    for element in _ELEMENT_WITH_TEXT.finditer(text):
        yield from _personal(text, *element.span(2), kind_of(element[1]))


def phrases(text: str, kind_of: KindOf) -> Iterator[Find]:
    """Yield the secrets that follow their name in a sentence, a command line or an XML tag."""
    done = 0
    for start in _keyword_starts(text):
        password = _PASSWORD.match(text, start)
        if password:
            yield from _strong_words_near(text, password)
        lead = _AFTER_KEYWORD.match(text, start) if start >= done else None
        if lead is None:
            continue
        name = _name_at(text, lead, kind_of)
        if not name:
            continue
        pattern = _ELEMENT if lead["tag"] else _VALUE
        value = pattern.match(text, lead.end())
        if value is None:
            continue
        first, last = _span_of(text, value)
        is_bare = value.lastgroup == "bare"
        # A short word may be a keyword itself. A long one is never read twice.
        done = last if last - first > 16 else 0
        if is_bare:
            first, last = _without_unspaced_words(text, first, last)
        if _can_be_secret(text, first, last, "SECRET") and _is_stated_secret(text[first:last], name, lead, is_bare):
            yield first, last, "SECRET"
            done = max(done, last)
    if "-" in text:
        yield from ((*match.span(1), "SECRET") for match in _USER_OPTION.finditer(text))


def _keyword_starts(text: str) -> list[int]:
    """Return, in order, the positions at which a word such as `password` or `token` may start."""
    lower = text.encode("ascii", "replace").lower()
    starts = [match.start(match.lastindex or 0) for pattern in _KEYWORDS for match in pattern.finditer(lower)]
    if not text.isascii():
        # A search for one rare letter first saves a tenth of the time on prose in other scripts.
        present = [word for word in _OTHER_KEYWORDS if max(word) in text]
        starts += [match.start() for word in present for match in re.finditer(word, text)]
    return sorted(starts)


def _strong_words_near(text: str, keyword: re.Match[str]) -> Iterator[Find]:
    """Yield each word such as `Zx81!pq` near a word for password, however the sentence goes."""
    start, end = keyword.span()
    before = _AS_THE.search(text, max(0, start - 30), start)
    first = max(0, before.start() - 40) if before else end
    last = end + len(_matched(_REST_OF_SENTENCE, text, end))
    yield from ((*match.span(), "SECRET") for match in _STRONG_WORD.finditer(text, first, last))


def _name_at(text: str, lead: re.Match[str], kind_of: KindOf) -> str | None:
    """Return the whole name that ends in the keyword, if it is a secret's."""
    keyword, start = lead["keyword"].lower(), lead.start()
    if keyword in ("bearer", "basic"):
        return keyword
    backwards = text[max(0, start - 60) : start][::-1]
    name = _matched(_WORD_REVERSED, backwards)[::-1] + lead["keyword"]
    is_closing_tag = lead["tag"] and text.endswith("/" + name, 0, lead.start("tag"))
    return name if kind_of(name) in SECRET_KINDS and not is_closing_tag else None


def _is_stated_secret(value: str, name: str, lead: re.Match[str], is_bare: bool) -> bool:
    """Return whether what follows a secret's name is the secret. In a sentence it is more often just a word."""
    if name == "basic":
        return bool(_BASIC_CREDENTIALS.fullmatch(value))
    is_option = name.startswith("--") or " --" in name
    is_quoted_after_verb = lead["verb"] and not is_bare
    if lead["tag"] or is_option or is_quoted_after_verb:
        return not value.startswith("-")
    word = value.rstrip("!?")
    if lead["verb"] and _PASSWORD.search(name):
        return not is_predicate(word, lead["verb"])
    return len(word) >= 3 and not _PLAIN_WORD.fullmatch(word)
