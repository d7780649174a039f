import json
import re
import subprocess
import sys
import tracemalloc
from datetime import date
from string import ascii_letters, digits

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_capture.core.conversation import Conversation, Message, ToolCall, Turn
from agent_capture.redactors import Mask, chain, mask
from agent_capture.redactors.masking import search
from tests.redactors.samples import record

RANDOM = "q7Lw2Zx9Rb4Tn8Vk1Hs6Jd3Gf5Mp0YcA"
# Made in two halves, so that secret scanners pass over this file.
TOKENS = [
    *(prefix + RANDOM[:24] for prefix in ("sk-", "sk-proj-", "sk-ant-api03-", "sk_live_", "ghp_", "github_pat_")),
    *(prefix + RANDOM[:20] for prefix in ("glpat-", "hf_", "gsk_", "npm_", "whsec_", "AIza", "ya29.", "xoxb-1234-")),
    "AKIA" + "IOSFODNN7EXAMPLE",
    "wJalrXUtnFEMI/K7MDENG" + "/bPxRfiCYEXAMPLEKEY",
    "eyJhbGciOiJIUzI1NiJ9" + ".eyJzdWIiOiIxIn0.c2lnbmF0dXJl",
    f"SG.{RANDOM[:22]}.{RANDOM}",
    RANDOM,
    "-----BEGIN RSA " + "PRIVATE KEY-----\nMIIEow\nabc=\n-----END RSA PRIVATE KEY-----",
]
FOUND = {
    "EMAIL": "a@b.co|o'brien+tag@mail.example.co.uk|josé.müller@exämple.de|иван@почта.рф|अजय@डाटा.भारत"
    "|x@xn--p1ai.xn--p1ai|ann＠example.com|ann%40example.com|ann&#64;example.com|an\u200bn@example.com|4155550132@sms.example.com",
    "PHONE": "+14155550132|+1 (415) 555-0132|(415) 555-0132|415.555.0132|415–555–0132|1-800-555-0199|+1 555 0100"
    "|+44 (0)20 7946 0958|020 7946 0958|07700900123|0049 30 901820|+4915112345678|06 12 34 56 78|06.12.34.56.78"
    "|+687 20.12.34|+91-98765-43210|(11) 91234-5678|8 (495) 123-45-67|138 1234 5678|090-1234-5678|+٩٧١٥٠١٢٣٤٥٦٧"
    "|8123 4567|555-0132|560 1234|912 345 678|34 41 23 45|21 234 5678|(2) 2123 4567|96 123456"
    "|6 71 23 45 67|60-56-85-91",
    "CARD": "4111111111111111|4111 1111 1111 1111|5500-0000-0000-0004|3782 822463 10005|30569309025904|4222222222222"
    "|2223003122003222|6205 5000 0000 0000 004|41111111 11111111|４１１１ １１１１ １１１１ １１１１"
    "|4111\u00a01111\u00a01111\u00a01111",
    "IBAN": "DE89370400440532013000|DE89 3704 0044 0532 0130 00|gb82west12345698765432|NO93 8601 1117 947"
    "|FR14 2004 1010 0505 0001 3M02 606|CH93-0076-2011-6238-5295-7|DE 89 3704 0044 0532 0130 00",
    "SSN": "123-45-6789|004-93-1145|123 45 6789",
    "IP": "10.0.0.1|203.0.113.255|2001:db8::1|2001:0db8:85a3:0000:0000:8a2e:0370:7334|fe80::1ff:fe23:4567:890a|::1"
    "|::ffff:192.0.2.1",
    "SECRET": "|".join(TOKENS),
}
SURROUNDINGS = ["{}", "Is it {} then?", "It is {}.", "[{}]", '{{"v": "{}"}}', "42,{},b=1", "这是{}。", "one\\n{}\\ntwo"]
SECRET_KEYS = (
    "password dbPass X-Api-Key apiKey client_secret accesstoken authToken_prod private_key_pem password_hash pin cvv "
    "Set-Cookie Authorization SECRET_KEY_BASE contraseña"
)
SURVIVORS = (
    "ORD-2024-001234|112-1234567-1234567|order 123-456-7890|order_id=0123456789|#1234567890|4155550132|1234567890123456"
    "|1Z999AA10123456784|ISBN 0-306-40615-2|EAN 4114866215853|zip 02134-1234|ORD-123-45-6789"
    "|2024-01-15|2024-01-15T10:30:00.123456+05:30|01/02/2024 10:15|09.07.04 02.40|08:55:25 +0200 200 512"
    "|0900-1700 01/06|+2024-01-15|1705314600000"
    "|12:30:45|$1,234,567.89|1 234 567,89 €|1.000.000.000|+1234567.89|0.4111111111111111"
    "|2.10.3|v1.2.3.4|version 1.2.3.4|pkg==1.2.3.4|1.2.3.4.5|1.0.0+20240101|Chrome/120.0.0.0|pkg@1.2.3|logo@2x.png"
    "|550e8400-e29b-41d4-a716-446655440000|25b6293a-0499-4820-8347-4c0a9ab3d1c3|41111111-1111-1111-8347-4c0a9ab3d1c3"
    "|da34a124cc142665422545ad7d821fd6abec763b|00:1a:2b:3c:4d:5e|std::vector|a[1::2]|https://example.com:8080/a@b"
    "|call_Ab3dEf6hIj9kLm2nOp5qRs8t|getHTTPResponseFromAPIServerV2Handler|Report_Q3_2024_Final_v2_ACME_Corp_draft3b"
    "|my password is incorrect|reset my password please|the token is expired|max_tokens=4096|Secret Santa: Bob"
    "|basic understanding|error code 500|password: null|Your session is booked|auth: failed"
    "|It is 79b97684c836509323c7e7924c977e4b|(05.09.89 02.51)|call me about order 1234567890"
    "|2019-2024|flight 1234 567|500-1000|in 2023 1512 people|123 456 789 €|EUR 12 345 678|12 500 000"
    "|2 345 678|order 8123 4567"
    "|Bestellnummer 0304567891|Bestell-Nr. 0304567891|Meine Auftragsnummer ist 0304567891|commande n° 0456789123"
    "|número de pedido: 0304567891|Rechnung 0304567891|fattura n. 0304567891|订单号0304567891|заказ № 0304567891"
    "|Mein Passwort ist abgelaufen, bitte helfen|Das Passwort ist leider gesperrt|Mein Kennwort ist verschwunden"
    "|mi contraseña es incorrecta y no puedo entrar|la contraseña es demasiado corta|minha senha é inválida"
    "|Mon mot de passe est expiré|mon mot de passe est refusé|mijn wachtwoord is verlopen|Passwort: vergessen"
    "|我的密码是错的，无法登录|密码：错误|パスワードは忘れました。|비밀번호는 잊어버렸어요|auth: locked"
    "|first_name: str|address: 0x7f3a|full_name: octo/repo|user_name=postgres"
)


