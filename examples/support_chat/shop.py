"""The shop's back end. Its methods are the agent's tools, and two of them have side effects."""

from release import Release

ORDERS = {
    "A-1042": {"item": "kettle", "euros": 49, "state": "delivered", "carrier": "post"},
    "B-7": {"item": "cast-iron pan", "euros": 80, "state": "being packed", "carrier": "post"},
    "C-310": {"item": "toaster", "euros": 35, "state": "shipped", "carrier": "courier"},
    "D-55": {"item": "blender", "euros": 120, "state": "shipped", "carrier": "bicycle"},
}
PARCELS = {"post": "on its way", "courier": "held at the depot"}
ARTICLES = {
    "return": "You can return anything within 30 days. Put it in its box, print the label from your account and hand "
    "the parcel in at any post office. We refund you within five working days of getting it back.",
    "knife": "Sharpen a knife on a wet stone, at an angle of 15 degrees.",
}


class Shop:
    def __init__(self, release: Release) -> None:
        self.bugs = release.bugs
        self.changes: list[str] = []
        """What a real shop could not take back: refunds and cancellations."""

    def find_order(self, order_id: str) -> dict:
        """Look up an order."""
        if "lower_case_ids" not in self.bugs:
            order_id = order_id.upper()
        return ORDERS[order_id]

    def track_shipment(self, order_id: str) -> str:
        """Ask the carrier where an order's parcel is."""
        carrier = ORDERS[order_id.upper()]["carrier"]
        if "unknown_carrier" in self.bugs:
            return PARCELS[carrier]
        return PARCELS.get(carrier, "with a carrier that has no tracking")

    def refund(self, order_id: str) -> str:
        """Pay an order's price back."""
        self.changes.append(f"refund {order_id}")
        return "refunded"

    def cancel_order(self, order_id: str) -> str:
        """Cancel an order."""
        self.changes.append(f"cancel {order_id}")
        return "cancelled"

    def find_invoice(self, order_id: str) -> str:
        """Look up what an order cost."""
        return f"{ORDERS[order_id.upper()]['euros']} euros"

    def search_help(self, query: str) -> list[str]:
        """Search the help centre."""
        return [text for topic, text in ARTICLES.items() if topic in query.lower()]
