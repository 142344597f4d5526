"""The names by which services ask for work. They are stored in rows of work, so they never change."""

DIAGNOSE = "headwater.diagnose"
READ_CONTEXT = "headwater.read_context"
MAP_IMPACT = "headwater.map_impact"
RUN_WATCH = "headwater.run_watch"