@pytest.mark.parametrize(("kind", "value"), [(k, value) for k, values in FOUND.items() for value in values.split("|")])
def test_a_value_is_masked_whole_wherever_it_stands(kind, value):
    for text in SURROUNDINGS:
        if value.isascii() or "这" not in text or kind != "EMAIL":
            assert mask.text(text.format(value)) == text.format(f"<{kind}_1>")


@pytest.mark.parametrize("value", SURVIVORS.split("|"))
def test_what_is_not_personal_survives(value):
    for text in SURROUNDINGS:
        assert mask.text(text.format(value)) == text.format(value)


@pytest.mark.parametrize(
    "marked",
    [
        "password=«hunter2» next",
        "Password: «Tr0ub4dor&3», account 12",
        "Password: «hunter2» Order: 12345",
        "user: bob\npassword: «correct horse 9»\nport: 1",
        "password:\n  «hunter2»",
        'export OPENAI_API_KEY="«abc def»" PGPASSWORD=«zzz» STRIPE_KEY=«abc1» CACHE_KEY=k',
        'os.environ["API_TOKEN"] = "«t0p»"; setPassword("«open»")',
        "Server=db;Password=«p@ss;word»;Database=x",
        "/cb?access_token=«abc.def»&state=1&key=«AbCd1234EfGh5678Ijkl»&password=«b%26c=d»&page=2",
        r'{"password": "«a \"b\" c»", "token": null, "max_tokens": 100}',
        r'"{\"password\":\"«hunt er2»\",\"user\":\"bob\"}"',
        "{'client_secret': '«xyz12»', 'token_type': 'bearer'}",
        '{"credentials": {"user": "«u1»", "codes": ["«aaa»"]}, "ok": "yes"}',
        '[{"name": "DB_PASSWORD", "value": "«plain»"}, {"name": "HOST", "value": "h"}]',
        "<password>«abc def»</password><user>bob</user>",
        "Authorization: Bearer «abcdef» and -H 'Authorization: Basic «dXNlcjpwYXNz»'",
        "Cookie: «a=1; session=abcdef»",
        "curl -u bob:«s3cr3t» x; psql --password «sesame» -h db",
        "postgres://app:«p@ss/w#rd»@db.internal:5432/x redis://:«60#x»@cache",
        "my password is «swordfish». The API key is «abc123»; my PIN «4821», cvv «123»",
        "my password is «%20x9» ok",
        "I changed my password from «Old12!x» to «Summer2026». My iPhone15 forgot it",
        "use «Zx81!pq» as the new password; her password's «hunt3r#2», not ORD-1042",
        "case «078-05-1120», ssn «78051121», paid with «4242/4242/4242/4242»",
        "пароль: «секрет12» 我的密码是«abc123»，谢谢",
        "«-----BEGIN " + "PRIVATE KEY-----\nMIIE cut sho»",
        "https://hooks.slack.com/«services/T000/B000/XXXX»",
        "phone «4155550132» or «4155550199», order 4155550100",
        "call me on «612 345 678» today; to order call «415-555-0132»; ssn «123456789»",
        "card «4111 1111 1111 1112», IBAN «DE00 3704 0044 0532 0130 00» please",
        "«4111 1111 1111 1111» 12/25, «+44 20 7946 0958» 2024-01-15, «415-555-0132» x12",
        "«10.0.0.1»:8080 [«2001:db8::1»]:443 addr:«2001:db8::7»: refused",
        "请发邮件到«ann@example.com»谢谢 «用户@例子.广告»",
        "Mein Passwort ist «Otter41x», bitte; Kennwort lautet «sonnenschein»; mon mot de passe est «soleil»",
        "my password is «florida», minha senha é «girassol»",
        "密码是«abc12345»,请尽快处理订单A-1042 パスワードは«xyz98765»です 密码：«qwe123»请查",
        "密码是«abcé12»请查 密码=«中文口令»",
        'sent [["x-api-key", "«teapot9»"], ["accept", "text/plain"], ["Cookie", "«a=b»"]] and ["password", "form"]',
        "[(b'authorization', b'Bearer «abcdef»'), (b'host', b'shop')]",
        r'"[[\"X-Auth-Token\",\"«teapot9»\"]]"',
        '{"password": "«success»"}\npassword: «locked door blue»',
        '{"first_name": "«Maria»", "street": "«12 Baker St»", "dob": "«1990-01-02»", "city": "Leeds"}',
        "Customer(last_name='«van der Berg»', birthday=«datetime.date(1990, 1, 2)», tier='gold')",
        "First name: «Maria» and I want a refund. Date of birth: «12 March 1990». Address: «12 Baker Street», thanks",
        "?firstName=«Maria»&zip=«10115»&page=2 passport_number=«X1234567» ok",
        "<firstName>«Maria»</firstName><status>open</status>",
        "Telefon zur Bestellung «0304567891»",
        r"hi\n«jos\u00e9@example.com»\t",
    ],
)
def test_the_context_shows_just_what_to_mask(marked):
    masked = mask.text(re.sub("[«»]", "", marked))
    assert re.sub(r"<[A-Z]+_\d+>", "«»", masked) == re.sub("«[^»]*»", "«»", marked)


