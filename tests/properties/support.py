from hypothesis import seed, settings

MOST_ROUNDS = 6


def share(part):
    """Settings for a costly property: this part of the profile's number of examples."""
    return settings(max_examples=round(settings().max_examples * part))


def run_until_covered(test, seen, wanted, run=lambda test: test()):
    """Run a property, then again on new examples, until `seen` counts as many of each case as `wanted`.

    One round may miss a case by luck; a generator that cannot reach it misses it in all.
    """
    for number in range(MOST_ROUNDS):
        run(seed(number)(test) if settings().derandomize else test)
        missing = {case: seen[case] for case, least in wanted.items() if seen[case] < least}
        if not missing:
            print(f"rounds: {number + 1}, reached:", {case: seen[case] for case in wanted})
            return
    raise AssertionError(f"the generators reach these cases too seldom: {missing}")
