"""`listing-order`: the test relies on the order in which the file system lists a folder."""

import random
from collections.abc import Iterable

from proctor._config.options import Layer
from proctor._diagnose.causes.base import Cause, Clues, Probe
from proctor._diagnose.setup import Condition

_ORDERS = {
    "reversed": Condition("listing-order", "with folders listed in reverse order", {"listing_order": "reversed"}),
    "sorted": Condition("listing-order", "with folders listed in order of name", {"listing_order": "sorted"}),
}


class ListingOrder(Cause):
    name = "listing-order"
    varied = "other orders of listing a folder"

    def conditions_in(self, options: Layer) -> Iterable[Condition]:
        return [_ORDERS[options["listing_order"]]] if options.get("listing_order") else []

    def for_a_suite(self, cpus: int, draw: random.Random) -> Iterable[Condition]:
        return _ORDERS.values()

    def to_fail(self, clues: Clues) -> Iterable[Probe]:
        return clues.probes(_ORDERS.values()) if clues.uses("listing") else ()

    def to_fail_rarely(self, clues: Clues) -> Iterable[Probe]:
        """A listing that a module makes as it is imported leaves no clue."""
        return clues.probes(_ORDERS.values())

    to_pass = to_fail_rarely
