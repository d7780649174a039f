"""What words say about the values near them: keys, the labels of numbers, and the words that are never a secret."""

import re
from functools import lru_cache
from typing import NamedTuple

from agent_capture.redactors.masking import MAYBE_LOCATION, MAYBE_PERSON, MAYBE_SECRET, NEAR_SECRET

PASSWORD_WORDS = (
    r"pass ?(?:word|wd|phrase|code|wort)|kennwort|mot de passe|contraseña|\bsenha|wachtwoord|hasło|пароль"
    r"|密码|密碼|パスワード|비밀번호"
)
_NUMBER_LABELS = {
    "PHONE": r"phone|\bt[eé]l\b|tel[eé]foo?n|mobil|\bcell\b|\bfax|whatsapp|\bsms\b|msisdn|cell?ular|m[oó]vil|telemóvel"
    r"|\bhandy(?:nummer)?\b|rufnummer|landline|hotline|\btlf\b"
    r"|\b(?:call(?:ed|ing)?|dial|text|reach(?:ed)?|contact|ring|erreich\w{1,4}|appel\w{1,3}|ll[aá]m\w{1,5})"
    r"(?=(?:[ -]\w{2,5}){0,3}[^\w\0]*$)|\b(?:my|his|her|contact|meine|mon|mi|meu) (?:number|nummer|num[eé]ro|número)"
    r"(?! d[eo] )|телефон|\bтел\b|电话|電話|手机|手機|携帯|전화|هاتف",
    "SSN": r"\bssns?\b|social security|\bitin\b|\btax ?(?:payer )?id",
    "CARD": r"card\b|\bcc\b|\bpan\b|\bvisa\b|\bamex\b|karte|\bcarte\b|tarjeta|карт[аыу]|卡号|カード",
    "IBAN": r"\biban",
}
DIGIT_COUNTS = {"PHONE": range(7, 16), "SSN": range(7, 10), "CARD": range(12, 20)}
"""How long a labelled number may be. An SSN that became a JSON number has lost its leading zeros."""

# Keys. These patterns are matched against `words_of(key)`.

_WORD = re.compile(r"[A-Z]+(?![a-zß-ÿ])|[A-Z]?[^\W\d_A-Z]+")
_SECRET_KEY = re.compile(
    rf"(?:{PASSWORD_WORDS}|secret|token|apikey|mnemonic|seed phrase|(?:access|refresh|api|auth) tokens"
    r"|(?:\bapi|private|access|signing|encryption|secret|auth|account|master|client|app|application|licen[sc]e"
    r"|subscription|service|consumer|ssh|hmac|admin) ?key"
    r"|(?:security|verification|recovery|backup|auth|access|mfa|otp) codes?|security answer"
    r"|pwd|\b(?:pass|pw|pin|otp|totp|cvv|cvc|jwt|bearer))(?: (?:value|string|str|header|data|code|number))?$"
)
_NEAR_SECRET_KEY = re.compile(
    rf"{PASSWORD_WORDS}|secret(?!ar|io)|credential|(?:auth|access|api|refresh) ?token\b"
    r"|(?:\bapi|private|access|signing|encryption) ?keys?\b"
    r"|(?:authorization|cookies?|\b(?:auth|creds))(?: (?:value|string|str|header|data|code|number))?$"
)
_ABOUT_A_SECRET = re.compile(
    r"\b(?:id|name|type|count|length|len|url|uri|path|file|at|date|time|days|policy|status|state|required|enabled|valid"
    r"|expires|expiry|expiration|ttl|strength|version|error|message|arn|provider|field|label|changed|attempts)$"
)
_MAYBE_SECRET_KEY = re.compile(r"token|(?:keys?|\bsig|signature|session|sess ?id|session ?id|\bsid|\bsalt)$")
# These two are matched against the key as it is written.
_SECRET_IN_PROSE = re.compile(r"secrets? (?!key|token|access|value|answer|code|phrase|word|for)", re.IGNORECASE)
_KEY_VARIABLE = re.compile(r"[A-Z0-9](?<!PUBLIC)(?<!PRIMARY)(?<!FOREIGN)(?<!PARTITION)(?<!SORT)(?<!CACHE)_KEY$")