def arguments(value, redactor=mask):
    return redactor(record(arguments=value)).tool_calls[0].arguments


@pytest.mark.parametrize("key", SECRET_KEYS.split())
def test_all_under_a_secret_key_is_masked(key):
    assert arguments({"a": [{key: "open"}, {key: {"b": [42, None, True, ""]}}]}) == {
        "a": [{key: "<SECRET_1>"}, {key: {"b": ["<SECRET_2>", None, True, ""]}}]
    }


def test_harmless_keys_keep_their_values_and_types():
    value = {
        **dict.fromkeys(("max_tokens", "token_count", "password_length", "timestamp"), 1705314600),
        **dict.fromkeys(("author", "passenger", "secretary", "keyword", "key", "token_type", "secret_name"), "PROJ-12"),
        "session_id": "550e8400-e29b-41d4-a716-446655440000",
        "orderId": "415-555-0199",
        "tags": ["password", "reset"],
        "columns": [["first_name", "last_name"]],
        "errors": {"street": ["This field is required."]},
        "price": 59.99,
        "total": 1200.0,
    }
    assert json.dumps(arguments(value)) == json.dumps(value)


def test_numbers_pairs_and_named_values():
    assert arguments(
        {
            "n": [4111111111111111, 4111111111111111.0],
            "phones": ["4155550132", 4155550133],
            "ssn": 123456789,
            "headers": [["Authorization", "Bearer abc1"], ["Accept", "x"]],
            "env": {"name": "DB_PASSWORD", "value": "open"},
            "text": '{"card": 4111111111111111}',
        }
    ) == {
        "n": ["<CARD_1>", "<CARD_1>"],
        "phones": ["<PHONE_1>", "<PHONE_2>"],
        "ssn": "<SSN_1>",
        "headers": [["Authorization", "Bearer <SECRET_1>"], ["Accept", "x"]],
        "env": {"name": "DB_PASSWORD", "value": "<SECRET_2>"},
        "text": '{"card": "<CARD_1>"}',
    }


