from approvals.tasks import declare
from incidents.integrations.slack.errors import Unanswered
from lineage.core.errors import InvalidInput

# InvalidInput is a policy file that someone is in the middle of editing.
TELL_SLACK = declare(
    "headwater.tell_slack",
    queue="messages",
    function="incidents.integrations.slack.messages.threads.tell",
    give_up="incidents.integrations.slack.messages.threads.give_up",
    retry_on=(InvalidInput,),
)
ANSWER_SLACK = declare(
    "headwater.answer_slack",
    queue="messages",
    function="incidents.integrations.slack.messages.answers.answer",
    give_up="incidents.integrations.slack.messages.answers.give_up",
    retry_on=(Unanswered, InvalidInput),
)
