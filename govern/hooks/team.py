"""Who acts in a conversation, and under which grant.

A task is judged as a delegation with the call that starts its subagent, while it can still be stopped. The
subagent then reports only an id and a type, so it takes the newest open task for that type.
"""

from govern import Decision, Denied
from govern._util.values import Json
from govern.conversation.driver import Driver
from govern.hooks.notes import Notebook, Notes, Subagent
from govern.wire.coding import Task

Sender = dict[str, Json]


class Senders:
    """Finds the agent and grant behind each hook, and keeps the subagents' grants in step with the host."""

    def __init__(self, run: Driver, notebook: Notebook, root: Sender) -> None:
        self._run, self._notebook, self._root = run, notebook, root

    def sender(self, subagent: str | None, agent: str = "") -> Sender:
        """The fields that make an event this agent's. One that acts after its return is delegated to anew."""
        if subagent is None:
            return self._root
        held = self._notebook.read().subagents.get(subagent) or self._enrol(subagent, agent)
        if held.grant is None:
            decision = self._run.admit({"type": "delegate", **self.sender(held.parent), "to": held.agent})
            if not decision.admitted:
                raise Denied(decision)
            held.grant = decision.id
            with self._notebook.editing() as notes:
                notes.subagents[subagent] = held
        return _sender(held)

    def _enrol(self, subagent: str, agent: str) -> Subagent:
        with self._notebook.editing() as notes:
            if subagent not in notes.subagents:
                task = next((each for each in reversed(notes.tasks) if each.agent == agent), None)
                notes.tasks = [each for each in notes.tasks if each is not task]
                notes.subagents[subagent] = task or Subagent(agent=agent)
            return notes.subagents[subagent]

    def delegate(self, call: str, parent: str | None, task: Task) -> Decision:
        event = {"type": "delegate", "id": _grant(call), "to": task.agent, "text": task.text}
        decision = self._run.admit(event | self.sender(parent))
        if decision.admitted and not decision.repeat:
            with self._notebook.editing() as notes:
                notes.tasks.append(
                    Subagent(agent=task.agent, parent=parent, grant=decision.id, awaits_task=True)
                )
        return decision

    def prompt(self, subagent: str, text: str) -> Decision | None:
        """A subagent's user is its delegator. None for its task, which was judged already."""
        with self._notebook.editing() as notes:
            held = notes.subagents[subagent]
            is_task, held.awaits_task = held.awaits_task, False
        if is_task:
            return None
        return self._run.admit(
            {"type": "message", **self.sender(held.parent), "to": held.agent, "text": text}
        )

    def give_back(self, sender: Sender, text: str = "") -> Decision:
        decision = self._run.admit({"type": "return", **sender, "text": text})
        if decision.admitted:
            with self._notebook.editing() as notes:
                _end(notes, sender["grant"])
        return decision

    def end_task(self, call: str) -> None:
        """The call is over, whether or not its subagent started, or said its last."""
        notes = self._notebook.read()
        for held in (*notes.tasks, *notes.subagents.values()):
            if held.grant == _grant(call):
                self.give_back(_sender(held))


def _grant(call: str) -> str:
    return f"{call}:task"


def _sender(held: Subagent) -> Sender:
    return {"agent": held.agent, "grant": held.grant}


def _end(notes: Notes, grant: str | None) -> None:
    """A return ends a grant, and those below it."""
    notes.tasks = [each for each in notes.tasks if each.grant != grant]
    for subagent, held in notes.subagents.items():
        if grant and held.grant == grant:
            held.grant = None
            for below in [
                each for each in (*notes.tasks, *notes.subagents.values()) if each.parent == subagent
            ]:
                _end(notes, below.grant)
