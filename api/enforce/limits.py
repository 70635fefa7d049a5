"""Past one of these, the answer is a quick refusal that names it."""

PLAN_STEPS = 100
