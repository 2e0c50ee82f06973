//! The sizes that bound a link and a visit.

/// Browsers give up after this many redirects.
pub const REDIRECT_HOPS: usize = 20;

/// The longest code, as text. It keeps a record's key, and the number of a pattern's segments, small.
pub const CODE_BYTES: usize = 1024;

/// The longest target, as sent in `Location`.
pub const TARGET_BYTES: usize = 32 * 1024;

/// The most bytes of a request's path and query, as received.
pub const REQUEST_TARGET_BYTES: usize = 8 * 1024;

/// The longest `Location`, with its captures and a forwarded query. It fits the longest target and a fully escaped
/// request, so only a pattern that repeats a capture can exceed it.
pub const LOCATION_BYTES: usize = 64 * 1024;

/// Spare capacity that lets [`crate::Resolver::resolve`] write any `Location` without growing its output.
pub const LOCATION_ROOM_BYTES: usize = LOCATION_BYTES + 3 * REQUEST_TARGET_BYTES + 1024;

/// The most patterns in a table. They live on the heap and are read whole at start-up.
pub const PATTERNS: usize = 100_000;

/// The most deleted patterns that are kept beside those, to answer 410. Further ones answer nothing.
pub const DELETED_PATTERNS: usize = 100_000;

/// The most patterns that one visit skips because they would send the visitor back to the same address.
pub const SKIPPED_PATTERNS: usize = 16;

/// The longest key of a metadata entry.
pub const METADATA_KEY_BYTES: usize = 1024;

/// The longest host name, from RFC 1035.
pub const HOST_BYTES: usize = 253;

/// The most rulesets. Each is asked in turn, so this bounds what they cost a visit that none of them matches.
pub const RULESETS: usize = 100;

/// The most rules in a ruleset, nested ones included. The largest public tree of `.htaccess` files needs about 30,000.
pub const RULES: usize = 1_000_000;

/// The most JSON in one ruleset.
pub const RULESET_JSON_BYTES: usize = 128 << 20;

/// The most bytes that all rulesets take once compressed. Every checkpoint writes them again.
pub const STORED_RULESETS_BYTES: usize = 32 << 20;

/// How deep rules may be nested, and tests too. It bounds the recursion on a worker's stack.
pub const RULE_DEPTH: usize = 16;

/// The most variables and headers that a ruleset may name. Each worker has a slot for each.
pub const RULESET_NAMES: usize = 8192;

/// The longest regular expression. A list of bots' names in one condition takes a few KiB.
pub const EXPRESSION_BYTES: usize = 16 * 1024;

/// The most memory that one ruleset's compiled expressions take. A few bytes of source can take a MiB.
pub const EXPRESSIONS_MEMORY_BYTES: usize = 256 << 20;

/// The most groups in a regular expression, as each worker has room for that many.
pub const EXPRESSION_GROUPS: usize = 99;

/// The most work that the rules may do for one visit. A step is at most about one state of an expression at one byte.
pub const VISIT_STEPS: usize = 4_000_000;

/// How often one search with look-around or a back-reference may backtrack.
pub const BACKTRACKING_STEPS: usize = 10_000;

/// The longest text that such an expression is run on, since each step may read all of it.
pub const BACKTRACKING_TEXT_BYTES: usize = 2048;

/// How often one visit may be rewritten. Apache and nginx both stop after ten.
pub const REWRITES: usize = 10;

/// How often lists of rules may repeat for one visit, as they do to replace each `_` in a path.
pub const REPEATS: usize = 200;

/// The largest body of a rule's own response.
pub const RESPONSE_BODY_BYTES: usize = 16 * 1024;

/// The most bytes of the headers that rules add to one answer.
pub const ADDED_HEADER_BYTES: usize = 8 * 1024;

/// The most parameters in a source's query.
pub const QUERY_SOURCE_PARAMETERS: usize = 16;

/// The most different sequences of parameter names in all sources. A visit with a query looks at each.
pub const QUERY_SOURCE_NAMES: usize = 4096;

/// The most values that one visit tries while it looks for a source with a query.
pub const QUERY_LOOKUPS: usize = 256;

/// The most that a link's routes, split and other smart fields take in its record, besides a file.
pub const SMART_FIELDS_BYTES: usize = 64 * 1024;
/// The most transitions in the automata of one link's expressions. A few words as alternatives take about a thousand.
pub const ROUTE_TRANSITIONS: usize = 16 * 1024;
/// The largest file of a domain. It is no larger than the largest redirect.
pub const FILE_BYTES: usize = 64 * 1024;
