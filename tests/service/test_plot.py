"""`driftline plot`."""

import json

import numpy as np
import pytest

from driftline import Engine, trace
from driftline.errors import InputError
from driftline.tpc.display import Source, View, scene
from driftline.tpc.quality import report
from driftline.tpc.simulation import simulate
from driftline_service.cli import plot
from driftline_service.cli.parser import build_parser
from driftline_service.plots.event import event_figure
from driftline_service.plots.quality import quality_figure
from driftline_service.plots.timeline import timeline_figure


@pytest.fixture(scope="module")
async def job(tmp_path_factory):
    folder, event, straight = tmp_path_factory.mktemp("plot"), simulate(multiplicity=20), simulate(bz=0)
    async with Engine(threads=2) as engine:
        result = await engine.run(event.frame, event.settings)
        np.savez(folder / "straight.npz", **await engine.run(straight.frame, straight.settings))
    for name, columns in {"frame": event.frame, "truth": event.truth, "$result^$": result}.items():
        np.savez(folder / f"{name}.npz", **columns)
    (folder / "trace.json").write_text(json.dumps(trace([("a", result.timing)])))
    (folder / "lines.json").write_text(json.dumps({"file": "a", "timing": result.timing.model_dump()}))
    return folder, event, result


@pytest.fixture
def run_plot(job, monkeypatch):
    monkeypatch.chdir(job[0])
    return lambda words: plot.main(build_parser().parse_args(["plot", *words.split()]))


@pytest.mark.parametrize(
    ("words", "mark"),
    [
        ("event $result^$.npz -f frame.npz --colour dedx -o event.png", b"\x89PNG"),
        ("event straight.npz -o straight.png", b"\x89PNG"),
        ("event $result^$.npz --min-pt 999 -o empty.png", b"\x89PNG"),
        ("spectra $result^$.npz -o spectra.pdf", b"%PDF"),
        ("spectra straight.npz -o spectra.png", b"\x89PNG"),
        ("quality $result^$.npz -t truth.npz -o quality.png", b"\x89PNG"),
        ("timeline trace.json -o timeline.svg", b"<?xml"),
        ("timeline lines.json -o lines.png", b"\x89PNG"),
    ],
)
def test_each_picture_is_written(job, run_plot, words, mark):
    run_plot(words)
    assert (job[0] / words.split()[-1]).read_bytes().startswith(mark)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("event straight.npz -o straight.npz", r"must end in \.png"),
        ("event frame.npz -o bad.png", "a result of the tpc chain"),
        ("event straight.npz --max-tracks -1 -o bad.png", "max_tracks"),
        ("timeline frame.npz -o bad.png", "holds no trace"),
    ],
)
def test_bad_input_names_its_cause(job, run_plot, words, cause):
    with pytest.raises(InputError, match=cause):
        run_plot(words)
    assert not (job[0] / "bad.png").exists()


def test_the_figures_hold_the_data(job):
    _, event, result = job
    shown = scene(Source(result, event.frame), View())
    (along_beam,) = [axes for axes in event_figure(shown, "").axes if axes.get_xlabel() == "x (cm)"]
    lines = along_beam.collections[-1].get_segments()
    assert sorted(line[0, 0] for line in lines) == sorted(x[0] for x in shown.tracks.x)
    assert len(along_beam.lines[0].get_xdata()) == len(event.frame["clusters.pad"])

    judged = report(event.truth, result)
    drawn = np.array(quality_figure(judged, "").axes[0].lines[0].get_ydata(), float)
    np.testing.assert_allclose(drawn, [100 * each.quality.efficiency for each in judged.by_pt])

    (axes,) = timeline_figure(trace([("a", result.timing)]), "").axes
    assert len(axes.collections[0].get_paths()) == len(result.timing.steps)
