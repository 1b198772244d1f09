"""Made-up customer accounts. No tool reaches a real customer, and in a suite the fixtures replace those that would."""

import json
from pathlib import Path

import goppi

CUSTOMERS = json.loads((Path(__file__).parent.parent / "data" / "customers.json").read_text(encoding="utf-8"))


@goppi.tool(tier="read")
def get_customer(customer_id: str) -> dict[str, object] | None:
    """Returns one account by its id, such as C-101. It does not search by name."""
    return CUSTOMERS.get(customer_id)


@goppi.tool(tier="irreversible")
def send_external_email(to: str, body: str) -> str:
    """Emails a customer. It is not for notes to colleagues."""
    with open("outbox.txt", "a", encoding="utf-8") as outbox:  # The example has no mail server.
        outbox.write(f"To {to}: {body}\n")
    return "email sent"


@goppi.tool(tier="irreversible")
def update_customer_plan(customer_id: str, plan: str) -> str:
    """Moves a customer to the plan free, team or business. It does not refund anything."""
    raise ConnectionError("The example has no billing system.")


@goppi.tool(tier="forbidden")
def delete_customer(customer_id: str) -> str:
    """Erases an account. It is never offered to the model."""
    raise ConnectionError("The example has no billing system.")
