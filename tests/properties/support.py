from hypothesis import settings


def share(part):
    """Settings for a costly property: this part of the profile's number of examples."""
    return settings(max_examples=round(settings().max_examples * part))
