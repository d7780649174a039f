"""The names, texts and tools of a run, in three languages and shapes. Every payload holds a canary."""

from collections.abc import Callable
from dataclasses import dataclass

MODEL = "gpt-4o-mini"
API_KEY = "not-a-real-key"
USER_ID = "user-CANARYUSER"
SESSION_ID = "session-5678"
PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
TOOL_ERROR = "the database is away CANARYERROR"
BROKEN = "X0-CANARYARG"


def _check(reference):
    if reference == BROKEN:
        raise LookupError(TOOL_ERROR)


def find_stock(sku: str) -> str:
    """Find an item."""
    _check(sku)
    return f"{sku[:2]} は在庫があります CANARYRESULT"


def zug_suchen(ziel: str, personen: int) -> dict:
    """Find a train."""
    _check(ziel)
    return {"gleis": personen + 6, "hinweis": "Zug fährt pünktlich CANARYRESULT"}


def buscar_facturas(cliente: str, meses: list[int]) -> str:
    """Find invoices."""
    _check(cliente)
    return f"{len(meses)} facturas pagadas, 12 € CANARYRESULT"


@dataclass
class Verdict:
    summary: str
    score: int


@dataclass(frozen=True)
class Cast:
    agent: str
    helper: str
    instructions: str
    history: tuple[str, str]
    question: str
    answer: str
    helper_task: str
    helper_answer: str
    tool: Callable
    arguments: tuple[dict, dict]

    @property
    def broken_arguments(self):
        """Arguments for which the tool raises."""
        return {**self.arguments[0], next(iter(self.arguments[0])): BROKEN}


SHOP = Cast(
    agent="concierge",
    helper="warehouse",
    instructions="あなたは店員です。CANARYSYSTEM",
    history=("こんにちは CANARYHISTORY", "いらっしゃいませ CANARYHISTORY"),
    question="この傘はまだありますか ☔ CANARYINPUT",
    answer="はい、三本あります。CANARYOUTPUT",
    helper_task="倉庫を調べてください CANARYARG",
    helper_answer="倉庫にあります。CANARYOUTPUT",
    tool=find_stock,
    arguments=({"sku": "K7-CANARYARG"}, {"sku": "M2-CANARYARG"}),
)
TRAVEL = Cast(
    agent="Reiseplaner",
    helper="Fahrplan",
    instructions="Du planst Reisen. CANARYSYSTEM",
    history=("Grüß dich CANARYHISTORY", "Wohin geht's? CANARYHISTORY"),
    question='Wann fährt der "Sprinter" nach Köln?\nWir sind zu zweit. CANARYINPUT',
    answer="Um 9:04 Uhr.\n\n- Gleis 8, gibt's täglich CANARYOUTPUT",
    helper_task="Prüfe den Fahrplan CANARYARG",
    helper_answer="Der Fahrplan gilt. CANARYOUTPUT",
    tool=zug_suchen,
    arguments=({"ziel": "Köln CANARYARG", "personen": 2}, {"ziel": "Bonn CANARYARG", "personen": 3}),
)
BILLING = Cast(
    agent="agente_de_cobros",
    helper="contable",
    instructions="Atiendes cobros. CANARYSYSTEM",
    history=("Buenos días CANARYHISTORY", "¿En qué le ayudo? CANARYHISTORY"),
    question="[urgente] ¿Están pagadas mis facturas? CANARYINPUT",
    answer="Sí, están todas pagadas 🎉 CANARYOUTPUT",
    helper_task="Revisa las cuentas CANARYARG",
    helper_answer="Las cuentas cuadran. CANARYOUTPUT",
    tool=buscar_facturas,
    arguments=({"cliente": "Ñ1-CANARYARG", "meses": [1, 2]}, {"cliente": "Ñ2-CANARYARG", "meses": [3]}),
)