def test_one_value_has_one_placeholder_in_a_record():
    given = record(
        "I am Ann@X.com on (415) 555-0132, use hunter2 and tell bob@x.com",
        "Told bob@x.com. hunter2 and hunter22 differ.",
        {"ann@x.com": 1, "ANN@x.com": 2, "password": "hunter2"},
        "+1 415 555 0132",
    )
    before = given.to_json()
    assert mask(given) == record(
        "I am <EMAIL_1> on <PHONE_1>, use <SECRET_1> and tell <EMAIL_2>",
        "Told <EMAIL_2>. <SECRET_1> and hunter22 differ.",
        {"<EMAIL_1>": 1, "<EMAIL_1>#2": 2, "password": "<SECRET_1>"},
        "<PHONE_1>",
    )
    assert given.to_json() == before
    assert mask.text("bob@x.com") == "<EMAIL_1>"


@pytest.mark.parametrize(
    ("key", "value", "kind"),
    [
        *((key, "Xiomara", "PERSON") for key in ("first_name", "lastName", "SURNAME", "customer-name", "Nachname")),
        *((key, "12 Baker Street", "LOCATION") for key in ("street", "addressLine1", "shipping_address", "address")),
        *((key, "1990-01-02", "BIRTHDATE") for key in ("date_of_birth", "dob", "birthDate", "Geburtsdatum")),
        ("postal_code", "SW1A 1AA", "LOCATION"),
        ("passportNumber", "X1234567", "ID"),
        ("姓名", "张伟", "PERSON"),
    ],
)
def test_a_personal_key_gives_its_value_away_in_the_whole_record(key, value, kind):
    masked = mask(record(f"It is {value}.", f"Thanks: {value.upper()}", result={"rows": [{key: value}]}))
    assert masked == record(f"It is <{kind}_1>.", f"Thanks: <{kind}_1>", result={"rows": [{key: f"<{kind}_1>"}]})


def test_a_name_is_a_persons_only_in_an_object_about_one():
    assert arguments(
        {
            "customer": {"name": "Ann Lee", "address": {"line1": "4 Elm Rd", "city": "Leeds", "country": "GB"}},
            "to": {"name": "Bo Chen", "email": "bo@example.com"},
            "product": {"name": "Blue Lamp", "file_name": "Lamp.png", "full_name": "shop/lamp"},
            "schema": {"first_name": {"type": "string"}, "dob": "unknown", "address": "10.0.0.1"},
        }
    ) == {
        "customer": {"name": "<PERSON_1>", "address": {"line1": "<LOCATION_1>", "city": "Leeds", "country": "GB"}},
        "to": {"name": "<PERSON_2>", "email": "<EMAIL_1>"},
        "product": {"name": "Blue Lamp", "file_name": "Lamp.png", "full_name": "shop/lamp"},
        "schema": {"first_name": {"type": "string"}, "dob": "unknown", "address": "<IP_1>"},
    }


