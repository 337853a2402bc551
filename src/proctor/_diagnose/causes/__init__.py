"""The causes that a search can find, one module each. To add one, subclass `Cause` and list it here."""

from proctor._diagnose.causes.base import Cause
from proctor._diagnose.causes.cpus import Cpus
from proctor._diagnose.causes.date import Date
from proctor._diagnose.causes.env import Env
from proctor._diagnose.causes.file import File
from proctor._diagnose.causes.hash_seed import HashSeed
from proctor._diagnose.causes.limit import Limit
from proctor._diagnose.causes.listing_order import ListingOrder
from proctor._diagnose.causes.load import Load
from proctor._diagnose.causes.order import Order
from proctor._diagnose.causes.parallel import Parallel
from proctor._diagnose.causes.port import Port
from proctor._diagnose.causes.repeat import Repeat
from proctor._diagnose.causes.seed import Seed
from proctor._diagnose.causes.threads import Threads

# In the order in which they are tried: the likely and the cheap come first.
CAUSES: tuple[Cause, ...] = (
    Port(),
    File(),
    Order(),
    Repeat(),
    Seed(),
    Cpus(),
    Threads(),
    ListingOrder(),
    HashSeed(),
    Env(),
    Date(),
    Limit(),
    Load(),
    Parallel(),
)
BY_NAME = {cause.name: cause for cause in CAUSES}
BY_NAME["needs"] = BY_NAME["order"]
