"""Every limit. docs/reference/limits.md lists the same figures.

Work is counted in steps and not in seconds, so that an answer never depends on the machine's load.
"""

# The graph
NAME_LENGTH = 1_024  # characters in a name
TENANT_LENGTH = 200  # characters in a tenant's name
HANDOFFS = 32  # handoffs in a chain
DEFAULT_HANDOFFS = 8  # the same, where the root task does not say
SCOPE_PERMISSIONS = 1_000  # permissions in a scope
RIGHT_VALUES = 100_000  # values in a task, a grant or a ban; a text counts again for each 32 characters
RIGHT_KEYS = 20_000  # keys in their mappings, such as constraints and their operators
PATTERN_WILDCARDS = 16  # wildcards in a pattern
PLACEHOLDERS = 8  # in one pattern, or one text of a constraint
ARGUMENT_BYTES = 4 * 2**20  # a call's arguments
ARGUMENT_DEPTH = 32  # their nesting
INTEGER_BITS = 1_024  # an integer
COMMAND_LENGTH = 100_000  # characters in a shell line
COMMAND_DEPTH = 100  # commands that it chains or nests
CALL_RESOURCES = 10_000  # resources that one call names
FOLDER_ENTRIES = 500_000  # entries searched for links, below the folder of a recursive tool
PATH_SPELLINGS = 200_000  # other names that links give to the paths of one call
FILE_BYTES = 256 * 2**20  # a model or bundle file, with its aliases expanded
FILE_DEPTH = 128  # its nesting
FILTER_RESOURCES = 100_000  # resources in one filter
MATCHING_STEPS = 1_000_000  # matching one call against rights, or against rules, or one scope against others
BATCH_STEPS = 5_000_000  # the same, for all the checks of a batch, a filter or a search
HANDOFF_STEPS = 400_000  # comparing a scope with those above it
RESTRICTION_STEPS = 400_000  # looking for restrictions that can never apply, in one change
LOGGED_ARGUMENT_BYTES = 1_024  # a longer argument that no rule read is logged as its digest
LOGGED_REPEAT_BYTES = 4_096  # the same for all the arguments of a call that is asked again while it waits
LOGGED_EVIDENCE_BYTES = 65_536  # the same for a list or an object in evidence
COMMENT_LENGTH = 2_000  # characters in the comment on an answer
LOCK_WAIT_SECONDS = 20  # waiting for another process's lock on the store

# Data flow
REQUEST_WORDS = 2_000  # words in a request, outside its quotes; past it the request vouches for nothing
REQUEST_LENGTH = 32_768  # the same, in characters
RESULT_VALUES = 1_000  # values that one result vouches for; past it, none does
ECHOED_WORDS = 2_000  # different words in the arguments of a call whose result vouches
VOUCHED_LENGTH = 2_048  # characters in a vouched value
NAMED_VALUES = 10_000  # values in one `named`
LABELS = 100  # labels in the section, or in one call
ANSWER_FIELDS = 100  # fields in a sealed handoff's `returns`

# Relations
RELATION_MODEL_BYTES = 2**20  # a relation model
RELATION_MODEL_PARTS = 100_000  # the parts of its rules
RELATION_NESTING = 32  # their nesting
RELATION_CONDITIONS = 1_000  # its conditions
STORE_CHECK_ASSERTIONS = 10_000  # assertions that one check in a store file expands to
RELATION_CHECK_STEPS = 250_000  # one question, from each end; a step is about one tuple or rule
RELATION_LIST_STEPS = 5_000_000  # one listing

# Analysis
ANALYSIS_STEPS = 20_000_000  # one search; a result that meets a limit here says so
NAMES_SET_ASIDE = 32  # made-up names that one search may misjudge
WIDENINGS_SHOWN = 50  # calls that a diff shows
DECISIONS_REPLAYED = 10_000  # logged decisions that a preview runs again
VALUES_SUGGESTED = 8  # values that a suggestion lists for an argument