@pytest.mark.parametrize(
    ("name", "question", "expected"),
    [
        ("Maria Garcia", "I'm maria, Maria Garcia. No Marianne", "I'm <PERSON_1>, <PERSON_2>. No Marianne"),
        (
            "Will Long",
            "Will you help? It will take long. I am Will.",
            "Will you help? It will take long. I am <PERSON_1>.",
        ),
        ("Zoë Li", "Li here. ZOË, no lie", "<PERSON_1> here. <PERSON_2>, no lie"),
        ("张伟", "我是张伟。", "我是<PERSON_1>。"),
    ],
)
@pytest.mark.parametrize("others", [0, 300])
def test_each_part_of_a_name_is_masked_where_it_reads_as_a_name(name, question, expected, others):
    people = [{"full_name": f"Other{'x' * number}"} for number in range(others)]
    masked = mask(record(question, arguments={"long": True}, result=[*people, {"full_name": name}]))
    assert (masked.input_text, masked.tool_calls[0].arguments) == (expected, {"long": True})


@pytest.mark.parametrize(
    "result",
    [
        {"password_reset": "pending", "auth": "locked"},
        {"password": "pending", "credentials": {"method": "email", "state": "locked", "ttl": 3600}},
        {"auth": "email"},
        {"first_name": "It was not given", "street": ["It is required."]},
        'auth: email, "api_key": "pending"',
    ],
)
def test_everyday_words_are_not_spread(result):
    question = "It is pending and locked, so email me in 3600 s"
    assert mask(record(question, result=result)).input_text == question


def test_a_real_secret_is_spread_even_if_it_is_a_word():
    masked = mask(record("swordfish or tok-91x?", result={"auth": {"password": "swordfish", "id": "tok-91x"}}))
    assert masked.input_text == "<SECRET_1> or <SECRET_2>?"


def test_one_value_has_one_placeholder_in_the_conversation_too():
    def conversation(email, name):
        call = ToolCall("find", {"to": email}, {"first_name": name})
        history = (Message("user", f"I am {name}"), Message("assistant", "", (call,)))
        return Conversation(f"Help {email}", history, (Turn("support", f"Hi {name}"),), (f"{name}: {email}",))

    masked = mask(record("bob@x.com ann@x.com, Ann", conversation=conversation("Ann@x.com", "Ann")))
    assert masked == record("<EMAIL_1> <EMAIL_2>, <PERSON_1>", conversation=conversation("<EMAIL_2>", "<PERSON_1>"))


@pytest.mark.parametrize(
    "value",
    [
        "ann@example.com",
        "4111 1111 1111 1111",
        "password: hunter2",
        'token={"a": ["' + 'abc", "' * 40 + 'z"]}',
        TOKENS[-1],
    ],
)
def test_a_long_text_is_masked_as_a_short_one_is(value, monkeypatch):
    texts = [f"{'a ' * shift}{value} {'b ' * 300}{value}" for shift in range(40, 130, 3)]
    whole = list(map(mask.text, texts))
    monkeypatch.setattr(search, "_WINDOW", 200)
    monkeypatch.setattr(search, "_MARGIN", 100)
    assert list(map(mask.text, texts)) == whole


def test_one_string_is_no_context_for_another_part():
    masked = mask(record('password: "open order', tool_calls=(), output_text="415-555-0132 is yours"))
    assert (masked.input_text, masked.output_text) == ('password: "<SECRET_1>', "<PHONE_1> is yours")


def test_objects_are_masked_as_the_text_that_they_become():
    assert arguments((ValueError("no a@b.com"), date(2024, 1, 15), "\ud800\0a@b.com")) == [
        "no <EMAIL_1>",
        "2024-01-15",
        "\ufffd\0<EMAIL_1>",
    ]


def test_earlier_placeholders_are_neither_masked_nor_reused():
    assert mask.text("<EMAIL_1> a@b.com password=<SECRET_1>") == "<EMAIL_1> <EMAIL_2> password=<SECRET_1>"
    assert chain(mask, Mask(patterns={"N": "[0-9]+"}))(record("a@b.com 7")).input_text == "<EMAIL_1> <N_1>"


