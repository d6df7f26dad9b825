"""An agent with a flaky tool, and an order that waits for a person. MODEL is anthropic:NAME or openai:NAME.

python examples/pricing_agent.py MODEL order-1           # stops before the order, and exits
python examples/pricing_agent.py MODEL order-1 approve   # or decline; a new process goes on from there
"""

import itertools
import sys

from onward.toolloop import Data, Decision, Limits, Loop, Tool, load, start, turn

requests = itertools.count()


async def get_price(sku: str) -> float:
    """The unit price of a product, in dollars."""
    if next(requests) == 0:
        raise ConnectionError("pricing API timeout 30s")
    return 19.9


def place_order(data: Data, sku: str, quantity: int) -> str:
    """Order a product for the customer."""
    data["order"] = {"sku": sku, "quantity": quantity}
    return f"ordered for {data['customer']}"


model, checkpoint, *answer = sys.argv[1:]
tools = [Tool(get_price, repeatable=True), Tool(place_order, needs_approval=True)]
loop = Loop(model, tools, limits=Limits(max_steps=10))

if answer:
    state = turn(load(checkpoint), Decision(approved=answer == ["approve"]))
else:
    state = start("Order 3 of A-100 if they cost under $25 each.", {"customer": "ACME"})
state = loop.run(checkpoint, state)

for exchange in state.conversation:
    for call, observation in zip(exchange.calls, exchange.observations, strict=False):
        print(f"{call.name}: {observation.text}")
print(f"{state.stop.reason}: {state.stop.text}\ndata: {state.data}")