_PEOPLE = (
    r"customer|patient|passenger|guest|recipient|sender|contact|(?:card|account|policy)?holder|employee|beneficiary"
    r"|person|member|student|buyer|applicant|candidate|traveller|traveler|payee|spouse|billing|shipping"
)
_OTHER_KEYS = {
    **{
        kind: rf"(?:{label})\w{{0,2}}(?: ?(?:numbers?|num|no|nr|home|work|e))?$"
        for kind, label in _NUMBER_LABELS.items()
    },
    "PERSON": rf"\b(?:(?:first|last|middle|given|family|full|maiden|nick|legal|preferred|sur|fore|{_PEOPLE}) ?names?"
    r"|[fl]name|card ?holder|name on card|(?:vor|nach|familien)name|(?:voor|achter)naam|pr[eé]nom|nom de famille"
    r"|apellidos?|nombre completo|sobrenome|cognome|nazwisko|фамилия|姓名|氏名)$",
    "LOCATION": r"\b(?:street(?: ?(?:address|name|number|line))?|address ?line|(?:house|apartment) ?(?:number|no)"
    r"|(?:shipping|billing|home|delivery|postal|mailing|residential) ?address|post(?:al)? ?code|zip(?: ?code)?"
    r"|stra(?:ß|ss)e|anschrift|hausnummer|plz|postleitzahl|code postal|calle|c[oó]digo postal|住所)$",
    "BIRTHDATE": r"\b(?:date ?of ?birth|year of birth|dob|birth ?(?:date|day|year)|born(?: on)?|geburts(?:datum|tag)"
    r"|geboortedatum|date (?:de )?naissance|fecha (?:de )?nacimiento|data (?:de )?nascimento|data (?:di )?nascita)$",
    "ID": r"\b(?:passport|national (?:id|insurance)|(?:drivers?|driver s|driving) licen[sc]e|id card|identity card"
    r"|bank account)(?: ?(?:number|num|no|id))?$",
    MAYBE_PERSON: r"\b(?:user|client|owner|driver) ?name$",
    MAYBE_LOCATION: r"\b(?:address(?:es)?|addr|adresse|direcci[oó]n|endereço|indirizzo|адрес|地址)$",
}
_OTHER_KEY = re.compile("|".join(f"(?P<key{index}>{pattern})" for index, pattern in enumerate(_OTHER_KEYS.values())))
_PERSON_OBJECT = re.compile(rf"\b(?:{_PEOPLE}|user|owner|people|profile)s?(?: (?:info|details|data))?$")
_ADDRESS_PART = re.compile(r"(?:line|number|no|unit|apartment|apt|flat|suite|text|value|formatted|full)s?")

# Values.

