import numpy as np
import pytest

from mask_torch.plots.recordings import MOST_RECORDINGS, draw_recordings, save_recordings
from mask_torch.sequences.data import SequenceData


def legend(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


def test_a_label_has_one_colour_in_every_strip_and_stays_text(tmp_path):
    data = SequenceData([np.arange(4.0), np.zeros(1)], ids=["$x^$", "b"])
    answers = {
        "predicted": [["_a", "_a", "$b^$", "3"], ["3"]],
        "truth": [["_a", "", "3", "3"], [""]],
    }
    figure = draw_recordings(data, **answers)
    strips = figure.axes[1].collections[0].get_array()
    assert sorted(legend(figure)) == ["$b^$", "3", "_a"]
    assert (strips[0, 0] == strips[1, 0]).all() and (strips[0, 3] == strips[1, 2]).all()
    assert (strips[0, 2] != strips[1, 2]).any() and (strips[1, 1] == 1).all()
    save_recordings(tmp_path / "a.svg", data, **answers)
    assert (tmp_path / "a.svg").stat().st_size


def test_a_long_recording_keeps_its_spike_in_few_points():
    x = np.zeros(300_000)
    x[123_457] = 9
    truth = np.where(x > 0, "4.5", "")
    figure = draw_recordings(SequenceData([x]), predicted=[x], truth=[truth], deviations=[x + 1])
    curves = [line.get_ydata() for ax in figure.axes for line in ax.lines]
    assert [np.nanmax(curve) for curve in curves] == [9, 4.5, 9]
    assert max(map(len, curves)) < 5000
    assert figure.axes[1].collections[0].get_paths()[0].vertices[:, 1].max() == 29


def test_segments_lie_at_their_times_and_many_recordings_are_counted():
    data = SequenceData([np.zeros((3, 2))] * 20, times=[[10, 20, 50]] * 20)
    figure = draw_recordings(data, change_points=[[2]] * 20)
    assert len(figure.axes) == MOST_RECORDINGS and "of 20" in figure.get_suptitle()
    assert figure.axes[0].collections[0].get_coordinates()[0, :, 0].tolist() == [10, 50, 70]


def test_answers_of_another_length_are_refused():
    with pytest.raises(ValueError, match="one predicted value for each step"):
        draw_recordings(SequenceData([np.zeros(3)]), predicted=[[1.0]])
