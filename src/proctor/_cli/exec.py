"""`proctor exec`."""

from proctor._cli.help import print_help
from proctor._cli.running import reports_even_on_error, single_request
from proctor._config.command_line import asks_for_help, split_options
from proctor._model.errors import UsageError
from proctor._plan.supervise import supervise

_USAGE = "proctor exec [OPTIONS] -- COMMAND..."
_ABOUT = "Supervise any command, as one test. Its own non-zero status is passed on; a crash or a timeout gives 1."


def main(args: list[str]) -> int:
    if asks_for_help(args):
        return print_help(_USAGE, _ABOUT)
    with reports_even_on_error("exec", args, "exec"):
        given, command = split_options(args, "exec")
        if not (command and command[0]) and not given.get("like"):  # --like has more to say about it
            raise UsageError(f"no command was given: {_USAGE}")
        return supervise(single_request("exec", "exec", given, command))
