"""How hard the drills run: briefly, or at full size with NARROWGATE_DRILL=long."""

import os

IS_LONG = os.environ.get("NARROWGATE_DRILL") == "long"


def size(short, long):
    return long if IS_LONG else short
