"""Secrets after their name in a sentence, a command line or an XML tag: `my PIN is ...`, `--password ...`."""

import re
from collections.abc import Iterator

from agent_capture.redactors.masking.keys import PASSWORD_WORDS, KindOf, can_be_secret
from agent_capture.redactors.masking.patterns import matched
from agent_capture.redactors.masking.values import VALUE, span_of
from agent_capture.redactors.masks import Find

_element = re.compile(r"\s*(?P<element>[^<\0\s](?:[^<\0]*[^<\0\s])?)")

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
    r"\(?[^\W\d_][^\W\d_A-Z]*(?:['’/-][^\W\d_]+){0,4}:?|[A-Z]{2,8}|[0-9]{1,2}|[0-9]+(?:-[a-z]+|st|nd|rd|th)"
)
_says_something = re.compile(
    r"[a-z]{1,3}|[0-9]{1,2}|[a-z]+(?:ed|ing|ly|ble|ive|ory|ent|ant)"
    r"|wrong|(?:in)?correct|(?:in)?valid|weak|strong|short|long|empty|blank"
    r"|still|also|just|very|never|always|safe|(?:in)?secure|reset|lost|stolen|about|fine|good|same|that|this|what|your"
    r"|their|from|with|only|case\S*|something|hidden|shown|unknown|here|there|below|above|ready|okay|less|more|unique"
    r"|forgotten|necessary|optional|temporary|like|being|under|both|either|falsch|ungültig|\w+n['’]t",
    re.IGNORECASE,
)
# Base64, and no word: it has a capital or a digit after a small letter.
_basic_credentials = re.compile(r"(?=.{0,64}?[a-z][A-Z0-9=])[A-Za-z0-9+/]{6,}={0,2}")
_rest_of_sentence = re.compile(r"(?:['’]s)?(?: [^\s\0]{1,64}(?<![.?])){0,7}(?: [^\s\0]{1,64})?")
_as_the = re.compile(r" as (?:(?:the|my|your|a|new|temporary) ){0,3}\Z")
_strong_word = re.compile(
    r"(?<![^\s\0])(?=\S{0,40}[a-z])(?=\S{0,40}[0-9])(?=\S{0,40}[A-Z!$%^*#])[A-Za-z0-9!$%^*#&]{6,40}(?![^\s\0.,;?])"
)
_user_option = re.compile(r"""-(?:u|-user)(?<![^ ]-u) ["']?[^\s:\0]{0,128}:(?![0-9]{1,5}\s|//)([^\s\0"']+)""")


def phrases(text: str, kind_of: KindOf) -> Iterator[Find]:
    lower = text.encode("ascii", "replace").lower()
    starts = [match.start(match.lastindex or 0) for pattern in _KEYWORDS for match in pattern.finditer(lower)]
    if not text.isascii():
        starts += [match.start() for word in _OTHER_KEYWORDS if word in text for match in re.finditer(word, text)]
    done = 0
    for start in sorted(starts):
        if password := _password.match(text, start):
            yield from _strong_words_near(text, password)
        lead = start >= done and _after_keyword.match(text, start)
        name = lead and _name_at(text, lead, kind_of)
        if lead and name and (value := (_element if lead["tag"] else VALUE).match(text, lead.end())):
            first, last = span_of(text, value)
            is_secret = _is_told_secret(text[first:last], name, lead, quoted=value.lastgroup != "bare")
            if is_secret:
                yield first, last, "SECRET"
            # A short word may be a keyword itself. A long one is never read twice.
            done = last if is_secret or last - first > 16 else 0
    if "-" in text:
        yield from ((*match.span(1), "SECRET") for match in _user_option.finditer(text))


def _strong_words_near(text: str, keyword: re.Match[str]) -> Iterator[Find]:
    """However the sentence goes, a word such as `Zx81!pq` in it is the password."""
    start, end = keyword.span()
    before = _as_the.search(text, max(0, start - 30), start)
    first, last = max(0, before.start() - 40) if before else end, end + len(matched(_rest_of_sentence, text, end))
    yield from ((*match.span(), "SECRET") for match in _strong_word.finditer(text, first, last))


def _name_at(text: str, lead: re.Match[str], kind_of: KindOf) -> str | None:
    """The whole name that ends in the keyword, if it is a secret's."""
    keyword, start = lead["keyword"].lower(), lead.start()
    if keyword in ("bearer", "basic"):
        return keyword
    name = matched(_word_reversed, text[max(0, start - 60) : start][::-1])[::-1] + lead["keyword"]
    is_closing_tag = lead["tag"] and text.endswith("/" + name, 0, lead.start("tag"))
    return name if kind_of(name) == "SECRET" and not is_closing_tag else None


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
