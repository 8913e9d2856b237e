"""The shape family: the level views without time, level and amplitude.

A shape then matches wherever it lies and however large it is.
"""

import math

from mask_torch.views.batch import View
from mask_torch.views.level import StepView, standardized
from mask_torch.views.survey import Survey


def shape_views(survey: Survey) -> list[View]:
    difference, scaled = survey.preparation.difference, survey.preparation.standardize
    gain, unit = math.sqrt(1 + difference), survey.unit if scaled else None
    views = [StepView(scale, True, difference, False, gain, unit) for scale in survey.scales]
    return list(standardized(views, survey.over_batches, survey.presence) if scaled else views)
