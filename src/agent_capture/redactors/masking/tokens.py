"""Secrets that show by their own shape: vendors' keys, JWTs, private keys and long random strings."""

import re
from collections.abc import Iterator
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits

from agent_capture.redactors.masking import Find

_TOKEN_CHARACTERS = (ascii_letters + digits + "_-./+=~").encode()
_WORDS = bytes(b"a"[0] if byte in _TOKEN_CHARACTERS else b" "[0] for byte in range(256))
_SHORTEST = b"a" * 16

# Nothing is required after an open-ended repeat, so no attempt can read far and then fail.
_KNOWN = re.compile(
    r"""(?<![A-Za-z0-9])(?:
      eyJ[\w-]{8,}=*(?:\.[\w-]+=*){0,4}
    | (?:sk|pk|rk)[-_](?:live|test|proj|ant|or|lf|svcacct|admin)[-_][\w-]{8,}
    | (?:sk|gsk|xai|pplx|hf|r8|npm|pcsk|tvly|nvapi|whsec|ntn|secret|key|pat|sbp|fw|csk)[-_]
        (?=[\w-]{0,24}?[A-Za-z0-9]{16})[\w-]+
    | sk-(?=[A-Za-z_-]{0,24}[0-9])[\w-]{13,}
    | (?:gh[pousr]_|github_pat_|gl(?:pat|dt|rt|ptt|cbt)-|gl(?:c|sa)_|xox[a-z]-|xapp-|shp(?:at|ca|pa|ss)_|do[opr]_v1_
        |lsv2_|pypi-Ag|dckr_pat_|lin_api_|sntry[su]_|sq0(?:atp|csp)-|GOCSPX-|PMAK-|NRAK-|xkeysib-|pylf_v|AIza|ATATT
        |AGE-SECRET-KEY-|ya29\.|hv[sb]\.|dp\.(?:pt|st)\.|1//0)[\w-]{10,}(?:\.[\w-]{10,}){0,8}=*
    | SG\.[\w-]{16,}(?:\.[\w-]+)?
    | (?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}
    | (?:SK|dapi)[0-9a-f]{32}
    | [0-9a-f]{32}-us[0-9]{1,2}
    | (?<=[0-9]{6}:)AA[\w-]{30,}
    | [MNO][\w-]{23,27}\.[\w-]{6}\.[\w-]{27,}
    | (?<=hooks\.slack\.com/)(?:services|workflows|triggers)/[\w/]+
    | (?<=\.com/api/webhooks/)[0-9]{15,22}/[\w-]+
    )""",
    re.VERBOSE | re.ASCII,
)
_LONG_RUNS = (re.compile(r"[A-Za-z0-9_-]{32,}"), re.compile(r"[A-Za-z0-9+/]{32,}={0,2}"))
_PREFIXED_ID = re.compile(r"[a-z_]{2,12}[_-][A-Za-z0-9]{1,31}")
_CASES = str.maketrans(ascii_lowercase + ascii_uppercase + digits + "_/", "a" * 26 + "A" * 26 + "0" * 10 + "--")
_LOWER_CASE_WORD = re.compile("aaaa+")
_PRIVATE_KEY = re.compile(
    r"-----? ?BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY[^\0]*?(?:-----? ?END [A-Z0-9 ]{0,30}PRIVATE KEY[A-Z ]{0,7}-*|(?=\0)|\Z)"
)


def tokens(text: str, ascii_text: bytes) -> Iterator[Find]:
    """Look into each run of 16 or more characters that a token may have. Prose has few."""
    words = ascii_text.translate(_WORDS) + b" "
    start = words.find(_SHORTEST)
    while start >= 0:
        end = words.find(b" ", start)
        for match in _KNOWN.finditer(text, start, end):
            yield from _random_strings(text, start, match.start())
            yield (*match.span(), "SECRET")
            start = match.end()
        if end - start >= 32:
            yield from _random_strings(text, start, end)
        start = words.find(_SHORTEST, end)


def private_keys(text: str) -> Iterator[Find]:
    """One that was cut short is masked to the end of its string."""
    for match in _PRIVATE_KEY.finditer(text):
        yield (*match.span(), "SECRET")


def _random_strings(text: str, start: int, end: int) -> Iterator[Find]:
    for pattern in _LONG_RUNS:
        for match in pattern.finditer(text, start, end):
            if not match[0].islower() and _looks_random(match[0]):
                yield (*match.span(), "SECRET")


def _looks_random(run: str) -> bool:
    """Both cases, well mixed: unlike a hash, a UUID, a path or a long name from code."""
    cases, size = run.translate(_CASES), len(run)
    if min(cases.count("A"), cases.count("a")) < size / 8 or cases.count("-") > size / 7 or _PREFIXED_ID.fullmatch(run):
        return False
    if cases.count("0a") + cases.count("0A") >= 3:
        return True
    in_words = sum(map(len, _LOWER_CASE_WORD.findall(cases)))
    return cases.count("aA") >= 2 and in_words < size * (0.45 if "0" in cases else 0.3)
