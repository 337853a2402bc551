"""`proctor unittest`."""

from proctor._caller.coverage import measuring
from proctor._cli.help import print_help
from proctor._cli.running import reports_even_on_error, single_request
from proctor._config.command_line import HELP, split_options
from proctor._plan.supervise import supervise

_ABOUT = (
    "Supervise the standard library's runner. Names and unittest's own options (-v, -q, -k, -f, -b, --locals) are as "
    "`python -m unittest` takes them. With no name, or with `discover [-s DIR] [-p PATTERN] [-t DIR]`, it discovers."
)


def main(args: list[str]) -> int:
    with reports_even_on_error("unittest", args, "unittest"), measuring() as coverage:
        given, rest = split_options(args, "unittest")
        if any(word in HELP for word in rest):
            return print_help("proctor unittest [OPTIONS] [NAME...]", _ABOUT)
        return supervise(single_request("unittest", "unittest", given, rest, coverage=coverage))
