"""What a key's name says about its value, in a mapping or in text."""

import re
from collections.abc import Callable

from agent_capture.redactors.masking.labels import LABELS

KindOf = Callable[[str], str | None]
"""`kind_of`, with its cache and the user's own keys."""

MAYBE_SECRET = "MAYBE_SECRET"
"""The key is used for secrets and for harmless things, so the value's look decides."""

PASSWORD_WORDS = (
    r"pass ?(?:word|wd|phrase|code|wort)|kennwort|mot de passe|contraseña|senha|wachtwoord|hasło|пароль"
    r"|密码|密碼|パスワード|비밀번호"
)

_word = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+")
_secret = re.compile(
    rf"{PASSWORD_WORDS}|secret(?!ar|io)|credential|(?:auth|access|api|refresh) ?token\b"
    r"|\bapi ?keys?\b|(?:private|access|signing|encryption) ?keys?\b"
    r"|(?:token|apikey|authorization|cookies?|mnemonic|seed phrase|(?:access|refresh|api|auth) tokens"
    r"|(?:auth|account|master|client|app|application|license|licence|subscription|service|consumer|ssh|hmac|admin) ?key"
    r"|(?:security|verification|recovery|backup|auth|access|mfa|otp) codes?|security answer"
    r"|pwd|\b(?:pass|pw|pin|otp|totp|cvv|cvc|auth|jwt|bearer|creds))(?: (?:value|string|str|header|data|code|number))?$"
)
_about_a_secret = re.compile(
    r"\b(?:id|name|type|count|length|len|url|uri|path|file|at|date|time|days|policy|status|state|required|enabled|valid"
    r"|expires|expiry|expiration|ttl|strength|version|error|message|arn|provider|field|label|changed|attempts)$"
)
_secret_in_prose = re.compile(r"secrets? (?!key|token|access|value|answer|code|phrase|word|for)", re.IGNORECASE)
_key_variable = re.compile(r"[A-Z0-9](?<!PUBLIC)(?<!PRIMARY)(?<!FOREIGN)(?<!PARTITION)(?<!SORT)(?<!CACHE)_KEY$")
_maybe_secret = re.compile(r"token|(?:keys?|\bsig|signature|session|sess ?id|session ?id|\bsid|\bsalt)$")
_NUMBER_KEYS = {
    kind: re.compile(rf"(?:{words})\w{{0,2}}(?: ?(?:numbers?|num|no|nr|home|work|e))?$")
    for kind, words in LABELS.items()
}
_token_like = re.compile(r"(?=[A-Za-z0-9+/]{0,63}[0-9])(?=[A-Za-z0-9+/]{0,63}[A-Za-z])[A-Za-z0-9+/]{16}")
_no_secret = re.compile(
    r"null|none|nil|true|false|undefined|n/a|str|string|[0-9]{1,2}|\W{0,3}|[*•.]*|\[?redacted\]?|<\w+_[0-9]+>|\$\{\w+\}"
    r"|yes|no|ok|failed|required|expired|(?:in)?valid|incorrect|missing|enabled|disabled",
    re.IGNORECASE,
)


def words_of(key: str) -> str:
    """`X-Api-Key`, `xApiKey` and `X_API_KEY` all give `x api key`."""
    return " ".join(_word.findall(key)).lower()


def kind_of(key: str, own_keys: tuple[str, ...]) -> str | None:
    words = words_of(key)
    if any(words.replace(" ", "") == own.replace(" ", "") or words.endswith(f" {own}") for own in own_keys):
        return "SECRET"
    if _secret.search(words):
        return MAYBE_SECRET if _about_a_secret.search(words) or _secret_in_prose.search(key) else "SECRET"
    if _key_variable.search(key):
        return "SECRET"
    if _maybe_secret.search(words):
        return MAYBE_SECRET
    return next((kind for kind, pattern in _NUMBER_KEYS.items() if pattern.search(words)), None)


def looks_like_a_token(value: str) -> bool:
    return " " not in value and "." not in value and bool(_token_like.search(value))


def can_be_secret(value: str) -> bool:
    """In text, a key is also followed by types, counts and blanks."""
    return not _no_secret.fullmatch(value)
