"""How much one answer of an audit holds."""

PAGE_RECORDS = 1_000
LISTED_FINDINGS = 100  # problems of a verification, and decisions that a replay names
LISTED_EDGES = 100  # of each change in a page of changes
