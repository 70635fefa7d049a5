"""Past one of these, a server counts as unavailable, or the oldest listing is dropped."""

LISTING_SECONDS = 60  # to start or reach a server, and read one of its lists
LISTING_PAGES = 250
CACHED_CATALOGS = 1024