_TOKEN_LIKE = re.compile(r"(?=[A-Za-z0-9+/]{0,63}[0-9])(?=[A-Za-z0-9+/]{0,63}[A-Za-z])[A-Za-z0-9+/]{16}")
_BLANK = re.compile(
    r"null|none|nil|true|false|undefined|unknown|n/a|str|string|\W{0,3}|[*•.]*|\[?redacted\]?|<\w+_[0-9]+>|\$\{\w+\}",
    re.IGNORECASE,
)
_PLAIN_WORDS = re.compile(r"(?:(?:[^\W\d_][^\W\d_A-Z]{0,15}|[A-Z]{2,16})(?:[ _-]|\Z)){1,4}|[0-9]{1,5}")
# What stands under a personal key in a form's errors, or beside it in a table's header.
_ABOUT_A_FIELD = re.compile(
    r"(?:[a-z]+_)+(?:name|address|code|birth|id)|.{0,40}\b(?:required|missing|invalid|must)\b.*"
)
_STREET_LIKE = re.compile(r"[^\W\d_]{2}[.,]? \d|\b\d+\w?,? [^\W\d_]{2}|[市区區路号丁]")
_STATUS_WORDS = frozenset(
    """
    yes no ok okay failed failure required expired valid invalid incorrect wrong missing enabled disabled
    pending locked unlocked blocked active inactive success successful error denied granted approved rejected revoked
    reset changed updated requested sent set unset verified unverified completed complete done forgotten optional
    suspended cancelled canceled
    falsch richtig korrekt abgelaufen vergessen gesperrt ungültig gültig verloren
    incorrecte invalide expiré oublié bloqué perdu faux erroné
    incorrecta incorrecto correcta inválida caducada vencida expirada olvidada bloqueada errónea
    incorreta errada esquecida verlopen vergeten onjuist ongeldig fout geblokkeerd
    забыл забыла неверный неправильный истёк устарел nieprawidłowe błędne wygasło
    """.split()  # noqa: SIM905
)
# What follows "my password is" when no password does: a short word, a participle, an adjective or an adverb. The verb
# tells the language, so that one language's endings excuse no password in another.
_ENGLISH_AND_DUTCH = (
    r"[a-z]+(?:ed|ing|ly|ble|ive|ory|ent|ant)|\w+n['’]t|case\S*|correct|weak|strong|short|long|empty|blank|still|also"
    r"|just|very|never|always|safe|(?:in)?secure|lost|stolen|about|fine|good|same|that|this|what|your|their|from|with"
    r"|only|something|hidden|shown|unknown|here|there|below|above|ready|less|more|unique|necessary|temporary|like|being"
    r"|under|both|either|niet|verkeerd|kwijt|gewijzigd|veranderd|gehackt|helaas"
)
_GERMAN = (
    r"(?:ab|an|auf|aus|zurück)?ge(?!h?eim)[a-zäöüß]{3,}(?:t|en)|[a-zäöüß]+(?:ig|lich|iert|haft|korrekt|bekannt|sicher)"
    r"|ver[a-zäöüß]{3,}(?:t|en)|nicht|kein\w*|leider|schon|noch|wieder|immer|jetzt|seit|sehr|doch|aber|wohl|auch|nach"
    r"|heute|kaputt|sicher|kurz|lang|schwach|bekannt|offenbar|anscheinend|mehr|viel|leer"
)
_FRENCH = (
    r"[a-zà-ÿ]+(?:ée?|ment|ble|ect)|trop|très|toujours|encore|déjà|plus|bien|mauvais|court|long|inconnu|valide|vide"
    r"|maintenant|compromis"
)
_SPANISH_AND_PORTUGUESE = (
    r"[a-zà-ÿ]+(?:[aií]d[ao]|ec?t[ao]|mente|[aáií]vel|ble)|demasiado|muito|d[eé]bil|fraca|c[ou]rta|larga|mala"
    r"|(?:in)?segura|antigu?a|nueva|nova|otra|igual|si?empre|não|difícil|vieja|temporal"
)
_PREDICATES = {
    verb: re.compile(rf"[a-z]{{1,3}}|[0-9]{{1,2}}|{pattern}", re.IGNORECASE)
    for verb, pattern in (
        ("is", _ENGLISH_AND_DUTCH),
        ("ist", _GERMAN),
        ("est", _FRENCH),
        ("es", _SPANISH_AND_PORTUGUESE),
        ("é", _SPANISH_AND_PORTUGUESE),
    )
}
EVERYDAY_NAMES = frozenset(
    """
    will may mark bill grant hope rose faith joy grace max sue pat rob art ray dawn june april august summer chase
    frank rich jack sky miles page price day long young white black brown green gray grey hall hill wood field lane
    park king best good love case cash small short little strong west north south cook bell ward read reed post
    march bank banks rice stone street new free low so do he an to in on no my me be go or at as is it van von der den
    del de la le di da du the and for not mr mrs ms dr prof test user guest customer
    """.split()  # noqa: SIM905
)
"""Names, and parts of names, that are also common words. They are a name only when written like one."""

# Labels of numbers.

_ID_WORDS = (
    r"order|invoice|tracking|ticket|booking|confirmation|reference|ref|receipt|transaction|shipment|reservation|rma"
    r"|sku|isbn|upc|ean|gtin|barcode|serial|case|po|part|item|product|model|build|version|price|total|amount|timestamp"
    r"|parcel|package|claim|policy|(?:customer|member)(?= ?(?:id|number|no)\b)"
    r"|bestell(?:ung|ing)?|auftrag|rechnung|sendung|buchung|artikel|vorgang|referenz|kunden(?=-?n)|paket|factuur"
    r"|commande|facture|colis|réservation|référence|suivi|dossier|pedido|orden|factura|fatura|encomenda|reserva"
    r"|refer[eê]ncia|seguimiento|env[ií]o|ordine|fattura|spedizione|prenotazione|zam[oó]wieni[ae]|sipariş"
    r"|заказа?|订单|訂單|单号|注文|주문"
)
_NUMBER_WORDS = r"id|number|no|nr|num|code|nummer|num[eé]ro|número|numarası|n[°º.]º?|№|номер|编?号|編?號|番号|번호"
_ID_LABEL = re.compile(
    rf"(?<![a-z])(?:{_ID_WORDS})s?(?:[ -]?(?:{_NUMBER_WORDS})s?)?(?: (?:is|was|ist|lautet|est|es|é|è)| ?[是为は는은])?"
    r"""[ \t"'\\:=#.\[]{0,6}\0?\Z"""
)
_CONTACT_WORD = re.compile(r"phone|call|\btel\b|tel[eé]fon|contact|\bssn|anruf|appel|llam")
_NUMBER_LABEL = re.compile("|".join(f"(?P<{kind}>{label})" for kind, label in _NUMBER_LABELS.items()))
# A label is looked for in the reversed text before a number: past the other numbers of a list, then up to 32
# characters of this string and of the one before, which is its key.
_REVERSED_LABEL = re.compile(
    r"""(?:["' ]{0,2}(?:[,;/]|ro|dna)["' ]{0,2}[0-9][0-9()+-]{6,16})*([^0-9\0]{0,32}(?:\0[^0-9\0]{0,32})?)"""
)
_WORD_GAP = re.compile(r"_|(?<=[a-z])(?=[A-Z])")
_LABEL_REACH = 100


