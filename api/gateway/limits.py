"""Past a listing's limit its server counts as unavailable, and past the cache's the oldest entry goes."""

LISTING_SECONDS = 60  # to start or reach a server, and read one of its lists
LISTING_PAGES = 250
CACHED_CATALOGS = 1024
SERVER_LOG_LINE = 65_536  # characters; a longer line of a server's standard error is not shown
SHORTEST_SECRET = 8  # characters; to scrub a shorter one would garble ordinary text
