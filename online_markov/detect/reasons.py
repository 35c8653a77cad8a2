"""The reasons that an incident can have. Compiled code holds a reason as its index here."""

REASONS = (
    "",
    "spike",
    "level shift",
    "drift",
    "stuck",
    "noisier",
    "quieter",
    "out of season",
    "broken relation",
    "silent",
    "beyond limit",
    "unusual transition",
    "unusual dwell",
    "reset",
)
(
    NO_REASON,
    SPIKE,
    LEVEL_SHIFT,
    DRIFT,
    STUCK,
    NOISIER,
    QUIETER,
    OUT_OF_SEASON,
    BROKEN_RELATION,
    SILENT,
    BEYOND_LIMIT,
    UNUSUAL_TRANSITION,
    UNUSUAL_DWELL,
    RESET,
) = range(len(REASONS))
FITTED_REASONS = BROKEN_RELATION  # the head chooses among SPIKE to BROKEN_RELATION; rules give the rest
