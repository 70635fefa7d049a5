"""500 tenants from one model, and one guarded function for them all."""

from collections import Counter
from pathlib import Path

from narrowgate import Denied, Tenants

tenants = Tenants()  # in memory; give it a store's path or URL to keep them
names = [f"customer-{number}" for number in range(500)]
loaded = tenants.load(Path(__file__).with_name("mailboxes.yaml"), names, create=True)
assert loaded, loaded.errors


@tenants.guard
def read_mail(owner: str) -> str:
    return f"the mail of {owner} at {tenants.tenant}"


seen = Counter[str]()
for name in names:
    for person in ("alice", "bob"):
        tenants[name].sync_principal(f"user:{person}", [])
        task = tenants[name].start_task(
            principal=f"user:{person}", agent="agent:assistant", scope="read_mail"
        )
        with tenants.acting("agent:assistant", task, tenant=name):
            for owner in ("alice", "bob"):
                whose = "their own" if owner == person else "another's"
                try:
                    assert read_mail(owner) == f"the mail of {owner} at {name}"
                    seen[f"read {whose}"] += 1
                except Denied as denial:
                    seen[f"denied {whose} ({denial.reason})"] += 1

print(f"{len(tenants.names())} tenants")
for what, count in seen.items():
    print(count, what)
