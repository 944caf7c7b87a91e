"""The window filters, one module each. This is the one place that orders them."""

from faultledger.core.filters import duration, echo, job_filter, relation, self_heal, silence, software_window
from faultledger.core.fold import Fold
from faultledger.core.policy import CodeRules
from faultledger.core.rows import Episode, Fault

# Each gives its reason to hide the fault now, or None. All are asked, because their windows run together.
HIDERS = (
    (silence.NAME, silence.hides),
    (job_filter.NAME, job_filter.hides),
    (echo.NAME, echo.hides),
    (duration.NAME, duration.hides),
)
# Each gives the levels that it adds to the fault's own.
RAISERS = (
    (duration.NAME, duration.raises),
    (relation.NAME, relation.raises),
    (self_heal.NAME, self_heal.raises),
)


def run(fold: Fold, fault: Fault, episode: Episode, rules: CodeRules) -> None:
    """Takes a fault that has its own level, decides whether it shows, and adds the levels that rules give it."""
    if rules.culprit_of or episode.related:
        relation.find_trigger(fold, fault, episode, rules)
    hiding, reason = None, None
    for name, hides in HIDERS:
        found = hides(fold, fault, episode, rules)
        if found and not hiding and (name == silence.NAME or not episode.related):
            hiding, reason = name, found
    if hiding != episode.hiding:
        episode.hiding = hiding
        episode.hidden_by = episode.hidden_by or hiding
        fold.note_fault(fault, "hidden" if hiding else "visible", reason or "no filter hides it now", episode.position)
    shows_first_time = hiding is None and episode.visible_at is None
    if shows_first_time:
        episode.visible_at = fold.now
    for name, raises in RAISERS:
        for level in raises(fold, fault, episode, rules):
            episode.levels.append((level, name))
    if rules.trigger_of or episode.triggering:
        relation.find_culprits(fold, fault, episode, rules)
    if shows_first_time:
        software_window.open_window(fold, fault, episode, rules)
