"""The dilated family: patches whose values lie 1, 2, 4, ... steps apart, fully whitened."""

from mask_torch.views.batch import View
from mask_torch.views.patch import PatchView, patch_width
from mask_torch.views.survey import Survey

_SHORTEST_MEDIAN = 8  # dilations


def dilated_views(survey: Survey) -> list[View]:
    dilations = [1]
    while survey.can_coarsen(2 * dilations[-1], _SHORTEST_MEDIAN):
        dilations.append(2 * dilations[-1])
    width = patch_width(len(survey.unit))
    views = [PatchView(1, s, max(1, s // 4), width, survey.unit) for s in dilations]
    return [view.whitened(survey.donors, power=0.5, ridge=0.01) for view in views]
