"""What the supervisor and an agent say to each other. Agents import it, so it uses the standard library only.

- `messages` go from an agent to the supervisor.
- `commands` go from the supervisor to an agent.
- `replay` holds the records through which a lead learns what happened in other processes.
- `codec` turns any of them into bytes and back.

A test has two numbers. Its *position* is its index in one process's own collection. Its *number* is its index in the
run's selection, and is the same in every process. An agent learns both from `commands.RunTests`.
"""

LINK_VARIABLE = "PROCTOR_LINK"  # tells a new agent its token and the supervisor's address, with a space between them
