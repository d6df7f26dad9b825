"""Read a plan in whatever shape it has, and change one done flag in place."""

from onward.plans.draft import draft_plan
from onward.plans.find import find_plans
from onward.plans.plan import Plan
from onward.plans.read import read_plan

__all__ = ["Plan", "draft_plan", "find_plans", "read_plan"]