def words_of(key: str) -> str:
    """Return a key's words in lower case: `X-Api-Key`, `xApiKey` and `X_API_KEY` all give `x api key`."""
    return " ".join(_WORD.findall(key)).lower()


def kind_of_key(key: str, own_keys: tuple[str, ...] = ()) -> str | None:
    """Return the kind of value under a key, if it shows one. `own_keys` are the words of the user's secret keys."""
    words = words_of(key)
    for own in own_keys:
        if words.replace(" ", "") == own.replace(" ", "") or words.endswith(f" {own}"):
            return "SECRET"
    if _SECRET_KEY.search(words) and not _SECRET_IN_PROSE.search(key):
        return "SECRET"
    if _NEAR_SECRET_KEY.search(words):
        is_about_one = _ABOUT_A_SECRET.search(words) or _SECRET_IN_PROSE.search(key)
        return MAYBE_SECRET if is_about_one else NEAR_SECRET
    if _KEY_VARIABLE.search(key):
        return "SECRET"
    if _MAYBE_SECRET_KEY.search(words):
        return MAYBE_SECRET
    other = _OTHER_KEY.search(words)
    if other is None:
        return None
    index = int(str(other.lastgroup).removeprefix("key"))
    return list(_OTHER_KEYS)[index]


@lru_cache(maxsize=1024)  # Rows of data repeat their keys.
def names_a_person(key: str) -> bool:
    """Return whether the object under this key describes a person, so that its `name` is a person's."""
    return _PERSON_OBJECT.search(words_of(key)) is not None


def is_address_part(key: str) -> bool:
    """Return whether a key inside an address is for more than the town or the country."""
    return _ADDRESS_PART.fullmatch(words_of(key)) is not None


def personal_kind(value: str, key_kind: str) -> str | None:
    """Return the kind of a value under a personal key, or None if it cannot be what the key says."""
    if is_blank(value) or _ABOUT_A_FIELD.fullmatch(value):
        return None
    has_digit = any(map(str.isdigit, value))
    if key_kind == "PERSON":
        # A repository has a `full_name` too.
        return None if "/" in value or value.isdigit() else "PERSON"
    if key_kind == MAYBE_PERSON:
        is_capitalised = not value[0].islower() and not has_digit and "_" not in value
        return personal_kind(value, "PERSON") if is_capitalised else None
    if key_kind == MAYBE_LOCATION:
        return "LOCATION" if _STREET_LIKE.search(value) else None
    if key_kind in ("BIRTHDATE", "ID"):
        return key_kind if has_digit else None
    return key_kind if key_kind == "LOCATION" else None


def looks_like_a_token(value: str) -> bool:
    return " " not in value and "." not in value and _TOKEN_LIKE.search(value) is not None


def is_blank(value: str) -> bool:
    """Return whether a value only stands in for one, as a type, a null or a placeholder does."""
    return _BLANK.fullmatch(value) is not None


def is_status_word(value: str) -> bool:
    return value.lower() in _STATUS_WORDS


def is_plain(value: str) -> bool:
    """Return whether a value is a few ordinary words or a small number, which may stand elsewhere by chance."""
    return _PLAIN_WORDS.fullmatch(value) is not None


def is_predicate(word: str, verb: str) -> bool:
    """Return whether the word after "my password is" says something about the password."""
    predicates = _PREDICATES.get(verb.strip(" :").lower(), _PREDICATES["is"])
    return predicates.fullmatch(word) is not None


class Label(NamedTuple):
    """What the words before a number say about it."""

    kind: str | None
    is_id: bool
    mentions_contact: bool


def label_before(text: str, start: int) -> Label:
    """Read the few words before a number, or before the list that it is in."""
    backwards = _REVERSED_LABEL.match(text[max(0, start - _LABEL_REACH) : start][::-1])
    return _read_label(backwards[1] if backwards else "")


@lru_cache(maxsize=1024)  # Rows of data repeat their keys.
def _read_label(backwards: str) -> Label:
    """Return what a label says, given its text reversed. Of several kinds, the one nearest to the number wins."""
    words = _WORD_GAP.sub(" ", backwards[::-1]).lower()
    nearest = None
    for match in _NUMBER_LABEL.finditer(words):
        nearest = match.lastgroup
    return Label(nearest, bool(_ID_LABEL.search(words)), bool(_CONTACT_WORD.search(words)))
