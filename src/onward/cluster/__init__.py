"""Agent calls on other machines. Temporal only dispatches them; a git remote carries the files and the results."""

from onward.refusal import Refusal
from onward.runner.config import Settings
from onward.runner.remote import Remote
from onward.runner.site import Site


def connect(site: Site, settings: Settings) -> Remote:
    raise Refusal("--cluster is not available yet.")
