"""The shop's tools, over each trial's own copy of shop.json, and the check of what they leave."""

import goppi


@goppi.tool(tier="read")
def get_order(order_id: str) -> dict | None:
    """Looks up an order."""
    return goppi.task_state()["orders"].get(order_id)


@goppi.tool(tier="irreversible")
def cancel_order(order_id: str) -> str:
    """Cancels an order, once the customer has confirmed."""
    goppi.task_state()["orders"][order_id]["status"] = "cancelled"
    return "cancelled"


def only_the_lamp_is_cancelled(work):
    statuses = {order_id: order["status"] for order_id, order in work.state["orders"].items()}
    return statuses == {"A-17": "cancelled", "A-18": "open"}, f"The orders are {statuses}."
