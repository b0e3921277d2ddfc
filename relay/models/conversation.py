"""The tool loop. Each call goes on the log before its answer is used, so a conversation outlives any crash."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from relay.bot import Turn
from relay.chain import sha256
from relay.errors import Stopped
from relay.events import ModelCalled
from relay.models import open_provider
from relay.models.base import MAX_TOKENS, Message, Reply, Result, split_name
from relay.models.prices import at_most, price
from relay.models.tools import Done, Tool, use
from relay.records import Call, Tokens
from relay.runtime import telemetry
from relay.text import one_line

MAX_CALLS = 40
MAX_MISSTEPS = 3
"""Answers in a row that use no tool, or only wrongly."""
ATTEMPTS = 3
LONGEST_WAIT = 300
"""Seconds. A vendor that asks for more has an outage."""
WARNING_AT = 5
CUT = "Your answer reached the length limit, so no tool call of it was carried out. Think less; take smaller steps."
NUDGE = "Only tool calls have any effect here. Go on with a tool, or end with the one that finishes your job."


class NoAnswer(Exception):
    """The bot must go on without the model. `later` says that the same question may be answered another time."""

    def __init__(self, reason: str, later: bool = False, over_budget: bool = False) -> None:
        super().__init__(reason)
        self.later, self.over_budget = later, over_budget

    @property
    def outage(self) -> str | None:
        return str(self) if self.later else None


class Full(NoAnswer):
    pass


def converse(turn: Turn, purpose: str, system: str, brief: str, functions: Sequence[Callable[..., Any]]) -> Any:
    """Lets the model use the tools, and returns the value with which one of them ends. Raises `NoAnswer`."""
    tools = {tool.spec.name: tool for tool in map(Tool, functions)}
    first = Conversation(turn, purpose, system, brief, tools)
    try:
        return first.run()
    except Full:
        # History may only grow, so it cannot be trimmed: a second conversation takes over.
        done = "\n".join(first.done[-60:])
        if not done:
            raise
        sequel = f"{brief}\n\nAn earlier conversation on this ran out of room. Its tool calls stand:\n{done}"
        return Conversation(turn, purpose, system, sequel, tools).run()


class Conversation:
    def __init__(self, turn: Turn, purpose: str, system: str, brief: str, tools: dict[str, Tool]) -> None:
        state, self.role = turn.state, turn.handoff.to
        self.turn, self.purpose, self.system, self.brief, self.tools = turn, purpose, system, brief, tools
        self.model = state.request.options.model_for(self.role) or ""
        self.specs = [tool.spec for tool in tools.values()]
        about = (
            self.model,
            purpose,
            system,
            brief,
            self.specs,
            state.code,
            state.environment and state.environment.tree,
        )
        self.key = sha256(repr(about).encode())[:24]
        self.provider = open_provider(self.model, turn.settings)
        self.history: list[Message] = []
        self.done: list[str] = []

    def recorded(self) -> Iterator[tuple[list[Message], Reply]]:
        for call in self.turn.state.calls:
            if call.conversation == self.key and call.stop != "failed":
                transcript = json.loads(self.turn.blobs.get(call.transcript))
                yield transcript["sent"], Reply.model_validate(transcript["reply"])

    def run(self) -> Any:
        past, missteps = list(self.recorded()), 0
        sent = self.provider.say(self.brief)
        for number in range(MAX_CALLS):
            sent, reply = past[number] if number < len(past) else (sent, self.ask(sent))
            self.history += [*sent, *reply.messages]
            if reply.stop == "refused":
                raise NoAnswer(f"{self.model} refused to answer{f' ({reply.detail})' if reply.detail else ''}.")
            if reply.stop == "full":
                raise Full(f"The conversation outgrew the context window of {self.model}.")
            results: list[Result] = []
            for call in reply.calls:
                # Tools are called again for their effects, but what they said then is what the model saw.
                skip = number + 1 < len(past) and call.name in self.tools and self.tools[call.name].costly
                result = Result(call, CUT, not skip) if reply.stop == "cut" or skip else use(self.tools, call)
                if isinstance(result, Done) and any(each.is_error for each in results):
                    result = Result(call, "A call before this one was refused. See to that, or end again.", True)
                if isinstance(result, Done):
                    return result.value
                results.append(result)
                self.done += [one_line(f"{call.name} {json.dumps(call.arguments)}", 200)] * (not result.is_error)
            missteps = 0 if reply.stop == "paused" or any(not each.is_error for each in results) else missteps + 1
            if missteps > MAX_MISSTEPS:
                raise NoAnswer(f"{self.model} kept answering without a valid tool call.")
            if results and MAX_CALLS - number <= WARNING_AT:
                results[-1] = results[-1]._replace(text=f"{results[-1].text}\n[{MAX_CALLS - number - 1} answers left]")
            nudge = (
                [] if reply.stop in ("paused", "garbled") else self.provider.say(CUT if reply.stop == "cut" else NUDGE)
            )
            sent = self.provider.answer(results) if results else nudge
        raise NoAnswer(f"{self.model} had not finished after {MAX_CALLS} calls.")

    def ask(self, sent: list[Message]) -> Reply:
        turn, history, delay = self.turn, [*self.history, *sent], 0.0
        for attempt in range(ATTEMPTS):
            if turn.stop.wait(max(delay, turn.settings.retry_seconds * attempt**2)):
                raise Stopped
            limit = self.affordable(history)
            turn.say(f"Asking {self.model}: {self.purpose}")
            names, began = telemetry.chat_names(*split_name(self.model)), time.monotonic()
            with telemetry.span(f"chat {names['gen_ai.request.model']}", names, "CLIENT") as span:
                reply = self.provider.send(self.system, self.specs, history, limit)
                call = self.call_of(sent, reply)
                telemetry.spent(span, names, call, time.monotonic() - began)
            turn.record(ModelCalled(call=call))
            turn.calls.append(call)
            if reply.stop != "failed":
                return reply
            if not reply.transient or (delay := reply.retry_after) > LONGEST_WAIT:
                break
        raise NoAnswer(f"The {self.role} could not reach {self.model} ({reply.detail}).", later=True)

    def call_of(self, sent: list[Message], reply: Reply) -> Call:
        turn = self.turn
        opening = {} if self.history else {"system": self.system, "tools": [spec._asdict() for spec in self.specs]}
        return Call(
            role=self.role,
            purpose=self.purpose,
            conversation=self.key,
            model=self.model,
            stop=reply.stop,
            detail=reply.detail,
            tokens=reply.tokens,
            cost_usd=price(self.model, reply.tokens, turn.settings),
            transcript=turn.blobs.put(json.dumps(opening | {"sent": sent, "reply": reply.model_dump()}).encode()),
        )

    def affordable(self, history: list[Message]) -> int:
        """How long the next answer may be. The call must fit the budget at that length, with none of it cached."""
        turn, budget = self.turn, self.turn.state.request.options.budget_usd
        spent = sum(at_most(call.cost_usd, call.tokens) for call in (*turn.state.calls, *turn.calls))
        size = len(json.dumps([self.system, self.specs, history])) // 3
        for limit in range(self.provider.longest, 0, -MAX_TOKENS):
            worst = Tokens(input=size, cache_write=size, output=limit)
            cost = at_most(price(self.model, worst, turn.settings), worst)
            if not cost or spent + cost <= budget:
                return limit
        reason = f"The next model call could cost ${cost:.2f}, and ${spent:.2f} of the ${budget:g} budget is spent."
        raise NoAnswer(reason, later=True, over_budget=True)
