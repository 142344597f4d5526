"""An approval is not enough: the current policy file must still define the step exactly as it was approved."""

from approvals.models import Effect
from incidents.policy import Policy, load_policy
from incidents.policy.steps import Step
from incidents.recovery.effects.run import NotAllowed
from incidents.recovery.plans.steps import PLAN_AGAIN, RestoreSnapshot, StepContent, common_fields, fixed_content
from lineage.core.errors import InvalidInput


def require_allowed(effect: Effect, content: StepContent) -> tuple[Policy, Step]:
    try:
        policy = load_policy()
    except InvalidInput as error:
        raise NotAllowed(f"The allowlist cannot be read, so {content.step} was not run. {error}") from error
    if (step := policy.recovery.step(content.step)) is None:
        raise NotAllowed(f"The step {content.step} is not on the allowlist, recovery.steps in the policy file.")
    if not _matches_definition(policy, step, content) or effect.target != content.assets[0].urn:
        raise NotAllowed(
            f"The step {content.step}, as it was approved, is not on the allowlist: the policy file now defines it "
            f"differently. {PLAN_AGAIN}"
        )
    return policy, step


def _matches_definition(policy: Policy, step: Step, content: StepContent) -> bool:
    assets = [repaired.asset for repaired in content.assets]
    if not assets or not all(map(step.matches, assets)):
        return False
    if isinstance(content, RestoreSnapshot) and step.restore:
        fields = {**common_fields(policy, step, assets[:1]), "url": step.restore.url}
        return all(getattr(content, name) == value for name, value in fields.items())
    if step.backfill and content.period is None:
        return False
    return fixed_content(policy, step, assets, content.period) == content