# Audit
PAGE_RECORDS = 1_000  # records on one page
TOUCHED_ROWS = 10_000  # pairs of a tool and a resource that a summary lists
REMEMBERED_REVOCATIONS = 5_000  # the latest ended grants and memberships, of which a denial may name one
LISTED_FINDINGS = 100  # problems or decisions that a verification or a replay names
LISTED_EDGES = 100  # edges shown of one change

# The service
BODY_BYTES = 8 * 2**20  # a request; a model or a bundle may be as large as a file
BATCH_CHECKS = 1_000  # checks in a batch
DEFAULT_PAGE = 100  # items on a page, where the request does not say
CREDENTIAL_LENGTH = 32_768  # characters in a key or token
TOKEN_SECONDS = 24 * 3_600  # a task token's life
DEFAULT_TOKEN_SECONDS = 15 * 60  # the same, where the request does not say
TASK_SESSIONS = 64  # open over HTTP at one gateway
SIGN_INS_AT_ONCE = 8  # at the provider, from one address for one tenant
FAILED_SIGN_IN_SECONDS = 2  # for which one that failed still counts among those
IDLE_SECONDS = 15 * 60  # after which a node drops a tenant
SHUTDOWN_SECONDS = 30  # for requests to end when a server stops
HOLD_SECONDS = 25  # for which one request waits for an approval; proxies cut a longer silence

# Warrants
WARRANT_LENGTH = 256 * 2**10  # characters in a warrant, with its links
DEFAULT_WARRANT_SECONDS = 5 * 60  # its life, where the request does not say; at most that of a token
PROOF_SECONDS = 60  # a proof's life
CLOCK_SKEW_SECONDS = 30  # by which a verifier's clock may be behind the gate's or the holder's
REMEMBERED_PROOFS = 1_000_000  # fresh proofs that a verifier has seen; then it denies
REMEMBERED_WARRANT_BYTES = 8 * 2**20  # verified warrants that it keeps; then the oldest goes

# Notifications
DESTINATIONS = 20  # destinations of a tenant
SEND_SECONDS = 10  # for a receiver to answer
RETRY_SECONDS = 300  # between two tries, at most
DELIVERY_SECONDS = 7 * 24 * 3_600  # after which a notification that fails again is dropped

# AuthZEN
SEARCH_BYTES = 16 * 1024  # a search's arguments and facts, which are read for each candidate
SEARCH_ARGUMENT_RESOURCES = 100  # resources that a search's arguments name
SEARCH_RESULTS = 1_000  # results on one page
DENIAL_SECONDS = 600  # for which a denial can be turned into an access request

# Plans and the gateway
PLAN_STEPS = 100  # steps in a plan
OUTPUT_BYTES = 64 * 2**20  # a result that an output rule reads, as text
LISTING_SECONDS = 60  # to start or reach an MCP server, and read one of its lists
LISTING_PAGES = 250  # pages of such a list
CACHED_CATALOGS = 1024  # lists kept; then the oldest goes
SERVER_LOG_LINE = 65_536  # characters; a longer line of a server's standard error is not shown
SHORTEST_SECRET = 8  # characters; to scrub a shorter secret would garble ordinary text
PROBE_SECONDS = 10  # for a server to answer server/discover, before the older handshake is tried
QUESTION_SECONDS = 600  # a call waits for a modern client to come back with its answers
QUESTION_ROUNDS = 20  # times that a server may ask for input in one call
WAITING_CALLS = 1024  # calls that wait so; then the oldest is cancelled
WAITING_NOTICES = 1000  # progress reports or updates that a slow client has not taken; more are dropped
REMEMBERED_LINKS = 10_000  # resource links whose server is known; then the oldest goes
RIGHTS_POLL_SECONDS = 1  # between looks at whether a client's lists have changed

# Hooks
HOOK_SECONDS = 60  # for an answer; then the hook blocks
