"""Values other than numbers that show by their own shape: addresses, vendors' keys and long random strings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from ipaddress import IPv6Address
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits

from agent_capture.redactors.masking import Find

# E-mail addresses, the passwords in URLs, and IP addresses.

# Letters with their combining marks, in scripts that put spaces between words, and in those that do not.
_SPACED = (
    "A-Za-z\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u060b\u0620-\u0963\u0970-\u0dff\u10a0-\u10ff\u1200-\u135f\u1e00-\u1fff"
)
_ANY_WORD = r"\w\u0e00-\u0eff"
_LONGEST_LOCAL_PART = 128

# An address is found by its `@` and its domain, and then read backwards. `logo@2x.png` is none.
_DOMAIN = re.compile(
    rf"@(?![1-4]x\.(?:png|jpe?g|webp)\b)(?:(?:[{_SPACED}0-9_-]{{1,63}}\.){{1,10}}(?:xn--[a-z0-9-]{{2,59}}|[{_SPACED}]{{2,24}})"
    rf"|(?:[{_ANY_WORD}-]{{1,63}}\.){{1,10}}(?:[A-Za-z]{{2,24}}|(?![0-9_])[{_ANY_WORD}]{{2,12}})|\[[0-9.]{{7,15}}\])"
)
_LOCAL_PART_REVERSED = re.compile(
    rf"""[{_SPACED}0-9._%+'’-]*[{_SPACED}0-9_]|[{_ANY_WORD}.+-]*[{_ANY_WORD}]|"[^"\\\0\n]{{1,64}}"(?!\w)"""
)
# A password may hold any punctuation. A port that is followed by a path is none.
_URL_PASSWORD = re.compile(r"""://[^\s:/"<>\0]{0,256}:(?![0-9]{1,5}[/?,'])((?:[^\s"\0:]|:(?!//)){1,512})@(?=[\w\[])""")
_UP_TO_HOST = re.compile(r"[^@]*(?:@(?![\w.-]+[.:]\w+[/?,])[^@]*(?=@))*")

_FOUR_NUMBERS = re.compile(rb"\.(?<=0\.)0{1,3}\.0{1,3}\.0")
_OCTET = "(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
_IPV4 = re.compile(rf"(?<![0-9])(?<![0-9]\.)(?<!(?<![A-Za-z])[vV]){_OCTET}(?:\.{_OCTET}){{3}}(?![0-9]|\.[0-9])")
_VERSION_LABEL = re.compile(
    r"""(?:(?:version|\bver|\bbuild|\brelease|firmware|\bsection|\bclause)s?(?: is)?[\s\0"'\\:=.]{0,6}"""
    r"|[a-z][=~]=|\brv:|(?:chrome|edg|opr|safari|firefox)/)\Z",
    re.IGNORECASE,
)
_TWO_COLONS = re.compile(r":(?::|[0-9A-Fa-f]{1,4}:[0-9A-Fa-f]{1,4}:)[0-9A-Fa-f:.]*")
_IPV6 = re.compile(r"(?<![0-9A-Za-z])(?:[0-9A-Fa-f]{1,4}:|::)[0-9A-Fa-f:.]*")


def emails(text: str, passwords: list[Find]) -> Iterator[Find]:
    """Yield e-mail addresses. `passwords` are those of URLs, whose `password@host` is no address."""
    taken = {end for _, end, _ in passwords}
    for match in _DOMAIN.finditer(text):
        at, end = match.span()
        local = _LOCAL_PART_REVERSED.match(text[max(0, at - _LONGEST_LOCAL_PART) : at][::-1])
        if local and at not in taken:
            yield at - local.end(), end, "EMAIL"


def url_passwords(text: str) -> Iterator[Find]:
    for match in _URL_PASSWORD.finditer(text):
        start, end = match.span(1)
        password = _UP_TO_HOST.match(text, start, end + 1)
        if password:
            end = password.end()
        yield start, end, "SECRET"


def ipv4_addresses(text: str, shape: bytes) -> Iterator[Find]:
    """Yield IPv4 addresses that are no version or amount. `shape` is the text with every digit as `0`."""
    for near in _FOUR_NUMBERS.finditer(shape):
        match = _IPV4.search(text, max(0, near.start() - 3), near.end() + 4)
        if match is None:
            continue
        start, end = match.span()
        is_amount = match[0].endswith(".000")
        if not is_amount and not _VERSION_LABEL.search(text, max(0, start - 20), start):
            yield start, end, "IP"


def ipv6_addresses(text: str) -> Iterator[Find]:
    for near in _TWO_COLONS.finditer(text):
        # Up to two groups stand before what was found.
        matches = list(_IPV6.finditer(text, max(0, near.start() - 9), near.end()))
        if not matches:
            continue
        match = matches[-1]
        start, written = match.start(), match[0].rstrip(".")
        # A port or a sentence's colon after it looks like one more group.
        for candidate in (written, written.rpartition(":")[0], written.rpartition(".")[0]):
            if _is_ipv6(candidate):
                yield start, start + len(candidate), "IP"
                break


def _is_ipv6(text: str) -> bool:
    # `a[1::2]` and `Add::add` are valid addresses too.
    is_code = len(text) < 6 or (text.count(":") < 3 and text.replace(":", "").isalpha())
    if len(text) > 45 or (is_code and text != "::1"):
        return False
    try:
        IPv6Address(text)
    except ValueError:
        return False
    return True


# Vendors' keys, JWTs, private keys and long random strings.

_TOKEN_CHARACTERS = (ascii_letters + digits + "_-./+=~").encode()
_WORDS = bytes(b"a"[0] if byte in _TOKEN_CHARACTERS else b" "[0] for byte in range(256))
_SHORTEST_RUN = b"a" * 16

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
    """Yield vendors' keys, JWTs and long random strings.

    Only runs of 16 or more characters that a token may have are searched. Prose has few.
    """
    words = ascii_text.translate(_WORDS) + b" "
    start = words.find(_SHORTEST_RUN)
    while start >= 0:
        end = words.find(b" ", start)
        for match in _KNOWN.finditer(text, start, end):
            yield from _random_strings(text, start, match.start())
            yield (*match.span(), "SECRET")
            start = match.end()
        if end - start >= 32:
            yield from _random_strings(text, start, end)
        start = words.find(_SHORTEST_RUN, end)


def private_keys(text: str) -> Iterator[Find]:
    """Yield private keys in PEM form. One that was cut short reaches to the end of its string."""
    for match in _PRIVATE_KEY.finditer(text):
        yield (*match.span(), "SECRET")


def _random_strings(text: str, start: int, end: int) -> Iterator[Find]:
    for pattern in _LONG_RUNS:
        for match in pattern.finditer(text, start, end):
            if not match[0].islower() and _looks_random(match[0]):
                yield (*match.span(), "SECRET")


def _looks_random(run: str) -> bool:
    """Return whether a run mixes both cases well, unlike a hash, a UUID, a path or a long name from code."""
    cases, size = run.translate(_CASES), len(run)
    is_mostly_one_case = min(cases.count("A"), cases.count("a")) < size / 8
    if is_mostly_one_case or cases.count("-") > size / 7 or _PREFIXED_ID.fullmatch(run):
        return False
    if cases.count("0a") + cases.count("0A") >= 3:
        return True
    in_words = sum(map(len, _LOWER_CASE_WORD.findall(cases)))
    max_share_in_words = 0.45 if "0" in cases else 0.3
    return cases.count("aA") >= 2 and in_words < size * max_share_in_words