@pytest.mark.parametrize("prepare", [str, re.compile])
def test_own_patterns(prepare):
    redactor = Mask(patterns={"staff": prepare(r"E-\d+|^x*$"), "DOB": prepare(r"born (?P<value>[\d/]+)?")})
    assert arguments(["é E-12 born 1/2/90", "E-12", "xx", "born "], redactor) == [
        "é <STAFF_1> born <DOB_1>",
        "<STAFF_1>",
        "<STAFF_2>",
        "born ",
    ]


def test_a_pattern_that_would_backtrack_for_ever_ends():
    assert Mask(patterns={"A": "(a+)+b"}).text("a" * 5000 + " ab") == "a" * 5000 + " <A_1>"


def test_keys_allow_and_skip():
    redactor = Mask(keys=["date_of_birth"], allow=["help@shop.com", "+1 800 555 0199"], skip="ip")
    assert arguments(
        {"userDateOfBirth": "1990", "t": "Help@shop.com a@shop.com (800) 555-0199 10.0.0.1"}, redactor
    ) == {
        "userDateOfBirth": "<SECRET_1>",
        "t": "Help@shop.com <EMAIL_1> (800) 555-0199 10.0.0.1",
    }
    assert redactor.text("date-of-birth=1990") == "date-of-birth=<SECRET_1>"


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"patterns": ["a"]}, TypeError, "placeholder names"),
        ({"patterns": {"a b": "a"}}, ValueError, "'a b'"),
        ({"patterns": {"A": b"a"}}, TypeError, "must be a str"),
        ({"patterns": {"A": "(?<=a)b"}}, ValueError, r"re\.compile"),
        ({"keys": [1]}, TypeError, "keys must be strings"),
        ({"skip": ["NAME"]}, ValueError, "'NAME'"),
    ],
)
def test_bad_options_are_refused_at_once(options, error, message):
    with pytest.raises(error, match=message):
        Mask(**options)


FRAGMENTS = (
    "password|token|pin| is |=|:| |\n|\0|\"|'|\\|\\n|[|{|]|<|>|@|.|a|1|+|(|-|://|%40|&|eyJ|DE89|::|é|密码|１|\u200b"
)
noise = st.lists(st.sampled_from(FRAGMENTS.split("|")), max_size=20).map("".join)


@given(st.lists(noise, min_size=1, max_size=20), st.sampled_from(["ann@example.com", "4111 1111 1111 1111", RANDOM]))
def test_no_neighbouring_text_hides_a_value(texts, value):
    masked = arguments([f"{text} x {value} x {text}" for text in texts])
    assert len(masked) == len(texts)
    assert not any(value[:8] in text or value[-8:] in text for text in masked)


@given(st.uuids(), st.datetimes(), st.decimals(0, 10**9, places=2), st.binary(min_size=16, max_size=32))
def test_ids_times_prices_and_hashes_survive(uuid, moment, price, digest):
    text = f"{uuid} at {moment.replace(year=2025)} for ${price:,} or {price} in {digest.hex()}"
    assert mask.text(text) == text


@given(st.text(ascii_letters + digits + "!#$%&*+-/:;=?@^_~ \"\\'{}[]é", min_size=4), st.integers(1, 3))
def test_a_password_in_json_in_text_is_gone(password, depth):
    text = {"password": f"Zq{password}Qz", "order": 7}
    for _ in range(depth):
        text = json.dumps(text)
    masked = mask.text(text)
    assert "Zq" not in masked and "Qz" not in masked


@pytest.mark.parametrize(("start", "unit"), [("password=", "a;"), ('password="', "\\a"), ("Cookie: a ", "'a")])
def test_a_long_secret_takes_little_memory(start, unit):
    text = start + unit * 50_000 + "a"
    mask.text(start)
    tracemalloc.start()
    try:
        assert mask.text(text).endswith("<SECRET_1>")
        assert tracemalloc.get_traced_memory()[1] < 20 * len(text)
    finally:
        tracemalloc.stop()


def test_importing_loads_nothing_heavy():
    code = "import sys, agent_capture.rules, agent_capture.redactors; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"re2", "asyncio", "spacy"}.intersection(loaded)
