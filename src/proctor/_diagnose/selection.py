"""From the options and arguments of `why` or `hunt` to what their experiments run."""

import dataclasses
import os
import random
from collections.abc import Sequence

from msgspec.structs import replace

from proctor._config.options import Layer
from proctor._config.resolve import resolve
from proctor._diagnose.causes import CAUSES
from proctor._diagnose.causes.hash_seed import new_hash_seed
from proctor._diagnose.like import Imitation
from proctor._diagnose.running.suite import Selection
from proctor._diagnose.setup import Condition
from proctor._model.cpus import choose_cpus
from proctor._model.experiment import IN_PROCESS
from proctor._model.summary import Runner
from proctor._os.machine import allowed_cpus, usable_cpus
from proctor._plan.preflight import check_python
from proctor._plan.wipe import check_wipe


@dataclasses.dataclass(frozen=True)
class Choices:
    selection: Selection
    suspects: tuple[Condition, ...]  # to be tried with and without
    slots: int  # how many experiments may run side by side


def choose(runner: Runner, args: Sequence[str], given: Layer, imitation: Imitation | None) -> Choices:
    """Raises UsageError.

    Where the imitated run differs from one here, each difference is a suspect. So are the user's --cpus and --load,
    whereas the user's other options hold for every experiment.
    """
    own, theirs = resolve(given), imitation.layer if imitation else {}
    whole = resolve(theirs, given)
    check_wipe(whole.wipe)
    check_python(whole)
    is_fewer = 0 < len(choose_cpus(whole.cpus, allowed_cpus())) < usable_cpus()
    differences = {name: getattr(whole, name) for name in IN_PROCESS if getattr(whole, name) != getattr(own, name)}
    differences["env"] = {name: value for name, value in whole.env.items() if own.env.get(name) != value}
    differences |= {"cpus": whole.cpus if is_fewer else None, "load": whole.load}
    differences["random_seed"] = imitation.random_seed if imitation else None
    suspects = tuple(condition for cause in CAUSES for condition in cause.conditions_in(differences))

    seed = own.env.get("PYTHONHASHSEED") or (imitation and imitation.hash_seed) or os.environ.get("PYTHONHASHSEED", "")
    env = own.env | {"PYTHONHASHSEED": seed if seed.isdecimal() else new_hash_seed(random.Random())}
    settings = replace(whole, **{name: getattr(own, name) for name in IN_PROCESS}, cpus=None, load=0, env=env)
    workers = given.get("workers") or 1  # a suite's own -n says how its tests may run, and not its experiments
    slots = min(workers, usable_cpus()) if isinstance(workers, int) else usable_cpus()
    return Choices(Selection(runner, args, settings), suspects, slots)
