from approvals.tasks import declare

# On the queue for long work. On `read` it would delay diagnoses, and on `messages` the sweep.
EVALUATE = declare(
    "headwater.evaluate",
    queue="recovery",
    function="evaluation.runs.services.take_turn",
    give_up="evaluation.runs.services.fail_run",
    attempts=3,
)
