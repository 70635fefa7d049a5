"""The limits of AuthZEN, beyond those of the service."""

SEARCH_BYTES = 16 * 1024  # a search's arguments and facts are read again for each candidate
SEARCH_ARGUMENT_RESOURCES = 100  # that its arguments name; each is walked for each candidate
SEARCH_RESULTS = 1_000  # on one page
DENIAL_SECONDS = 600  # for which a denial can be turned into an access request
